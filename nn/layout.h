// Views that give programs one layout, so that how the caller packed a batch never compiles anew.
#pragma once

#include "absl/status/statusor.h"
#include "tensorwise/nested/nested_tensor.h"

namespace tensorwise::nn {

// The elements of all the members, with one axis.
absl::StatusOr<Tensor> FlatElements(const NestedTensor& x);

// `values` as members of that shape, with the number of members and the groups of `like`.
absl::StatusOr<NestedTensor> MembersLike(const NestedTensor& like, Tensor values, Shape shape,
                                         NestedTensor::Axes axes);

// `x` with axis 0 ragged. No other may be.
absl::StatusOr<NestedTensor> AsSequences(const NestedTensor& x);

}  // namespace tensorwise::nn
