// What the low-bit layers and ResNet share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwise/nested/value.h"
#include "tensorwise/nn/low_bit.h"

namespace tensorwise::nn {

// The names of the language's quantisers.
struct Quantisers {
  std::string_view activations;
  std::string_view weights;
};
Quantisers QuantisersOf(LowBitMode mode);

// The members of `x`, or its items along axis 0, as images whose height and width alone are ragged.
absl::StatusOr<NestedTensor> AsImages(const Value& x, ImageLayout layout, int64_t channels);

// `results`, which has a member for each image of `x`, as a tensor if `x` is one.
absl::StatusOr<Value> BatchedLike(const Value& x, const NestedTensor& results);

}  // namespace tensorwise::nn
