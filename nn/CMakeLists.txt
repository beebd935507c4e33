tensorwise_part(tensorwise_nn
  architecture.cc checkpoint.cc config.cc encoder.cc factorization.cc factorized_linear.cc layout.cc
  sentence_pooling.cc)
target_include_directories(tensorwise_nn SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
