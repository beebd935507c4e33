#include "tensorwise/jit/plan/passes.h"

#include <algorithm>
#include <utility>

namespace tensorwise::jit {
namespace {

using ops::Graph;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

// What copying a kept member costs, in the units of OpCost: for each value, and for the member.
constexpr int kCostOfCopy = 8;
constexpr int kCostOfDropping = 64;

bool Sweeps(const Graph& graph, NodeId scalar) {
  const std::vector<bool> needed = NeededBy(graph, {scalar});
  return std::ranges::any_of(graph.nodes.ids(), [&](NodeId id) {
    return needed[id.index] && graph[id].per_member && !graph[id].shape.empty();
  });
}

// In `keep(len(x) > 2 and any(...))`, the first test spares most members the second.
std::vector<ops::Keep> Conditions(const Graph& graph) {
  std::vector<ops::Keep> conditions;
  for (auto [condition, equalities] : graph.keeps) {
    const Node& node = graph[condition];
    if (node.kind == NodeKind::kMap && node.op == ops::Op::kAnd &&
        !Sweeps(graph, node.operands[0]) && Sweeps(graph, node.operands[1])) {
      conditions.push_back({node.operands[0], equalities});
      condition = node.operands[1];
    }
    conditions.push_back({condition, equalities});
  }
  return conditions;
}

bool CanMask(const Graph& graph, const ops::Keep& keep) {
  if (keep.equalities < graph.equalities.size() || !graph.cotangents.empty()) return false;
  std::vector<NodeId> results;
  for (const ops::Output& output : graph.outputs) {
    if (output.per_member) return false;
    results.push_back(output.node);
  }
  const std::vector<bool> after = NeededBy(graph, results);
  const std::vector<bool> before = NeededBy(graph, {keep.condition});
  int for_values = 0;
  int for_member = 0;
  for (NodeId id : graph.nodes.ids()) {
    const Node& node = graph[id];
    if (!after[id.index] || before[id.index]) continue;
    if (node.kind == NodeKind::kMemberCount || node.kind == NodeKind::kScatter) return false;
    if (!node.per_member || node.kind == NodeKind::kInput) continue;
    const bool is_new_extent = std::ranges::any_of(node.shape, [&](ops::Dim dim) {
      return graph.LengthOf(dim) && !before[graph.LengthOf(dim).index];
    });
    if (node.kind == NodeKind::kCheck || node.kind == NodeKind::kRoutine || is_new_extent ||
        node.shape.size() > 1 || node.after_batch) {
      return false;
    }
    if (node.kind == NodeKind::kMap)
      (node.shape.empty() ? for_member : for_values) += OpCost(node.op);
  }
  return for_values <= kCostOfCopy && for_member <= kCostOfDropping;
}

void MakeMemberIndexAnInput(Graph& graph) {
  for (NodeId id : graph.nodes.ids()) {
    Node& node = graph.nodes[id];
    if (node.kind != NodeKind::kMemberIndex) continue;
    node.kind = NodeKind::kInput;
    node.index = static_cast<int>(graph.inputs.size());
    graph.inputs.push_back({"member_index()", ops::InputKind::kNested, DType::kInt64});
  }
}

}  // namespace

std::vector<Graph> SplitIntoPasses(const Graph& graph) {
  std::vector<ops::Keep> conditions = Conditions(graph);
  Graph last = graph;
  last.keeps.clear();
  if (!conditions.empty() && CanMask(graph, conditions.back())) {
    last.keeps = {conditions.back()};
    conditions.pop_back();
  }
  std::vector<Graph> passes;
  for (const auto& [condition, equalities] : conditions) {
    Graph& pass = passes.emplace_back(graph);
    pass.keeps.clear();
    pass.equalities.resize(equalities);
    pass.outputs = {{condition, /*per_member=*/true}};
  }
  passes.push_back(std::move(last));
  for (size_t i = 1; i < passes.size(); ++i) MakeMemberIndexAnInput(passes[i]);
  return passes;
}

}  // namespace tensorwise::jit
