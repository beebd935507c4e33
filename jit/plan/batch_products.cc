#include "tensorwise/jit/plan/batch_products.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "tensorwise/jit/plan/grouping.h"
#include "tensorwise/jit/plan/products.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::jit {
namespace {

using ops::AxisList;
using ops::Dim;
using ops::Graph;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

constexpr int64_t kMostProductBytes = int64_t{16} << 20;
constexpr int64_t kMostProductParts = 1024;

// The multiplication under a sum over members, with its axes that are summed and those that are the
// result's, in the result's order. Axes of extent 1 are left out.
struct Summand {
  NodeId terms;
  AxisList summed;
  AxisList kept;
};

std::optional<Summand> SummandOf(const Graph& graph, const Node& total) {
  if (total.kind != NodeKind::kBatchReduce || total.op != Op::kAdd) return std::nullopt;
  Summand made{total.operands[0]};
  for (int axis : AllAxes(total)) {
    if (total.shape[axis].symbol) return std::nullopt;
    if (!total.shape[axis].IsOne()) made.kept.push_back(axis);
  }
  while (!graph[made.terms].IsProduct() && !graph[made.terms].IsOuterProduct()) {
    const Node& node = graph[made.terms];
    const bool widens =
        node.kind == NodeKind::kMap && node.op == Op::kCast && node.dtype == DType::kFloat64;
    if (!widens && node.kind != NodeKind::kView) return std::nullopt;
    for (int& axis : made.kept) {
      if (widens) break;
      axis = static_cast<int>(std::ranges::find(node.axes, axis) - node.axes.begin());
      if (axis == std::ssize(node.axes)) return std::nullopt;
    }
    made.terms = node.operands[0];
  }
  const Node& product = graph[made.terms];
  if (!IsFloat(product.dtype) || !product.per_member) return std::nullopt;
  if (product.IsProduct()) made.terms = product.operands[0];
  for (int axis : product.axes) {
    if (!graph[made.terms].shape[axis].IsOne()) made.summed.push_back(axis);
  }
  return made;
}

// An operand of the multiplication, which is a view, with only `axes`.
Node LaidOut(const Graph& graph, NodeId operand, const AxisList& axes) {
  Node view = graph[operand];
  view.shape.clear();
  for (int axis : axes) view.shape.push_back(graph[operand].shape[axis]);
  for (int& axis : view.axes) {
    const auto place = std::ranges::find(axes, axis);
    axis = place == axes.end() ? -1 : static_cast<int>(place - axes.begin());
  }
  return view;
}

// The view's operand if its elements lie in the same order, or else the view.
NodeId InGraph(Graph& graph, Node view) {
  AxisList moved = view.axes;
  moved.erase(std::remove(moved.begin(), moved.end(), -1), moved.end());
  return moved == AllAxes(view) ? view.operands[0] : graph.nodes.Add(std::move(view));
}

// `operand` as a side of the product whose result has its `own` axes and the `others`. Nothing if
// it does not suit.
std::optional<Node> AsSide(const Graph& graph, NodeId operand, AxisList summed,
                           absl::Span<const int> own, absl::Span<const int> others) {
  auto runs_along = [&](int axis) { return RunsAlong(graph[operand], axis); };
  if (std::ranges::any_of(others, runs_along)) return std::nullopt;
  // Each member would need a copy of a shared matrix.
  if (!graph[graph[operand].operands[0]].per_member && std::ranges::any_of(summed, runs_along)) {
    return std::nullopt;
  }
  summed.insert(summed.end(), own.begin(), own.end());
  Node side = LaidOut(graph, operand, summed);
  return IsVast(graph, side) ? std::nullopt : std::optional(std::move(side));
}

std::optional<BatchProduct> AsBatchProduct(Graph& graph, const Summand& summand) {
  const Node terms = graph[summand.terms];
  auto width_of = [&](absl::Span<const int> axes) {
    int64_t width = 1;
    for (int axis : axes) width *= terms.shape[axis].fixed;
    return width;
  };
  for (size_t split = 1; split < summand.kept.size(); ++split) {
    const auto rows = absl::MakeSpan(summand.kept).first(split);
    const auto columns = absl::MakeSpan(summand.kept).subspan(split);
    if (std::min(width_of(rows), width_of(columns)) <= kMostUnrolled) continue;
    for (const int first : {0, 1}) {
      const auto a = AsSide(graph, terms.operands[first], summand.summed, rows, columns);
      const auto b = AsSide(graph, terms.operands[1 - first], summand.summed, columns, rows);
      if (!a || !b) continue;
      return BatchProduct{{InGraph(graph, *a), InGraph(graph, *b)},
                          {width_of(rows), width_of(columns)}};
    }
  }
  return std::nullopt;
}

// Adds the one launch of a program whose arrays are `arrays`.
Launch& Graft(const Graph& graph, Tuning tuning, absl::Span<const ArrayId> arrays, Plan& plan) {
  Plan own = MakePlan(graph, tuning);
  TW_CHECK(own.launches.size() == 1 && own.arrays.size() == std::ssize(arrays));
  Launch& launch = plan.launches.emplace_back(std::move(own.launches[0]));
  for (BufferId id : launch.buffers.ids()) {
    if (ArrayId& array = launch.buffers[id].array) array = arrays[array.index];
  }
  launch.writes = {arrays.back()};
  return launch;
}

}  // namespace

absl::flat_hash_map<NodeId, BatchProduct> FindBatchProducts(Graph& graph) {
  absl::flat_hash_map<NodeId, BatchProduct> found;
  // A keep that is left masks some members.
  for (NodeId id = {0}; id.index < graph.nodes.size() && graph.keeps.empty(); ++id.index) {
    const std::optional<Summand> summand = SummandOf(graph, graph[id]);
    if (!summand) continue;
    if (const auto product = AsBatchProduct(graph, *summand)) found.emplace(id, *product);
  }
  return found;
}

void PlanBatchProduct(const BatchProduct& product, std::array<ArrayId, 2> operands, ArrayId result,
                      ops::SourceSpan span, Tuning tuning, Plan& plan) {
  const DType dtype = plan.arrays[operands[0]].dtype;
  const auto [height, width] = product.widths;
  const bool for_blas = tuning.blas && !tuning.bfloat16 && IsLargeForBlas(height, width);
  const int64_t most = for_blas
                           ? 1
                           : std::clamp<int64_t>(kMostProductBytes / SizeOf(dtype) / height / width,
                                                 1, kMostProductParts);
  const PackedParts parts{operands[0], operands[1], height, width, most};
  const ArrayId products =
      plan.arrays.Add({ArrayKind::kTemporary,
                       -1,
                       dtype,
                       {Dim::Fixed(most), Dim::Fixed(height), Dim::Fixed(width)}});

  ops::GraphBuilder each({{"a", ops::InputKind::kNested, dtype, {kRagged, height}},
                          {"b", ops::InputKind::kNested, dtype, {kRagged, width}}});
  each.set_span(span);
  const NodeId a = each.InputNode(0);
  const NodeId b = each.InputNode(1);
  const ops::Dims shape = {Dim::Fixed(height), Dim::Fixed(width),
                           each.SameExtent(each[a].shape[0], each[b].shape[0])};
  const NodeId left = each.View(a, shape, {2, 0});
  const NodeId made = each.Contract(left, each.View(b, shape, {2, 1}), 1);
  Launch& multiplies = Graft(std::move(each).Finish({{made, true}}), tuning,
                             {operands[0], operands[1], products}, plan);
  multiplies.parts = parts;
  multiplies.for_blas = for_blas;

  ops::GraphBuilder all({{"products", ops::InputKind::kNested, dtype, {height * width}}});
  all.set_span(span);
  const NodeId sum =
      all.BatchReduce(Op::kAdd, all.Cast(all.InputNode(0), plan.arrays[result].dtype));
  Graft(std::move(all).Finish({{sum, false}}), tuning, {products, result}, plan).parts = parts;
}

}  // namespace tensorwise::jit
