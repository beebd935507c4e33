#include "tensorwise/jit/schedules/prefetcher.h"

#include <algorithm>
#include <bit>

#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit {
namespace {

// More at once would wait for each other.
constexpr int64_t kMostLines = 16;
// Two of the largest blocks.
constexpr int64_t kMembersAhead = 512;

}  // namespace

Prefetcher::Prefetcher(LoopBuilder& builder, const Launch& launch)
    : builder_(builder), launch_(launch), clock_(builder.Local(builder.Word(kClockWord))) {}

void Prefetcher::Tick(int64_t bytes) {
  if (launch_.streams.empty() || bytes == 0) return;
  const int64_t work = builder_.WorkInBlock();
  const Register clock = builder_.Read(clock_);
  for (int i = 0; i < std::ssize(launch_.streams); ++i) {
    const int64_t pace = launch_.streams[i].pace;
    const int64_t end = std::min(bytes, kMostLines * kCacheLine / pace) * pace;
    for (int64_t offset = 0; offset < end; offset += kCacheLine) {
      builder_.Prefetch({DType::kUInt8, builder_.Word(kStreamWords + i)}, clock * pace + offset,
                        /*soon=*/!launch_.revisits);
    }
  }
  const Register step = builder_.Word(kRateWord) * work + kRateUnit / 2;
  builder_.Write(clock_, clock + (step >> std::countr_zero(unsigned{kRateUnit})));
}

void Prefetcher::ForMembers(int word, int64_t bytes, Register member) {
  for (int64_t offset = 0; offset < std::min(bytes * kLanes, kMostLines * kCacheLine);
       offset += kCacheLine) {
    builder_.Prefetch({DType::kUInt8, builder_.Word(word)},
                      (member + kMembersAhead) * bytes + offset, /*soon=*/true);
  }
}

void Prefetcher::Finish() {
  builder_.Store({DType::kInt64, builder_.Frame()}, builder_.Integer(kClockWord),
                 builder_.Read(clock_));
}

}  // namespace tensorwise::jit
