// What a device must provide to run plans.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/plan/plan.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/jit/routine_call.h"
#include "tensorwise/nested/accelerator.h"
#include "tensorwise/nested/ragged_axis.h"

namespace tensorwise::jit {

// The elements of an Array, on the call's device: those of its first member, and the others
// straight after. A number's are on the CPU.
struct ArrayData {
  const void* data;
  int64_t bytes;
};

// A check that failed.
struct Fault {
  int64_t member;
  // The kCheck, among the launch's terms.
  TermId check;
  uint64_t culprit_bits;
};

// One launch of one call. Every extent has been checked.
struct LaunchCall {
  int launch;
  // 1 for a launch that runs once, whatever the batch has.
  int64_t members;
  int64_t batch_members;
  // One for each of the launch's domains, and of the plan's arrays.
  absl::Span<const RaggedAxis* const> domains;
  absl::Span<const ArrayData> arrays;
  // If not null, receives for each stage a figure in proportion to its time, and the launch has
  // finished on return.
  double* stage_times = nullptr;
  // Set to the fault of the first member that has one.
  std::optional<Fault> fault;
  // Set to the name of the library that ran the launch, if one did.
  std::string_view library;
};

// The sum of an estimate over the call's members.
inline double Total(const Polynomial& polynomial, const Launch& launch, const LaunchCall& call) {
  double total = 0;
  for (const auto& [domain, amount] : polynomial) {
    const int64_t length =
        domain.empty() ? call.members : call.domains[launch.IndexOf(domain)]->total();
    total += amount * static_cast<double>(length);
  }
  return total;
}

// A plan's code. Safe to run from many threads.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual absl::Status Run(LaunchCall& call) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual Tuning tuning() const = 0;
  // Whether code made with `options` has instructions that multiply bfloat16.
  virtual bool MultipliesBFloat16(const CompileOptions& /*options*/) const { return false; }
  // Whether this machine can run code made with `options`.
  virtual absl::Status Check(const CompileOptions& options) const = 0;
  // `plan` must outlive the result. This and Explain throw ProgramError if the code is too large.
  virtual absl::StatusOr<std::unique_ptr<Executable>> Compile(
      const Plan& plan, const CompileOptions& options) const = 0;
  // On a GPU, this only queues the work.
  virtual absl::Status Run(const RoutineCall& call) const = 0;
  // Fills in `loops` and `code`, and in `plan` any remarks on it.
  virtual absl::Status Explain(const Plan& plan, const CompileOptions& options,
                               Explanation& explanation) const = 0;
};

const Backend& CpuBackend();

// Every Accelerator is also a Backend.
inline const Backend& BackendOf(Device device) {
  return device.is_cpu() ? CpuBackend() : dynamic_cast<const Backend&>(*device.accelerator());
}

}  // namespace tensorwise::jit
