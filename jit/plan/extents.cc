#include "tensorwise/jit/plan/extents.h"

#include <algorithm>
#include <tuple>

namespace tensorwise::jit {

using ops::Dim;

namespace {

std::vector<bool> FindConstants(const ops::Graph& graph) {
  std::vector<bool> constants;
  for (const ops::Node& node : graph.nodes) {
    constants.push_back(
        node.kind == ops::NodeKind::kInput
            ? graph.inputs[node.index].constant
            : !node.per_member && !node.after_batch && !node.symbol && !RunsAsRoutine(node) &&
                  std::ranges::none_of(node.shape, [](Dim dim) { return bool{dim.symbol}; }) &&
                  std::ranges::all_of(node.operands,
                                      [&](ops::NodeId id) -> bool { return constants[id.index]; }));
  }
  return constants;
}

}  // namespace

Extents::Extents(const ops::Graph& graph, CutRules rules)
    : has_products_(std::ranges::any_of(graph.nodes, &ops::Node::IsProduct)),
      rules_(rules),
      constants_(FindConstants(graph)),
      cuts_(FindCuts(graph, constants_, rules)),
      symbol_phases_(graph.symbols.size()) {
  for (const ops::Node& node : graph.nodes) {
    int phase = node.symbol ? FindPhase(graph, node.symbol) : 0;
    for (Dim dim : node.shape) {
      if (dim.symbol) phase = std::max(phase, FindPhase(graph, dim.symbol));
    }
    for (ops::NodeId operand : node.operands) {
      const bool waits =
          IsCut(operand) || node.CombinesMembers() || node.kind == ops::NodeKind::kScatter ||
          (node.kind == ops::NodeKind::kRoutine && !IsReadInPlace(graph[operand], node));
      phase = std::max(phase, PhaseOf(operand) + (waits ? 1 : 0));
    }
    if (node.CombinesMembers() && !graph.keeps.empty()) {
      phase = std::max(phase, PhaseOf(graph.keeps[0].condition) + 1);
    }
    node_phases_.push_back(phase);
  }
  // An extent that a branch requires may be in no node's shape.
  for (ops::SymbolId id : graph.symbols.ids()) FindPhase(graph, id);
  in_members_ = Representatives(graph, true);
  in_shared_ = Representatives(graph, false);
}

int Extents::FindPhase(const ops::Graph& graph, ops::SymbolId id) {
  const ops::Symbol& symbol = graph.symbols[id];
  return symbol_phases_[id.index] = symbol.node ? PhaseOf(symbol.node) + 1
                                    : symbol.of ? PhaseOf(symbol.of)
                                                : 0;
}

std::vector<Dim> Extents::Representatives(const ops::Graph& graph, bool per_member) const {
  std::vector<Dim> representatives;
  for (ops::SymbolId id : graph.symbols.ids()) representatives.push_back(Dim::Of(id));
  auto find = [&](Dim dim) { return dim.symbol ? representatives[dim.symbol.index] : dim; };
  // A fixed extent is best, then the symbol that is known soonest, and that comes with offsets.
  auto rank = [&](Dim dim) {
    return std::tuple(dim.symbol ? PhaseOf(dim.symbol) : -1, !graph.IsPerMember(dim), dim.symbol);
  };
  for (const auto& [a, b] : graph.equalities) {
    if (!per_member && (graph.IsPerMember(a) || graph.IsPerMember(b))) continue;
    Dim kept = find(a);
    Dim dropped = find(b);
    if (rank(dropped) < rank(kept)) std::swap(kept, dropped);
    std::ranges::replace(representatives, dropped, kept);
  }
  return representatives;
}

}  // namespace tensorwise::jit
