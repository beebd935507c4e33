// The plain definition of every operation; a maths function's is in its row of op.cc. They share
// nothing with the expansions, so they can judge them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tensorwise/nested/status.h"
#include "tensorwise/ops/scalar/element.h"
#include "tensorwise/ops/scalar/expansions.h"
#include "tensorwise/ops/scalar/op.h"

namespace tensorwise::ops {
namespace {

using scalar::ElementOf;
using scalar::LiteralOf;

// Rounds to whichever neighbour has its last bit set, after which rounding to a much shorter float
// gives what rounding `value` would.
template <std::integral T>
double RoundToOdd(T value) {
  const bool negative = value < T{};
  const uint64_t magnitude = negative ? -static_cast<uint64_t>(value) : value;
  const int excess = std::max(0, 64 - std::countl_zero(magnitude) - 53);
  uint64_t kept = magnitude >> excess;
  if (kept << excess != magnitude) kept |= 1;
  return std::ldexp(static_cast<double>(kept), excess) * (negative ? -1 : 1);
}

template <typename To, typename From>
To Cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return Cast<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To> && std::integral<From>) {
    return To::From(RoundToOdd(value));
  } else if constexpr (std::is_class_v<To>) {
    return To::From(value);
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

uint64_t WrappingPower(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

// Works on 64 bits, of which the caller keeps the low `width`. T is int64_t or uint64_t.
template <std::integral T>
uint64_t OnIntegers(Op op, int width, T a, T b) {
  const uint64_t x = a;
  const uint64_t y = b;
  const bool in_range = y < static_cast<uint64_t>(width);
  const bool by_minus_one = std::is_signed_v<T> && y == ~uint64_t{0};
  const auto quotient = [&]() -> uint64_t { return b == 0 ? 0 : by_minus_one ? -x : a / b; };
  const auto remainder = [&]() -> uint64_t { return b == 0 || by_minus_one ? 0 : a % b; };
  const auto rounded_up = [&] { return remainder() != 0 && (a < T{}) != (b < T{}); };
  // clang-format off
  switch (op) {
    case Op::kAdd: return x + y;
    case Op::kSubtract: return x - y;
    case Op::kMultiply: return x * y;
    case Op::kNegate: return -x;
    case Op::kDivide: return quotient();
    case Op::kAnd: return x & y;
    case Op::kOr: return x | y;
    case Op::kXor: return x ^ y;
    case Op::kPopCount: return std::popcount(x << (64 - width));
    case Op::kAbs: return a < T{} ? -x : x;
    case Op::kFloorDivide: return quotient() - (rounded_up() ? 1 : 0);
    case Op::kModulo: return remainder() + (rounded_up() ? y : 0);
    case Op::kPower: return WrappingPower(x, y);
    case Op::kShiftLeftInRange:
    case Op::kShiftLeft: return in_range ? x << y : 0;
    case Op::kShiftRightInRange:
    case Op::kShiftRight: return in_range ? a >> y : a >> 63 >> 1;
    default: TW_UNREACHABLE();
  }
  // clang-format on
}

int32_t DotOfBits(uint64_t a, uint64_t b) {
  auto value = [](uint64_t signs) { return (signs & 1) != 0 ? -1 : 1; };
  int32_t sum = 0;
  for (int k = 0; k < 32; ++k) sum += (a >> (32 + k) & 1) != 0 ? value(a >> k) * value(b >> k) : 0;
  return sum;
}

template <std::floating_point T>
T Modulo(T a, T b) {
  const T remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(T{0}, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// The quotient that goes with Modulo, which floor(a / b) is not: 1 // 0.1 is 9.
template <std::floating_point T>
T FloorDivide(T a, T b) {
  if (b == 0) return a / b;
  const T remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  const T nearly_whole = (a - remainder) / b - (rounded_up ? 1 : 0);
  if (nearly_whole == 0) return std::copysign(T{0}, a / b);
  const T below = std::floor(nearly_whole);
  return nearly_whole - below > T{0.5} ? below + 1 : below;
}

double Scale(double a, double exponent) {
  if (std::isnan(exponent)) return exponent;
  return std::ldexp(a, static_cast<int>(std::clamp(exponent, -4096.0, 4096.0)));
}

template <std::floating_point T>
T OnFloats(Op op, T a, T b, T c) {
  // clang-format off
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kNegate: return -a;
    case Op::kDivide: return a / b;
    case Op::kFloatAbs:
    case Op::kAbs: return std::abs(a);
    case Op::kSqrt: return std::sqrt(a);
    case Op::kFloor: return std::floor(a);
    case Op::kCeil: return std::ceil(a);
    case Op::kTrunc: return std::trunc(a);
    case Op::kRound: return std::nearbyint(a);
    case Op::kMulAdd: return std::fma(a, b, c);
    case Op::kFloorDivide: return FloorDivide(a, b);
    case Op::kModulo: return Modulo(a, b);
    case Op::kCopySign: return std::copysign(a, b);
    case Op::kScale: return static_cast<T>(Scale(a, b));
    default: return static_cast<T>(scalar::ByMathsLibrary(op, a, b));
  }
  // clang-format on
}

template <typename T>
Literal OnElements(Op op, absl::Span<const Literal> operands) {
  const T a = ElementOf<T>(operands[0]);
  const T b = operands.size() > 1 ? ElementOf<T>(operands[1]) : T{};
  // clang-format off
  switch (op) {
    case Op::kLess: return LiteralOf(a < b);
    case Op::kLessEqual: return LiteralOf(a <= b);
    case Op::kEqual: return LiteralOf(a == b);
    case Op::kNotEqual: return LiteralOf(a != b);
    case Op::kMinimum: return LiteralOf(b < a || std::isnan(b) ? b : a);
    case Op::kMaximum: return LiteralOf(b > a || std::isnan(b) ? b : a);
    default: break;
  }
  // clang-format on
  if constexpr (std::floating_point<T>) {
    return LiteralOf(OnFloats(op, a, b, operands.size() > 2 ? ElementOf<T>(operands[2]) : T{}));
  } else {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return LiteralOf(static_cast<T>(OnIntegers<Wide>(op, 8 * sizeof(T), a, b)));
  }
}

}  // namespace

Literal Evaluate(Op op, DType result, absl::Span<const Literal> operands) {
  if (op == Op::kSelect) return operands[operands[0].bits != 0 ? 1 : 2];
  if (op == Op::kBitcast) return {result, operands[0].bits};
  if (op == Op::kDotBits) return LiteralOf(DotOfBits(operands[0].bits, operands[1].bits));
  return VisitDType(operands[0].dtype, [&]<typename T>(T) -> Literal {
    if (op == Op::kCast || op == Op::kConvert) {
      const T value = ElementOf<T>(operands[0]);
      return VisitDType(result, [&]<typename To>(To) { return LiteralOf(Cast<To>(value)); });
    }
    if constexpr (std::is_class_v<T>) {
      TW_UNREACHABLE();
    } else {
      return OnElements<T>(op, operands);
    }
  });
}

}  // namespace tensorwise::ops
