// The GPU's back end: a kernel for each launch, their machine code, and the executor.

#include "tensorwise/jit/backend.h"

#include <map>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwise/cuda/compiler.h"
#include "tensorwise/cuda/context.h"
#include "tensorwise/cuda/cublas.h"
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
  std::vector<LaunchCode> kernels;
  // For each launch: the number of its kernel, or else what cuBLAS is to do.
  std::vector<std::variant<int, Gemm>> launches;
  std::string source;
};

// Adds the loop IR and the remarks to `explanation`, unless that is null.
Program WriteProgram(const jit::Plan& plan, Explanation* explanation) {
  Program program{.source = std::string(Prelude())};
  int64_t instructions = 0;
  for (const jit::Launch& launch : plan.launches) {
    const size_t number = program.launches.size();
    if (const std::optional<Gemm> gemm = AsGemm(launch)) {
      const absl::Status opened = OpenCublas();
      if (explanation != nullptr) {
        explanation->plan +=
            opened.ok() ? fmt::format("launch {} is run by cuBLAS\n", number)
                        : fmt::format("launch {} is generated code, for want of cuBLAS: {}\n",
                                      number, std::string(opened.message()));
      }
      if (opened.ok()) {
        program.launches.emplace_back(*gemm);
        continue;
      }
    }
    program.launches.emplace_back(static_cast<int>(program.kernels.size()));
    LaunchCode& code = program.kernels.emplace_back(
        LaunchCode{plan, launch, fmt::format("launch{}", number), MakeSchedule(launch)});
    const jit::Kernel kernel = WriteKernel(code.name, plan, launch, code.schedule, instructions);
    if (explanation != nullptr) explanation->loops += ToString(kernel);
    code.words = Emit(kernel, program.source);
  }
  return program;
}

class GpuExecutable final : public jit::Executable {
 public:
  GpuExecutable(const Context& context, const Cublas& cublas, const jit::Plan& plan,
                Program program, std::shared_ptr<const Module> module)
      : context_(context),
        cublas_(cublas),
        plan_(plan),
        kernels_(std::move(program.kernels)),
        launches_(std::move(program.launches)),
        module_(std::move(module)) {}

  absl::Status Run(jit::LaunchCall& call) const override {
    if (const int* kernel = std::get_if<int>(&launches_[call.launch]))
      return Execute(context_, kernels_[*kernel], module_->function(*kernel), call);
    TW_RETURN_IF_ERROR(
        cublas_.Run(std::get<Gemm>(launches_[call.launch]), plan_.launches[call.launch], call));
    call.library = "cuBLAS";
    if (call.stage_times == nullptr) return absl::OkStatus();
    call.stage_times[0] = 1;
    return context_.Synchronize();
  }

 private:
  const Context& context_;
  const Cublas& cublas_;
  const jit::Plan& plan_;
  std::vector<LaunchCode> kernels_;
  std::vector<std::variant<int, Gemm>> launches_;
  // Null if there are no kernels.
  std::shared_ptr<const Module> module_;
};

class Gpu final : public Context, public jit::Backend {
 public:
  using Context::Context;

  // A chunk is four turns of a warp: eight would gain on mse/big and lose on mse/medium. Memory
  // moves an element in the time of dozens of instructions, so that even an `exp` is cheaper to
  // compute twice than to store.
  jit::Tuning tuning() const override {
    return {.chunk_elements = 1024, .worth_storing = 64, .blas = true};
  }

  absl::Status Check(const CompileOptions& /*options*/) const override {
    return DescribeCompiler(architecture()).status();
  }

  absl::StatusOr<std::unique_ptr<jit::Executable>> Compile(
      const jit::Plan& plan, const CompileOptions& options) const override {
    Program program = WriteProgram(plan, nullptr);
    std::vector<std::string> kernels;
    kernels.reserve(program.kernels.size());
    for (const LaunchCode& launch : program.kernels) kernels.push_back(launch.name);
    std::shared_ptr<const Module> module;
    if (!kernels.empty()) {
      TW_ASSIGN_OR_RETURN(module, Module::Find(*this, program.source, kernels, options.disk_cache));
    }
    return std::make_unique<GpuExecutable>(*this, cublas_, plan, std::move(program),
                                           std::move(module));
  }

  absl::Status Run(const jit::RoutineCall& call) const override { return routines_.Run(call); }

  absl::Status Explain(const jit::Plan& plan, const CompileOptions& /*options*/,
                       Explanation& explanation) const override {
    explanation.code = WriteProgram(plan, &explanation).source;
    return absl::OkStatus();
  }

 private:
  routines::Runner routines_{*this};
  Cublas cublas_{*this};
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
