find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(sources
  bindings/arguments.cc
  bindings/arrow.cc
  bindings/dlpack.cc
  bindings/files.cc
  bindings/function.cc
  bindings/module.cc
  bindings/nested.cc
  bindings/stream.cc
  bindings/tensor.cc)
nanobind_add_module(tensorwise_python NB_SUPPRESS_WARNINGS ${sources})
tensorwise_configure(tensorwise_python)
target_link_libraries(tensorwise_python PRIVATE tensorwise absl::cord)
# Beside the package's source, so that PYTHONPATH=python finds both.
set_target_properties(tensorwise_python PROPERTIES OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tensorwise)
target_compile_definitions(tensorwise_python PRIVATE TENSORWISE_VERSION="${PROJECT_VERSION}")
