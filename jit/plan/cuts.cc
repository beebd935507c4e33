#include "tensorwise/jit/plan/cuts.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/jit/plan/grouping.h"
#include "tensorwise/jit/plan/length_formula.h"
#include "tensorwise/jit/plan/products.h"
#include "tensorwise/jit/scratch.h"

namespace tensorwise::jit {
namespace {

using ops::Dim;
using ops::Graph;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

// In a crowded graph, the most places at which a value is read without being stored.
constexpr int kMostPlaces = 16;

// Whether each ragged extent follows from another axis of one argument, as an image's do.
bool IsLikeAnArgument(const Graph& graph, const ops::Dims& shape) {
  std::vector<InputAxis> used;
  for (Dim dim : shape) {
    if (!dim.symbol) continue;
    const ops::Symbol& symbol = graph.symbols[dim.symbol];
    const auto formula = symbol.node ? FindLengthFormula(graph, symbol.node) : std::nullopt;
    if (symbol.input < 0 && (!formula || formula->sources.size() != 1 || symbol.vast)) return false;
    const InputAxis axis = formula ? formula->sources[0] : AxisOfSymbol(graph, dim.symbol);
    for (const InputAxis& other : used) {
      if (other.input != axis.input || other.ragged_before == axis.ragged_before) return false;
    }
    used.push_back(axis);
  }
  return true;
}

bool MayBeStored(const Graph& graph, const Node& node) {
  return !IsVast(graph, node) || IsLikeAnArgument(graph, node.shape);
}

// Whether it reads its first operand at indices that it computes.
bool ComputesIndices(const Node& node) {
  return node.kind == NodeKind::kGather || node.kind == NodeKind::kReshape;
}

// For each node that a result needs, the last one that all its uses reach through maps and
// permutations alone.
std::vector<NodeId> FindSinks(const Graph& graph, std::vector<bool>& only_combined) {
  std::vector<NodeId> roots;
  roots.reserve(graph.outputs.size() + graph.keeps.size());
  for (const ops::Output& output : graph.outputs) roots.push_back(output.node);
  for (const ops::Keep& keep : graph.keeps) roots.push_back(keep.condition);
  const std::vector<bool> needed = NeededBy(graph, roots);
  std::vector<NodeId> sinks(needed.size());
  only_combined.assign(needed.size(), true);
  for (NodeId root : roots) sinks[root.index] = root, only_combined[root.index] = false;
  for (NodeId id = {graph.nodes.size() - 1}; id; --id.index) {
    if (!needed[id.index]) continue;
    if (!sinks[id.index]) sinks[id.index] = id;
    for (NodeId operand : graph[id].operands) {
      NodeId& sink = sinks[operand.index];
      const bool flows = (graph[id].kind == NodeKind::kMap || IsPermutation(graph, graph[id])) &&
                         (!sink || sink == sinks[id.index]);
      sink = flows ? sinks[id.index] : operand;
      const bool passes_on =
          graph[id].kind == NodeKind::kView && only_combined[sinks[id.index].index];
      if (!graph[id].CombinesMembers() && !passes_on) only_combined[operand.index] = false;
    }
  }
  return sinks;
}

class Cutter {
 public:
  Cutter(const Graph& graph, const std::vector<bool>& constants, CutRules rules)
      : graph_(graph), constants_(constants), rules_(rules), cuts_(graph.nodes.size()) {}

  std::vector<bool> Run() && {
    sinks_ = FindSinks(graph_, only_combined_);
    for (NodeId id : graph_.nodes.ids()) {
      const std::optional<MatrixProduct> product = AsMatrixProduct(graph_, graph_[id]);
      if (!product || !sinks_[id.index]) continue;
      const Node& terms = graph_[graph_[id].operands[0]];
      const NodeId sink = sinks_[id.index];
      if (rules_.blas && SuitsBlas(graph_, graph_[id])) CutForBlas(id, terms);
      const bool convolves = CutImages(terms);
      const bool vast =
          convolves ? !MayBeStored(graph_, graph_[sink]) : IsVast(graph_, graph_[sink]);
      if (product->tiled) CutForTiles(terms, product->b, vast);
      // A sum across members is stored in any case, and takes less room.
      if (vast || only_combined_[sink.index]) continue;
      if (product->tiled || !HasShortRows(graph_[sink])) cuts_[sink.index] = true;
    }
    if (rules_.crowded) CutCrowded();
    return std::move(cuts_);
  }

 private:
  bool IsStored(NodeId id) const {
    const Node& node = graph_[id];
    return cuts_[id.index] || node.kind == NodeKind::kInput || RunsAsRoutine(node) ||
           node.CombinesMembers();
  }

  void Store(NodeId id) {
    if (!IsStored(id)) cuts_[id.index] = true;
  }

  // A short row, such as that of points times a rotation, is written out in its readers.
  static bool HasShortRows(const Node& node) {
    int64_t row = 1;
    for (Dim dim : node.shape) row = dim.symbol ? row : SaturatingProduct(row, dim.fixed);
    return row <= kMostCopies;
  }

  // Whether computing a node's elements, from what is stored, takes a reduction.
  bool Reduces(NodeId root) const {
    absl::flat_hash_set<NodeId> seen;
    for (std::vector<NodeId> pending = {root}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (IsStored(id) || !seen.insert(id).second) continue;
      if (graph_[id].kind == NodeKind::kReduce) return true;
      pending.insert(pending.end(), graph_[id].operands.begin(), graph_[id].operands.end());
    }
    return false;
  }

  // A BLAS takes views of memory.
  void CutForBlas(NodeId product, const Node& terms) {
    cuts_[product.index] = true;
    for (NodeId id : terms.operands) {
      while (graph_[id].kind == NodeKind::kView) id = graph_[id].operands[0];
      if (graph_[id].kind != NodeKind::kReshape || !IsStored(graph_[id].operands[0])) Store(id);
    }
  }

  // Stores what the operands take windows of. Gives whether there is any.
  bool CutImages(const Node& terms) {
    bool found = false;
    for (NodeId operand : terms.operands) {
      const NodeId image = WindowedSource(graph_, operand);
      if (!image || !MayBeStored(graph_, graph_[image])) continue;
      Store(image);
      found = true;
    }
    return found;
  }

  // Lanes cannot run along columns that each need a reduction. Vast products may be transposed.
  void CutForTiles(const Node& terms, int b, bool vast) {
    for (const int side : {0, 1}) {
      if (side != b && !vast) continue;
      NodeId source = terms.operands[side];
      if (graph_[source].kind == NodeKind::kView) source = graph_[source].operands[0];
      // Nor can they through a reshape of what is not in memory, as filters in another order are.
      const bool reshapes =
          side == b && graph_[source].kind == NodeKind::kReshape && !graph_[source].per_member;
      if (reshapes) source = graph_[source].operands[0];
      // Panels that are kept are packed only once.
      const bool is_slow = reshapes && (rules_.blas || !constants_[source.index]);
      if (!IsVast(graph_, graph_[source]) && (is_slow || Reduces(source))) Store(source);
    }
  }

  // For each node, whether an index that is handed down to it gives rise to others.
  std::vector<bool> FindIndexing() const {
    std::vector<bool> indexing(cuts_.size());
    for (NodeId id : graph_.nodes.ids()) {
      const Node& node = graph_[id];
      auto indexes = [&](NodeId operand) -> bool { return indexing[operand.index]; };
      indexing[id.index] = sinks_[id.index] && !IsStored(id) && !node.shape.empty() &&
                           (ComputesIndices(node) || std::ranges::any_of(node.operands, indexes));
    }
    return indexing;
  }

  // A node's *readers* are the nearest nodes above it that compute indices. It is read at as many
  // places as all of them are. No more than kMostPlaces readers are counted, so only readers of
  // readers get a node cut, and the taps of one long filter do not.
  void CutCrowded() {
    const std::vector<bool> indexing = FindIndexing();
    std::vector<std::vector<NodeId>> readers(cuts_.size());
    std::vector<int> places(cuts_.size());
    for (NodeId id = {graph_.nodes.size() - 1}; id; --id.index) {
      if (!indexing[id.index]) continue;
      const Node& node = graph_[id];
      std::vector<NodeId> own = std::move(readers[id.index]);
      int count = 0;
      for (NodeId reader : own) count += places[reader.index];
      if (count > kMostPlaces && node.kind != NodeKind::kView && MayBeStored(graph_, node)) {
        Store(id);
        own.clear();
        count = 0;
      }
      const bool slides = node.kind == NodeKind::kGather && WindowedSource(graph_, id);
      places[id.index] = std::clamp(count, 1, kMostPlaces + 1) * (slides ? kPlacesInLoop : 1);
      for (size_t k = 0; k < node.operands.size(); ++k) {
        if (!indexing[node.operands[k].index]) continue;
        std::vector<NodeId>& theirs = readers[node.operands[k].index];
        for (NodeId reader : k == 0 && ComputesIndices(node) ? std::vector{id} : own) {
          if (theirs.size() < kMostPlaces && !std::ranges::count(theirs, reader))
            theirs.push_back(reader);
        }
      }
    }
  }

  const Graph& graph_;
  const std::vector<bool>& constants_;
  const CutRules rules_;
  std::vector<NodeId> sinks_;
  std::vector<bool> only_combined_;
  std::vector<bool> cuts_;
};

}  // namespace

std::vector<bool> FindCuts(const Graph& graph, const std::vector<bool>& constants, CutRules rules) {
  return Cutter(graph, constants, rules).Run();
}

}  // namespace tensorwise::jit
