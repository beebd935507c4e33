// Other people's arrays, in whatever layout they come. Not installed.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "tensorwise/nested/tensor.h"

namespace tensorwise {

struct StridedArray {
  DType dtype;
  Shape shape;
  // In bytes, of any sign. Empty for row-major order.
  Shape strides;
  // Of the element whose indices are all 0. It need not be aligned.
  const void* data = nullptr;
  bool writable = false;
  // Whether each element's bytes are in the other order than the host's.
  bool swapped = false;
  std::shared_ptr<const void> owner;
};

// Borrows an array that is row-major, aligned and in the host's byte order, and copies any other.
absl::StatusOr<Tensor> FromStrided(const StridedArray& array);

// Its steps, for a device that makes its own copy.
Shape StridesOf(const StridedArray& array);
bool CanBorrow(const StridedArray& array);
absl::StatusOr<Tensor> BorrowStrided(const StridedArray& array, Device device);

}  // namespace tensorwise
