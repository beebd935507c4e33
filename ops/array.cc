#include "tensorwise/ops/array.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"

namespace tensorwise::ops {
namespace {

// Bool, integer, float.
int KindOf(DType dtype) { return IsFloat(dtype) ? 2 : IsInteger(dtype) ? 1 : 0; }

bool Fits(WideInteger value, DType dtype) {
  return value >= Widen(Literal::Lowest(dtype)) && value <= Widen(Literal::Highest(dtype));
}

NodeId CoerceWeakInteger(GraphBuilder& builder, const Array& array, DType dtype) {
  const std::string message = fmt::format("the integer {{}} does not fit {}", DTypeName(dtype));
  if (array.integer) {
    if (!Fits(*array.integer, dtype)) Refuse(fmt::runtime(message), *array.integer);
    return builder.Constant(Literal::Integer(dtype, static_cast<int64_t>(*array.integer)));
  }
  const DType held = builder[array.node].dtype;
  if (held == dtype) return array.node;
  if (IsFloat(held)) Refuse(fmt::runtime(message), builder.ConstantOf(array.node)->ToString());
  auto bound = [&](Literal value) {
    return builder.Constant(Literal::Integer(
        held, static_cast<int64_t>(std::clamp(Widen(value), Widen(Literal::Lowest(held)),
                                              Widen(Literal::Highest(held))))));
  };
  const NodeId fits = builder.Map(
      Op::kAnd, DType::kBool,
      {builder.Map(Op::kLessEqual, DType::kBool, {bound(Literal::Lowest(dtype)), array.node}),
       builder.Map(Op::kLessEqual, DType::kBool, {array.node, bound(Literal::Highest(dtype))})});
  return builder.Check(builder.Cast(array.node, dtype), fits, array.node, message);
}

int BaseOf(std::string_view text) {
  if (text.size() < 3 || text[0] != '0') return 10;
  const char prefix = absl::ascii_tolower(text[1]);
  return prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
}

}  // namespace

WideInteger Widen(Literal value) {
  return IsSignedInteger(value.dtype) ? WideInteger{value.AsInteger()} : WideInteger{value.bits};
}

DType ComputeType(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? DType::kFloat32 : dtype;
}

DType Promote(DType a, DType b) {
  if (b < a) std::swap(a, b);
  if (a == b || a == DType::kBool) return b;
  if (IsFloat(a)) return ComputeType(b);
  if (IsFloat(b)) {
    if (SizeOf(a) < SizeOf(b)) return b;
    return SizeOf(a) == 2 ? DType::kFloat32 : DType::kFloat64;
  }
  if (IsSignedInteger(a) == IsSignedInteger(b)) return b;
  for (DType wider : {DType::kInt16, DType::kInt32, DType::kInt64}) {
    if (wider >= a && SizeOf(wider) > SizeOf(b)) return wider;
  }
  return DType::kFloat64;
}

DType CommonType(absl::Span<const Array> arrays) {
  // Floats go first, as in NumPy: int8, uint8 and float16 have the common type float16.
  std::vector<DType> strong_types;
  DType weak = DType::kBool;
  for (const Array& array : arrays) {
    if (array.weak) {
      weak = std::max(weak, array.dtype);
    } else {
      strong_types.push_back(array.dtype);
    }
  }
  std::ranges::sort(strong_types, std::greater());
  DType strong = DType::kBool;
  for (DType dtype : strong_types) strong = Promote(strong, dtype);
  return KindOf(weak) > KindOf(strong) ? weak : strong;
}

DType Floating(DType dtype) { return IsFloat(dtype) ? dtype : DType::kFloat64; }

DType ReducedType(Op op, DType dtype) {
  if (IsFloat(dtype) || op == Op::kMinimum || op == Op::kMaximum) return dtype;
  return IsUnsigned(dtype) ? DType::kUInt64 : DType::kInt64;
}

Array MakeArray(GraphBuilder& builder, NodeId node, DType dtype, bool weak) {
  if (weak && IsInteger(dtype) && SizeOf(dtype) < 8) dtype = DType::kInt64;
  Array array{builder.Cast(node, ComputeType(dtype)), dtype, weak, builder[node].per_member};
  if (const auto known = builder.ConstantOf(array.node); known && weak && IsInteger(dtype)) {
    array.integer = Widen(*known);
  }
  return array;
}

Array WeakInteger(GraphBuilder& builder, WideInteger value) {
  const Literal literal = Fits(value, DType::kInt64)
                              ? Literal::Integer(DType::kInt64, static_cast<int64_t>(value))
                              : Literal::Float(DType::kFloat64, static_cast<double>(value));
  return {builder.Constant(literal), DType::kInt64, true, false, value};
}

Array WeakFloat(GraphBuilder& builder, double value) {
  return {builder.Constant(Literal::Float(DType::kFloat64, value)), DType::kFloat64, true};
}

Array ParseNumber(GraphBuilder& builder, std::string_view text) {
  builder.Spend(text.size() / 8);
  const char* const end = text.data() + text.size();
  if (const int base = BaseOf(text); base != 10) {
    uint64_t value = 0;
    const auto [stop, error] = std::from_chars(text.data() + 2, end, value, base);
    if (stop != end || error != std::errc()) Refuse("'{}' is not a 64-bit integer", text);
    return WeakInteger(builder, value);
  }
  double real = 0;
  const auto [stop, error] = absl::from_chars(text.data(), end, real);
  if (stop != end) Refuse("'{}' is not a number", text);
  if (error == std::errc::result_out_of_range) {
    real = real > 1 ? std::numeric_limits<double>::infinity() : 0;
  }
  Array number = WeakFloat(builder, real);
  if (!std::ranges::all_of(text, absl::ascii_isdigit)) return number;
  number.dtype = DType::kInt64;
  if (real > 1e37) return number;
  WideInteger value = 0;
  for (char digit : text) value = value * 10 + (digit - '0');
  return WeakInteger(builder, value);
}

NodeId Coerce(GraphBuilder& builder, const Array& array, DType dtype) {
  if (array.weak && IsInteger(array.dtype) && IsInteger(dtype)) {
    return CoerceWeakInteger(builder, array, dtype);
  }
  return builder.Cast(array.node, ComputeType(dtype));
}

Array CastArray(GraphBuilder& builder, const Array& array, DType dtype) {
  const bool oversized = IsInteger(array.dtype) && IsFloat(builder[array.node].dtype);
  return MakeArray(
      builder, oversized ? Coerce(builder, array, dtype) : builder.Cast(array.node, dtype), dtype);
}

Array MapIn(GraphBuilder& builder, DType dtype, Op op, absl::Span<const Array> operands) {
  std::vector<NodeId> nodes;
  for (const Array& operand : operands) nodes.push_back(Coerce(builder, operand, dtype));
  return MakeArray(builder, builder.Map(op, ComputeType(dtype), nodes), dtype,
                   std::ranges::all_of(operands, &Array::weak));
}

}  // namespace tensorwise::ops
