// Running sums of float32, and sums of rows. Part of simd.cc.
//
// A *step* is 8 values, which are added in a tree, and a *run* is 16 steps, which pass on a float32
// carry. Both are counted from the segment's start. Between runs the total is float64, so a term
// meets about 20 roundings of float32 at any length.

namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int64_t kSumStep = 8;
inline constexpr int64_t kSumRun = 16 * kSumStep;

// SumStep stores `base + (carry + running sum)`, and gives the next carry. Its two forms add in the
// same order. Adding -0 changes nothing, not even a -0.
#if HWY_TARGET == HWY_AVX2
using Carry = hn::Vec<hn::Full256<float>>;

HWY_INLINE Carry CarryOf(float sum) { return hn::Set(hn::Full256<float>(), sum); }
HWY_INLINE float SumOf(Carry carry) { return GetLane(carry); }

HWY_INLINE Carry SumStep(float base, Carry carry, const float* values, float* sums) {
  const hn::Full256<float> d;
  const Carry nothing = CarryOf(-0.0F);
  Carry own = LoadU(d, values);
  own = Add(own, OddEven(DupEven(own), nothing));
  own = Add(own, Carry{_mm256_shuffle_ps(nothing.raw, own.raw, _MM_SHUFFLE(1, 1, 0, 0))});
  own = Add(own, ConcatLowerLower(d, hn::Broadcast<3>(own), nothing));
  StoreU(Add(CarryOf(base), Add(carry, own)), d, sums);
  return Add(carry, TableLookupLanes(own, IndicesFromVec(d, Set(hn::Full256<int32_t>(), 7))));
}
#else
using Carry = float;

HWY_INLINE Carry CarryOf(float sum) { return sum; }
HWY_INLINE float SumOf(Carry carry) { return carry; }

HWY_INLINE Carry SumStep(float base, Carry carry, const float* values, float* sums) {
  float own[kSumStep];
  std::copy_n(values, kSumStep, own);
  for (int i = 1; i < kSumStep; i += 2) own[i] += own[i - 1];
  for (const int i : {2, 3, 6, 7}) own[i] += own[(i & 4) + 1];
  for (int i = 4; i < kSumStep; ++i) own[i] += own[3];
  for (int i = 0; i < kSumStep; ++i) sums[i] = base + (carry + own[i]);
  return carry + own[kSumStep - 1];
}
#endif

inline void SumFrom(double total, const float* values, int64_t count, float* sums) {
  for (int64_t i = 0; i < count;) {
    // The carry starts with what `base` leaves out of the total.
    const auto base = static_cast<float>(total);
    Carry carry = CarryOf(std::isfinite(base) ? -static_cast<float>(base - total) : base);
    const int64_t end = std::min(count, i + kSumRun);
    for (; i + kSumStep <= end; i += kSumStep) carry = SumStep(base, carry, values + i, sums + i);
    if (i < end) {
      float rest[kSumStep] = {};
      std::copy(values + i, values + end, rest);
      SumStep(base, carry, rest, rest);
      std::copy_n(rest, end - i, sums + i);
      return;
    }
    total = double{base} + SumOf(carry);
  }
}

// Sums only move to later places, so a turn of kTurn values may run past the end of its segment:
// the next one overwrites what it left. Most segments then take one turn, and no branch is missed.
template <int64_t kTurn>
void SumInTurns(const float* values, Starts starts, int64_t segments, float* sums) {
  constexpr int64_t kAhead = 512;
  const int64_t last_turn = starts[segments] - kTurn;
  for (int64_t segment = 0, i = 0; segment < segments; ++segment) {
    const int64_t end = starts[segment + 1];
    if (end > last_turn || end - i > kSumRun) [[unlikely]] {
      SumFrom(-0.0, values + i, end - i, sums + i);
    } else {
      Carry carry = CarryOf(-0.0F);
      do {
        for (int64_t line = 0; line + 16 <= kTurn; line += 16) {
          __builtin_prefetch(values + i + kAhead + line);
          __builtin_prefetch(sums + i + kAhead + line);
        }
        for (int64_t step = 0; step < kTurn; step += kSumStep) {
          carry = SumStep(-0.0F, carry, values + i + step, sums + i + step);
        }
        i += kTurn;
      } while (i < end);
    }
    i = end;
  }
}

inline void SumSegments(const float* values, Starts starts, int64_t segments, float* sums) {
  if (HWY_TARGET == HWY_AVX2 && starts[segments] > 2 * kSumStep * segments) {
    return SumInTurns<4 * kSumStep>(values, starts, segments, sums);
  }
  SumInTurns<kSumStep>(values, starts, segments, sums);
}

inline double TotalOf(const float* values, int64_t count) {
  constexpr int kParts = 16;
  double parts[kParts];
  std::fill_n(parts, kParts, -0.0);
  int64_t i = 0;
  for (; i + kParts <= count; i += kParts) {
    for (int part = 0; part < kParts; ++part) parts[part] += values[i + part];
  }
  double total = -0.0;
  for (const double part : parts) total += part;
  for (; i < count; ++i) total += values[i];
  return total;
}

template <typename T>
void AddRow(const T* __restrict values, T scale, int64_t count, double* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += values[i] * scale;
}

template <typename T>
void DrainSums(double* __restrict sums, int64_t count, T* __restrict values) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<T>(sums[i]);
    sums[i] = 0;
  }
}

}  // namespace tensorwise::jit::cpu::routines::HWY_NAMESPACE
