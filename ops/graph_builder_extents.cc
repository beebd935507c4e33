// The GraphBuilder's symbols: what they stand for, and which must be equal.

#include <algorithm>
#include <utility>

#include "tensorwise/ops/formula.h"
#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::ops {

Dim GraphBuilder::AddSymbol(Symbol symbol) {
  const SymbolId id = symbols_.Intern(graph_.symbols, std::move(symbol));
  if (const NodeId length = graph_.symbols[id].node) computed_.emplace(length, id);
  return Dim::Of(id);
}

Dim GraphBuilder::Representative(Dim dim) {
  Dim root = dim;
  while (parents_.contains(root)) root = parents_[root];
  while (dim != root) dim = std::exchange(parents_[dim], root);
  return root;
}

void GraphBuilder::AddEquality(Dim a, Dim b) {
  Dim from = Representative(a);
  Dim to = Representative(b);
  if (Differ(from, to)) {
    Refuse("one ragged axis is combined with the fixed extents {} and {}",
           std::min(from.fixed, to.fixed), std::max(from.fixed, to.fixed));
  }
  if (!from.symbol) std::swap(from, to);
  if (from != to) parents_.emplace(from, to);
  if (equalities_.emplace(a, b).second) graph_.equalities.emplace_back(a, b);
}

bool GraphBuilder::AreEqual(Dim a, Dim b) const {
  return a == b || equalities_.contains({a, b}) || equalities_.contains({b, a});
}

void GraphBuilder::RequireEqual(Dim a, Dim b) {
  if (AreEqual(a, b)) return;
  if (const NodeId guard = std::exchange(guard_, {})) {
    if (!b.symbol) std::swap(a, b);
    const Symbol symbol = graph_.symbols[b.symbol];
    b = DimOf(Map(Op::kSelect, DType::kInt64, {guard, Extent(b), Extent(a)}),
              symbol.input >= 0 ? graph_.inputs[symbol.input].name
              : symbol.node     ? symbol.what
                                : "a batch_ result");
    guard_ = guard;
    if (Differ(a, b)) Refuse("the extents {} and {} differ", a.fixed, b.fixed);
    if (AreEqual(a, b)) return;
  }
  AddEquality(a, b);
}

Dim GraphBuilder::SameExtent(Dim a, Dim b) {
  if (Differ(a, b)) Refuse("the extents {} and {} differ", a.fixed, b.fixed);
  RequireEqual(a, b);
  return b.symbol ? a : b;  // A fixed extent wins.
}

Dims GraphBuilder::BroadcastShapes(const Dims& a, const Dims& b) {
  Dims shape(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= shape.size(); ++back) {
    const Dim x = back <= a.size() ? a[a.size() - back] : Dim::Fixed(1);
    const Dim y = back <= b.size() ? b[b.size() - back] : Dim::Fixed(1);
    Dim& dim = shape[shape.size() - back];
    if (x == y || x.IsOne() || y.IsOne()) {
      dim = x.IsOne() ? y : x;
    } else if (x.symbol || y.symbol) {
      dim = SameExtent(x, y);
    } else {
      Refuse("the shapes {} and {} do not broadcast", ShapeForUser(a), ShapeForUser(b));
    }
  }
  return shape;
}

Dim GraphBuilder::DimOf(NodeId length, std::string what, bool vast) {
  if (graph_[length].kind == NodeKind::kExtent) return Dim::Of(graph_[length].symbol);
  if (const auto found = computed_.find(length); found != computed_.end()) {
    return Dim::Of(found->second);
  }
  Formula extent = Maximum({this, length}, 0);
  if (const auto known = ConstantOf(extent)) return Dim::Fixed(known->AsInteger());
  if (guard_) extent = Select({this, guard_}, extent, extent.Like(0));
  return AddSymbol({.kind = SymbolKind::kComputed,
                    .per_member = graph_[extent].per_member,
                    .node = extent,
                    .what = std::move(what),
                    .vast = vast});
}

Dim GraphBuilder::FilteredBy(NodeId mask) {
  const NodeId count = Reduce(Op::kAdd, Cast(mask, DType::kInt64), {0});
  const Dim dim = AddSymbol({.kind = SymbolKind::kComputed,
                             .per_member = graph_[count].per_member,
                             .node = count,
                             .what = "a selection"});
  masks_.emplace(dim.symbol, mask);
  return dim;
}

NodeId GraphBuilder::MaskOf(Dim dim) const {
  const auto found = masks_.find(dim.symbol);
  return found == masks_.end() ? NodeId() : found->second;
}

bool GraphBuilder::IsInRange(NodeId indices, NodeId length) const {
  if (graph_[indices].kind == NodeKind::kView) indices = graph_[indices].operands[0];
  return ranges_.contains({indices, length});
}

}  // namespace tensorwise::ops
