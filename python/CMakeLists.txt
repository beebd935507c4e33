execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind was not found: run `${Python_EXECUTABLE} -m pip install nanobind`")
endif()

set(sources
  bindings/arguments.cc
  bindings/arrow.cc
  bindings/dlpack.cc
  bindings/files.cc
  bindings/function.cc
  bindings/module.cc
  bindings/nested.cc
  bindings/nn.cc
  bindings/stream.cc
  bindings/tensor.cc)
nanobind_add_module(tensorwise_python NB_SUPPRESS_WARNINGS ${sources})
tensorwise_configure(tensorwise_python)
target_link_libraries(tensorwise_python PRIVATE absl::cord ${TENSORWISE_PARTS} tensorwise_cpu)
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit__core; local: *; };\n")
target_link_options(tensorwise_python PRIVATE LINKER:--as-needed LINKER:--gc-sections
                    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
if(TARGET nanobind-static)
  set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_compile_definitions(tensorwise_python PRIVATE TENSORWISE_VERSION="${PROJECT_VERSION}")
set_target_properties(tensorwise_python PROPERTIES OUTPUT_NAME _core)

if(TENSORWISE_BUILD_WHEEL)
  include(${PROJECT_SOURCE_DIR}/cmake/Wheel.cmake)
else()
  # Beside the package's source, so that PYTHONPATH=python finds both.
  set_target_properties(tensorwise_python PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tensorwise)
endif()
