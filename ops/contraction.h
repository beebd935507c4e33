// Contractions, as trees of GraphBuilder::Contract. They throw ProgramError.
#pragma once

#include <vector>

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops {

// Multiplies `arrays`, whose axes have those `labels`, and sums the labels that `result` lacks.
// `extents` has one for each label. An axis has its label's extent, or else a fixed 1.
Array Contract(GraphBuilder& builder, Dims extents, std::vector<Array> arrays,
               absl::Span<const AxisList> labels, const AxisList& result);

// `a @ b`.
Array MatrixProduct(GraphBuilder& builder, const Array& a, const Array& b);

namespace builtins {

Object Dot(const OpCall& call);

}  // namespace builtins
}  // namespace tensorwise::ops
