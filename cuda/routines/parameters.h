// What the routines' kernels and their launcher agree on. It is part of the kernels' source too, so
// it includes nothing.
#pragma once

namespace tensorwise::cuda::routines {

// A number, or an address on the device.
using Word = long long;

inline constexpr int kThreads = 128;
// A warp of a flat grid takes this many neighbouring items, 32 at a time.
inline constexpr int kWarpItems = 256;
// A scan's chunk has `1 << kChunkShift` rows.
inline constexpr int kChunkShift = 8;
// A sort starts with runs of this length.
inline constexpr int kFirstRun = 32;
// What a thread writes of a merged run.
inline constexpr int kMergedEach = 8;
// A warp takes this many of a scatter's items through a pass of its sort, by a digit of these bits.
inline constexpr int kSortedBatch = 1024;
inline constexpr int kMostDigitBits = 9;
// A thread adds this many of them.
inline constexpr int kSummedShift = 7;
inline constexpr int kSummedChunk = 1 << kSummedShift;

// As jit::Segments. `offsets` is 0 if every segment has `length` rows.
struct Division {
  Word offsets, count, length, rows;
};

struct Operands {
  Division from, to;
  Word first, second, result, width;
};

struct ScanStep {
  Operands call;
  // The rows of level 0 are the call's. Those of the next are the totals of its chunks.
  Word level;
  // The rows of this level, unless it is 0, and of the next, which has `totals_rows` of them.
  Word rows, totals, totals_rows;
  // A team has `1 << shift` threads.
  Word shift;
};

struct SortStep {
  Operands call;
  // Sorted runs of length `run`, and where the longer ones go.
  Word runs, merged, run;
  // The threads that share a merge.
  Word threads_each;
};

struct ScatterStep {
  Operands call;
  Division runs;
  Word scales;
  // The items, and where a pass of the sort moves them.
  Word items, moved;
  // That pass's digit, and for each of its values and each batch, a count and then a place.
  Word shift, digits, batches, counts, places;
  // Where each row's sorted items start; the totals of all levels; and the level being summed.
  Word starts, totals, level;
};

}  // namespace tensorwise::cuda::routines
