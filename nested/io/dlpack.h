// DLPack, both ways, on the CPU and on CUDA. Declare the structs with DLPack's own header.
//
//   absl::StatusOr<Tensor> values = FromDLPack(theirs);
//   absl::StatusOr<DLManagedTensorVersioned*> ours = ToDLPack(result.values(), their_stream);
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "tensorwise/nested/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tensorwise {

// Borrows a row-major, aligned tensor, and copies any other on its own device. Pinned memory counts
// as the CPU's, and managed memory as a GPU's. The result is writable unless the flags forbid it.
//
// Takes over `managed`, even on failure. Its deleter is called once, on any thread, when nothing
// needs the memory: on a GPU, that is after our queued work, which dropping the tensor does not
// wait for. The producer must have made `DLPackStream` wait for the values.
absl::StatusOr<Tensor> FromDLPack(DLManagedTensorVersioned* managed);
// The legacy form cannot say whether it may be written, so what is borrowed is read-only.
absl::StatusOr<Tensor> FromDLPack(DLManagedTensor* managed);

// The stream on which this thread's work goes on the GPU of that number. Never null: the legacy
// default stream is given as cudaStreamLegacy.
absl::StatusOr<void*> DLPackStream(int device_id);

// Shares the elements until the consumer calls the deleter. For a tensor on a GPU, the consumer's
// `stream` is made to wait for the values: null is the legacy default stream, and `std::nullopt`
// skips the wait. With any but that default stream, the deleter waits for the GPU.
absl::StatusOr<DLManagedTensorVersioned*> ToDLPack(const Tensor& tensor,
                                                   std::optional<void*> stream = nullptr);
// Refuses a read-only tensor.
absl::StatusOr<DLManagedTensor*> ToLegacyDLPack(const Tensor& tensor,
                                                std::optional<void*> stream = nullptr);

}  // namespace tensorwise
