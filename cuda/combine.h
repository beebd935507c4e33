// Combines partial results from many teams inside one kernel, with no waiting and no float atomics.
//
// Each team leaves its partials in a slot of its own and takes a ticket. The last of each 32
// neighbours to arrive combines their slots, and takes a ticket of the next level. It does so
// in order, but a warp folds scalars in halves. So the order is fixed, whichever team does the
// work.
#pragma once

#include "absl/types/span.h"
#include "tensorwise/cuda/team.h"

namespace tensorwise::cuda {

struct Partials {
  ops::Op op;
  DType dtype;
  // The address of the first slot, and the elements in each.
  Register slots;
  Register size;
  // Where the totals go, which may be the first slot.
  Register totals;
};

// For team `index` of `count`, which is at least 2. `tickets` is the address of one for each team.
// Gives whether this team made the totals, which all its threads can then read.
Register CombinePartials(const Team& team, Register index, Register count, Register tickets,
                         absl::Span<const Partials> all);

}  // namespace tensorwise::cuda
