#include "tensorwise/jit/cpu/partials.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <type_traits>

#include "tensorwise/nested/status.h"
#include "tensorwise/ops/graph.h"
#include "tensorwise/ops/scalar/element.h"

namespace tensorwise::jit::cpu {
namespace {

using ops::Op;

// Runs `combine` in the type Wide, on a strip of columns at a time.
template <typename T, typename Wide, typename Combine>
void CombineIn(const void* parts, int64_t count, int64_t stride, void* totals, int64_t size,
               Combine combine) {
  constexpr int64_t kStrip = 256;
  for (int64_t first = 0; first < size; first += kStrip) {
    const int64_t width = std::min(kStrip, size - first);
    auto part = [&](int64_t k) {
      return reinterpret_cast<const T*>(static_cast<const std::byte*>(parts) + k * stride) + first;
    };
    Wide strip[kStrip];
    std::copy_n(part(0), width, strip);
    for (int64_t k = 1; k < count; ++k) {
      std::transform(strip, strip + width, part(k), strip, combine);
    }
    std::copy_n(strip, width, static_cast<T*>(totals) + first);
  }
}

}  // namespace

void FillIdentity(Op op, DType dtype, void* elements, int64_t size) {
  VisitDType(dtype, [&]<typename T>(T) {
    std::fill_n(static_cast<T*>(elements), size,
                ops::scalar::ElementOf<T>(ops::Identity(op, dtype)));
  });
}

void CombinePartials(Op op, DType dtype, const void* parts, int64_t count, int64_t stride,
                     void* totals, int64_t size) {
  VisitDType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (op == Op::kMinimum || op == Op::kMaximum) {
        const bool least = op == Op::kMinimum;
        return CombineIn<T, T>(parts, count, stride, totals, size, [least](T a, T b) {
          return (least ? b < a : a < b) || std::isnan(b) ? b : a;
        });
      }
      // Unsigned arithmetic wraps, and its low bits are those of any narrower integer's.
      using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
      return op == Op::kAdd
                 ? CombineIn<T, Wide>(parts, count, stride, totals, size, std::plus<Wide>())
                 : CombineIn<T, Wide>(parts, count, stride, totals, size, std::multiplies<Wide>());
    }
    TW_UNREACHABLE();  // No reduction is of 16-bit floats.
  });
}

}  // namespace tensorwise::jit::cpu
