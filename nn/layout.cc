#include "tensorwise/nn/layout.h"

#include <utility>
#include <vector>

#include "tensorwise/nested/status.h"

namespace tensorwise::nn {

absl::StatusOr<NestedTensor> MembersLike(const NestedTensor& like, Tensor values, Shape shape,
                                         NestedTensor::Axes axes) {
  // A lone axis locates the members, and `values` starts with the first.
  if (axes.size() == 1 && axes[0].offsets()[0] != 0) {
    TW_ASSIGN_OR_RETURN(axes[0], axes[0].Rebased());
  }
  TW_ASSIGN_OR_RETURN(
      const NestedTensor made,
      NestedTensor::Create(std::move(values), like.members(), std::move(shape), std::move(axes)));
  return made.WithGroups(like.groups());
}

absl::StatusOr<NestedTensor> AsMembers(const Value& x) {
  return x.is_nested() ? x.nested() : NestedTensor::FromStacked(x.tensor());
}

absl::StatusOr<RaggedAxis> UniformAxis(int64_t members, int64_t length) {
  return RaggedAxis::FromLengths(std::vector<int64_t>(members, length));
}

absl::StatusOr<NestedTensor> AsSequences(const NestedTensor& x) {
  Shape shape = x.member_shape();
  if (shape[0] == kRagged) return x;
  TW_ASSIGN_OR_RETURN(RaggedAxis axis, UniformAxis(x.members(), shape[0]));
  shape[0] = kRagged;
  return MembersLike(x, x.values(), std::move(shape), {std::move(axis)});
}

absl::Status CheckFeatures(const Value& x, int64_t in) {
  const Shape& shape = x.is_nested() ? x.nested().member_shape() : x.tensor().shape();
  if (shape.empty()) return Invalid("x has no axes, but the layer takes {} features", in);
  if (shape.back() == kRagged) {
    const RaggedAxis& last = x.nested().ragged_axes().back();
    for (int64_t member = 0; member < last.members(); ++member) {
      if (last.length(member) == in) continue;
      return Invalid("member {}: the last axis of x has length {}, but the layer takes {} features",
                     member, last.length(member), in);
    }
  } else if (shape.back() != in) {
    return Invalid("the last axis of x has length {}, but the layer takes {} features",
                   shape.back(), in);
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> WithFeatures(const Value& x, const Tensor& values, int64_t out) {
  Shape shape = x.is_nested() ? x.nested().member_shape() : x.tensor().shape();
  const bool was_ragged = std::exchange(shape.back(), out) == kRagged;
  if (!x.is_nested()) return values.Reshape(shape);
  NestedTensor::Axes axes = x.nested().ragged_axes();
  if (was_ragged) axes.pop_back();
  return MembersLike(x.nested(), values, std::move(shape), std::move(axes));
}

}  // namespace tensorwise::nn
