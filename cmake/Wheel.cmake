# Makes the Python module self-contained, and installs it as the component `wheel`.
#
# LLVM and the library are linked in and hidden, since Numba and Triton bring LLVMs of their own.
# Bundle.cmake then copies in the shared libraries that remain.

find_program(TENSORWISE_PATCHELF patchelf)
if(NOT TENSORWISE_PATCHELF)
  message(FATAL_ERROR "A wheel needs patchelf: run `pip install patchelf`")
endif()

# NVIDIA's packages for CUDA 13 and 12 put NVRTC in the last two.
set_target_properties(tensorwise_python PROPERTIES INSTALL_RPATH
  "$ORIGIN/.libs;$ORIGIN/../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib;$ORIGIN/../nvidia/cuda_nvrtc/lib")
install(TARGETS tensorwise_python DESTINATION tensorwise COMPONENT wheel)

# nanobind's licence is in its package's metadata, and that of its hash table in a header.
set(licences ${SKBUILD_METADATA_DIR}/licenses)
file(GLOB nanobind_licence ${NB_DIR}-*.dist-info/licenses/LICENSE)
if(NOT nanobind_licence)
  message(FATAL_ERROR "nanobind's licence is not beside ${NB_DIR}: run `pip install nanobind`")
endif()
install(FILES ${nanobind_licence} DESTINATION ${licences} RENAME nanobind COMPONENT wheel)
file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h text)
string(REGEX REPLACE "#ifndef.*" "" text "${text}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map "${text}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/robin-map DESTINATION ${licences} COMPONENT wheel)

install(CODE "
  set(MODULE \"\${CMAKE_INSTALL_PREFIX}/tensorwise/$<TARGET_FILE_NAME:tensorwise_python>\")
  set(BUILT_MODULE \"$<TARGET_FILE:tensorwise_python>\")
  set(LINKED_IN \"$<TARGET_FILE:LLVMSupport>;${RAPIDJSON_INCLUDE_DIR}/rapidjson/reader.h\")
  set(LICENCES \"${licences}\")
  set(PATCHELF \"${TENSORWISE_PATCHELF}\")
  include(\"${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake\")" COMPONENT wheel)
