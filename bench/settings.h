// The command line.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

extern const std::string_view kUsage;

struct Settings {
  // Empty for all suites.
  std::string suite;
  std::string filter;
  // The file of events for the ADL queries; empty for generated ones.
  std::string events;
  // 0 for all cores.
  int threads = 0;
  bool cuda = false;
  CpuTarget target = CpuTarget::kHost;
  bool json = false;
  bool list = false;
  bool help = false;
  std::string serve;
  std::string first_call;
};

absl::StatusOr<Settings> ParseSettings(absl::Span<char* const> words);

// The one that `--device` names. Throws if there is none.
Device DeviceOf(const Settings& settings);

// As `--target` spells it.
std::string_view TargetName(CpuTarget target);

}  // namespace tensorwise::bench
