// Convolution and linear layers whose activations and weights are ternary or binary.
//
// With a threshold t, a ternary value is 1 above t, -1 below -t, and otherwise 0. A binary one is
// -1 below t, and otherwise 1. A layer gives the exact sums of the products of such values.
//
//   absl::StatusOr<nn::LowBitConv2d> layer = nn::LowBitConv2d::Create(
//       weights, filter_thresholds, nn::LowBitMode::kTnn, {.padding = {1, 1}});
//   absl::StatusOr<Value> y = (*layer)(images, image_thresholds);
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/nested/value.h"

namespace tensorwise::nn {

enum class LowBitMode : uint8_t {
  // Ternary activations and weights.
  kTnn,
  // Ternary activations, binary weights.
  kTbn,
  // Binary activations, ternary weights.
  kBtn,
  // Binary activations and weights.
  kBnn,
};

enum class ImageLayout : uint8_t {
  // An image is [channels, height, width].
  kNchw,
  // An image is [height, width, channels].
  kNhwc,
};

struct LowBitLinearOptions {
  // What follows the sums, in this order. `prelu` multiplies what is below 0. Like the weights'
  // thresholds, each has a value for each output, or one for all.
  std::optional<Tensor> scale;
  std::optional<Tensor> bias;
  std::optional<Tensor> prelu;
  // The weights are copied to its device. By default that is where they are.
  CompileOptions compile;
};

struct LowBitConv2dOptions {
  // For the height and the width. The padding is zeros in every mode.
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 2> padding = {0, 0};
  // Of the images and of the results.
  ImageLayout layout = ImageLayout::kNchw;
  // As in LowBitLinearOptions.
  std::optional<Tensor> scale;
  std::optional<Tensor> bias;
  std::optional<Tensor> prelu;
  CompileOptions compile;
};

// Both layers are immutable, cheap to copy and safe to call from many threads. They cast all that
// they are given to float32. New sizes of batches, images and sequences never generate machine
// code.
class LowBitConv2d {
 public:
  // `weights` is [filters, channels, height, width] in either layout, and is copied. `thresholds`
  // has a value for each filter, or one for all.
  static absl::StatusOr<LowBitConv2d> Create(const Tensor& weights, const Tensor& thresholds,
                                             LowBitMode mode,
                                             const LowBitConv2dOptions& options = {});

  // The images are the members of `x`, of any sizes, or lie along its axis 0, and so do the
  // results. `thresholds` has a value for each image, or one for all, and may be on any device.
  absl::StatusOr<Value> operator()(const Value& x, const Value& thresholds) const;
  // Times such a call.
  absl::StatusOr<ProfileReport> Profile(const Value& x, const Value& thresholds) const;

  Device device() const;

 private:
  struct State;
  explicit LowBitConv2d(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

class LowBitLinear {
 public:
  // `weights` is [out, in], and is copied. `thresholds` has a value for each row, or one for all.
  static absl::StatusOr<LowBitLinear> Create(const Tensor& weights, const Tensor& thresholds,
                                             LowBitMode mode,
                                             const LowBitLinearOptions& options = {});

  // Takes the last axis of each member, or of a tensor [batch, ..., in], from `in` to `out`.
  // `thresholds` has a value for each member or item of the batch, or one for all, and may be on
  // any device.
  absl::StatusOr<Value> operator()(const Value& x, const Value& thresholds) const;
  // Times such a call.
  absl::StatusOr<ProfileReport> Profile(const Value& x, const Value& thresholds) const;

  Device device() const;

 private:
  struct State;
  explicit LowBitLinear(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tensorwise::nn
