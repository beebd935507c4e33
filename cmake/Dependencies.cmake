# Finds the libraries, and names all that are missing at once.

set(missing "")
# tensorwise_find(DEBIAN_PACKAGE FIND_PACKAGE_ARGUMENTS...)
macro(tensorwise_find debian_package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian_package})
  endif()
endmacro()

tensorwise_find(libabsl-dev absl)
tensorwise_find(libfmt-dev fmt)
tensorwise_find(libhwy-dev hwy 1.0 CONFIG)
tensorwise_find(libtbb-dev TBB)
tensorwise_find(llvm-19-dev LLVM 19.1 CONFIG HINTS /usr/lib/llvm-19)
tensorwise_find(zlib1g-dev ZLIB)
# RapidJSON is headers only, and its CMake package differs from one distribution to the next.
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h)
if(NOT RAPIDJSON_INCLUDE_DIR)
  list(APPEND missing rapidjson-dev)
endif()
# Debian's CMake package for libzip insists on programs that another package holds.
find_path(ZIP_INCLUDE_DIR zip.h)
find_library(ZIP_LIBRARY zip)
if(NOT ZIP_INCLUDE_DIR OR NOT ZIP_LIBRARY)
  list(APPEND missing libzip-dev)
endif()
if(TENSORWISE_BUILD_PYTHON OR TENSORWISE_BUILD_WHEEL)
  tensorwise_find(python3-dev Python 3.10 COMPONENTS Interpreter Development.Module)
endif()
# LLVM's archives need it, and its own CMake package looks for it.
if(TENSORWISE_BUILD_WHEEL AND LLVM_ENABLE_ZSTD AND NOT zstd_FOUND)
  list(APPEND missing libzstd-dev)
endif()

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Tensorwise needs libraries that were not found. On Debian or Ubuntu, run\n"
                      "  sudo apt-get install ${missing}\n"
                      "Elsewhere install their equivalents, or name their folders in CMAKE_PREFIX_PATH.")
endif()

if(TENSORWISE_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
endif()
if(TENSORWISE_CUDA AND TARGET CUDA::nvrtc)
  set(TENSORWISE_HAS_CUDA ON)
endif()
