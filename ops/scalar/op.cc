// The table of operations. CONTRIBUTING.md says how to add one.
#include "tensorwise/ops/scalar/op.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <numbers>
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
  // Of a maths function. evaluate.cc has the others'.
  std::variant<std::monostate, double (*)(double), double (*)(double, double)> definition;
};

constexpr Row Maths(Op op, std::string_view name, int cost, Unary expansion,
                    double (*definition)(double)) {
  return {op, name, cost, expansion, definition};
}

constexpr Row Maths(Op op, std::string_view name, int cost, Binary expansion,
                    double (*definition)(double, double)) {
  return {op, name, cost, expansion, definition};
}

double PlainLogAddExp(double a, double b) {
  if (a == b) return a + std::numbers::ln2;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

double PlainSigmoid(double a) {
  const double small = std::exp(-std::abs(a));
  return (a < 0 ? small : 1) / (1 + small);
}

double PlainGelu(double a) { return a * (std::erfc(-a / std::numbers::sqrt2) / 2); }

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
    Maths(Op::kPower, "power", 70, scalar::Power, std::pow),
    {Op::kShiftLeft, "shift_left", 3, scalar::ShiftLeft},
    {Op::kShiftRight, "shift_right", 2, scalar::ShiftRight},
    {Op::kDotBits, "dot_bits", 6, scalar::DotBits},
    {Op::kCopySign, "copysign", 3, scalar::CopySign},
    Maths(Op::kCbrt, "cbrt", 35, scalar::Cbrt, std::cbrt),
    Maths(Op::kExp, "exp", 12, scalar::Exp, std::exp),
    Maths(Op::kExp2, "exp2", 11, scalar::Exp2, std::exp2),
    Maths(Op::kExpm1, "expm1", 19, scalar::Expm1, std::expm1),
    Maths(Op::kLog, "log", 27, scalar::Log, std::log),
    Maths(Op::kLog2, "log2", 27, scalar::Log2, std::log2),
    Maths(Op::kLog10, "log10", 29, scalar::Log10, std::log10),
    Maths(Op::kLog1p, "log1p", 32, scalar::Log1p, std::log1p),
    Maths(Op::kSin, "sin", 18, scalar::Sin, std::sin),
    Maths(Op::kCos, "cos", 18, scalar::Cos, std::cos),
    Maths(Op::kTan, "tan", 24, scalar::Tan, std::tan),
    Maths(Op::kArcsin, "arcsin", 17, scalar::Arcsin, std::asin),
    Maths(Op::kArccos, "arccos", 22, scalar::Arccos, std::acos),
    Maths(Op::kArctan, "arctan", 18, scalar::Arctan, std::atan),
    Maths(Op::kArctan2, "arctan2", 28, scalar::Arctan2, std::atan2),
    Maths(Op::kSinh, "sinh", 25, scalar::Sinh, std::sinh),
    Maths(Op::kCosh, "cosh", 23, scalar::Cosh, std::cosh),
    Maths(Op::kTanh, "tanh", 20, scalar::Tanh, std::tanh),
    Maths(Op::kArcsinh, "arcsinh", 42, scalar::Arcsinh, std::asinh),
    Maths(Op::kHypot, "hypot", 20, scalar::Hypot, std::hypot),
    Maths(Op::kLogAddExp, "logaddexp", 45, scalar::LogAddExp, PlainLogAddExp),
    Maths(Op::kErf, "erf", 26, scalar::Erf, std::erf),
    Maths(Op::kSigmoid, "sigmoid", 18, scalar::Sigmoid, PlainSigmoid),
    Maths(Op::kGelu, "gelu", 23, scalar::Gelu, PlainGelu),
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

double scalar::ByMathsLibrary(Op op, double a, double b) {
  const auto& definition = RowOf(op).definition;
  if (const auto* unary = std::get_if<double (*)(double)>(&definition)) return (*unary)(a);
  const auto* binary = std::get_if<double (*)(double, double)>(&definition);
  TW_CHECK(binary != nullptr);
  return (*binary)(a, b);
}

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
