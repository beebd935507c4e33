if(TARGET tensorwise_cli)
  add_test(NAME cli_test
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.py
                   $<TARGET_FILE:tensorwise_cli>)
  set_tests_properties(cli_test PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
  foreach(cases core structure contraction)
    add_test(NAME conformance_${cases}
             COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/conformance/check.py
                     $<TARGET_FILE:tensorwise_cli>
                     ${CMAKE_CURRENT_SOURCE_DIR}/conformance/${cases}.jsonl)
  endforeach()
  add_test(NAME adl_test
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/adl_test.py
                   $<TARGET_FILE:tensorwise_cli> "${TENSORWISE_BENCH_EVENTS}")
  set_tests_properties(adl_test PROPERTIES SKIP_RETURN_CODE 77)
endif()
