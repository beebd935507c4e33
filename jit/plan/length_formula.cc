#include "tensorwise/jit/plan/length_formula.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/nested_tensor.h"

namespace tensorwise::jit {

InputAxis AxisOfSymbol(const ops::Graph& graph, ops::SymbolId symbol) {
  const int input = graph.symbols[symbol].input;
  const int64_t* shape = graph.inputs[input].shape.data();
  return {input, std::count(shape, shape + graph.symbols[symbol].axis, kRagged)};
}

std::optional<LengthFormula> FindLengthFormula(const ops::Graph& graph, ops::NodeId scalar) {
  using ops::NodeKind;
  std::vector<InputAxis> sources;
  // Each node, with the places of its operands.
  std::vector<uint64_t> words;
  absl::flat_hash_map<ops::NodeId, size_t> places;
  auto write = [&](ops::NodeId id, auto& self) -> bool {
    if (places.contains(id)) return true;
    const ops::Node& node = graph[id];
    if (node.kind == NodeKind::kExtent) {
      if (graph.symbols[node.symbol].kind != ops::SymbolKind::kInputAxis) return false;
      sources.push_back(AxisOfSymbol(graph, node.symbol));
    } else if (node.kind != NodeKind::kConstant && node.kind != NodeKind::kMap &&
               node.kind != NodeKind::kCheck) {
      return false;
    }
    for (ops::NodeId operand : node.operands) {
      if (!self(operand, self)) return false;
    }
    places[id] = words.size();
    words.insert(words.end(), {static_cast<uint64_t>(node.kind), static_cast<uint64_t>(node.op),
                               static_cast<uint64_t>(node.dtype), node.literal.bits});
    for (ops::NodeId operand : node.operands) words.push_back(places[operand]);
    return true;
  };
  if (!write(scalar, write) || sources.empty()) return std::nullopt;
  static Mutex mutex;
  static auto& numbers = *new absl::flat_hash_map<std::vector<uint64_t>, uint64_t>;
  const std::lock_guard lock(mutex);
  const uint64_t next = numbers.size();
  return LengthFormula{numbers.try_emplace(std::move(words), next).first->second,
                       std::move(sources)};
}

}  // namespace tensorwise::jit
