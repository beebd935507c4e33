add_subdirectory(scalar)

tensorwise_test(ops_test
                SOURCES contraction_test.cc function_lists_test.cc limits_test.cc program_test.cc
                LIBRARIES tensorwise_internal tensorwise_interpreter)
target_compile_definitions(ops_test PRIVATE TENSORWISE_SOURCE="${PROJECT_SOURCE_DIR}")

add_custom_target(function_lists
  COMMAND ${CMAKE_COMMAND} -E env TENSORWISE_TEST_REWRITE=1
          $<TARGET_FILE:ops_test> --gtest_filter=FunctionListsTest.* --gtest_brief=1
  DEPENDS ops_test
  COMMENT "Writing the op table's functions into docs/language.md and the Python package"
  VERBATIM)
