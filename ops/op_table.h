// The functions of the language, a row each. Lookup, argument binding, the manual's table and the
// tests all read these rows. Most are written in the language; nothing after the graph is built
// knows their names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "tensorwise/ops/object.h"

namespace tensorwise::ops {

enum class OpGroup : uint8_t {
  kShape,
  kMap,  // Weak if all its arguments are.
  kChoice,
  kReduction,
  kNormaliser,
  kContraction,
  kLayout,
  kScan,
  kOrder,
  kAcrossMembers,  // The result is shared.
  kHelper,         // Visible only to other rows.
};

// What a row that is written in C++ receives: a value for each parameter.
struct OpCall {
  GraphBuilder& builder;
  const OpRow& row;
  absl::Span<const Object> arguments;
};

struct OpRow {
  OpGroup group;
  std::string_view name;
  // As a lambda's would be written.
  std::string_view parameters;
  std::string_view meaning;
  // Either a program over the parameters, or a function, which may read `op`.
  std::string_view body;
  Object (*build)(const OpCall&) = nullptr;
  Op op = Op::kAdd;
};

absl::Span<const OpRow> OpTable();

// Null if there is no such function. Helpers are found only with `helpers`.
const OpRow* FindOp(std::string_view name, bool helpers = false);

// Throws a ProgramError that suggests the nearest function, or the nearest of `others`.
[[noreturn]] void RefuseUnknownFunction(SourceSpan span, std::string_view name,
                                        std::vector<std::string> others = {});

// The function tables of docs/language.md.
std::string OpTableAsMarkdown();

}  // namespace tensorwise::ops
