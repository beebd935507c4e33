// Expansions that must give the bits of the plain definition.
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tensorwise/ops/scalar/element.h"
#include "tensorwise/ops/scalar/op.h"
#include "tensorwise/tests/ops/scalar/accuracy.h"
#include "tensorwise/tests/ops/scalar/expansion.h"

namespace tensorwise::ops {
namespace {

using Cases = std::vector<std::vector<Literal>>;

bool IsNan(Literal x) { return std::isnan(x.AsDouble()); }
bool IsHalf(DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; }

Literal FromBits(DType dtype, uint64_t bits) {
  return dtype == DType::kBool ? Literal{dtype, bits & 1} : Literal::Load(dtype, &bits, 0);
}

void ExpectSameAsDefinition(Op op, DType result, const Cases& cases) {
  ASSERT_FALSE(cases.empty());
  std::vector<DType> dtypes;
  for (const Literal& operand : cases[0]) dtypes.push_back(operand.dtype);
  for (const ScalarFeatures features : {kEveryFeature, ScalarFeatures{}}) {
    Expansion expansion(op, result, dtypes, features);
    for (const std::vector<Literal>& operands : cases) {
      const Literal expected = Evaluate(op, result, operands);
      const Literal actual = expansion(operands);
      if (actual == expected || (IsNan(actual) && IsNan(expected))) continue;
      FAIL() << DTypeName(dtypes[0]) << " " << OpName(op) << " of " << operands[0].ToString()
             << ", " << operands.back().ToString() << " to " << DTypeName(result) << " is "
             << actual.ToString() << " and not " << expected.ToString()
             << (features.fused_multiply_add ? " with" : " without") << " the features";
    }
  }
}

template <typename T>
Cases FloatPairs() {
  const auto [x, y] = accuracy::MakeSamples<T>(true, accuracy::SampleCount(10'000));
  Cases cases;
  for (size_t i = 0; i < x.size(); ++i) {
    cases.push_back({scalar::LiteralOf(x[i]), scalar::LiteralOf(y[i])});
    // Nearly a multiple, where a rounded quotient misleads.
    cases.push_back({scalar::LiteralOf(std::trunc(x[i]) * y[i]), scalar::LiteralOf(y[i])});
  }
  return cases;
}

Cases Pairs(DType dtype) {
  if (dtype == DType::kFloat32) return FloatPairs<float>();
  if (dtype == DType::kFloat64) return FloatPairs<double>();
  std::vector<Literal> values = {Literal::Lowest(dtype), Literal::Highest(dtype)};
  for (const int n : {0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65}) {
    values.insert(values.end(), {Literal::Integer(dtype, n), Literal::Integer(dtype, -n)});
  }
  std::mt19937_64 random(1);
  for (int shift = 0; shift < 64; ++shift) values.push_back(FromBits(dtype, random() >> shift));
  Cases cases;
  for (const Literal a : values) {
    for (const Literal b : values) cases.push_back({a, b});
  }
  return cases;
}

// Every 16-bit value. Of longer ones, those at and beside each power of two and the ties of every
// shorter float above it, where a cast saturates or could round twice.
Cases CastOperands(DType from) {
  Cases cases;
  if (SizeOf(from) <= 2) {
    for (uint64_t bits = 0; bits < uint64_t{1} << 8 * SizeOf(from); ++bits) {
      cases.push_back({FromBits(from, bits)});
    }
    return cases;
  }
  std::vector<double> landmarks = {0, 65504, 65520, 0x1.ffp127, INFINITY, NAN};
  for (int exponent = -151; exponent <= 129; ++exponent) {
    for (const double above : {0.0, 0.5, 0x1p-8, 0x3p-8, 0x1p-11, 0x3p-11, 0x1p-24}) {
      landmarks.push_back(std::ldexp(1 + above, exponent));
    }
  }
  std::mt19937_64 random(2);
  for (const double landmark : landmarks) {
    for (const double value : {landmark, -landmark}) {
      const uint64_t bits = Literal::Float(from, value).bits;
      for (const uint64_t near : {bits - 1, bits, bits + 1, random()}) {
        cases.push_back({FromBits(from, near)});
      }
    }
  }
  return cases;
}

class CastTest : public testing::TestWithParam<DType> {};

TEST_P(CastTest, MatchesTheDefinitionForEveryResult) {
  const Cases cases = CastOperands(GetParam());
  for (const DType to : kAllDTypes) ExpectSameAsDefinition(Op::kCast, to, cases);
}

TEST(ExactTest, DotBitsMatchesItsDefinition) {
  Cases cases = Pairs(DType::kUInt64);
  for (std::vector<Literal>& pair : cases) pair[1] = FromBits(DType::kUInt32, pair[1].bits);
  ExpectSameAsDefinition(Op::kDotBits, DType::kInt32, cases);
}

class ComputingTest : public testing::TestWithParam<DType> {};

TEST_P(ComputingTest, OperationsMatchTheirDefinitions) {
  const DType dtype = GetParam();
  Cases cases = Pairs(dtype);
  std::vector<Op> ops = {Op::kMinimum, Op::kMaximum};
  if (dtype != DType::kBool) ops.insert(ops.end(), {Op::kFloorDivide, Op::kModulo});
  if (IsInteger(dtype)) ops.insert(ops.end(), {Op::kShiftLeft, Op::kShiftRight});
  if (IsFloat(dtype)) ops.push_back(Op::kCopySign);
  for (const Op op : ops) ExpectSameAsDefinition(op, dtype, cases);
  if (IsInteger(dtype)) {
    std::erase_if(cases, [](const auto& operands) { return operands[1].AsInteger() < 0; });
    ExpectSameAsDefinition(Op::kPower, dtype, cases);
  }
  for (std::vector<Literal>& operands : cases) operands.pop_back();
  ExpectSameAsDefinition(Op::kAbs, dtype, cases);
}

std::vector<DType> ComputingDTypes() {
  std::vector<DType> dtypes(std::begin(kAllDTypes), std::end(kAllDTypes));
  std::erase_if(dtypes, IsHalf);
  return dtypes;
}

std::string NameOf(const testing::TestParamInfo<DType>& info) {
  return std::string(DTypeName(info.param));
}

INSTANTIATE_TEST_SUITE_P(, CastTest, testing::ValuesIn(kAllDTypes), NameOf);
INSTANTIATE_TEST_SUITE_P(, ComputingTest, testing::ValuesIn(ComputingDTypes()), NameOf);

TEST(SlowPathTest, IsOnlyForHugeQuotientsAndExponents) {
  struct Case {
    Op op;
    DType dtype;
    double a;
    double b;
    bool slow;
  };
  constexpr Case kCases[] = {
      {Op::kModulo, DType::kFloat32, 1e6, 1, false},
      {Op::kModulo, DType::kFloat32, 1, 0, false},
      {Op::kModulo, DType::kFloat32, 1e30, 3, true},
      {Op::kFloorDivide, DType::kFloat64, -1e7, 1, false},
      {Op::kFloorDivide, DType::kFloat64, 0, 0, false},
      {Op::kFloorDivide, DType::kFloat64, 1e30, 3, true},
      {Op::kPower, DType::kInt64, 3, 63, false},
      {Op::kPower, DType::kInt64, 3, -1, false},
      {Op::kPower, DType::kInt64, 3, 64, true},
  };
  for (const auto& [op, dtype, a, b, slow] : kCases) {
    for (const ScalarFeatures features : kFeatureSets) {
      Expansion expansion(op, dtype, {dtype, dtype}, features);
      expansion({Literal::Float(dtype, a), Literal::Float(dtype, b)});
      EXPECT_EQ(expansion.took_slow_path(), slow) << OpName(op) << " of " << a << ", " << b;
    }
  }
}

}  // namespace
}  // namespace tensorwise::ops
