// The functions of the language, a row each. Lookup, argument binding and the tests read these
// rows, and `scripts/build function_lists` writes the manual's tables and Python's functions from
// them. Composed ones are written in the language; nothing after the graph is built knows their
// names.
#pragma once

#include <cstdint>
#include <optional>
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
  // These throw a ProgramError unless the argument is an array.
  const Array& ArrayAt(size_t index) const { return AsArray(arguments[index], "an argument"); }
  // Of the first.
  Dims Shape() const { return builder[ArrayAt(0).node].shape; }
  int Rank() const { return static_cast<int>(Shape().size()); }
  // The axis of the first argument that another names.
  int AxisAt(size_t index) const { return AsAxis(builder, arguments[index], Rank()); }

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

struct ParsedRow {
  // Has the row's parameters.
  Expression lambda;
  // The place of a parameter such as `*operands`, which gets a tuple of the arguments from there
  // on.
  std::optional<size_t> gathers_from;
  // Empty if the row's text is.
  Statements body;
  Statements gradient;
};

absl::Span<const OpRow> OpTable();

// Of a row of the table. Each is parsed once in a process.
const ParsedRow& Parsed(const OpRow& row);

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

}  // namespace tensorwise::ops
