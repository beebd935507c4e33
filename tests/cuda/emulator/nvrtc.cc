// A stand-in for NVRTC. It has the real one compile each program for sm_80 and sm_90, and then
// gives the source in place of a cubin, for the stand-in driver to run.
//
// With TENSORWISE_EMULATOR_NO_SPILLS=1, a kernel that spills registers is an error. So is one whose
// PTX lacks the text in TENSORWISE_EMULATOR_PTX_HAS. TENSORWISE_EMULATOR_SM_90=0 leaves that one
// out.

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tensorwise/tests/cuda/emulator/support.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming):
// the names and signatures are NVRTC's.

using tensorwise::emulator::Die;
using tensorwise::emulator::kImageHeading;
using tensorwise::emulator::Setting;

struct _nvrtcProgram {
  std::string image;
  std::string log;
};

namespace {

// In a namespace of its own, so that a preloaded sanitizer does not slow its many allocations.
void* OpenReal() {
  void* const library = dlmopen(LM_ID_NEWLM, EMULATOR_REAL_NVRTC, RTLD_NOW);
  if (library == nullptr) Die("cannot open " EMULATOR_REAL_NVRTC);
  // It asks for this by name alone, and the loader may not know their folder.
  Lmid_t space = 0;
  dlinfo(library, RTLD_DI_LMID, &space);
  dlmopen(space, EMULATOR_REAL_NVRTC_FOLDER "/libnvrtc-builtins.so", RTLD_NOW);
  return library;
}

void* RealSymbol(const char* name) {
  static void* const library = OpenReal();
  return dlsym(library, name);
}

// That namespace has its own libc, which is ready only on the thread that opened it. So one thread
// does all the work there.
class RealThread {
 public:
  static void Run(const std::function<void()>& work) {
    static RealThread& self = *new RealThread;
    const std::lock_guard turn(self.turns_);
    std::unique_lock lock(self.mutex_);
    self.work_ = &work;
    self.changed_.notify_all();
    self.changed_.wait(lock, [] { return self.work_ == nullptr; });
  }

 private:
  RealThread() {
    std::thread([this] {
      std::unique_lock lock(mutex_);
      while (true) {
        changed_.wait(lock, [this] { return work_ != nullptr; });
        (*std::exchange(work_, nullptr))();
        changed_.notify_all();
      }
    }).detach();
  }

  std::mutex turns_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* work_ = nullptr;
};

template <typename Result, typename... Parameters>
auto Real(Result (*)(Parameters...), const char* name) {
  return [name](Parameters... arguments) {
    Result result{};
    RealThread::Run([&] {
      result = reinterpret_cast<Result (*)(Parameters...)>(RealSymbol(name))(arguments...);
    });
    return result;
  };
}
#define REAL(name) Real(name, #name)

// The log has "N bytes spill stores" for each function.
bool Spills(const std::string& log) {
  const std::string words = " bytes spill stores";
  if (log.find(words) == std::string::npos) Die("NVRTC's log says nothing of spills:\n" + log);
  for (size_t at = log.find(words); at != std::string::npos; at = log.find(words, at + 1)) {
    if (log.substr(at - 2, 2) != " 0") return true;
  }
  return false;
}

nvrtcResult CompileFor(const char* architecture, std::vector<const char*> options,
                       _nvrtcProgram& program) {
  const bool checks_spills = Setting("NO_SPILLS", 0) != 0;
  const char* wanted = std::getenv("TENSORWISE_EMULATOR_PTX_HAS");
  options.push_back(architecture);
  if (checks_spills) options.insert(options.end(), {"--ptxas-options=-v", "--no-cache"});
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.image.c_str(), "tensorwise.cu", 0, nullptr, nullptr);
  const nvrtcResult result =
      REAL(nvrtcCompileProgram)(real, static_cast<int>(options.size()), options.data());
  size_t log_bytes = 0;
  size_t cubin_bytes = 0;
  REAL(nvrtcGetProgramLogSize)(real, &log_bytes);
  program.log.resize(log_bytes);
  REAL(nvrtcGetProgramLog)(real, program.log.data());
  REAL(nvrtcGetCUBINSize)(real, &cubin_bytes);
  if (wanted != nullptr) {
    size_t ptx_bytes = 0;
    REAL(nvrtcGetPTXSize)(real, &ptx_bytes);
    std::string ptx(ptx_bytes, '\0');
    REAL(nvrtcGetPTX)(real, ptx.data());
    if (ptx.find(wanted) == std::string::npos)
      Die("the PTX has no " + std::string(wanted) + program.log);
  }
  REAL(nvrtcDestroyProgram)(&real);
  if (result != NVRTC_SUCCESS) return result;
  return cubin_bytes == 0 || (checks_spills && Spills(program.log)) ? NVRTC_ERROR_COMPILATION
                                                                    : result;
}

nvrtcResult GiveSize(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult GiveText(const std::string& text, char* to) {
  std::copy_n(text.c_str(), text.size() + 1, to);
  return NVRTC_SUCCESS;
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL(nvrtcVersion)(major, minor); }
const char* nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int* all) { return REAL(nvrtcGetSupportedArchs)(all); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{std::string(kImageHeading) + source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* given) {
  std::vector<const char*> options(given, given + count);
  std::erase_if(options,
                [](std::string_view option) { return option.starts_with("--gpu-architecture"); });
  const nvrtcResult result = CompileFor("--gpu-architecture=sm_80", options, *program);
  return result != NVRTC_SUCCESS || Setting("SM_90", 1) == 0
             ? result
             : CompileFor("--gpu-architecture=sm_90", options, *program);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return GiveSize(program->log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return GiveText(program->log, log);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return GiveSize(program->image, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return GiveText(program->image, cubin);
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
