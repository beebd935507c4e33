tensorwise_test(nn_test SOURCES nn_test.cc LIBRARIES tensorwise)
