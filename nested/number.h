// A plain number.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <utility>

#include "tensorwise/nested/dtype.h"

namespace tensorwise {

// A bool, an integer or a float that, as in Python, takes its precision from what it meets.
class Number {
 public:
  template <std::same_as<bool> T>
  Number(T value) : dtype_(DType::kBool), bits_(value) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Number(T value)
      : dtype_(std::in_range<int64_t>(+value) ? DType::kInt64 : DType::kUInt64),
        bits_(static_cast<uint64_t>(value)) {}
  template <std::floating_point T>
  Number(T value)
      : dtype_(DType::kFloat64), bits_(std::bit_cast<uint64_t>(static_cast<double>(value))) {}

  // How it is held: bool, int64, float64, or uint64 for an integer too large for int64.
  DType dtype() const { return dtype_; }
  // As `static_cast` would convert what is held.
  template <typename T>
  T As() const {
    if (dtype_ == DType::kFloat64) return static_cast<T>(std::bit_cast<double>(bits_));
    if (dtype_ == DType::kInt64) return static_cast<T>(static_cast<int64_t>(bits_));
    return static_cast<T>(bits_);
  }
  // Those of what is held. A bool's are 0 or 1.
  const uint64_t& bits() const { return bits_; }

 private:
  DType dtype_;
  uint64_t bits_;
};

}  // namespace tensorwise
