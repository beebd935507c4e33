// What a program computes on one batch of a stream, when it cannot see the other batches.
//
// A *total* is a value that combines all members: each use of a `batch_` function makes one or two.
// A pass over the stream *gathers* the totals that need no other, a part from each batch. From then
// on they are *known*: the graph is built again, and takes them as inputs that no program can name.
#pragma once

#include <string>
#include <vector>

#include "tensorwise/ops/graph.h"

namespace tensorwise::ops {

// The names of those inputs: a number, which is how many members come before the batch; a tensor
// for each known total; and a number for each of its extents.
inline constexpr const char* kFirstMemberInput = "#first";
std::string TotalInput(int total);
std::string ExtentInput(int total, int axis);

struct Gathered {
  // An index into the graph's totals.
  int total;
  // Combines the parts.
  Op op;
  // Whether the next output is the total's `first_member`.
  bool has_first_member;
};

struct BatchStep {
  // Those that are left, this one included.
  int passes;
  // In the last pass, the graph's first outputs are this many: the results for each member.
  size_t results;
  // Its other outputs.
  std::vector<Gathered> gathered;
};

// A gradient flows back through totals, so its graph is built with none known. This then adds the
// inputs for those that are, and puts them in their places. Throws ProgramError.
void AssumeTotals(Graph& graph, absl::Span<const Input> known);

// Changes `graph` to give what one batch can.
BatchStep CutToBatch(Graph& graph);

// Changes `graph`, which knows all the totals that it needs, to give its shared results alone.
void CutToShared(Graph& graph);

}  // namespace tensorwise::ops
