// Operations that have one right answer: signs, extremes, shifts and division with a remainder.
#include <algorithm>
#include <cmath>

#include "tensorwise/ops/scalar/arithmetic.h"
#include "tensorwise/ops/scalar/expansions.h"

namespace tensorwise::ops::scalar {
namespace {

int Width(Scalar x) { return 8 * SizeOf(x.dtype); }

// Selecting on this, rather than on IsNan, lets AVX-512 mask the instruction before.
Scalar IsNumber(Scalar x) { return Compare(Op::kEqual, x, x); }

struct Division {
  Scalar quotient;
  Scalar remainder;
};

// Rounds down. The divisors that can trap, 0 and -1, are replaced by 1: that leaves the remainder
// right, and their quotients are a * b.
Division DivideIntegers(Scalar a, Scalar b) {
  const Scalar traps = IsSignedInteger(a.dtype) ? Bits(b + 1) < 2 : b == 0;
  const Scalar divisor = Select(traps, 1, b);
  const Scalar truncated = a / divisor;
  const Scalar remainder = a - truncated * divisor;
  if (IsUnsigned(a.dtype)) return {Select(traps, 0, truncated), remainder};
  const Scalar rounded_up = (remainder != 0) & ((remainder ^ divisor) < 0);
  return {Select(traps, a * b, Select(rounded_up, truncated - 1, truncated)),
          Select(rounded_up, remainder + divisor, remainder)};
}

// a - quotient * b, with no rounding, for a whole quotient below ExactQuotientLimit.
Scalar ExactRemainder(Scalar a, Scalar b, Scalar quotient) {
  if (HasFusedMultiplyAdd(a)) return MulAdd(-quotient, b, a);
  if (a.dtype == DType::kFloat32) {
    const auto wide = [](Scalar x) { return Convert(x, DType::kFloat64); };
    return Convert(wide(a) - wide(quotient) * wide(b), a.dtype);
  }
  const Scalar upper = UpperHalf(b);
  return (a - quotient * upper) - quotient * (b - upper);
}

double ExactQuotientLimit(Scalar x) {
  return ByPrecision(x, 0x1p24, HasFusedMultiplyAdd(x) ? 0x1p53 : 0x1p26);
}

// |a| by |b|. The rounded ratio gives the quotient or one more, and the remainder's sign says
// which.
Division DivideMagnitudes(Scalar a, Scalar b) {
  const Scalar dividend = FloatAbs(a);
  const Scalar divisor = FloatAbs(b);
  const Scalar estimate = Trunc(dividend / divisor);
  // The select is for an infinite divisor.
  const Scalar left =
      Select(dividend < divisor, dividend, ExactRemainder(dividend, divisor, estimate));
  const Scalar too_many = left < 0;
  return {Select(too_many, estimate - 1, estimate), Select(too_many, left + divisor, left)};
}

Scalar SignsDiffer(Scalar a, Scalar b) {
  return Bitcast(Bits(a) ^ Bits(b), ByPrecision(a, DType::kInt32, DType::kInt64)) < 0;
}

// A zero divisor is common in lanes that are masked off, and needs no help.
Scalar RarelyAbove(double limit, Scalar quotient, Op op, Scalar a, Scalar b, Scalar usual) {
  return a.builder->Rarely((quotient >= limit - 1) & (b != 0), op, {a, b}, usual);
}

}  // namespace

Scalar Abs(Scalar x) {
  if (IsFloat(x.dtype)) return FloatAbs(x);
  return IsSignedInteger(x.dtype) ? Select(x < 0, -x, x) : x;
}

Scalar Minimum(Scalar a, Scalar b) {
  if (a.dtype == DType::kBool) return a & b;
  const Scalar least = AtMost(a, b);
  return IsFloat(a.dtype) ? Select(IsNumber(b), least, b) : least;
}

Scalar Maximum(Scalar a, Scalar b) {
  if (a.dtype == DType::kBool) return a | b;
  const Scalar greatest = AtLeast(a, b);
  return IsFloat(a.dtype) ? Select(IsNumber(b), greatest, b) : greatest;
}

Scalar FloorDivide(Scalar a, Scalar b) {
  if (!IsFloat(a.dtype)) return DivideIntegers(a, b).quotient;
  const auto [quotient, remainder] = DivideMagnitudes(a, b);
  const Scalar negative = -Select(remainder == 0, quotient, quotient + 1);
  // NumPy's quotient is rounded twice, so from here on it need not be the exact one.
  const double limit = std::min(ExactQuotientLimit(a), std::ldexp(1, FractionBits(a) - 2));
  return RarelyAbove(limit, quotient, Op::kFloorDivide, a, b,
                     Select(SignsDiffer(a, b), negative, quotient));
}

Scalar Modulo(Scalar a, Scalar b) {
  if (!IsFloat(a.dtype)) return DivideIntegers(a, b).remainder;
  const auto [quotient, remainder] = DivideMagnitudes(a, b);
  const Scalar wraps = SignsDiffer(a, b) & (remainder != 0);
  const Scalar magnitude = Select(wraps, FloatAbs(b) - remainder, remainder);
  return RarelyAbove(ExactQuotientLimit(a), quotient, Op::kModulo, a, b,
                     FlipSign(magnitude, SignBit(b)));
}

// As unsigned, a negative count is out of range too.
Scalar ShiftLeft(Scalar x, Scalar count) { return Select(Bits(count) < Width(x), x << count, 0); }

Scalar ShiftRight(Scalar x, Scalar count) {
  if (IsUnsigned(x.dtype)) return Select(count < Width(x), x >> count, 0);
  return x >> Bitcast(AtMost(Bits(count), Width(x) - 1), x.dtype);
}

Scalar DotBits(Scalar a, Scalar b) {
  const Scalar present = Convert(a >> 32, b.dtype);
  const Scalar differing = Apply(Op::kPopCount, {(Convert(a, b.dtype) ^ b) & present});
  return Convert(Apply(Op::kPopCount, {present}) - differing * 2, DType::kInt32);
}

Scalar CopySign(Scalar magnitude, Scalar sign) {
  return Bitcast(Bits(FloatAbs(magnitude)) | SignBit(sign), magnitude.dtype);
}

}  // namespace tensorwise::ops::scalar
