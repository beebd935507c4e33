// NumPy's rules for dtypes, and Python's for numbers, on top of the graph builder. These functions
// throw ProgramError.
#pragma once

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::ops {

__extension__ using WideInteger = __int128;

// A numeric value of the language.
struct Array {
  NodeId node;
  // As the user sees it. The node of a 16-bit float is float32, and that of a number too large for
  // int64 is float64.
  DType dtype = DType::kBool;
  // A number, which takes its precision from the arrays that it meets.
  bool weak = false;
  // Whether it was derived from a nested argument, even if only from its type.
  bool per_member = false;
  // The exact value of a weak integer that is known now, unless it is absurdly large.
  std::optional<WideInteger> integer;
};

// Of an integer or a bool.
WideInteger Widen(Literal value);

// The dtype in which values of `dtype` are computed.
DType ComputeType(DType dtype);

// NumPy's promote_types. float16 with bfloat16 gives float32.
DType Promote(DType a, DType b);

// NumPy's result_type.
DType CommonType(absl::Span<const Array> arrays);

// `dtype` if it is a float, else float64.
DType Floating(DType dtype);

// NumPy widens integers and bools before it adds or multiplies them.
DType ReducedType(Op op, DType dtype);

// Wraps a node that has the dtype `dtype` or its compute type. Only a scalar can be weak.
Array MakeArray(GraphBuilder& builder, NodeId node, DType dtype, bool weak = false);
Array WeakInteger(GraphBuilder& builder, WideInteger value);
Array WeakFloat(GraphBuilder& builder, double value);
Array ParseNumber(GraphBuilder& builder, std::string_view text);

// The node of `array` promoted to `dtype`. A weak integer must fit.
NodeId Coerce(GraphBuilder& builder, const Array& array, DType dtype);

// What the user's cast does.
Array CastArray(GraphBuilder& builder, const Array& array, DType dtype);

// `op` on `operands` coerced to `dtype`, which the result has too. Weak if they all are.
Array MapIn(GraphBuilder& builder, DType dtype, Op op, absl::Span<const Array> operands);

// One of the language's prefix or infix operators.
Array ApplyOperator(GraphBuilder& builder, std::string_view symbol,
                    absl::Span<const Array> operands);

}  // namespace tensorwise::ops
