// Checks on shapes and ranges that the containers share. Not installed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/nested_tensor.h"

namespace tensorwise {

// A product of extents. As in NumPy, the bytes must fit in int64 even with every 0 left out, so
// that no stride can overflow.
class ElementCount {
 public:
  explicit ElementCount(DType dtype) : bytes_without_zeros_(SizeOf(dtype)) {}

  void Multiply(int64_t extent) {
    valid_ &= extent >= 0;
    valid_ &= !__builtin_mul_overflow(bytes_without_zeros_, extent == 0 ? 1 : extent,
                                      &bytes_without_zeros_);
    count_ *= static_cast<uint64_t>(extent);
  }

  // False after a negative extent or an overflow.
  bool valid() const { return valid_; }
  int64_t value() const { return static_cast<int64_t>(count_); }

 private:
  int64_t bytes_without_zeros_;
  uint64_t count_ = 1;
  bool valid_ = true;
};

// Such as "[2, 3]".
std::string ShapeText(absl::Span<const int64_t> shape);
// Likewise, with "*" for kRagged.
std::string MemberShapeText(absl::Span<const int64_t> member_shape);

// The error for a shape whose bytes do not fit in int64.
absl::Status SizeOverflow(DType dtype, absl::Span<const int64_t> shape);

// Whether [begin, end) lies within `count` things called `what`.
absl::Status CheckRange(int64_t begin, int64_t end, int64_t count, const char* what);

inline constexpr int kMostGroupLevels = 16;

// Whether a nested tensor can have this many levels of groups.
absl::Status CheckGroupLevels(int64_t levels);

// The axis whose lengths `write` puts in the span that it is given.
template <typename Write>
absl::StatusOr<RaggedAxis> MakeAxis(int64_t members, Write write) {
  const absl::StatusOr<Tensor> lengths = Tensor::Allocate(DType::kInt64, {members});
  if (!lengths.ok()) return lengths.status();
  write(lengths->mutable_elements<int64_t>());
  return RaggedAxis::FromLengths(lengths->elements<int64_t>());
}

struct InferredLayout {
  Shape member_shape;
  NestedTensor::Axes axes;
};

// The layout of members whose shapes are the rows of `extents`, which is [members, rank], by the
// rule of NestedTensor::FromList. If a member is at fault, `culprit` is set to it.
absl::StatusOr<InferredLayout> InferLayout(int64_t members, int rank,
                                           absl::Span<const int64_t> extents,
                                           const std::optional<std::vector<int>>& ragged,
                                           int64_t* culprit = nullptr);

}  // namespace tensorwise
