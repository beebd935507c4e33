// One pass of a call: goes through its plan's phases, finds memory for each array, and starts each
// launch and routine.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tensorwise/jit/batch.h"
#include "tensorwise/jit/lengths.h"
#include "tensorwise/jit/profiler.h"
#include "tensorwise/jit/scratch.h"
#include "tensorwise/jit/specialisation.h"

namespace tensorwise::jit {

// One for each of the graph's outputs: either made by the call, or given to it. With both,
// the gradients of nested inputs are made, and the rest are given.
struct Results {
  absl::Span<std::optional<Value>> made;
  absl::Span<const Value> given;
};

class Call {
 public:
  // `profiler` may be null.
  Call(const Pass& code, Batch& batch, const Results& results, Profiler* profiler);

  // `arguments` are the caller's, which no given result may overlap.
  absl::Status Run(absl::Span<const Argument* const> arguments);

 private:
  absl::Status TakeResults(absl::Span<const Argument* const> arguments);
  absl::Status Bind(const Binding& binding);
  absl::Status Launch(int index);
  absl::Status LaunchOnce(int index);
  absl::Status Start(int index);
  absl::Status RunRoutine(const RoutineStep& step);
  absl::Status Divide(const RoutineStep& step, RoutineCall& call);
  absl::Status Provide(ArrayId id);
  absl::Status AllocateTemporary(ArrayId id);
  absl::Status AllocateResult(ArrayId id);
  absl::Status CheckResult(const Array& array);
  absl::Status WrongResult(const Array& array) const;

  const Pass& code_;
  Batch& batch_;
  const int64_t members_;
  const absl::Span<std::optional<Value>> made_;
  const absl::Span<const Value> given_;
  Profiler* const profiler_;

  Lengths lengths_;
  absl::FixedArray<ArrayData, 16> arrays_;
  // For temporaries on the CPU, and elsewhere.
  Scratch scratch_;
  std::vector<std::shared_ptr<void>> device_scratch_;
};

}  // namespace tensorwise::jit
