// Prefetches ranges of memory in a given number of even steps.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit::cpu {

class Lookahead {
 public:
  explicit Lookahead(int64_t steps) : steps_(steps) {}

  void Add(const void* begin, const void* end) {
    ranges_.push_back({static_cast<const char*>(begin), static_cast<const char*>(end)});
    share_ += (ranges_.back().end - ranges_.back().next) / steps_;
  }

  void Step() {
    for (int64_t left = share_; left > 0 && !ranges_.empty();) {
      auto [next, end] = ranges_.back();
      const int64_t bytes = std::min(left, end - next);
      int64_t done = 0;
      for (; done < bytes; done += kCacheLine) __builtin_prefetch(next + done, 0, 2);
      left -= done;
      done < end - next ? void(ranges_.back().next += done) : ranges_.pop_back();
    }
  }

 private:
  struct Range {
    const char* next;
    const char* end;
  };

  const int64_t steps_;
  int64_t share_ = 0;
  absl::InlinedVector<Range, 32> ranges_;
};

}  // namespace tensorwise::jit::cpu
