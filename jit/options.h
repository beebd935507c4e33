// Settings for compiling and running.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "tensorwise/nested/device.h"

namespace tensorwise {

// The instructions that generated CPU code may use. Asking for more than the host has is an error.
enum class CpuTarget : uint8_t { kHost, kAvx512, kAvx2, kSse2 };

// Whether matrix products of float32 may round their operands to bfloat16, which has 8 significant
// bits and here no subnormals. They are still summed in float32.
enum class Products : uint8_t {
  kFloat32,
  // Where the CPU has instructions for it.
  kBFloat16,
  // Elsewhere too, more slowly than float32, to show what it does to the results.
  kBFloat16Always,
};

struct CompileOptions {
  CpuTarget cpu_target = CpuTarget::kHost;
  // Whether machine code is kept on disk for later processes.
  bool disk_cache = true;
  // Where calls must run. By default they run where their tensors are, and with none on the CPU.
  std::optional<Device> device;
  Products products = Products::kFloat32;
};

// Makes calls from now on use `threads` threads. With 0, the default, a call uses the TBB arena of
// its caller, which outside any arena means all cores. No result depends on this.
absl::Status SetNumThreads(int threads);

// How many threads a call from this thread would use at most. In a child that was forked after a
// parallel call, always 1.
int NumThreads();

}  // namespace tensorwise
