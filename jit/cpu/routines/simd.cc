// Highway includes this file once for each instruction set, so the simd_*.h have no guards.

#include "tensorwise/jit/cpu/routines/simd.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

// The loops are written for vectors of a known size, up to 32 bytes: most segments are too short to
// fill more.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwise/jit/cpu/routines/simd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();

#include "tensorwise/jit/cpu/routines/simd_compress.h"
#include "tensorwise/jit/cpu/routines/simd_keys.h"
#include "tensorwise/jit/cpu/routines/simd_network.h"
#include "tensorwise/jit/cpu/routines/simd_sum.h"

namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE {

template <typename Key>
constexpr KeyLoops<Key> kKeyLoops = {.encode = Encode<Key>,
                                     .decode = Decode<Key>,
                                     .select = SelectSegments<Key>,
                                     .count_up_to = CountUpTo<Key>,
                                     .copy_side = CopySide<Key>};

const Simd* Loops() {
  static constexpr Simd kLoops = {.sum_segments = SumSegments,
                                  .sum_from = SumFrom,
                                  .total = TotalOf,
                                  .count_true = CountKept,
                                  .compress = CompressAnySize,
                                  .keys32 = kKeyLoops<int32_t>,
                                  .keys64 = kKeyLoops<int64_t>,
                                  .rows32 = {AddRow<float>, DrainSums<float>},
                                  .rows64 = {AddRow<double>, DrainSums<double>}};
  return &kLoops;
}

}  // namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwise::jit::cpu::routines {

HWY_EXPORT(Loops);

const Simd& BestSimd() { return *HWY_DYNAMIC_DISPATCH(Loops)(); }

}  // namespace tensorwise::jit::cpu::routines
#endif
