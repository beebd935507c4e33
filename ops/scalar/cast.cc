// Casts. The 16-bit floats go to and from everything else by way of float32.
#include <cstdint>

#include "tensorwise/ops/scalar/arithmetic.h"
#include "tensorwise/ops/scalar/expansions.h"

namespace tensorwise::ops::scalar {
namespace {

// How float16's fields lie against float32's.
constexpr int kFloat16Shift = 23 - 10;
constexpr uint32_t kFloat16Rebias = (127 - 15) << 23;
constexpr uint32_t kFloat16Infinity = 0x7c00;

Scalar FromBFloat16(Scalar x) {
  return Bitcast(Convert(Bits(x), DType::kUInt32) << 16, DType::kFloat32);
}

Scalar FromFloat16(Scalar x) {
  if (x.builder->features().half_conversion) return Convert(x, DType::kFloat32);
  const Scalar bits = Convert(Bits(x), DType::kInt32);
  const Scalar magnitude = bits & 0x7fff;
  const Scalar finite = (magnitude << kFloat16Shift) + kFloat16Rebias;
  const Scalar normal = Select(magnitude < kFloat16Infinity, finite, finite + kFloat16Rebias);
  const Scalar subnormal = Convert(magnitude, DType::kFloat32) * 0x1p-24;
  const Scalar positive = Select(magnitude < 0x400, subnormal, Bitcast(normal, DType::kFloat32));
  return FlipSign(positive, Bits((bits & 0x8000) << 16));
}

// bits / 2^count, to nearest and ties to even.
Scalar ShiftRightRounding(Scalar bits, int count) {
  const Scalar odd = (bits >> count) & 1;
  return (bits + ((1 << (count - 1)) - 1) + odd) >> count;
}

Scalar ToBFloat16(Scalar x) {
  const Scalar bits = Select(IsNan(x), 0x7fc0, ShiftRightRounding(Bits(x), 16));
  return Bitcast(Convert(bits, DType::kUInt16), DType::kBFloat16);
}

Scalar ToFloat16(Scalar x) {
  if (x.builder->features().half_conversion) return Convert(x, DType::kFloat16);
  const Scalar magnitude = AtMost(FloatAbs(x), 0x1p16);  // Whose fields are those of infinity.
  const Scalar normal = ShiftRightRounding(Bits(magnitude) - kFloat16Rebias, kFloat16Shift);
  // Above 1/2, float32 has the spacing of float16's subnormals, so the addition rounds to them.
  const Scalar subnormal = Bits(magnitude + 0.5) & 0x7ff;
  const Scalar positive = Select(IsNan(x), 0x7e00, Select(magnitude < 0x1p-14, subnormal, normal));
  return Bitcast(Convert(positive | (SignBit(x) >> 16), DType::kUInt16), DType::kFloat16);
}

// A 64-bit integer with so few significant bits that float64 holds it. Any that are dropped leave
// a trace in the lowest that is kept.
Scalar FitFloat64(Scalar x) {
  constexpr int64_t kDropped = (1 << 11) - 1;
  const Scalar sticky = (x | ((x & kDropped) + kDropped)) & ~kDropped;
  return Select(Bits(Abs(x)) < (int64_t{1} << 53), x, sticky);
}

// `x` as float32, where an inexact result is the neighbour whose last bit is set. That is never a
// tie for a 16-bit float, so rounding it again gives what rounding `x` once would.
Scalar RoundToOddFloat32(Scalar x) {
  if (x.dtype == DType::kFloat32 || SizeOf(x.dtype) <= 2) return Convert(x, DType::kFloat32);
  const bool long_integer = IsInteger(x.dtype) && SizeOf(x.dtype) == 8;
  const Scalar exact = Convert(long_integer ? FitFloat64(x) : x, DType::kFloat64);
  const Scalar nearest = Convert(exact, DType::kFloat32);
  const Scalar widened = Convert(nearest, DType::kFloat64);
  const Scalar bits = Bits(nearest);
  const Scalar truncated = Select(FloatAbs(widened) > FloatAbs(exact), bits - 1, bits);
  return Bitcast(Select(widened != exact, truncated | 1, truncated), DType::kFloat32);
}

Scalar Saturate(Scalar x, DType dtype) {
  const Literal highest = Literal::Highest(dtype);
  const Scalar low = Like(x, Literal::Lowest(dtype).AsDouble());
  const Scalar number = IsSignedInteger(dtype) ? Select(IsNan(x), 0, x) : x;
  const Scalar not_low = Select(low < number, number, low);
  if (8 * SizeOf(dtype) <= FractionBits(x)) {
    return Convert(AtMost(not_low, highest.AsDouble()), dtype);
  }
  // The highest integer is not a float: it rounds up to the first float that is too large.
  const Scalar fits = not_low < highest.AsDouble();
  const Scalar converted = Convert(not_low, dtype);
  return Select(fits, converted, x.builder->Constant(highest));
}

}  // namespace

Scalar Cast(Scalar x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (x.dtype == DType::kFloat16) return Cast(FromFloat16(x), dtype);
  if (x.dtype == DType::kBFloat16) return Cast(FromBFloat16(x), dtype);
  if (dtype == DType::kFloat16) return ToFloat16(RoundToOddFloat32(x));
  if (dtype == DType::kBFloat16) return ToBFloat16(RoundToOddFloat32(x));
  if (dtype == DType::kBool) return x != 0;
  if (IsFloat(x.dtype) && IsInteger(dtype)) return Saturate(x, dtype);
  return Convert(x, dtype);
}

}  // namespace tensorwise::ops::scalar
