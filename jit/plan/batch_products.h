// Sums of products over all members, such as `batch_sum(x.T @ g)`, a shared weight's gradient.
//
// Such a sum is blind to where members end, so it is one product down the packed rows of its
// operands. Those are divided afresh into even *parts*, which stand in for the members: one launch
// stores each part's product, and another adds them. The number of parts depends on the sizes
// alone, and their products take a bounded memory.
#pragma once

#include <array>

#include "absl/container/flat_hash_map.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// `a.T @ b`. Each operand has the summed axes and then its own, of `widths` elements in all.
struct BatchProduct {
  std::array<ops::NodeId, 2> operands;
  std::array<int64_t, 2> widths;
};

// By their kBatchReduce, those that are wide enough for tiles. Appends to the graph any operand
// that must be laid out anew.
absl::flat_hash_map<ops::NodeId, BatchProduct> FindBatchProducts(ops::Graph& graph);

// Appends to `plan` the two launches that fill `result` from the stored operands.
void PlanBatchProduct(const BatchProduct& product, std::array<ArrayId, 2> operands, ArrayId result,
                      ops::SourceSpan span, Tuning tuning, Plan& plan);

}  // namespace tensorwise::jit
