// Products of quantised values, as sums of Op::kDotBits over words of 32.
//
// A float is *quantised* if its node can only be -1, 0 or 1, as a choice among such constants is.
// The product's left operand becomes a plane of signs and a plane of the places that are not 0. The
// right one becomes signs alone. If it can be 0, it is the mean of two that cannot, and so has two
// *halves*, for each of which the left operand is repeated.
#pragma once

#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::ops {

bool IsQuantised(GraphBuilder& builder, NodeId node);

// These make `axis` one of words. The second puts the halves before all axes, as 1 or 2.
NodeId LeftWords(GraphBuilder& builder, NodeId quantised, int axis);
NodeId RightWords(GraphBuilder& builder, NodeId quantised, int axis);

// Gives either operand's words the axes `kept`, and then one that joins the halves and the axes
// `summed`. These number the axes of what was quantised.
NodeId JoinWords(GraphBuilder& builder, NodeId words, Dim halves, const AxisList& kept,
                 const AxisList& summed);

// The product in `dtype`, given the sum of kDotBits over so many halves.
NodeId FromDotBits(GraphBuilder& builder, NodeId sum, Dim halves, DType dtype);

}  // namespace tensorwise::ops
