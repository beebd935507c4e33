#include "tensorwise/nested/element.h"

#include <bit>
#include <cmath>
#include <concepts>
#include <limits>

namespace tensorwise {
namespace {

// Holds every int64, uint64 and float64 exactly, so that a conversion rounds only once.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64);

}  // namespace

Number LoadElement(DType dtype, const void* data, int64_t index) {
  return VisitDType(dtype, [&]<typename T>(T) -> Number {
    if constexpr (std::same_as<T, bool>) {
      // Borrowed bytes need not be 0 or 1.
      return static_cast<const uint8_t*>(data)[index] != 0;
    } else if constexpr (std::is_class_v<T>) {
      return static_cast<float>(static_cast<const T*>(data)[index]);
    } else {
      return static_cast<const T*>(data)[index];
    }
  });
}

bool StoreElement(Number number, DType dtype, void* data, int64_t index) {
  const Wide value = number.As<Wide>();
  return VisitDType(dtype, [&]<typename T>(T) {
    T& element = static_cast<T*>(data)[index];
    if constexpr (std::integral<T>) {
      using Limits = std::numeric_limits<T>;
      if (!(value >= Limits::min() && value <= Limits::max())) return false;
      element = static_cast<T>(value);
      return element == value;
    } else if constexpr (std::floating_point<T>) {
      element = static_cast<T>(value);
      return std::isinf(element) == std::isinf(value);
    } else {
      element = T::From(static_cast<double>(value));
      return std::isinf(static_cast<float>(element)) == std::isinf(value);
    }
  });
}

}  // namespace tensorwise
