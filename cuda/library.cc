#include "tensorwise/cuda/library.h"

namespace tensorwise::cuda {

absl::StatusOr<void*> FindInToolkit(const std::string& name) {
  for (const std::string& path : {name, TENSORWISE_NVRTC_FOLDER "/" + name}) {
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  }
  return absl::UnavailableError(
      fmt::format("the CUDA toolkit's {} was not found; put it on LD_LIBRARY_PATH", name));
}

}  // namespace tensorwise::cuda
