// Bitonic sorting networks, and selection by a threshold. Part of simd.cc.
//
// Every comparison leaves the lesser key first. So a segment is padded with the greatest key, and
// comparisons with whole groups of padding are left out.

namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Key>
class Network {
 public:
  // The `wanted` least of `count` keys, ascending.
  static HWY_INLINE void Select(const Key* keys, int64_t count, Key* least, int64_t wanted) {
    if (count <= kLanes) return SortVectors<1>(keys, count, least);
    if (count <= kGroupKeys || count < 6 * wanted) return Sort(keys, count, least);
    if (wanted > 0) Sort(least, Sift(keys, count, least, wanted), least);
  }

 private:
  using D = hn::ScalableTag<Key>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  // The vectors that are sorted in registers.
  static constexpr int kGroup = 8;
  static constexpr int64_t kGroupKeys = kGroup * kLanes;
  static_assert(kGroupKeys <= kSpareKeys);

  // Lane i takes lane `i ^ kDistance`.
  template <int kDistance>
  static HWY_INLINE V Swap(V v) {
    if constexpr (kDistance * sizeof(Key) == 16) {
      return SwapAdjacentBlocks(v);
    } else if constexpr (kDistance == 2) {
      return Shuffle1032(v);
    } else {
      return Reverse2(D(), v);
    }
  }

  // Reverses each run of kSize lanes.
  template <int kSize>
  static HWY_INLINE V Mirror(V v) {
    if constexpr (kSize == 1) {
      return v;
    } else if constexpr (kSize == 4 && sizeof(Key) == 4) {
      return Shuffle0123(v);
    } else {
      return Swap<kSize / 2>(Mirror<kSize / 2>(v));
    }
  }

  // The greater of each pair in the lanes whose number has kBit, and the lesser in the others.
  template <int kBit>
  static HWY_INLINE V Compare(V v, V partners) {
    const V low = Min(v, partners);
    const V high = Max(v, partners);
    if constexpr (kBit * sizeof(Key) == 16) {
      return OddEvenBlocks(high, low);
    } else if constexpr (kBit == 2) {
      const hn::Repartition<int64_t, D> pairs;
      return BitCast(D(), OddEven(BitCast(pairs, high), BitCast(pairs, low)));
    } else {
      return OddEven(high, low);
    }
  }

  // Sorts each bitonic run of kSize lanes.
  template <int kSize>
  static HWY_INLINE V FinishLanes(V v) {
    if constexpr (kSize == 1) {
      return v;
    } else {
      return FinishLanes<kSize / 2>(Compare<kSize / 2>(v, Swap<kSize / 2>(v)));
    }
  }

  template <int kSize>
  static HWY_INLINE V SortLanes(V v) {
    if constexpr (kSize == 1) {
      return v;
    } else {
      v = SortLanes<kSize / 2>(v);
      return FinishLanes<kSize / 2>(Compare<kSize / 2>(v, Mirror<kSize>(v)));
    }
  }

  static HWY_INLINE void Exchange(V& low, V& high) {
    const V least = Min(low, high);
    high = Max(low, high);
    low = least;
  }

  // Sorts a bitonic sequence, even if each vector is mirrored.
  template <int kCount>
  static HWY_INLINE void FinishRegisters(V* v) {
    if constexpr (kCount == 1) {
      *v = FinishLanes<kLanes>(*v);
    } else {
      for (int i = 0; i < kCount / 2; ++i) Exchange(v[i], v[i + kCount / 2]);
      FinishRegisters<kCount / 2>(v);
      FinishRegisters<kCount / 2>(v + kCount / 2);
    }
  }

  template <int kCount>
  static HWY_INLINE void SortRegisters(V* v) {
    if constexpr (kCount == 1) {
      *v = SortLanes<kLanes>(*v);
    } else {
      SortRegisters<kCount / 2>(v);
      SortRegisters<kCount / 2>(v + kCount / 2);
      for (int i = 0; i < kCount / 2; ++i) {
        v[kCount - 1 - i] = Mirror<kLanes>(v[kCount - 1 - i]);
        Exchange(v[i], v[kCount - 1 - i]);
      }
      FinishRegisters<kCount / 2>(v);
      FinishRegisters<kCount / 2>(v + kCount / 2);
    }
  }

  // Which of the lanes from `first` lie before `count`.
  static HWY_INLINE hn::Mask<D> Before(int64_t first, int64_t count) {
    return Lt(hn::Iota(D(), 0), hn::Set(D(), static_cast<Key>(count - first)));
  }

  template <int kCount>
  static HWY_INLINE void SortVectors(const Key* keys, int64_t count, Key* sorted) {
    const V padding = hn::Set(D(), std::numeric_limits<Key>::max());
    V v[kCount];
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      v[i] = IfThenElse(Before(i * kLanes, count), LoadU(D(), keys + i * kLanes), padding);
    }
    SortRegisters<kCount>(v);
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) StoreU(v[i], D(), sorted + i * kLanes);
  }

  template <bool kMirrored>
  static HWY_INLINE void ExchangeGroups(Key* lows, Key* highs) {
    for (int i = 0; i < kGroup; ++i) {
      Key* partner = highs + (kMirrored ? kGroup - 1 - i : i) * kLanes;
      V low = LoadU(D(), lows + i * kLanes);
      V high = Mirror<(kMirrored ? kLanes : 1)>(LoadU(D(), partner));
      Exchange(low, high);
      StoreU(low, D(), lows + i * kLanes);
      StoreU(high, D(), partner);
    }
  }

  // Merges sorted groups in pairs, then in fours, and so on.
  static HWY_NOINLINE void MergeGroups(Key* keys, int64_t groups) {
    auto group = [=](int64_t i) { return keys + i * kGroupKeys; };
    for (int64_t half = 1; half < groups; half *= 2) {
      // A last run with no partner is already sorted.
      for (int64_t first = 0; first + half < groups; first += 2 * half) {
        const int64_t end = std::min(first + 2 * half, groups);
        for (int64_t i = first + half; i < end; ++i) {
          ExchangeGroups<true>(group(i ^ (2 * half - 1)), group(i));
        }
        for (int64_t distance = half / 2; distance > 0; distance /= 2) {
          for (int64_t i = first + distance; i < end; i = (i + 1) | distance) {
            ExchangeGroups<false>(group(i - distance), group(i));
          }
        }
        for (int64_t i = first; i < end; ++i) {
          V v[kGroup];
#pragma GCC unroll 8
          for (int j = 0; j < kGroup; ++j) v[j] = LoadU(D(), group(i) + j * kLanes);
          FinishRegisters<kGroup>(v);
#pragma GCC unroll 8
          for (int j = 0; j < kGroup; ++j) StoreU(v[j], D(), group(i) + j * kLanes);
        }
      }
    }
  }

  // May work in place.
  static HWY_NOINLINE void Sort(const Key* keys, int64_t count, Key* sorted) {
    if (count <= 2 * kLanes) return SortVectors<2>(keys, count, sorted);
    if (count <= 4 * kLanes) return SortVectors<4>(keys, count, sorted);
    for (int64_t i = 0; i < count; i += kGroupKeys) {
      SortVectors<kGroup>(keys + i, count - i, sorted + i);
    }
    if (count > kGroupKeys) MergeGroups(sorted, PiecesIn(count, kGroupKeys));
  }

  // Copies a few keys among which are the `wanted` least, and gives their number. Seen as a matrix,
  // the keys have a least in each column, and `wanted` of those bound the answer.
  static HWY_NOINLINE int64_t Sift(const Key* keys, int64_t count, Key* few, int64_t wanted) {
    const int64_t columns = PiecesIn(2 * wanted, 2 * kLanes) * 2 * kLanes;
    for (int64_t column = 0; column < columns; column += 2 * kLanes) {
      V left = LoadU(D(), keys + column);
      V right = LoadU(D(), keys + column + kLanes);
      for (int64_t i = column + columns; i + 2 * kLanes <= count; i += columns) {
        left = Min(left, LoadU(D(), keys + i));
        right = Min(right, LoadU(D(), keys + i + kLanes));
      }
      StoreU(left, D(), few + column);
      StoreU(right, D(), few + column + kLanes);
    }
    Sort(few, columns, few);
    const V bound = hn::Set(D(), few[wanted - 1]);

    // Keys equal to the bound may be many, so they are left out and then made up.
    int64_t found = 0;
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      const V v = LoadU(D(), keys + i);
      found += StoreKept(D(), v, Lt(v, bound), few + found);
    }
    const V last = LoadU(D(), keys + i);
    found += StoreKept(D(), last, And(Lt(last, bound), Before(i, count)), few + found);
    StoreU(bound, D(), few + found);
    for (int64_t j = found + kLanes; j < wanted; j += kLanes) StoreU(bound, D(), few + j);
    return std::max(found, wanted);
  }
};

// Each segment overwrites what the one before left beyond its end.
template <typename Key>
void SelectSegments(const Key* keys, Starts from, int64_t segments, Key* least, Starts to) {
  for (int64_t i = 0; i < segments; ++i) {
    Network<Key>::Select(keys + from[i], from[i + 1] - from[i], least + to[i], to[i + 1] - to[i]);
  }
}

}  // namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE
