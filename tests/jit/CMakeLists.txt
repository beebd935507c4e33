add_library(tensorwise_harness OBJECT harness.cc)
tensorwise_configure(tensorwise_harness)
set(libraries tensorwise_internal tensorwise_harness tensorwise_interpreter)

tensorwise_test(function_test SOURCES cache_test.cc function_test.cc LIBRARIES ${libraries})
tensorwise_test(op_table_test SOURCES op_table_test.cc LIBRARIES ${libraries})
tensorwise_test(gradient_test SOURCES gradient_rule_test.cc gradient_test.cc LIBRARIES ${libraries})
tensorwise_test(schedule_test SOURCES edge_test.cc schedule_test.cc LIBRARIES ${libraries})
tensorwise_test(structure_test SOURCES backward_plan_test.cc contraction_test.cc scatter_test.cc
                stream_test.cc structure_test.cc tile_test.cc LIBRARIES ${libraries})
tensorwise_test(accuracy_test SOURCES accuracy_test.cc LIBRARIES ${libraries})
tensorwise_test(allocation_test SOURCES allocation_test.cc LIBRARIES ${libraries})
tensorwise_test(routine_test SOURCES routine_test.cc LIBRARIES ${libraries} hwy::hwy)
# Its reference loops run over millions of elements.
target_compile_options(routine_test PRIVATE -O1)

tensorwise_test(size_test SOURCES size_test.cc LIBRARIES ${libraries})

add_subdirectory(cpu)
