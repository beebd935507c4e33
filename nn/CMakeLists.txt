tensorwise_part(tensorwise_nn
  architecture.cc checkpoint.cc config.cc encoder.cc factorization.cc factorized_linear.cc images.cc
  layout.cc low_bit.cc resnet.cc sentence_pooling.cc step.cc)
target_include_directories(tensorwise_nn SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
