// GPU memory that other libraries own or use. In a build with no CUDA toolkit no device is a GPU,
// so nothing calls these.
#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "tensorwise/nested/strided.h"

namespace tensorwise::cuda {

int IndexOf(Device gpu);
// This thread's.
absl::StatusOr<void*> StreamOf(Device gpu);

// As FromStrided, for an array in the host's byte order on `gpu`. Its owner outlives our work.
absl::StatusOr<Tensor> FromStridedOn(Device gpu, StridedArray array);

// Makes `stream`, if there is one, wait for the values. They are kept until the result is dropped
// and the consumer's work on them is done.
absl::StatusOr<std::shared_ptr<const void>> Lend(const Tensor& tensor, std::optional<void*> stream);

}  // namespace tensorwise::cuda
