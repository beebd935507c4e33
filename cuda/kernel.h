// Writes a launch's kernel in the loop IR, for one thread, as its Schedule says.
#pragma once

#include <string>

#include "tensorwise/cuda/schedule.h"
#include "tensorwise/jit/loop/loop.h"

namespace tensorwise::cuda {

// Adds to the count of `instructions`, as LoopBuilder says.
jit::Kernel WriteKernel(const std::string& name, const jit::Plan& plan, const jit::Launch& launch,
                        const Schedule& schedule, int64_t& instructions);

}  // namespace tensorwise::cuda
