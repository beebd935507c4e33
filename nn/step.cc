#include "tensorwise/nn/step.h"

#include <algorithm>

#include "tensorwise/nested/status.h"

namespace tensorwise::nn {

absl::StatusOr<NestedTensor> Step::Run(Arguments arguments, ProfileReport* profile) const {
  if (profile != nullptr) {
    TW_ASSIGN_OR_RETURN(const ProfileReport part, function.Profile(arguments));
    profile->seconds += part.seconds;
    for (const StageProfile& stage : part.stages) {
      // One operation may take several kinds of stage.
      const std::string source = stage.source.empty() ? name : name + ": " + stage.source;
      auto row = std::ranges::find(profile->stages, source, &StageProfile::source);
      if (row == profile->stages.end()) row = profile->stages.insert(row, {.source = source});
      row->seconds += stage.seconds;
      row->bytes += stage.bytes;
      row->flops += stage.flops;
    }
  }
  TW_ASSIGN_OR_RETURN(const Value result, function(arguments));
  return result.nested();
}

}  // namespace tensorwise::nn
