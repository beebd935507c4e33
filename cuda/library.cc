#include "tensorwise/cuda/library.h"

#include <link.h>

#include <filesystem>

namespace tensorwise::cuda {

void Library::TryOpeningBeside(const std::string& name) const {
  const link_map* loaded = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return;
  dlopen(std::filesystem::path(loaded->l_name).replace_filename(name).c_str(),
         RTLD_NOW | RTLD_LOCAL);
}

absl::StatusOr<void*> FindInToolkit(const std::string& name) {
  for (const std::string& path : {name, TENSORWISE_NVRTC_FOLDER "/" + name}) {
    if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  }
  return absl::UnavailableError(
      fmt::format("the CUDA toolkit's {} was not found; put it on LD_LIBRARY_PATH", name));
}

}  // namespace tensorwise::cuda
