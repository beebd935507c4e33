// Arithmetic on nodes, for the functions that compute extents and indices. Operands have one dtype,
// which a plain number takes too.
#pragma once

#include <concepts>

#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::ops {

struct Formula {
  // NOLINTNEXTLINE(google-explicit-constructor): it is its node.
  operator NodeId() const { return node; }

  DType dtype() const { return (*builder)[node].dtype; }
  Formula Like(Formula other) const { return other; }
  Formula Like(double value) const {
    return {builder, builder->Constant(Literal::Float(dtype(), value))};
  }
  Formula Like(std::integral auto value) const {
    return {builder, builder->Constant(Literal::Integer(dtype(), value))};
  }
  Formula As(DType to) const { return {builder, builder->Cast(node, to)}; }
  Formula Map(Op op) const { return Map(op, dtype()); }
  Formula Map(Op op, DType result) const { return {builder, builder->Map(op, result, {node})}; }
  Formula Map(Op op, DType result, Formula other) const {
    return {builder, builder->Map(op, result, {node, other.node})};
  }

  Formula operator+(auto b) const { return Map(Op::kAdd, dtype(), Like(b)); }
  Formula operator-(auto b) const { return Map(Op::kSubtract, dtype(), Like(b)); }
  Formula operator*(auto b) const { return Map(Op::kMultiply, dtype(), Like(b)); }
  // Integers round down.
  Formula operator/(auto b) const {
    return Map(IsFloat(dtype()) ? Op::kDivide : Op::kFloorDivide, dtype(), Like(b));
  }
  Formula operator&(auto b) const { return Map(Op::kAnd, dtype(), Like(b)); }
  Formula operator|(auto b) const { return Map(Op::kOr, dtype(), Like(b)); }
  Formula operator^(auto b) const { return Map(Op::kXor, dtype(), Like(b)); }
  Formula operator!() const { return *this ^ 1; }
  Formula operator<(auto b) const { return Map(Op::kLess, DType::kBool, Like(b)); }
  Formula operator<=(auto b) const { return Map(Op::kLessEqual, DType::kBool, Like(b)); }
  Formula operator>=(auto b) const { return Like(b) <= *this; }
  Formula Equals(auto b) const { return Map(Op::kEqual, DType::kBool, Like(b)); }

  GraphBuilder* builder;
  NodeId node;
};

inline Formula Minimum(Formula a, auto b) { return a.Map(Op::kMinimum, a.dtype(), a.Like(b)); }
inline Formula Maximum(Formula a, auto b) { return a.Map(Op::kMaximum, a.dtype(), a.Like(b)); }

inline Formula Select(Formula condition, Formula a, auto b) {
  return {a.builder, a.builder->Map(Op::kSelect, a.dtype(), {condition, a, a.Like(b)})};
}

// Whether the int64 `index` is at least 0 and less than `length`.
inline Formula IsWithin(Formula index, Formula length) {
  return index.As(DType::kUInt64) < length.As(DType::kUInt64);
}

// `value`, but an error that shows `culprit` where `ok` is false.
inline Formula Checked(Formula value, Formula ok, NodeId culprit, const std::string& message) {
  return {value.builder, value.builder->Check(value, ok, culprit, message)};
}

inline Formula ExtentOf(GraphBuilder& builder, Dim dim) { return {&builder, builder.Extent(dim)}; }

// Each element's position along one axis of `shape`.
inline Formula PositionsAlong(GraphBuilder& builder, const Dims& shape, int axis) {
  return {&builder, builder.View(builder.Iota({shape[axis]}), shape, {axis})};
}

}  // namespace tensorwise::ops
