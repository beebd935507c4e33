// NumPy's indexing: integers, slices, masks and arrays of indices. Throws ProgramError.
#pragma once

#include "tensorwise/ops/formula.h"
#include "tensorwise/ops/object.h"

namespace tensorwise::ops {

// `object[index]`, of a tuple or an array.
Object Subscript(GraphBuilder& builder, const Object& object, const Object& index);

// `slice` along one axis.
NodeId SliceAxis(GraphBuilder& builder, NodeId node, int axis, const Bounds& slice);

// A user's indices into an axis of that extent: counted from the end if negative, and checked.
GatherIndex CheckIndices(GraphBuilder& builder, const Array& indices, Dim extent);

// The places of a mask of one axis at which it holds.
NodeId PlacesOf(GraphBuilder& builder, NodeId mask);

}  // namespace tensorwise::ops
