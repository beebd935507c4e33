if("AArch64" IN_LIST LLVM_TARGETS_TO_BUILD)
  tensorwise_test(cross_test SOURCES cross_test.cc LIBRARIES tensorwise_internal LLVM)
  target_include_directories(cross_test SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
endif()
