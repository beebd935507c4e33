// Stream compaction. Part of simd.cc.

namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// For each mask of 8 bits, the places of those that are set.
inline constexpr auto kSetBits = [] {
  std::array<std::array<uint8_t, 8>, 256> table = {};
  for (int mask = 0; mask < 256; ++mask) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if ((mask >> bit & 1) != 0) table[mask][count++] = bit;
    }
  }
  return table;
}();

// The bytes at `bytes`, one in each lane.
template <typename D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const uint8_t* bytes) {
  const auto words =
      hn::PromoteTo(hn::Rebind<int32_t, D>(), hn::LoadU(hn::Rebind<uint8_t, D>(), bytes));
  if constexpr (sizeof(hn::TFromD<D>) == 4) {
    return words;
  } else {
    return hn::PromoteTo(d, words);
  }
}

// Stores a whole vector that starts with the lanes of `v` to keep, and gives their number.
// Highway's CompressStore does the same, but GCC copies its table to the stack at every call.
template <typename D>
HWY_INLINE int64_t StoreKept(D d, hn::Vec<D> v, hn::Mask<D> keep, hn::TFromD<D>* to) {
  uint8_t bits[8] = {};
  hn::StoreMaskBits(d, keep, bits);
  const auto places = hn::IndicesFromVec(d, LoadBytes(d, kSetBits[bits[0]].data()));
  hn::StoreU(hn::TableLookupLanes(v, places), d, to);
  return std::popcount(bits[0]);
}

inline int64_t CountKept(const uint8_t* mask, int64_t count) {
  // Counting in bytes takes a whole vector of them at once.
  constexpr int kRun = 128;
  int64_t kept = 0;
  int64_t i = 0;
  for (; i + kRun <= count; i += kRun) {
    uint8_t in_run = 0;
    for (int j = 0; j < kRun; ++j) in_run += mask[i + j] != 0;
    kept += in_run;
  }
  for (; i < count; ++i) kept += mask[i] != 0;
  return kept;
}

// Copies the `kept` values that pass a test, and writes nothing beyond them. `passes(d, i)` tests a
// vector of them, and `passes_one(i)` one.
template <typename T, typename Test, typename TestOne>
HWY_INLINE void CopyIf(const T* values, int64_t count, T* result, int64_t kept, Test passes,
                       TestOne passes_one) {
  int64_t i = 0;
  int64_t done = 0;
  if constexpr (sizeof(T) >= 4 && HWY_TARGET != HWY_SCALAR) {
    using D = hn::ScalableTag<T>;
    constexpr int64_t kLanes = hn::MaxLanes(D());
    // While a vector remains to be kept, one remains to be read.
    for (; done + kLanes <= kept; i += kLanes) {
      done += StoreKept(D(), hn::LoadU(D(), values + i), passes(D(), i), result + done);
    }
    // The last few may lie far apart.
    T last[2 * kLanes];
    int64_t found = 0;
    for (; done + found < kept && i + kLanes <= count; i += kLanes) {
      found += StoreKept(D(), hn::LoadU(D(), values + i), passes(D(), i), last + found);
    }
    std::copy_n(last, found, result + done);
    done += found;
  }
  for (; done < kept; ++i) {
    std::memcpy(result + done, values + i, sizeof(T));
    done += passes_one(i);
  }
}

template <typename T>
void CompressAs(const void* values, const uint8_t* mask, int64_t count, void* result,
                int64_t kept) {
  CopyIf(
      static_cast<const T*>(values), count, static_cast<T*>(result), kept,
      [=](auto d, int64_t i) { return hn::Gt(LoadBytes(d, mask + i), hn::Zero(d)); },
      [=](int64_t i) { return mask[i] != 0; });
}

inline void CompressAnySize(int size, const void* values, const uint8_t* mask, int64_t count,
                            void* result, int64_t kept) {
  if (size == 1) return CompressAs<int8_t>(values, mask, count, result, kept);
  if (size == 2) return CompressAs<int16_t>(values, mask, count, result, kept);
  if (size == 4) return CompressAs<int32_t>(values, mask, count, result, kept);
  CompressAs<int64_t>(values, mask, count, result, kept);
}

template <typename Key>
int64_t CountUpTo(Key pivot, const Key* keys, int64_t count) {
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i) found += keys[i] <= pivot;
  return found;
}

template <typename Key>
void CopySide(Key pivot, bool above, const Key* keys, int64_t count, Key* side, int64_t kept) {
  CopyIf(
      keys, count, side, kept,
      [=](auto d, int64_t i) {
        const auto greater = hn::Gt(hn::LoadU(d, keys + i), hn::Set(d, pivot));
        return above ? greater : hn::Not(greater);
      },
      [=](int64_t i) { return (keys[i] > pivot) == above; });
}

}  // namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE
