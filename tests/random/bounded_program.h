// Seeded random programs over fixed arguments, each with a bound on its rounding error.
//
// The data are small whole numbers, so most results are exact in any order. The generator tracks
// which are not, and keeps those away from comparisons and casts.
#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {

// No member is longer than these along the first ragged axis, and along the second.
inline constexpr int64_t kLongestN = 300;
inline constexpr int64_t kLongestM = 19;

struct BoundedProgram {
  std::string source;
  double error = 0;
};

BoundedProgram MakeBoundedProgram(std::mt19937_64& random);

// Every argument that a random program may use.
Named MakeBoundedArguments(std::mt19937_64& random, const Ints& n, const Ints& m);

}  // namespace tensorwise
