// The gradient rules of the nodes that move elements without changing them: gathers, reshapes,
// filters, sorts, scatters and histograms. Each takes a cotangent and its mask back to where the
// elements came from. Throws ProgramError.
#pragma once

#include "tensorwise/ops/cotangent.h"

namespace tensorwise::ops {

struct MovedBack {
  // Of the node's first operand.
  Cotangent cotangent;
  // Whether it has been summed over the members, as that of a table which they index is.
  bool summed = false;
};

MovedBack ReverseMove(GraphBuilder& builder, NodeId node, const Cotangent& cotangent);

}  // namespace tensorwise::ops
