// The reference interpreter: runs a graph one member and one element at a time, with libm. Tests
// compare compiled code with it. It is not part of the library, so nothing can fall back to it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/value.h"
#include "tensorwise/ops/graph.h"

namespace tensorwise::ops {

// `inputs` match `graph.inputs`, with a number as a tensor of rank 0. Each result is a tensor for
// each of the `members` that is kept, or a single one if it is shared. Float sums are taken in long
// double.
absl::StatusOr<std::vector<std::vector<Tensor>>> Interpret(const Graph& graph,
                                                           absl::Span<const Value> inputs,
                                                           int64_t members);

}  // namespace tensorwise::ops
