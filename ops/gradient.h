// Reverse mode: adds to a graph the nodes that compute its gradients, so that no later stage knows
// of them, and so that they can be differentiated in turn.
//
// The *cotangent* of a node is the gradient, with respect to its elements, of the sum that is being
// differentiated. Nodes are visited last to first. Each adds up what its readers have sent it, and
// sends on to its operands what its rule makes of that. The rules of maps, reductions and scans are
// in the op table. Those of products and of `where` are here, and the rest in reverse_move.h.
//
// A shared node that members read is sent something by each of them, which a batch_ sum adds up.
#pragma once

#include <vector>

#include "tensorwise/ops/graph_builder.h"
#include "tensorwise/ops/program.h"

namespace tensorwise::ops {

// The outputs that replace `results`. The names in `derivative` are those of inputs. Throws
// ProgramError.
std::vector<Output> Reverse(GraphBuilder& builder, const std::vector<Output>& results,
                            const Derivative& derivative);

}  // namespace tensorwise::ops
