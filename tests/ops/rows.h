// For the tests that call every row of the op table.
#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "tensorwise/ops/op_table.h"

namespace tensorwise {

// One of `arrays`, in turn, for each parameter that has no default.
inline std::string RequiredArguments(const ops::OpRow& row,
                                     absl::Span<const std::string_view> arrays) {
  std::string text;
  const std::vector<ops::Expression>& parts = ops::Parsed(row).lambda.parts;
  for (size_t k = 0; k + 1 < parts.size() && parts[k].parts.empty() && parts[k].text != "*"; ++k) {
    text += fmt::format("{}{}", k > 0 ? ", " : "", arrays[k % arrays.size()]);
  }
  return text;
}

}  // namespace tensorwise
