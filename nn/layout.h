// Views that give programs one layout, so that how the caller packed a batch never compiles anew.
#pragma once

#include "absl/status/statusor.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/nested/value.h"

namespace tensorwise::nn {

// `values` as members of that shape, with the number of members and the groups of `like`.
absl::StatusOr<NestedTensor> MembersLike(const NestedTensor& like, Tensor values, Shape shape,
                                         NestedTensor::Axes axes);

// The members of `x`, or the items of its axis 0.
absl::StatusOr<NestedTensor> AsMembers(const Value& x);

absl::StatusOr<RaggedAxis> UniformAxis(int64_t members, int64_t length);

// `x` with axis 0 ragged. No other may be.
absl::StatusOr<NestedTensor> AsSequences(const NestedTensor& x);

// Whether the last axis of `x`, or of each member, has the length `in`.
absl::Status CheckFeatures(const Value& x, int64_t in);

// `values` in the form of `x`, but with a last axis of `out`.
absl::StatusOr<Value> WithFeatures(const Value& x, const Tensor& values, int64_t out);

}  // namespace tensorwise::nn
