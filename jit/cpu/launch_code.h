// A launch as the executor needs it: its functions, and what the plan says in a form quick to read.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "tensorwise/jit/cpu/compiler.h"
#include "tensorwise/jit/plan/plan.h"
#include "tensorwise/jit/schedules/schedule.h"
#include "tensorwise/nested/fork.h"

namespace tensorwise::jit::cpu {

// The cost of a task, some microseconds, and the fewest that repay waking another thread.
inline constexpr double kTaskCost = 100'000;
inline constexpr int64_t kFewestTasks = 4;

// A Size, with its domain as an index into the launch's, or -1.
struct Measure {
  int64_t factor = 0;
  int domain = -1;

  friend bool operator==(const Measure&, const Measure&) = default;
};

struct BufferCode {
  int word;
  // For one member, or for all if they share it.
  Measure bytes;
  bool per_member;
  DType dtype;
  Op combine;
  ArrayId array;
  // The word of the buffer's home, or -1.
  int home;
  // Of a histogram. `bytes` counts them all.
  int copies;
  bool for_each_row;
};

struct StreamCode {
  int word;
  // For one unit of the streams' domain.
  int64_t bytes;
};

struct StageCode : StageKernels<KernelFunction> {
  Measure extent;
  int64_t chunk_length;
  // Of its sweep.
  Tiling tiling;
  int64_t shared_columns;
  std::vector<BufferCode> combined;
  // The histograms that it adds to.
  std::vector<BufferCode> scattered;
  // For each member.
  std::vector<Measure> cost;
  // What a chunk prefetches, as many as the launch has: each that it does not touch is replaced by
  // one that it does.
  std::vector<StreamCode> chunk_streams;
};

struct LaunchCode {
  LaunchCode(const Launch& launch, const LaunchSchedules& schedules,
             absl::Span<const KernelFunction> functions);

  int words;
  std::vector<StageCode> stages;
  // The buffers, by Storage.
  std::vector<BufferCode> arrays;
  std::vector<BufferCode> partials;
  std::vector<BufferCode> block_scratch;
  std::vector<BufferCode> loop_scratch;
  std::vector<BufferCode> constants;
  int64_t schedule_scratch_bytes;

  bool has_tiles;
  // The first call runs this kernel, if there is one, and keeps the `constants` that it fills.
  KernelFunction fill_constants = nullptr;
  mutable Mutex filling;
  mutable std::vector<std::shared_ptr<void>> filled;

  // Null if there is no such kernel. Its scratch is the sum of the measures, at the longest
  // lengths.
  KernelFunction cohorts = nullptr;
  std::vector<int64_t> longest_in_cohorts;
  std::vector<Measure> cohort_bytes;

  // For each member: the cost of all stages, and the bytes that they touch.
  std::vector<Measure> cost;
  std::vector<Measure> footprint;
  // A member is long if it passes one of these lengths of a domain. Sweeps cut it into chunks.
  std::vector<Measure> longest_whole;
  int64_t most_block_members = kMostBlockMembers;
  // Whether all members can be one block, since no stage minds where they end.
  bool blind = false;
  // Fewer than kLanes members, with no domain longer than this, are too little work to divide among
  // blocks or to prefetch for. -1 if even empty ones are not.
  int64_t longest_small = -1;

  bool revisits;
  std::vector<StreamCode> streams;
  int stream_domain = -1;
  // Where the last search for the Prefetcher's rate ended: for each stage's chunks, and last for
  // blocks. They change no result.
  mutable std::vector<std::atomic<int64_t>> rates;
};

}  // namespace tensorwise::jit::cpu
