// The reverse of a gather: adds each element back where it was read from. Throws ProgramError.
#pragma once

#include "tensorwise/ops/graph_builder.h"

namespace tensorwise::ops {

// Given floats of a kGather's shape, gives an array of its source's shape. An element whose index
// is out of range is left out. With `over_members` the source is shared, and so is the result,
// which is then also summed over the members.
//
// Indices that are few, as in `x[label]`, or that move in even steps, as those of slices and
// windows do, give maps and gathers, which fuse. Any others give a kScatter.
NodeId ReverseGather(GraphBuilder& builder, NodeId gather, NodeId values, bool over_members);

// Given an array of a kScatter's shape, gives one of the shape of its first operand: what lies
// where each element was added, or 0 if it was left out.
NodeId ReverseScatter(GraphBuilder& builder, NodeId scatter, NodeId sums);

// A kScatter's values in the least room. Each of the `rows` is for a run of slots: those along the
// slots' last axes, which it lacks. It is multiplied by the slot's element of `scales`, if any.
struct ScatteredRows {
  NodeId rows;
  NodeId scales;
};
ScatteredRows RowsOf(const Graph& graph, const Node& scatter);

}  // namespace tensorwise::ops
