# Installs to a scratch prefix, moves it, and uses it as a user would.

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(expect_output pattern)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "${ARGN} printed\n${output}\nwhich does not match ${pattern}")
  endif()
endfunction()

set(prefix ${SCRATCH}/prefix)
file(REMOVE_RECURSE ${SCRATCH})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/staging)
file(RENAME ${SCRATCH}/staging ${prefix})

run(${CMAKE_COMMAND} -S ${SOURCE}/examples -B ${SCRATCH}/examples -G ${GENERATOR}
    -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${SCRATCH}/examples)
expect_output("^${LOSSES}\n$" ${SCRATCH}/examples/mse_example)

file(WRITE ${SCRATCH}/x.jsonl "[1, 2, 3]\n[40, 2]\n")
expect_output("\\[6, ?42\\]" ${prefix}/bin/tensorwise eval "sum(x)" x=${SCRATCH}/x.jsonl --json)

# Building the library again would take minutes, so this stops at the parent's own file.
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/parent -B ${SCRATCH}/parent -G ${GENERATOR}
    -DCMAKE_CXX_COMPILER=${COMPILER})
run(${CMAKE_COMMAND} --build ${SCRATCH}/parent --target parent_object)
