// The inner loops that use vectors. Highway compiles them for several instruction sets.
#pragma once

#include <cstdint>
#include <type_traits>

#include "tensorwise/jit/cpu/routines/work.h"
#include "tensorwise/nested/dtype.h"

namespace tensorwise::jit::cpu::routines {

// The most keys that sorting networks are given at once, which stay in the nearest cache.
inline constexpr int64_t kBlockKeys = 2048;
// Networks read and write whole groups of vectors, so their arrays have this many keys to spare.
inline constexpr int64_t kSpareKeys = 64;

// Values are sorted as *keys*: signed integers that ascend in the order wanted. No two bit patterns
// share a key, so -0 is less than 0, and NaNs go by their bits. The key of a 64-bit dtype is int64,
// and of any other int32.
struct Order {
  DType dtype;
  bool descending;
};

template <typename Key>
struct KeyLoops {
  // Gives whether any value is a float's -0.
  bool (*encode)(Order order, const void* values, int64_t count, Key* keys);
  // May work in place, if a value is as wide as a key.
  void (*decode)(Order order, const Key* keys, int64_t count, void* values);
  // Fills each segment of `least` with the least keys of that segment of `keys`, ascending. Both
  // arrays need room for all the keys and kSpareKeys more.
  void (*select)(const Key* keys, Starts from, int64_t segments, Key* least, Starts to);
  int64_t (*count_up_to)(Key pivot, const Key* keys, int64_t count);
  // Copies the keys that are `above` the pivot, or else the others, of which there are `kept`.
  void (*copy_side)(Key pivot, bool above, const Key* keys, int64_t count, Key* side, int64_t kept);
};

template <typename T>
struct RowLoops {
  // Adds `scale` times each value to its sum.
  void (*add)(const T* values, T scale, int64_t count, double* sums);
  // Rounds the sums into `values`, and leaves them 0.
  void (*drain)(double* sums, int64_t count, T* values);
};

struct Simd {
  // Running sums of each segment.
  void (*sum_segments)(const float* values, Starts starts, int64_t segments, float* sums);
  // Running sums that carry on from `carry`.
  void (*sum_from)(double carry, const float* values, int64_t count, float* sums);
  double (*total)(const float* values, int64_t count);

  int64_t (*count_true)(const uint8_t* mask, int64_t count);
  // Copies the values of `size` bytes whose mask is not 0, of which there are `kept`.
  void (*compress)(int size, const void* values, const uint8_t* mask, int64_t count, void* result,
                   int64_t kept);

  KeyLoops<int32_t> keys32;
  KeyLoops<int64_t> keys64;
  RowLoops<float> rows32;
  RowLoops<double> rows64;

  template <typename T>
  const RowLoops<T>& rows() const {
    if constexpr (std::is_same_v<T, float>) {
      return rows32;
    } else {
      return rows64;
    }
  }

  template <typename Key>
  const KeyLoops<Key>& keys() const {
    if constexpr (std::is_same_v<Key, int32_t>) {
      return keys32;
    } else {
      return keys64;
    }
  }
};

// The best for this machine.
const Simd& BestSimd();

}  // namespace tensorwise::jit::cpu::routines
