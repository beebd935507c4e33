// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace tensorwise {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

inline constexpr DType kAllDTypes[] = {
    DType::kBool,     DType::kInt8,    DType::kInt16,  DType::kInt32,  DType::kInt64,
    DType::kUInt8,    DType::kUInt16,  DType::kUInt32, DType::kUInt64, DType::kFloat16,
    DType::kBFloat16, DType::kFloat32, DType::kFloat64};

// The 16-bit floats are storage: programs compute on them in float32. `From` rounds once, to
// nearest and ties to even.
struct Float16 {
  uint16_t bits;
  static Float16 From(double value);
  explicit operator float() const;
};
struct BFloat16 {
  uint16_t bits;
  static BFloat16 From(double value);
  explicit operator float() const;
};

constexpr bool IsFloat(DType dtype) { return dtype >= DType::kFloat16; }
constexpr bool IsSignedInteger(DType dtype) {
  return dtype >= DType::kInt8 && dtype <= DType::kInt64;
}
constexpr bool IsUnsigned(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }
constexpr bool IsInteger(DType dtype) { return IsSignedInteger(dtype) || IsUnsigned(dtype); }

// NumPy's name, such as "float32".
std::string_view DTypeName(DType dtype);
std::optional<DType> DTypeFromName(std::string_view name);

// Calls `visitor` with a zero of the C++ type that holds `dtype`.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visitor(bool{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kUInt8: return visitor(uint8_t{});
    case DType::kUInt16: return visitor(uint16_t{});
    case DType::kUInt32: return visitor(uint32_t{});
    case DType::kUInt64: return visitor(uint64_t{});
    case DType::kFloat16: return visitor(Float16{});
    case DType::kBFloat16: return visitor(BFloat16{});
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: break;
  }
  // clang-format on
  return visitor(double{});
}

// Bytes in one element.
constexpr int SizeOf(DType dtype) {
  return VisitDType(dtype, [](auto zero) { return static_cast<int>(sizeof(zero)); });
}

// The dtype of the C++ type T.
template <typename T>
consteval DType DTypeOf() {
  for (DType dtype : kAllDTypes) {
    if (VisitDType(dtype,
                   [](auto zero) { return std::is_same_v<decltype(zero), std::remove_cv_t<T>>; })) {
      return dtype;
    }
  }
  throw "T is not an element type";
}

}  // namespace tensorwise
