#include "tensorwise/ops/graph_builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "fmt/ranges.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/ops/filter.h"
#include "tensorwise/ops/formula.h"
#include "tensorwise/ops/limits.h"

namespace tensorwise::ops {
namespace {

void CheckLimits(const Node& node) {
  if (node.shape.size() > kMaxRank) Refuse("this value has more than {} axes", kMaxRank);
  if (node.depth > kMaxDepth) Refuse("more than {} operations are chained", kMaxDepth);
  double size = 1;
  for (Dim dim : node.shape) size *= static_cast<double>(std::max<int64_t>(dim.fixed, 1));
  if (size > kMaxFixedSize) Refuse("the shape {} is too large", ShapeForUser(node.shape));
}

}  // namespace

std::string ShapeForUser(const Dims& shape) {
  std::vector<std::string> extents;
  for (Dim dim : shape) extents.push_back(dim.symbol ? "ragged" : ToString(dim));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

GraphBuilder::GraphBuilder(std::vector<Input> inputs, int depth) : depth_(depth) {
  graph_.inputs = std::move(inputs);
  for (int i = 0; i < std::ssize(graph_.inputs); ++i) inputs_.emplace(graph_.inputs[i].name, i);
}

std::optional<Literal> GraphBuilder::ConstantOf(NodeId id) const {
  if (graph_[id].kind != NodeKind::kConstant) return std::nullopt;
  return graph_[id].literal;
}

std::optional<int> GraphBuilder::InputIndex(std::string_view name) const {
  const auto found = inputs_.find(std::string(name));
  return found == inputs_.end() ? std::nullopt : std::optional(found->second);
}

void GraphBuilder::Spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) Refuse("the program takes more than {} steps to expand", kMaxSteps);
}

NodeId GraphBuilder::Add(Node node) {
  Spend();
  node.span = span_;
  for (NodeId operand : node.operands) {
    node.per_member |= graph_[operand].per_member && !node.CombinesMembers();
    node.after_batch |= graph_[operand].after_batch || node.CombinesMembers();
    node.depth = std::max(node.depth, graph_[operand].depth + 1);
  }
  for (Dim dim : node.shape) {
    node.per_member |= graph_.IsPerMember(dim);
    if (const NodeId length = graph_.LengthOf(dim)) {
      node.after_batch |= graph_[length].after_batch;
      node.depth = std::max(node.depth, graph_[length].depth + 1);
    }
  }
  CheckLimits(node);
  if (node.depth > depth_) throw TooDeep();
  if (graph_.nodes.size() >= kMaxOperations) {
    Refuse("the program has more than {} operations", kMaxOperations);
  }
  return nodes_.Intern(graph_.nodes, std::move(node));
}

NodeId GraphBuilder::InputNode(int index) {
  const Input& input = graph_.inputs[index];
  Node node{.kind = NodeKind::kInput,
            .dtype = input.dtype,
            .index = index,
            .per_member = input.kind == InputKind::kNested};
  for (int axis = 0; axis < std::ssize(input.shape); ++axis) {
    node.shape.push_back(
        input.shape[axis] == kRagged
            ? AddSymbol({.kind = SymbolKind::kInputAxis, .input = index, .axis = axis})
            : Dim::Fixed(input.shape[axis]));
  }
  return Add(std::move(node));
}

NodeId GraphBuilder::Constant(Literal value) {
  return Add({.kind = NodeKind::kConstant, .dtype = value.dtype, .literal = value});
}

NodeId GraphBuilder::Iota(Dims shape) {
  const NodeId length = shape.size() == 1 ? Extent(shape[0]) : NodeId();
  const NodeId iota =
      Add({.kind = NodeKind::kIota, .dtype = DType::kInt64, .shape = std::move(shape)});
  if (length) PromiseInRange(iota, length);
  return iota;
}

NodeId GraphBuilder::Extent(Dim dim) {
  if (!dim.symbol) return Constant(Literal::Integer(DType::kInt64, dim.fixed));
  // Its offsets would take a launch to make.
  if (const NodeId computed = graph_.LengthOf(dim)) return computed;
  return Add({.kind = NodeKind::kExtent,
              .dtype = DType::kInt64,
              .symbol = dim.symbol,
              .per_member = graph_.IsPerMember(dim)});
}

NodeId GraphBuilder::View(NodeId operand, Dims shape, AxisList axes) {
  const Node& source = graph_[operand];
  AxisList unmoved = InOrder(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    if (source.shape[k].IsOne()) axes[k] = unmoved[k] = -1;
  }
  if (shape == source.shape && axes == unmoved) return operand;
  if (source.kind == NodeKind::kView) {
    AxisList through = source.axes;
    // A ragged axis that must have length 1 cannot be left out but by way of a fixed one.
    bool merges = true;
    for (int& axis : through) {
      if (axis < 0) continue;
      axis = axes[axis];
      merges &= axis >= 0;
    }
    if (merges) return View(source.operands[0], std::move(shape), std::move(through));
  }
  return Add({.kind = NodeKind::kView,
              .dtype = source.dtype,
              .shape = std::move(shape),
              .operands = {operand},
              .axes = std::move(axes)});
}

NodeId GraphBuilder::BroadcastTo(NodeId operand, const Dims& shape) {
  Dims from = graph_[operand].shape;
  AxisList axes(from.size());
  std::iota(axes.begin(), axes.end(), shape.size() - axes.size());
  for (size_t k = 0; k < from.size() && guard_; ++k) {
    // Where the guard is false, the extents may differ.
    const Dim to = shape[axes[k]];
    if (from[k].IsOne() || AreEqual(from[k], to)) continue;
    from[k] = to;
    AxisList in_place = InOrder(from.size());
    in_place[k] = -1;
    operand = Gather(operand, from, in_place, {{PositionsAlong(*this, from, static_cast<int>(k))}});
  }
  return View(operand, shape, std::move(axes));
}

NodeId GraphBuilder::Gather(NodeId source, Dims shape, AxisList axes,
                            absl::Span<const GatherIndex> indices) {
  Node node{.kind = NodeKind::kGather, .dtype = graph_[source].dtype, .operands = {source}};
  node.index = 0;
  const GatherIndex* next = indices.data();
  for (size_t k = 0; k < axes.size(); ++k) {
    if (axes[k] >= 0) continue;
    const auto [given, in_range] = *next++;
    const NodeId index = BroadcastTo(given, shape);
    // An index that only counts along an axis of the source's own extent is that axis.
    const bool is_view = graph_[index].kind == NodeKind::kView;
    const Node& counter = graph_[is_view ? graph_[index].operands[0] : index];
    if (counter.kind == NodeKind::kIota && counter.shape == Dims{graph_[source].shape[k]}) {
      const int along = is_view ? graph_[index].axes[0] : 0;
      if (along >= 0 && !std::ranges::count(axes, along)) {
        axes[k] = along;
        continue;
      }
    }
    node.index |= (in_range ? 1 : 0) << (node.operands.size() - 1);
    node.operands.push_back(index);
  }
  if (node.operands.size() == 1) return View(source, std::move(shape), std::move(axes));
  node.shape = std::move(shape);
  node.axes = std::move(axes);
  return Add(std::move(node));
}

NodeId GraphBuilder::Reshape(NodeId operand, Dims shape, bool fits) {
  if (graph_[operand].shape == shape) return operand;
  return Add({.kind = NodeKind::kReshape,
              .dtype = graph_[operand].dtype,
              .shape = std::move(shape),
              .operands = {operand},
              .index = fits && !guard_ ? 1 : 0});
}

NodeId GraphBuilder::Apply(Routine routine, absl::Span<const NodeId> operands, int axis, Dim extent,
                           Op op) {
  Dims shape = graph_[operands[0]].shape;
  shape[axis] = extent;
  // A caller's bool may be any byte. Kernels take all but 0 as true, and write 1.
  absl::InlinedVector<NodeId, 3> clean(operands.begin(), operands.end());
  for (NodeId& id : clean) {
    const bool is_callers = graph_[id].kind == NodeKind::kInput && graph_[id].dtype == DType::kBool;
    if (is_callers) id = Map(Op::kAnd, DType::kBool, {id, id});
  }
  return Add({.kind = NodeKind::kRoutine,
              .dtype = routine == Routine::kArgsort ? DType::kInt64 : graph_[operands[0]].dtype,
              .shape = std::move(shape),
              .operands = std::move(clean),
              .op = op,
              .routine = routine,
              .axes = {axis}});
}

NodeId GraphBuilder::AddBroadcasting(Node node) {
  for (NodeId id : node.operands) node.shape = BroadcastShapes(node.shape, Dims(graph_[id].shape));
  for (NodeId& id : node.operands) id = BroadcastTo(id, node.shape);
  return Add(std::move(node));
}

// Gives extents that are written in different ways, as those of `x[1:]` and `x[:-1]` are, one node.
NodeId GraphBuilder::Simplify(Op op, DType dtype, absl::Span<const NodeId> operands) {
  auto is_scalar = [&](NodeId id) { return graph_[id].shape.empty(); };
  if (op == Op::kSelect && std::ranges::all_of(operands, is_scalar)) {
    if (const auto known = ConstantOf(operands[0])) return operands[known->bits ? 1 : 2];
  }
  if (dtype != DType::kInt64 || operands.size() != 2) return {};
  const Formula a{this, operands[0]};
  const std::optional<Literal> b = ConstantOf(operands[1]);
  if (!b) {
    const bool commutes = op == Op::kAdd || op == Op::kMultiply;
    return commutes && ConstantOf(a.node) ? Map(op, dtype, {operands[1], a.node}) : NodeId();
  }
  if (op == Op::kSubtract) return a + Formula{this, Map(Op::kNegate, dtype, {operands[1]})};
  if (op == Op::kMultiply || op == Op::kFloorDivide) return b->bits == 1 ? a.node : NodeId();
  if (op != Op::kAdd) return {};
  if (b->bits == 0) return a.node;
  const Node sum = graph_[a.node];
  if (sum.kind != NodeKind::kMap || sum.op != Op::kAdd || !ConstantOf(sum.operands[1])) return {};
  return Map(op, dtype, {sum.operands[0], Map(op, dtype, {sum.operands[1], operands[1]})});
}

NodeId GraphBuilder::Map(Op op, DType dtype, absl::Span<const NodeId> operands) {
  std::vector<Literal> constants;
  for (NodeId operand : operands) {
    if (const auto constant = ConstantOf(operand)) constants.push_back(*constant);
  }
  if (constants.size() == operands.size()) {
    Spend(OpCost(op));
    return Constant(Evaluate(op, dtype, constants));
  }
  if (const NodeId simpler = Simplify(op, dtype, operands)) return simpler;
  return AddBroadcasting({.kind = NodeKind::kMap,
                          .dtype = dtype,
                          .operands = {operands.begin(), operands.end()},
                          .op = op});
}

NodeId GraphBuilder::Check(NodeId value, NodeId ok, NodeId culprit, const std::string& message) {
  if (guard_ && ConstantOf(ok) != Literal{DType::kBool, 1}) {
    ok = Formula{this, ok} | !Formula{this, guard_};
  }
  if (const auto known = ConstantOf(ok)) {
    if (known->bits) return value;
    if (const auto shown = ConstantOf(culprit)) Refuse(fmt::runtime(message), shown->ToString());
  }
  const auto [entry, added] = messages_.try_emplace(message, static_cast<int>(messages_.size()));
  if (added) graph_.messages.push_back(message);
  return AddBroadcasting({.kind = NodeKind::kCheck,
                          .dtype = graph_[value].dtype,
                          .operands = {value, ok, culprit},
                          .index = entry->second});
}

NodeId GraphBuilder::Cast(NodeId operand, DType dtype) {
  return graph_[operand].dtype == dtype ? operand : Map(Op::kCast, dtype, {operand});
}

NodeId GraphBuilder::Reduce(Op op, NodeId operand, AxisList axes) {
  if (axes.empty()) return operand;
  std::ranges::sort(axes);
  for (int axis : axes) {
    if (const auto whole = Unfilter(*this, {operand}, axis, Identity(op, graph_[operand].dtype))) {
      return Reduce(op, whole->front(), axes);
    }
  }
  const Node& source = graph_[operand];
  Dims shape;
  for (int axis : OtherAxes(source.shape.size(), axes)) shape.push_back(source.shape[axis]);
  return Add({.kind = NodeKind::kReduce,
              .dtype = source.dtype,
              .shape = std::move(shape),
              .operands = {operand},
              .op = op,
              .axes = std::move(axes)});
}

NodeId GraphBuilder::Contract(NodeId a, NodeId b, size_t summed, Op op) {
  if (summed == 0 && graph_[a].shape.size() > 1) {
    return AddBroadcasting({.kind = NodeKind::kMap,
                            .dtype = graph_[a].dtype,
                            .operands = {a, b},
                            .op = Op::kMultiply,
                            .index = 1});
  }
  const NodeId terms = Map(op, op == Op::kDotBits ? DType::kInt32 : graph_[a].dtype, {a, b});
  if (summed == 0) return terms;
  Dims shape = graph_[terms].shape;
  shape.resize(shape.size() - summed);
  AxisList axes(summed);
  std::iota(axes.begin(), axes.end(), shape.size());
  return Add({.kind = NodeKind::kReduce,
              .dtype = graph_[terms].dtype,
              .shape = std::move(shape),
              .operands = {terms},
              .axes = std::move(axes),
              .index = 1});
}

NodeId GraphBuilder::WithRule(NodeId id, int rule) {
  Node node = graph_[id];
  if (node.kind != NodeKind::kMap && node.kind != NodeKind::kReduce) return id;
  node.rule = rule;
  return nodes_.Intern(graph_.nodes, std::move(node));
}

Graph GraphBuilder::Finish(std::vector<Output> outputs) && {
  graph_.outputs = std::move(outputs);
  Verify(graph_);
  return std::move(graph_);
}

}  // namespace tensorwise::ops
