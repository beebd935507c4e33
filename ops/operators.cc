// The language's operators: NumPy's on arrays, and Python's on numbers.

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorwise/ops/array.h"
#include "tensorwise/ops/contraction.h"

namespace tensorwise::ops {
namespace {

using Arrays = absl::Span<const Array>;

bool AllWeak(Arrays arrays) { return std::ranges::all_of(arrays, &Array::weak); }

// The dtype for an operation that has no meaning of its own on bools.
DType NumericType(Arrays arrays) {
  const DType dtype = CommonType(arrays);
  if (dtype != DType::kBool) return dtype;
  return AllWeak(arrays) ? DType::kInt64 : DType::kInt8;
}

// Python's answer for two known integers, where `estimate` says that it fits.
std::optional<WideInteger> Exact(Op op, WideInteger a, WideInteger b, double estimate) {
  if (!(std::abs(estimate) < 1e37)) return std::nullopt;
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSubtract:
      return a - b;
    case Op::kMultiply:
      return a * b;
    default:
      WideInteger power = 1;
      for (; b > 0; b /= 2) {
        if (b % 2 == 1) power *= a;
        if (b > 1) a *= a;
      }
      return power;
  }
}

// Python's integers never wrap. Known ones grow; the others are checked.
Array WeakIntegerArithmetic(GraphBuilder& builder, Op op, Arrays operands, auto wrapping) {
  Array estimate = MapIn(builder, DType::kFloat64, op, operands);
  if (const auto known = builder.ConstantOf(estimate.node)) {
    auto exact = [&](const Array& array) {
      return array.dtype == DType::kBool ? builder.ConstantOf(array.node)->bits : array.integer;
    };
    const std::optional<WideInteger> a = exact(operands[0]);
    const std::optional<WideInteger> b = exact(operands[1]);
    if (const auto result = a && b ? Exact(op, *a, *b, known->AsDouble()) : std::nullopt) {
      return WeakInteger(builder, *result);
    }
    if (std::abs(known->AsDouble()) < 0x1p63) {
      return WeakInteger(builder, static_cast<WideInteger>(known->AsDouble()));
    }
    estimate.dtype = DType::kInt64;
    return estimate;
  }
  Array result = wrapping();
  // Had it wrapped, it would be at least 2**63 from the estimate.
  const Array error = ApplyOperator(builder, "-", {estimate, result});
  const Array fits = ApplyOperator(
      builder, "<",
      {MapIn(builder, DType::kFloat64, Op::kAbs, {error}), WeakFloat(builder, 0x1p62)});
  result.node = builder.Check(result.node, fits.node, estimate.node,
                              "the integer {} overflows 64 bits; make an operand a float");
  return result;
}

Array Arithmetic(GraphBuilder& builder, Op op, Arrays operands) {
  if (CommonType(operands) == DType::kBool && !AllWeak(operands)) {
    if (op == Op::kSubtract) Refuse("'-' does not work on bools; use '^', or cast them");
    return MapIn(builder, DType::kBool, op == Op::kAdd ? Op::kOr : Op::kAnd, operands);
  }
  const DType dtype = NumericType(operands);
  auto plain = [&] { return MapIn(builder, dtype, op, operands); };
  if (!AllWeak(operands) || IsFloat(dtype)) return plain();
  return WeakIntegerArithmetic(builder, op, operands, plain);
}

NodeId PowerByMultiplying(GraphBuilder& builder, NodeId base, uint64_t exponent) {
  const DType dtype = builder[base].dtype;
  if (exponent == 0) {
    const Dims shape = builder[base].shape;
    return builder.BroadcastTo(builder.Constant(Literal::Integer(dtype, 1)), shape);
  }
  if (exponent == 1) return base;
  const NodeId root = PowerByMultiplying(builder, base, exponent / 2);
  const NodeId square = builder.Map(Op::kMultiply, dtype, {root, root});
  return exponent % 2 == 0 ? square : builder.Map(Op::kMultiply, dtype, {square, base});
}

Array PowerIn(GraphBuilder& builder, DType dtype, Arrays operands) {
  const NodeId base = Coerce(builder, operands[0], dtype);
  const NodeId exponent = Coerce(builder, operands[1], dtype);
  const DType compute = ComputeType(dtype);
  const std::optional<Literal> known = builder.ConstantOf(exponent);
  const double value = known ? known->AsDouble() : std::nan("");
  NodeId power;
  // Past the fourth power, the roundings of repeated multiplication exceed the promised error.
  if (value >= 0 && (!IsFloat(dtype) || (value <= 4 && value == std::floor(value)))) {
    power = PowerByMultiplying(builder, base, IsFloat(dtype) ? known->AsInteger() : known->bits);
  } else if (value == 0.5) {
    power = builder.Map(Op::kSqrt, compute, {base});
  } else if (value == -1 && IsFloat(dtype)) {
    power =
        builder.Map(Op::kDivide, compute, {builder.Constant(Literal::Integer(compute, 1)), base});
  } else {
    power = builder.Map(Op::kPower, compute, {base, exponent});
  }
  if (IsSignedInteger(dtype)) {
    const NodeId zero = builder.Constant(Literal::Integer(dtype, 0));
    power = builder.Check(power, builder.Map(Op::kLessEqual, DType::kBool, {zero, exponent}),
                          exponent, "an integer cannot be raised to the negative power {}");
  }
  return MakeArray(builder, power, dtype, AllWeak(operands));
}

Array Power(GraphBuilder& builder, Op op, Arrays operands) {
  const DType dtype = NumericType(operands);
  auto plain = [&] { return PowerIn(builder, dtype, operands); };
  if (!AllWeak(operands) || IsFloat(dtype)) return plain();
  if (const auto known = builder.ConstantOf(operands[1].node); known && known->AsDouble() < 0) {
    return PowerIn(builder, DType::kFloat64, operands);
  }
  return WeakIntegerArithmetic(builder, op, operands, plain);
}

Array Divide(GraphBuilder& builder, Op op, Arrays operands) {
  return MapIn(builder, Floating(CommonType(operands)), op, operands);
}

Array Numeric(GraphBuilder& builder, Op op, Arrays operands) {
  return MapIn(builder, NumericType(operands), op, operands);
}

Array Bitwise(GraphBuilder& builder, Op op, Arrays operands) {
  const DType dtype = CommonType(operands);
  if (IsFloat(dtype)) {
    Refuse("bitwise operators need integers or bools, not {}{}", DTypeName(dtype),
           op == Op::kAnd || op == Op::kOr ? "; put comparisons in parentheses" : "");
  }
  if (op == Op::kShiftLeft && AllWeak(operands)) {
    const Array scale = Power(builder, Op::kPower, {WeakInteger(builder, 2), operands[1]});
    if (IsFloat(scale.dtype)) Refuse("a number cannot be shifted by a negative count");
    return Arithmetic(builder, Op::kMultiply, {operands[0], scale});
  }
  const bool shifts = op == Op::kShiftLeft || op == Op::kShiftRight;
  return shifts ? Numeric(builder, op, operands) : MapIn(builder, dtype, op, operands);
}

// The dtype that holds an operand of a comparison exactly, if `wanted` may not.
DType ComparedType(const Array& array, DType wanted) {
  if (!array.weak || !IsInteger(array.dtype)) return array.dtype;
  if (!array.integer) return array.dtype;
  const bool fits = Literal::Integer(wanted, static_cast<int64_t>(*array.integer)).AsDouble() ==
                    static_cast<double>(*array.integer);
  if (fits) return wanted;
  return *array.integer < 0 ? DType::kInt64 : DType::kUInt64;
}

// Integers compare by their values, even where no dtype holds both.
Array Compare(GraphBuilder& builder, Op op, Arrays operands) {
  const Array& a = operands[0];
  const Array& b = operands[1];
  DType dtype = CommonType(operands);
  const bool integers = !IsFloat(a.dtype) && !IsFloat(b.dtype);
  if (integers && IsInteger(dtype)) dtype = Promote(ComparedType(a, dtype), ComparedType(b, dtype));
  if (dtype == DType::kBool) dtype = DType::kUInt8;
  NodeId result =
      builder.Map(op, DType::kBool, {Coerce(builder, a, dtype), Coerce(builder, b, dtype)});
  if (integers && IsFloat(dtype)) {
    // One is signed and the other uint64. Their floats tell them apart unless they are very near.
    const NodeId near = builder.Map(Op::kEqual, DType::kBool,
                                    {Coerce(builder, a, dtype), Coerce(builder, b, dtype)});
    auto bits = [&](const Array& array) {
      return array.integer
                 ? builder.Constant({DType::kUInt64, static_cast<uint64_t>(*array.integer)})
                 : builder.Cast(array.node, DType::kUInt64);
    };
    result = builder.Map(Op::kSelect, DType::kBool,
                         {near, builder.Map(op, DType::kBool, {bits(a), bits(b)}), result});
  }
  return MakeArray(builder, result, DType::kBool, AllWeak(operands));
}

Array CompareSwapped(GraphBuilder& builder, Op op, Arrays operands) {
  return Compare(builder, op, {operands[1], operands[0]});
}

Array ApplyPrefix(GraphBuilder& builder, std::string_view symbol, const Array& operand) {
  const bool is_bool = operand.dtype == DType::kBool;
  if (symbol == "~") {
    const Literal ones = Literal::Integer(ComputeType(operand.dtype), -1);
    return Bitwise(
        builder, Op::kXor,
        {operand, MakeArray(builder, builder.Constant(ones), operand.dtype, operand.weak)});
  }
  if (is_bool && !operand.weak) Refuse("'{}' does not work on bools; use '~', or cast", symbol);
  if (operand.weak && !IsFloat(operand.dtype)) {
    return ApplyOperator(builder, symbol, {WeakInteger(builder, 0), operand});
  }
  return symbol == "+" ? operand : MapIn(builder, operand.dtype, Op::kNegate, {operand});
}

struct InfixRow {
  std::string_view symbol;
  Array (*apply)(GraphBuilder&, Op, Arrays);
  Op op;
};

constexpr InfixRow kInfix[] = {
    {"+", Arithmetic, Op::kAdd},       {"-", Arithmetic, Op::kSubtract},
    {"*", Arithmetic, Op::kMultiply},  {"/", Divide, Op::kDivide},
    {"//", Numeric, Op::kFloorDivide}, {"%", Numeric, Op::kModulo},
    {"**", Power, Op::kPower},         {"&", Bitwise, Op::kAnd},
    {"|", Bitwise, Op::kOr},           {"^", Bitwise, Op::kXor},
    {"<<", Bitwise, Op::kShiftLeft},   {">>", Bitwise, Op::kShiftRight},
    {"<", Compare, Op::kLess},         {"<=", Compare, Op::kLessEqual},
    {">", CompareSwapped, Op::kLess},  {">=", CompareSwapped, Op::kLessEqual},
    {"==", Compare, Op::kEqual},       {"!=", Compare, Op::kNotEqual},
};

}  // namespace

Array ApplyOperator(GraphBuilder& builder, std::string_view symbol, Arrays operands) {
  if (operands.size() == 1) return ApplyPrefix(builder, symbol, operands[0]);
  if (symbol == "@") return MatrixProduct(builder, operands[0], operands[1]);
  for (const InfixRow& row : kInfix) {
    if (row.symbol == symbol) return row.apply(builder, row.op, operands);
  }
  Refuse("'{}' is not supported", symbol);
}

}  // namespace tensorwise::ops
