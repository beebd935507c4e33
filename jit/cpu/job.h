// One launch in progress: what its tasks share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/types/span.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/cpu/cohorts.h"
#include "tensorwise/jit/cpu/launch_code.h"
#include "tensorwise/nested/axis_cache.h"

namespace tensorwise::jit::cpu {

class Job {
 public:
  Job(const LaunchCode& code, LaunchCall& call) : code(code), call(call) {}

  const int64_t* Offsets(int domain) const { return call.domains[domain]->offsets().data(); }
  // The length of a domain in all members before `member`, plus some constant.
  int64_t Offset(int domain, int64_t member) const {
    return domain < 0 ? member : Offsets(domain)[member];
  }
  int64_t Length(int domain, int64_t begin, int64_t end) const {
    return Offset(domain, end) - Offset(domain, begin);
  }
  // No less than its longest in [begin, end).
  int64_t Longest(int domain, int64_t begin, int64_t end) const {
    if (domain < 0) return 1;
    const RaggedAxis& axis = *call.domains[domain];
    return end - begin == call.members ? axis.max_length() : LengthBound(axis, begin, end);
  }
  // True only if no length in [begin, end) is greater than `limit`, and nearly always then.
  bool AllAtMost(int domain, int64_t limit, int64_t begin, int64_t end) const {
    return (domain >= 0 && call.domains[domain]->max_length() <= limit) ||
           Longest(domain, begin, end) <= limit;
  }
  bool IsSmall() const {
    int64_t longest = 0;
    for (const RaggedAxis* axis : call.domains) longest = std::max(longest, axis->max_length());
    return call.members > 0 && call.members < kLanes && longest <= code.longest_small;
  }
  double Sum(absl::Span<const Measure> parts, int64_t begin, int64_t end) const {
    double sum = 0;
    for (const auto [factor, domain] : parts) {
      sum += static_cast<double>(factor) * static_cast<double>(Length(domain, begin, end));
    }
    return sum;
  }

  void AddTime(int64_t stage, double seconds) {
    std::atomic_ref(call.stage_times[stage]).fetch_add(seconds, std::memory_order_relaxed);
  }
  void Report(const Fault& fault) {
    const std::lock_guard lock(mutex_);
    if (!call.fault || fault.member < call.fault->member) call.fault = fault;
  }

  const LaunchCode& code;
  LaunchCall& call;
  // If not null, tasks start at the start of a block of these.
  const Cohorts* cohorts = nullptr;
  // One for each of the code's.
  absl::Span<const std::shared_ptr<void>> constants;
  // The size of an allocation that failed, or 0.
  std::atomic<int64_t> refused_bytes = 0;

 private:
  std::mutex mutex_;
};

}  // namespace tensorwise::jit::cpu
