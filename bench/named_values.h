// Arguments and results, held by name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

struct NamedValue {
  std::string name;
  Value value;
};

using NamedValues = std::vector<NamedValue>;

// Throws if there is none of that name.
const Value& Find(const NamedValues& values, std::string_view name);

NamedValues OnDevice(NamedValues values, Device device);

// The arguments that `function` takes. They refer to `values`.
std::vector<Argument> ArgumentsFor(const Function& function, const NamedValues& values);

// Those of the ragged axis, in rows; null if `value` has none.
const int64_t* OffsetsOf(const Value& value);

}  // namespace tensorwise::bench
