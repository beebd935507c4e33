#include "tensorwise/nn/layout.h"

#include <utility>
#include <vector>

#include "tensorwise/nested/status.h"

namespace tensorwise::nn {

absl::StatusOr<Tensor> FlatElements(const NestedTensor& x) {
  TW_ASSIGN_OR_RETURN(const Tensor flat, x.values().Reshape({x.values().size()}));
  return flat.Rows(x.ElementOffset(0), x.ElementOffset(x.members()));
}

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

absl::StatusOr<NestedTensor> AsSequences(const NestedTensor& x) {
  Shape shape = x.member_shape();
  if (shape[0] == kRagged) return x;
  TW_ASSIGN_OR_RETURN(RaggedAxis axis,
                      RaggedAxis::FromLengths(std::vector<int64_t>(x.members(), shape[0])));
  shape[0] = kRagged;
  return MembersLike(x, x.values(), std::move(shape), {std::move(axis)});
}

}  // namespace tensorwise::nn
