# The library as its users see it, through find_package(tensorwise) or add_subdirectory.

# The umbrella header lives in jit/, and is spelt "tensorwise/tensorwise.h".
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/jit/tensorwise.h
     ${TENSORWISE_INCLUDE_DIR}/tensorwise/tensorwise.h SYMBOLIC)

add_library(tensorwise::tensorwise ALIAS tensorwise)
target_compile_features(tensorwise PUBLIC cxx_std_20)

install(TARGETS tensorwise EXPORT tensorwise INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES jit/tensorwise.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensorwise)
foreach(header ${TENSORWISE_PUBLIC_HEADERS})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensorwise/${folder})
endforeach()

# They find the LLVM that they were built with.
set_target_properties(tensorwise tensorwise_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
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
