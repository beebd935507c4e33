tensorwise_part(tensorwise_command command_line.cc inputs.cc main.cc)
target_compile_definitions(tensorwise_command PRIVATE TENSORWISE_VERSION="${PROJECT_VERSION}")

# It shares the library's readers, which are not exported, so it holds the library's parts itself.
add_executable(tensorwise_cli)
target_link_libraries(tensorwise_cli PRIVATE tensorwise_command ${TENSORWISE_PARTS} tensorwise_cpu)
set_target_properties(tensorwise_cli PROPERTIES OUTPUT_NAME tensorwise)

if(TARGET tensorwise_gpu_only)
  add_executable(tensorwise_gpu_only_cli)
  target_link_libraries(tensorwise_gpu_only_cli PRIVATE tensorwise_command tensorwise_gpu_only)
  set_target_properties(tensorwise_gpu_only_cli PROPERTIES OUTPUT_NAME tensorwise
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/gpu-only)
endif()
