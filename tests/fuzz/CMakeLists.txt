tensorwise_part(fuzz_targets files.cc offsets.cc programs.cc target.cc)
target_compile_definitions(fuzz_targets PRIVATE
  TENSORWISE_CONFORMANCE="${PROJECT_SOURCE_DIR}/tests/cli/conformance")
set(fuzzed fuzz_targets tensorwise_nested tensorwise_scalar tensorwise_ops)

tensorwise_test(fuzz_test SOURCES fuzz_test.cc LIBRARIES ${fuzzed})

# Any compiler can check the driver, but only the preset `fuzz` has libFuzzer to link it with.
tensorwise_part(fuzz_driver fuzzer.cc)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_driver ${fuzzed})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_compile_options(tensorwise_nested PRIVATE
    -fsanitize-ignorelist=${CMAKE_CURRENT_SOURCE_DIR}/ignored.txt)
else()
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()
