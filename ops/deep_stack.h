// Passes recurse along chains of operations, which limits.h bounds. The longest chain needs more
// stack than some callers' threads have.
#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace tensorwise::ops {

// The longest chain for which a main thread usually has room.
inline constexpr int kShallow = 250;

// Runs `work` on this thread if its stack has room for chains of `depth` operations, and otherwise
// on a new one, for which it waits. So `work` must not rely on the caller's thread-local state.
// What it throws reaches the caller.
absl::Status OnDeepStack(int depth, absl::FunctionRef<absl::Status()> work);

}  // namespace tensorwise::ops
