#include "tensorwise/tests/cuda/emulator/host_module.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_split.h"
#include "tensorwise/tests/cuda/emulator/grid.h"
#include "tensorwise/tests/cuda/emulator/support.h"

namespace tensorwise::emulator {
namespace {

// A line for each kernel, whose name comes after its launch bounds.
std::string ExportsOf(const std::string& source) {
  std::string exports;
  for (size_t at = source.find("__global__"); at != std::string::npos;
       at = source.find("__global__", at + 1)) {
    const size_t name = source.find(") ", at) + 2;
    exports += "EMULATOR_EXPORT(" + source.substr(name, source.find('(', name) - name) + ")\n";
  }
  return exports;
}

// A GPU faults on a misaligned access, which the host would let pass. The process already has the
// standard libraries and the sanitizer's, and linking to them would take as long as compiling.
std::string Flags() {
  std::string flags =
      "-std=c++17 -O0 -w -pipe -shared -fPIC -fno-exceptions -ffp-contract=off "
      "-fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error -nostdlib";
  if (dlsym(RTLD_DEFAULT, "__tsan_init") != nullptr) flags += " -fsanitize=thread";
  if (dlsym(RTLD_DEFAULT, "__asan_init") == nullptr) return flags;
  // It knows nothing of the fibers' stacks. Calls compile sooner than inline checks.
  return flags +
         " -fsanitize=address --param=asan-stack=0 --param=asan-globals=0 "
         "--param=asan-instrumentation-with-call-threshold=0";
}

// Not through a shell, which a preloaded sanitizer can crash.
bool Succeeds(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  return posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(),
                     environment.data()) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

void* LoadForHost(const std::string& source) {
  std::string folder = std::filesystem::temp_directory_path() / "tensorwise-emulator-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) Die("cannot make the folder " + folder);
  std::ofstream(folder + "/kernels.cc") << source << ExportsOf(source);
  std::vector<std::string> words = absl::StrSplit(Flags(), ' ');
  words.insert(words.begin(), EMULATOR_COMPILER);
  words.insert(words.end(),
               {"-I", EMULATOR_INCLUDES, "-include", "tensorwise/tests/cuda/emulator/builtins.cu",
                folder + "/kernels.cc", "-o", folder + "/kernels.so", "-lgcc"});
  if (!Succeeds(std::move(words))) Die("cannot compile the source in " + folder);
  void* const module = dlopen((folder + "/kernels.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) Die(dlerror());
  std::filesystem::remove_all(folder);
  *static_cast<const Hooks**>(dlsym(module, "emulator_hooks")) = &GridHooks();
  return module;
}

}  // namespace tensorwise::emulator
