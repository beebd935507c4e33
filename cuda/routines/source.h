// The CUDA C++ for a routine on one dtype.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwise/jit/routine_call.h"

namespace tensorwise::cuda::routines {

// Indices into `Source::kernels`.
inline constexpr int kTotalChunks = 0, kScanChunks = 1;
inline constexpr int kMakeRuns = 0, kMergeRuns = 1;
inline constexpr int kTakeItems = 0;
inline constexpr int kMakeItems = 0, kCountDigits = 1, kMoveItems = 2, kFindRows = 3,
                     kSumChunks = 4, kSumRows = 5;

struct Source {
  std::string Text() const;

  // They decide all the rest.
  std::string definitions;
  std::string_view body;
  std::vector<std::string> kernels;
  // Of a scan's total, or an item of a sort or a scatter.
  int64_t scratch_bytes = 0;
};

// In the order in which they run.
std::vector<Source> SourcesFor(const jit::RoutineCall& call);

}  // namespace tensorwise::cuda::routines
