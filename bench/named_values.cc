#include "tensorwise/bench/named_values.h"

#include <stdexcept>

#include "fmt/format.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {

const Value& Find(const NamedValues& values, std::string_view name) {
  for (const NamedValue& candidate : values) {
    if (candidate.name == name) return candidate.value;
  }
  throw std::runtime_error(fmt::format("the workload has no {}", name));
}

NamedValues OnDevice(NamedValues values, Device device) {
  for (NamedValue& named : values) named.value = Must(named.value.To(device));
  return values;
}

std::vector<Argument> ArgumentsFor(const Function& function, const NamedValues& values) {
  std::vector<Argument> arguments;
  for (const std::string& name : function.parameters()) {
    arguments.emplace_back(name, Find(values, name));
  }
  return arguments;
}

const int64_t* OffsetsOf(const Value& value) {
  if (!value.is_nested() || value.nested().ragged_axes().empty()) return nullptr;
  return value.nested().ragged_axes().front().offsets().data();
}

}  // namespace tensorwise::bench
