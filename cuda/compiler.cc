#include "tensorwise/cuda/compiler.h"

#include <cuda.h>
#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "fmt/ranges.h"
#include "tensorwise/cuda/library.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cuda {
namespace {

struct Nvrtc : Library {
  using Library::Library;

  TW_IMPORT(nvrtcVersion);
  TW_IMPORT(nvrtcGetErrorString);
  TW_IMPORT(nvrtcGetNumSupportedArchs);
  TW_IMPORT(nvrtcGetSupportedArchs);
  TW_IMPORT(nvrtcCreateProgram);
  TW_IMPORT(nvrtcDestroyProgram);
  TW_IMPORT(nvrtcCompileProgram);
  TW_IMPORT(nvrtcGetProgramLogSize);
  TW_IMPORT(nvrtcGetProgramLog);
  TW_IMPORT(nvrtcGetCUBINSize);
  TW_IMPORT(nvrtcGetCUBIN);
};

absl::StatusOr<const Nvrtc*> OpenNvrtc() {
  TW_ASSIGN_OR_RETURN(const Nvrtc* nvrtc,
                      OpenInToolkit<Nvrtc>(fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000)));
  // It opens this by name alone, which fails if the loader does not know their folder.
  int major = 0;
  int minor = 0;
  nvrtc->nvrtcVersion(&major, &minor);
  nvrtc->TryOpeningBeside(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  return nvrtc;
}

const absl::StatusOr<const Nvrtc*>& GetNvrtc() {
  static const auto& nvrtc = *new absl::StatusOr<const Nvrtc*>(OpenNvrtc());
  return nvrtc;
}

// Every rounding is the one that the source spells out.
std::vector<std::string> OptionsFor(int architecture) {
  return {fmt::format("--gpu-architecture=sm_{}", architecture),
#if CUDA_VERSION >= 13000
          "--minimal",  // Declares less that kernels never use, which saves about 15 ms.
#endif
          "--std=c++17",
          "--fmad=false",
          "--ftz=false",
          "--prec-div=true",
          "--prec-sqrt=true",
          "--disable-warnings"};
}

}  // namespace

absl::StatusOr<std::string> DescribeCompiler(int architecture) {
  TW_ASSIGN_OR_RETURN(const Nvrtc* nvrtc, GetNvrtc());
  int major = 0;
  int minor = 0;
  int count = 0;
  nvrtc->nvrtcVersion(&major, &minor);
  nvrtc->nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc->nvrtcGetSupportedArchs(known.data());
  if (!std::ranges::count(known, architecture)) {
    return absl::UnavailableError(fmt::format("the GPU is sm_{}, but NVRTC {}.{} knows only sm_{}",
                                              architecture, major, minor,
                                              fmt::join(known, ", sm_")));
  }
  return fmt::format("NVRTC {}.{} {}", major, minor, fmt::join(OptionsFor(architecture), " "));
}

absl::StatusOr<std::string> CompileCubin(const std::string& source, int architecture) {
  TW_ASSIGN_OR_RETURN(const Nvrtc* nvrtc, GetNvrtc());
  const std::vector<std::string> options = OptionsFor(architecture);
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  nvrtcResult result =
      nvrtc->nvrtcCreateProgram(&program, source.c_str(), "tensorwise.cu", 0, nullptr, nullptr);
  const absl::Cleanup destroy = [&] { nvrtc->nvrtcDestroyProgram(&program); };
  if (result == NVRTC_SUCCESS) {
    result = nvrtc->nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  }
  auto fetch = [&](auto size_of, auto get) {
    size_t size = 0;
    size_of(program, &size);
    std::string bytes(size, '\0');
    if (size > 0) get(program, bytes.data());
    return bytes;
  };
  if (result == NVRTC_SUCCESS) return fetch(nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
  return absl::InternalError(
      fmt::format("NVRTC failed with {}\n{}", nvrtc->nvrtcGetErrorString(result),
                  fetch(nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog).c_str()));
}

}  // namespace tensorwise::cuda
