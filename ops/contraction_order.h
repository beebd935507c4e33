// Chooses the order in which a contraction of many operands takes them, two at a time.
//
// A label is an axis of the whole contraction. A step multiplies two values and sums the labels
// that nothing later needs; it costs a multiply-add for each combination of the labels of both.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "tensorwise/ops/graph.h"

namespace tensorwise::ops {

// Bit k stands for label k.
using LabelSet = uint64_t;

struct Factor {
  LabelSet labels;
  bool per_member;
};

// The operands are numbered from 0, and the steps' results after them.
struct ContractionStep {
  int left;
  int right;
  // The labels of its result.
  LabelSet kept;
};

// The cheapest order for up to a dozen operands; more are first brought down to a dozen greedily.
// `extents` has one for each label. A label that `result` lacks must be in two operands or more.
std::vector<ContractionStep> OrderContraction(absl::Span<const Factor> operands, LabelSet result,
                                              absl::Span<const Dim> extents);

// What ordering so many operands takes, in the steps of GraphBuilder::Spend.
size_t SearchCost(size_t operands);

// The number of elements that `labels` span, with a guess for each ragged extent.
double EstimatedSize(LabelSet labels, absl::Span<const Dim> extents);

}  // namespace tensorwise::ops
