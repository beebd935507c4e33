// What generated kernels call. It includes nothing, since a header would take NVRTC ten times as
// long as a kernel does. A `team` is the mask of the threads of a warp that share a member.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

#define TW_INLINE __device__ __forceinline__

template <int kWords>
struct Frame {
  i64 words[kWords];
};

template <typename To, typename From>
TW_INLINE To Bitcast(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

#ifdef __CUDA_ARCH__
// A generic pointer. Given `__cvta_global_to_generic`, NVRTC 13.0 loops for ever on some kernels.
TW_INLINE void* PointerTo(i64 address) { return reinterpret_cast<void*>(address); }

TW_INLINE f32 FromHalf(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

TW_INLINE u16 ToHalf(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// `atomicInc` between fences, which as calls of `__threadfence` would be slower (mse/skew).
TW_INLINE u32 FencedIncrement(u32* counter, u32 last) {
  u32 old;
  asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
               : "=r"(old)
               : "l"(counter), "r"(last)
               : "memory");
  return old;
}

// NVRTC would split a plain store of a quad, to share its last element with the unaligned path.
template <typename Whole>
TW_INLINE void StoreWhole(Whole* to, Whole whole) {
  if constexpr (sizeof(Whole) == 4) {
    __stwb(reinterpret_cast<u32*>(to), Bitcast<u32>(whole));
  } else if constexpr (sizeof(Whole) == 8) {
    __stwb(reinterpret_cast<u64*>(to), Bitcast<u64>(whole));
  } else {
    uint4 parts[sizeof(Whole) / 16];
    memcpy(parts, &whole, sizeof(Whole));
    for (int i = 0; i < sizeof(Whole) / 16; ++i) __stwb(reinterpret_cast<uint4*>(to) + i, parts[i]);
  }
}
#endif

// Memory.

template <typename T>
TW_INLINE T* At(i64 base, i64 index) {
  return static_cast<T*>(PointerTo(base)) + index;
}

template <typename T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
  T a, b, c, d;
};

// A member starts wherever the last one ends, so only some quads can move in one instruction.
template <typename T>
TW_INLINE bool IsAligned(i64 base, i64 index) {
  return (static_cast<u32>(base) + static_cast<u32>(index) * sizeof(T)) % alignof(Quad<T>) == 0;
}

template <typename T>
TW_INLINE Quad<T> LoadQuad(i64 base, i64 index, bool a, bool b, bool c, bool d) {
  const T* from = At<T>(base, index);
  if (a && b && c && d && IsAligned<T>(base, index)) return *reinterpret_cast<const Quad<T>*>(from);
  return {a ? from[0] : T(), b ? from[1] : T(), c ? from[2] : T(), d ? from[3] : T()};
}

template <typename T>
TW_INLINE void StoreQuad(i64 base, i64 index, bool a, bool b, bool c, bool d, Quad<T> quad) {
  T* to = At<T>(base, index);
  if (a && b && c && d && IsAligned<T>(base, index)) {
    return StoreWhole(reinterpret_cast<Quad<T>*>(to), quad);
  }
  if (a) to[0] = quad.a;
  if (b) to[1] = quad.b;
  if (c) to[2] = quad.c;
  if (d) to[3] = quad.d;
}

TW_INLINE void AddAt(f64* total, f64 weight) { *total += weight; }
TW_INLINE void AddAt(i64* total, i64 count) {
  if (count != 0) atomicAdd(reinterpret_cast<u64*>(total), static_cast<u64>(count));
}

// Threads.

TW_INLINE u32 BlockIndex() { return blockIdx.x; }
TW_INLINE u32 ThreadIndex() { return threadIdx.x; }

// The value of the thread whose rank differs from this one's in the bit `distance`.
template <typename T>
TW_INLINE T Exchange(u32 team, T value, u32 distance) {
  return static_cast<T>(__shfl_xor_sync(team, +value, distance));
}

// The threads of the warp for which it is true. All must call it.
TW_INLINE u32 Vote(bool yes) { return __ballot_sync(~0U, yes); }

TW_INLINE void Barrier(u32 team) {
  if ((team & (team - 1)) != 0) __syncwarp(team);
}

// Whether this team is the last of `arrivals` to take the ticket, which is then 0 again. If so, it
// sees what all the others wrote before they came.
TW_INLINE bool IsLastToArrive(u32 team, i64 tickets, i64 index, i64 arrivals) {
  const int leader = __ffs(team) - 1;
  const u32 last = static_cast<u32>(arrivals) - 1;
  u32 ticket = 0;
  __syncwarp(team);
  if (threadIdx.x % 32 == leader) ticket = FencedIncrement(At<u32>(tickets, index), last);
  __syncwarp(team);
  return __shfl_sync(team, ticket, leader) == last;
}

// Rare paths.

// Finds the fault with the least key, a word of it in each pass: of those that have the record's
// earlier words, the least next one. The record starts as all ones.
template <typename... Words>
__device__ __noinline__ void ReportFault(i64 record, i64 pass, Words... words) {
  const u64 key[] = {static_cast<u64>(words)...};
  u64 next = 0;
  for (int i = 0; i < sizeof...(words); ++i) {
    if (i < pass && *At<u64>(record, i) != key[i]) return;
    if (i == pass) next = key[i];
  }
  if (next < *At<volatile u64>(record, pass)) atomicMin(At<u64>(record, pass), next);
}

// Each is the plain definition of ops/scalar/evaluate.cc.
#define TW_RARE         \
  template <typename T> \
  __device__ __noinline__ T
TW_RARE rare_sin(T x) { return static_cast<T>(sin(f64{x})); }
TW_RARE rare_cos(T x) { return static_cast<T>(cos(f64{x})); }
TW_RARE rare_tan(T x) { return static_cast<T>(tan(f64{x})); }
TW_RARE rare_power(T x, T y) { return static_cast<T>(pow(f64{x}, f64{y})); }

TW_RARE rare_modulo(T a, T b) {
  const T remainder = static_cast<T>(fmod(f64{a}, f64{b}));
  if (remainder == 0) return static_cast<T>(copysign(0.0, f64{b}));
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// `b` is not 0, and the quotient is large.
TW_RARE rare_floor_divide(T a, T b) {
  const T remainder = static_cast<T>(fmod(f64{a}, f64{b}));
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  const T nearly_whole = (a - remainder) / b - (rounded_up ? 1 : 0);
  const T below = static_cast<T>(floor(f64{nearly_whole}));
  return nearly_whole - below > T{0.5} ? below + 1 : below;
}
