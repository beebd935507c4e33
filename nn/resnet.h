// ResNet-18 over images of mixed sizes, in float32 or with low-bit convolutions in its blocks.
//
//   absl::StatusOr<nn::ResNet> model = nn::ResNet::Load("resnet18.a1_in1k");
//   absl::StatusOr<Value> logits = (*model)(images);
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/nested/value.h"
#include "tensorwise/nn/low_bit.h"

namespace tensorwise::nn {

struct ResNetOptions {
  // Of every convolution but the first; by default float32. docs/lowbit.md gives the thresholds and
  // scales. A model that was not trained for them loses its accuracy.
  std::optional<LowBitMode> mode;
  ImageLayout layout = ImageLayout::kNchw;
  // The weights are copied to its device, by default the CPU.
  CompileOptions compile;
};

// Immutable, cheap to copy and safe to call from many threads. The first call generates machine
// code; new sizes of images and batches never do.
class ResNet {
 public:
  // Reads a folder of timm's: config.json and model.safetensors.
  static absl::StatusOr<ResNet> Load(const std::string& folder, const ResNetOptions& options = {});

  // The logits of each image. The images are the members of `images`, of any sizes, or lie along
  // its axis 0, and so do the results.
  absl::StatusOr<Value> operator()(const Value& images) const;
  // Times such a call, with a row for each operation of each block.
  absl::StatusOr<ProfileReport> Profile(const Value& images) const;

  // Runs one residual block, from 0 to `blocks()` - 1. Whatever the model's layout, `x` and the
  // result have their channels last.
  absl::StatusOr<Value> Block(int index, const Value& x) const;

  int blocks() const;
  Device device() const;

 private:
  struct State;
  explicit ResNet(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tensorwise::nn
