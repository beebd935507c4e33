// kArgsort, as a sort of int64 keys that hold a value's rank above its place.

#include <algorithm>
#include <bit>
#include <limits>
#include <mutex>
#include <type_traits>

#include "tensorwise/jit/cpu/routines/key_sort.h"
#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/routines/work.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu::routines {
namespace {

// Up to this many values, comparing every pair is quickest.
constexpr int64_t kMostCounted = 12;
constexpr uint64_t kTopBit = uint64_t{1} << 63;

// An integer in the same order as the values, and equal where they count as equal.
template <typename T>
uint64_t RankOf(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Bits kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
    const Bits bits = std::bit_cast<Bits>(value);
    const Bits magnitude = bits & std::numeric_limits<Bits>::max();
    const Bits sign = bits >> (8 * sizeof(T) - 1);
    return RankOf(magnitude > kInfinity ? kInfinity + 1 : (magnitude ^ sign) - sign);
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<uint64_t>(int64_t{value}) ^ kTopBit;
  } else {
    return value;
  }
}

template <typename T>
void ArgsortByCounting(const T* values, int64_t count, int64_t* places) {
  uint64_t ranks[kMostCounted];
  for (int64_t i = 0; i < count; ++i) ranks[i] = RankOf(values[i]);
  for (int64_t i = 0; i < count; ++i) {
    int64_t before = 0;
    for (int64_t j = 0; j < count; ++j)
      before += (ranks[j] < ranks[i]) | ((ranks[j] == ranks[i]) & (j < i));
    places[before] = i;
  }
}

// Orders `places`, which ascend and fit in `place_bits`, by their values. Where a rank does not fit
// above its place, its low bits are dropped, and each run that then ties is ordered in turn.
template <typename T>
void OrderPlaces(const T* values, int place_bits, int64_t* places, int64_t count,
                 Allocator& allocator) {
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
  std::mutex mutex;
  ForRanges(count, 2, [&](int64_t begin, int64_t end) {
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t rank = RankOf(values[places[i]]);
      low = std::min(low, rank);
      high = std::max(high, rank);
    }
    const std::lock_guard lock(mutex);
    least = std::min(least, low);
    most = std::max(most, high);
  });
  if (least == most) return;

  const int dropped = std::max(0, static_cast<int>(std::bit_width(most - least)) + place_bits - 63);
  ForRanges(count, 2, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      places[i] |= (RankOf(values[places[i]]) - least) >> dropped << place_bits;
    }
  });
  if (!SortKeys(places, count, count, allocator)) return;

  const int64_t mask = (int64_t{1} << place_bits) - 1;
  if (dropped == 0) {
    return ForRanges(count, 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) places[i] &= mask;
    });
  }

  // Threads take whole runs, so the cuts between them are found before any key changes.
  constexpr int64_t kMostParts = 64;
  const int64_t parts = std::min(kMostParts, PiecesIn(count, 1 << 14));
  int64_t* cuts[kMostParts + 1];
  cuts[0] = places;
  cuts[parts] = places + count;
  for (int64_t part = 1; part < parts; ++part) {
    cuts[part] = std::upper_bound(places, places + count, places[count / parts * part] | mask);
  }
  ForRanges(parts, 2.0 * count / parts, [&](int64_t begin, int64_t end) {
    for (int64_t* next = cuts[begin]; next < cuts[end];) {
      int64_t* run = next;
      for (const int64_t last = *run | mask; next < cuts[end] && *next <= last;) *next++ &= mask;
      if (next - run > 1) OrderPlaces(values, place_bits, run, next - run, allocator);
    }
  });
}

template <typename T>
absl::Status ArgsortAs(const RoutineCall& call) {
  const Starts starts(call.from, 0);
  Allocator allocator;
  auto one = [&](int64_t segment) {
    const T* values = static_cast<const T*>(call.first) + starts[segment];
    int64_t* places = static_cast<int64_t*>(call.result) + starts[segment];
    const int64_t count = starts[segment + 1] - starts[segment];
    if (count <= kMostCounted) return ArgsortByCounting(values, count, places);
    ForRanges(count, 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) places[i] = i;
    });
    OrderPlaces(values, std::bit_width<uint64_t>(count - 1), places, count, allocator);
  };
  auto each = [&](int64_t begin, int64_t end) {
    for (int64_t segment = begin; segment < end; ++segment) one(segment);
  };
  ForSegments(call.from, 2 * kSortCycles, INT64_MAX, each, one);
  return allocator.status();
}

}  // namespace

absl::Status Argsort(const RoutineCall& call) {
  return VisitDType(call.dtype, [&]<typename T>(T) -> absl::Status {
    if constexpr (std::is_arithmetic_v<T>) {
      return ArgsortAs<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(call);
    } else {
      TW_UNREACHABLE();
    }
  });
}

}  // namespace tensorwise::jit::cpu::routines
