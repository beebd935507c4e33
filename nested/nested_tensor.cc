// Validation, and the constructors and views that share their values.
#include "tensorwise/nested/nested_tensor.h"

#include <algorithm>
#include <utility>

#include "tensorwise/nested/accelerator.h"
#include "tensorwise/nested/axis_cache.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {

// Where the members lie. A unit is a run of elements as long as the product of the fixed extents.
struct NestedTensor::Storage {
  std::optional<RaggedAxis> product;
  const int64_t* offsets = nullptr;
  int64_t unit = 0;
  // No fewer than reach the end of the last member.
  int64_t units = 0;

  void* data = nullptr;
  std::shared_ptr<const void> owner;
  Device device;
  bool writable = true;
};

namespace {

using Axes = NestedTensor::Axes;
using Storage = NestedTensor::Storage;

Shape ShapeOfMember(const Shape& member_shape, const Axes& axes, int64_t member) {
  Shape shape = member_shape;
  const RaggedAxis* axis = axes.data();
  for (int64_t& extent : shape) {
    if (extent == kRagged) extent = (axis++)->length(member);
  }
  return shape;
}

// An extent of 0 hides a member's other extents from the total, so each member needs a check of its
// own, unless the longest extents would pass together. `fixed` is the product of the fixed extents.
absl::Status CheckEachMember(DType dtype, const Shape& member_shape, const Axes& axes,
                             ElementCount fixed) {
  ElementCount largest = fixed;
  for (const RaggedAxis& axis : axes) largest.Multiply(axis.max_length());
  if (largest.valid()) return absl::OkStatus();
  for (int64_t member = 0; member < axes[0].members(); ++member) {
    ElementCount count = fixed;
    for (const RaggedAxis& axis : axes) count.Multiply(axis.length(member));
    if (!count.valid()) {
      return Labelled(fmt::format("member {}", member),
                      SizeOverflow(dtype, ShapeOfMember(member_shape, axes, member)));
    }
  }
  return absl::OkStatus();
}

[[gnu::cold]] absl::Status LayoutError(DType dtype, int64_t members, const Shape& member_shape,
                                       const Axes& axes) {
  if (members < 0) return Invalid("the number of members, {}, is negative", members);
  if (member_shape.size() > kMaxRank) {
    return Invalid("rank {} is over the limit of {}", member_shape.size(), kMaxRank);
  }
  const std::string text = MemberShapeText(member_shape);
  if (std::ranges::any_of(member_shape, [](int64_t extent) { return extent < kRagged; })) {
    return Invalid("member shape {} has a negative extent", text);
  }
  if (const auto ragged = std::ranges::count(member_shape, kRagged); ragged != std::ssize(axes)) {
    return Invalid("member shape {} needs {} ragged axes but has {}", text, ragged, axes.size());
  }
  for (const RaggedAxis& axis : axes) {
    if (axis.members() != members) {
      return Invalid("a ragged axis has {} members but the tensor has {}", axis.members(), members);
    }
  }
  return absl::ResourceExhaustedError(
      fmt::format("{} members of {}{} are too large: their size overflows int64", members,
                  DTypeName(dtype), text));
}

// Checks a layout and fills in the offsets, the unit and the units of `storage`.
absl::Status Measure(DType dtype, int64_t members, const Shape& member_shape, const Axes& axes,
                     Storage& storage) {
  ElementCount count(dtype);
  size_t ragged = 0;
  for (int64_t extent : member_shape) {
    if (extent == kRagged) {
      ++ragged;
    } else {
      count.Multiply(extent);
    }
  }
  bool valid =
      count.valid() && members >= 0 && member_shape.size() <= kMaxRank && ragged == axes.size();
  for (const RaggedAxis& axis : axes) valid &= axis.members() == members;
  if (!valid) return LayoutError(dtype, members, member_shape, axes);

  storage.unit = count.value();
  storage.units = members;
  if (!axes.empty()) {
    const RaggedAxis* locator = axes.data();
    TW_RETURN_IF_ERROR(CheckEachMember(dtype, member_shape, axes, count));
    for (size_t i = 1; i < axes.size(); ++i) {
      TW_ASSIGN_OR_RETURN(storage.product, ProductAxis(*locator, axes[i]));
      locator = &*storage.product;
    }
    storage.offsets = locator->offsets().data();
    storage.units = storage.offsets[members];
  }
  count.Multiply(storage.units);
  return count.valid() ? absl::OkStatus() : LayoutError(dtype, members, member_shape, axes);
}

// The first member that ends after `limit`; there is one.
int64_t FirstOverrun(const int64_t* offsets, int64_t members, int64_t limit) {
  return std::upper_bound(offsets + 1, offsets + members + 1, limit) - (offsets + 1);
}

absl::Status CheckHasRows(const Tensor& values) {
  if (values.rank() > 0) return absl::OkStatus();
  return Invalid("values of rank 0 cannot be split into members");
}

}  // namespace

NestedTensor::NestedTensor(Tensor::Key key, DType dtype, int64_t members, Shape&& member_shape,
                           Axes&& axes, Storage&& storage)
    : values_(key, dtype, {}, storage.units * storage.unit, storage.data, std::move(storage.owner),
              storage.device, storage.writable),
      members_(members),
      member_shape_(std::move(member_shape)),
      axes_(std::move(axes)),
      product_(std::move(storage.product)),
      storage_offsets_(storage.offsets),
      unit_(storage.unit) {
  if (axes_.size() > 1 || (axes_.size() == 1 && member_shape_[0] != kRagged)) {
    values_.shape_.push_back(values_.size_);
    return;
  }
  values_.shape_.push_back(storage.units);
  for (int64_t extent : member_shape_) {
    if (extent != kRagged) values_.shape_.push_back(extent);
  }
}

absl::StatusOr<NestedTensor> NestedTensor::Create(Tensor values, int64_t members,
                                                  Shape member_shape, Axes axes) {
  Storage storage;
  TW_RETURN_IF_ERROR(Measure(values.dtype(), members, member_shape, axes, storage));
  if (storage.unit > 0) {
    const int64_t available = values.size() / storage.unit;
    if (available < storage.units) {
      const int64_t member =
          axes.empty() ? available : FirstOverrun(storage.offsets, members, available);
      const int64_t end =
          axes.empty() ? member + 1 : storage.offsets[std::min(member + 1, members)];
      return Invalid("member {}: it ends at element {}, past the {} values", member,
                     end * storage.unit, values.size());
    }
    if (!axes.empty()) storage.units = available;
  }
  storage.data = values.data_;
  storage.owner = std::move(values.owner_);
  storage.device = values.device_;
  storage.writable = values.writable_;
  return absl::StatusOr<NestedTensor>(absl::in_place, Tensor::Key(), values.dtype(), members,
                                      std::move(member_shape), std::move(axes), std::move(storage));
}

absl::StatusOr<NestedTensor> NestedTensor::Allocate(DType dtype, int64_t members,
                                                    Shape member_shape, Axes axes, Device device) {
  if (axes.size() == 1 && axes[0].offsets()[0] != 0) {
    TW_ASSIGN_OR_RETURN(axes[0], axes[0].Rebased());
  }
  Storage storage;
  TW_RETURN_IF_ERROR(Measure(dtype, members, member_shape, axes, storage));
  const int64_t bytes = storage.units * storage.unit * SizeOf(dtype);
  TW_ASSIGN_OR_RETURN(std::shared_ptr<void> buffer, AllocateOn(device, bytes));
  storage.device = device;
  storage.data = buffer.get();
  storage.owner = std::move(buffer);
  return absl::StatusOr<NestedTensor>(absl::in_place, Tensor::Key(), dtype, members,
                                      std::move(member_shape), std::move(axes), std::move(storage));
}

absl::StatusOr<NestedTensor> NestedTensor::FromAxis(Tensor values, RaggedAxis axis) {
  TW_RETURN_IF_ERROR(CheckHasRows(values));
  Shape member_shape = values.shape();
  const int64_t rows = std::exchange(member_shape[0], kRagged);
  const int64_t members = axis.members();
  if (const absl::Span<const int64_t> offsets = axis.offsets(); offsets.back() > rows) {
    const int64_t member = FirstOverrun(offsets.data(), members, rows);
    return Invalid("member {}: offset {} is past the end of the {} rows of values", member,
                   offsets[std::min(member + 1, members)], rows);
  }
  Axes axes;
  axes.push_back(std::move(axis));
  return Create(std::move(values), members, std::move(member_shape), std::move(axes));
}

absl::StatusOr<NestedTensor> NestedTensor::FromOffsets(Tensor values,
                                                       absl::Span<const int64_t> offsets) {
  TW_ASSIGN_OR_RETURN(RaggedAxis axis, RaggedAxis::FromOffsets(offsets));
  return FromAxis(std::move(values), std::move(axis));
}

absl::StatusOr<NestedTensor> NestedTensor::FromLengths(Tensor values,
                                                       absl::Span<const int64_t> lengths) {
  TW_RETURN_IF_ERROR(CheckHasRows(values));
  TW_ASSIGN_OR_RETURN(RaggedAxis axis, RaggedAxis::FromLengths(lengths));
  if (axis.total() < values.shape()[0]) {
    return Invalid("the lengths add up to {} but values has {} rows", axis.total(),
                   values.shape()[0]);
  }
  return FromAxis(std::move(values), std::move(axis));
}

absl::StatusOr<NestedTensor> NestedTensor::FromGroupIds(Tensor values,
                                                        absl::Span<const int64_t> ids,
                                                        std::optional<int64_t> members) {
  TW_RETURN_IF_ERROR(CheckHasRows(values));
  const int64_t rows = values.shape()[0];
  if (std::ssize(ids) != rows) return Invalid("there are {} ids for {} rows", ids.size(), rows);
  if (members && *members < 0) return Invalid("the number of members, {}, is negative", *members);
  const int64_t limit = members.value_or(INT64_MAX);
  for (int64_t row = 0; row < rows; ++row) {
    if (ids[row] < 0) return Invalid("row {}: id {} is negative", row, ids[row]);
    if (row > 0 && ids[row] < ids[row - 1]) {
      return Invalid("row {}: ids are not sorted: {} follows {}", row, ids[row], ids[row - 1]);
    }
    if (ids[row] >= limit) {
      return Invalid("row {}: id {} is out of range for {} members", row, ids[row], limit);
    }
  }
  const int64_t count = members.value_or(ids.empty() ? 0 : ids.back() + 1);
  const auto write = [&](absl::Span<int64_t> lengths) {
    std::ranges::fill(lengths, 0);
    for (int64_t id : ids) ++lengths[id];
  };
  TW_ASSIGN_OR_RETURN(RaggedAxis axis, MakeAxis(count, write));
  return FromAxis(std::move(values), std::move(axis));
}

absl::StatusOr<NestedTensor> NestedTensor::FromStacked(Tensor stacked) {
  TW_RETURN_IF_ERROR(CheckHasRows(stacked));
  const int64_t members = stacked.shape()[0];
  Shape member_shape(stacked.shape().begin() + 1, stacked.shape().end());
  return Create(std::move(stacked), members, std::move(member_shape), {});
}

std::vector<int64_t> NestedTensor::offsets() const {
  const bool counts_rows = axes_.size() == 1 && member_shape_[0] == kRagged;
  std::vector<int64_t> offsets(static_cast<size_t>(members_) + 1);
  for (int64_t m = 0; m <= members_; ++m) {
    offsets[m] = axes_.empty() ? m : counts_rows ? storage_offsets_[m] : ElementOffset(m);
  }
  return offsets;
}

absl::StatusOr<Tensor> NestedTensor::shapes() const {
  TW_ASSIGN_OR_RETURN(Tensor shapes, Tensor::Allocate(DType::kInt64, {members_, rank()}));
  int64_t* next = shapes.mutable_elements<int64_t>().data();
  for (int64_t member = 0; member < members_; ++member) {
    next = std::ranges::copy(ShapeOf(member), next).out;
  }
  return shapes;
}

Shape NestedTensor::ShapeOf(int64_t member) const {
  return ShapeOfMember(member_shape_, axes_, member);
}

absl::StatusOr<NestedTensor> NestedTensor::WithGroups(absl::Span<const RaggedAxis> levels) const {
  TW_RETURN_IF_ERROR(CheckGroupLevels(std::ssize(levels)));
  std::vector<RaggedAxis> rebased;
  rebased.reserve(levels.size());
  for (size_t level = 0; level < levels.size(); ++level) {
    const bool innermost = level + 1 == levels.size();
    const int64_t inside = innermost ? members_ : levels[level + 1].members();
    if (levels[level].total() != inside) {
      return Invalid("the lengths of the groups of level {} add up to {} but there are {} {}",
                     level, levels[level].total(), inside,
                     innermost ? "members" : "groups in the next level");
    }
    TW_ASSIGN_OR_RETURN(RaggedAxis axis, levels[level].Rebased());
    rebased.push_back(std::move(axis));
  }
  NestedTensor view = *this;
  view.groups_ =
      levels.empty() ? nullptr : std::make_shared<std::vector<RaggedAxis>>(std::move(rebased));
  return view;
}

absl::StatusOr<NestedTensor> NestedTensor::GroupsAsMembers() const {
  if (groups_ == nullptr) return Invalid("the members are not grouped");
  if (!axes_.empty()) {
    return Invalid("members of shape {} have a ragged axis, so a group of them cannot be stacked",
                   MemberShapeText(member_shape_));
  }
  TW_ASSIGN_OR_RETURN(const NestedTensor stacked, FromAxis(values_, groups_->back()));
  return stacked.WithGroups(groups().first(groups_->size() - 1));
}

absl::StatusOr<Tensor> NestedTensor::Member(int64_t index) const {
  if (index < 0 || index >= members_) {
    return Invalid("member {} is out of range for {} members", index, members_);
  }
  const int64_t first = ElementOffset(index);
  return values_.View(first, ShapeOf(index), ElementOffset(index + 1) - first);
}

absl::StatusOr<NestedTensor> NestedTensor::Range(int64_t begin, int64_t end) const {
  TW_RETURN_IF_ERROR(CheckRange(begin, end, members_, "members"));
  Axes axes;
  for (const RaggedAxis& axis : axes_) {
    TW_ASSIGN_OR_RETURN(RaggedAxis range, axis.Range(begin, end));
    axes.push_back(std::move(range));
  }
  // A lone axis still locates the members among all the values.
  if (axes.size() == 1) return Create(values_, end - begin, member_shape_, std::move(axes));
  const int64_t first = ElementOffset(begin);
  const int64_t size = ElementOffset(end) - first;
  return Create(values_.View(first, {size}, size), end - begin, member_shape_, std::move(axes));
}

}  // namespace tensorwise
