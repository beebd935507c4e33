set(llvm LLVM)
if(TENSORWISE_BUILD_WHEEL)
  llvm_map_components_to_libnames(llvm nativecodegen orcjit)
endif()

tensorwise_part(tensorwise_cpu
  backend.cc by_scalars.cc cohorts.cc compiler.cc emitter.cc executor.cc frame.cc launch_code.cc partials.cc target.cc threads.cc
  vector_ops.cc worker.cc
  routines/argsort.cc routines/compress.cc routines/key_sort.cc routines/scan.cc routines/scatter.cc
  routines/simd.cc routines/sort.cc routines/take.cc routines/work.cc)
tensorwise_compile_together(executor.cc frame.cc worker.cc)
# It includes itself, and configures Highway first.
set_source_files_properties(routines/simd.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(tensorwise_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tensorwise_cpu PRIVATE ${llvm} TBB::tbb hwy::hwy hwy::hwy_contrib)

# The kernel cache's key holds the loop IR. This stands for what becomes of it, and for the numbers
# by which the code names operations and dtypes to EvaluateLanes.
set(sources "")
foreach(file by_scalars.cc by_scalars.h compiler.cc emitter.cc vector_ops.cc vector_ops.h
        ${PROJECT_SOURCE_DIR}/nested/dtype.h ${PROJECT_SOURCE_DIR}/ops/scalar/op.h)
  file(READ ${file} text)
  string(APPEND sources "${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
string(SHA256 hash "${PROJECT_VERSION}${sources}")
set_source_files_properties(compiler.cc PROPERTIES
  COMPILE_DEFINITIONS TENSORWISE_EMITTER_HASH="${hash}")
