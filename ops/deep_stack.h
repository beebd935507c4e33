// Passes recurse along chains of operations, which limits.h bounds. The longest chain needs more
// stack than some callers' threads have.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tensorwise::ops {

// Runs `work` on this thread if its stack has room, and otherwise on a new one, for which it waits.
// So `work` must not rely on the caller's thread-local state. What it throws reaches the caller.
absl::Status OnDeepStack(absl::FunctionRef<void()> work);

}  // namespace tensorwise::ops
