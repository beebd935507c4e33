// A cotangent, and the elements of it that count.
//
// What `where` does not choose, and what a slice or a filter leaves out, must add exactly zero to a
// gradient. A zero cotangent is not enough, since the rule of `sqrt` or `log` may multiply it by
// infinity. So a *mask* travels with the value, and is applied where values are added. A mask that
// nothing applies is never computed.
#pragma once

#include <utility>

#include "absl/types/span.h"
#include "tensorwise/ops/formula.h"

namespace tensorwise::ops {

struct Cotangent {
  // Of its node's shape, in the dtype in which the node is computed.
  NodeId value;
  // Bools that broadcast to the value and have its rank. None if every element counts.
  NodeId mask;
  // Whether the value is already 0 where the mask is false.
  bool zeroed = false;
};

// The value, with 0 where it does not count.
Formula Zeroed(GraphBuilder& builder, const Cotangent& cotangent);

// With only those elements counting for which `condition` holds too.
Cotangent Masked(GraphBuilder& builder, Cotangent cotangent, NodeId condition);

// Of one or more.
Cotangent SumOf(GraphBuilder& builder, absl::Span<const Cotangent> parts);
Cotangent SumOverMembers(GraphBuilder& builder, const Cotangent& cotangent);

// As GraphBuilder::View. The mask keeps its extents of 1.
Cotangent Viewed(GraphBuilder& builder, Cotangent cotangent, const Dims& shape,
                 const AxisList& axes);

// The reverse: the cotangent of what was viewed, which has `shape`.
Cotangent Unviewed(GraphBuilder& builder, Cotangent cotangent, const Dims& shape,
                   const AxisList& axes);
// The same for a mask alone, which then holds where it held for any repetition.
NodeId UnviewedMask(GraphBuilder& builder, NodeId mask, const Dims& shape, const AxisList& axes);

// What a node repeats or moves, and along which of its axes. Any other node is a view of itself.
std::pair<NodeId, AxisList> SourceOf(const GraphBuilder& builder, NodeId id);

Formula IsFinite(Formula value);
bool IsOneElement(const Dims& shape);

}  // namespace tensorwise::ops
