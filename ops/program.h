// A parsed program, and the graph that it becomes for given argument types.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/ops/graph.h"
#include "tensorwise/ops/syntax.h"

namespace tensorwise::ops {

// Replaces a program's results by gradients; see gradient.h.
struct Derivative {
  std::vector<std::string> arguments;
  // For each result, the parameter that holds its cotangent, or "" to leave it out. With none at
  // all, each is 1.
  std::vector<std::string> cotangents;
  // Whether the results stay, before the gradients.
  bool with_value = false;
};

struct Program {
  std::string source;
  // A final lambda is replaced by its body.
  Statements statements;
  // The parameters of a final lambda, then the other free names in order of first use.
  std::vector<std::string> parameters;
  // For each, where it first appears, if it is in the source.
  std::vector<std::optional<SourceSpan>> parameter_spans;
  // How many of them belong to a final lambda.
  int positional = 0;
  // Constants that the program uses, and that an argument may shadow.
  std::vector<std::string> optional_parameters;
  // Taken in turn. Their cotangents are the last of the parameters.
  std::vector<Derivative> derivatives;
};

// Parses `source` and checks that the functions it calls exist.
absl::StatusOr<Program> ParseProgram(std::string_view source);

// Adds `derivative` to `program`, and checks its names.
absl::StatusOr<Program> Derive(Program program, Derivative derivative);

// `inputs` has an entry for every parameter, and may have them for optional ones.
absl::StatusOr<Graph> BuildGraph(const Program& program, const std::vector<Input>& inputs);

// Shared by the two passes above, which must agree on what a name means.

// `inf`, `nan`, `pi` or `newaxis`.
bool IsConstantName(std::string_view name);
// `np.name` or `numpy.name`.
bool IsNumpyAttribute(const Expression& expression);
// The name of a dtype, such as `int32`, if that is the last argument of a call to astype.
const Expression* DTypeArgument(const Expression& call);

}  // namespace tensorwise::ops
