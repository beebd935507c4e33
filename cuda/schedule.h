// One kernel for a launch, whatever its members' lengths.
//
// A *team* of 1 to 32 threads takes a member through every stage, keeping its scalars in registers.
// A member longer than a chunk is *split*: a team takes each chunk, and the last to finish combines
// their partials and goes on. A sweep that needs an earlier one's result cannot start until all the
// chunks are done, so for split members, and for them alone, the kernel runs once for each *round*
// of independent sweeps. Work that is blind to members is cut into chunks of packed rows.
//
// A cheap launch is written three times *by size*: for single threads, for other teams smaller than
// a warp, and for warps. Only the last has loops, or can be split.
//
// A launch with a `batch_` function, or with scratch inside a loop, has a bounded grid that takes
// turns over the work, and whose threads own *shares* of that memory.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "tensorwise/cuda/frame.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::cuda {

// A thread takes two quads in a turn.
inline constexpr int kTurnShift = 3;
inline constexpr int kWarpTurn = kWarpThreads << kTurnShift;

// A vector loop needs a thread for each `1 << each_shift` of its extent, or of its chunk.
struct Demand {
  jit::Size extent;
  int64_t chunk_length;
  int each_shift;

  // The shift of the smallest team that will do, given the extent's value.
  int ShiftFor(int64_t length) const;
  friend bool operator==(const Demand&, const Demand&) = default;
};

// A sweep that may be longer than its chunks.
struct Cut {
  jit::Size extent;
  int64_t chunk_length;
  // So many teams share each chunk, as PartsOf says. Each counts as a chunk of its own.
  int64_t parts = 1;

  friend bool operator==(const Cut&, const Cut&) = default;
};

// Sweeps that do not need each other, with the stages of scalars before them.
struct Round {
  absl::Span<const jit::Stage> stages;
  // The buffers for which each chunk gives partial values.
  std::vector<jit::BufferId> combined;
};

struct Schedule {
  // If so, the one cut is of the batch's packed rows, and all demands are fixed.
  bool blind = false;
  bool bounded = false;
  // If so, every chunk takes a warp.
  bool by_size = false;
  std::vector<Round> rounds;
  // The stage of scalars that follows them, if any, and whether it takes a round of its own.
  const jit::Stage* last = nullptr;
  bool last_waits = false;
  std::vector<Demand> demands;
  std::vector<Cut> cuts;
  // A member's scalars, which live in registers.
  absl::flat_hash_set<jit::BufferId> held;
  // The other buffers that the launch both stores and loads.
  absl::flat_hash_set<jit::BufferId> reread;
  // In the order in which they run.
  std::vector<jit::TermId> checks;
};

// `launch` must outlive the result.
Schedule MakeSchedule(const jit::Launch& launch);

// How much of a sweep makes a chunk, unless it is blind.
int64_t ChunkLengthOf(const jit::Stage& stage);

// If all that a sweep's rows do is one loop round tiles, with turns that need nothing of each
// other, as over attention's heads, a team takes each turn. This is their number, or else 1.
int64_t PartsOf(const jit::Launch& launch, const jit::Stage& stage);

// What a thread takes of a vector loop at a time.
enum class Quads : uint8_t {
  // Four neighbours, which move in one instruction if they are aligned.
  kPacked,
  // Four that are a team's size apart, so that the team's accesses coalesce at any alignment.
  kSpread,
  // One element.
  kNone,
};
Quads QuadsOf(const jit::Launch& launch, const Schedule& schedule, const jit::Loop& loop);

}  // namespace tensorwise::cuda
