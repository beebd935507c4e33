// Each function gives every axis of its operands a label, and each label an extent. From there on
// they are all one einsum.

#include "tensorwise/ops/contraction.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "tensorwise/ops/bits.h"
#include "tensorwise/ops/contraction_order.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

// A value, with a label for each axis.
struct Labelled {
  NodeId node;
  AxisList labels;
};

LabelSet SetOf(const AxisList& labels) {
  LabelSet set = 0;
  for (int label : labels) set |= LabelSet{1} << label;
  return set;
}

bool Has(LabelSet set, int label) { return (set >> label & 1) != 0; }

AxisList Only(const AxisList& labels, LabelSet wanted) {
  AxisList found;
  for (int label : labels) {
    if (Has(wanted, label)) found.push_back(label);
  }
  return found;
}

AxisList PlacesIn(const AxisList& labels, const AxisList& wanted) {
  AxisList places;
  for (int label : wanted) places.push_back(PlaceOf(labels, label));
  return places;
}

AxisList LabelRun(size_t first, size_t count) {
  AxisList labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

class Contraction {
 public:
  Contraction(GraphBuilder& builder, Dims extents)
      : builder_(builder), extents_(std::move(extents)) {}

  Array Run(std::vector<Array> arrays, absl::Span<const AxisList> labels, const AxisList& result) {
    // NumPy makes an array of a number first.
    for (Array& array : arrays) {
      if (array.weak) array = CastArray(builder_, array, array.dtype);
    }
    const DType dtype = CommonType(arrays);
    std::vector<Labelled> values;
    LabelSet seen = SetOf(result);
    LabelSet needed = seen;
    for (size_t i = 0; i < arrays.size(); ++i) {
      values.push_back(Simplified(Coerce(builder_, arrays[i], dtype), labels[i]));
      needed |= seen & SetOf(values[i].labels);
      seen |= SetOf(values[i].labels);
    }
    std::vector<Factor> factors;
    for (Labelled& value : values) {
      value = SummedDownTo(value, needed);
      factors.push_back({SetOf(value.labels), builder_[value.node].per_member});
    }
    builder_.Spend(SearchCost(factors.size()));
    const auto steps = OrderContraction(factors, SetOf(result), extents_);
    for (const ContractionStep& step : steps) {
      const Labelled& a = values[step.left];
      const Labelled& b = values[step.right];
      values.push_back(Step(a, b, &step == &steps.back() ? result : Arranged(a, b, step.kept)));
    }
    return MakeArray(builder_, Spread(values.back(), result), dtype);
  }

 private:
  Dims ShapeOf(const AxisList& labels) const {
    Dims shape;
    for (int label : labels) shape.push_back(extents_[label]);
    return shape;
  }

  // With its labels' extents, no axis of extent 1, and the diagonal where a label is repeated.
  Labelled Simplified(NodeId node, const AxisList& labels) {
    Dims from = builder_[node].shape;
    AxisList distinct;
    AxisList axes(labels.size(), -1);
    bool has_diagonal = false;
    LabelSet ones = 0;
    for (size_t k = 0; k < labels.size(); ++k) ones |= from[k].IsOne() ? SetOf({labels[k]}) : 0;
    for (size_t k = 0; k < labels.size(); ++k) {
      from[k] = Has(ones, labels[k]) ? Dim::Fixed(1) : extents_[labels[k]];
      if (from[k].IsOne()) continue;
      if (std::ranges::count(distinct, labels[k])) {
        has_diagonal = true;
      } else {
        axes[k] = static_cast<int>(distinct.size());
        distinct.push_back(labels[k]);
      }
    }
    node = builder_.BroadcastTo(node, from);
    const Dims shape = ShapeOf(distinct);
    if (!has_diagonal) return {builder_.View(node, shape, axes), distinct};
    std::vector<GatherIndex> indices;
    for (size_t k = 0; k < labels.size(); ++k) {
      if (axes[k] >= 0) continue;
      indices.push_back({from[k].IsOne()
                             ? builder_.Extent(Dim::Fixed(0))
                             : PositionsAlong(builder_, shape, PlaceOf(distinct, labels[k])).node,
                         true});
    }
    return {builder_.Gather(node, shape, axes, indices), distinct};
  }

  NodeId Spread(const Labelled& value, const AxisList& labels) {
    return builder_.View(value.node, ShapeOf(labels), PlacesIn(labels, value.labels));
  }

  NodeId Sum(NodeId node, const AxisList& axes) {
    return builder_.Reduce(builder_[node].dtype == DType::kBool ? Op::kMaximum : Op::kAdd, node,
                           axes);
  }

  Labelled SummedDownTo(const Labelled& value, LabelSet kept) {
    const AxisList axes = PlacesIn(value.labels, Only(value.labels, ~kept));
    return {Sum(value.node, axes), Only(value.labels, kept)};
  }

  // The operand whose layout a step follows: the one that depends on the member, else the larger.
  const Labelled& Major(const Labelled& a, const Labelled& b) const {
    auto weight = [&](const Labelled& value) {
      return std::pair(builder_[value.node].per_member,
                       EstimatedSize(SetOf(value.labels), extents_));
    };
    return weight(b) > weight(a) ? b : a;
  }

  // The major operand's labels, with the other's in the place of the first that is summed.
  AxisList Arranged(const Labelled& a, const Labelled& b, LabelSet kept) const {
    const AxisList& major = Major(a, b).labels;
    const AxisList added = Only(&major == &a.labels ? b.labels : a.labels, ~SetOf(major));
    AxisList labels = Only(major, kept);
    labels.insert(std::ranges::mismatch(labels, major).in1, added.begin(), added.end());
    return labels;
  }

  // The longest of the summed axes is packed, and they are then made one.
  NodeId OfBits(const Labelled& left, const Labelled& right, const AxisList& summed,
                const AxisList& result) {
    const int packed = *std::ranges::max_element(
        summed, {}, [&](int label) { return EstimatedSize(SetOf({label}), extents_); });
    const NodeId b = RightWords(builder_, right.node, PlaceOf(right.labels, packed));
    const NodeId a = LeftWords(builder_, left.node, PlaceOf(left.labels, packed));
    const Dim halves = builder_[b].shape[0];
    auto spread = [&](NodeId words, const AxisList& labels) {
      const AxisList kept = Only(labels, ~SetOf(summed));
      words = JoinWords(builder_, words, halves, PlacesIn(labels, kept), PlacesIn(labels, summed));
      Dims all = ShapeOf(result);
      all.push_back(builder_[words].shape.back());
      AxisList axes = PlacesIn(result, kept);
      axes.push_back(static_cast<int>(result.size()));
      return builder_.View(words, all, axes);
    };
    const NodeId x = spread(a, left.labels);
    const NodeId sum = builder_.Contract(x, spread(b, right.labels), 1, Op::kDotBits);
    return FromDotBits(builder_, sum, halves, builder_[left.node].dtype);
  }

  Labelled Step(const Labelled& a, const Labelled& b, const AxisList& result) {
    const AxisList summed = Only(Major(a, b).labels, ~SetOf(result));
    if (!summed.empty() && IsQuantised(builder_, a.node) && IsQuantised(builder_, b.node)) {
      const bool a_has_columns = !result.empty() && !Has(SetOf(b.labels), result.back());
      return {a_has_columns ? OfBits(b, a, summed, result) : OfBits(a, b, summed, result), result};
    }
    AxisList all = result;
    all.insert(all.end(), summed.begin(), summed.end());
    const NodeId x = Spread(a, all);
    const NodeId y = Spread(b, all);
    const DType dtype = builder_[x].dtype;
    // A plain sum reads through a mask and stores nothing. That wins unless both operands are read
    // many times over.
    const LabelSet both = SetOf(a.labels) | SetOf(b.labels);
    const bool masked =
        (both == SetOf(a.labels) || both == SetOf(b.labels)) &&
        std::ranges::any_of(summed, [&](int label) { return !!builder_.MaskOf(extents_[label]); });
    if (dtype != DType::kBool && !masked) return {builder_.Contract(x, y, summed.size()), result};
    const Op multiply = dtype == DType::kBool ? Op::kAnd : Op::kMultiply;
    return {Sum(builder_.Map(multiply, dtype, {x, y}), LabelRun(result.size(), summed.size())),
            result};
  }

  GraphBuilder& builder_;
  const Dims extents_;
};

// The extent of the axis that a product of the shapes `a` and `b` sums. Neither is a scalar's.
Dim InnerExtent(GraphBuilder& builder, const Dims& a, const Dims& b) {
  const Dim other = b[b.size() - std::min<size_t>(b.size(), 2)];
  if (Differ(a.back(), other)) {
    Refuse("the shapes {} and {} cannot be multiplied: the extents {} and {} differ",
           ShapeForUser(a), ShapeForUser(b), a.back().fixed, other.fixed);
  }
  return builder.SameExtent(a.back(), other);
}

}  // namespace

Array Contract(GraphBuilder& builder, Dims extents, std::vector<Array> arrays,
               absl::Span<const AxisList> labels, const AxisList& result) {
  return Contraction(builder, std::move(extents)).Run(std::move(arrays), labels, result);
}

Array MatrixProduct(GraphBuilder& builder, const Array& a, const Array& b) {
  const Dims x = builder[a.node].shape;
  const Dims y = builder[b.node].shape;
  if (x.empty() || y.empty()) {
    Refuse("the shapes {} and {} have no matrix product; use '*' with a scalar", ShapeForUser(x),
           ShapeForUser(y));
  }
  const Dim inner = InnerExtent(builder, x, y);
  auto stack_of = [](const Dims& shape) {
    return Dims(shape.begin(), shape.end() - std::min<size_t>(shape.size(), 2));
  };
  Dims extents;
  try {
    extents = builder.BroadcastShapes(stack_of(x), stack_of(y));
  } catch (const ProgramError& error) {
    Refuse("the stacks of matrices {} and {} cannot be multiplied: {}", ShapeForUser(x),
           ShapeForUser(y), error.message);
  }
  AxisList left = LabelRun(extents.size() - stack_of(x).size(), stack_of(x).size());
  AxisList right = LabelRun(extents.size() - stack_of(y).size(), stack_of(y).size());
  auto add = [&](Dim extent) {
    extents.push_back(extent);
    return static_cast<int>(extents.size()) - 1;
  };
  if (x.size() > 1) left.push_back(add(x[x.size() - 2]));
  if (y.size() > 1) right.push_back(add(y.back()));
  const AxisList result = LabelRun(0, extents.size());
  left.push_back(add(inner));
  right.insert(right.end() - (y.size() > 1 ? 1 : 0), left.back());
  return Contract(builder, extents, {a, b}, {left, right}, result);
}

namespace builtins {

Object Dot(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array& a = call.ArrayAt(0);
  const Array& b = call.ArrayAt(1);
  const Dims x = builder[a.node].shape;
  const Dims y = builder[b.node].shape;
  Dims extents = x;
  extents.insert(extents.end(), y.begin(), y.end());
  const AxisList left = LabelRun(0, x.size());
  AxisList right = LabelRun(x.size(), y.size());
  LabelSet summed = 0;
  if (!x.empty() && !y.empty()) {
    extents[left.back()] = InnerExtent(builder, x, y);
    const int merged = std::exchange(right[y.size() - std::min<size_t>(y.size(), 2)], left.back());
    summed = SetOf({left.back(), merged});
  }
  return Contract(builder, extents, {a, b}, {left, right},
                  Only(LabelRun(0, extents.size()), ~summed));
}

}  // namespace builtins
}  // namespace tensorwise::ops
