if(NOT TARGET tensorwise)
  return()
endif()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(WARNING "tensorwise-bench is left out: its baselines are written for x86-64")
  return()
endif()

add_executable(tensorwise-bench
    agreement.cc compile_time.cc contest.cc core_suite.cc forms.cc main.cc named_values.cc report.cc
    scaling_suite.cc serve.cc settings.cc structure_suite.cc timing.cc workload.cc
    structure/events.cc structure/list_contest.cc structure/lists.cc structure/queries.cc
    structure/query_contest.cc)
tensorwise_configure(tensorwise-bench)
target_link_libraries(tensorwise-bench PRIVATE tensorwise TBB::tbb)
target_include_directories(tensorwise-bench SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
set(TENSORWISE_BENCH_EVENTS ${PROJECT_SOURCE_DIR}/../shared/data/cms/events.jsonl CACHE FILEPATH
    "The default of tensorwise-bench's --events, wherever that file exists")
target_compile_definitions(tensorwise-bench PRIVATE TENSORWISE_BENCH_EVENTS="${TENSORWISE_BENCH_EVENTS}")

# The baselines for one instruction set, in the namespace `isa`. -ffast-math must stay off the link
# line, where it would flush subnormals for the whole process.
function(tensorwise_baselines isa)
  set(target tensorwise_baselines_${isa})
  add_library(${target} OBJECT
      baselines/hand_fused.cc baselines/lists.cc baselines/per_tensor_loop.cc baselines/queries.cc
      baselines/traffic.cc)
  tensorwise_configure(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(${target} PRIVATE TENSORWISE_BENCH_ISA=${isa})
  target_compile_options(${target} PRIVATE -O3 -ffast-math -ffp-contract=fast -mtune=native ${ARGN}
                         $<$<CXX_COMPILER_ID:Clang>:-fveclib=libmvec>)
  target_link_libraries(tensorwise-bench PRIVATE ${target})
endfunction()

tensorwise_baselines(native -march=native -mprefer-vector-width=512)
tensorwise_baselines(avx512 -march=x86-64-v4 -mprefer-vector-width=512)
tensorwise_baselines(avx2 -march=x86-64-v3)
tensorwise_baselines(sse2 -march=x86-64)

# The GPU's baselines are written for the CUB of CUDA 13.
if(NOT TENSORWISE_HAS_CUDA OR NOT CUDAToolkit_NVCC_EXECUTABLE OR CUDAToolkit_VERSION VERSION_LESS 13)
  return()
endif()
add_custom_command(OUTPUT gpu_baselines.o DEPENDS gpu/baselines.cu gpu/baselines.h
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O3 -I${TENSORWISE_INCLUDE_DIR} -Xcompiler=-fPIC
          -gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_90,code=sm_90
          -c ${CMAKE_CURRENT_SOURCE_DIR}/gpu/baselines.cu -o gpu_baselines.o VERBATIM)
target_sources(tensorwise-bench PRIVATE gpu/contest.cc gpu/stream.cc gpu_baselines.o)
target_compile_definitions(tensorwise-bench PRIVATE TENSORWISE_BENCH_CUDA)
target_link_libraries(tensorwise-bench PRIVATE CUDA::cudart_static)
