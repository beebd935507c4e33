// Times the steps of a call.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/report.h"

namespace tensorwise::jit {

class Profiler {
 public:
  // Adds an entry to `stages` for each stage or step that runs. `source` is the program's.
  Profiler(std::string_view source, std::vector<StageProfile>& stages)
      : source_(source), stages_(stages) {}

  absl::Status Time(const Executable& executable, const Launch& launch, LaunchCall& call);
  // For a step that is no launch. `bytes` is what it reads and writes.
  absl::Status Time(Device device, ops::SourceSpan span, std::string_view kind, int64_t bytes,
                    absl::FunctionRef<absl::Status()> step);

 private:
  std::string_view source_;
  std::vector<StageProfile>& stages_;
};

}  // namespace tensorwise::jit
