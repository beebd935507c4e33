add_test(NAME include_check_test
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_includes_test.py)

add_test(NAME exports_test
         COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.py ${CMAKE_NM}
                 $<TARGET_FILE:tensorwise> $<TARGET_FILE:tensorwise_internal>
                 ${TENSORWISE_PUBLIC_HEADERS}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

tensorwise_configure(mse_example)
set(losses "\\[2(\\.0)?, 9(\\.0)?, 1(\\.0)?\\]")
add_test(NAME example_test COMMAND mse_example)
set_tests_properties(example_test PROPERTIES PASS_REGULAR_EXPRESSION "^${losses}\n$")

add_test(NAME install_test
         COMMAND ${CMAKE_COMMAND}
                 -DBUILD=${PROJECT_BINARY_DIR}
                 -DSOURCE=${PROJECT_SOURCE_DIR}
                 -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch
                 -DGENERATOR=${CMAKE_GENERATOR}
                 -DCOMPILER=${CMAKE_CXX_COMPILER}
                 -DFLAGS=${CMAKE_CXX_FLAGS}
                 -DLOSSES=${losses}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/install_test.cmake)
