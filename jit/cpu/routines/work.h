// Divides a routine's work among threads, and gives them memory. Costs are in cycles, roughly.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tensorwise/jit/routine_call.h"
#include "tensorwise/jit/scratch.h"
#include "tensorwise/nested/buffer.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit::cpu::routines {

// The rows at which segments start, counted from the start of one of them.
class Starts {
 public:
  Starts(const Segments& segments, int64_t first)
      : offsets_(segments.axis != nullptr ? segments.axis->offsets().data() + first : nullptr),
        base_(offsets_ != nullptr ? *offsets_ : 0),
        length_(segments.length) {}
  // Of segments of one length.
  explicit Starts(int64_t length) : length_(length) {}

  int64_t operator[](int64_t i) const {
    return offsets_ != nullptr ? offsets_[i] - base_ : i * length_;
  }

 private:
  const int64_t* offsets_ = nullptr;
  int64_t base_ = 0;
  int64_t length_;
};

using RangeBody = absl::FunctionRef<void(int64_t begin, int64_t end)>;

// Calls `body` on ranges that cover [0, count), in parallel if they are worth it.
void ForRanges(int64_t count, double cost_each, RangeBody body);

// Calls `alone` on each segment of more than `most_rows`, and `together` on ranges of the others,
// in parallel if they are worth it.
void ForSegments(const Segments& segments, double row_cost, int64_t most_rows, RangeBody together,
                 absl::FunctionRef<void(int64_t segment)> alone);

// Takes scratch for the threads of one call, and remembers a refusal.
class Allocator {
 public:
  // Null if refused.
  template <typename T>
  T* Take(Scratch& scratch, int64_t count) {
    const int64_t bytes = SaturatingProduct(count, sizeof(T));
    void* memory = scratch.Take(bytes);
    if (memory == nullptr) refused_bytes_.store(bytes, std::memory_order_relaxed);
    return static_cast<T*>(memory);
  }

  absl::Status status() const {
    const int64_t refused = refused_bytes_.load(std::memory_order_relaxed);
    return refused == 0 ? absl::OkStatus() : OutOfMemory(refused);
  }

 private:
  std::atomic<int64_t> refused_bytes_ = 0;
};

}  // namespace tensorwise::jit::cpu::routines
