#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string>

#include "fmt/format.h"
#include "tensorwise/ops/scalar/element.h"
#include "tensorwise/ops/scalar/op.h"

namespace tensorwise::ops {
namespace {

using scalar::ElementOf;
using scalar::LiteralOf;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Literal Cast(Literal value, DType dtype) { return Evaluate(Op::kCast, dtype, {value}); }

}  // namespace

Literal Literal::Float(DType dtype, double value) { return Cast(LiteralOf(value), dtype); }

Literal Literal::Integer(DType dtype, int64_t value) { return Cast(LiteralOf(value), dtype); }

Literal Literal::Lowest(DType dtype) {
  return Float(dtype, dtype == DType::kBool ? 0 : -kInfinity);
}

Literal Literal::Highest(DType dtype) { return Float(dtype, kInfinity); }

Literal Literal::Load(DType dtype, const void* elements, int64_t index) {
  Literal result{dtype, 0};
  std::memcpy(&result.bits, static_cast<const std::byte*>(elements) + index * SizeOf(dtype),
              SizeOf(dtype));
  return result;
}

void Literal::Store(void* elements, int64_t index) const {
  std::memcpy(static_cast<std::byte*>(elements) + index * SizeOf(dtype), &bits, SizeOf(dtype));
}

double Literal::AsDouble() const { return ElementOf<double>(Cast(*this, DType::kFloat64)); }

int64_t Literal::AsInteger() const { return ElementOf<int64_t>(Cast(*this, DType::kInt64)); }

std::string Literal::ToString() const {
  if (dtype == DType::kBool) return bits != 0 ? "True" : "False";
  if (IsUnsigned(dtype)) return fmt::to_string(bits);
  if (IsSignedInteger(dtype)) return fmt::to_string(AsInteger());
  if (dtype == DType::kFloat64) return fmt::to_string(AsDouble());
  return fmt::to_string(static_cast<float>(AsDouble()));
}

}  // namespace tensorwise::ops
