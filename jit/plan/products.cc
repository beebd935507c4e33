#include "tensorwise/jit/plan/products.h"

#include <algorithm>

#include "tensorwise/jit/plan/grouping.h"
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

// A ragged extent is taken to be long.
int64_t Times(int64_t count, Dim dim) {
  return SaturatingProduct(count, dim.symbol ? INT64_MAX : dim.fixed);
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

}  // namespace tensorwise::jit
