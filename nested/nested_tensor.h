// A sequence of tensors of one dtype and rank, packed in one buffer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/number.h"
#include "tensorwise/nested/ragged_axis.h"
#include "tensorwise/nested/tensor.h"

namespace tensorwise {

// Stands in a member shape for an extent that differs from member to member.
inline constexpr int64_t kRagged = -1;

// Any number of a member's axes may be ragged, in any position. Members lie one after another, each
// in row-major order. Copies share the values and the offsets. The values may be on a GPU, where
// whatever copies them leaves its result too; the offsets are always on the CPU.
//
// Members may be grouped, as sentences are in documents, and the groups grouped again. Everything
// here counts and indexes the members themselves, whatever their groups.
class NestedTensor {
 public:
  using Axes = absl::InlinedVector<RaggedAxis, 1>;

  // The validating constructor behind all the others. `axes` has an entry for each kRagged of
  // `member_shape`. `values` may have any shape: only its elements count. With one ragged axis its
  // offsets locate the members, in units of the product of the fixed extents; otherwise the first
  // member starts at the first value.
  static absl::StatusOr<NestedTensor> Create(Tensor values, int64_t members, Shape member_shape,
                                             Axes axes);

  // Uninitialised members of the given shapes. ResourceExhausted, with the size, if too large. The
  // first member starts at the first value, so a lone axis is replaced by its `Rebased()`.
  static absl::StatusOr<NestedTensor> Allocate(DType dtype, int64_t members, Shape member_shape,
                                               Axes axes, Device device = {});

  // Copies `members`. Unless `ragged` names them, the ragged axes are those on which the members
  // differ; if none does, the first whose extent is not 1, or else the first.
  static absl::StatusOr<NestedTensor> FromList(absl::Span<const Tensor> members,
                                               std::optional<std::vector<int>> ragged = {});

  // These share `values`, which is [rows, ...], and make axis 0 ragged. Offsets may leave out rows
  // at either end; lengths and ids account for every row.
  static absl::StatusOr<NestedTensor> FromAxis(Tensor values, RaggedAxis axis);
  static absl::StatusOr<NestedTensor> FromOffsets(Tensor values, absl::Span<const int64_t> offsets);
  static absl::StatusOr<NestedTensor> FromLengths(Tensor values, absl::Span<const int64_t> lengths);
  // Row r belongs to member ids[r]; the ids are sorted. `members` defaults to the last id plus 1.
  static absl::StatusOr<NestedTensor> FromGroupIds(Tensor values, absl::Span<const int64_t> ids,
                                                   std::optional<int64_t> members = {});

  // Shares `stacked`, which is [members, ...]. No axis is ragged.
  static absl::StatusOr<NestedTensor> FromStacked(Tensor stacked);

  // Copies the first lengths[m] rows of each padded[m].
  static absl::StatusOr<NestedTensor> FromPadded(const Tensor& padded,
                                                 absl::Span<const int64_t> lengths);

  // Copies the members of all `parts`, in order. An axis is ragged if it is in any part, or if the
  // parts differ on it. The parts must have as many levels of groups, which are joined too.
  static absl::StatusOr<NestedTensor> Concatenate(absl::Span<const NestedTensor> parts);

  DType dtype() const { return values_.dtype(); }
  Device device() const { return values_.device(); }
  int64_t members() const { return members_; }
  // Of one member.
  int rank() const { return static_cast<int>(member_shape_.size()); }
  const Shape& member_shape() const { return member_shape_; }
  // One for each kRagged of `member_shape()`.
  const Axes& ragged_axes() const { return axes_; }

  // With only axis 0 ragged, `values()` is [rows, ...] and `offsets()` count rows. With none,
  // `values()` is [members, ...] and `offsets()` count members. Otherwise `values()` is flat and
  // `offsets()` count elements. The first offset need not be 0.
  const Tensor& values() const { return values_; }
  // A copy, made by each call.
  std::vector<int64_t> offsets() const;
  // [members, rank], int64.
  absl::StatusOr<Tensor> shapes() const;

  // The index among the elements of `values()` at which a member starts; for `members()`, at which
  // the last one ends.
  int64_t ElementOffset(int64_t member) const {
    return (storage_offsets_ != nullptr ? storage_offsets_[member] : member) * unit_;
  }

  // The extents of one member, from 0 to `members()` - 1.
  Shape ShapeOf(int64_t member) const;

  // The levels of groups, outermost first; empty if there are none. A level has a length for each
  // of its groups: how many groups of the next level it holds, or in the last level how many
  // members. Its offsets start at 0.
  absl::Span<const RaggedAxis> groups() const {
    return groups_ != nullptr ? absl::MakeConstSpan(*groups_) : absl::Span<const RaggedAxis>();
  }

  // A view with `levels` in place of `groups()`: 16 at most, or none. The lengths of each must add
  // up to all that it groups.
  absl::StatusOr<NestedTensor> WithGroups(absl::Span<const RaggedAxis> levels) const;

  // A view whose members are the innermost groups, each its members stacked on a new ragged axis 0.
  // It keeps the outer levels. There must be groups, and no ragged axis.
  absl::StatusOr<NestedTensor> GroupsAsMembers() const;

  // Views, without a copy. A range has no groups.
  absl::StatusOr<Tensor> Member(int64_t index) const;
  absl::StatusOr<NestedTensor> Range(int64_t begin, int64_t end) const;

  // This tensor if it is on `device`, and otherwise a copy of its members there, which is complete
  // on return and has the same groups.
  absl::StatusOr<NestedTensor> To(Device device) const;

  // Copies the members at `indices`, in that order. The result has no groups.
  absl::StatusOr<NestedTensor> Take(absl::Span<const int64_t> indices) const;

  // [members, ...], each ragged axis as long as its longest, with `fill` in the gaps.
  absl::StatusOr<Tensor> ToPadded(Number fill = 0) const;

  // For the library alone; public so that a StatusOr can build its tensor in place.
  struct Storage;
  NestedTensor(Tensor::Key key, DType dtype, int64_t members, Shape&& member_shape, Axes&& axes,
               Storage&& storage);

 private:
  Tensor values_;
  int64_t members_;
  Shape member_shape_;
  Axes axes_;
  // With several ragged axes, their lengths multiplied.
  std::optional<RaggedAxis> product_;
  // Of the one ragged axis or of `product_`; null with none. They count runs of `unit_` elements.
  const int64_t* storage_offsets_;
  // The product of the fixed extents.
  int64_t unit_;
  // Null if there are none, so that they cost an ungrouped tensor next to nothing.
  std::shared_ptr<const std::vector<RaggedAxis>> groups_;
};

}  // namespace tensorwise
