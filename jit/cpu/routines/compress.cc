// kCompress. The result's offsets say where a range of segments goes, so only the chunks of a long
// segment need counting.

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/routines/simd.h"
#include "tensorwise/jit/cpu/routines/work.h"
#include "tensorwise/jit/options.h"

namespace tensorwise::jit::cpu::routines {

absl::Status Compress(const RoutineCall& call) {
  constexpr int64_t kChunk = int64_t{1} << 15;
  constexpr double kRowCost = 0.5;
  const Simd& simd = BestSimd();
  const int size = SizeOf(call.dtype);
  const auto* mask = static_cast<const uint8_t*>(call.second);
  const Starts from(call.from, 0);
  const Starts to(call.to, 0);
  Allocator allocator;

  auto copy = [&](int64_t begin, int64_t end, int64_t to_begin, int64_t to_end) {
    simd.compress(size, static_cast<const std::byte*>(call.first) + begin * size, mask + begin,
                  end - begin, static_cast<std::byte*>(call.result) + to_begin * size,
                  to_end - to_begin);
  };
  auto together = [&](int64_t begin, int64_t end) {
    copy(from[begin], from[end], to[begin], to[end]);
  };
  auto alone = [&](int64_t segment) {
    if (NumThreads() == 1) return together(segment, segment + 1);
    const int64_t chunks = PiecesIn(from[segment + 1] - from[segment], kChunk);
    auto start_of = [&](int64_t chunk) {
      return std::min(from[segment] + chunk * kChunk, from[segment + 1]);
    };
    Scratch scratch;
    auto* places = allocator.Take<int64_t>(scratch, chunks + 1);
    if (places == nullptr) return;
    places[0] = to[segment];
    ForRanges(chunks, kChunk / 8.0, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        places[i + 1] = simd.count_true(mask + start_of(i), start_of(i + 1) - start_of(i));
      }
    });
    std::partial_sum(places, places + chunks + 1, places);
    ForRanges(chunks, kChunk * kRowCost, [&](int64_t begin, int64_t end) {
      copy(start_of(begin), start_of(end), places[begin], places[end]);
    });
  };
  ForSegments(call.from, kRowCost, 8 * kChunk, together, alone);
  return allocator.status();
}

}  // namespace tensorwise::jit::cpu::routines
