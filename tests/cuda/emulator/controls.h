// What tests may see and change of the stand-in driver, which exports it as `emulator_controls`.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <string>

namespace tensorwise::emulator {

struct Controls {
  int64_t launches = 0;
  int64_t synchronisations = 0;
  int64_t uploads = 0;
  // By cuBLAS.
  int64_t products = 0;
  // That have not yet gone back to the pool.
  int64_t allocations = 0;
  uint64_t total_bytes = uint64_t{8} << 30;

  // Planted faults. In the modules loaded from now on, every `original` becomes `replacement`.
  std::string original;
  std::string replacement;
  bool drops_synchronisation = false;
  bool drops_waits = false;
  bool cublas_runs_out = false;
};

// The rest is for the stand-in cuBLAS, which is linked to the driver.
extern "C" Controls& emulator_controls;
// In the current context.
void Enqueue(CUstream stream, std::function<void()> work);
// For such work: where the host finds device memory.
void* OnHost(const void* data, size_t bytes);

}  // namespace tensorwise::emulator
