#include "tensorwise/ops/stream.h"

#include <algorithm>
#include <utility>

#include "fmt/format.h"

namespace tensorwise::ops {
namespace {

// How many passes must end before each node and each extent is known.
class Waits {
 public:
  explicit Waits(const Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) {
      const bool is_total = node.CombinesMembers() || node.kind == NodeKind::kMemberCount;
      int wait = node.symbol ? Of(Dim::Of(node.symbol)) : 0;
      for (NodeId operand : node.operands) wait = std::max(wait, Of(operand));
      wait += is_total ? 1 : 0;
      for (Dim dim : node.shape) wait = std::max(wait, Of(dim));
      of_nodes_.push_back(wait);
    }
  }

  int Of(NodeId node) const { return of_nodes_[node.index]; }
  int Of(Dim dim) const {
    if (!dim.symbol) return 0;
    const Symbol& symbol = graph_.symbols[dim.symbol];
    if (symbol.kind == SymbolKind::kCommon) return Of(Dim::Of(symbol.of)) + 1;
    return symbol.node ? Of(symbol.node) : 0;
  }

 private:
  const Graph& graph_;
  std::vector<int> of_nodes_;
};

// What a batch has of a total says nothing about the other extents that the total meets.
void DropWaitingEqualities(Graph& graph, const Waits& waits) {
  std::erase_if(graph.equalities, [&](const std::pair<Dim, Dim>& equality) {
    const auto [a, b] = equality;
    const bool defines_b = a.symbol && b.symbol && graph.symbols[b.symbol].of == a.symbol;
    return waits.Of(a) > 0 || (waits.Of(b) > 0 && !defines_b);
  });
}

}  // namespace

std::string TotalInput(int total) { return fmt::format("#total{}", total); }

std::string ExtentInput(int total, int axis) { return fmt::format("#total{}.{}", total, axis); }

void AssumeTotals(Graph& graph, absl::Span<const Input> known) {
  graph.inputs.insert(graph.inputs.end(), known.begin(), known.end());
  for (int index = 0; index < std::ssize(graph.totals); ++index) {
    Total& total = graph.totals[index];
    Node& node = graph.nodes[total.node];
    if (total.first_member) {
      RefuseAt(node.span, "a stream cannot differentiate a batch_ function of a ragged value");
    }
    const auto input = std::ranges::find(graph.inputs, TotalInput(index), &Input::name);
    if (input == graph.inputs.end()) continue;
    auto fits = [](Dim dim, int64_t extent) { return dim.symbol || dim.fixed == extent; };
    if (input->dtype != node.dtype || !std::ranges::equal(node.shape, input->shape, fits)) {
      Refuse("the stream's saved totals are not this program's");
    }
    node = {.kind = NodeKind::kInput,
            .dtype = node.dtype,
            .shape = node.shape,
            .index = static_cast<int>(input - graph.inputs.begin())};
    total = {};
  }
}

BatchStep CutToBatch(Graph& graph) {
  const Waits waits(graph);
  DropWaitingEqualities(graph, waits);
  BatchStep step{.passes = 1};
  std::vector<NodeId> results;
  for (const Output& output : graph.outputs) {
    step.passes = std::max(step.passes, waits.Of(output.node) + (output.per_member ? 1 : 0));
    results.push_back(output.node);
  }
  const std::vector<bool> needed = NeededBy(graph, results);
  std::erase_if(graph.outputs,
                [&](const Output& output) { return step.passes > 1 || !output.per_member; });
  step.results = graph.outputs.size();
  for (int index = 0; index < std::ssize(graph.totals); ++index) {
    const auto [node, first_member] = graph.totals[index];
    // A result may need no more of a total than the extent that it finds.
    if (!node || !(needed[node.index] || first_member) || waits.Of(node) > 1) continue;
    step.gathered.push_back({index, graph[node].op, bool{first_member}});
    graph.outputs.push_back({node, /*per_member=*/false});
    if (first_member) graph.outputs.push_back({first_member, /*per_member=*/false});
  }
  return step;
}

void CutToShared(Graph& graph) {
  DropWaitingEqualities(graph, Waits(graph));
  std::erase_if(graph.outputs, [](const Output& output) { return output.per_member; });
}

}  // namespace tensorwise::ops
