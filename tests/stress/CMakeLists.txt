set(libraries tensorwise_internal tensorwise_harness tensorwise_interpreter)

tensorwise_test(stress_test SOURCES concurrency_test.cc overlap_test.cc
                LIBRARIES ${libraries} TBB::tbb)
tensorwise_test(exhaustion_test SOURCES exhaustion_test.cc LIBRARIES ${libraries})
tensorwise_test(large_test MANUAL SOURCES large_test.cc LIBRARIES ${libraries})
# Its own loops run over billions of elements.
target_compile_options(large_test PRIVATE -O1)
