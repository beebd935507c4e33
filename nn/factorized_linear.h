// A linear layer, `x @ W.T + bias`, whose matrix is given as factors in tensorly-torch's layout.
//
// W is [out, in]. Each side is the product of some modes, and reshaped in row-major order W has an
// axis for each mode, the output's first.
//
//   absl::StatusOr<nn::FactorizedLinear> layer =
//       nn::FactorizedLinear::FromTucker(core, factors, /*output_modes=*/2, bias);
//   absl::StatusOr<Value> y = (*layer)(x);
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/nested/value.h"

namespace tensorwise::nn {

enum class LinearForm : uint8_t {
  // Each call applies the factors in turn.
  kFactorized,
  // W is rebuilt once.
  kDense,
};

struct FactorizedLinearOptions {
  // By default, whichever is estimated to take less time for a row.
  std::optional<LinearForm> form;
  // The weights are copied to its device. By default that is where the first factor is.
  CompileOptions compile;
};

// Immutable, cheap to copy and safe to call from many threads. The factors must be floats, and are
// copied. `bias` is [out].
class FactorizedLinear {
 public:
  // A factor is [size, rank], and `core` has an axis of each rank. The first `output_modes` factors
  // are the output's.
  static absl::StatusOr<FactorizedLinear> FromTucker(const Tensor& core,
                                                     absl::Span<const Tensor> factors,
                                                     int output_modes,
                                                     const std::optional<Tensor>& bias = {},
                                                     const FactorizedLinearOptions& options = {});
  // Likewise, but all have one rank, and `weights` is [rank].
  static absl::StatusOr<FactorizedLinear> FromCp(const Tensor& weights,
                                                 absl::Span<const Tensor> factors, int output_modes,
                                                 const std::optional<Tensor>& bias = {},
                                                 const FactorizedLinearOptions& options = {});
  // A core is [rank, output size, input size, next rank]. The first and last ranks are 1.
  static absl::StatusOr<FactorizedLinear> FromTensorTrain(
      absl::Span<const Tensor> cores, const std::optional<Tensor>& bias = {},
      const FactorizedLinearOptions& options = {});

  // Takes the last axis of a tensor, or of each member, from `in_features()` to `out_features()`.
  // Only a new dtype of `x` generates machine code.
  absl::StatusOr<Value> operator()(const Value& x) const;
  // Times such a call.
  absl::StatusOr<ProfileReport> Profile(const Value& x) const;

  LinearForm form() const;
  Device device() const;
  int64_t in_features() const;
  int64_t out_features() const;

 private:
  struct State;
  explicit FactorizedLinear(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tensorwise::nn
