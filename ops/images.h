// Convolution and pooling, as windows on a padded image. They throw ProgramError.
#pragma once

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops::builtins {

Object Convolve(const OpCall& call);
Object PoolWindows(const OpCall& call);

}  // namespace tensorwise::ops::builtins
