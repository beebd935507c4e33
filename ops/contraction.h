// Matrix products and einsum, as trees of GraphBuilder::Contract. They throw ProgramError.
#pragma once

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops {

// `a @ b`.
Array MatrixProduct(GraphBuilder& builder, const Array& a, const Array& b);

namespace builtins {

Object Dot(const OpCall& call);
Object Einsum(const OpCall& call);

}  // namespace builtins
}  // namespace tensorwise::ops
