// Seeded random programs over the whole language and every dtype, on hostile lengths and values.
//
// A program grows a statement at a time, from the forms of forms.h, and the compiler's own front
// end says which are well typed. The data hold NaN, infinities, subnormals and the ends of each
// integer's range, for which no bound on rounding holds. So a statement is exact in any order, or
// else its value is made coarse before another reads it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {

struct HostileProgram {
  std::string source;
  // The same statements, with each value but the last as a result. Where this fails, `source` may
  // skip the fault or report it.
  std::string earlier_values;
  Tolerance tolerance;
  std::vector<Named> batches;
};

HostileProgram MakeHostileProgram(uint64_t seed);

}  // namespace tensorwise
