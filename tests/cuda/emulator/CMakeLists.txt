# Stand-ins for the driver, NVRTC and cuBLAS, under their names. scripts/with-emulated-gpu puts them first.
find_package(Boost CONFIG REQUIRED COMPONENTS context)

function(tensorwise_stand_in target name version)
  add_library(${target} SHARED ${ARGN})
  tensorwise_configure(${target})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  # It stands for hardware: a sanitizer is to watch the kernels, and not their scheduler.
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/emulator)
endfunction()

tensorwise_stand_in(emulated_driver cuda 1 driver.cc grid.cc host_module.cc)
target_link_libraries(emulated_driver PRIVATE Boost::context)
target_compile_definitions(emulated_driver PRIVATE
  EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}" EMULATOR_INCLUDES="${TENSORWISE_INCLUDE_DIR}")

tensorwise_stand_in(emulated_nvrtc nvrtc ${CUDAToolkit_VERSION_MAJOR} nvrtc.cc)
cmake_path(GET CUDA_nvrtc_LIBRARY PARENT_PATH nvrtc_folder)
target_compile_definitions(emulated_nvrtc PRIVATE
  EMULATOR_REAL_NVRTC="${CUDA_nvrtc_LIBRARY}" EMULATOR_REAL_NVRTC_FOLDER="${nvrtc_folder}")

if(TARGET CUDA::cublas)
  tensorwise_stand_in(emulated_cublas cublas ${CUDAToolkit_VERSION_MAJOR} cublas.cc)
  target_link_libraries(emulated_cublas PRIVATE emulated_driver)
  # A library of that name with nothing in it.
  file(CONFIGURE OUTPUT hollow.cc CONTENT "")
  tensorwise_stand_in(hollow_cublas cublas ${CUDAToolkit_VERSION_MAJOR} ${CMAKE_CURRENT_BINARY_DIR}/hollow.cc)
  set_target_properties(hollow_cublas PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hollow)
endif()
