// The functions of nested/io/dlpack.h, which choose between the CPU and a GPU.

#include "tensorwise/nested/io/dlpack.h"

#include "tensorwise/cuda/device.h"
#include "tensorwise/cuda/exchange.h"
#include "tensorwise/nested/io/dlpack_layout.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

absl::StatusOr<Tensor> TensorOf(absl::StatusOr<dlpack::Taken> taken) {
  if (!taken.ok()) return taken.status();
  if (taken->gpu < 0) return FromStrided(taken->array);
  TW_ASSIGN_OR_RETURN(const Device gpu, CudaDevice(taken->gpu));
  return cuda::FromStridedOn(gpu, std::move(taken->array));
}

template <typename Managed>
absl::StatusOr<Managed*> ManagedOf(const Tensor& tensor, std::optional<void*> stream) {
  if (tensor.device().is_cpu()) {
    return dlpack::Give<Managed>(tensor, -1, std::make_shared<Tensor>(tensor));
  }
  TW_ASSIGN_OR_RETURN(std::shared_ptr<const void> owner, cuda::Lend(tensor, stream));
  return dlpack::Give<Managed>(tensor, cuda::IndexOf(tensor.device()), std::move(owner));
}

}  // namespace

absl::StatusOr<Tensor> FromDLPack(DLManagedTensorVersioned* managed) {
  return TensorOf(dlpack::Take(reinterpret_cast<dlpack::Versioned*>(managed)));
}

absl::StatusOr<Tensor> FromDLPack(DLManagedTensor* managed) {
  return TensorOf(dlpack::Take(reinterpret_cast<dlpack::Legacy*>(managed)));
}

absl::StatusOr<void*> DLPackStream(int device_id) {
  TW_ASSIGN_OR_RETURN(const Device gpu, CudaDevice(device_id));
  return cuda::StreamOf(gpu);
}

absl::StatusOr<DLManagedTensorVersioned*> ToDLPack(const Tensor& tensor,
                                                   std::optional<void*> stream) {
  TW_ASSIGN_OR_RETURN(auto* managed, ManagedOf<dlpack::Versioned>(tensor, stream));
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

absl::StatusOr<DLManagedTensor*> ToLegacyDLPack(const Tensor& tensor, std::optional<void*> stream) {
  if (!tensor.writable()) {
    return Invalid("the tensor is read-only, which DLPack before 1.0 cannot say; pass a copy");
  }
  TW_ASSIGN_OR_RETURN(auto* managed, ManagedOf<dlpack::Legacy>(tensor, stream));
  return reinterpret_cast<DLManagedTensor*>(managed);
}

}  // namespace tensorwise
