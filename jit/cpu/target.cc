#include "tensorwise/jit/cpu/target.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "fmt/ranges.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu {
namespace {

using Features = llvm::StringMap<bool>;

Target TargetOf(const std::string& triple, const std::string& cpu, const Features& host) {
  std::vector<std::string> features;
  for (const auto& entry : host) {
    features.push_back(fmt::format("{}{}", entry.second ? '+' : '-', entry.first().str()));
  }
  std::ranges::sort(features);
  const bool arm = triple.starts_with("aarch64");
  return {triple,
          cpu,
          fmt::format("{}", fmt::join(features, ",")),
          host.lookup("avx2"),
          host.lookup("avx512vl"),
          {.fused_multiply_add = arm || host.lookup("fma"),
           .scale = host.lookup("avx512vl"),
           .half_conversion = arm || host.lookup("f16c"),
           .masking = host.lookup("avx512vl"),
           .vector_popcount = host.lookup("avx512vl") && host.lookup("avx512vpopcntdq"),
           .byte_lookup = host.lookup("avx2")},
          host.lookup("avx512vl") && host.lookup("avx512bf16")};
}

absl::StatusOr<Target> Level(const Features& host, std::string_view name, const char* cpu,
                             const std::vector<const char*>& needed, bool avx2, bool avx512) {
  for (const char* feature : needed) {
    if (!host.lookup(feature)) {
      return absl::FailedPreconditionError(
          fmt::format("this CPU cannot run {} code: it lacks {}", name, feature));
    }
  }
  return Target{llvm::sys::getProcessTriple(),
                cpu,
                "",
                avx2,
                avx512,
                {.fused_multiply_add = avx2,
                 .scale = avx512,
                 .half_conversion = avx2,
                 .masking = avx512,
                 .byte_lookup = avx2}};
}

// In the order of CpuTarget.
std::array<absl::StatusOr<Target>, 4> AllTargets() {
  const Features host = llvm::sys::getHostCPUFeatures();
  return {TargetOf(llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), host),
          Level(host, "AVX-512", "x86-64-v4",
                {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}, true, true),
          Level(host, "AVX2", "x86-64-v3", {"avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"},
                true, false),
          Level(host, "SSE2", "x86-64", {"sse2"}, false, false)};
}

}  // namespace

Target BaselineTarget(const std::string& triple) { return TargetOf(triple, "generic", {}); }

absl::StatusOr<const Target*> FindTarget(CpuTarget wanted) {
  static const auto& targets = *new auto(AllTargets());
  const auto index = static_cast<size_t>(wanted);
  if (index >= targets.size()) return Invalid("there is no CPU target number {}", index);
  if (!targets[index].ok()) return targets[index].status();
  return &*targets[index];
}

}  // namespace tensorwise::jit::cpu
