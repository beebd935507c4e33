// Short-lived memory that costs no allocation once warm: first the stack, then the buffer pool.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "tensorwise/nested/buffer.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit {

class Scratch {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): `Scratch{}` must not zero `inline_`.
  Scratch() {}
  Scratch(const Scratch&) = delete;

  // Uninitialised bytes on a cache line. Null if they cannot be had.
  void* Take(int64_t bytes) {
    if (bytes > capacity_ - used_ && !Grow(bytes)) [[unlikely]] {
      return nullptr;
    }
    return start_ + std::exchange(used_, used_ + ((bytes + kCacheLine - 1) & -kCacheLine));
  }

  // Takes back everything, and keeps the latest buffer for reuse.
  void Clear() {
    if (buffers_.size() > 1) buffers_.erase(buffers_.begin(), buffers_.end() - 1);
    used_ = 0;
  }

 private:
  static constexpr int64_t kInlineBytes = 4096;
  // Twice a request, up to this much more, so that a few buffers serve any run of requests.
  static constexpr int64_t kMostSlack = int64_t{1} << 20;

  [[gnu::noinline]] bool Grow(int64_t bytes) {
    if (bytes > INT64_MAX / 2) return false;
    const int64_t slack = std::min(kMostSlack, bytes + used_);
    const int64_t capacity =
        std::max(kSmallestPooledBuffer, (bytes + slack + kCacheLine) & -kCacheLine);
    std::shared_ptr<void> buffer = AllocateBuffer(capacity);
    if (buffer == nullptr) return false;
    start_ = static_cast<std::byte*>(buffer.get());
    capacity_ = capacity;
    used_ = 0;
    buffers_.push_back(std::move(buffer));
    return true;
  }

  std::byte* start_ = inline_;
  int64_t capacity_ = kInlineBytes;
  int64_t used_ = 0;
  absl::InlinedVector<std::shared_ptr<void>, 4> buffers_;
  alignas(kCacheLine) std::byte inline_[kInlineBytes];
};

// `a * b` for sizes, or the greatest int64, which no allocation can meet.
inline int64_t SaturatingProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

}  // namespace tensorwise::jit
