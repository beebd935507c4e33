// The syntax tree, and the parser that makes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwise/ops/source.h"

namespace tensorwise::ops {

enum class ExpressionKind : uint8_t {
  kNumber,       // `text` is its spelling, without underscores.
  kString,       // `text` is what stands between the quotes. There are no escapes.
  kKeyword,      // `text` is None, True, False or `...`.
  kName,         // `text`.
  kOperator,     // `text` applied to one or two `parts`.
  kConditional,  // parts[0] if parts[1] else parts[2].
  kTuple,        // Of `parts`. A list is one whose `text` is `[`.
  kAttribute,    // parts[0].text
  kSubscript,    // parts[0][parts[1]]
  kSlice,        // parts[0]:parts[1]:parts[2], with None for those left out.
  kCall,         // parts[0](parts[1], ...)
  kNamed,        // The argument or parameter `text`, with parts[0] as its value if there is one.
  kLambda,       // The last part is the body, and the others are kNamed; one named "*" is no
                 // parameter, but makes those after it keyword-only.
};

struct Expression {
  ExpressionKind kind;
  std::string text;
  std::vector<Expression> parts;
  SourceSpan span;
  int depth = 1;
};

struct Statement {
  // The names bound, if any.
  std::vector<std::string> targets;
  // Whether the value is a tuple to be spread over the targets.
  bool unpacks = false;
  Expression value;
};

// The last statement binds nothing, and is the result.
using Statements = std::vector<Statement>;

// Throws ProgramError.
Statements Parse(std::string_view source);

}  // namespace tensorwise::ops
