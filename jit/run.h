// Takes a call's members through a program's passes.
#pragma once

#include "absl/status/status.h"
#include "tensorwise/jit/call.h"
#include "tensorwise/jit/specialisation.h"

namespace tensorwise::jit {

// A mistake in the data names the first member at fault.
absl::Status RunPasses(const Specialisation& code, Batch& batch, const Results& results,
                       Profiler* profiler = nullptr);

// What a public function gives in place of std::bad_alloc. It allocates nothing.
absl::Status Exhausted();

}  // namespace tensorwise::jit
