# scripts/test names the interpreter, in which scripts/build-python has installed the wheel.
set(TENSORWISE_TEST_PYTHON "" CACHE FILEPATH "A Python with the package and its test dependencies")
if(NOT TENSORWISE_TEST_PYTHON)
  return()
endif()

set(pytest ${TENSORWISE_TEST_PYTHON} -m pytest --quiet -ra)
add_test(NAME python_test COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR})
# It is among the longest, so it starts first.
set_tests_properties(python_test PROPERTIES COST 1000)

file(GLOB gpu_tests CONFIGURE_DEPENDS test_gpu*.py)
if(TENSORWISE_HAS_CUDA AND gpu_tests)
  # The stand-in must come before the real NVRTC, which importing PyTorch loads.
  tensorwise_emulated(python_test none env LD_PRELOAD=libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}
                      ${pytest} ${gpu_tests})
  set_tests_properties(cuda_python_test PROPERTIES COST 500)
endif()
