#include "tensorwise/bench/compile_time.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <system_error>

#include "absl/strings/str_replace.h"
#include "fmt/format.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {
namespace {

constexpr int kSamples = 9;
// Starting a GPU's context takes each process about a second.
constexpr int kGpuSamples = 3;

class ScratchFolder {
 public:
  ScratchFolder() : path_(std::filesystem::temp_directory_path() / "tensorwise-bench-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), path_);
    }
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

struct FirstCall {
  double seconds = 0;
  CompileCounts counts;
};

FirstCall InFreshProcess(const Program& program, const Settings& settings,
                         const ScratchFolder& folder) {
  std::vector<std::string> words = {"env",
                                    fmt::format("TENSORWISE_CACHE_DIR={}/cache", folder.path()),
                                    fmt::format("/proc/{}/exe", getpid()),
                                    fmt::format("--first-call={}", program.name),
                                    fmt::format("--target={}", TargetName(settings.target)),
                                    settings.cuda ? "--device=cuda" : "--device=cpu"};
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  const std::string output = folder.path() + "/output";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  const int error = posix_spawnp(&child, "env", &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "starting a process");

  int status = 0;
  FirstCall call;
  if (waitpid(child, &status, 0) != child || status != 0 ||
      !(std::ifstream(output) >> call.seconds >> call.counts.compiled >> call.counts.loaded)) {
    throw std::runtime_error("the process that makes the first call failed");
  }
  return call;
}

std::vector<Timing> Measure(const Program& program, const Settings& settings) {
  std::vector<double> cold_samples;
  std::vector<double> cached_samples;
  for (int sample = 0; sample < (settings.cuda ? kGpuSamples : kSamples); ++sample) {
    const ScratchFolder folder;
    const FirstCall cold = InFreshProcess(program, settings, folder);
    if (cold.counts.compiled == 0 || cold.counts.loaded != 0) {
      throw std::runtime_error("the first process did not compile afresh");
    }
    const FirstCall cached = InFreshProcess(program, settings, folder);
    if (cached.counts.compiled != 0 || cached.counts.loaded == 0) {
      throw std::runtime_error("the second process missed the disk cache");
    }
    cold_samples.push_back(cold.seconds);
    cached_samples.push_back(cached.seconds);
  }
  return {Summarize("tensorwise", cold_samples), Summarize("disk_cache", cached_samples)};
}

// Programs that start with arrays `a` and `b`, repeat `step` with `#` counting from 1, and end in
// `end`.
struct Family {
  std::string_view name;
  std::string_view step;
  int steps;
  std::string_view end = "a";
};

constexpr Family kFamilies[] = {
    {"maps", "a = tanh(a) * x + #;", 10}, {"results", "a * #,", 10, ""},
    {"sums", "a = a + sum(b * #);", 10},  {"dependent", "a = a / sum(a * a);", 5},
    {"filters", "b[b > #],", 5, ""},      {"stencil", "a = a[1:] + a[:-1];", 10}};
constexpr int kGrowthSamples = 3;

double CpuSecondsToCompile(const Family& family, int steps, const Workload& workload,
                           CpuTarget target) {
  // No two programs are alike, so none is found in memory.
  static int serial = 0;
  std::string source = fmt::format("b = x + {}; a = b;", ++serial);
  for (int i = 1; i <= steps; ++i)
    source += absl::StrReplaceAll(std::string(family.step), {{"#", std::to_string(i)}});
  source += family.end;
  const int64_t compiled = GetCompileCounts().compiled;
  const std::clock_t start = std::clock();
  const Function function = Must(Compile(source, {.cpu_target = target, .disk_cache = false}));
  Must(function.Run(workload.arguments()));
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  if (GetCompileCounts().compiled == compiled) throw std::runtime_error("nothing was compiled");
  return seconds;
}

std::vector<Timing> MeasureGrowth(const Family& family, CpuTarget target) {
  const Workload workload = MakeWorkload(kSoftmax, Equal("small", 4, 8));
  CpuSecondsToCompile(family, 1, workload, target);
  std::vector<double> once;
  std::vector<double> tenfold;
  for (int sample = 0; sample < kGrowthSamples; ++sample) {
    once.push_back(CpuSecondsToCompile(family, family.steps, workload, target));
    tenfold.push_back(CpuSecondsToCompile(family, 10 * family.steps, workload, target));
  }
  return {Summarize("tensorwise", once), Summarize("ten_times_program", tenfold)};
}

}  // namespace

Table CompileTimes(const std::vector<const Program*>& programs, const Settings& settings) {
  Table table = {"Compile and a first call in a new process, with the disk cache empty and filled"};
  for (const Program* program : programs) {
    table.cases.push_back(
        {fmt::format("compile/{}", program->name), [=] { return Measure(*program, settings); }});
  }
  return table;
}

Table CompileGrowth(CpuTarget target) {
  Table table = {"CPU time to compile a program, and one ten times as long; linear is 10x or less"};
  for (const Family& family : kFamilies) {
    table.cases.push_back({fmt::format("compile_growth/{}", family.name),
                           [=] { return MeasureGrowth(family, target); }});
  }
  return table;
}

void PrintFirstCall(const Settings& settings) {
  const std::string& name = settings.first_call;
  const Program* program = FindProgram(name);
  if (program == nullptr) throw std::runtime_error(fmt::format("no program is named {}", name));
  const Device device = DeviceOf(settings);
  const Workload workload = MakeWorkload(*program, LogNormal("few", 8, 3, 0.7)).To(device);
  const std::vector<Argument> arguments = workload.arguments();
  // The function outlives the clock: freeing its code is no part of a first call.
  absl::StatusOr<Function> function;
  const double seconds = Seconds([&] {
    function = Compile(program->source, {.cpu_target = settings.target});
    Must(Must(function)(arguments));
    Must(device.Synchronize());
  });
  const CompileCounts counts = GetCompileCounts();
  fmt::print("{} {} {}\n", seconds, counts.compiled, counts.loaded);
}

}  // namespace tensorwise::bench
