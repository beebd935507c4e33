#include "tensorwise/nested/strided.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace tensorwise {
namespace {

// Products wrap for a shape that is too large, which Tensor then refuses.
Shape RowMajorStrides(const StridedArray& array) {
  Shape strides(array.shape.size());
  uint64_t stride = SizeOf(array.dtype);
  for (size_t k = strides.size(); k-- > 0; stride *= array.shape[k]) {
    strides[k] = static_cast<int64_t>(stride);
  }
  return strides;
}

// Returns the end of what it wrote.
template <int kSize>
std::byte* CopyStrided(std::byte* to, const std::byte* from, absl::Span<const int64_t> shape,
                       const int64_t* strides, bool swapped) {
  const int64_t extent = shape.empty() ? 1 : shape[0];
  const int64_t stride = shape.empty() ? 0 : strides[0];
  for (int64_t i = 0; i < extent; ++i) {
    if (shape.size() > 1) {
      to = CopyStrided<kSize>(to, from + i * stride, shape.subspan(1), strides + 1, swapped);
      continue;
    }
    std::memcpy(to, from + i * stride, kSize);
    if (swapped) std::reverse(to, to + kSize);
    to += kSize;
  }
  return to;
}

}  // namespace

Shape StridesOf(const StridedArray& array) {
  return array.strides.empty() ? RowMajorStrides(array) : array.strides;
}

bool CanBorrow(const StridedArray& array) {
  const Shape row_major = RowMajorStrides(array);
  const int size = SizeOf(array.dtype);
  bool usable =
      reinterpret_cast<uintptr_t>(array.data) % size == 0 && (!array.swapped || size == 1);
  for (size_t k = 0; k < array.strides.size(); ++k) {
    usable &= array.shape[k] == 1 || array.strides[k] == row_major[k];
  }
  return usable || array.data == nullptr;
}

absl::StatusOr<Tensor> BorrowStrided(const StridedArray& array, Device device) {
  return array.writable ? Tensor::Borrow(array.dtype, array.shape, const_cast<void*>(array.data),
                                         array.owner, device)
                        : Tensor::Borrow(array.dtype, array.shape, array.data, array.owner, device);
}

absl::StatusOr<Tensor> FromStrided(const StridedArray& array) {
  if (CanBorrow(array)) return BorrowStrided(array, Device());
  const Shape strides = StridesOf(array);
  absl::StatusOr<Tensor> copy = Tensor::Allocate(array.dtype, array.shape);
  if (!copy.ok() || copy->size() == 0) return copy;
  VisitDType(array.dtype, [&](auto zero) {
    CopyStrided<sizeof(zero)>(static_cast<std::byte*>(copy->mutable_data()),
                              static_cast<const std::byte*>(array.data), array.shape,
                              strides.data(), array.swapped);
  });
  return copy;
}

}  // namespace tensorwise
