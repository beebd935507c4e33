if(NOT TENSORWISE_HAS_CUDA)
  message(STATUS "Building with no CUDA back end")
  tensorwise_part(tensorwise_cuda absent.cc dlpack.cc stream_scope.cc)
  return()
endif()

tensorwise_part(tensorwise_cuda
  backend.cc combine.cc compiler.cc context.cc cublas.cc dlpack.cc driver.cc emitter.cc exchange.cc
  executor.cc kernel.cc library.cc module.cc row_blocks.cc schedule.cc stream_scope.cc team.cc team_nest.cc
  tiles.cc work.cc
  routines/runner.cc routines/source.cc)
# Only the toolkit's headers are needed: NVRTC, cuBLAS and the driver are opened at run time.
target_include_directories(tensorwise_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(tensorwise_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tensorwise_cuda PRIVATE ${CMAKE_DL_LIBS})
cmake_path(GET CUDA_nvrtc_LIBRARY PARENT_PATH nvrtc_folder)
target_compile_definitions(tensorwise_cuda PRIVATE TENSORWISE_NVRTC_FOLDER="${nvrtc_folder}")

# The source that NVRTC compiles, as string literals.
foreach(file prelude.cu routines/parameters.h routines/scan.cu routines/scatter.cu
             routines/segments.cu routines/sort.cu routines/take.cu)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  cmake_path(REPLACE_EXTENSION file inc)
  file(CONFIGURE OUTPUT ${file} CONTENT "R\"source(@text@)source\"\n" @ONLY)
endforeach()
