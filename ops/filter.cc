#include "tensorwise/ops/filter.h"

#include <algorithm>
#include <utility>

#include "tensorwise/ops/formula.h"

namespace tensorwise::ops {
namespace {

class Unfilterer {
 public:
  Unfilterer(GraphBuilder& builder, Dim filtered)
      : builder_(builder), filtered_(filtered), mask_(builder.MaskOf(filtered)) {}

  // None if it cannot be done.
  NodeId Whole(NodeId id, int axis) {
    if (const auto found = made_.find({id, axis}); found != made_.end()) return found->second;
    builder_.Spend();
    const NodeId whole = builder_[id].shape[axis] == filtered_ ? Make(id, axis) : NodeId();
    return made_[{id, axis}] = whole;
  }

  Formula MaskFor(NodeId whole, int axis) {
    return {&builder_, builder_.View(mask_, builder_[whole].shape, {axis})};
  }

 private:
  NodeId Make(NodeId id, int axis) {
    Node node = builder_[id];
    // Computing its dropped rows would cost more than storing the others.
    if (node.IsProduct()) return {};
    node.shape[axis] = builder_[mask_].shape[0];
    auto& operands = node.operands;
    if (node.kind == NodeKind::kRoutine) {
      return node.routine == Routine::kCompress ? operands[0] : NodeId();
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const int inner = AxisInOperand(node, axis, i);
      if (inner >= 0) operands[i] = Whole(operands[i], inner);
      if (inner == kUnknown || !operands[i]) return {};
    }
    switch (node.kind) {
      case NodeKind::kView:
        return builder_.View(operands[0], node.shape, node.axes);
      case NodeKind::kGather: {
        std::vector<GatherIndex> indices;
        for (size_t i = 1; i < operands.size(); ++i) {
          indices.push_back({operands[i], (node.index >> (i - 1) & 1) != 0});
        }
        return builder_.Gather(operands[0], node.shape, node.axes, indices);
      }
      case NodeKind::kMap:
        return builder_.WithRule(builder_.Map(node.op, node.dtype, operands), node.rule);
      case NodeKind::kCheck:
        return builder_.Check(operands[0],
                              (!MaskFor(operands[0], axis)) | Formula{&builder_, operands[1]},
                              operands[2], std::string(builder_.graph().messages[node.index]));
      case NodeKind::kReduce:
        return builder_.WithRule(builder_.Reduce(node.op, operands[0], node.axes), node.rule);
      default:
        return {};
    }
  }

  // -1 if the operand is repeated along the axis.
  static int AxisInOperand(const Node& node, int axis, size_t operand) {
    if (node.kind == NodeKind::kReduce) {
      for (int reduced : node.axes) axis += reduced <= axis ? 1 : 0;
      return axis;
    }
    if (node.kind == NodeKind::kView || (node.kind == NodeKind::kGather && operand == 0)) {
      const auto found = std::ranges::find(node.axes, axis);
      return found == node.axes.end() ? -1 : static_cast<int>(found - node.axes.begin());
    }
    const bool elementwise = node.kind == NodeKind::kMap || node.kind == NodeKind::kCheck ||
                             node.kind == NodeKind::kGather;
    return elementwise ? axis : kUnknown;
  }

  static constexpr int kUnknown = -2;

  GraphBuilder& builder_;
  const Dim filtered_;
  const NodeId mask_;
  absl::flat_hash_map<std::pair<NodeId, int>, NodeId> made_;
};

}  // namespace

std::optional<std::vector<NodeId>> Unfilter(GraphBuilder& builder, std::vector<NodeId> nodes,
                                            int axis, Literal dropped) {
  const Dim filtered = builder[nodes[0]].shape[axis];
  if (!builder.MaskOf(filtered)) return std::nullopt;
  Unfilterer unfilterer(builder, filtered);
  for (NodeId& node : nodes) {
    node = unfilterer.Whole(node, axis);
    if (!node) return std::nullopt;
  }
  nodes[0] = builder.Map(Op::kSelect, dropped.dtype,
                         {unfilterer.MaskFor(nodes[0], axis), nodes[0], builder.Constant(dropped)});
  return nodes;
}

}  // namespace tensorwise::ops
