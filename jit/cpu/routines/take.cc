// kTake.

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/routines/work.h"

namespace tensorwise::jit::cpu::routines {
namespace {

constexpr int64_t kTakenAhead = 24;
constexpr double kByteCycles = 0.125;
constexpr int64_t kMostBytesOnOneThread = int64_t{1} << 20;

// Of segments that all have kBytes.
template <int64_t kBytes>
void TakeElements(const RoutineCall& call) {
  ForRanges(call.to.count, 2, [&](int64_t begin, int64_t end) {
    const auto* values = static_cast<const std::byte*>(call.first);
    const auto* chosen = static_cast<const int64_t*>(call.second);
    auto* result = static_cast<std::byte*>(call.result);
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(result + i * kBytes, values + chosen[i] * kBytes, kBytes);
    }
  });
}

// A segment of up to kShort bytes is copied with what follows it, to save a branch on its length.
// The next segment overwrites the excess.
template <int64_t kShort>
void TakeRange(const RoutineCall& call, int64_t row_bytes, int64_t begin, int64_t end) {
  const auto* values = static_cast<const std::byte*>(call.first);
  const auto* chosen = static_cast<const int64_t*>(call.second);
  auto* result = static_cast<std::byte*>(call.result);
  const Starts from(call.from, 0);
  const Starts to(call.to, 0);
  const int64_t last_source = call.from.rows() * row_bytes - kShort;
  const int64_t last_place = to[end] * row_bytes - kShort;
  for (int64_t i = begin, place = to[begin] * row_bytes; i < end; ++i) {
    const int64_t source = from[chosen[i]] * row_bytes;
    const int64_t next = to[i + 1] * row_bytes;
    __builtin_prefetch(values + from[chosen[std::min(i + kTakenAhead, end - 1)]] * row_bytes);
    if (next - place <= kShort && source <= last_source && place <= last_place) [[likely]] {
      std::memcpy(result + place, values + source, kShort);
    } else {
      std::memcpy(result + place, values + source, next - place);
    }
    place = next;
  }
}

void TakeSegments(const RoutineCall& call, int64_t row_bytes) {
  // Few segments are three times as long as the mean.
  const int64_t usual_bytes =
      std::min(call.to.longest() * row_bytes, call.to.rows() * row_bytes / call.to.count * 3);
  const auto take_range = usual_bytes <= 32   ? TakeRange<32>
                          : usual_bytes <= 64 ? TakeRange<64>
                                              : TakeRange<128>;
  auto together = [&](int64_t begin, int64_t end) { take_range(call, row_bytes, begin, end); };
  auto alone = [&](int64_t i) {
    const int64_t chosen = static_cast<const int64_t*>(call.second)[i];
    const auto* from =
        static_cast<const std::byte*>(call.first) + call.from.Start(chosen) * row_bytes;
    auto* to = static_cast<std::byte*>(call.result) + call.to.Start(i) * row_bytes;
    ForRanges(Starts(call.to, i)[1] * row_bytes, kByteCycles, [=](int64_t begin, int64_t end) {
      std::memcpy(to + begin, from + begin, end - begin);
    });
  };
  ForSegments(call.to, kByteCycles * row_bytes, kMostBytesOnOneThread / row_bytes, together, alone);
}

}  // namespace

absl::Status Take(const RoutineCall& call) {
  const int64_t row_bytes = call.width * SizeOf(call.dtype);
  // clang-format off
  switch (call.from.axis == nullptr && call.to.axis == nullptr ? call.from.length * row_bytes : 0) {
    case 1: TakeElements<1>(call); break;
    case 2: TakeElements<2>(call); break;
    case 4: TakeElements<4>(call); break;
    case 8: TakeElements<8>(call); break;
    default: TakeSegments(call, row_bytes);
  }
  // clang-format on
  return absl::OkStatus();
}

}  // namespace tensorwise::jit::cpu::routines
