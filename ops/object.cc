#include "tensorwise/ops/object.h"

#include <algorithm>
#include <string>
#include <utility>

#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/limits.h"

namespace tensorwise::ops {
namespace {

std::string_view KindName(const Object& object) {
  constexpr std::string_view kNames[] = {"None",       "'...'",      "a slice",
                                         "an array",   "a dtype",    "a tuple",
                                         "a function", "a function", "a string"};
  return kNames[object.index()];
}

}  // namespace

Tuple MakeTuple(std::vector<Object> items, bool is_list) {
  Items made{std::move(items), is_list};
  for (const Object& item : made) {
    made.per_member |= DependsOnMember(item);
    if (const Tuple* inner = item.If<Tuple>())
      made.depth = std::max(made.depth, (*inner)->depth + 1);
  }
  if (made.depth > kMaxNesting) Refuse("tuples are nested more than {} deep", kMaxNesting);
  return std::make_shared<const Items>(std::move(made));
}

absl::Span<const Object> ItemsOf(const Object& object) {
  const Tuple* tuple = object.If<Tuple>();
  return tuple ? absl::Span<const Object>(**tuple) : absl::Span<const Object>(&object, 1);
}

bool DependsOnMember(const Object& object) {
  if (const Slice* slice = object.If<Slice>()) {
    auto depends = [](const std::optional<Array>& bound) { return bound && bound->per_member; };
    return depends((*slice)->start) || depends((*slice)->stop) || depends((*slice)->step);
  }
  if (const Tuple* tuple = object.If<Tuple>()) return (*tuple)->per_member;
  return object.If<Array>() && object.If<Array>()->per_member;
}

const Array& AsArray(const Object& object, std::string_view what) {
  const Array* array = object.If<Array>();
  if (!array) Refuse("{} must be an array or a number, not {}", what, KindName(object));
  return *array;
}

int64_t AsKnownInteger(const GraphBuilder& builder, const Object& object, std::string_view what) {
  const Array* array = object.If<Array>();
  if (!array || IsFloat(array->dtype)) {
    Refuse("{} must be an integer, not {}", what, array ? "a float" : KindName(object));
  }
  const std::optional<Literal> known = builder.ConstantOf(array->node);
  if (!known) {
    Refuse("{} must be known when compiling: a literal, a fixed extent, or arithmetic on those",
           what);
  }
  return known->AsInteger();
}

Formula AsIntegerScalar(GraphBuilder& builder, const Object& object, std::string_view what) {
  const Array& array = AsArray(object, what);
  if (IsFloat(array.dtype)) Refuse("{} must be an integer, not a float", what);
  if (!builder[array.node].shape.empty()) Refuse("{} must be a scalar", what);
  if (array.dtype != DType::kUInt64) return {&builder, Coerce(builder, array, DType::kInt64)};
  return Minimum({&builder, array.node}, INT64_MAX).As(DType::kInt64);
}

Formula AsCondition(GraphBuilder& builder, const Object& object, std::string_view what) {
  const NodeId node = AsArray(object, "a condition").node;
  if (!builder[node].shape.empty()) {
    Refuse(
        "'{}' needs a scalar, not the shape {}; use any() or all(), or on each element "
        "where(), '&', '|' and '~'",
        what, ShapeForUser(builder[node].shape));
  }
  return Formula{&builder, node}.As(DType::kBool);
}

int AsAxis(const GraphBuilder& builder, const Object& object, int rank) {
  const int64_t given = AsKnownInteger(builder, object, "axis");
  if (given < -rank || given >= rank) {
    Refuse("axis {} is out of range for a value with {} {}", given, rank,
           rank == 1 ? "axis" : "axes");
  }
  return static_cast<int>(given < 0 ? given + rank : given);
}

AxisList AsAxes(const GraphBuilder& builder, const Object& object, int rank) {
  if (object.If<None>()) return InOrder(rank);
  AxisList axes;
  for (const Object& item : ItemsOf(object)) {
    const int64_t given = AsKnownInteger(builder, item, "axis");
    // As in NumPy, a scalar can be reduced over its one imagined axis.
    if (rank == 0 && !object.If<Tuple>() && (given == 0 || given == -1)) break;
    const int axis = AsAxis(builder, item, rank);
    if (std::ranges::count(axes, axis)) Refuse("axis {} is repeated", axis);
    axes.push_back(axis);
  }
  std::ranges::sort(axes);
  return axes;
}

Array CountOver(GraphBuilder& builder, const Array& array, const AxisList& axes) {
  NodeId count = builder.Extent(Dim::Fixed(1));
  for (int axis : axes) {
    const NodeId extent = builder.Extent(builder[array.node].shape[axis]);
    const auto known = builder.ConstantOf(count);
    count = known && known->AsInteger() == 1
                ? extent
                : builder.Map(Op::kMultiply, DType::kInt64, {count, extent});
  }
  Array result = MakeArray(builder, count, DType::kInt64, /*weak=*/true);
  result.per_member |= array.per_member;
  return result;
}

Object Attribute(GraphBuilder& builder, const Object& object, std::string_view name) {
  const Array& array = AsArray(object, fmt::format("what has '.{}'", name));
  const int rank = static_cast<int>(builder[array.node].shape.size());
  if (name == "dtype") return array.dtype;
  if (name == "ndim") return WeakInteger(builder, rank);
  if (name == "size") return CountOver(builder, array, InOrder(rank));
  if (name == "T") {
    return MakeArray(builder, ReverseAxes(builder, Coerce(builder, array, array.dtype)),
                     array.dtype);
  }
  if (name != "shape") {
    Refuse("an array has no attribute '{}'{}", name,
           Suggestion(name, {"T", "dtype", "ndim", "shape", "size"}));
  }
  std::vector<Object> extents;
  extents.reserve(rank);
  for (int axis = 0; axis < rank; ++axis) extents.emplace_back(CountOver(builder, array, {axis}));
  return MakeTuple(std::move(extents));
}

}  // namespace tensorwise::ops
