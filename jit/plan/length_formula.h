// A member's scalar that follows from the lengths of the arguments alone, as `len(x) - 1` does.
// What a call makes from it is remembered on their axes, so later calls need not make it again.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

// Which of an input's ragged axes.
struct InputAxis {
  int input;
  int64_t ragged_before;
};

// Of a kInputAxis.
InputAxis AxisOfSymbol(const ops::Graph& graph, ops::SymbolId symbol);

struct LengthFormula {
  // Equal formulas have one number, in any program.
  uint64_t number;
  // One or more.
  std::vector<InputAxis> sources;
};

// Nothing if `scalar` needs more than lengths, or is the same for all members.
std::optional<LengthFormula> FindLengthFormula(const ops::Graph& graph, ops::NodeId scalar);

}  // namespace tensorwise::jit
