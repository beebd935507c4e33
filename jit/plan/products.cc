#include "tensorwise/jit/plan/products.h"

#include <algorithm>

#include "tensorwise/jit/plan/grouping.h"
#include "tensorwise/jit/plan/length_formula.h"
#include "tensorwise/jit/scratch.h"

namespace tensorwise::jit {
namespace {

using ops::Dim;
using ops::Graph;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

// The least width and depth of a matrix for a BLAS, and its least size. Below these, the launches
// and the stores that it adds are taken to cost more than it saves. They are not measured.
constexpr int64_t kLeastBlasExtent = 64;
constexpr int64_t kLeastBlasElements = int64_t{128} * 128;

bool DiffersByMember(const Graph& graph, const Node& operand) {
  return (operand.kind == NodeKind::kView ? graph[operand.operands[0]] : operand).per_member;
}

bool IsStored(const Graph& graph, NodeId id, const std::vector<bool>& cuts) {
  const Node& node = graph[id];
  return cuts[id.index] || node.kind == NodeKind::kInput || RunsAsRoutine(node) ||
         node.CombinesMembers();
}

// A ragged extent is taken to be long.
int64_t Times(int64_t count, Dim dim) {
  return SaturatingProduct(count, dim.symbol ? INT64_MAX : dim.fixed);
}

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

// Whether computing a node's elements, from what is stored, takes a reduction.
bool Reduces(const Graph& graph, NodeId id, const std::vector<bool>& cuts) {
  std::vector<bool> inside(id.index + 1);
  inside.back() = true;
  for (; id; --id.index) {
    const Node& node = graph[id];
    if (!inside[id.index] || IsStored(graph, id, cuts)) continue;
    if (node.kind == NodeKind::kReduce) return true;
    for (NodeId operand : node.operands) inside[operand.index] = true;
  }
  return false;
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

// What an operand takes overlapping windows of, and so reads many times over. None if it does not.
NodeId WindowedSource(const Graph& graph, NodeId id) {
  while (graph[id].kind == NodeKind::kView || graph[id].kind == NodeKind::kReshape)
    id = graph[id].operands[0];
  const Node& node = graph[id];
  if (node.kind != NodeKind::kGather || node.shape.size() <= node.axes.size()) return {};
  // The index is a window's place plus the place in it.
  const Node& index = graph[node.operands[1]];
  auto is_scalar = [&](NodeId part) {
    return graph[part].kind == NodeKind::kView && graph[part].axes.empty();
  };
  const bool slides = index.kind == NodeKind::kMap && index.op == Op::kAdd &&
                      std::ranges::none_of(index.operands, is_scalar);
  return slides ? node.operands[0] : NodeId();
}

// Has what a product's operand views stored, unless it is in memory anyway.
void CutOperand(const Graph& graph, NodeId id, std::vector<bool>& cuts) {
  while (graph[id].kind == NodeKind::kView) id = graph[id].operands[0];
  if (graph[id].kind == NodeKind::kReshape && IsStored(graph, graph[id].operands[0], cuts)) return;
  if (!IsStored(graph, id, cuts)) cuts[id.index] = true;
}

}  // namespace

bool RunsAlong(const Node& operand, int axis) {
  return operand.kind != NodeKind::kView || std::ranges::count(operand.axes, axis) > 0;
}

bool IsVast(const Graph& graph, const Node& node) {
  int ragged = 0;
  for (Dim dim : node.shape) ragged += dim.symbol ? (graph.symbols[dim.symbol].vast ? 2 : 1) : 0;
  return ragged > 1;
}

bool IsPermutation(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::kView) return false;
  for (int axis : AllAxes(node)) {
    if (!node.shape[axis].IsOne() && !RunsAlong(node, axis)) return false;
  }
  return node.shape.size() == graph[node.operands[0]].shape.size();
}

bool IsLargeForBlas(int64_t height, int64_t width) {
  return std::min(height, width) >= kLeastBlasExtent &&
         SaturatingProduct(height, width) >= kLeastBlasElements;
}

std::optional<MatrixProduct> AsMatrixProduct(const Graph& graph, const Node& node) {
  if (!node.IsProduct()) return std::nullopt;
  const Node& terms = graph[node.operands[0]];
  ops::AxisList kept = KeptAxes(node);
  kept.erase(
      std::ranges::remove_if(kept, [&](int axis) { return terms.shape[axis].IsOne(); }).begin(),
      kept.end());
  if (kept.empty()) return std::nullopt;
  const int side = RunsAlong(graph[terms.operands[1]], kept.back()) ? 1 : 0;
  const Node& a = graph[terms.operands[1 - side]];
  const Node& b = graph[terms.operands[side]];
  const bool has_rows = std::ranges::any_of(kept, [&](int axis) { return !RunsAlong(b, axis); }) ||
                        (DiffersByMember(graph, a) && !DiffersByMember(graph, b));
  const bool bits = terms.op == Op::kDotBits;
  if (RunsAlong(a, kept.back()) || !has_rows || (bits && side == 0)) return std::nullopt;

  int64_t width = 1;
  int64_t depth = 1;
  for (auto axis = kept.rbegin(); axis != kept.rend() && !RunsAlong(a, *axis); ++axis) {
    width = Times(width, terms.shape[*axis]);
  }
  for (int axis : node.axes) depth = Times(depth, terms.shape[axis]);
  return MatrixProduct{
      side, kept.back(),
      width > kMostUnrolled && (bits || (IsFloat(node.dtype) && depth > kMostUnrolled))};
}

bool SuitsBlas(const Graph& graph, const Node& node) {
  const std::optional<MatrixProduct> product = AsMatrixProduct(graph, node);
  if (!product || !product->tiled || !IsFloat(node.dtype)) return false;
  const Node& terms = graph[node.operands[0]];
  const Node& a = graph[terms.operands[1 - product->b]];
  const Node& b = graph[terms.operands[product->b]];
  int64_t width = 1;
  int64_t depth = 1;
  for (int axis = 0; axis < std::ssize(terms.shape); ++axis) {
    const Dim dim = terms.shape[axis];
    if (dim.IsOne()) continue;
    const bool summed = std::ranges::count(node.axes, axis) > 0;
    if (summed != (RunsAlong(a, axis) && RunsAlong(b, axis))) return false;
    if (RunsAlong(b, axis)) {
      if (dim.symbol) return false;
      (summed ? depth : width) *= dim.fixed;
    }
  }
  return DiffersByMember(graph, a) && !DiffersByMember(graph, b) && !IsVast(graph, node) &&
         !WindowedSource(graph, terms.operands[1 - product->b]) && IsLargeForBlas(depth, width);
}

std::vector<bool> FindCuts(const Graph& graph, const std::vector<bool>& constants, bool blas) {
  std::vector<bool> cuts(graph.nodes.size());
  if (std::ranges::none_of(graph.nodes, &Node::IsProduct)) return cuts;
  std::vector<bool> only_combined;
  const std::vector<NodeId> sinks = FindSinks(graph, only_combined);
  for (NodeId id : graph.nodes.ids()) {
    const NodeId sink = sinks[id.index];
    const std::optional<MatrixProduct> product = AsMatrixProduct(graph, graph[id]);
    if (blas && sink && SuitsBlas(graph, graph[id])) {
      cuts[id.index] = true;
      for (NodeId operand : graph[graph[id].operands[0]].operands) CutOperand(graph, operand, cuts);
    }
    if (!sink || !product) continue;
    bool is_vast = IsVast(graph, graph[sink]);
    for (NodeId operand : graph[graph[id].operands[0]].operands) {
      const NodeId image = WindowedSource(graph, operand);
      if (!image || (IsVast(graph, graph[image]) && !IsLikeAnArgument(graph, graph[image].shape)))
        continue;
      if (!IsStored(graph, image, cuts)) cuts[image.index] = true;
      is_vast &= !IsLikeAnArgument(graph, graph[sink].shape);
    }
    // Lanes cannot run along columns that each need a reduction. Vast products may be transposed.
    for (int side = 0; side < 2 && product->tiled; ++side) {
      const NodeId operand = graph[graph[id].operands[0]].operands[side];
      NodeId source = graph[operand].kind == NodeKind::kView ? graph[operand].operands[0] : operand;
      // Nor can they through a reshape of what is not in memory, as filters in another order are.
      const bool reshapes = side == product->b && graph[source].kind == NodeKind::kReshape &&
                            !graph[source].per_member;
      if (reshapes) source = graph[source].operands[0];
      // Panels that are kept are packed only once.
      const bool is_slow =
          reshapes && (blas || !constants[source.index]) && !IsStored(graph, source, cuts);
      if ((side == product->b || is_vast) && !IsVast(graph, graph[source]) &&
          (is_slow || Reduces(graph, source, cuts))) {
        cuts[source.index] = true;
      }
    }
    // A sum across members is stored in any case, and takes less room.
    if (is_vast || only_combined[sink.index]) continue;
    int64_t row = 1;
    for (Dim dim : graph[sink].shape) row = dim.symbol ? row : Times(row, dim);
    // A short row, such as that of points times a rotation, is written out in its readers.
    if (product->tiled || row > kMostCopies) cuts[sink.index] = true;
  }
  return cuts;
}

}  // namespace tensorwise::jit
