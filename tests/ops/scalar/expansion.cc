#include "tensorwise/tests/ops/scalar/expansion.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tensorwise/nested/status.h"

namespace tensorwise::ops {
namespace {

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

bool AllowsConvert(DType from, DType to, ScalarFeatures features) {
  if (!IsHalf(from) && !IsHalf(to)) return to != DType::kBool;
  return features.half_conversion && std::min(from, to) == DType::kFloat16 &&
         std::max(from, to) == DType::kFloat32;
}

// The rules in op.h.
bool Allows(Op op, DType result, absl::Span<const Scalar> operands, ScalarFeatures features) {
  const DType dtype = operands.back().dtype;
  if (op == Op::kConvert) return AllowsConvert(dtype, result, features);
  if (op == Op::kBitcast) {
    return SizeOf(dtype) == SizeOf(result) && dtype != DType::kBool && result != DType::kBool;
  }
  if (op == Op::kSelect && operands[0].dtype != DType::kBool) return false;
  for (const Scalar& operand : operands.subspan(op == Op::kSelect ? 1 : 0)) {
    if (operand.dtype != dtype || IsHalf(dtype)) return false;
  }
  if (op >= Op::kLess && op <= Op::kNotEqual) return result == DType::kBool;
  if (result != dtype) return false;
  if (op <= Op::kDivide) return dtype != DType::kBool;
  if (op <= Op::kScale) return IsFloat(dtype) && (op != Op::kScale || features.scale);
  if (op <= Op::kXor) return !IsFloat(dtype);
  if (op <= Op::kPopCount) return IsInteger(dtype);
  return op == Op::kSelect;
}

bool Traps(Op op, absl::Span<const Literal> operands) {
  if (op != Op::kDivide || IsFloat(operands[0].dtype)) return false;
  return operands[1].bits == 0 ||
         (IsSignedInteger(operands[0].dtype) && operands[0] == Literal::Lowest(operands[0].dtype) &&
          operands[1].AsInteger() == -1);
}

bool IsSpecified(Op op, DType result, absl::Span<const Literal> operands) {
  const int width = 8 * SizeOf(result);
  if (op == Op::kShiftLeftInRange || op == Op::kShiftRightInRange) {
    return operands[1].bits < static_cast<uint64_t>(width);
  }
  if (op == Op::kScale) {
    const double exponent = operands[1].AsDouble();
    return std::isfinite(exponent) ? exponent == std::trunc(exponent)
                                   : std::isnan(operands[0].AsDouble());
  }
  if (op == Op::kConvert && IsFloat(operands[0].dtype) && IsInteger(result)) {
    const double whole = std::trunc(operands[0].AsDouble());
    return whole >= Literal::Lowest(result).AsDouble() &&
           whole < std::ldexp(1, IsSignedInteger(result) ? width - 1 : width);
  }
  return true;
}

Literal RunPrimitive(Op op, DType result, absl::Span<const Literal> operands, bool fused) {
  TW_CHECK(!Traps(op, operands));
  if (!IsSpecified(op, result, operands)) return Literal::Integer(result, 85);
  if (op != Op::kMulAdd || fused) return Evaluate(op, result, operands);
  const Literal product = Evaluate(Op::kMultiply, result, operands.first(2));
  return Evaluate(Op::kAdd, result, {product, operands[2]});
}

}  // namespace

Expansion::Expansion(Op op, DType result, absl::Span<const DType> operands, ScalarFeatures features)
    : features_(features) {
  std::vector<Scalar> inputs;
  for (const DType dtype : operands) inputs.push_back(Constant({dtype, 0}));
  const Scalar output = Expand(op, result, inputs);
  TW_CHECK(output.dtype == result);
  result_ = output.id;
}

Literal Expansion::operator()(absl::Span<const Literal> operands) {
  took_slow_path_ = false;
  for (size_t i = 0; i < operands.size(); ++i) steps_[i].value = operands[i];
  std::array<Literal, 4> values;
  for (Step& step : steps_) {
    const size_t count = step.operands.size();
    for (size_t i = 0; i < count; ++i) values[i] = steps_[step.operands[i]].value;
    if (step.kind == Step::Kind::kPrimitive) {
      step.value = RunPrimitive(step.op, step.value.dtype, {values.data(), count},
                                features_.fused_multiply_add);
    } else if (step.kind == Step::Kind::kRarely) {
      const bool when = values[count - 2].bits != 0;
      took_slow_path_ |= when;
      step.value = when ? Evaluate(step.op, step.value.dtype, {values.data(), count - 2})
                        : values[count - 1];
    }
  }
  return steps_[result_].value;
}

int Expansion::Cost() const {
  std::vector<bool> needed(steps_.size());
  needed[result_] = true;
  int cost = 0;
  for (int i = result_; i >= 0; --i) {
    const Step& step = steps_[i];
    if (!needed[i] || step.kind == Step::Kind::kGiven) continue;
    cost += step.op == Op::kBitcast ? 0 : 1;
    absl::Span<const int> operands = step.operands;
    if (step.op == Op::kSelect) {
      const Step& condition = steps_[operands[0]];
      if (condition.op == Op::kLess &&
          std::ranges::is_permutation(condition.operands, operands.subspan(1))) {
        operands.remove_prefix(1);
      }
    }
    for (const int operand : operands) needed[operand] = true;
  }
  return cost;
}

Scalar Expansion::Constant(Literal value) {
  steps_.push_back({.value = value});
  return {this, static_cast<int32_t>(steps_.size() - 1), value.dtype};
}

Scalar Expansion::Primitive(Op op, DType result, absl::Span<const Scalar> operands) {
  TW_CHECK(Allows(op, result, operands, features_));
  return Append(Step::Kind::kPrimitive, op, result, operands);
}

Scalar Expansion::Rarely(Scalar when, Op op, absl::Span<const Scalar> operands, Scalar usual) {
  TW_CHECK(when.dtype == DType::kBool);
  std::vector<Scalar> all(operands.begin(), operands.end());
  all.push_back(when);
  all.push_back(usual);
  return Append(Step::Kind::kRarely, op, usual.dtype, all);
}

Scalar Expansion::Append(Step::Kind kind, Op op, DType result, absl::Span<const Scalar> operands) {
  const Scalar scalar = Constant({result, 0});
  Step& step = steps_.back();
  step.kind = kind;
  step.op = op;
  for (const Scalar& operand : operands) step.operands.push_back(operand.id);
  return scalar;
}

}  // namespace tensorwise::ops
