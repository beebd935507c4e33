// Turns a filter under a reduction into a mask, so that `sum(x[m])` is `sum(where(m, x, 0))` and
// stores nothing.
#pragma once

#include <optional>
#include <vector>

#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::ops {

// For nodes of one shape whose `axis` a mask has shortened: the same values at the places that they
// had before. The first node has `dropped` at the other places, where no check fails. Nothing if
// the axis is not such, if some value depends on its new place, or if a product lies on the way.
std::optional<std::vector<NodeId>> Unfilter(GraphBuilder& builder, std::vector<NodeId> nodes,
                                            int axis, Literal dropped);

}  // namespace tensorwise::ops
