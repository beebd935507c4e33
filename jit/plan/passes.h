// Divides a graph at its keeps into *passes*: graphs that run one after another, each on the
// members that the one before it has kept. So a dropped member is not there to cost time or to
// fail.
//
// All but the last have one result, a bool for each member. After the first, `member_index` is one
// more input. The last keep gets no pass if what follows it is cheaper than dropping members,
// cannot fail, and only feeds batch_ functions: it stays in the last graph, to mask them.
#pragma once

#include <vector>

#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

std::vector<ops::Graph> SplitIntoPasses(const ops::Graph& graph);

}  // namespace tensorwise::jit
