#include "tensorwise/ops/source.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"

namespace tensorwise::ops {
namespace {

constexpr size_t kLongestCompared = 64;

// Edits from `a` to `b`, ignoring case, where swapping two neighbours is one edit.
size_t EditDistance(std::string_view a, std::string_view b) {
  auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::array<std::array<size_t, kLongestCompared + 1>, 3> rows;
  auto edits = [&](size_t i, size_t j) -> size_t& { return rows[i % rows.size()][j]; };
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = edits(i, j);
      if (i == 0 || j == 0) {
        best = i + j;
        continue;
      }
      best = std::min(std::min(edits(i - 1, j), edits(i, j - 1)) + 1,
                      edits(i - 1, j - 1) + (same(i, j) ? 0 : 1));
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        best = std::min(best, edits(i - 2, j - 2) + 1);
      }
    }
  }
  return edits(a.size(), b.size());
}

}  // namespace

absl::Status ProgramError::ToStatus(std::string_view source) const {
  if (!span) return absl::InvalidArgumentError(message);
  constexpr size_t kContext = 100;  // Bytes shown on each side of the place.
  const size_t place = std::min<size_t>(span->begin, source.size());
  const std::string_view before = source.substr(0, place);
  const size_t line_start = before.rfind('\n') + 1;
  const size_t begin = std::max(line_start, place - std::min(place, kContext));
  const size_t end =
      std::min({source.find_first_of("\r\n", place), source.size(), place + kContext});

  std::string marker;
  for (char c : before.substr(begin)) marker += c == '\t' ? '\t' : ' ';
  marker += '^';
  for (size_t i = place + 1; i < std::min<size_t>(span->end, end); ++i) marker += '~';
  return absl::InvalidArgumentError(fmt::format("line {}: {}\n  {}\n  {}",
                                                std::ranges::count(before, '\n') + 1, message,
                                                source.substr(begin, end - begin), marker));
}

std::string Suggestion(std::string_view name, absl::Span<const std::string> names) {
  const std::string* nearest = nullptr;
  size_t least = (name.size() + 1) / 3 + 1;
  for (const std::string& candidate : names) {
    const size_t longer = std::max(name.size(), candidate.size());
    const size_t shorter = std::min(name.size(), candidate.size());
    if (longer > kLongestCompared || longer - shorter >= least) continue;
    if (const size_t edits = EditDistance(name, candidate); edits < least) {
      least = edits;
      nearest = &candidate;
    }
  }
  return nearest ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

}  // namespace tensorwise::ops
