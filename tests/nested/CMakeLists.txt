find_package(Threads REQUIRED)

tensorwise_test(nested_test
  SOURCES arrow_test.cc dtype_test.cc json_test.cc memory_limit_test.cc
          nested_tensor_test.cc ragged_axis_test.cc tensor_test.cc
  LIBRARIES tensorwise_nested Threads::Threads)

tensorwise_test(locale_test SOURCES locale_test.cc LIBRARIES tensorwise)
