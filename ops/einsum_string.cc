#include "tensorwise/ops/einsum_string.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "tensorwise/ops/source.h"

namespace tensorwise::ops {

EinsumString ParseEinsumString(std::string_view text, int32_t start) {
  EinsumString parsed{.operands = {""}};
  std::array<size_t, 128> uses{};
  bool in_result = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const int32_t place = start + static_cast<int32_t>(at);
    const SourceSpan span{place, place + 1};
    std::string& labels = in_result ? parsed.result : parsed.operands.back();
    const bool repeated = in_result || c == '.' ? labels.find(c) != std::string::npos : false;
    if (absl::ascii_isalpha(c)) {
      if (repeated) RefuseAt(span, "the result of einsum has the label '{}' twice", c);
      if (uses[c]++ == 0 && in_result) RefuseAt(span, "no operand has the label '{}'", c);
      labels += c;
    } else if (text.substr(at).starts_with("...")) {
      if (repeated) RefuseAt(span, "an operand or a result of einsum can have only one '...'");
      labels += kEllipsisLabel;
      at += 2;
    } else if (text.substr(at).starts_with("->")) {
      if (in_result) RefuseAt(span, "einsum can have only one '->'");
      in_result = true;
      ++at;
    } else if (c == ',') {
      if (in_result) RefuseAt(span, "einsum has one result, so ',' cannot follow '->'");
      parsed.operands.emplace_back();
    } else if (c != ' ') {
      RefuseAt(span, "expected a letter, ',', '...' or '->' in einsum's subscripts, but found '{}'",
               absl::CHexEscape({&c, 1}));
    }
  }
  if (in_result) return parsed;
  parsed.result = kEllipsisLabel;
  for (char c = 'A'; c <= 'z'; ++c) {
    if (uses[c] == 1) parsed.result += c;
  }
  return parsed;
}

}  // namespace tensorwise::ops
