// The loops that tensorwise is measured against.
//
// The sources in this folder are compiled once for each instruction set, each time into the
// namespace that TENSORWISE_BENCH_ISA names. They are serial and use no library templates that
// could be left out of line, since the linker would keep one instruction set's copy for all.
#pragma once

#include <cstdint>

#include "tensorwise/bench/baselines/queries.h"

namespace tensorwise::bench {

// Values in a row, for the programs on [n, 128] members.
inline constexpr int64_t kRowWidth = 128;
// The sizes of `embedding_bag`'s rows, `chamfer`'s largest cloud and `topk`'s result.
inline constexpr int64_t kEmbeddingWidth = 64;
inline constexpr int64_t kMostPoints = 2000;
inline constexpr int64_t kTopCount = 5;

// A case's arrays, as a hand-written loop sees them.
struct Batch {
  // In rows.
  const int64_t* offsets;
  const void* x;
  // Null unless the program has two arguments.
  const void* y;
  void* result;
  // For those whose lengths are not the same as `x`'s.
  const int64_t* y_offsets;
  int64_t* result_offsets;
};

// Computes the members in [begin, end).
using MemberKernel = void (*)(const Batch& batch, int64_t begin, int64_t end);

// One way to compute every core program.
struct Kernels {
  MemberKernel mse;
  MemberKernel softmax;
  MemberKernel standardize;
  MemberKernel argmax;
  MemberKernel pool;
  MemberKernel layer_norm;
  // In float64.
  MemberKernel deviation;
};

struct ListKernel {
  // If the result has lengths of its own, puts member m's in `result_offsets[m + 1]`. They are
  // added up before `write` runs.
  MemberKernel count;
  // One way, or two.
  MemberKernel write[2];
};

struct ListKernels {
  ListKernel embedding_bag;
  ListKernel chamfer;
  ListKernel filter;
  ListKernel cumsum;
  ListKernel sort;
  ListKernel topk;
};

// Memory traffic and nothing else. Sizes are in bytes.
struct Traffic {
  // Reads both arrays, and gives a byte that depends on all of theirs.
  char (*read)(const char* a, const char* b, int64_t size);
  void (*copy)(const char* from, char* to, int64_t size);
  // With stores that go round the caches.
  void (*stream)(const char* from, char* to, int64_t size);
};

struct Baselines {
  const Kernels& hand_fused;
  const Kernels& per_tensor_loop;
  const Traffic& traffic;
  const QueryKernels& queries;
  const ListKernels& lists;
};

#define TENSORWISE_BENCH_DECLARE(isa)                                                        \
  namespace isa {                                                                            \
  extern const Kernels kHandFused;                                                           \
  extern const Kernels kPerTensorLoop;                                                       \
  extern const Traffic kTraffic;                                                             \
  extern const QueryKernels kQueryKernels;                                                   \
  extern const ListKernels kListKernels;                                                     \
  inline constexpr Baselines kBaselines{kHandFused, kPerTensorLoop, kTraffic, kQueryKernels, \
                                        kListKernels};                                       \
  }
TENSORWISE_BENCH_DECLARE(native)
TENSORWISE_BENCH_DECLARE(avx512)
TENSORWISE_BENCH_DECLARE(avx2)
TENSORWISE_BENCH_DECLARE(sse2)
#undef TENSORWISE_BENCH_DECLARE

}  // namespace tensorwise::bench
