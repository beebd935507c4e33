// Puts compiled programs into words.
#pragma once

#include "absl/status/statusor.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/jit/specialisation.h"

namespace tensorwise::jit {

absl::StatusOr<Explanation> Describe(const Specialisation& code, const CompileOptions& options);

}  // namespace tensorwise::jit
