#include "tensorwise/ops/empty_members.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

bool IsRagged(const Graph& graph, const Dims& shape) {
  return std::ranges::any_of(shape, [&](Dim dim) { return graph.IsPerMember(dim); });
}

}  // namespace

EmptyMembers::EmptyMembers(GraphBuilder& builder, std::vector<NodeId> results)
    : builder_(builder), results_(std::move(results)) {
  const Graph& graph = builder.graph();
  std::erase_if(results_, [&](NodeId id) { return IsRagged(graph, graph[id].shape); });
  for (SymbolId id : graph.symbols.ids()) {
    const int input = graph.symbols[id].input;
    if (input >= 0 && !std::ranges::count(graph.cotangents, input)) axes_.push_back(id);
  }
}

Cotangent EmptyMembers::Excluded(const Cotangent& cotangent, NodeId from) {
  const Dims shape = builder_[from].shape;
  const NodeId empty = IsEmptyBeside(shape);
  if (!empty) return cotangent;
  const Formula value = Zeroed(builder_, cotangent);
  Formula sound = IsFinite(value);
  // Sweeps do not wait for the results, which they may otherwise not need.
  if (!IsRagged(builder_.graph(), shape)) sound = sound & AreFinite(from);
  return {Select(sound | !Formula{&builder_, empty}, value, 0), cotangent.mask, true};
}

NodeId EmptyMembers::IsEmptyBeside(const Dims& shape) {
  absl::flat_hash_set<Dim> seen;
  for (Dim dim : shape) seen.insert(builder_.Representative(dim));
  builder_.Spend(axes_.size() / 4);
  NodeId empty;
  for (SymbolId id : axes_) {
    if (!seen.insert(builder_.Representative(Dim::Of(id))).second) continue;
    const Formula none = ExtentOf(builder_, Dim::Of(id)).Equals(0);
    empty = empty ? none | Formula{&builder_, empty} : none;
  }
  return empty;
}

Formula EmptyMembers::AreFinite(NodeId node) {
  builder_.Spend(results_.size() / 16);
  NodeId all;
  for (size_t i = 0; i < results_.size(); ++i) {
    const NodeId result = results_[i];
    if (i == needed_.size()) {
      builder_.Spend(builder_.graph().nodes.size() / 64);
      needed_.push_back(NeededBy(builder_.graph(), {result}));
    }
    if (!needed_[i][node.index]) continue;
    const Dims shape = builder_[result].shape;
    const Formula finite{&builder_, builder_.Reduce(Op::kMinimum, IsFinite({&builder_, result}),
                                                    InOrder(shape.size()))};
    all = all ? finite & Formula{&builder_, all} : finite;
  }
  return {&builder_, all ? all : builder_.Constant({DType::kBool, 1})};
}

}  // namespace tensorwise::ops
