// Gathering, pairing, filtering, scanning and sorting, as a careful C++ programmer would write
// them.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "tensorwise/bench/baselines/kernels.h"
#include "tensorwise/bench/baselines/members.h"

namespace tensorwise::bench::TENSORWISE_BENCH_ISA {
namespace {

constexpr int64_t kLineValues = 64 / sizeof(float);

// As types of this file's own, these keep the algorithms that take them in this instruction set.
struct Ascending {
  bool operator()(float a, float b) const { return a < b; }
};
struct Descending {
  bool operator()(float a, float b) const { return a > b; }
};

// With `kAhead` above 0, it prefetches the row that many ids on.
template <int64_t kAhead>
void EmbeddingBag(const Batch& batch, int64_t begin, int64_t end) {
  const auto* ids = static_cast<const int64_t*>(batch.x);
  const auto* table = static_cast<const float*>(batch.y);
  auto* result = static_cast<float*>(batch.result);
  const int64_t last = batch.offsets[end];
  for (int64_t m = begin; m < end; ++m) {
    float sums[kEmbeddingWidth] = {};
    for (int64_t i = batch.offsets[m]; i < batch.offsets[m + 1]; ++i) {
      if (kAhead > 0 && i + kAhead < last) {
        const float* later = table + ids[i + kAhead] * kEmbeddingWidth;
        for (int64_t k = 0; k < kEmbeddingWidth; k += kLineValues) __builtin_prefetch(later + k);
      }
      const float* row = table + ids[i] * kEmbeddingWidth;
      // Unrolled, the sums stay in registers.
#pragma GCC unroll 64
      for (int64_t k = 0; k < kEmbeddingWidth; ++k) sums[k] += row[k];
    }
    std::memcpy(result + m * kEmbeddingWidth, sums, sizeof(sums));
  }
}

// Each distance is found once and serves both directions. `y` is transposed so that the inner loop
// vectorises.
float ChamferDistance(const float* x, int64_t n, const float* y, int64_t m) {
  alignas(64) float columns[3][kMostPoints];
  alignas(64) float nearest_x[kMostPoints];
  for (int64_t j = 0; j < m; ++j) {
    for (int64_t k = 0; k < 3; ++k) columns[k][j] = y[3 * j + k];
    nearest_x[j] = FLT_MAX;
  }
  float from_x = 0;
  for (int64_t i = 0; i < n; ++i) {
    float nearest_y = FLT_MAX;
    for (int64_t j = 0; j < m; ++j) {
      const float a = x[3 * i] - columns[0][j];
      const float b = x[3 * i + 1] - columns[1][j];
      const float c = x[3 * i + 2] - columns[2][j];
      const float distance = a * a + b * b + c * c;
      nearest_y = fminf(nearest_y, distance);
      nearest_x[j] = fminf(nearest_x[j], distance);
    }
    from_x += nearest_y;
  }
  float from_y = 0;
  for (int64_t j = 0; j < m; ++j) from_y += nearest_x[j];
  return from_x / static_cast<float>(n) + from_y / static_cast<float>(m);
}

void Chamfer(const Batch& batch, int64_t begin, int64_t end) {
  const auto* x = static_cast<const float*>(batch.x);
  const auto* y = static_cast<const float*>(batch.y);
  auto* result = static_cast<float*>(batch.result);
  for (int64_t m = begin; m < end; ++m) {
    result[m] =
        ChamferDistance(x + 3 * batch.offsets[m], batch.offsets[m + 1] - batch.offsets[m],
                        y + 3 * batch.y_offsets[m], batch.y_offsets[m + 1] - batch.y_offsets[m]);
  }
}

void CountPositive(const Batch& batch, int64_t begin, int64_t end) {
  const auto* x = static_cast<const float*>(batch.x);
  for (int64_t m = begin; m < end; ++m) {
    int32_t count = 0;
    for (int64_t i = batch.offsets[m]; i < batch.offsets[m + 1]; ++i) count += x[i] > 0;
    batch.result_offsets[m + 1] = count;
  }
}

// One loop over all these members, with no branch on a value. It ends at the last value kept, and
// so never stores into the next task's part.
void KeepPositive(const Batch& batch, int64_t begin, int64_t end) {
  const float* x = static_cast<const float*>(batch.x) + batch.offsets[begin];
  auto* result = static_cast<float*>(batch.result);
  const int64_t last = batch.result_offsets[end];
  for (int64_t next = batch.result_offsets[begin]; next < last; ++x) {
    const float value = *x;
    result[next] = value;
    next += value > 0;
  }
}

void Cumsum(const float* __restrict x, int64_t n, float* __restrict result) {
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) result[i] = sum += x[i];
}

void Sort(const float* x, int64_t n, float* result) {
  std::memcpy(result, x, n * sizeof(float));
  std::sort(result, result + n, Ascending());
}

void SortByInsertion(const float* x, int64_t n, float* result) {
  for (int64_t i = 0; i < n; ++i) {
    const float value = x[i];
    int64_t place = i;
    for (; place > 0 && result[place - 1] > value; --place) result[place] = result[place - 1];
    result[place] = value;
  }
}

void CountLargest(const Batch& batch, int64_t begin, int64_t end) {
  const int64_t* offsets = batch.offsets;
  int64_t* lengths = batch.result_offsets + 1;
  for (int64_t m = begin; m < end; ++m) {
    const int64_t n = offsets[m + 1] - offsets[m];
    lengths[m] = n < kTopCount ? n : kTopCount;
  }
}

void KeepLargest(const Batch& batch, int64_t begin, int64_t end) {
  const auto* x = static_cast<const float*>(batch.x);
  auto* result = static_cast<float*>(batch.result);
  for (int64_t m = begin; m < end; ++m) {
    std::partial_sort_copy(x + batch.offsets[m], x + batch.offsets[m + 1],
                           result + batch.result_offsets[m], result + batch.result_offsets[m + 1],
                           Descending());
  }
}

// Each value sinks through the largest so far, which stay in registers, with no branch.
void KeepLargestInRegisters(const Batch& batch, int64_t begin, int64_t end) {
  const auto* x = static_cast<const float*>(batch.x);
  for (int64_t m = begin; m < end; ++m) {
    float largest[kTopCount];
    for (float& place : largest) place = -FLT_MAX;
    for (int64_t i = batch.offsets[m]; i < batch.offsets[m + 1]; ++i) {
      float value = x[i];
      for (float& place : largest) {
        const float smaller = fminf(place, value);
        place = fmaxf(place, value);
        value = smaller;
      }
    }
    float* result = static_cast<float*>(batch.result) + batch.result_offsets[m];
    const int64_t kept = batch.result_offsets[m + 1] - batch.result_offsets[m];
    for (int64_t k = 0; k < kTopCount && k < kept; ++k) result[k] = largest[k];
  }
}

}  // namespace

const ListKernels kListKernels = {
    .embedding_bag = {.write = {EmbeddingBag<0>, EmbeddingBag<16>}},
    .chamfer = {.write = {Chamfer}},
    .filter = {.count = CountPositive, .write = {KeepPositive}},
    .cumsum = {.write = {Transform<Cumsum>}},
    .sort = {.write = {Transform<Sort>, Transform<SortByInsertion>}},
    .topk = {.count = CountLargest, .write = {KeepLargest, KeepLargestInRegisters}},
};

}  // namespace tensorwise::bench::TENSORWISE_BENCH_ISA
