// The members of Lowerer that give a matrix product the form that tiles need.

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/jit/plan/lowerer.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::jit {
namespace {

// A flattened value repeats if it is the same all along its outermost loop.
int RepeatsOf(const Terms& terms, const Term& row) {
  if (row.kind != TermKind::kFlattened || row.address.empty()) return 1;
  const VariableId outer = row.address[0].first.variable;
  const Size& extent = terms.ExtentOf(outer);
  const bool repeats =
      extent.IsFixedAtMost(kMostUnrolled) && !terms[row.operands[0]].free.Has(outer);
  return repeats ? std::max(static_cast<int>(extent.factor), 1) : 1;
}

}  // namespace

std::optional<MatrixProduct> Lowerer::AsTiled(const Node& node) const {
  const std::optional<MatrixProduct> product = AsMatrixProduct(graph_, node);
  return product && product->tiled ? product : std::nullopt;
}

// If a node is maps and permutations of a product that is for tiles: its axes, in the order of
// the product's. Else none.
AxisList Lowerer::OrderOfTiles(NodeId id) const {
  absl::flat_hash_set<NodeId> seen;
  auto find = [&](NodeId part, auto& self) -> AxisList {
    const Node& node = graph_[part];
    if (stored_.contains(part) || !seen.insert(part).second) return {};
    if (AsTiled(node)) return AllAxes(node);
    if (node.kind != NodeKind::kMap && !IsPermutation(graph_, node)) return {};
    for (NodeId operand : node.operands) {
      AxisList inner = self(operand, self);
      if (inner.empty()) continue;
      if (node.kind == NodeKind::kMap) return inner;
      AxisList order;
      for (int axis : inner) {
        if (node.axes[axis] >= 0) order.push_back(node.axes[axis]);
      }
      return order;
    }
    return {};
  };
  return find(id, find);
}

// The sum down the last of `groups`, as tiles need it. None if it is not for them.
TermId Lowerer::ForTiles(const Node& node, absl::Span<const Group> groups, Indices indices) {
  const std::optional<MatrixProduct> product = AsTiled(node);
  const Node& terms = graph_[node.operands[0]];
  if (!product || groups.size() > 1 || IsComputed(indices) ||
      (terms.op == Op::kMultiply && groups[0].extent.IsFixedAtMost(kMostUnrolled))) {
    return {};
  }
  const VariableId down = NewVariable(groups[0].extent, VariablesOf(indices));
  indices[groups[0].last_axis].variable = down;
  auto rounded = [&](TermId value) {
    if (!tuning_.bfloat16 || node.dtype != DType::kFloat32) return value;
    return terms_.Cast(terms_.Cast(value, DType::kBFloat16), node.dtype);
  };
  reducing_.push_back(down);
  const NodeId left = terms.operands[1 - product->b];
  const TermId flattened = Flattened(left, indices, down);
  TermId a = rounded(flattened ? flattened : Element(left, indices));
  TermId b = rounded(Element(terms.operands[product->b], indices));
  reducing_.pop_back();
  VariableId column = indices[product->column_axis].variable;
  // A product that is reduced down its rows is computed transposed, to the same bits.
  for (const VariableId outer : reducing_) {
    if (outer == down || terms_[a].free.Has(outer) == terms_[b].free.Has(outer)) continue;
    if (terms_[a].free.Has(outer) && (flattened || terms.op != Op::kMultiply)) return {};
    if (terms_[a].free.Has(outer)) std::swap(a, b);
    column = outer;
  }
  const TermId term = terms_.Map(terms.op, node.dtype, {a, b});
  if (!column || !terms_[a].free.Has(down) || terms_[a].free.Has(column) ||
      !terms_[b].free.Has(column) || terms_[term].scalar.Has(column) || terms_.IsVast(column) ||
      terms_.IsVast(down)) {
    return {};
  }
  return terms_.Add({.kind = TermKind::kReduce,
                     .dtype = node.dtype,
                     .operands = {term},
                     .variable = down,
                     .column = column,
                     .repeats = terms.op == Op::kDotBits ? RepeatsOf(terms_, terms_[a]) : 1,
                     .span = node.span});
}

// A view of a reshape that only joins its last axes, as a convolution's windows are, along which
// `down` runs. A row of it is made by the source's own loops. None for any other node.
TermId Lowerer::Flattened(NodeId id, const Indices& indices, VariableId down) {
  const Node& view = graph_[id];
  if (view.kind != NodeKind::kView || stored_.contains(id)) return {};
  const Node& node = graph_[view.operands[0]];
  if (node.kind != NodeKind::kReshape || node.index == 0 || node.shape.empty() ||
      stored_.contains(view.operands[0]) || stored_.contains(node.operands[0])) {
    return {};
  }
  const NodeId source = node.operands[0];
  const Dims rows(node.shape.begin(), node.shape.end() - 1);
  const Dims& shape = graph_[source].shape;
  Indices from;
  for (int axis : view.axes) from.push_back(axis < 0 ? Coordinate() : indices[axis]);
  if (shape.size() <= node.shape.size() || !std::equal(rows.begin(), rows.end(), shape.begin()) ||
      from.back().variable != down || SizeOf(node.shape.back()) != terms_.ExtentOf(down)) {
    return {};
  }
  from.pop_back();
  // One loop may stand for several of the rows' axes, though the source cannot join them.
  if (GroupAxes({source}, ops::InOrder(rows.size())).size() > 1)
    from = Unravelled(source, rows.size(), PositionOf(rows, from), terms_.True());
  from.resize(shape.size());
  AxisList joined = AllAxes(graph_[source]);
  joined.erase(joined.begin(), joined.begin() + std::ssize(rows));
  VariableSet taken = VariablesOf(indices);
  Address address;
  for (const Group& group : GroupAxes({source}, joined)) {
    const VariableId variable = from[group.last_axis].variable = NewVariable(group.extent, taken);
    taken.Add(variable);
    for (auto& [index, stride] : address) stride = stride * group.extent;
    address.emplace_back(Index{variable}, Size());
  }
  return terms_.Add({.kind = TermKind::kFlattened,
                     .dtype = node.dtype,
                     .operands = {Element(source, from)},
                     .address = address,
                     .variable = down});
}

}  // namespace tensorwise::jit
