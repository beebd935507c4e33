#include "tensorwise/bench/forms.h"

#include <algorithm>

namespace tensorwise::bench {

std::vector<const Baselines*> BaselinesFor(CpuTarget target) {
  switch (target) {
    case CpuTarget::kHost:
      if (!__builtin_cpu_supports("avx512f")) return {&native::kBaselines, &sse2::kBaselines};
      return {&native::kBaselines, &avx2::kBaselines, &sse2::kBaselines};
    case CpuTarget::kAvx512:
      return {&avx512::kBaselines, &avx2::kBaselines, &sse2::kBaselines};
    case CpuTarget::kAvx2:
      return {&avx2::kBaselines, &sse2::kBaselines};
    case CpuTarget::kSse2:
      break;
  }
  return {&sse2::kBaselines};
}

int64_t Grain(int64_t members, int64_t values) {
  constexpr int64_t kGrainValues = 4096;
  return std::max<int64_t>(1, kGrainValues * members / values);
}

}  // namespace tensorwise::bench
