// The table of operations. A new function is a row here, its definition in evaluate.cc and its
// expansion.
#include "tensorwise/ops/scalar/op.h"

#include <cstddef>
#include <iterator>
#include <variant>

#include "tensorwise/nested/status.h"
#include "tensorwise/ops/scalar/expansions.h"

namespace tensorwise::ops {
namespace {

using Unary = Scalar (*)(Scalar);
using Binary = Scalar (*)(Scalar, Scalar);
using ToDType = Scalar (*)(Scalar, DType);

struct Row {
  Op op;
  std::string_view name;
  // For float32, or else int32, on a target with every feature.
  int cost = 1;
  // None for a primitive.
  std::variant<std::monostate, Unary, Binary, ToDType> expansion;
};

constexpr Row kRows[] = {
    {Op::kAdd, "add"},
    {Op::kSubtract, "subtract"},
    {Op::kMultiply, "multiply"},
    {Op::kNegate, "negate"},
    {Op::kDivide, "divide", 6},
    {Op::kFloatAbs, "float_abs"},
    {Op::kSqrt, "sqrt", 6},
    {Op::kFloor, "floor"},
    {Op::kCeil, "ceil"},
    {Op::kTrunc, "trunc"},
    {Op::kRound, "round"},
    {Op::kMulAdd, "mul_add"},
    {Op::kScale, "scale"},
    {Op::kLess, "less"},
    {Op::kLessEqual, "less_equal"},
    {Op::kEqual, "equal"},
    {Op::kNotEqual, "not_equal"},
    {Op::kAnd, "and"},
    {Op::kOr, "or"},
    {Op::kXor, "xor"},
    {Op::kShiftLeftInRange, "shift_left_in_range"},
    {Op::kShiftRightInRange, "shift_right_in_range"},
    {Op::kPopCount, "pop_count"},
    {Op::kSelect, "select"},
    {Op::kConvert, "convert"},
    {Op::kBitcast, "bitcast"},
    {Op::kCast, "cast", 1, scalar::Cast},
    {Op::kAbs, "abs", 1, scalar::Abs},
    {Op::kMinimum, "minimum", 3, scalar::Minimum},
    {Op::kMaximum, "maximum", 3, scalar::Maximum},
    {Op::kFloorDivide, "floor_divide", 24, scalar::FloorDivide},
    {Op::kModulo, "modulo", 24, scalar::Modulo},
    {Op::kPower, "power", 70, scalar::Power},
    {Op::kShiftLeft, "shift_left", 3, scalar::ShiftLeft},
    {Op::kShiftRight, "shift_right", 2, scalar::ShiftRight},
    {Op::kDotBits, "dot_bits", 6, scalar::DotBits},
    {Op::kCopySign, "copysign", 3, scalar::CopySign},
    {Op::kCbrt, "cbrt", 35, scalar::Cbrt},
    {Op::kExp, "exp", 12, scalar::Exp},
    {Op::kExp2, "exp2", 11, scalar::Exp2},
    {Op::kExpm1, "expm1", 19, scalar::Expm1},
    {Op::kLog, "log", 27, scalar::Log},
    {Op::kLog2, "log2", 27, scalar::Log2},
    {Op::kLog10, "log10", 29, scalar::Log10},
    {Op::kLog1p, "log1p", 32, scalar::Log1p},
    {Op::kSin, "sin", 18, scalar::Sin},
    {Op::kCos, "cos", 18, scalar::Cos},
    {Op::kTan, "tan", 24, scalar::Tan},
    {Op::kArcsin, "arcsin", 17, scalar::Arcsin},
    {Op::kArccos, "arccos", 22, scalar::Arccos},
    {Op::kArctan, "arctan", 18, scalar::Arctan},
    {Op::kArctan2, "arctan2", 28, scalar::Arctan2},
    {Op::kSinh, "sinh", 25, scalar::Sinh},
    {Op::kCosh, "cosh", 23, scalar::Cosh},
    {Op::kTanh, "tanh", 20, scalar::Tanh},
    {Op::kArcsinh, "arcsinh", 42, scalar::Arcsinh},
    {Op::kHypot, "hypot", 20, scalar::Hypot},
    {Op::kLogAddExp, "logaddexp", 45, scalar::LogAddExp},
    {Op::kErf, "erf", 26, scalar::Erf},
    {Op::kSigmoid, "sigmoid", 18, scalar::Sigmoid},
    {Op::kGelu, "gelu", 23, scalar::Gelu},
};

consteval bool RowsFollowTheEnum() {
  for (size_t i = 0; i < std::size(kRows); ++i) {
    if (static_cast<size_t>(kRows[i].op) != i) return false;
  }
  return true;
}
static_assert(RowsFollowTheEnum());

const Row& RowOf(Op op) {
  TW_CHECK(static_cast<size_t>(op) < std::size(kRows));
  return kRows[static_cast<size_t>(op)];
}

}  // namespace

std::string_view OpName(Op op) { return RowOf(op).name; }

int OpCost(Op op) { return RowOf(op).cost; }

Scalar Expand(Op op, DType result, absl::Span<const Scalar> operands) {
  const auto& expansion = RowOf(op).expansion;
  TW_CHECK(!operands.empty());
  if (const auto* unary = std::get_if<Unary>(&expansion)) return (*unary)(operands[0]);
  if (const auto* cast = std::get_if<ToDType>(&expansion)) return (*cast)(operands[0], result);
  if (const auto* binary = std::get_if<Binary>(&expansion)) {
    TW_CHECK(operands.size() == 2);
    return (*binary)(operands[0], operands[1]);
  }
  return operands[0].builder->Primitive(op, result, operands);
}

}  // namespace tensorwise::ops
