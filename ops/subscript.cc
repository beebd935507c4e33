#include "tensorwise/ops/subscript.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tensorwise/ops/arrange.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

// Beyond any extent, and safe to add to one.
constexpr int64_t kFarthestBound = int64_t{1} << 61;

// Element k is at `start + k * step`.
struct Stride {
  Formula start;
  Formula step;
  Dim extent;
};

Formula BoundOf(GraphBuilder& builder, const Array& bound) {
  if (IsFloat(bound.dtype) || !builder[bound.node].shape.empty()) {
    Refuse("the bounds and step of a slice must be integer scalars");
  }
  Formula value{&builder, bound.node};
  if (value.dtype() != DType::kUInt64) value = value.As(DType::kInt64);
  value = Minimum(value, kFarthestBound).As(DType::kInt64);
  return Maximum(value, -kFarthestBound);
}

Stride StrideOf(GraphBuilder& builder, const Bounds& slice, Dim dim) {
  const Formula length = ExtentOf(builder, dim);
  Formula step = slice.step ? BoundOf(builder, *slice.step) : length.Like(1);
  step = Checked(step, !step.Equals(0), step, "the step of a slice cannot be {}");
  const Formula back = step < 0;
  const Formula before = Select(back, step.Like(-1), 0);
  const Formula after = length + before;
  // Going forwards, a start past the end or a stop before the beginning just leaves nothing.
  const bool forwards = builder.ConstantOf(back) == Literal{DType::kBool, 0};
  auto place = [&](const Array& given, bool is_start) {
    const Formula bound = BoundOf(builder, given);
    const Formula from_end =
        forwards && !is_start ? length + bound : Maximum(length + bound, before);
    return Select(bound < 0, from_end, forwards && is_start ? bound : Minimum(bound, after));
  };
  const Formula start = slice.start ? place(*slice.start, true) : Select(back, after, before);
  const Formula stop = slice.stop ? place(*slice.stop, false) : Select(back, before, after);
  const Formula distance = Select(back, start - stop, stop - start);
  return {start, step, builder.DimOf((distance - 1) / step.Map(Op::kAbs) + 1, "a slice")};
}

GatherIndex IndicesOf(const Stride& stride, const Dims& shape, int axis) {
  GraphBuilder& builder = *stride.start.builder;
  // Until it has been checked, or under a guard, a step may be 0. The extent is then 1 at most, but
  // the start may lie anywhere.
  const bool in_range = builder.ConstantOf(stride.step).value_or(Literal{}).bits != 0;
  return {PositionsAlong(builder, shape, axis) * stride.step + stride.start, in_range};
}

// Works out `array[items]`, an item at a time.
class Selection {
 public:
  Selection(GraphBuilder& builder, NodeId source) : builder_(builder), source_(source) {}

  NodeId Run(std::vector<Object> items) && {
    int64_t unnamed = Rank();
    for (Object& item : items) {
      if (item.If<Tuple>()) item = AsArrayOrList(builder_, item, "an index");
      unnamed -= AxesTakenBy(item);
    }
    if (unnamed < 0) {
      Refuse("too many indices for a value with {} {}", Rank(), Rank() == 1 ? "axis" : "axes");
    }
    if (std::ranges::count_if(items, [](const Object& it) { return it.If<Ellipsis>(); }) > 1) {
      Refuse("an index can have only one '...'");
    }
    for (const Object& item : items) Add(item, unnamed);
    while (std::ssize(axes_) < Rank()) AddSlice({});
    return Finish();
  }

 private:
  // How one axis of the source is read: whole, by a stride, or by indices.
  struct SourceAxis {
    // In the result, before the indices' axes join it.
    int place = -1;
    std::optional<Stride> stride;
    GatherIndex indices;
  };

  int64_t Rank() const { return std::ssize(builder_[source_].shape); }
  Dim NextExtent() const { return builder_[source_].shape[axes_.size()]; }

  int64_t AxesTakenBy(const Object& item) const {
    if (item.If<None>() || item.If<Ellipsis>()) return 0;
    if (item.If<Slice>()) return 1;
    const Array& array = AsArray(item, "an index");
    if (IsFloat(array.dtype)) {
      Refuse("an index must be an integer or a bool, not {}", DTypeName(array.dtype));
    }
    if (array.dtype != DType::kBool) return 1;
    if (builder_[array.node].shape.empty()) Refuse("a mask needs an axis; use 'if' on a scalar");
    return std::ssize(builder_[array.node].shape);
  }

  void Add(const Object& item, int64_t unnamed) {
    const Array* array = item.If<Array>();
    // As in NumPy, the axes of index arrays stay in place unless something stands between them.
    if (array)
      indices_place_ = indices_place_ < 0 ? std::ssize(shape_) : apart_ ? 0 : indices_place_;
    apart_ |= !array && indices_place_ >= 0;
    if (item.If<None>()) {
      shape_.push_back(Dim::Fixed(1));
    } else if (item.If<Ellipsis>()) {
      for (; unnamed > 0; --unnamed) AddSlice({});
    } else if (!array) {
      AddSlice(**item.If<Slice>());
    } else if (array->dtype == DType::kBool) {
      AddMask(array->node);
    } else {
      axes_.push_back({.indices = CheckIndices(builder_, *array, NextExtent())});
    }
  }

  void AddSlice(const Bounds& slice) {
    SourceAxis axis{static_cast<int>(shape_.size())};
    if (slice.start || slice.stop || slice.step) {
      axis.stride = StrideOf(builder_, slice, NextExtent());
    }
    shape_.push_back(axis.stride ? axis.stride->extent : NextExtent());
    axes_.push_back(axis);
  }

  // The source takes the mask's extents, so that all that one mask selects from line up.
  void AddMask(NodeId mask) {
    Dims shape = builder_[source_].shape;
    const Dims masked = builder_[mask].shape;
    const int first = static_cast<int>(axes_.size());
    for (size_t k = 0; k < masked.size(); ++k) {
      builder_.SameExtent(shape[first + k], masked[k]);
      shape[first + k] = masked[k];
    }
    source_ = JoinAxes(builder_, builder_.BroadcastTo(source_, shape), first, std::ssize(masked));
    mask = JoinAxes(builder_, mask, 0, std::ssize(masked));
    if (builder_.guard()) mask = Formula{&builder_, mask} & Formula{&builder_, builder_.guard()};
    mask_ = mask;
    axes_.push_back({.indices = {PlacesOf(builder_, mask), true}});
  }

  NodeId Finish() {
    if (mask_ && Rank() == 1 && shape_.empty()) {
      return builder_.Apply(Routine::kCompress, {source_, mask_}, 0, builder_.FilteredBy(mask_));
    }
    Dims common;
    for (const SourceAxis& axis : axes_) {
      if (axis.place < 0) {
        common = builder_.BroadcastShapes(common, Dims(builder_[axis.indices.node].shape));
      }
    }
    const int64_t first = std::max<int64_t>(indices_place_, 0);
    shape_.insert(shape_.begin() + first, common.begin(), common.end());
    AxisList common_axes(common.size());
    std::iota(common_axes.begin(), common_axes.end(), first);

    AxisList axes;
    std::vector<GatherIndex> indices;
    for (const auto& [place, stride, given] : axes_) {
      const int moved = place + (place >= first ? static_cast<int>(common.size()) : 0);
      axes.push_back(place < 0 || stride ? -1 : moved);
      if (stride) indices.push_back(IndicesOf(*stride, shape_, moved));
      if (place >= 0) continue;
      const NodeId spread = builder_.BroadcastTo(given.node, common);
      indices.push_back({builder_.View(spread, shape_, common_axes),
                         given.in_range && (spread == given.node || !builder_.guard())});
    }
    return builder_.Gather(source_, shape_, axes, indices);
  }

  GraphBuilder& builder_;
  NodeId source_;
  NodeId mask_;
  std::vector<SourceAxis> axes_;
  Dims shape_;
  int64_t indices_place_ = -1;
  bool apart_ = false;
};

std::string AxisForUser(const Graph& graph, Dim dim) {
  if (!dim.symbol) return fmt::format("an axis of {}", dim.fixed);
  const Symbol& symbol = graph.symbols[dim.symbol];
  if (symbol.input < 0) return symbol.node ? symbol.what : "a batch_ result";
  return fmt::format("axis {} of {}", symbol.axis, graph.inputs[symbol.input].name);
}

// As in `x.shape[1:]`.
Tuple SliceOf(GraphBuilder& builder, const Items& items, const Bounds& slice) {
  for (const std::optional<Array>& bound : {slice.start, slice.stop, slice.step}) {
    if (bound) AsKnownInteger(builder, *bound, "the slice of a tuple");
  }
  const Stride stride = StrideOf(builder, slice, Dim::Fixed(std::ssize(items)));
  std::vector<Object> taken;
  for (int64_t k = 0; k < stride.extent.fixed; ++k) {
    const std::optional<Literal> place = builder.ConstantOf(stride.start + stride.step * k);
    if (place && place->bits < items.size()) taken.push_back(items[place->bits]);
  }
  return MakeTuple(std::move(taken), items.is_list);
}

}  // namespace

Object Subscript(GraphBuilder& builder, const Object& object, const Object& index) {
  if (const Tuple* tuple = object.If<Tuple>()) {
    if (const Slice* slice = index.If<Slice>()) return SliceOf(builder, **tuple, **slice);
    const int64_t size = std::ssize(**tuple);
    const int64_t given = AsKnownInteger(builder, index, "the index of a tuple");
    if (given < -size || given >= size) {
      Refuse("index {} is out of range for a tuple of {}", given, size);
    }
    return (**tuple)[given < 0 ? given + size : given];
  }
  const Array& array = AsArray(object, "what is indexed");
  const bool is_list = index.If<Tuple>() && (*index.If<Tuple>())->is_list;
  const absl::Span<const Object> items = is_list ? absl::MakeSpan(&index, 1) : ItemsOf(index);
  const NodeId selected =
      Selection(builder, Coerce(builder, array, array.dtype)).Run({items.begin(), items.end()});
  Array result = MakeArray(builder, selected, array.dtype);
  result.per_member |= DependsOnMember(index);
  return result;
}

NodeId SliceAxis(GraphBuilder& builder, NodeId node, int axis, const Bounds& slice) {
  std::vector<Object> items(axis, std::make_shared<const Bounds>());
  items.emplace_back(std::make_shared<const Bounds>(slice));
  return Selection(builder, node).Run(std::move(items));
}

GatherIndex CheckIndices(GraphBuilder& builder, const Array& indices, Dim extent) {
  const Formula length = ExtentOf(builder, extent);
  if (builder.IsInRange(indices.node, length)) return {indices.node, true};
  Formula place = Formula{&builder, indices.node}.As(DType::kInt64);
  if (!IsUnsigned(indices.dtype)) place = Select(place < 0, place + length, place);
  const Formula ok = IsWithin(place, length);
  const std::string axis = AxisForUser(builder.graph(), extent);
  return {Checked(place, ok, indices.node, "index {} is out of range for " + axis)};
}

NodeId PlacesOf(GraphBuilder& builder, NodeId mask) {
  const NodeId places = builder.Iota(builder[mask].shape);
  return builder.Apply(Routine::kCompress, {places, mask}, 0, builder.FilteredBy(mask));
}

}  // namespace tensorwise::ops
