# A user's project that holds tensorwise as a subdirectory.
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES CXX)

set(source ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
add_subdirectory(${source} tensorwise)
if(CMAKE_BUILD_TYPE OR TARGET tensorwise-bench OR TARGET ops_test)
  message(FATAL_ERROR "tensorwise chose its parent's build type, or added its benchmark or tests")
endif()

add_library(parent_object OBJECT ${source}/examples/mse.cc)
target_link_libraries(parent_object PUBLIC tensorwise::tensorwise)
set_target_properties(parent_object PROPERTIES OPTIMIZE_DEPENDENCIES ON)
add_executable(parent)
target_link_libraries(parent PRIVATE parent_object)
