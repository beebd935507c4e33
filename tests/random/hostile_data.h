// The arguments of hostile programs.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {

enum class Values : uint8_t {
  kSmall,         // Whole, from -4 to 4.
  kSmallOrNaN,    // And now and then NaN or an infinity.
  kSometimesOdd,  // Fractions too, and now and then an end of the dtype's range.
  kMostlyOdd,
};

struct Parameter {
  std::string name;
  // A letter for each axis: `n` and `m` are ragged, a digit is itself, `c` is 12 and `w` is 37.
  std::string shape;
  DType dtype;
  Values values;
  bool nested;

  ops::Input Type() const;
};

// `n` and `m` are the members' lengths along those axes.
Named MakeHostileBatch(std::mt19937_64& random, const std::vector<Parameter>& parameters,
                       const Ints& n, const Ints& m);

}  // namespace tensorwise
