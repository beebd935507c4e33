// Printing for people, through fmt. Long axes show their ends, and floats are rounded.
//
//   float32[2, 2]: [[1.0, 2.0], [3.0, 4.0]]
//
//   2 members of int64[*]:
//     0: [0, 1, 2, ..., 97, 98, 99]
//     1: []
#pragma once

#include <string>
#include <string_view>

#include "fmt/format.h"
#include "tensorwise/nested/dtype.h"
#include "tensorwise/nested/number.h"
#include "tensorwise/nested/value.h"

namespace tensorwise {

inline std::string ToString(DType dtype) { return std::string(DTypeName(dtype)); }
// As Python would print it.
std::string ToString(Number number);
std::string ToString(const Tensor& tensor);
std::string ToString(const NestedTensor& nested);
std::string ToString(const Value& value);

namespace internal {

template <typename T>
struct ToStringFormatter : fmt::formatter<fmt::string_view> {
  template <typename Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<fmt::string_view>::format(ToString(value), context);
  }
};

}  // namespace internal
}  // namespace tensorwise

template <>
struct fmt::formatter<tensorwise::DType>
    : tensorwise::internal::ToStringFormatter<tensorwise::DType> {};
template <>
struct fmt::formatter<tensorwise::Number>
    : tensorwise::internal::ToStringFormatter<tensorwise::Number> {};
template <>
struct fmt::formatter<tensorwise::Tensor>
    : tensorwise::internal::ToStringFormatter<tensorwise::Tensor> {};
template <>
struct fmt::formatter<tensorwise::NestedTensor>
    : tensorwise::internal::ToStringFormatter<tensorwise::NestedTensor> {};
template <>
struct fmt::formatter<tensorwise::Value>
    : tensorwise::internal::ToStringFormatter<tensorwise::Value> {};
