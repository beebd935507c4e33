#include "tensorwise/tests/random/hostile_data.h"

#include <cmath>
#include <limits>

namespace tensorwise {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNotFinite[] = {std::numeric_limits<double>::quiet_NaN(), kInf, -kInf};
// Ties, the ends of each float's range and of each integer's, and where floats stop being exact.
constexpr double kOddFloats[] = {0.0,    0.5,      2.5,    0.1,      1 - 0x1p-24, 5e-324,
                                 1e-310, 0x1p-149, 1e-40,  0x1p-126, 6e-8,        127.5,
                                 255.5,  65504,    0x1p24, 0x1p31,   0x1p32,      0x1p53,
                                 0x1p63, 0x1p64,   1e30,   3.4e38,   1.7e308,     0x1p23 + 1};
constexpr int64_t kOddIntegers[] = {7,  8,   31,  32,    63,         64,
                                    65, 127, 255, 65535, 0x100'0001, 0x20'0000'0000'0001};

template <typename T, size_t kSize>
T AnyOf(std::mt19937_64& random, const T (&choices)[kSize]) {
  return choices[random() % kSize];
}

ops::Literal DrawElement(std::mt19937_64& random, DType dtype, Values values) {
  using ops::Literal;
  const int64_t small = Draw(random, IsFloat(dtype) || IsSignedInteger(dtype) ? -4 : 0, 4);
  const bool odd = values == Values::kMostlyOdd ? random() % 4 != 0 : random() % 16 == 0;
  if (dtype == DType::kBool) return Literal::Integer(dtype, small > 2);
  if (IsInteger(dtype)) {
    if (values < Values::kSometimesOdd || !odd) return Literal::Integer(dtype, small);
    const int64_t sign = small < 0 ? -1 : 1;
    return AnyOf(random, {Literal::Lowest(dtype), Literal::Highest(dtype),
                          Literal::Integer(dtype, sign * AnyOf(random, kOddIntegers)),
                          Literal::Integer(dtype, static_cast<int64_t>(random()))});
  }
  auto value = static_cast<double>(small);
  if (odd && values != Values::kSmall) {
    value = values == Values::kSmallOrNaN || random() % 4 == 0
                ? AnyOf(random, kNotFinite)
                : std::copysign(AnyOf(random, kOddFloats), value);
  } else if (values >= Values::kSometimesOdd) {
    value *= AnyOf(random, {1.0, 0.25, 0.3});
  }
  return Literal::Float(dtype, value);
}

}  // namespace

ops::Input Parameter::Type() const {
  Shape extents;
  for (const char axis : shape) {
    const int64_t fixed = axis == 'c' ? 12 : axis == 'w' ? 37 : axis - '0';
    extents.push_back(axis == 'n' || axis == 'm' ? kRagged : fixed);
  }
  return {name, nested ? ops::InputKind::kNested : ops::InputKind::kTensor, dtype, extents};
}

Named MakeHostileBatch(std::mt19937_64& random, const std::vector<Parameter>& parameters,
                       const Ints& n, const Ints& m) {
  Named named;
  for (const Parameter& parameter : parameters) {
    auto fill = [&](const Shape& shape) {
      Tensor tensor =
          GuardedZeros(parameter.dtype, shape, AnyOf(random, {Guard::kAfter, Guard::kBefore}));
      for (int64_t i = 0; i < tensor.size(); ++i) {
        DrawElement(random, parameter.dtype, parameter.values).Store(tensor.mutable_data(), i);
      }
      return tensor;
    };
    const Shape shape = parameter.Type().shape;
    if (!parameter.nested) {
      named.emplace(parameter.name, fill(shape));
      continue;
    }
    // Members that are cut off in front leave offsets that do not start at 0.
    const int64_t cut = AnyOf(random, {0, 0, 1});
    const int64_t members = std::ssize(n) + cut;
    NestedTensor::Axes axes;
    for (const char axis : parameter.shape) {
      if (axis != 'n' && axis != 'm') continue;
      Ints lengths = axis == 'n' ? n : m;
      lengths.insert(lengths.begin(), cut, 3);
      axes.push_back(Axis(lengths));
    }
    const int64_t size =
        Must(NestedTensor::Allocate(parameter.dtype, members, shape, axes)).values().size();
    const NestedTensor whole = Must(NestedTensor::Create(fill({size}), members, shape, axes));
    named.emplace(parameter.name, Must(whole.Range(cut, members)));
  }
  return named;
}

}  // namespace tensorwise
