// The C++ interface. tests/python compares the numbers with other libraries'.

#include <filesystem>
#include <fstream>

#include "gmock/gmock.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::nn {
namespace {

using ::testing::ElementsAre;

Tensor Floats(const Shape& shape, std::vector<float> elements) {
  return Tensor::Of(std::move(elements)).Reshape(shape).value();
}

TEST(FactorizedLinearTest, BothFormsApplyTheMatrix) {
  // W is 2 * outer([1, 2], [1, 0, -1]).
  const std::vector factors = {Floats({2, 1}, {1, 2}), Floats({3, 1}, {1, 0, -1})};
  for (const LinearForm form : {LinearForm::kFactorized, LinearForm::kDense}) {
    const FactorizedLinear layer =
        FactorizedLinear::FromCp(Floats({1}, {2}), factors, 1, Floats({2}, {10, 20}), {form})
            .value();
    const Tensor y = layer(Floats({2, 3}, {5, 7, 2, 0, 0, 1})).value().tensor();
    EXPECT_THAT(y.shape(), ElementsAre(2, 2));
    EXPECT_THAT(y.elements<float>(), ElementsAre(16, 32, 8, 16));
  }
}

TEST(EncoderTest, NewLengthsDoNotCompile) {
  const std::filesystem::path folder = std::filesystem::current_path() / "no_layers";
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "config.json") << R"({"model_type": "distilbert", "dim": 2, "n_layers": 0,
      "n_heads": 1, "hidden_dim": 1, "vocab_size": 2, "max_position_embeddings": 3})";
  ASSERT_TRUE(Save(folder / "model.safetensors",
                   {{"embeddings.word_embeddings.weight", Floats({2, 2}, {0, 4, 4, 0})},
                    {"embeddings.position_embeddings.weight", Floats({3, 2}, {0, 0, 0, 0, 8, 0})},
                    {"embeddings.LayerNorm.weight", Floats({2}, {1, 2})},
                    {"embeddings.LayerNorm.bias", Floats({2}, {0, 10})}})
                  .ok());
  const Encoder encoder = Encoder::Load(folder, {.compile = {.disk_cache = false}}).value();
  std::filesystem::remove_all(folder);

  const Tensor ids = Tensor::Of<int32_t>({1, 0, 1, 0});
  const NestedTensor tokens = encoder(NestedTensor::FromLengths(ids, {1, 3}).value()).value();
  EXPECT_THAT(tokens.values().elements<float>(), ElementsAre(1, 8, -1, 12, 1, 8, 1, 8));
  const int64_t compiled = GetCompileCounts().compiled;
  EXPECT_TRUE(encoder(NestedTensor::FromStacked(ids.Reshape({2, 2}).value()).value()).ok());
  EXPECT_EQ(GetCompileCounts().compiled, compiled);
}

TEST(LowBitTest, AConvolutionPadsWithZerosAndCompilesOnce) {
  const Tensor zero = Floats({1}, {0});
  const LowBitConv2d layer =
      LowBitConv2d::Create(Floats({1, 1, 1, 3}, {2, 3, -4}), zero, LowBitMode::kBnn,
                           {.padding = {0, 1}, .bias = Floats({1}, {10})})
          .value();
  const Tensor x = Floats({2, 1, 1, 2}, {1, 3, 1, 3});
  const Tensor y = layer(x, Floats({2}, {0, 2})).value().tensor();
  EXPECT_THAT(y.shape(), ElementsAre(2, 1, 1, 2));
  EXPECT_THAT(y.elements<float>(), ElementsAre(10, 12, 8, 10));
  const int64_t compiled = GetCompileCounts().compiled + GetCompileCounts().loaded;
  EXPECT_TRUE(layer(x.Reshape({1, 1, 4, 1}).value(), zero).ok());
  EXPECT_EQ(GetCompileCounts().compiled + GetCompileCounts().loaded, compiled);
}

TEST(LowBitTest, ALinearLayerHasAThresholdForEachRow) {
  const LowBitLinear layer = LowBitLinear::Create(Floats({2, 3}, {1, -2, 3, 1, -2, 3}),
                                                  Floats({2}, {0, 2}), LowBitMode::kTnn)
                                 .value();
  const Tensor y = layer(Floats({1, 3}, {1, -5, 5}), Floats({1}, {2})).value().tensor();
  EXPECT_THAT(y.elements<float>(), ElementsAre(2, 1));
}

}  // namespace
}  // namespace tensorwise::nn
