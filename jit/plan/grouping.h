// Finds the axes that one loop can stand for: neighbours that every operand lays out together, so
// that `[n,3]` is `3n`.
#pragma once

#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorwise/jit/plan/extents.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// The most copies of a result's expression that unrolling may make.
inline constexpr int64_t kMostCopies = 16;

// Nodes whose values are already in memory.
using StoredNodes = absl::flat_hash_map<ops::NodeId, ArrayId>;

// Axes that make one loop. The last takes the loop's index, past its own extent, and the others
// take 0.
struct Group {
  int last_axis;
  Size extent;
};

ops::AxisList AllAxes(const ops::Node& node);
// For each axis of a kReduce, its axis in the operand.
ops::AxisList KeptAxes(const ops::Node& reduce);

// For one launch.
class Grouping {
 public:
  Grouping(const ops::Graph& graph, const Extents& extents, const StoredNodes& stored,
           bool per_member)
      : graph_(graph), extents_(extents), stored_(stored), per_member_(per_member) {}

  Size SizeOf(ops::Dim dim) const { return Size::Of(extents_.Resolve(dim, per_member_)); }
  Size SizeOf(const ops::Dims& shape) const;

  // Whether a reduction's few results are each a scalar of the member.
  bool IsFew(const ops::Node& node) const;

  // Of nodes of one shape. Axes of extent 1 are left out.
  std::vector<Group> GroupAxes(absl::Span<const ops::NodeId> nodes, const ops::AxisList& axes);

 private:
  // Whether one loop can stand for axis `a` of the node and axis `b` inside it.
  bool Joinable(ops::NodeId id, int a, int b);
  bool FindJoinable(ops::NodeId id, int a, int b);
  // Whether `a` runs over neighbouring rows of the stored source, as in a window, and `b` along
  // them.
  bool SlidesOverRows(const ops::Node& gather, int a, int b);

  const ops::Graph& graph_;
  const Extents& extents_;
  const StoredNodes& stored_;
  const bool per_member_;
  absl::flat_hash_map<std::tuple<ops::NodeId, int, int>, bool> joinable_;
};

}  // namespace tensorwise::jit
