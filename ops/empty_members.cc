#include "tensorwise/ops/empty_members.h"

#include <algorithm>
#include <utility>

#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

bool IsRagged(const Graph& graph, const Dims& shape) {
  return std::ranges::any_of(shape, [&](Dim dim) { return graph.IsPerMember(dim); });
}

// Adds the extents that must equal one of `dims`.
void AddEquals(const Graph& graph, Dims& dims) {
  for (size_t k = 0; k < dims.size(); ++k) {
    for (const auto& [a, b] : graph.equalities) {
      if (a == dims[k] && a.symbol && !std::ranges::count(dims, b)) dims.push_back(b);
      if (b == dims[k] && b.symbol && !std::ranges::count(dims, a)) dims.push_back(a);
    }
  }
}

}  // namespace

EmptyMembers::EmptyMembers(GraphBuilder& builder, std::vector<NodeId> results,
                           std::vector<int> cotangents)
    : builder_(builder), results_(std::move(results)), cotangents_(std::move(cotangents)) {}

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

NodeId EmptyMembers::IsEmptyBeside(Dims shape) {
  const Graph& graph = builder_.graph();
  AddEquals(graph, shape);
  NodeId empty;
  for (SymbolId id : graph.symbols.ids()) {
    const int input = graph.symbols[id].input;
    if (input < 0 || std::ranges::count(cotangents_, input) ||
        std::ranges::count(shape, Dim::Of(id))) {
      continue;
    }
    const Formula none = ExtentOf(builder_, Dim::Of(id)).Equals(0);
    empty = empty ? none | Formula{&builder_, empty} : none;
    shape.push_back(Dim::Of(id));
    AddEquals(graph, shape);
  }
  return empty;
}

Formula EmptyMembers::AreFinite(NodeId node) {
  NodeId all;
  for (size_t i = 0; i < results_.size(); ++i) {
    const NodeId result = results_[i];
    if (i == needed_.size()) needed_.push_back(NeededBy(builder_.graph(), {result}));
    const Dims shape = builder_[result].shape;
    if (!needed_[i][node.index] || IsRagged(builder_.graph(), shape)) continue;
    const Formula finite{&builder_, builder_.Reduce(Op::kMinimum, IsFinite({&builder_, result}),
                                                    InOrder(shape.size()))};
    all = all ? finite & Formula{&builder_, all} : finite;
  }
  return {&builder_, all ? all : builder_.Constant({DType::kBool, 1})};
}

}  // namespace tensorwise::ops
