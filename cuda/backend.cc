// The GPU's back end: a kernel for each launch, their machine code, and the executor.

#include "tensorwise/jit/backend.h"

#include <map>
#include <utility>
#include <vector>

#include "tensorwise/cuda/compiler.h"
#include "tensorwise/cuda/context.h"
#include "tensorwise/cuda/device.h"
#include "tensorwise/cuda/emitter.h"
#include "tensorwise/cuda/executor.h"
#include "tensorwise/cuda/kernel.h"
#include "tensorwise/cuda/module.h"
#include "tensorwise/cuda/routines/runner.h"

namespace tensorwise {
namespace cuda {
namespace {

struct Program {
  std::vector<LaunchCode> launches;
  std::string source;
};

// Adds the loop IR to `listing`, unless that is null.
Program WriteProgram(const jit::Plan& plan, std::string* listing) {
  Program program{.source = std::string(Prelude())};
  for (const jit::Launch& launch : plan.launches) {
    LaunchCode& code = program.launches.emplace_back(LaunchCode{
        plan, launch, fmt::format("launch{}", program.launches.size()), MakeSchedule(launch)});
    const jit::Kernel kernel = WriteKernel(code.name, plan, launch, code.schedule);
    if (listing != nullptr) *listing += ToString(kernel);
    code.words = Emit(kernel, program.source);
  }
  return program;
}

class GpuExecutable final : public jit::Executable {
 public:
  GpuExecutable(const Context& context, std::vector<LaunchCode> launches,
                std::shared_ptr<const Module> module)
      : context_(context), launches_(std::move(launches)), module_(std::move(module)) {}

  absl::Status Run(jit::LaunchCall& call) const override {
    return Execute(context_, launches_[call.launch], module_->function(call.launch), call);
  }

 private:
  const Context& context_;
  std::vector<LaunchCode> launches_;
  std::shared_ptr<const Module> module_;
};

class Gpu final : public Context, public jit::Backend {
 public:
  using Context::Context;

  // A chunk is four turns of a warp. Memory moves an element in the time of dozens of instructions,
  // so that even an `exp` is cheaper to compute twice than to store.
  jit::Tuning tuning() const override { return {.chunk_elements = 1024, .worth_storing = 64}; }

  absl::Status Check(const CompileOptions& /*options*/) const override {
    return DescribeCompiler(architecture()).status();
  }

  absl::StatusOr<std::unique_ptr<jit::Executable>> Compile(
      const jit::Plan& plan, const CompileOptions& options) const override {
    Program program = WriteProgram(plan, nullptr);
    std::vector<std::string> kernels;
    kernels.reserve(program.launches.size());
    for (const LaunchCode& launch : program.launches) kernels.push_back(launch.name);
    TW_ASSIGN_OR_RETURN(std::shared_ptr<const Module> module,
                        Module::Find(*this, program.source, kernels, options.disk_cache));
    return std::make_unique<GpuExecutable>(*this, std::move(program.launches), std::move(module));
  }

  absl::Status Run(const jit::RoutineCall& call) const override { return routines_.Run(call); }

  absl::Status Explain(const jit::Plan& plan, const CompileOptions& /*options*/,
                       Explanation& explanation) const override {
    explanation.code = WriteProgram(plan, &explanation.loops).source;
    return absl::OkStatus();
  }

 private:
  routines::Runner routines_{*this};
};

}  // namespace
}  // namespace cuda

absl::StatusOr<Device> CudaDevice(int index) {
  TW_ASSIGN_OR_RETURN(const cuda::Driver* driver, cuda::Driver::Get());
  // Never destroyed, since tensors in static storage may outlive them.
  static auto& mutex = *new std::mutex;
  static auto& opened = *new std::map<int, const cuda::Gpu*>;
  const std::lock_guard lock(mutex);
  if (const auto found = opened.find(index); found != opened.end()) return Device(found->second);

  int count = 0;
  TW_CUDA(*driver, cuDeviceGetCount, &count);
  if (index < 0 || index >= count) {
    return absl::UnavailableError(
        fmt::format("there is no CUDA device {}: the driver sees {}", index, count));
  }
  auto gpu = std::make_unique<cuda::Gpu>(*driver, index);
  TW_RETURN_IF_ERROR(gpu->Open());
  AddAccelerator(*gpu);
  return Device(opened[index] = gpu.release());
}

}  // namespace tensorwise
