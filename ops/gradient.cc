#include "tensorwise/ops/gradient.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwise/nested/status.h"
#include "tensorwise/ops/cotangent.h"
#include "tensorwise/ops/empty_members.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/op_table.h"
#include "tensorwise/ops/reverse_move.h"

namespace tensorwise::ops {
namespace {

int InputCalled(const GraphBuilder& builder, const std::string& name) {
  const std::optional<int> index = builder.InputIndex(name);
  TW_CHECK(index.has_value());
  return *index;
}

// For each node, whether it changes when the inputs `wanted` change a little.
std::vector<bool> FindActive(const Graph& graph, absl::Span<const int> wanted) {
  std::vector<bool> is_wanted(graph.inputs.size());
  for (int input : wanted) is_wanted[input] = true;
  std::vector<bool> active;
  for (const Node& node : graph.nodes) {
    const size_t operands = node.kind == NodeKind::kCheck ? 1 : node.operands.size();
    const bool changes = node.kind == NodeKind::kInput
                             ? bool{is_wanted[node.index]}
                             : std::any_of(node.operands.begin(), node.operands.begin() + operands,
                                           [&](NodeId id) { return active[id.index]; });
    const OpRow* row = changes ? RuleOf(node) : nullptr;
    active.push_back(changes && IsFloat(node.dtype) && !(row && row->gradient == kFlat));
  }
  return active;
}

class Reverser {
 public:
  Reverser(GraphBuilder& builder, std::vector<bool> active, EmptyMembers empty)
      : builder_(builder),
        active_(std::move(active)),
        empty_(std::move(empty)),
        sent_(active_.size()) {}

  // `each` is whether each member sends it, which need not show in the cotangent's nodes.
  void Receive(NodeId id, const Cotangent& cotangent, bool each) {
    if (!active_[id.index]) return;
    const Dims shape = builder_[id].shape;
    sent_[id.index][each].push_back(Viewed(builder_, cotangent, shape, InOrder(shape.size())));
  }

  void Run() {
    for (id_ = {static_cast<int32_t>(sent_.size()) - 1}; id_; --id_.index) {
      node_ = builder_[id_];
      builder_.set_span(node_.span);
      auto& [once, each] = sent_[id_.index];
      // What a view repeats is less to sum over the members.
      if (!node_.per_member && node_.kind != NodeKind::kView && !each.empty()) {
        once.push_back(SumOverMembers(builder_, SumOf(builder_, std::exchange(each, {}))));
      }
      if (node_.kind == NodeKind::kInput) continue;
      for (const bool is_each : {false, true}) {
        each_ = is_each || node_.CombinesMembers();
        const std::vector<Cotangent>& parts = sent_[id_.index][is_each];
        if (!parts.empty()) SendOn(SumOf(builder_, parts));
      }
    }
  }

  NodeId GradientOf(NodeId input) {
    const Node node = builder_[input];
    const std::vector<Cotangent>& parts = sent_[input.index][node.per_member];
    if (parts.empty()) return builder_.View(builder_.Constant({node.dtype}), node.shape, {});
    Cotangent sum = SumOf(builder_, parts);
    if (node.per_member) sum = empty_.Excluded(sum, input);
    return Zeroed(builder_, sum).As(node.dtype);
  }

 private:
  Formula Of(NodeId id) { return {&builder_, id}; }
  Dims ShapeOf(NodeId id) const { return builder_[id].shape; }
  bool LeavesMember(NodeId to) const { return node_.per_member && !builder_[to].per_member; }

  void Send(NodeId to, const Cotangent& cotangent) {
    if (!active_[to.index]) return;
    Receive(to, LeavesMember(to) ? empty_.Excluded(cotangent, id_) : cotangent, each_);
  }

  void SendOn(const Cotangent& g) {
    const NodeId first = node_.operands[0];
    switch (node_.kind) {
      case NodeKind::kMap:
        return ThroughMap(g);
      case NodeKind::kView:
        return Send(first, Unviewed(builder_, g, ShapeOf(first), node_.axes));
      case NodeKind::kRoutine:
        return RuleOf(node_) != nullptr ? ThroughScan(g) : ThroughMove(g);
      case NodeKind::kReduce:
        return node_.IsProduct() ? ThroughProduct(g) : ThroughReduction(g);
      case NodeKind::kBatchReduce:
        return ByRule(g, id_, {first});
      case NodeKind::kCheck:
        return Send(first, g);
      default:
        return ThroughMove(g);
    }
  }

  // By the rule in the op table.
  void ByRule(const Cotangent& g, NodeId result, absl::Span<const NodeId> operands,
              const Object& axis = None()) {
    auto array = [&](NodeId id) -> Object { return MakeArray(builder_, id, node_.dtype); };
    std::vector<Object> given;
    for (NodeId operand : operands) {
      // A constant is worth knowing, as an exponent above all.
      const NodeId source = SourceOf(builder_, operand).first;
      const bool is_known = node_.kind == NodeKind::kMap && builder_.ConstantOf(source);
      given.push_back(array(is_known ? source : operand));
    }
    const OpRow* row = RuleOf(node_);
    TW_CHECK(row != nullptr);
    const Object value_of_rule = RunRule(
        builder_, *row, given, {{"z", array(result)}, {"g", array(g.value)}, {"axis", axis}});
    const absl::Span<const Object> made = ItemsOf(value_of_rule);
    TW_CHECK(made.size() == operands.size());
    const bool only_adds = node_.op == Op::kAdd && node_.routine != Routine::kLinearScan;
    const bool keeps_zeros = only_adds || node_.op == Op::kSubtract || node_.op == Op::kNegate;
    for (size_t k = 0; k < made.size(); ++k) {
      if (made[k].If<None>()) continue;
      const NodeId to = node_.operands[k];
      const NodeId value = Coerce(builder_, *made[k].If<Array>(), node_.dtype);
      Send(to, {builder_.BroadcastTo(value, ShapeOf(to)), g.mask, g.zeroed && keeps_zeros});
    }
  }

  void ThroughMap(Cotangent g) {
    const auto& operands = node_.operands;
    if (node_.op == Op::kSelect) {
      Send(operands[1], Masked(builder_, g, operands[0]));
      Send(operands[2], Masked(builder_, g, !Of(operands[0])));
    } else if (node_.op == Op::kCast) {
      g.value = builder_.Cast(g.value, ComputeType(builder_[operands[0]].dtype));
      Send(operands[0], g);
    } else {
      ByRule(g, id_, operands);
    }
  }

  void ThroughReduction(const Cotangent& g) {
    Dims shape = ShapeOf(node_.operands[0]);
    std::vector<Object> axes;
    for (int axis : node_.axes) {
      shape[axis] = Dim::Fixed(1);
      axes.emplace_back(WeakInteger(builder_, axis));
    }
    const AxisList kept = OtherAxes(shape.size(), node_.axes);
    ByRule(Viewed(builder_, g, shape, kept), builder_.View(id_, shape, kept), node_.operands,
           MakeTuple(std::move(axes)));
  }

  void ThroughScan(Cotangent g) {
    const int axis = node_.axes[0];
    auto operands = node_.operands;
    if (g.mask && !ShapeOf(g.mask)[axis].IsOne()) {
      // An element counts if a later one does. The factors of the others would reach those.
      const NodeId later = builder_.Apply(Routine::kScan, {Flipped(builder_, g.mask, axis)}, axis,
                                          node_.shape[axis], Op::kMaximum);
      g = {Zeroed(builder_, g), Flipped(builder_, later, axis), true};
      operands[0] = Select(Of(g.mask), Of(operands[0]), 0);
    }
    ByRule(g, id_, operands, WeakInteger(builder_, axis));
  }

  void ThroughProduct(const Cotangent& g) {
    const Node terms = builder_[node_.operands[0]];
    for (const int side : {0, 1}) {
      const auto [to, axes] = SourceOf(builder_, terms.operands[side]);
      if (!active_[to.index]) continue;
      const auto [other, other_axes] = SourceOf(builder_, terms.operands[1 - side]);
      Cotangent factor{other};
      Cotangent own{Zeroed(builder_, g)};
      NodeId mask;
      if (g.mask) {
        const NodeId spread = Viewed(builder_, g, terms.shape, InOrder(node_.shape.size())).mask;
        mask = UnviewedMask(builder_, spread, ShapeOf(to), axes);
        factor.mask = UnviewedMask(builder_, spread, ShapeOf(other), other_axes);
        // Each member would need a copy of a shared factor. Its finite elements do no harm.
        if (LeavesMember(other) && builder_[factor.mask].per_member) {
          factor.mask = IsOneElement(ShapeOf(factor.mask)) ? NodeId() : IsFinite(Of(other));
        }
      }
      if (LeavesMember(to)) {
        own = empty_.Excluded(own, node_.operands[0]);
        if (builder_[other].kind != NodeKind::kInput)
          factor = empty_.Excluded(factor, node_.operands[0]);
      }
      const NodeId sum = Contracted(terms.shape, {own.value, InOrder(node_.shape.size())},
                                    {Zeroed(builder_, factor), other_axes}, ShapeOf(to), axes);
      if (!LeavesMember(to)) {
        Receive(to, {sum, mask}, each_);
        continue;
      }
      // Summed before it is masked or added to another, it is one product over all the members.
      const Cotangent total = SumOverMembers(builder_, {sum, mask, /*zeroed=*/true});
      Receive(to, {total.value, total.mask}, false);
    }
  }

  // The product of `a` and `b`, each viewed at `all` along its axes, summed down to what `axes`
  // would view at `all`.
  NodeId Contracted(const Dims& all, const std::pair<NodeId, AxisList>& a,
                    const std::pair<NodeId, AxisList>& b, const Dims& shape, const AxisList& axes) {
    AxisList order;
    AxisList kept;
    for (int k = 0; k < std::ssize(axes); ++k) {
      if (axes[k] < 0) continue;
      order.push_back(axes[k]);
      kept.push_back(k);
    }
    const AxisList summed = OtherAxes(all.size(), order);
    order.insert(order.end(), summed.begin(), summed.end());
    const NodeId x = Permute(builder_, builder_.View(a.first, all, a.second), order);
    const NodeId y = Permute(builder_, builder_.View(b.first, all, b.second), order);
    return builder_.View(builder_.Contract(x, y, summed.size()), shape, kept);
  }

  void ThroughMove(const Cotangent& g) {
    const NodeId to = node_.operands[0];
    const auto [back, summed] =
        ReverseMove(builder_, id_, LeavesMember(to) ? empty_.Excluded(g, id_) : g);
    Receive(to, back, each_ && !summed);
  }

  GraphBuilder& builder_;
  const std::vector<bool> active_;
  EmptyMembers empty_;
  // For each node of the first graph: what it has been sent once, and by each member.
  std::vector<std::array<std::vector<Cotangent>, 2>> sent_;
  // The node being visited, and whether each member sends what it sends.
  NodeId id_;
  Node node_;
  bool each_ = false;
};

// The cotangent of a result, from the input `given` or else all ones.
NodeId SeedOf(GraphBuilder& builder, const Output& output, size_t index, std::optional<int> given) {
  const Node result = builder[output.node];
  if (!IsFloat(result.dtype)) {
    Refuse("result {} is {}, and only floats have gradients", index, DTypeName(result.dtype));
  }
  const DType dtype = ComputeType(result.dtype);
  if (!given) return builder.View(builder.Constant(Literal::Float(dtype, 1)), result.shape, {});
  const NodeId seed = builder.InputNode(*given);
  const Dims shape = builder[seed].shape;
  const std::string name = builder.graph().inputs[*given].name;
  if (builder[seed].per_member && !output.per_member) {
    Refuse("the cotangent {} is nested, but result {} is shared", name, index);
  }
  auto broadcasts = [](Dim from, Dim to) {
    return from == to || from.IsOne() || from.symbol || to.symbol;
  };
  if (shape.size() > result.shape.size() ||
      !std::equal(shape.rbegin(), shape.rend(), result.shape.rbegin(), broadcasts)) {
    Refuse("the cotangent {} has the shape {}, but result {} has {}", name, ShapeForUser(shape),
           index, ShapeForUser(result.shape));
  }
  for (size_t back = 1; back <= shape.size(); ++back) {
    const Dim from = shape[shape.size() - back];
    if (!from.IsOne()) builder.SameExtent(from, result.shape[result.shape.size() - back]);
  }
  return builder.BroadcastTo(builder.Cast(seed, dtype), result.shape);
}

}  // namespace

std::vector<Output> Reverse(GraphBuilder& builder, const std::vector<Output>& results,
                            const Derivative& derivative) {
  const Graph& graph = builder.graph();
  builder.Spend(graph.nodes.size());
  const std::vector<std::string>& names = derivative.cotangents;
  if (!names.empty() && names.size() != results.size()) {
    Refuse("the program has {} result{}, but {} cotangent{} named", results.size(),
           results.size() == 1 ? "" : "s", names.size(), names.size() == 1 ? " is" : "s are");
  }
  std::vector<int> wanted;
  for (const std::string& name : derivative.arguments) {
    const DType dtype = graph.inputs[wanted.emplace_back(InputCalled(builder, name))].dtype;
    if (!IsFloat(dtype)) Refuse("{} is {}, and only floats have gradients", name, DTypeName(dtype));
  }
  const std::vector<bool> active = FindActive(graph, wanted);

  // The results that count, each with the input that holds its cotangent.
  std::vector<std::pair<size_t, std::optional<int>>> counted;
  std::vector<NodeId> roots;
  std::vector<NodeId> of_members;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!names.empty() && names[i].empty()) continue;
    std::optional<int> given;
    if (!names.empty()) given = InputCalled(builder, names[i]);
    if (given && graph.inputs[*given].kind == InputKind::kNested) builder.MarkCotangent(*given);
    counted.emplace_back(i, given);
    roots.push_back(results[i].node);
    if (results[i].per_member) of_members.push_back(results[i].node);
  }
  const std::vector<bool> needed = NeededBy(graph, roots);
  for (NodeId id : graph.nodes.ids()) {
    if (graph[id].kind == NodeKind::kBatchReduce && active[id.index] && needed[id.index]) {
      of_members.push_back(graph[id].operands[0]);
    }
  }

  Reverser reverser(builder, active, {builder, std::move(of_members)});
  for (const auto& [i, given] : counted) {
    builder.set_span(builder[results[i].node].span);
    reverser.Receive(results[i].node, {SeedOf(builder, results[i], i, given)},
                     results[i].per_member);
  }
  try {
    reverser.Run();
  } catch (const ProgramError& error) {
    RefuseAt(error.span.value_or(builder.span()), "in the gradient: {}", error.message);
  }
  std::vector<Output> outputs = derivative.with_value ? results : std::vector<Output>();
  for (int input : wanted) {
    const bool nested = graph.inputs[input].kind == InputKind::kNested;
    outputs.push_back({reverser.GradientOf(builder.InputNode(input)), nested, nested ? input : -1});
  }
  return outputs;
}

}  // namespace tensorwise::ops
