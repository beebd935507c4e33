# manual.py says how the manual's examples are marked and tested.
set(manual_test $<TARGET_FILE:Python3::Interpreter> -B ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py
                $<TARGET_FILE:tensorwise_cli>)
add_test(NAME manual_test COMMAND ${manual_test})

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT pages.inc
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/write_cpp.py pages.inc
  DEPENDS write_cpp.py manual.py ${pages})
tensorwise_test(manual_cpp_test MANUAL SOURCES cpp_test.cc LIBRARIES tensorwise)
target_sources(manual_cpp_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/pages.inc)
target_include_directories(manual_cpp_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# scripts/lint builds nothing, so clang-tidy would not find pages.inc.
set_target_properties(manual_cpp_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME manual_cpp_test COMMAND manual_cpp_test --gtest_filter=Page.*)

if(TENSORWISE_HAS_CUDA)
  tensorwise_emulated(manual_test none ${manual_test} Examples)
  tensorwise_emulated(manual_cpp_test none $<TARGET_FILE:manual_cpp_test> --gtest_filter=GpuPage.*)
endif()
