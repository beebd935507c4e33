# Links the folders' parts into the library.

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

# The same library with no LLVM and no TBB, for `scripts/gpu-check --pack`. Never installed.
if(TENSORWISE_HAS_CUDA AND TENSORWISE_BUILD_TESTS)
  tensorwise_part(tensorwise_no_cpu jit/cpu/absent.cc)
  tensorwise_library(tensorwise_gpu_only tensorwise_no_cpu)
  set_target_properties(tensorwise_gpu_only PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpu-only)
endif()
