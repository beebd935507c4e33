// Writes a column loop of plan/tiling.h, for a block of rows, as register tiles.
//
// A *tile* is a few rows by a *panel's* width of totals, held in registers while it goes down a
// *slab* of the summed axis. Each of its steps loads one row of the panel, and repeats one element
// of `a` for each of its own rows. The loops, from the outside in:
//
//   slabs   The block's part of `a` stays in the second cache.
//   panels  A slab of a panel of `b` is packed, unless it is constant, and stays in the first.
//   tiles   Each adds its totals to those that the earlier slabs stored.
//
// So an element's rounding depends on neither its row nor its column, and threads may take any.
#pragma once

#include "tensorwise/jit/loop/nest_emitter.h"
#include "tensorwise/jit/plan/tiling.h"

namespace tensorwise::jit {

inline constexpr int kTileRows = 6;
inline constexpr int64_t kSlabDepth = 256;
// The scratch that a slab of a panel takes at most, with the rows of bit_tiles.h.
inline constexpr int64_t kPanelBytes = 4 * kSlabDepth * kWidestPanel * sizeof(float);

// With kTileRows, this fills three quarters of the target's vector registers.
int PanelWidth(ops::ScalarFeatures features, DType dtype, const Size& columns);

void WriteTiles(LoopBuilder& builder, NestEmitter& nest, const Launch& launch, const Loop& columns,
                RowBlock rows);

// Fills the loop's `panels`.
void WritePanels(LoopBuilder& builder, NestEmitter& nest, const Launch& launch,
                 const Loop& columns);

}  // namespace tensorwise::jit
