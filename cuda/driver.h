// The CUDA driver's functions.
#pragma once

#include <cuda.h>

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tensorwise/cuda/library.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cuda {

struct Driver : Library {
  using Library::Library;

  // Opens and starts the driver, once. The error says why it cannot be used.
  static const absl::StatusOr<const Driver*>& Get();

  absl::Status ToStatus(CUresult result, std::string_view call) const {
    return result == CUDA_SUCCESS ? absl::OkStatus() : Error(result, call);
  }

  TW_IMPORT(cuInit);
  TW_IMPORT(cuDriverGetVersion);
  TW_IMPORT(cuGetErrorString);
  TW_IMPORT(cuDeviceGetCount);
  TW_IMPORT(cuDeviceGet);
  TW_IMPORT(cuDeviceGetName);
  TW_IMPORT(cuDeviceGetAttribute);
  TW_IMPORT(cuDeviceTotalMem);
  TW_IMPORT(cuDevicePrimaryCtxRetain);
  TW_IMPORT(cuCtxPushCurrent);
  TW_IMPORT(cuCtxPopCurrent);
  TW_IMPORT(cuCtxSynchronize);
  TW_IMPORT(cuStreamCreate);
  TW_IMPORT(cuStreamGetCtx);
  TW_IMPORT(cuStreamGetId);
  TW_IMPORT(cuStreamWaitEvent);
  TW_IMPORT(cuStreamSynchronize);
  TW_IMPORT(cuEventCreate);
  TW_IMPORT(cuEventRecord);
  TW_IMPORT(cuEventQuery);
  TW_IMPORT(cuEventSynchronize);
  TW_IMPORT(cuEventDestroy);
  TW_IMPORT(cuMemPoolCreate);
  TW_IMPORT(cuMemPoolSetAttribute);
  TW_IMPORT(cuMemPoolTrimTo);
  TW_IMPORT(cuMemAllocFromPoolAsync);
  TW_IMPORT(cuMemFreeAsync);
  TW_IMPORT(cuMemcpyHtoDAsync);
  TW_IMPORT(cuMemcpyDtoHAsync);
  TW_IMPORT(cuMemcpyDtoDAsync);
  TW_IMPORT(cuMemsetD8Async);
  TW_IMPORT(cuPointerGetAttribute);
  TW_IMPORT(cuModuleLoadData);
  TW_IMPORT(cuModuleGetFunction);
  TW_IMPORT(cuModuleUnload);
  TW_IMPORT(cuLaunchKernel);

 private:
  absl::Status Error(CUresult result, std::string_view call) const;
};

inline CUdeviceptr AddressOf(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

}  // namespace tensorwise::cuda

// Calls a function of `driver`, and returns any error.
#define TW_CUDA(driver, function, ...) \
  TW_RETURN_IF_ERROR((driver).ToStatus((driver).function(__VA_ARGS__), #function))
