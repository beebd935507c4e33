# What every target of the project shares.

# Includes are spelt "tensorwise/ops/graph.h" in the tree, as they are when installed.
set(TENSORWISE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${TENSORWISE_INCLUDE_DIR}/tensorwise)
foreach(entry nested ops jit cuda nn cli python bench tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${TENSORWISE_INCLUDE_DIR}/tensorwise/${entry}
       SYMBOLIC)
endforeach()

set(TENSORWISE_PUBLIC_LIBRARIES
    absl::flat_hash_map absl::inlined_vector absl::span absl::status absl::statusor absl::strings
    fmt::fmt)

# A file spends most of its time in headers and their templates, so the files of a folder are compiled
# a few at a time. scripts/lint takes whole targets, so names at file scope are unique in a target.
function(tensorwise_compile_in_batches target)
  if(CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    list(LENGTH seen_${folder} count)
    list(APPEND seen_${folder} ${source})
    math(EXPR batch "${count} / 8")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}${batch})
  endforeach()
endfunction()

function(tensorwise_configure target)
  tensorwise_compile_in_batches(${target})
  # Keeps the checkout's path out of the code, so that checkouts can share what ccache holds.
  target_compile_options(${target} PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
  target_include_directories(${target} PRIVATE ${TENSORWISE_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ${TENSORWISE_PUBLIC_LIBRARIES})
  # Contraction would make the reference arithmetic depend on the compiler's mood.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -ffp-contract=off $<$<BOOL:${TENSORWISE_WERROR}>:-Werror>)
  # GCC 12 raises these falsely inside absl::InlinedVector and std::string, and in a batch's files.
  target_compile_options(${target} PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-restrict;-Wno-subobject-linkage>")
endfunction()

# One folder's share of the library.
function(tensorwise_part target)
  add_library(${target} OBJECT ${ARGN})
  tensorwise_configure(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endfunction()

# Makes one translation unit of files on the path of every call, so that they inline into each other.
function(tensorwise_compile_together)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP call)
endfunction()

# A GoogleTest program: tensorwise_test(name [MANUAL] SOURCES ... LIBRARIES ...). CTest runs it as it
# is, unless it is MANUAL.
function(tensorwise_test target)
  cmake_parse_arguments(TEST "MANUAL" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${target} ${TEST_SOURCES})
  tensorwise_configure(${target})
  # Tests spend their time in the library, and optimising them doubles the build.
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE ${TEST_LIBRARIES} GTest::gmock GTest::gtest_main)
  if(NOT TEST_MANUAL)
    add_test(NAME ${target} COMMAND ${target})
  endif()
endfunction()
