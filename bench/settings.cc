#include "tensorwise/bench/settings.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>

#include "absl/strings/numbers.h"
#include "fmt/format.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {

const std::string_view kUsage = R"(Usage: tensorwise-bench [OPTION]...

  --suite NAME       core, structure or scaling (default: all)
  --filter TEXT      only the cases whose names contain TEXT
  --threads N        threads for every engine (default: all cores)
  --device cpu|cuda  where to run (default: cpu); a GPU has no scaling suite
  --target ISA       host, avx512, avx2 or sse2, for tensorwise and the baselines alike
  --events FILE      the ADL queries' events, a JSON record a line (default: the file that CMake's
                     TENSORWISE_BENCH_EVENTS names; if that is absent, generated ones)
  --json             print an array of {"suite", "case", "engine", "seconds"}
  --list             print the names of the cases and run nothing

For other programs:
  --serve CASE       hand over a case's data and time it on request; see bench/serve.h
  --first-call NAME  time compiling and calling a program once; see bench/compile_time.h
)";

namespace {

// In the order of CpuTarget.
constexpr std::array<std::string_view, 4> kTargetNames = {"host", "avx512", "avx2", "sse2"};
constexpr int kMaxThreads = 4096;

std::string DefaultEvents() {
  std::error_code ignored;
  return std::filesystem::exists(TENSORWISE_BENCH_EVENTS, ignored) ? TENSORWISE_BENCH_EVENTS : "";
}

// Applies an option that takes a value.
absl::Status Set(std::string_view option, const std::string& value, Settings& settings) {
  const auto require = [&](bool met, std::string_view what) {
    if (met) return absl::OkStatus();
    return absl::InvalidArgumentError(fmt::format("{} takes {}, not '{}'", option, what, value));
  };
  if (option == "--threads") {
    const bool is_number = absl::SimpleAtoi(value, &settings.threads);
    return require(is_number && settings.threads >= 1 && settings.threads <= kMaxThreads,
                   fmt::format("a number from 1 to {}", kMaxThreads));
  }
  if (option == "--device") {
    settings.cuda = value == "cuda";
    return require(settings.cuda || value == "cpu", "cpu or cuda");
  }
  if (option == "--target") {
    const auto* name = std::find(kTargetNames.begin(), kTargetNames.end(), value);
    settings.target = static_cast<CpuTarget>(name - kTargetNames.begin());
    return require(name != kTargetNames.end(), "host, avx512, avx2 or sse2");
  }
  if (option == "--filter") {
    settings.filter = value;
    return absl::OkStatus();
  }
  std::string* name = option == "--suite"        ? &settings.suite
                      : option == "--events"     ? &settings.events
                      : option == "--serve"      ? &settings.serve
                      : option == "--first-call" ? &settings.first_call
                                                 : nullptr;
  if (name == nullptr) return absl::InvalidArgumentError(fmt::format("unknown option {}", option));
  *name = value;
  return require(!value.empty(), "a name");
}

}  // namespace

absl::StatusOr<Settings> ParseSettings(absl::Span<char* const> words) {
  Settings settings = {.events = DefaultEvents()};
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    absl::Status status;
    if (word == "--json") {
      settings.json = true;
    } else if (word == "--list") {
      settings.list = true;
    } else if (word == "--help" || word == "-h") {
      settings.help = true;
    } else if (const size_t equals = word.find('='); equals != std::string_view::npos) {
      status = Set(word.substr(0, equals), std::string(word.substr(equals + 1)), settings);
    } else {
      status = Set(word, ++i < words.size() ? words[i] : "", settings);
    }
    if (!status.ok()) return status;
  }
  return settings;
}

Device DeviceOf(const Settings& settings) { return settings.cuda ? Must(CudaDevice()) : Device(); }

std::string_view TargetName(CpuTarget target) { return kTargetNames[static_cast<size_t>(target)]; }

}  // namespace tensorwise::bench
