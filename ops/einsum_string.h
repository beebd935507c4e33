// The string that tells einsum which axes belong together, as in "hij,jhd->ihd".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tensorwise::ops {

// Stands for "..." among the labels.
inline constexpr char kEllipsisLabel = '.';

// Each string holds letters, and at most one kEllipsisLabel.
struct EinsumString {
  std::vector<std::string> operands;
  // No letter is repeated, and each is in some operand. Without "->" it is what NumPy infers: the
  // ellipsis, then the letters that occur once, in ASCII order.
  std::string result;
};

// Throws a ProgramError that points into `text`, which starts at byte `start` of the program.
EinsumString ParseEinsumString(std::string_view text, int32_t start = 0);

}  // namespace tensorwise::ops
