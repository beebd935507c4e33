add_library(tensorwise_hostile OBJECT hostile_data.cc hostile_program.cc)
tensorwise_configure(tensorwise_hostile)
set(libraries tensorwise_internal tensorwise_harness tensorwise_hostile tensorwise_interpreter)

tensorwise_test(random_test SOURCES bounded_program.cc bounded_test.cc hostile_test.cc
                LIBRARIES ${libraries})

tensorwise_test(write_hostile_cases MANUAL SOURCES write_cases.cc LIBRARIES ${libraries})
if(TENSORWISE_TEST_PYTHON)
  add_test(NAME random_python_test COMMAND ${TENSORWISE_TEST_PYTHON}
           ${CMAKE_CURRENT_SOURCE_DIR}/numpy_test.py $<TARGET_FILE:write_hostile_cases>)
endif()
