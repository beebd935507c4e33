// Chooses which schedules each stage gets.

#include "tensorwise/jit/schedules/schedule.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "fmt/format.h"
#include "tensorwise/jit/schedules/kernels.h"

namespace tensorwise::jit {
namespace {

// Past this cost for one row, a mispredicted branch is lost in the work, and more schedules would
// only lengthen the compile.
constexpr double kCostliestScheduled = 2000;
// `flat` and `columns` hold several vectors for each reduction of a sweep. With more than this,
// most are spilled, and LLVM's time grows with their square (compile_growth/sums).
constexpr size_t kMostReductionsInColumns = 16;
// Columns compute about three times as many elements as there are (deviation/poisson5).
constexpr double kCostliestInColumns = 12;

double CostOfRow(const Stage& stage) {
  double cost = 0;
  for (const auto& [domain, amount] : stage.cost)
    cost += domain == stage.extent.domain ? amount : 0;
  return cost / static_cast<double>(std::max<int64_t>(stage.extent.factor, 1));
}

bool IsVectorSweep(const Stage& stage) {
  return stage.IsSweep() && !stage.blind && stage.sweep().lanes == kLanes && stage.sweep().chunked;
}

// Whether `flat` can run the stage, which is a vector sweep.
bool SuitsTinyMembers(const Stage& stage) {
  return stage.flat && stage.extent.factor <= kLanes &&
         ActionsOf(stage.sweep().body, ActionKind::kReduce).size() <= kMostReductionsInColumns;
}

// If the stage can run in columns, adds the arrays that it must transpose.
bool FitsColumns(const Launch& launch, const Stage& stage, std::vector<TermId>& loads) {
  if (!stage.IsSweep()) return ActionsOf(stage.body, ActionKind::kAccumulate).empty();
  const Body& body = stage.sweep().body;
  if (!IsVectorSweep(stage) || !SuitsTinyMembers(stage) || !body.loops.empty() ||
      ActionsOf(body, ActionKind::kReduce).size() != body.actions.size() ||
      CostOfRow(stage) > kCostliestInColumns) {
    return false;
  }
  bool fits = true;
  std::vector<TermId> more = loads;
  for (const Action& action : body.actions) {
    launch.terms.Walk({action.value}, [&](TermId id) {
      const Term& term = launch.terms[id];
      fits &= term.kind != TermKind::kCheck && term.kind != TermKind::kGather;
      if (term.kind != TermKind::kLoad || term.free.empty()) return true;
      const Buffer& buffer = launch.buffers[term.buffer];
      fits &= buffer.storage == Storage::kArray && buffer.size == stage.extent;
      if (!std::ranges::count(more, id)) more.push_back(id);
      return true;
    });
  }
  if (fits) loads = std::move(more);
  return fits;
}

// How many stages from `first` should run in columns. `flat` transposes once for each reduction,
// and `columns` once for each array.
int StagesInColumns(const Launch& launch, const Stage& first) {
  if (!first.IsSweep()) return 0;
  std::vector<TermId> loads;
  size_t reductions = 0;
  const Stage* end = &first;
  for (; end != launch.stages.data() + launch.stages.size(); ++end) {
    if (end->IsSweep() && end->extent != first.extent) break;
    if (!FitsColumns(launch, *end, loads)) break;
    reductions += end->IsSweep() ? end->sweep().body.actions.size() : 0;
  }
  return loads.size() <= reductions ? static_cast<int>(end - &first) : 0;
}

class Scheduler {
 public:
  Scheduler(const Launch& launch, ops::ScalarFeatures features, int64_t& instructions,
            Schedules& all)
      : launch_(launch),
        features_(features),
        instructions_(instructions),
        all_(all),
        made_(all.launches.emplace_back()) {}

  void Run() {
    for (const Stage& stage : launch_.stages) {
      stage_ = &stage;
      made_.stages.push_back(Choose());
      in_columns_ = std::max(in_columns_ - 1, 0);
    }
    if (std::ranges::count(launch_.buffers, Storage::kConstant, &Buffer::storage) > 0) {
      made_.constants = Write("constants", WriteConstants);
    }
    auto is_tangled = [](const Stage& stage) { return stage.IsSweep() && !stage.flat; };
    if (launch_.has_tiles || std::ranges::none_of(launch_.stages, is_tangled)) return;
    made_.longest_in_cohorts = LongestInCohorts(launch_);
    if (made_.longest_in_cohorts.empty()) return;
    made_.cohorts =
        Write("cohorts", [&](KernelWriter& writer) { made_.cohort_bytes = WriteCohorts(writer); });
  }

 private:
  using Kernels = StageKernels<KernelId>;

  Kernels Choose() {
    const Stage& stage = *stage_;
    if (!stage.IsSweep()) return {.members = Write("scalars", WriteScalars)};
    if (stage.sweep().tiling == Tiling::kColumns)
      return {.members = Write("tiles", WriteMemberTiles)};
    if (stage.blind) return {.members = Write("rows", WriteBlind)};
    Kernels kernels{.members = Write("members", WriteMembers)};
    if (!IsVectorSweep(stage)) return kernels;
    if (!ActionsOf(stage.sweep().body, ActionKind::kReduce).empty()) {
      kernels.fold = Write("fold", WriteFold);
    }
    if (!launch_.per_member || CostOfRow(stage) > kCostliestScheduled) return kernels;

    if (!stage.extent.IsFixed() && stage.sweep().body.loops.empty()) {
      kernels.list_pieces = List("list_pieces", &Kernels::list_pieces, WriteListOfPieces);
      kernels.pieces = Write("pieces", WritePieces);
    }
    if (!SuitsTinyMembers(stage) || in_columns_ > 0) return kernels;
    in_columns_ = kernels.columns_stages = StagesInColumns(launch_, stage);
    if (in_columns_ > 0) {
      kernels.columns = Write("columns", [&](KernelWriter& writer) {
        WriteColumns(writer, {&stage, static_cast<size_t>(in_columns_)});
      });
      return kernels;
    }
    if (stage.counts_rows || !stage.member_values.empty()) {
      kernels.list_row_members =
          List("list_row_members", &Kernels::list_row_members, WriteListOfRowMembers);
    }
    kernels.flat = Write("flat", WriteFlat);
    return kernels;
  }

  KernelId Write(std::string_view name, absl::FunctionRef<void(KernelWriter&)> write) {
    LoopBuilder builder(
        fmt::format("launch{}_stage{}_{}", all_.launches.size() - 1, made_.stages.size(), name),
        features_, instructions_);
    KernelWriter writer(builder, launch_, *stage_);
    write(writer);
    made_.scratch_bytes = std::max(made_.scratch_bytes, writer.Finish());
    all_.kernels.push_back(std::move(builder).Finish());
    return {static_cast<int32_t>(all_.kernels.size()) - 1};
  }

  // Sweeps of one extent share their lists.
  KernelId List(std::string_view name, KernelId Kernels::* list, void (*write)(KernelWriter&)) {
    for (size_t i = 0; i < made_.stages.size(); ++i) {
      const KernelId earlier = made_.stages[i].*list;
      if (earlier && launch_.stages[i].extent == stage_->extent) return earlier;
    }
    return Write(name, write);
  }

  const Launch& launch_;
  const ops::ScalarFeatures features_;
  int64_t& instructions_;
  Schedules& all_;
  LaunchSchedules& made_;
  const Stage* stage_ = nullptr;
  // How many stages, from this one, a `columns` kernel runs.
  int in_columns_ = 0;
};

}  // namespace

Schedules MakeSchedules(const Plan& plan, ops::ScalarFeatures features) {
  Schedules all;
  int64_t instructions = 0;
  for (const Launch& launch : plan.launches) Scheduler(launch, features, instructions, all).Run();
  return all;
}

}  // namespace tensorwise::jit
