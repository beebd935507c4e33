// The CPU's code for the routines of ops/routine.h.
#pragma once

#include "absl/status/status.h"
#include "tensorwise/jit/routine_call.h"

namespace tensorwise::jit::cpu::routines {

// Each needs a result with at least one element.
absl::Status Scan(const RoutineCall& call);  // kScan and kLinearScan.
absl::Status Sort(const RoutineCall& call);  // kSort and kTop.
absl::Status Argsort(const RoutineCall& call);
absl::Status Compress(const RoutineCall& call);
absl::Status Scatter(const RoutineCall& call);
absl::Status Take(const RoutineCall& call);

}  // namespace tensorwise::jit::cpu::routines
