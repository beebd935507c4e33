// Stands for this folder in a library that is built for a GPU alone.

#include "tensorwise/jit/backend.h"

namespace tensorwise {
namespace {

absl::Status NoCpu() { return absl::UnimplementedError("this build has no CPU back end"); }

class AbsentCpu final : public jit::Backend {
 public:
  jit::Tuning tuning() const override { return {}; }
  // The arguments of a call may yet be on a GPU.
  absl::Status Check(const CompileOptions& /*options*/) const override { return absl::OkStatus(); }
  absl::StatusOr<std::unique_ptr<jit::Executable>> Compile(
      const jit::Plan& /*plan*/, const CompileOptions& /*options*/) const override {
    return NoCpu();
  }
  absl::Status Run(const jit::RoutineCall& /*call*/) const override { return NoCpu(); }
  absl::Status Explain(const jit::Plan& /*plan*/, const CompileOptions& /*options*/,
                       Explanation& /*explanation*/) const override {
    return NoCpu();
  }
};

}  // namespace

const jit::Backend& jit::CpuBackend() {
  static const AbsentCpu backend;
  return backend;
}

absl::Status SetNumThreads(int /*threads*/) { return NoCpu(); }

int NumThreads() { return 1; }

}  // namespace tensorwise
