// Writes a column loop of jit/plan/tiling.h, for a block of rows, as register tiles.
//
// A *tile* is one thread's totals: a few rows by a quad of columns. A team's threads take
// neighbouring quads, so a row of `b` is loaded together, and each of its elements serves all of a
// tile's rows. A thread takes a quad of steps down the summed axis at a time. It loads `a` along
// that axis, and `b` too if that is how it lies, as in `W.T`.
//
// A total is the fused multiply-adds of a *slab* of steps in order, and then the slabs in order,
// whichever thread or team takes it.
#pragma once

#include "tensorwise/cuda/team.h"
#include "tensorwise/jit/loop/nest_emitter.h"

namespace tensorwise::cuda {

using jit::RowBlock;

// For kBlockRows rows at most. It has no barriers.
void WriteTiles(const Team& team, jit::NestEmitter& nest, const jit::Launch& launch,
                const jit::Loop& columns, RowBlock rows);

}  // namespace tensorwise::cuda
