#include "tensorwise/jit/plan/grouping.h"

#include <algorithm>
#include <optional>

#include "tensorwise/ops/layout.h"

namespace tensorwise::jit {

using ops::AxisList;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

namespace {

bool Adjacent(const Node& node, int a, int b) {
  return a < b && std::all_of(
                      node.shape.begin() + a + 1, node.shape.begin() + b,
                      [](ops::Dim dim) { return dim.IsOne(); });
}

// How much an index grows with each step along an axis, if that is known and even.
std::optional<int64_t> StepAlong(const ops::Graph& graph, NodeId id, int axis, int depth = 4) {
  const Node& node = graph[id];
  if (node.kind == NodeKind::kIota && node.shape.size() == 1) return 1;
  if (depth == 0) return std::nullopt;
  if (node.kind == NodeKind::kView) {
    const auto from = std::ranges::find(node.axes, axis);
    if (from == node.axes.end()) return 0;
    return StepAlong(graph, node.operands[0], static_cast<int>(from - node.axes.begin()),
                     depth - 1);
  }
  if (node.kind != NodeKind::kMap) return std::nullopt;
  int64_t sum = 0;
  for (NodeId operand : node.operands) {
    const std::optional<int64_t> step = StepAlong(graph, operand, axis, depth - 1);
    if (!step || (*step != 0 && node.op != Op::kAdd)) return std::nullopt;
    sum += *step;
  }
  return sum;
}

}  // namespace

AxisList AllAxes(const Node& node) { return ops::InOrder(node.shape.size()); }

AxisList KeptAxes(const Node& reduce) {
  return ops::OtherAxes(reduce.shape.size() + reduce.axes.size(), reduce.axes);
}

Size Grouping::SizeOf(const ops::Dims& shape) const {
  Size size;
  for (ops::Dim dim : shape) size = size * SizeOf(dim);
  return size;
}

bool Grouping::IsFew(const Node& node) const {
  return SizeOf(node.shape).IsFixedAtMost(kMostCopies) &&
         std::ranges::all_of(node.shape, [&](ops::Dim dim) {
           return SizeOf(dim).IsFixedAtMost(kMostUnrolled) && SizeOf(dim).factor > 0;
         });
}

bool Grouping::Joinable(NodeId id, int a, int b) {
  const std::tuple key(id, a, b);
  if (const auto found = joinable_.find(key); found != joinable_.end()) return found->second;
  const bool joinable = FindJoinable(id, a, b);
  return joinable_[key] = joinable;
}

bool Grouping::FindJoinable(NodeId id, int a, int b) {
  const Node& node = graph_[id];
  if (stored_.contains(id) || node.kind == NodeKind::kIota || node.kind == NodeKind::kReshape) {
    return Adjacent(node, a, b);
  }
  if (node.kind == NodeKind::kReduce) {
    const AxisList kept = KeptAxes(node);
    return !IsFew(node) && Adjacent(node, a, b) && Joinable(node.operands[0], kept[a], kept[b]);
  }
  absl::Span<const NodeId> elementwise = node.operands;
  if (node.kind == NodeKind::kView || node.kind == NodeKind::kGather) {
    const auto from_a = std::ranges::find(node.axes, a);
    const auto from_b = std::ranges::find(node.axes, b);
    const bool joins =
        from_a == node.axes.end() || from_b == node.axes.end()
            ? from_a == from_b
            : Joinable(node.operands[0], from_a - node.axes.begin(), from_b - node.axes.begin());
    if (!joins) return node.kind == NodeKind::kGather && SlidesOverRows(node, a, b);
    elementwise.remove_prefix(1);
  }
  return std::ranges::all_of(elementwise, [&](NodeId part) { return Joinable(part, a, b); });
}

bool Grouping::SlidesOverRows(const Node& gather, int a, int b) {
  const int row = static_cast<int>(std::ranges::find(gather.axes, b) - gather.axes.begin());
  if (row == 0 || row == std::ssize(gather.axes) || gather.axes[row - 1] >= 0 ||
      std::ranges::count(gather.axes, a) || !stored_.contains(gather.operands[0])) {
    return false;
  }
  const int64_t sliding = std::count(gather.axes.begin(), gather.axes.begin() + row, -1);
  for (int k = 1; k < std::ssize(gather.operands); ++k) {
    if (StepAlong(graph_, gather.operands[k], a) != (k == sliding ? 1 : 0) ||
        StepAlong(graph_, gather.operands[k], b) != 0) {
      return false;
    }
  }
  return (gather.index >> (sliding - 1) & 1) != 0;
}

std::vector<Group> Grouping::GroupAxes(absl::Span<const NodeId> nodes, const AxisList& axes) {
  std::vector<Group> groups;
  for (int axis : axes) {
    const ops::Dim dim = graph_[nodes[0]].shape[axis];
    if (dim.IsOne()) continue;
    auto joins = [&](NodeId id) { return Joinable(id, groups.back().last_axis, axis); };
    if (!groups.empty() && std::ranges::all_of(nodes, joins)) {
      groups.back() = {axis, groups.back().extent * SizeOf(dim)};
    } else {
      groups.push_back({axis, SizeOf(dim)});
    }
  }
  return groups;
}

}  // namespace tensorwise::jit
