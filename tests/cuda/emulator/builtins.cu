// Comes before a kernel's source when it is compiled for the host: what CUDA C++ has built in.

#include "tensorwise/tests/cuda/emulator/hooks.h"

extern "C" {
const tensorwise::emulator::Hooks* emulator_hooks;
}

#define __device__ static
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads, blocks)

#define threadIdx emulator_hooks->thread_index
#define blockIdx emulator_hooks->block_index

#define __ldg(address) (*(address))
#define __syncwarp emulator_hooks->sync_warp
#define __match_any_sync emulator_hooks->match
#define __threadfence emulator_hooks->fence
#define atomicAdd emulator_hooks->atomic_add
#define atomicInc emulator_hooks->atomic_increment
#define atomicMin emulator_hooks->atomic_min

#define memcpy __builtin_memcpy
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

extern "C" {
float fabsf(float), sqrtf(float), floorf(float), ceilf(float), truncf(float), rintf(float);
float fmaf(float, float, float);
double fabs(double), sqrt(double), floor(double), ceil(double), trunc(double), rint(double);
double fma(double, double, double), sin(double), cos(double), tan(double);
double pow(double, double), fmod(double, double), copysign(double, double);
double frexp(double, int*), ldexp(double, int);
}

template <typename T>
static T __shfl_sync(unsigned mask, T value, int from_lane) {
  unsigned long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = emulator_hooks->shuffle(mask, bits, from_lane);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
static T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}

static unsigned __ballot_sync(unsigned mask, bool yes) {
  unsigned votes = static_cast<unsigned>(yes) << threadIdx.x % 32;
  for (int distance = 16; distance > 0; distance /= 2)
    votes |= __shfl_xor_sync(mask, votes, distance);
  return votes;
}

template <typename T, T kLowest, T kHighest>
static T Saturate(double x) {
  return x != x ? 0 : x <= kLowest ? kLowest : x >= kHighest ? kHighest : static_cast<T>(x);
}
#define __double2int_rz Saturate<int, -__INT_MAX__ - 1, __INT_MAX__>
#define __double2uint_rz Saturate<unsigned, 0, ~0U>
#define __double2ll_rz Saturate<long long, -__LONG_LONG_MAX__ - 1, __LONG_LONG_MAX__>
#define __double2ull_rz Saturate<unsigned long long, 0, ~0ULL>
#define __float2int_rz __double2int_rz
#define __float2uint_rz __double2uint_rz
#define __float2ll_rz __double2ll_rz
#define __float2ull_rz __double2ull_rz

// What the prelude defines only for a GPU.
#define PointerTo(address) reinterpret_cast<void*>((address) ^ tensorwise::emulator::kDeviceBit)
#define StoreWhole(to, whole) static_cast<void>(*(to) = (whole))
#define FromHalf(bits) static_cast<float>(__builtin_bit_cast(_Float16, bits))
#define ToHalf(value) __builtin_bit_cast(unsigned short, static_cast<_Float16>(value))

static unsigned FencedIncrement(unsigned* counter, unsigned last) {
  __threadfence();
  const unsigned old = atomicInc(counter, last);
  __threadfence();
  return old;
}

template <typename Parameter>
Parameter ParameterOf(void (*)(Parameter));

#define EMULATOR_EXPORT(kernel)                                                \
  extern "C" const tensorwise::emulator::Entry emulated_##kernel = {           \
      [](const void* parameter) {                                              \
        kernel(*static_cast<const decltype(ParameterOf(kernel))*>(parameter)); \
      },                                                                       \
      sizeof(ParameterOf(kernel))};
