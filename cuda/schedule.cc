#include "tensorwise/cuda/schedule.h"

#include <algorithm>
#include <bit>

#include "tensorwise/cuda/frame.h"
#include "tensorwise/jit/plan/tiling.h"

namespace tensorwise::cuda {
namespace {

using jit::Action;
using jit::ActionKind;
using jit::Body;
using jit::BufferId;
using jit::Launch;
using jit::Stage;
using Buffers = absl::flat_hash_set<BufferId>;
using Nest = absl::Span<const jit::Loop* const>;

// Blind work has no order to keep, so its chunks are short: a turn of a warp, or so much less than
// the plan's chunk of rows.
constexpr int64_t kBlindRowsDivisor = 16;
// A launch whose Term::cost is greater is written once, since copies take NVRTC time.
constexpr int kCostliestBySize = 96;

// Inner loops come before the actions of their body, and operands before what uses them.
void ListChecks(const Launch& launch, const Body& body, std::vector<jit::TermId>& checks) {
  for (const jit::Loop& loop : body.loops) ListChecks(launch, loop.body, checks);
  absl::flat_hash_set<jit::TermId> seen;
  auto visit = [&](jit::TermId id, auto& self) -> void {
    if (!seen.insert(id).second) return;
    for (jit::TermId operand : launch.terms[id].operands) self(operand, self);
    if (launch.terms[id].kind == jit::TermKind::kCheck && !std::ranges::count(checks, id)) {
      checks.push_back(id);
    }
  };
  for (jit::TermId operand : body.Operands()) visit(operand, visit);
}

struct Accesses {
  Buffers loaded;
  Buffers stored;
};

Accesses AccessesOf(const Launch& launch, const Stage& stage) {
  Accesses accesses;
  ForEachBody(stage.body, [&](const Body& body, Nest) {
    for (const Action& action : body.actions) {
      if (action.buffer) accesses.stored.insert(action.buffer);
    }
    launch.terms.Walk(body.Operands(), [&](jit::TermId id) {
      if (launch.terms[id].buffer) accesses.loaded.insert(launch.terms[id].buffer);
      return true;
    });
  });
  return accesses;
}

void FindRounds(const Launch& launch, Schedule& schedule) {
  // What the sweeps of the latest round store.
  Buffers unfinished;
  for (const Stage& stage : launch.stages) {
    const auto [loaded, stored] = AccessesOf(launch, stage);
    if (!stage.IsSweep() && &stage == &launch.stages.back()) {
      schedule.last = &stage;
      if (schedule.rounds.empty()) return;
      // Which team finishes last is chance, so it may add to no share.
      const std::vector<BufferId>& combined = schedule.rounds.back().combined;
      for (BufferId id : combined) unfinished.erase(id);
      schedule.last_waits =
          std::ranges::any_of(loaded, [&](BufferId id) { return unfinished.contains(id); }) ||
          (!combined.empty() && std::ranges::any_of(stage.body.actions, [](const Action& action) {
            return action.kind != ActionKind::kStore;
          }));
      return;
    }
    if (schedule.rounds.empty() ||
        std::ranges::any_of(loaded, [&](BufferId id) { return unfinished.contains(id); })) {
      schedule.rounds.push_back({{&stage, 0}});
      unfinished.clear();
    }
    Round& round = schedule.rounds.back();
    round.stages = {round.stages.data(), round.stages.size() + 1};
    round.combined.insert(round.combined.end(), stage.combined.begin(), stage.combined.end());
    if (stage.IsSweep()) unfinished.insert(stored.begin(), stored.end());
  }
}

void FindBuffers(const Launch& launch, Schedule& schedule) {
  Accesses all;
  for (const Stage& stage : launch.stages) {
    for (const Action& action : (stage.IsSweep() ? stage.sweep().body : stage.body).actions) {
      const bool scalar = !stage.IsSweep() || action.kind == ActionKind::kReduce;
      if (scalar && launch.buffers[action.buffer].storage == jit::Storage::kBlock) {
        schedule.held.insert(action.buffer);
      }
    }
    Accesses accesses = AccessesOf(launch, stage);
    all.loaded.merge(accesses.loaded);
    all.stored.merge(accesses.stored);
  }
  for (BufferId id : launch.buffers.ids()) {
    const jit::Buffer& buffer = launch.buffers[id];
    schedule.bounded |=
        buffer.storage == jit::Storage::kPartial || buffer.storage == jit::Storage::kLoop;
    if (!all.loaded.contains(id) || !all.stored.contains(id) || schedule.held.contains(id))
      continue;
    schedule.reread.insert(id);
    if (buffer.home) schedule.reread.insert(buffer.home);
  }
}

void FindDemands(const Launch& launch, const Stage& stage, Schedule& schedule) {
  auto add = [](auto& list, const auto& item) {
    if (!std::ranges::count(list, item)) list.push_back(item);
  };
  int64_t chunk_length = ChunkLengthOf(stage);
  if (schedule.blind && stage.sweep().tiling != jit::Tiling::kRows) {
    chunk_length = stage.sweep().lanes == 1 ? std::max<int64_t>(1, chunk_length / kBlindRowsDivisor)
                   : stage.sweep().body.loops.empty() ? kWarpTurn
                                                      : kWarpTurn / 2;
  }
  const int64_t parts = PartsOf(launch, stage);
  if (schedule.blind || parts > 1 || !stage.extent.IsFixedAtMost(chunk_length)) {
    add(schedule.cuts, Cut{stage.extent, chunk_length, parts});
  }
  ForEachBody(stage.body, [&](const Body& body, Nest nest) {
    if (nest.empty() || nest.back()->lanes == 1) return;
    const jit::Loop& loop = *nest.back();
    // A turn that holds loops of its own is enough for a thread. A quad of columns has two tiles.
    const bool tiled = loop.tiling == jit::Tiling::kColumns && nest.size() > 1;
    const int each_shift = body.loops.empty()                                ? kTurnShift
                           : tiled                                           ? 1
                           : QuadsOf(launch, schedule, loop) != Quads::kNone ? kTurnShift - 1
                                                                             : 0;
    add(schedule.demands,
        Demand{schedule.blind && loop.chunked ? jit::Size{chunk_length}
                                              : launch.terms.ExtentOf(loop.variable),
               loop.chunked ? chunk_length : INT64_MAX, each_shift});
  });
}

bool IsWorthWritingBySize(const Launch& launch, const Schedule& schedule) {
  int64_t cost = 0;
  for (const Stage& stage : launch.stages) {
    if (stage.IsSweep() && (stage.sweep().lanes == 1 || !stage.sweep().body.loops.empty()))
      return false;
    for (jit::TermId id : (stage.IsSweep() ? stage.sweep().body : stage.body).Operands())
      cost += 1 + launch.terms[id].cost;
  }
  return cost <= kCostliestBySize &&
         !std::ranges::all_of(schedule.demands, &jit::Size::IsFixed, &Demand::extent);
}

}  // namespace

int Demand::ShiftFor(int64_t length) const {
  const int64_t most = std::clamp<int64_t>(length, 1, chunk_length);
  return std::min<int>(kWarpShift, std::bit_width(static_cast<uint64_t>(most - 1) >> each_shift));
}

int64_t ChunkLengthOf(const Stage& stage) {
  return stage.sweep().tiling == jit::Tiling::kRows ? kBlockRows : stage.chunk_length;
}

int64_t PartsOf(const Launch& launch, const Stage& stage) {
  const jit::Loop& sweep = stage.sweep();
  if (sweep.tiling != jit::Tiling::kRows || !stage.combined.empty() ||
      !sweep.body.actions.empty() || sweep.body.loops.size() != 1) {
    return 1;
  }
  const jit::Loop& inner = sweep.body.loops[0];
  const jit::Size& extent = launch.terms.ExtentOf(inner.variable);
  const bool parted = sweep.chunked && inner.tiling == jit::Tiling::kNone && extent.IsFixed();
  return parted ? std::max<int64_t>(extent.factor, 1) : 1;
}

Quads QuadsOf(const Launch& launch, const Schedule& schedule, const jit::Loop& loop) {
  if (launch.terms.ExtentOf(loop.variable).factor % kThreadLanes == 0 ||
      (schedule.blind && loop.chunked)) {
    return Quads::kPacked;
  }
  const bool reduces =
      std::ranges::count(loop.body.actions, ActionKind::kReduce, &Action::kind) > 0;
  return reduces || loop.body.loops.empty() ? Quads::kSpread : Quads::kNone;
}

Schedule MakeSchedule(const Launch& launch) {
  Schedule schedule;
  for (const Stage& stage : launch.stages) ListChecks(launch, stage.body, schedule.checks);
  // A fault must name its member.
  schedule.blind = launch.stages.size() == 1 && launch.stages[0].blind && schedule.checks.empty();
  FindRounds(launch, schedule);
  FindBuffers(launch, schedule);
  for (const Stage& stage : launch.stages) {
    if (stage.IsSweep()) FindDemands(launch, stage, schedule);
  }
  schedule.by_size = IsWorthWritingBySize(launch, schedule);
  return schedule;
}

}  // namespace tensorwise::cuda
