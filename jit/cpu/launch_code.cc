#include "tensorwise/jit/cpu/launch_code.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/scratch.h"

namespace tensorwise::jit::cpu {
namespace {

// Beyond any real cost or size, and safe to add to.
constexpr int64_t kGreatestFactor = int64_t{1} << 61;

void AddTo(std::vector<Measure>& sum, Measure part) {
  auto entry = std::ranges::find(sum, part.domain, &Measure::domain);
  if (entry == sum.end()) entry = sum.insert(entry, {0, part.domain});
  entry->factor = std::min(entry->factor + std::min(part.factor, kGreatestFactor), kGreatestFactor);
}

BufferCode Describe(const Launch& launch, BufferId id) {
  const Buffer& buffer = launch.buffers[id];
  return {BufferWord(launch, id),
          {SaturatingProduct(buffer.size.factor, int64_t{SizeOf(buffer.dtype)} * buffer.lanes),
           launch.IndexOf(buffer.size.domain)},
          buffer.per_member,
          buffer.dtype,
          buffer.combine,
          buffer.array,
          buffer.home ? BufferWord(launch, buffer.home) : -1,
          buffer.lanes,
          buffer.for_each_row};
}

StageCode Describe(const Launch& launch, const Stage& stage, const StageKernels<KernelId>& made,
                   absl::Span<const KernelFunction> functions) {
  auto function = [&](KernelId id) { return id ? functions[id.index] : nullptr; };
  StageCode code{{function(made.members), function(made.pieces), function(made.fold),
                  function(made.flat), function(made.columns), function(made.list_pieces),
                  function(made.list_row_members), made.columns_stages},
                 {stage.extent.factor, launch.IndexOf(stage.extent.domain)},
                 stage.IsSweep() ? stage.chunk_length : INT64_MAX,
                 stage.IsSweep() ? stage.sweep().tiling : Tiling::kNone,
                 stage.columns};
  for (BufferId id : stage.combined) code.combined.push_back(Describe(launch, id));
  ForEachBody(stage.body, [&](const Body& body, absl::Span<const Loop* const>) {
    for (const Action& action : body.actions) {
      if (!action.slot) continue;
      const BufferCode buffer = Describe(launch, action.buffer);
      if (!std::ranges::count(code.scattered, buffer.word, &BufferCode::word))
        code.scattered.push_back(buffer);
    }
  });
  for (const auto& [domain, amount] : stage.cost) {
    AddTo(code.cost,
          {std::llround(std::min<double>(amount, kGreatestFactor)), launch.IndexOf(domain)});
  }
  return code;
}

int64_t LongestSmall(const LaunchCode& code) {
  double spare = kTaskCost / kLanes;
  double each = 1;
  for (const auto [factor, domain] : code.cost) {
    domain < 0 ? spare -= static_cast<double>(factor) : each += static_cast<double>(factor);
  }
  auto longest = static_cast<int64_t>(std::max(-1.0, std::floor(spare / each)));
  for (const auto [limit, domain] : code.longest_whole) {
    longest = domain >= 0 ? std::min(longest, limit) : limit > 0 ? longest : -1;
  }
  return longest;
}

}  // namespace

LaunchCode::LaunchCode(const Launch& launch, const LaunchSchedules& schedules,
                       absl::Span<const KernelFunction> functions)
    : words(FrameWords(launch)),
      schedule_scratch_bytes(schedules.scratch_bytes),
      has_tiles(launch.has_tiles),
      longest_in_cohorts(schedules.longest_in_cohorts),
      revisits(launch.revisits),
      rates(launch.stages.size() + 1) {
  std::vector<BufferCode>* by_storage[] = {&arrays, &partials, &block_scratch, &loop_scratch,
                                           &constants};
  for (BufferId id : launch.buffers.ids()) {
    const BufferCode buffer = Describe(launch, id);
    by_storage[static_cast<int>(launch.buffers[id].storage)]->push_back(buffer);
    if (buffer.per_member && buffer.home < 0) AddTo(footprint, buffer.bytes);
  }
  if (schedules.constants) fill_constants = functions[schedules.constants.index];
  if (schedules.cohorts) cohorts = functions[schedules.cohorts.index];
  for (const auto& [domain, bytes] : schedules.cohort_bytes) {
    AddTo(cohort_bytes, {std::llround(bytes), launch.IndexOf(domain)});
  }
  for (size_t i = 0; i < launch.stages.size(); ++i) {
    const StageCode& stage =
        stages.emplace_back(Describe(launch, launch.stages[i], schedules.stages[i], functions));
    for (Measure part : stage.cost) AddTo(cost, part);
    if (launch.stages[i].IsSweep() && stage.extent.factor > 0 && stage.tiling != Tiling::kColumns) {
      const Measure limit = {stage.chunk_length / stage.extent.factor, stage.extent.domain};
      if (!std::ranges::count(longest_whole, limit)) longest_whole.push_back(limit);
    }
  }
  for (const Stream& stream : launch.streams) {
    const BufferCode buffer = Describe(launch, stream.buffer);
    streams.push_back({buffer.word, buffer.bytes.factor});
    stream_domain = buffer.bytes.domain;
  }
  for (size_t i = 0; i < stages.size(); ++i) {
    const auto touched = launch.stages[i].streams;
    if (touched.none() || stages[i].extent.domain != stream_domain) continue;
    for (size_t k = 0; k < streams.size(); ++k) {
      stages[i].chunk_streams.push_back(
          streams[touched[k] ? k : std::countr_zero(touched.to_ulong())]);
    }
  }
  blind = block_scratch.empty() && std::ranges::all_of(launch.stages, &Stage::blind);
  // Only sweeps make lists, which limit a block.
  if (std::ranges::none_of(launch.stages, &Stage::IsSweep)) most_block_members *= kLanes;
  longest_small = LongestSmall(*this);
}

}  // namespace tensorwise::jit::cpu
