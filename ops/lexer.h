// Splits a program into tokens, as Python would.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tensorwise/ops/source.h"

namespace tensorwise::ops {

enum class TokenKind : uint8_t { kName, kNumber, kString, kSymbol, kEndOfStatement, kEndOfProgram };

struct Token {
  TokenKind kind;
  std::string_view text;
  SourceSpan span;
};

// Keywords are symbols, and a string's text has its quotes. Brackets are known to match. Throws
// ProgramError.
std::vector<Token> Tokenize(std::string_view source);

}  // namespace tensorwise::ops
