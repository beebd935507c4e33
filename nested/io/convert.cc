#include "tensorwise/nested/io/convert.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tensorwise/nested/element.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

// An error names the member of `nested`, if `tensor` is its UsedValues, or else the element.
absl::StatusOr<Tensor> CopyAs(const Tensor& tensor, DType dtype, const NestedTensor* nested) {
  TW_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(dtype, tensor.shape()));
  for (int64_t index = 0; index < tensor.size(); ++index) {
    const Number number = LoadElement(tensor.dtype(), tensor.data(), index);
    if (StoreElement(number, dtype, copy.mutable_data(), index)) continue;
    if (nested == nullptr) return Invalid("element {}: {} does not fit {}", index, number, dtype);
    int64_t member = 0;
    while (nested->ElementOffset(member + 1) - nested->ElementOffset(0) <= index) ++member;
    return Invalid("member {}: {} does not fit {}", member, number, dtype);
  }
  return copy;
}

absl::StatusOr<NestedTensor> WithDType(const NestedTensor& nested, DType dtype) {
  TW_ASSIGN_OR_RETURN(const Tensor used, UsedValues(nested));
  TW_ASSIGN_OR_RETURN(const Tensor values, CopyAs(used, dtype, &nested));
  NestedTensor::Axes axes = nested.ragged_axes();
  for (RaggedAxis& axis : axes) {
    TW_ASSIGN_OR_RETURN(axis, axis.Rebased());
  }
  TW_ASSIGN_OR_RETURN(const NestedTensor converted,
                      NestedTensor::Create(values, nested.members(), nested.member_shape(), axes));
  return converted.WithGroups(nested.groups());
}

absl::StatusOr<NestedTensor> WithRagged(const NestedTensor& nested,
                                        const std::vector<int>& ragged) {
  if (ragged.empty() && nested.ragged_axes().empty()) return nested;
  TW_ASSIGN_OR_RETURN(const Tensor shapes, nested.shapes());
  TW_ASSIGN_OR_RETURN(InferredLayout layout, InferLayout(nested.members(), nested.rank(),
                                                         shapes.elements<int64_t>(), ragged));
  // With no members, only the old layout knows the fixed extents.
  for (int axis = 0; axis < nested.rank(); ++axis) {
    int64_t& extent = layout.member_shape[axis];
    if (extent != kRagged) extent = std::max(extent, nested.member_shape()[axis]);
  }
  TW_ASSIGN_OR_RETURN(const Tensor values, UsedValues(nested));
  TW_ASSIGN_OR_RETURN(
      const NestedTensor result,
      NestedTensor::Create(values, nested.members(), layout.member_shape, layout.axes));
  return result.WithGroups(nested.groups());
}

// The inverse of GroupsAsMembers: each member becomes a group of its rows.
absl::StatusOr<NestedTensor> MembersAsGroups(const NestedTensor& nested) {
  if (nested.rank() == 0) return Invalid("it has too few axes for so many levels of groups");
  TW_ASSIGN_OR_RETURN(const NestedTensor lists, WithRagged(nested, {0}));
  std::vector<RaggedAxis> levels(nested.groups().begin(), nested.groups().end());
  levels.push_back(lists.ragged_axes()[0]);
  TW_ASSIGN_OR_RETURN(
      const NestedTensor rows,
      NestedTensor::Create(lists.values(), levels.back().total(),
                           {lists.member_shape().begin() + 1, lists.member_shape().end()}, {}));
  return rows.WithGroups(levels);
}

absl::StatusOr<NestedTensor> WithLevels(NestedTensor nested, int levels) {
  while (std::ssize(nested.groups()) < levels) {
    TW_ASSIGN_OR_RETURN(nested, MembersAsGroups(nested));
  }
  while (std::ssize(nested.groups()) > levels) {
    TW_ASSIGN_OR_RETURN(nested, WithRagged(nested, {}));
    TW_ASSIGN_OR_RETURN(nested, nested.GroupsAsMembers());
  }
  return nested;
}

// [groups..., members, ...]
absl::StatusOr<Tensor> Stack(const NestedTensor& grouped) {
  TW_ASSIGN_OR_RETURN(NestedTensor nested, WithLevels(grouped, 0));
  TW_ASSIGN_OR_RETURN(nested, WithRagged(nested, {}));
  // Members of the highest rank leave no room for another axis, which Reshape reports.
  return nested.values().Reshape(nested.values().shape());
}

}  // namespace

absl::StatusOr<Tensor> ConvertDType(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : CopyAs(tensor, dtype, nullptr);
}

absl::StatusOr<Tensor> WithPlainBools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return tensor;
  uint8_t bits = 0;
  for (const uint8_t byte : absl::Span(static_cast<const uint8_t*>(tensor.data()), tensor.size())) {
    bits |= byte;
  }
  return bits <= 1 ? tensor : CopyAs(tensor, DType::kBool, nullptr);
}

absl::StatusOr<Tensor> UsedValues(const NestedTensor& nested) {
  TW_ASSIGN_OR_RETURN(const Tensor flat, nested.values().Reshape({nested.values().size()}));
  return flat.Rows(nested.ElementOffset(0), nested.ElementOffset(nested.members()));
}

absl::StatusOr<Value> ApplyOptions(Value value, const LoadOptions& options) {
  if (!options.nested.value_or(value.is_nested() || options.ragged || options.groups)) {
    if (value.is_nested()) {
      TW_ASSIGN_OR_RETURN(
          value, Labelled("the members do not stack into one array", Stack(value.nested())));
    }
    return ConvertDType(value.tensor(), options.dtype.value_or(value.dtype()));
  }
  if (!value.is_nested()) {
    if (value.tensor().rank() == 0) {
      return Invalid("an array of rank 0 has no members; it can only be shared");
    }
    TW_ASSIGN_OR_RETURN(value, NestedTensor::FromStacked(value.tensor()));
  }
  if (options.groups) {
    TW_ASSIGN_OR_RETURN(value, Labelled(fmt::format("as {} levels of groups", *options.groups),
                                        WithLevels(value.nested(), *options.groups)));
  }
  if (options.ragged) {
    TW_ASSIGN_OR_RETURN(value, WithRagged(value.nested(), *options.ragged));
  }
  if (!options.dtype || options.dtype == value.dtype()) return value;
  return WithDType(value.nested(), *options.dtype);
}

}  // namespace tensorwise
