// Labels the axes of einsum's operands as its string says, for contraction.h. Throws ProgramError.
#pragma once

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops::builtins {

Object Einsum(const OpCall& call);

}  // namespace tensorwise::ops::builtins
