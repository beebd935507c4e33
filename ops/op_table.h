// The functions of the language, a row each. Lookup, argument binding, the manual's table and the
// tests all read these rows. Most are written in the language; nothing after the graph is built
// knows their names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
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
  kImage,
  kLayout,
  kScan,
  kOrder,
  kAcrossMembers,  // The result is shared.
  kHelper,         // Visible only to other rows.
};

// The gradient rule of a result that does not change when its operands change a little.
inline constexpr std::string_view kFlat = "None";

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
  // For a row that makes one node: a program that gives the cotangent of each operand, or None for
  // zero. It reads the operands by the names of the first parameters, the result as `z`, the
  // result's cotangent as `g`, and `axis`. Those of a reduction keep its axes. Rows that only move
  // or choose elements have none, and a row with a `body` needs none; see gradient.h.
  std::string_view gradient;
};

absl::Span<const OpRow> OpTable();

// Null if there is no such function. Helpers are found only with `helpers`.
const OpRow* FindOp(std::string_view name, bool helpers = false);

// The row with the gradient rule of a node, or null.
const OpRow* RuleOf(const Node& node);
// What the row's `gradient` gives for these operands and other names.
Object RunRule(GraphBuilder& builder, const OpRow& row, absl::Span<const Object> operands,
               absl::Span<const std::pair<std::string_view, Object>> others);
// `node` was made for `row`, whose rule it takes.
NodeId WithRuleOf(GraphBuilder& builder, NodeId node, const OpRow& row);

// Throws a ProgramError that suggests the nearest function, or the nearest of `others`.
[[noreturn]] void RefuseUnknownFunction(SourceSpan span, std::string_view name,
                                        std::vector<std::string> others = {});

// The function tables of docs/language.md.
std::string OpTableAsMarkdown();

}  // namespace tensorwise::ops
