// A part of a model that is one call.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tensorwise/jit/function.h"

namespace tensorwise::nn {

struct Step {
  // If there is a `profile`, it also adds the stages to the rows of the same name and source text.
  absl::StatusOr<NestedTensor> Run(Arguments arguments, ProfileReport* profile) const;

  std::string name;
  Function function;
};

}  // namespace tensorwise::nn
