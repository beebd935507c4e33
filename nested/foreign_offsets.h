// Offsets as other libraries keep them. Not installed.
#pragma once

#include <cstdint>
#include <cstring>

#include "absl/status/statusor.h"
#include "tensorwise/nested/ragged_axis.h"

namespace tensorwise {

// Integers of 4 or 8 bytes, which need not be aligned.
struct ForeignOffsets {
  const char* data;
  int width;

  template <typename T>
  T Load(int64_t index) const {
    T value;
    std::memcpy(&value, data + index * sizeof(T), sizeof(T));
    return value;
  }
  int64_t operator[](int64_t index) const {
    return width == 4 ? Load<int32_t>(index) : Load<int64_t>(index);
  }
};

// The axis of the lengths between `members` + 1 offsets, with its own offsets from 0. It widens,
// checks and rebases them in one pass.
absl::StatusOr<RaggedAxis> RebasedAxis(ForeignOffsets offsets, int64_t members);

}  // namespace tensorwise
