// Operations on single elements: what a map computes.
//
// A primitive has a case in each back end. Every other operation has an expansion into primitives,
// which is what gets compiled, and a plain definition, against which the expansion is tested.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "tensorwise/nested/dtype.h"

namespace tensorwise::ops {

// Operands have one dtype, which is the result's too, unless a comment says otherwise. Only kCast,
// kConvert and kBitcast meet 16-bit floats. Integers wrap.
enum class Op : uint8_t {
  // Primitives.
  kAdd,  // Not bool; likewise the next four.
  kSubtract,
  kMultiply,
  kNegate,
  kDivide,    // Integers round towards zero, and must not divide by 0 or overflow.
  kFloatAbs,  // Floats; likewise the next seven.
  kSqrt,
  kFloor,
  kCeil,
  kTrunc,
  kRound,   // Ties to even.
  kMulAdd,  // a * b + c, rounded once if the target has `fused_multiply_add`, else twice.
  kScale,   // a * 2**b, rounded once, for a whole float b. Only if the target has `scale`.
  kLess,    // Comparisons give bool.
  kLessEqual,
  kEqual,
  kNotEqual,  // True if either is NaN.
  kAnd,       // Integers or bool; likewise the next two.
  kOr,
  kXor,
  kShiftLeftInRange,   // The count must be in [0, bits).
  kShiftRightInRange,  // Likewise. Arithmetic if signed.
  kPopCount,
  kSelect,   // (bool, a, b).
  kConvert,  // Never to bool. A float must fit the integer that it goes to. Of the 16-bit floats,
             // only float16 to and from float32, and only if the target has `half_conversion`.
  kBitcast,  // Between dtypes of one size, neither bool.

  // With NumPy's meaning.
  kCast,  // Any dtype to any. Floats saturate on the way to integers, and NaN gives 0.
  kAbs,
  kMinimum,  // Any dtype. NaN propagates, and the first of equal operands wins.
  kMaximum,
  kFloorDivide,  // Integers or floats; likewise the next two. Integers give 0 for a zero divisor.
  kModulo,
  kPower,  // A negative integer exponent gives any value: the caller checks for it.
  kShiftLeft,
  kShiftRight,
  kDotBits,  // The int32 dot product of 32 values that are -1, 0 or 1 with 32 that are -1 or 1. The
             // uint64 has bits for those that are -1, and above them for those that are not 0. The
             // uint32 has bits for those that are -1.
  kCopySign,  // Floats, from here on.
  kCbrt,
  kExp,
  kExp2,
  kExpm1,
  kLog,
  kLog2,
  kLog10,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kArcsin,
  kArccos,
  kArctan,
  kArctan2,
  kSinh,
  kCosh,
  kTanh,
  kArcsinh,
  kHypot,
  kLogAddExp,
  kErf,
  kSigmoid,
  kGelu,
};

// One element. `bits` holds it as memory would, with zeros above.
struct Literal {
  DType dtype = DType::kBool;
  uint64_t bits = 0;

  // `value` cast to `dtype`, as kCast would.
  static Literal Float(DType dtype, double value);
  static Literal Integer(DType dtype, int64_t value);
  // The least and greatest values, which for floats are infinite.
  static Literal Lowest(DType dtype);
  static Literal Highest(DType dtype);
  static Literal Load(DType dtype, const void* elements, int64_t index);
  void Store(void* elements, int64_t index) const;

  // Cast to float64 and to int64.
  double AsDouble() const;
  int64_t AsInteger() const;
  // In digits that read back exactly.
  std::string ToString() const;

  friend bool operator==(const Literal&, const Literal&) = default;
};

// What a target does in one instruction.
struct ScalarFeatures {
  bool fused_multiply_add = false;
  bool scale = false;
  bool half_conversion = false;
  // Whether leaving lanes out of an operation costs nothing.
  bool masking = false;
  // For vectors: counting each lane's bits, and looking each byte up in a table of 16.
  bool vector_popcount = false;
  bool byte_lookup = false;
};

class ScalarBuilder;

// One element in the code that a ScalarBuilder is building.
struct Scalar {
  ScalarBuilder* builder = nullptr;
  int32_t id = -1;
  DType dtype = DType::kBool;
};

// Receives the primitives of an expansion. Primitives must be harmless on any operands, but for
// integer kDivide: where a requirement above is broken the result is merely some value, so an
// expansion may compute it and then select another.
class ScalarBuilder {
 public:
  virtual ~ScalarBuilder() = default;
  virtual ScalarFeatures features() const = 0;
  virtual Scalar Constant(Literal value) = 0;
  virtual Scalar Primitive(Op op, DType result, absl::Span<const Scalar> operands) = 0;
  // `usual`, except where `when` holds: there the target's maths library computes `op`, an element
  // at a time. For operands too rare to deserve vector code, such as the sine of 1e30.
  virtual Scalar Rarely(Scalar when, Op op, absl::Span<const Scalar> operands, Scalar usual) = 0;
};

std::string_view OpName(Op op);

// About how many primitives the operation takes.
int OpCost(Op op);

// The plain definition, with libm. kMulAdd rounds once.
Literal Evaluate(Op op, DType result, absl::Span<const Literal> operands);

// Builds `op`, primitive or not, from primitives, with the operands' builder.
Scalar Expand(Op op, DType result, absl::Span<const Scalar> operands);

}  // namespace tensorwise::ops
