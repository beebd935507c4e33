// The programs of the structure suite that are not ADL queries, and their data.
#pragma once

#include <string_view>
#include <vector>

#include "tensorwise/bench/baselines/kernels.h"
#include "tensorwise/bench/named_values.h"

namespace tensorwise::bench {

struct ListProgram {
  std::string_view name;
  std::string_view source;
  ListKernel ListKernels::* kernel;
  // Gives Batch's `x` and then, if there is one, its `y`. They are the same on every call.
  NamedValues (*inputs)();
  // Whether it only selects and moves values, so that engines must agree exactly.
  bool exact = false;
  // Whether a result can be far smaller than the terms that made it, which are about 1.
  bool cancels = false;
};

std::vector<ListProgram> ListPrograms();

}  // namespace tensorwise::bench
