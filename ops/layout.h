// The functions that move elements without looking at them. They throw ProgramError.
#pragma once

#include <string_view>
#include <utility>

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops {

// An array; or a tuple of arrays of one shape, or of such tuples, stacked.
Array AsArrayOrList(GraphBuilder& builder, const Object& object, std::string_view what);

// Axis k of the result is axis `order[k]`.
NodeId Permute(GraphBuilder& builder, NodeId node, const AxisList& order);
NodeId SwapAxes(GraphBuilder& builder, NodeId node, int a, int b);
// Makes one axis of `count` from `first`.
NodeId JoinAxes(GraphBuilder& builder, NodeId node, int first, int64_t count);
NodeId ReverseAxes(GraphBuilder& builder, NodeId node);
// `node` at `shape`, read at `places` along `axis`, and in place along the others.
NodeId GatherAlong(GraphBuilder& builder, NodeId node, const Dims& shape, int axis,
                   GatherIndex places);
NodeId Flipped(GraphBuilder& builder, NodeId node, int axis);
// `widths` has those before and after each axis.
NodeId Padded(GraphBuilder& builder, NodeId node,
              absl::Span<const std::pair<Formula, Formula>> widths, NodeId outside);
// 0, 1, 2, ...
AxisList InOrder(size_t rank);

// The axes below `rank` that are not among `axes`.
AxisList OtherAxes(size_t rank, const AxisList& axes);

// `a if condition else b`, for nodes of one dtype and rank.
NodeId Choose(GraphBuilder& builder, NodeId condition, NodeId a, NodeId b);

namespace builtins {

Object Transpose(const OpCall& call);
Object Swap(const OpCall& call);
Object Reshape(const OpCall& call);
Object Concatenate(const OpCall& call);
Object Stack(const OpCall& call);
Object Pad(const OpCall& call);
Object Window(const OpCall& call);
Object TakeAlongAxis(const OpCall& call);
Object ToArray(const OpCall& call);
Object ToLast(const OpCall& call);
Object ToLeading(const OpCall& call);
Object TakeLast(const OpCall& call);

}  // namespace builtins
}  // namespace tensorwise::ops
