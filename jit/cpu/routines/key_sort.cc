// A quicksort whose first partitions are shared among threads, and whose parts VQSort finishes. A
// part that holds no wanted key is dropped.

#include "tensorwise/jit/cpu/routines/key_sort.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "hwy/contrib/sort/vqsort.h"
#include "tensorwise/jit/cpu/routines/simd.h"
#include "tensorwise/jit/options.h"

namespace tensorwise::jit::cpu::routines {
namespace {

constexpr int64_t kFewestKeysToShare = int64_t{1} << 16;
constexpr int64_t kPartsPerThread = 3;
// Bounds the cost of unlucky pivots.
constexpr int kMostPartitions = 24;

template <typename Key>
void SortOnOneThread(Key* keys, int64_t count) {
  // VQSort allocates and asks the system for a seed, which only a long array repays.
  if (count > kBlockKeys) return hwy::Sorter()(keys, count, hwy::SortAscending());
  Key padded[kBlockKeys + kSpareKeys];
  Key sorted[kBlockKeys + kSpareKeys];
  std::copy_n(keys, count, padded);
  BestSimd().keys<Key>().select(padded, Starts(count), 1, sorted, Starts(count));
  std::copy_n(sorted, count, keys);
}

// About the median, or if that is less, a key a little beyond those wanted.
template <typename Key>
Key ChoosePivot(const Key* keys, int64_t count, int64_t wanted) {
  constexpr int64_t kSamples = 256;
  std::minstd_rand random(count);
  std::uniform_int_distribution<int64_t> anywhere(0, count - 1);
  Key sample[kSamples];
  for (Key& key : sample) key = keys[anywhere(random)];
  SortOnOneThread(sample, kSamples);
  return sample[std::min(kSamples / 2, wanted / (count / kSamples) * 3 / 2 + 4)];
}

// Copies the keys up to a pivot to the start of `to`, and gives their number. The others follow, if
// some of them are wanted. Gives 0 and copies nothing if all are equal.
template <typename Key>
int64_t Partition(const Key* keys, int64_t count, int64_t wanted, Key* to) {
  constexpr int64_t kMostPieces = 512;
  const KeyLoops<Key>& loops = BestSimd().keys<Key>();
  const int64_t each = std::max(PiecesIn(count, kMostPieces), int64_t{1} << 14);
  const int64_t pieces = PiecesIn(count, each);
  auto size_of = [&](int64_t piece) { return std::min(each, count - piece * each); };

  int64_t lows_before[kMostPieces + 1] = {};
  auto count_up_to = [&](Key pivot) {
    ForRanges(pieces, each / 2.0, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        lows_before[i + 1] = loops.count_up_to(pivot, keys + i * each, size_of(i));
      }
    });
    return std::partial_sum(lows_before, lows_before + pieces + 1, lows_before)[-1];
  };
  Key pivot = ChoosePivot(keys, count, wanted);
  int64_t lows = count_up_to(pivot);
  if (lows == count) lows = pivot == std::numeric_limits<Key>::min() ? 0 : count_up_to(--pivot);
  if (lows == 0) return 0;

  ForRanges(pieces, each, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t own = lows_before[i + 1] - lows_before[i];
      loops.copy_side(pivot, false, keys + i * each, size_of(i), to + lows_before[i], own);
      if (wanted <= lows) continue;
      loops.copy_side(pivot, true, keys + i * each, size_of(i),
                      to + lows + i * each - lows_before[i], size_of(i) - own);
    }
  });
  return lows;
}

bool WorthPartitioning(int64_t count, int64_t wanted, int64_t longest_part) {
  return count > longest_part || (count > kBlockKeys && wanted <= count / 4);
}

// The keys go back and forth between `keys` and `spare`, and end in whichever `depth` 0 had them.
template <typename Key>
void QuickSort(Key* keys, Key* spare, int64_t count, int64_t wanted, int64_t longest_part,
               int depth) {
  if (depth == kMostPartitions || !WorthPartitioning(count, wanted, longest_part)) {
    SortOnOneThread(keys, count);
  } else if (const int64_t lows = Partition(keys, count, wanted, spare); lows > 0) {
    const int64_t cuts[] = {0, lows, count};
    auto sort_sides = [&](int64_t begin, int64_t end) {
      for (int64_t side = begin; side < end; ++side) {
        const int64_t first = cuts[side];
        QuickSort(spare + first, keys + first, cuts[side + 1] - first,
                  std::min(wanted, cuts[side + 1]) - first, longest_part, depth + 1);
      }
    };
    return ForRanges(wanted > lows ? 2 : 1, kSortCycles * count / 2, sort_sides);
  }
  if (depth % 2 == 0) return;
  ForRanges(wanted, 1, [=](int64_t begin, int64_t end) {
    std::copy(keys + begin, keys + end, spare + begin);
  });
}

}  // namespace

template <typename Key>
bool SortKeys(Key* keys, int64_t count, int64_t wanted, Allocator& allocator) {
  const int threads = count <= kFewestKeysToShare ? 1 : NumThreads();
  const int64_t longest_part =
      threads == 1 ? count : std::max(kFewestKeysToShare / 2, count / (kPartsPerThread * threads));
  if (!WorthPartitioning(count, wanted, longest_part)) {
    SortOnOneThread(keys, count);
    return true;
  }
  Scratch scratch;
  Key* spare = allocator.Take<Key>(scratch, count);
  if (spare != nullptr) QuickSort(keys, spare, count, wanted, longest_part, 0);
  return spare != nullptr;
}

template bool SortKeys(int32_t*, int64_t, int64_t, Allocator&);
template bool SortKeys(int64_t*, int64_t, int64_t, Allocator&);

}  // namespace tensorwise::jit::cpu::routines
