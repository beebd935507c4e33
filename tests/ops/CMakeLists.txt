add_subdirectory(scalar)

tensorwise_test(ops_test SOURCES contraction_test.cc program_test.cc
                LIBRARIES tensorwise_internal tensorwise_interpreter)
target_compile_definitions(ops_test PRIVATE TENSORWISE_DOCS="${PROJECT_SOURCE_DIR}/docs")
