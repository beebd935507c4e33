// Moves the elements of a node without looking at them. Throws ProgramError.
#pragma once

#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "tensorwise/ops/formula.h"

namespace tensorwise::ops {

// The product of some extents, with the fixed ones taken together. One that might wrap is checked.
Formula ProductOf(GraphBuilder& builder, absl::Span<const Dim> dims);
// The extent `dim` and `more`, which is not negative.
Formula Lengthened(Dim dim, Formula more);

// `node` at `shape`, read from `start` on along each axis that has one, and in place elsewhere.
NodeId Shifted(GraphBuilder& builder, NodeId node, const Dims& shape,
               absl::Span<const std::optional<Formula>> starts);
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

// `a if condition else b`, for nodes of one dtype and rank.
NodeId Choose(GraphBuilder& builder, NodeId condition, NodeId a, NodeId b);

}  // namespace tensorwise::ops
