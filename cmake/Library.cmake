# Links the folders' parts into the library.

include(${CMAKE_CURRENT_LIST_DIR}/Exports.cmake)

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

# All but the CPU's back end.
set(TENSORWISE_PARTS tensorwise_nested tensorwise_scalar tensorwise_ops tensorwise_jit tensorwise_cuda
    tensorwise_nn)

function(tensorwise_library target)
  add_library(${target} SHARED)
  target_link_libraries(${target}
    PUBLIC ${TENSORWISE_PUBLIC_LIBRARIES}
    PRIVATE ${TENSORWISE_PARTS} ${ARGN})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${TENSORWISE_INCLUDE_DIR}>)
  # Calls between the library's own functions then skip the dynamic linker's table.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME tensorwise
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

tensorwise_library(tensorwise tensorwise_cpu)
tensorwise_export_only(tensorwise ${TENSORWISE_PUBLIC_HEADERS})

if(NOT TENSORWISE_BUILD_TESTS)
  return()
endif()

# The same library with everything exported, for tests. Never installed.
tensorwise_library(tensorwise_internal tensorwise_cpu)
set_target_properties(tensorwise_internal PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/internal)

# And with no LLVM and no TBB, for `scripts/gpu-check --pack`.
if(TENSORWISE_HAS_CUDA)
  tensorwise_part(tensorwise_no_cpu jit/cpu/absent.cc)
  tensorwise_library(tensorwise_gpu_only tensorwise_no_cpu)
  set_target_properties(tensorwise_gpu_only PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpu-only)
endif()
