// The rows of the op table that move, join or pad arrays. They throw ProgramError.
#pragma once

#include <string_view>

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops {

// An array; or a tuple of arrays of one shape, or of such tuples, stacked.
Array AsArrayOrList(GraphBuilder& builder, const Object& object, std::string_view what);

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
