find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_subdirectory(nested)
add_subdirectory(ops)
add_subdirectory(fuzz)
add_subdirectory(jit)
add_subdirectory(random)
add_subdirectory(stress)
add_subdirectory(nn)
if(TENSORWISE_HAS_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(cli)
add_subdirectory(docs)
add_subdirectory(package)
add_subdirectory(python)

# CTest runs this before any test, so that none touches the user's own kernel cache.
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake @ONLY
     CONTENT "set(ENV{TENSORWISE_CACHE_DIR} \"@PROJECT_BINARY_DIR@/kernel-cache\")\n")
set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake)
