// Each function gives every axis of its operands a label, and each label an extent. From there on
// they are all one einsum.

#include "tensorwise/ops/contraction.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tensorwise/ops/bits.h"
#include "tensorwise/ops/contraction_order.h"
#include "tensorwise/ops/einsum_string.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/limits.h"
#include "tensorwise/ops/subscript.h"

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

int PlaceOf(const AxisList& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

AxisList LabelRun(size_t first, size_t count) {
  AxisList labels(count);
  std::iota(labels.begin(), labels.end(), first);
  return labels;
}

bool Differ(Dim a, Dim b) { return a != b && !a.symbol && !b.symbol; }

class Contraction {
 public:
  // `extents` has one for each label. An axis has its label's extent, or else a fixed 1.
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
    AxisList axes;
    for (int label : value.labels) axes.push_back(PlaceOf(labels, label));
    return builder_.View(value.node, ShapeOf(labels), axes);
  }

  NodeId Sum(NodeId node, const AxisList& axes) {
    return builder_.Reduce(builder_[node].dtype == DType::kBool ? Op::kMaximum : Op::kAdd, node,
                           axes);
  }

  Labelled SummedDownTo(const Labelled& value, LabelSet kept) {
    AxisList axes;
    for (int label : Only(value.labels, ~kept)) axes.push_back(PlaceOf(value.labels, label));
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
    auto spread = [&](NodeId words, AxisList labels) {
      constexpr int kHalves = -1;
      AxisList order = Only(labels, ~SetOf(summed));
      const int kept = static_cast<int>(order.size());
      AxisList places;
      for (int label : order) places.push_back(PlaceOf(result, label));
      places.push_back(static_cast<int>(result.size()));
      if (!halves.IsOne()) order.push_back(kHalves);
      order.insert(order.end(), summed.begin(), summed.end());
      if (words == b) labels.insert(labels.begin(), kHalves);
      Dims shape(order.size(), halves);
      AxisList axes;
      for (size_t k = 0; k < labels.size(); ++k) {
        const int place = PlaceOf(order, labels[k]);
        axes.push_back(place < std::ssize(order) ? place : -1);
        if (axes[k] >= 0) shape[place] = builder_[words].shape[k];
      }
      words = JoinAxes(builder_, builder_.View(words, shape, axes), kept, std::ssize(order) - kept);
      Dims all = ShapeOf(result);
      all.push_back(builder_[words].shape.back());
      return builder_.View(words, all, places);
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

// Gives einsum's letters, and the axes that "..." stands for, labels and extents.
class EinsumLabels {
 public:
  explicit EinsumLabels(GraphBuilder& builder) : builder_(builder) {}

  AxisList OfOperand(const std::string& letters, const Dims& shape) {
    shapes_.push_back(shape);
    const bool open = letters.find(kEllipsisLabel) != std::string::npos;
    const size_t named = letters.size() - (open ? 1 : 0);
    if (open ? named > shape.size() : named != shape.size()) {
      Refuse("einsum has {} for {}", named == 1 ? "1 label" : fmt::format("{} labels", named),
             Operand(shapes_.size() - 1));
    }
    unnamed_ = std::max(unnamed_, shape.size() - named);
    const AxisList labels = Expand(letters, shape.size() - named);
    // The axes of a diagonal do not broadcast against each other.
    Dims own = shape;
    for (size_t k = 0; k < labels.size(); ++k) {
      Dim& first = own[PlaceOf(labels, labels[k])];
      if (Differ(first, own[k])) {
        Refuse("{} has the extents {} and {} in {}", NameOf(labels[k]), first.fixed, own[k].fixed,
               Operand(shapes_.size() - 1));
      }
      first = builder_.SameExtent(first, own[k]);
    }
    for (size_t k = 0; k < labels.size(); ++k) Meet(labels[k], own[PlaceOf(labels, labels[k])]);
    return labels;
  }

  AxisList OfResult(const std::string& letters) {
    if (unnamed_ > 0 && letters.find(kEllipsisLabel) == std::string::npos) {
      Refuse("the result of einsum needs '...', since that stands for axes of an operand");
    }
    return Expand(letters, unnamed_);
  }

  const Dims& extents() const { return extents_; }

 private:
  AxisList Expand(const std::string& letters, size_t unnamed) {
    AxisList labels;
    for (char letter : letters) {
      if (letter != kEllipsisLabel) labels.push_back(LabelOf(letter));
      while (letter == kEllipsisLabel && unnamed > 0) {
        labels.push_back(LabelOf(-static_cast<int>(unnamed--)));
      }
    }
    return labels;
  }

  int LabelOf(int name) {
    const int label = PlaceOf(names_, name);
    if (label < std::ssize(names_)) return label;
    if (label == std::numeric_limits<LabelSet>::digits) {
      Refuse("einsum can have {} labels at most, counting the axes of '...'", label);
    }
    names_.push_back(name);
    extents_.push_back(Dim::Fixed(1));
    sources_.push_back(0);
    return label;
  }

  // Broadcasts a label's extent with the one that it has in the latest operand.
  void Meet(int label, Dim dim) {
    Dim& extent = extents_[label];
    if (dim.IsOne()) return;
    if (!extent.IsOne() && Differ(extent, dim)) {
      Refuse("{} has extent {} in {}, but {} in {}", NameOf(label), extent.fixed,
             Operand(sources_[label]), dim.fixed, Operand(shapes_.size() - 1));
    }
    const Dim met = extent.IsOne() ? dim : builder_.SameExtent(extent, dim);
    if (std::exchange(extent, met) != met) sources_[label] = shapes_.size() - 1;
  }

  std::string NameOf(int label) const {
    return names_[label] < 0 ? fmt::format("axis {} of '...'", names_[label])
                             : fmt::format("the label '{:c}'", names_[label]);
  }

  std::string Operand(size_t index) const {
    return fmt::format("operand {}, of shape {}", index, ShapeForUser(shapes_[index]));
  }

  GraphBuilder& builder_;
  std::vector<Dims> shapes_;
  // The most axes that "..." stands for.
  size_t unnamed_ = 0;
  // For each label: its letter, or its place in "..." from the end; its extent; and the operand
  // that gave that.
  AxisList names_;
  Dims extents_;
  std::vector<size_t> sources_;
};

}  // namespace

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
  return Contraction(builder, extents).Run({a, b}, {left, right}, result);
}

namespace builtins {

Object Dot(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array& a = AsArray(call.arguments[0], "an argument");
  const Array& b = AsArray(call.arguments[1], "an argument");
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
  return Contraction(builder, extents)
      .Run({a, b}, {left, right}, Only(LabelRun(0, extents.size()), ~summed));
}

Object Einsum(const OpCall& call) {
  const String* text = call.arguments[0].If<String>();
  if (!text) Refuse("einsum needs a string first, as in einsum('ij,jk->ik', a, b)");
  const EinsumString parsed = ParseEinsumString(text->text, text->start);
  const std::vector<Object> operands = ItemsOf(call.arguments[1]);
  if (operands.size() != parsed.operands.size()) {
    Refuse("einsum has subscripts for {} operand{}, but got {}", parsed.operands.size(),
           parsed.operands.size() == 1 ? "" : "s", operands.size());
  }
  if (operands.size() > kMaxEinsumOperands) {
    Refuse("einsum can have {} operands at most", kMaxEinsumOperands);
  }
  EinsumLabels names(call.builder);
  std::vector<Array> arrays;
  std::vector<AxisList> labels;
  for (size_t i = 0; i < operands.size(); ++i) {
    arrays.push_back(AsArray(operands[i], "an operand"));
    labels.push_back(names.OfOperand(parsed.operands[i], Dims(call.builder[arrays[i].node].shape)));
  }
  const AxisList result = names.OfResult(parsed.result);
  return Contraction(call.builder, names.extents()).Run(std::move(arrays), labels, result);
}

}  // namespace builtins
}  // namespace tensorwise::ops
