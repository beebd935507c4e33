// Decides which loops of a launch run as register tiles.
//
// The plan computes a matrix product one row at a time: a *column loop* whose turns each reduce
// `a * b` and store the total. Tiling leaves that nest as it is, and marks a *row loop* round it,
// one that `b` does not depend on. A block of its turns then goes through each inner loop together,
// each turn with its own copy of the tables in between. So `b` is read once for the block.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// The parts of a column loop.
struct ProductNest {
  const Loop& depth;
  // kMultiply or kDotBits.
  Op op;
  TermId a;
  TermId b;
  const Action& store;
};
ProductNest NestOf(const Launch& launch, const Loop& columns);

// Whether `loop` is or holds a column loop.
bool HasTiles(const Loop& loop);

// The loops of a body in a block of rows: alone if they have tiles, and otherwise with their
// neighbours, which a row goes through while it is in the first cache.
std::vector<absl::Span<const Loop>> RunsOf(const Body& body);

// Sets the `tiling` of loops, and adds the buffers that tiles need. A column loop that has no rows
// becomes a plain one.
void ChooseTiles(const IdVector<Array>& arrays, bool keeps_panels, Launch& launch);

}  // namespace tensorwise::jit
