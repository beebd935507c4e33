#include "tensorwise/ops/cotangent.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

// A condition is seldom deeper before it reaches an array, and a shallow search needs no memory.
constexpr int kDeepestNarrowing = 6;

// A view of `node` that repeats nothing.
NodeId NarrowView(GraphBuilder& builder, NodeId node, const Dims& shape, AxisList axes) {
  Dims narrow(shape.size(), Dim::Fixed(1));
  for (size_t k = 0; k < axes.size(); ++k) {
    if (axes[k] >= 0 && !builder[node].shape[k].IsOne()) narrow[axes[k]] = shape[axes[k]];
  }
  return builder.View(node, std::move(narrow), std::move(axes));
}

// With an extent of 1 along each axis that only repeats the node.
NodeId Narrowed(GraphBuilder& builder, NodeId id, int depth = kDeepestNarrowing) {
  Node node = builder[id];
  if (node.shape.empty() || depth == 0) return id;
  if (node.kind == NodeKind::kView) {
    const NodeId source = Narrowed(builder, node.operands[0], depth - 1);
    return NarrowView(builder, source, node.shape, node.axes);
  }
  if (node.kind != NodeKind::kMap) return id;
  for (NodeId& operand : node.operands) operand = Narrowed(builder, operand, depth - 1);
  return builder.WithRule(builder.Map(node.op, node.dtype, node.operands), node.rule);
}

// A sign or a doubling, as a difference or a square leaves, waits until after the sum.
NodeId Summed(GraphBuilder& builder, NodeId node, const AxisList& axes) {
  const Node map = builder[node];
  const bool negates = map.op == Op::kNegate;
  if (axes.empty() || map.kind != NodeKind::kMap ||
      !(negates || (map.op == Op::kAdd && map.operands[0] == map.operands[1]))) {
    return builder.Reduce(Op::kAdd, node, axes);
  }
  const Formula sum{&builder, Summed(builder, map.operands[0], axes)};
  return negates ? sum.Like(0) - sum : sum + sum;
}

// Combines the repetitions that a view with `axes` made. Gives also, for each axis that is left,
// the axis of the view's operand.
std::pair<NodeId, AxisList> Combined(GraphBuilder& builder, Op op, NodeId node,
                                     const AxisList& axes) {
  const Dims shape = builder[node].shape;
  AxisList repeated;
  AxisList left;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const auto place = std::ranges::find(axes, axis);
    if (place == axes.end() && !shape[axis].IsOne()) {
      repeated.push_back(axis);
    } else {
      left.push_back(place == axes.end() ? -1 : static_cast<int>(place - axes.begin()));
    }
  }
  return {op == Op::kAdd ? Summed(builder, node, repeated) : builder.Reduce(op, node, repeated),
          left};
}

}  // namespace

Formula Zeroed(GraphBuilder& builder, const Cotangent& cotangent) {
  const Formula value{&builder, cotangent.value};
  return !cotangent.mask || cotangent.zeroed ? value : Select({&builder, cotangent.mask}, value, 0);
}

Cotangent Masked(GraphBuilder& builder, Cotangent cotangent, NodeId condition) {
  const Formula mask{&builder, Narrowed(builder, condition)};
  return {cotangent.value, cotangent.mask ? mask & Formula{&builder, cotangent.mask} : mask};
}

Cotangent SumOf(GraphBuilder& builder, absl::Span<const Cotangent> parts) {
  if (parts.size() == 1) return parts[0];
  // Halving keeps a long list shallow.
  const Cotangent a = SumOf(builder, parts.first(parts.size() / 2));
  const Cotangent b = SumOf(builder, parts.subspan(parts.size() / 2));
  if (a.mask == b.mask) {
    return {Formula{&builder, a.value} + Formula{&builder, b.value}, a.mask, a.zeroed && b.zeroed};
  }
  const Formula first = Zeroed(builder, a);
  const Formula sum = first + Zeroed(builder, b);
  if (!a.mask || !b.mask) return {sum};
  return {sum, Formula{&builder, a.mask} | Formula{&builder, b.mask}, true};
}

Cotangent SumOverMembers(GraphBuilder& builder, const Cotangent& cotangent) {
  const Formula value = Zeroed(builder, cotangent);
  const NodeId sum = builder.BatchReduce(Op::kAdd, value.As(TotalType(Op::kAdd, value.dtype())));
  return {builder.Cast(sum, value.dtype()),
          cotangent.mask ? builder.BatchReduce(Op::kMaximum, cotangent.mask) : NodeId(), true};
}

Cotangent Viewed(GraphBuilder& builder, Cotangent cotangent, const Dims& shape,
                 const AxisList& axes) {
  cotangent.value = builder.View(cotangent.value, shape, axes);
  if (cotangent.mask) cotangent.mask = NarrowView(builder, cotangent.mask, shape, axes);
  return cotangent;
}

Cotangent Unviewed(GraphBuilder& builder, Cotangent cotangent, const Dims& shape,
                   const AxisList& axes) {
  if (cotangent.mask) {
    // A mask that is the same for all the repetitions can wait.
    for (int axis : OtherAxes(builder[cotangent.mask].shape.size(), axes)) {
      if (builder[cotangent.mask].shape[axis].IsOne()) continue;
      cotangent = {Zeroed(builder, cotangent), cotangent.mask, true};
    }
    cotangent.mask = UnviewedMask(builder, cotangent.mask, shape, axes);
  }
  const auto [sum, left] = Combined(builder, Op::kAdd, cotangent.value, axes);
  cotangent.value = builder.View(sum, shape, left);
  return cotangent;
}

NodeId UnviewedMask(GraphBuilder& builder, NodeId mask, const Dims& shape, const AxisList& axes) {
  const auto [any, left] = Combined(builder, Op::kMaximum, mask, axes);
  return NarrowView(builder, any, shape, left);
}

std::pair<NodeId, AxisList> SourceOf(const GraphBuilder& builder, NodeId id) {
  const Node& node = builder[id];
  if (node.kind == NodeKind::kView) return {node.operands[0], node.axes};
  return {id, InOrder(node.shape.size())};
}

Formula IsFinite(Formula value) {
  return value.As(ComputeType(value.dtype())).Map(Op::kAbs) <
         std::numeric_limits<double>::infinity();
}

bool IsOneElement(const Dims& shape) { return std::ranges::all_of(shape, &Dim::IsOne); }

}  // namespace tensorwise::ops
