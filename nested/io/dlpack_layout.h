// The layouts that DLPack 1 fixes, and ours in their terms. Not installed.
//
// The functions of dlpack.h reach devices, and so are in cuda/dlpack.cc.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "tensorwise/nested/strided.h"

namespace tensorwise::dlpack {

// Kinds of device.
inline constexpr int32_t kCpu = 1;
inline constexpr int32_t kCuda = 2;
inline constexpr int32_t kPinned = 3;
inline constexpr int32_t kManaged = 13;

// Flags.
inline constexpr uint64_t kReadOnly = 1;
inline constexpr uint64_t kCopied = 2;

// DLTensor.
struct Array {
  void* data;
  int32_t device_kind;
  int32_t device_id;
  int32_t rank;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  int64_t* shape;
  // In elements. Null for row-major order.
  int64_t* strides;
  uint64_t byte_offset;
};

// DLManagedTensor. In both forms the deleter may be null.
struct Legacy {
  Array array;
  void* context;
  void (*deleter)(Legacy*);
};

// DLManagedTensorVersioned. Only the first four stay where they are in another major version.
struct Versioned {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Array array;
};

struct Taken {
  // Its owner calls the deleter.
  StridedArray array;
  // The number of the GPU that it is on, or -1.
  int gpu;
};

// On failure, these call the deleter.
absl::StatusOr<Taken> Take(Versioned* managed);
absl::StatusOr<Taken> Take(Legacy* managed);

// A Versioned or a Legacy that describes `tensor`, and holds `owner` until its deleter is called.
template <typename Managed>
Managed* Give(const Tensor& tensor, int gpu, std::shared_ptr<const void> owner);

}  // namespace tensorwise::dlpack
