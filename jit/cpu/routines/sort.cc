// kSort and kTop, which both give the least keys of each segment in order.

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <type_traits>

#include "tensorwise/jit/cpu/routines/key_sort.h"
#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/routines/simd.h"
#include "tensorwise/jit/cpu/routines/work.h"

namespace tensorwise::jit::cpu::routines {
namespace {

// Up to this many are found in each block of a long segment, and then among the blocks' own.
constexpr int64_t kMostWantedOfBlock = kBlockKeys / 8;

// Keys put -0 before 0, but the two are equal, so a stable sort leaves them as they came. This
// rewrites the run of zeros in a sorted `result`.
template <typename Float>
void OrderZeros(const Float* values, int64_t count, Float* result, int64_t wanted, bool reverse) {
  Float* run = std::partition_point(result, result + wanted,
                                    [=](Float x) { return reverse ? !(x <= 0) : x < 0; });
  const int64_t zeros =
      std::partition_point(run, result + wanted, [](Float x) { return x == 0; }) - run;
  if (zeros == 0) return;

  auto nth = [=](int64_t i) { return values[reverse ? count - 1 - i : i]; };
  auto copy = [=](int64_t i, int64_t place, int64_t end) {
    for (end = std::min(end, zeros); place < end; ++i) {
      run[place] = nth(i);
      place += nth(i) == 0;
    }
  };
  if (count <= kBlockKeys) return copy(0, 0, zeros);

  constexpr int64_t kParts = 256;
  const int64_t each = PiecesIn(count, kParts);
  int64_t places[kParts + 1] = {};
  ForRanges(kParts, each, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int64_t last = std::min(count, (part + 1) * each);
      for (int64_t i = part * each; i < last; ++i) places[part + 1] += nth(i) == 0;
    }
  });
  std::partial_sum(places, places + kParts + 1, places);
  ForRanges(kParts, 2 * each,
            [&](int64_t begin, int64_t end) { copy(begin * each, places[begin], places[end]); });
}

template <typename Key>
class Selection {
 public:
  explicit Selection(const RoutineCall& call)
      : call_(call),
        order_{.dtype = call.dtype, .descending = call.routine == ops::Routine::kTop},
        size_(SizeOf(call.dtype)) {}

  absl::Status Run() {
    const double row_cost = call_.to.rows() < call_.from.rows() / 8 ? 2 : kSortCycles / 2;
    ForSegments(
        call_.from, row_cost, kBlockKeys, [&](int64_t begin, int64_t end) { Short(begin, end); },
        [&](int64_t i) {
          Long(Values(i), Starts(call_.from, i)[1], Result(i), Starts(call_.to, i)[1]);
          if (IsFloat(call_.dtype) && allocator_.status().ok()) OrderZerosOf(i);
        });
    return allocator_.status();
  }

 private:
  const std::byte* Values(int64_t segment) const {
    return static_cast<const std::byte*>(call_.first) + call_.from.Start(segment) * size_;
  }
  std::byte* Result(int64_t segment) const {
    return static_cast<std::byte*>(call_.result) + call_.to.Start(segment) * size_;
  }

  void OrderZerosOf(int64_t segment) const {
    using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
    OrderZeros(reinterpret_cast<const Float*>(Values(segment)), Starts(call_.from, segment)[1],
               reinterpret_cast<Float*>(Result(segment)), Starts(call_.to, segment)[1],
               order_.descending);
  }

  // Segments with no more than kBlockKeys in all. Gives whether they hold a -0.
  bool Block(const std::byte* values, Starts from, int64_t segments, std::byte* result,
             Starts to) const {
    alignas(64) Key keys[kBlockKeys + kSpareKeys];
    alignas(64) Key least[kBlockKeys + kSpareKeys];
    const bool negative_zero = loops_.encode(order_, values, from[segments], keys);
    loops_.select(keys, from, segments, least, to);
    loops_.decode(order_, least, to[segments], result);
    return negative_zero;
  }

  void Short(int64_t begin, int64_t end) const {
    while (begin < end) {
      const Starts from(call_.from, begin);
      int64_t count = 1;
      for (const int64_t stride : {32, 1}) {
        while (begin + count + stride <= end && from[count + stride] <= kBlockKeys) count += stride;
      }
      if (Block(Values(begin), from, count, Result(begin), Starts(call_.to, begin))) {
        for (int64_t i = begin; i < begin + count; ++i) OrderZerosOf(i);
      }
      begin += count;
    }
  }

  void Long(const std::byte* values, int64_t count, std::byte* result, int64_t wanted) {
    if (wanted == 0) return;
    if (count <= kBlockKeys) {
      Block(values, Starts(count), 1, result, Starts(wanted));
      return;
    }
    if (wanted <= kMostWantedOfBlock) return ByBlocks(values, count, result, wanted);

    Scratch scratch;
    Key* keys = wanted == count && size_ == sizeof(Key) ? reinterpret_cast<Key*>(result)
                                                        : allocator_.Take<Key>(scratch, count);
    if (keys == nullptr) return;
    ForRanges(count, 1, [&](int64_t begin, int64_t end) {
      loops_.encode(order_, values + begin * size_, end - begin, keys + begin);
    });
    if (!SortKeys(keys, count, wanted, allocator_)) return;
    ForRanges(wanted, 1, [&](int64_t begin, int64_t end) {
      loops_.decode(order_, keys + begin, end - begin, result + begin * size_);
    });
  }

  void ByBlocks(const std::byte* values, int64_t count, std::byte* result, int64_t wanted) {
    const int64_t survivors = count / kBlockKeys * wanted + std::min(count % kBlockKeys, wanted);
    Scratch scratch;
    auto* best = allocator_.Take<std::byte>(scratch, survivors * size_);
    if (best == nullptr) return;
    ForRanges(PiecesIn(count, kBlockKeys), kBlockKeys, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t length = std::min(kBlockKeys, count - block * kBlockKeys);
        Block(values + block * kBlockKeys * size_, Starts(length), 1, best + block * wanted * size_,
              Starts(std::min(length, wanted)));
      }
    });
    Long(best, survivors, result, wanted);
  }

  const RoutineCall& call_;
  const KeyLoops<Key>& loops_ = BestSimd().keys<Key>();
  Order order_;
  int64_t size_;
  Allocator allocator_;
};

}  // namespace

absl::Status Sort(const RoutineCall& call) {
  return SizeOf(call.dtype) == 8 ? Selection<int64_t>(call).Run() : Selection<int32_t>(call).Run();
}

}  // namespace tensorwise::jit::cpu::routines
