// Stands for this folder in a build with no CUDA toolkit.

#include "tensorwise/cuda/device.h"
#include "tensorwise/cuda/exchange.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {

absl::StatusOr<Device> CudaDevice(int /*index*/) {
  return absl::UnimplementedError(
      "this build has no CUDA back end; build with the CUDA toolkit, 12.0 or later");
}

namespace cuda {

int IndexOf(Device /*gpu*/) { TW_UNREACHABLE(); }
absl::StatusOr<void*> StreamOf(Device /*gpu*/) { TW_UNREACHABLE(); }
absl::StatusOr<Tensor> FromStridedOn(Device /*gpu*/, StridedArray /*array*/) { TW_UNREACHABLE(); }
absl::StatusOr<std::shared_ptr<const void>> Lend(const Tensor& /*tensor*/,
                                                 std::optional<void*> /*stream*/) {
  TW_UNREACHABLE();
}

}  // namespace cuda
}  // namespace tensorwise
