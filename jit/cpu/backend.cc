// The CPU's back end: schedules, their machine code, and the executor.

#include "tensorwise/jit/backend.h"

#include <deque>
#include <utility>

#include "tensorwise/jit/cpu/compiler.h"
#include "tensorwise/jit/cpu/executor.h"
#include "tensorwise/jit/cpu/launch_code.h"
#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/target.h"
#include "tensorwise/jit/kernel_cache.h"
#include "tensorwise/jit/schedules/schedule.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace cpu {
namespace {

std::string Listing(const Schedules& schedules) {
  std::string text;
  for (const Kernel& kernel : schedules.kernels) text += ToString(kernel);
  return text;
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const Plan& plan, const Schedules& schedules,
                std::shared_ptr<const LoadedCode> code)
      : code_(std::move(code)) {
    for (size_t i = 0; i < plan.launches.size(); ++i) {
      launches_.emplace_back(plan.launches[i], schedules.launches[i],
                             static_cast<const CpuCode&>(*code_).functions);
    }
  }

  absl::Status Run(LaunchCall& call) const override {
    return Execute(launches_[call.launch], call);
  }

 private:
  std::shared_ptr<const LoadedCode> code_;
  std::deque<LaunchCode> launches_;
};

class Cpu final : public Backend {
 public:
  // A chunk is some microseconds of work, against the tenth of one that it costs. An `exp` is worth
  // storing, and `(x - y)**2` is not.
  Tuning tuning() const override {
    return {.chunk_elements = 32768, .worth_storing = 8, .histogram_copies = 4};
  }

  bool MultipliesBFloat16(const CompileOptions& options) const override {
    const absl::StatusOr<const Target*> target = FindTarget(options.cpu_target);
    return target.ok() && (*target)->bfloat16;
  }

  absl::Status Check(const CompileOptions& options) const override {
    return FindTarget(options.cpu_target).status();
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(
      const Plan& plan, const CompileOptions& options) const override {
    TW_ASSIGN_OR_RETURN(const Target* target, FindTarget(options.cpu_target));
    const Schedules schedules = MakeSchedules(plan, target->scalar);
    const std::string key = fmt::format("{} {} {} {}\n{}", CompilerVersion(), target->triple,
                                        target->cpu, target->features, Listing(schedules));
    TW_ASSIGN_OR_RETURN(
        std::shared_ptr<const LoadedCode> code,
        FindCode(
            key, options.disk_cache,
            [&] { return CompileKernels(schedules.kernels, *target, Format::kObject); },
            [&](const std::string& object) { return LoadKernels(schedules.kernels, object); }));
    return std::make_unique<CpuExecutable>(plan, schedules, std::move(code));
  }

  absl::Status Run(const RoutineCall& call) const override {
    if (call.to.rows() == 0 || call.width == 0) return absl::OkStatus();
    switch (call.routine) {
      case ops::Routine::kScan:
      case ops::Routine::kLinearScan:
        return routines::Scan(call);
      case ops::Routine::kSort:
      case ops::Routine::kTop:
        return routines::Sort(call);
      case ops::Routine::kArgsort:
        return routines::Argsort(call);
      case ops::Routine::kCompress:
        return routines::Compress(call);
      case ops::Routine::kScatter:
        return routines::Scatter(call);
      case ops::Routine::kTake:
        break;
    }
    return routines::Take(call);
  }

  absl::Status Explain(const Plan& plan, const CompileOptions& options,
                       Explanation& explanation) const override {
    TW_ASSIGN_OR_RETURN(const Target* target, FindTarget(options.cpu_target));
    const Schedules schedules = MakeSchedules(plan, target->scalar);
    explanation.loops = Listing(schedules);
    TW_ASSIGN_OR_RETURN(explanation.code,
                        CompileKernels(schedules.kernels, *target, Format::kAssembly));
    return absl::OkStatus();
  }
};

}  // namespace
}  // namespace cpu

const Backend& CpuBackend() {
  static const Backend& backend = *new cpu::Cpu;
  return backend;
}

}  // namespace tensorwise::jit
