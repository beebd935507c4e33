#include "tensorwise/ops/arrange.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/subscript.h"

namespace tensorwise::ops {
namespace {

// The arrays of a tuple in their common dtype, with every extent but `free_axis`'s made the same.
struct Parts {
  Parts(GraphBuilder& builder, const Object& object, std::string_view what, bool flat = false) {
    if (!object.If<Tuple>() || ItemsOf(object).empty()) {
      Refuse("{} needs a list of arrays, as in [x, y]", what);
    }
    builder.Spend(ItemsOf(object).size());
    std::vector<Array> arrays;
    for (const Object& item : ItemsOf(object)) {
      arrays.push_back(AsArrayOrList(builder, item, "what is joined"));
      // NumPy makes an array of each first, unless it is to flatten them.
      arrays.back().weak &= flat;
    }
    dtype = CommonType(arrays);
    for (const Array& array : arrays) {
      const NodeId node = Coerce(builder, array, dtype);
      nodes.push_back(flat ? JoinAxes(builder, node, 0, std::ssize(builder[node].shape)) : node);
    }
    shape = builder[nodes[0]].shape;
    for (NodeId node : nodes) {
      if (builder[node].shape.size() == shape.size()) continue;
      Refuse("{} needs arrays of one rank, not {} and {}", what, ShapeForUser(shape),
             ShapeForUser(builder[node].shape));
    }
  }

  void Match(GraphBuilder& builder, int free_axis = -1) {
    for (NodeId node : nodes) {
      for (int k = 0; k < std::ssize(shape); ++k) {
        if (k != free_axis) shape[k] = builder.SameExtent(shape[k], builder[node].shape[k]);
      }
    }
    for (NodeId& node : nodes) {
      if (free_axis >= 0) shape[free_axis] = builder[node].shape[free_axis];
      node = builder.BroadcastTo(node, shape);
    }
  }

  DType dtype;
  std::vector<NodeId> nodes;
  Dims shape;
};

Array StackAlong(GraphBuilder& builder, const Object& arrays, const Object& given_axis) {
  Parts parts(builder, arrays, "stack");
  parts.Match(builder);
  Dims& shape = parts.shape;
  const int axis = AsAxis(builder, given_axis, static_cast<int>(shape.size()) + 1);
  shape.insert(shape.begin() + axis, Dim::Fixed(std::ssize(parts.nodes)));
  const AxisList others = OtherAxes(shape.size(), {axis});
  const Formula position = PositionsAlong(builder, shape, axis);
  // Halving keeps a long list shallow.
  auto pick = [&](size_t first, size_t end, auto& self) -> Formula {
    if (end - first == 1) return {&builder, builder.View(parts.nodes[first], shape, others)};
    const size_t middle = (first + end) / 2;
    const Formula low = self(first, middle, self);
    const Formula high = self(middle, end, self);
    return Select(position < middle, low, high);
  };
  Array result = MakeArray(builder, pick(0, parts.nodes.size(), pick), parts.dtype);
  result.per_member |= DependsOnMember(arrays);
  return result;
}

// The widths before and after one axis.
std::pair<Formula, Formula> PadWidths(GraphBuilder& builder, const Object& widths, int axis,
                                      int rank) {
  absl::Span<const Object> items = ItemsOf(widths);
  if (!items.empty() && items[0].If<Tuple>()) {
    if (items.size() != 1 && std::ssize(items) != rank) {
      Refuse("pad needs one pair of widths, or one for each of {} axes", rank);
    }
    items = ItemsOf(items[items.size() == 1 ? 0 : axis]);
  }
  if (items.size() != 1 && items.size() != 2) Refuse("pad needs a width before and one after");
  auto width = [&](const Object& item) {
    const Formula value = AsIntegerScalar(builder, item, "a width");
    return Checked(value, value.As(DType::kUInt64) < int64_t{1} << 61, value, "cannot pad by {}");
  };
  const Formula before = width(items.front());
  return {before, width(items.back())};
}

// What stands for -1 beside `known`. Where both have the same ragged extents, no check is needed.
Dim RemainingExtent(GraphBuilder& builder, Dims all, Dims known) {
  for (Dim& dim : known) {
    const auto same = std::ranges::find(all, dim);
    if (same != all.end() && dim.symbol) dim = *same = Dim::Fixed(1);
  }
  const Formula divisor = ProductOf(builder, known);
  if (builder.ConstantOf(divisor) == Literal::Integer(DType::kInt64, 0)) {
    Refuse("reshape cannot work out -1 beside an extent of 0");
  }
  Dims fixed;
  Dims ragged;
  for (Dim dim : all) (dim.symbol ? ragged : fixed).push_back(dim);
  const Formula factor = ProductOf(builder, fixed);
  if (builder.ConstantOf((factor / divisor * divisor).Equals(factor)) == Literal{DType::kBool, 1}) {
    return builder.DimOf(ProductOf(builder, ragged) * (factor / divisor), "a reshape");
  }
  const Formula size = ProductOf(builder, all);
  return builder.DimOf(Checked(size / divisor, (size / divisor * divisor).Equals(size), size,
                               "{} elements do not divide into the new shape"),
                       "a reshape");
}

NodeId FirstNode(const OpCall& call) {
  const Array& x = call.ArrayAt(0);
  return Coerce(call.builder, x, x.dtype);
}

// With the dtype of the call's first argument.
Array Moved(const OpCall& call, NodeId node) {
  return MakeArray(call.builder, node, call.ArrayAt(0).dtype);
}

}  // namespace

Array AsArrayOrList(GraphBuilder& builder, const Object& object, std::string_view what) {
  if (!object.If<Tuple>()) return AsArray(object, what);
  if (ItemsOf(object).empty()) Refuse("{} cannot be an empty list", what);
  return StackAlong(builder, object, WeakInteger(builder, 0));
}

namespace builtins {

Object Transpose(const OpCall& call) {
  if (call.arguments[1].If<None>()) return Moved(call, ReverseAxes(call.builder, FirstNode(call)));
  AxisList order;
  for (const Object& axis : ItemsOf(call.arguments[1])) {
    order.push_back(AsAxis(call.builder, axis, call.Rank()));
  }
  if (!std::ranges::is_permutation(order, InOrder(call.Rank()))) {
    Refuse("transpose needs each of the {} axes once", call.Rank());
  }
  return Moved(call, Permute(call.builder, FirstNode(call), order));
}

Object Swap(const OpCall& call) {
  const int a = call.AxisAt(1);
  const int b = call.AxisAt(2);
  return Moved(call, SwapAxes(call.builder, FirstNode(call), a, b));
}

Object Reshape(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const NodeId x = FirstNode(call);
  const Dims from = builder[x].shape;
  if (ItemsOf(call.arguments[1]).size() > kMaxRank) {
    Refuse("this value has more than {} axes", kMaxRank);
  }
  Dims shape;
  std::optional<size_t> unknown;
  for (const Object& item : ItemsOf(call.arguments[1])) {
    const Formula extent = AsIntegerScalar(builder, item, "an extent");
    if (builder.ConstantOf(extent) == Literal::Integer(DType::kInt64, -1)) {
      if (std::exchange(unknown, shape.size())) Refuse("only one extent can be -1");
      continue;
    }
    const bool is_extent =
        builder[extent].kind == NodeKind::kExtent || std::ranges::any_of(from, [&](Dim dim) {
          return builder.graph().LengthOf(dim) == extent.node;
        });
    shape.push_back(builder.DimOf(
        is_extent ? extent : Checked(extent, extent >= 0, extent, "an extent cannot be {}"),
        "a reshape"));
  }
  if (unknown) {
    const Dim remaining = RemainingExtent(builder, from, shape);
    shape.insert(shape.begin() + *unknown, remaining);
    return Moved(call, builder.Reshape(x, shape));
  }
  const Formula size = ProductOf(builder, shape);
  const bool fits = size.node == ProductOf(builder, from).node;
  if (!fits) {
    const Dim had = builder.DimOf(ProductOf(builder, from), "what is reshaped");
    const Dim has = builder.DimOf(size, "the new shape");
    if (Differ(had, has)) {
      Refuse("the shape {} cannot become {}", ShapeForUser(from), ShapeForUser(shape));
    }
    builder.SameExtent(had, has);
  }
  return Moved(call, builder.Reshape(x, shape, fits));
}

Object Concatenate(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const bool flat = call.arguments[1].If<None>() != nullptr;
  Parts parts(builder, call.arguments[0], "concatenate", flat);
  Dims& shape = parts.shape;
  const int axis = flat ? 0 : AsAxis(builder, call.arguments[1], static_cast<int>(shape.size()));
  parts.Match(builder, axis);
  std::vector<Formula> ends = {ExtentOf(builder, Dim::Fixed(0))};
  for (NodeId node : parts.nodes) {
    ends.push_back(Lengthened(builder[node].shape[axis], ends.back()));
  }
  shape[axis] = builder.DimOf(ends.back(), "a concatenation");
  std::vector<std::optional<Formula>> starts(shape.size());
  Formula joined{};
  for (size_t k = 0; k < parts.nodes.size(); ++k) {
    starts[axis] = ends[k];
    const Formula part{&builder, Shifted(builder, parts.nodes[k], shape, starts)};
    joined = k == 0 ? part : Select(PositionsAlong(builder, shape, axis) < ends[k], joined, part);
  }
  return MakeArray(builder, joined, parts.dtype);
}

Object Stack(const OpCall& call) {
  return StackAlong(call.builder, call.arguments[0], call.arguments[1]);
}

Object Pad(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  std::vector<std::pair<Formula, Formula>> widths;
  widths.reserve(call.Rank());
  for (int axis = 0; axis < call.Rank(); ++axis)
    widths.push_back(PadWidths(builder, call.arguments[1], axis, call.Rank()));
  const Array& fill = AsArray(call.arguments[2], "constant_values");
  if (!builder[fill.node].shape.empty()) Refuse("constant_values must be a scalar");
  const NodeId x = FirstNode(call);
  return Moved(call,
               Padded(builder, x, widths, CastArray(builder, fill, Moved(call, x).dtype).node));
}

Object Window(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const NodeId x = FirstNode(call);
  const int64_t width = AsKnownInteger(builder, call.arguments[1], "k");
  if (width < 1) Refuse("a window cannot have {} elements", width);
  if (call.Rank() == 0) Refuse("a scalar has no windows");
  Dims shape = builder[x].shape;
  shape[0] = builder.DimOf(ExtentOf(builder, shape[0]) - (width - 1), "a run of windows");
  shape.insert(shape.begin() + 1, Dim::Fixed(width));
  AxisList axes = InOrder(shape.size());
  axes.erase(axes.begin());
  axes[0] = -1;
  const Formula first = PositionsAlong(builder, shape, 0);
  const GatherIndex places{first + PositionsAlong(builder, shape, 1), true};
  return Moved(call, builder.Gather(x, shape, axes, {places}));
}

Object TakeAlongAxis(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array& indices = AsArray(call.arguments[1], "indices");
  if (!IsInteger(indices.dtype))
    Refuse("indices must be integers, not {}", DTypeName(indices.dtype));
  NodeId x = FirstNode(call);
  const bool flat = call.arguments[2].If<None>() != nullptr;
  if (flat) x = JoinAxes(builder, x, 0, call.Rank());
  Dims shape = builder[x].shape;
  if (shape.size() != builder[indices.node].shape.size()) {
    Refuse("take_along_axis needs indices of the same rank as the array");
  }
  const int axis = flat ? 0 : call.AxisAt(2);
  const Dim extent = std::exchange(shape[axis], Dim::Fixed(1));
  shape = builder.BroadcastShapes(shape, Dims(builder[indices.node].shape));
  Dims source = shape;
  source[axis] = extent;
  x = builder.BroadcastTo(x, source);
  GatherIndex places = CheckIndices(builder, indices, extent);
  places.in_range &= !builder.guard();
  return Moved(call, GatherAlong(builder, x, shape, axis, places));
}

Object ToArray(const OpCall& call) {
  return AsArrayOrList(call.builder, call.arguments[0], "an argument");
}

Object ToLast(const OpCall& call) {
  const NodeId x = FirstNode(call);
  if (call.arguments[1].If<None>()) return Moved(call, JoinAxes(call.builder, x, 0, call.Rank()));
  AxisList order = InOrder(call.Rank());
  const auto moved = order.begin() + call.AxisAt(1);
  std::rotate(moved, moved + 1, order.end());
  return Moved(call, Permute(call.builder, x, order));
}

Object ToLeading(const OpCall& call) {
  const NodeId x = FirstNode(call);
  Dims shape = call.builder[x].shape;
  shape.resize(call.builder[AsArray(call.arguments[1], "like").node].shape.size(), Dim::Fixed(1));
  return Moved(call, call.builder.View(x, shape, InOrder(call.Rank())));
}

Object TakeLast(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const NodeId x = FirstNode(call);
  const NodeId places = AsArray(call.arguments[1], "places").node;
  Dims shape = builder[places].shape;
  const AxisList first = InOrder(shape.size());
  AxisList axes;
  for (int axis = 0; axis + 1 < call.Rank(); ++axis) {
    axes.push_back(static_cast<int>(shape.size()));
    shape.push_back(builder[x].shape[axis]);
  }
  axes.push_back(-1);
  const GatherIndex spread{builder.View(places, shape, first)};
  return Moved(call, builder.Gather(x, shape, axes, {spread}));
}

}  // namespace builtins
}  // namespace tensorwise::ops
