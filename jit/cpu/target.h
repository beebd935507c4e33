// The instructions that generated code may use.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/ops/scalar/op.h"

namespace tensorwise::jit::cpu {

// In LLVM's words.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features;

  bool avx2 = false;
  bool avx512 = false;
  ops::ScalarFeatures scalar;
  bool bfloat16 = false;
};

// What every CPU of that architecture can run, whether or not the host is one.
Target BaselineTarget(const std::string& triple);

// An error if the host cannot run such code.
absl::StatusOr<const Target*> FindTarget(CpuTarget wanted);

}  // namespace tensorwise::jit::cpu
