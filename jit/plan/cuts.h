// Chooses the *cuts*: nodes that end their launch, and are stored for their readers.
//
// A matrix product is too costly to compute twice, so it is cut, along with the maps that follow
// it: `gelu(x @ W + b)` is stored, and `x @ W` is not. The exception has two ragged axes, as
// attention's scores do, and is no convolution. That stays in the loops that read it, and lives a
// few rows at a time.
//
// A gather hands its index down, so what it reads is written out once for each place at which it is
// read. In `x = x[::2] + x[1::2]`, done over and over, the places double with each step. A cut
// every few steps keeps the code, and the work for each element, in proportion to the program.
#pragma once

#include <vector>

#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

// A launch is *crowded* if it writes one value out at more places than this.
inline constexpr int kCrowdedPlaces = 64;
// A window, or a loop inside another, counts as so many.
inline constexpr int kPlacesInLoop = 4;

struct CutRules {
  // Each product that suits a BLAS is cut, and so are its operands.
  bool blas = false;
  // So is a value that may be read at too many places. The graph cannot tell that `x[1:][:-1]` and
  // `x[:-1][1:]` are one, so this is only for a graph whose lowering has found too many.
  bool crowded = false;
};

// For each node, whether it is cut. `constants` says which are the same in every call.
std::vector<bool> FindCuts(const ops::Graph& graph, const std::vector<bool>& constants,
                           CutRules rules);

}  // namespace tensorwise::jit
