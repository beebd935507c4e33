// Schedules: the ways to lay a block of members over vector lanes. They give the same bits, so the
// executor may choose for each block by its lengths.
//
// A plain loop pays for each short member with a mispredicted branch, which takes as long as dozens
// of values. So only the first schedule has branches that depend on one member's length:
//
//   members  One after another. For any stage and any length.
//   pieces   One loop over a list of the members' vectors, each under its own mask.
//   flat     One loop over the packed rows of tiny members, each row given its member's scalars.
//   columns  One tiny member a lane, through a run of cheap stages that only reduce.
//   cohorts  One tiny member a lane, sixteen of the same lengths, through all the stages.
//
// The first two leave each member's lanes in scratch, and `fold` then combines them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tensorwise/jit/loop/loop.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// What a Piece can hold.
inline constexpr int kMostBlockMembers = 256;
inline constexpr int kLongestInPieces = 255;
static_assert(kLongestInPieces <= kLanes * kRunLength, "a member's pieces make one run");

// Up to kLanes elements of a member.
struct Piece {
  // This and `member` count from the start of the block.
  uint16_t row;
  // From this piece to the member's end.
  uint8_t remaining;
  uint8_t member;
};

// A cohort, members of the same lengths, is a run of these: first one of its members' numbers, and
// then one of where they start for each domain, which those of equal lengths share.
struct CohortRow {
  // From the start of the block. The first member also fills the lanes that are left over.
  std::array<uint16_t, kLanes> lanes;
  // Of the first row, the count of members, and kFirstOfItsLengths. Of the others, the length.
  uint16_t size;
};
inline constexpr uint16_t kFirstOfItsLengths = 0x100;

// A stage's kernels. Those that it lacks are `Handle()`.
template <typename Handle>
struct StageKernels {
  Handle members = {};
  Handle pieces = {};
  Handle fold = {};
  // These two are for a multiple of kLanes members, none longer than kLanes. `columns` reads as
  // many as kLanes rows past the block, and runs the next `columns_stages` stages, this one
  // included.
  Handle flat = {};
  Handle columns = {};
  // These fill in the lists that `pieces` and `flat` need. Each needs room for kLanes more entries.
  Handle list_pieces = {};
  Handle list_row_members = {};
  int columns_stages = 0;
};

// How many members' worth of scratch a block needs, so that vectors may run past its end.
constexpr int64_t ScratchMembers(int64_t count) {
  return (count + 2 * int64_t{kLanes} - 1) & -kLanes;
}

using KernelId = ops::Id<Kernel>;

struct LaunchSchedules {
  std::vector<StageKernels<KernelId>> stages;
  // For each of ScratchMembers.
  int64_t scratch_bytes = 0;
  // None unless some sweep cannot be flat. It reads whole quads of each array.
  KernelId cohorts;
  std::vector<int64_t> longest_in_cohorts;
  Polynomial cohort_bytes;
  // None unless the launch has kConstant buffers, which it fills.
  KernelId constants;
};

struct Schedules {
  std::vector<Kernel> kernels;
  std::vector<LaunchSchedules> launches;
};

// Throws ProgramError if they are too large.
Schedules MakeSchedules(const Plan& plan, ops::ScalarFeatures features);

}  // namespace tensorwise::jit
