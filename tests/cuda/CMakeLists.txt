add_subdirectory(emulator)

set(libraries tensorwise_internal tensorwise_harness tensorwise_interpreter ${CMAKE_DL_LIBS})
foreach(test gpu_test gpu_routine_test emulated_test)
  tensorwise_test(${test} MANUAL SOURCES ${test}.cc LIBRARIES ${libraries})
  target_include_directories(${test} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endforeach()
target_sources(gpu_test PRIVATE dlpack_test.cc product_test.cc)

tensorwise_test(nvrtc_test SOURCES nvrtc_test.cc LIBRARIES tensorwise_internal ${CMAKE_DL_LIBS})

# Runs a command on the emulator, under `address`, `thread` or `none` of the sanitizers. A build that
# has a sanitizer of its own runs only what is meant for that one, or for none.
function(tensorwise_emulated name sanitizer)
  set(options --build ${PROJECT_BINARY_DIR})
  if(sanitizer STREQUAL "none")
  elseif(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=" OR CMAKE_CXX_FLAGS MATCHES "=${sanitizer}")
    list(APPEND options --sanitize ${sanitizer})
  else()
    return()
  endif()
  add_test(NAME cuda_${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/with-emulated-gpu ${options} ${ARGN})
  set_tests_properties(cuda_${name} PROPERTIES ENVIRONMENT TENSORWISE_TEST_DEVICE=cuda LABELS cuda)
endfunction()

foreach(test op_table_test random_test schedule_test structure_test accuracy_test gpu_test
             gpu_routine_test)
  tensorwise_emulated(${test} address $<TARGET_FILE:${test}>)
endforeach()
tensorwise_emulated(gradient_test address $<TARGET_FILE:gradient_test>
                    --gtest_filter=*.EveryRow:*Keep:*.Kept*:*SameBits*:*.IsFused)
# NVRTC takes most of their time.
foreach(test op_table_test gradient_test schedule_test)
  if(TEST cuda_${test})
    set_property(TEST cuda_${test} APPEND PROPERTY ENVIRONMENT TENSORWISE_EMULATOR_SM_90=0)
  endif()
endforeach()
tensorwise_emulated(emulated_test address $<TARGET_FILE:emulated_test> --gtest_filter=-PlantedRace*)
tensorwise_emulated(race_test thread $<TARGET_FILE:gpu_test> --gtest_filter=RaceTest.*)
tensorwise_emulated(routine_race_test thread $<TARGET_FILE:gpu_routine_test>
                    --gtest_filter=RoutineRaceTest.*)
tensorwise_emulated(scatter_race_test thread $<TARGET_FILE:structure_test>
                    --gtest_filter=ScatterRaceTest.*)
tensorwise_emulated(planted_race_test thread $<TARGET_FILE:emulated_test> --gtest_filter=PlantedRace*)

tensorwise_emulated(locale_test none $<TARGET_FILE:locale_test>)

if(TARGET hollow_cublas)
  tensorwise_emulated(no_cublas_test none env TENSORWISE_TEST_NO_CUBLAS=1
                      LD_LIBRARY_PATH=$<TARGET_FILE_DIR:hollow_cublas>:$<TARGET_FILE_DIR:emulated_driver>
                      $<TARGET_FILE:gpu_test> --gtest_filter=NoCublasTest.*)
endif()

set(cli $<TARGET_FILE:tensorwise_cli>)
set(conformance ${PROJECT_SOURCE_DIR}/tests/cli/conformance)
foreach(cases core structure contraction)
  tensorwise_emulated(conformance_${cases} none $<TARGET_FILE:Python3::Interpreter>
                      ${conformance}/check.py ${cli} ${conformance}/${cases}.jsonl -- --device cuda)
endforeach()

# Asking for a GPU that cannot be had says why.
function(tensorwise_refuses_cuda name setting message)
  tensorwise_emulated(${name} none env TENSORWISE_EMULATOR_${setting} ${cli} eval 1 --device cuda)
  set_tests_properties(cuda_${name} PROPERTIES PASS_REGULAR_EXPRESSION "^tensorwise: ${message}")
endfunction()
tensorwise_refuses_cuda(no_device_test DEVICES=0 "there is no CUDA device")
tensorwise_refuses_cuda(old_driver_test VERSION=11080 "the CUDA driver is too old: it supports CUDA 11.8")

if(NOT TARGET tensorwise-bench OR CUDAToolkit_VERSION VERSION_LESS 13)
  return()
endif()
set(no_spills env TENSORWISE_EMULATOR_NO_SPILLS=1 TENSORWISE_CACHE_DIR=)
foreach(program mse softmax standardize argmax pool layer_norm)
  tensorwise_emulated(no_spills_in_${program} none ${no_spills} $<TARGET_FILE:tensorwise-bench>
                      --device cuda --first-call ${program})
endforeach()
tensorwise_emulated(check_rehearsal none ${no_spills} ${PROJECT_SOURCE_DIR}/scripts/gpu-check
                    --build ${PROJECT_BINARY_DIR} --brief)
