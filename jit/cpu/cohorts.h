// Sorts a batch's members into cohorts, a block at a time. The lists are kept on a ragged axis, so
// a warm call makes no pass over the members.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/cpu/launch_code.h"

namespace tensorwise::jit::cpu {

// Enough to fill most cohorts, and few enough for their values to stay in the second cache.
inline constexpr int64_t kCohortBlock = 4096;

// Members count from the start of the block.
struct CohortBlock {
  // Cohorts of the same lengths are together.
  std::vector<CohortRow> rows;
  // The members that must run by themselves, or are better off so.
  std::vector<uint16_t> loners;
};

struct Cohorts {
  // Null if the call is better off with the other schedules.
  std::shared_ptr<const std::vector<CohortBlock>> blocks;
  // As kCohortLayoutWord says.
  absl::InlinedVector<int64_t, 32> layout;
};

Cohorts FindCohorts(const LaunchCode& code, const LaunchCall& call);

}  // namespace tensorwise::jit::cpu
