# Also a project of its own, which shows how to use an installed tensorwise.
cmake_minimum_required(VERSION 3.22)
project(tensorwise_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(tensorwise REQUIRED)
endif()

add_executable(mse_example mse.cc)
target_link_libraries(mse_example PRIVATE tensorwise::tensorwise)
