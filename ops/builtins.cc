#include "tensorwise/ops/builtins.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/subscript.h"

namespace tensorwise::ops::builtins {
namespace {

constexpr int64_t kMostBins = int64_t{1} << 24;

std::vector<Array> AllArrays(const OpCall& call) {
  std::vector<Array> arrays;
  arrays.reserve(call.arguments.size());
  for (size_t i = 0; i < call.arguments.size(); ++i) arrays.push_back(call.ArrayAt(i));
  return arrays;
}

Array MapOfRow(GraphBuilder& builder, const OpRow& row, DType dtype,
               absl::Span<const Array> operands) {
  Array result = MapIn(builder, dtype, row.op, operands);
  result.node = WithRuleOf(builder, result.node, row);
  return result;
}

// The axes that the second argument names in the first.
AxisList AxesOf(const OpCall& call) { return AsAxes(call.builder, call.arguments[1], call.Rank()); }

// The mask that has shortened the one axis that the second argument names, or none.
NodeId MaskOver(const OpCall& call) {
  const AxisList axes = AxesOf(call);
  return axes.size() == 1 ? call.builder.MaskOf(call.Shape()[axes[0]]) : NodeId();
}

// The weak integer `bound`, or if `op` would pass over it for every value of `dtype`, the nearest
// one.
Array Toward(GraphBuilder& builder, const Array& bound, Op op, DType dtype) {
  const WideInteger edge = Widen(Identity(op, dtype));
  if (bound.integer) {
    return WeakInteger(builder, op == Op::kMaximum ? std::max(*bound.integer, edge)
                                                   : std::min(*bound.integer, edge));
  }
  if (bound.dtype != DType::kInt64 || edge > INT64_MAX) return bound;
  return MapIn(builder, bound.dtype, op, {bound, WeakInteger(builder, edge)});
}

// How many steps lead from `start` up to `stop`, for a step that is not 0. All three are int64, or
// all float64.
NodeId CountSteps(GraphBuilder& builder, const Array& start, const Array& stop, const Array& step) {
  auto apply = [&](std::string_view symbol, const Array& a, const Array& b) {
    return ApplyOperator(builder, symbol, {a, b});
  };
  const Array zero = WeakInteger(builder, 0);
  const Array one = WeakInteger(builder, 1);
  Array steps;
  if (IsFloat(step.dtype)) {
    steps = MapIn(builder, step.dtype, Op::kCeil, {apply("/", apply("-", stop, start), step)});
  } else {
    // A difference may not fit int64, but its magnitude fits uint64.
    auto forwards = [&](const Array& a, const Array& b) {
      const NodeId chosen =
          builder.Map(Op::kSelect, DType::kInt64, {apply(">", step, zero).node, a.node, b.node});
      return MakeArray(builder, chosen, DType::kInt64);
    };
    auto distance = [&](const Array& from, const Array& to) {
      return CastArray(builder, apply("-", to, from), DType::kUInt64);
    };
    const Array low = forwards(start, stop);
    const Array high = forwards(stop, start);
    const Array stride = distance(forwards(zero, step), forwards(step, zero));
    const Array later = apply("//", apply("-", distance(low, high), one), stride);
    steps = apply("*", apply("+", later, one), apply("<", low, high));
  }
  const Array fits = apply("<", steps, WeakInteger(builder, WideInteger{1} << 63));
  return builder.Check(builder.Cast(steps.node, DType::kInt64), fits.node, steps.node,
                       "an arange cannot have {} elements");
}

}  // namespace

Object Length(const OpCall& call) {
  if (const Tuple* tuple = call.arguments[0].If<Tuple>()) {
    Array length = WeakInteger(call.builder, std::ssize(**tuple));
    length.per_member = (*tuple)->per_member;
    return length;
  }
  if (call.Shape().empty()) Refuse("a scalar has no length");
  return CountOver(call.builder, call.ArrayAt(0), {0});
}

Object Range(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  auto apply = [&](std::string_view symbol, const Array& a, const Array& b) {
    return ApplyOperator(builder, symbol, {a, b});
  };
  const bool from_zero = call.arguments[1].If<None>() != nullptr;
  std::vector<Array> bounds = {from_zero ? WeakInteger(builder, 0) : call.ArrayAt(0),
                               call.ArrayAt(from_zero ? 0 : 1), call.ArrayAt(2)};
  const DType dtype = IsFloat(CommonType(bounds)) ? DType::kFloat64 : DType::kInt64;
  for (Array& bound : bounds) {
    if (!builder[bound.node].shape.empty()) Refuse("the arguments of arange must be scalars");
    NodeId node = Coerce(builder, bound, dtype);
    if (bound.dtype == DType::kUInt64 && !IsFloat(dtype)) {
      const Array fits = apply("<", bound, WeakInteger(builder, WideInteger{1} << 63));
      node =
          builder.Check(node, fits.node, bound.node, "the bound {} of arange does not fit int64");
    }
    bound = MakeArray(builder, node, dtype);
  }
  const Array& start = bounds[0];
  const Array& step = bounds[2];
  const bool plain = from_zero && dtype == DType::kInt64 &&
                     builder.ConstantOf(step.node) == Literal::Integer(dtype, 1);
  NodeId length = bounds[1].node;
  if (!plain) {
    const Array checked =
        MakeArray(builder,
                  builder.Check(step.node, apply("!=", step, WeakInteger(builder, 0)).node,
                                step.node, "the step of arange cannot be {}"),
                  dtype);
    length = CountSteps(builder, start, bounds[1], checked);
  }
  const Array positions =
      MakeArray(builder, builder.Iota({builder.DimOf(length, "an arange")}), DType::kInt64);
  return plain ? positions : apply("+", start, apply("*", positions, step));
}

Object Fill(const OpCall& call) {
  const DType dtype = call.ArrayAt(0).dtype;
  const NodeId value = CastArray(call.builder, call.ArrayAt(1), dtype).node;
  return MakeArray(call.builder, call.builder.BroadcastTo(value, call.Shape()), dtype);
}

Object MemberIndex(const OpCall& call) {
  return MakeArray(call.builder, call.builder.MemberIndex(), DType::kInt64);
}

Object CommonMap(const OpCall& call) {
  const std::vector<Array> arrays = AllArrays(call);
  const DType dtype = CommonType(arrays);
  if (call.row.op == Op::kAbs && (dtype == DType::kBool || IsUnsigned(dtype))) return arrays[0];
  return MapOfRow(call.builder, call.row, dtype, arrays);
}

Object FloatMap(const OpCall& call) {
  const std::vector<Array> arrays = AllArrays(call);
  return MapOfRow(call.builder, call.row, Floating(CommonType(arrays)), arrays);
}

Object IntegerMap(const OpCall& call) {
  const std::vector<Array> arrays = AllArrays(call);
  const DType dtype = CommonType(arrays);
  if (IsFloat(dtype)) Refuse("this function needs integers, not {}", DTypeName(dtype));
  return MapOfRow(call.builder, call.row, dtype == DType::kBool ? DType::kInt8 : dtype, arrays);
}

Object RoundingMap(const OpCall& call) {
  return IsFloat(call.ArrayAt(0).dtype) ? FloatMap(call) : call.arguments[0];
}

Object ToFloat(const OpCall& call) {
  const Array& x = call.ArrayAt(0);
  const DType dtype = Floating(x.dtype);
  return MakeArray(call.builder, Coerce(call.builder, x, dtype), dtype, x.weak);
}

Object Clip(const OpCall& call) {
  Array x = call.ArrayAt(0);
  std::vector<Array> given = {x};
  for (size_t i : {1, 2}) {
    if (!call.arguments[i].If<None>()) given.push_back(call.ArrayAt(i));
  }
  const DType dtype = CommonType(given);
  for (size_t i : {1, 2}) {
    if (call.arguments[i].If<None>()) continue;
    const Op op = i == 1 ? Op::kMaximum : Op::kMinimum;
    Array bound = call.ArrayAt(i);
    // As in NumPy, a number too far out to clip anything need not fit the dtype.
    if (bound.weak && IsInteger(bound.dtype) && IsInteger(dtype)) {
      bound = Toward(call.builder, bound, op, dtype);
    }
    // As in PyTorch, an array shares the gradient of a tie, and a number takes it all.
    x = bound.weak
            ? MapOfRow(call.builder, *FindOp(i == 1 ? "_above" : "_below", true), dtype, {x, bound})
            : MapIn(call.builder, dtype, op, {x, bound});
  }
  return x;
}

Object Where(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const std::vector<Array> arrays = AllArrays(call);
  const DType dtype = CommonType({arrays[1], arrays[2]});
  const NodeId chosen =
      builder.Map(Op::kSelect, ComputeType(dtype),
                  {builder.Cast(arrays[0].node, DType::kBool), Coerce(builder, arrays[1], dtype),
                   Coerce(builder, arrays[2], dtype)});
  return MakeArray(builder, chosen, dtype);
}

Object CastByName(const OpCall& call) {
  return CastArray(call.builder, call.ArrayAt(0), *DTypeFromName(call.row.name));
}

Object AsType(const OpCall& call) {
  const DType* dtype = call.arguments[1].If<DType>();
  if (!dtype) Refuse("astype needs a dtype, such as float32");
  return CastArray(call.builder, call.ArrayAt(0), *dtype);
}

Object Reduce(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const DType dtype = ReducedType(call.row.op, call.ArrayAt(0).dtype);
  const AxisList axes = AxesOf(call);
  NodeId reduced = builder.Reduce(call.row.op, Coerce(builder, call.ArrayAt(0), dtype), axes);
  if (!axes.empty()) reduced = WithRuleOf(builder, reduced, call.row);
  if (AsKnownInteger(builder, call.arguments[2], "keepdims") != 0) {
    Dims shape = call.Shape();
    for (int axis : axes) shape[axis] = Dim::Fixed(1);
    reduced = builder.View(reduced, shape, OtherAxes(shape.size(), axes));
  }
  return MakeArray(builder, reduced, dtype);
}

Object BatchReduce(const OpCall& call) {
  const Op op = call.row.op;
  const DType dtype = ReducedType(op, call.ArrayAt(0).dtype);
  // There may be many members, and their order is not one that suits float32.
  const DType wide = TotalType(op, dtype);
  return MakeArray(call.builder,
                   call.builder.BatchReduce(op, Coerce(call.builder, call.ArrayAt(0), wide)),
                   dtype);
}

Object Count(const OpCall& call) { return CountOver(call.builder, call.ArrayAt(0), AxesOf(call)); }

Object Position(const OpCall& call) {
  if (call.arguments[1].If<Tuple>()) Refuse("axis must be one integer, or None");
  const Dims shape = call.Shape();
  const AxisList axes = AxesOf(call);
  Dims spanned;
  for (int axis : axes) spanned.push_back(shape[axis]);
  const NodeId mask = MaskOver(call);
  const NodeId places = mask ? PlacesOf(call.builder, mask) : call.builder.Iota(spanned);
  return MakeArray(call.builder, call.builder.View(places, shape, axes), DType::kInt64);
}

Object Renumber(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const NodeId mask = MaskOver(call);
  if (!mask) return call.arguments[2];
  const Formula found{&builder, call.ArrayAt(2).node};
  Dims shape = builder[found].shape;
  const int last = static_cast<int>(shape.size());
  shape.push_back(builder[mask].shape[0]);
  const Formula up_to{&builder, builder.View(found, shape, InOrder(last))};
  const Formula counted = (PositionsAlong(builder, shape, last) <= up_to) & Formula{&builder, mask};
  const Formula count{&builder, builder.Reduce(Op::kAdd, counted.As(DType::kInt64), {last})};
  return MakeArray(builder, count - 1, DType::kInt64);
}

Object Histogram(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  auto real = [&](size_t index) {
    return Formula{&builder, Coerce(builder, call.ArrayAt(index), DType::kFloat64)};
  };
  const int64_t bins = AsKnownInteger(builder, call.arguments[1], "bins");
  if (bins < 1 || bins > kMostBins) Refuse("bins must be from 1 to {}, not {}", kMostBins, bins);
  const Formula lo = real(2);
  const Formula width = real(3) - lo;
  const Formula ok = (width.Like(0) < width) & (width < std::numeric_limits<double>::infinity());
  const Formula checked = Checked(width, ok, width, "hi - lo must be positive and finite, not {}");
  Formula bin = ((real(0) - lo) * bins / checked).Map(Op::kFloor);
  bin = Select(bin < bins, bin, bins);
  bin = Select(bin.Like(-1) < bin, bin, -1);
  const bool weighted = !call.arguments[4].If<None>();
  const Formula weights = weighted ? real(4) : ExtentOf(builder, Dim::Fixed(1));
  return MakeArray(builder,
                   builder.Histogram(weights, bin.Map(Op::kConvert, DType::kInt32) + 1, bins + 2),
                   weights.dtype());
}

Object Keep(const OpCall& call) {
  call.builder.KeepIf(AsCondition(call.builder, call.arguments[0], "keep"));
  return None();
}

Object MemberCount(const OpCall& call) {
  return MakeArray(call.builder, call.builder.MemberCount(), DType::kInt64, /*weak=*/true);
}

}  // namespace tensorwise::ops::builtins
