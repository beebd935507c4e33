// Queues the kernels of a routine on the caller's stream, and never waits for them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "tensorwise/cuda/context.h"
#include "tensorwise/cuda/module.h"
#include "tensorwise/cuda/routines/source.h"
#include "tensorwise/jit/routine_call.h"

namespace tensorwise::cuda::routines {

// Safe to use from many threads.
class Runner {
 public:
  explicit Runner(const Context& context) : context_(context) {}

  absl::Status Run(const jit::RoutineCall& call) const;

 private:
  absl::StatusOr<const Module*> FindModule(const Source& source, bool use_disk) const;

  const Context& context_;
  mutable std::mutex mutex_;
  // By their definitions. There are under a hundred, so none is ever dropped.
  mutable std::map<std::string, std::shared_ptr<const Module>> modules_;
};

}  // namespace tensorwise::cuda::routines
