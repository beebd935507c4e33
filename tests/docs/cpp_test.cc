// Runs the manual's C++. Each page is a test, which write_cpp.py makes of its blocks. The names
// that an example uses without defining them are the members of Page.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "gtest/gtest.h"
#include "tensorwise/nested/io/arrow_abi.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise {
namespace {

::testing::AssertionResult IsOk(const absl::Status& status) {
  return ::testing::AssertionResult(status.ok()) << status;
}

template <typename T>
::testing::AssertionResult IsOk(const absl::StatusOr<T>& result) {
  return IsOk(result.status());
}

Tensor Ones(const Shape& shape) {
  const int64_t size = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  return Tensor::Of(std::vector<float>(size, 1)).Reshape(shape).value();
}

void WriteModel(const std::filesystem::path& folder, std::string_view config,
                absl::Span<const NamedValue> tensors) {
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "config.json") << config;
  ASSERT_TRUE(IsOk(Save(folder / "model.safetensors", tensors)));
}

// It has no layers.
void WriteEncoder(const std::filesystem::path& folder) {
  WriteModel(folder,
             R"({"model_type": "distilbert", "dim": 2, "n_layers": 0, "n_heads": 1,
                 "hidden_dim": 1, "vocab_size": 2, "max_position_embeddings": 2})",
             {{"embeddings.word_embeddings.weight", Ones({2, 2})},
              {"embeddings.position_embeddings.weight", Ones({2, 2})},
              {"embeddings.LayerNorm.weight", Ones({2})},
              {"embeddings.LayerNorm.bias", Ones({2})},
              {"pooler.dense.weight", Ones({2, 2})},
              {"pooler.dense.bias", Ones({2})}});
}

// It has one channel throughout.
void WriteResNet(const std::filesystem::path& folder) {
  std::vector<NamedValue> tensors = {{"fc.weight", Ones({1, 1})}, {"fc.bias", Ones({1})}};
  const auto add = [&](const std::string& conv, const std::string& norm, int64_t side) {
    tensors.emplace_back(conv + ".weight", Ones({1, 1, side, side}));
    for (const char* name : {".weight", ".bias", ".running_mean", ".running_var"}) {
      tensors.emplace_back(norm + name, Ones({1}));
    }
  };
  add("conv1", "bn1", 7);
  for (int block = 0; block < 8; ++block) {
    const std::string name = fmt::format("layer{}.{}.", block / 2 + 1, block % 2);
    add(name + "conv1", name + "bn1", 3);
    add(name + "conv2", name + "bn2", 3);
    add(name + "downsample.0", name + "downsample.1", 1);
  }
  WriteModel(folder, R"({"architecture": "resnet18"})", tensors);
}

// Runs in a new folder, which has tiny models under the names of real ones.
class Page : public ::testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directory(folder_);
    std::filesystem::current_path(folder_);
    WriteEncoder("all-MiniLM-L6-v2");
    WriteResNet("resnet18.a1_in1k");
    ASSERT_TRUE(IsOk(ToArrow(x, &stream)));
  }

  void TearDown() override {
    if (stream.release != nullptr) stream.release(&stream);
    std::filesystem::current_path(folder_.parent_path());
    std::filesystem::remove_all(folder_);
  }

  const NestedTensor x = NestedTensor::FromLengths(Ones({3}), {2, 0, 1}).value();
  const NestedTensor y = x;
  const Function f = Compile("sum(x)").value();
  const NestedTensor ids = NestedTensor::FromLengths(Tensor::Of<int>({0, 1, 1}), {2, 1}).value();
  const Tensor images = Ones({2, 1, 4, 4});
  const Tensor image_thresholds = Ones({2});
  const Tensor weights = Ones({3, 1, 3, 3});
  const Tensor thresholds = Ones({3});
  ArrowArrayStream stream = {};

 private:
  const std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / fmt::format("tensorwise-manual-{}", getpid());
};

using GpuPage = Page;

#include "pages.inc"

}  // namespace
}  // namespace tensorwise
