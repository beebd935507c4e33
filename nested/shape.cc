#include "tensorwise/nested/shape.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

using AxisSet = std::bitset<kMaxRank>;

absl::StatusOr<AxisSet> NamedAxes(const std::vector<int>& ragged, int rank) {
  AxisSet named;
  for (int axis : ragged) {
    if (axis < -rank || axis >= rank) {
      return Invalid("ragged axis {} is out of range for members of rank {}", axis, rank);
    }
    if (axis < 0) axis += rank;
    if (named[axis]) return Invalid("ragged axis {} is named twice", axis);
    named.set(axis);
  }
  return named;
}

}  // namespace

std::string ShapeText(absl::Span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string MemberShapeText(absl::Span<const int64_t> member_shape) {
  std::vector<std::string> extents;
  for (int64_t extent : member_shape) {
    extents.push_back(extent == kRagged ? "*" : fmt::to_string(extent));
  }
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

absl::Status SizeOverflow(DType dtype, absl::Span<const int64_t> shape) {
  return absl::ResourceExhaustedError(fmt::format("{}{} is too large: its size overflows int64",
                                                  DTypeName(dtype), ShapeText(shape)));
}

absl::Status CheckRange(int64_t begin, int64_t end, int64_t count, const char* what) {
  if (begin >= 0 && begin <= end && end <= count) return absl::OkStatus();
  return Invalid("[{}, {}) is not a range of {} {}", begin, end, count, what);
}

absl::Status CheckGroupLevels(int64_t levels) {
  if (levels >= 0 && levels <= kMostGroupLevels) return absl::OkStatus();
  return Invalid("there may be 0 to {} levels of groups, not {}", kMostGroupLevels, levels);
}

absl::StatusOr<InferredLayout> InferLayout(int64_t members, int rank,
                                           absl::Span<const int64_t> extents,
                                           const std::optional<std::vector<int>>& ragged,
                                           int64_t* culprit) {
  TW_CHECK(rank <= kMaxRank && std::cmp_equal(extents.size(), members * rank));
  InferredLayout layout;
  Shape& shape = layout.member_shape;
  shape.resize(rank);
  if (members > 0) std::copy_n(extents.begin(), rank, shape.begin());

  AxisSet chosen;
  if (ragged) {
    TW_ASSIGN_OR_RETURN(chosen, NamedAxes(*ragged, rank));
  }
  for (int64_t member = 1; member < members; ++member) {
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t extent = extents[member * rank + axis];
      if (chosen[axis] || extent == shape[axis]) continue;
      if (ragged) {
        if (culprit != nullptr) *culprit = member;
        return Invalid(
            "member {}: axis {} is not ragged, but has extent {} here and {} in member 0", member,
            axis, extent, shape[axis]);
      }
      chosen.set(axis);
    }
  }
  if (!ragged && chosen.none() && rank > 0) {
    const auto found = std::ranges::find_if(shape, [](int64_t extent) { return extent != 1; });
    chosen.set(found == shape.end() ? 0 : found - shape.begin());
  }

  for (int axis = 0; axis < rank; ++axis) {
    if (!chosen[axis]) continue;
    const auto write = [&](absl::Span<int64_t> lengths) {
      for (int64_t m = 0; m < members; ++m) lengths[m] = extents[m * rank + axis];
    };
    TW_ASSIGN_OR_RETURN(RaggedAxis ragged_axis, MakeAxis(members, write));
    layout.axes.push_back(std::move(ragged_axis));
    shape[axis] = kRagged;
  }
  return layout;
}

}  // namespace tensorwise
