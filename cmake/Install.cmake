# The library as its users see it, through find_package(tensorwise) or add_subdirectory.

# scripts/check-includes reads this list.
set(TENSORWISE_PUBLIC_HEADERS
    cuda/device.h
    jit/function.h
    jit/options.h
    jit/report.h
    jit/stream.h
    nested/device.h
    nested/dtype.h
    nested/format.h
    nested/io/arrow.h
    nested/io/dlpack.h
    nested/io/files.h
    nested/memory.h
    nested/nested_tensor.h
    nested/number.h
    nested/ragged_axis.h
    nested/tensor.h
    nested/value.h
    nn/encoder.h
    nn/factorized_linear.h
    nn/low_bit.h
    nn/resnet.h)

# The umbrella header lives in jit/, and is spelt "tensorwise/tensorwise.h".
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/jit/tensorwise.h
     ${TENSORWISE_INCLUDE_DIR}/tensorwise/tensorwise.h SYMBOLIC)

if(NOT TARGET tensorwise)
  return()
endif()

add_library(tensorwise::tensorwise ALIAS tensorwise)
target_compile_features(tensorwise PUBLIC cxx_std_20)

install(TARGETS tensorwise EXPORT tensorwise INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES jit/tensorwise.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensorwise)
foreach(header ${TENSORWISE_PUBLIC_HEADERS})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensorwise/${folder})
endforeach()

# The command finds the library wherever the prefix is, and the library finds the LLVM that it was
# built with.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tensorwise PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(tensorwise_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS tensorwise_cli)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensorwise)
configure_package_config_file(cmake/tensorwiseConfig.cmake.in cmake/tensorwiseConfig.cmake
                              INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(cmake/tensorwiseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cmake/tensorwiseConfig.cmake
              ${PROJECT_BINARY_DIR}/cmake/tensorwiseConfigVersion.cmake
        DESTINATION ${package_dir})
install(EXPORT tensorwise NAMESPACE tensorwise:: FILE tensorwiseTargets.cmake
        DESTINATION ${package_dir})
