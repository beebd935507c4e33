// Reads the arguments that a command line names. Not installed.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/cli/command_line.h"
#include "tensorwise/nested/number.h"
#include "tensorwise/nested/value.h"

namespace tensorwise::cli {

using Input = std::variant<Value, Number>;
using Inputs = std::map<std::string, Input>;

// The program's parameters choose the fields that --from reads.
absl::StatusOr<Inputs> ReadInputs(const CommandLine& line, absl::Span<const std::string> parameters,
                                  absl::Span<const std::string> optional_parameters);

}  // namespace tensorwise::cli
