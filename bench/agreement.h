// Checking one engine's result against another's.
#pragma once

#include <cstdint>
#include <string_view>

#include "tensorwise/bench/workload.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

// Throws, naming the first member at fault, unless the values of `result` are `expected`: exactly
// if they are integers, and otherwise to within the rounding of a plain sum over that member.
void CheckAgreement(std::string_view engine, const Workload& workload, const Value& result,
                    const Tensor& expected);

// What decides how far two results may differ.
struct Rounding {
  // Of the argument, in rows.
  const int64_t* offsets;
  bool exact = false;
  bool cancels = false;
};

// The same for any values that lie as those of `layout` do.
void CheckAgreement(std::string_view engine, const Rounding& rounding, const NestedTensor& layout,
                    const Tensor& actual, const Tensor& expected);

}  // namespace tensorwise::bench
