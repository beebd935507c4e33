#include "tensorwise/nested/io/dlpack_layout.h"

#include <algorithm>
#include <utility>

#include "tensorwise/nested/status.h"

namespace tensorwise::dlpack {
namespace {

uint8_t TypeCodeOf(DType dtype) {
  if (dtype == DType::kBool) return 6;
  if (dtype == DType::kBFloat16) return 4;
  return IsSignedInteger(dtype) ? 0 : IsUnsigned(dtype) ? 1 : 2;
}

template <typename Managed>
std::shared_ptr<const void> OwnerOf(Managed* managed) {
  return {managed, [](Managed* self) {
            if (self->deleter != nullptr) self->deleter(self);
          }};
}

absl::StatusOr<Taken> Describe(const Array& theirs, bool writable,
                               std::shared_ptr<const void> owner) {
  const int32_t kind = theirs.device_kind;
  const bool on_gpu = kind == kCuda || kind == kManaged;
  if (on_gpu ? theirs.device_id < 0 : kind != kCpu && kind != kPinned) {
    return Invalid("DLPack's device {} of type {} is neither the CPU nor a CUDA device",
                   theirs.device_id, kind);
  }
  const DType* dtype = std::ranges::find_if(kAllDTypes, [&](DType each) {
    return TypeCodeOf(each) == theirs.type_code && 8 * SizeOf(each) == theirs.bits;
  });
  if (dtype == std::end(kAllDTypes) || theirs.lanes != 1) {
    return Invalid(
        "DLPack's type of code {}, {} bits and {} lanes{} is not a bool, an integer, or a float "
        "of 16 to 64 bits",
        theirs.type_code, theirs.bits, theirs.lanes, theirs.type_code == 5 ? ", a complex," : "");
  }
  if (theirs.rank < 0 || theirs.rank > kMaxRank) {
    return Invalid("rank {} is not from 0 to {}", theirs.rank, kMaxRank);
  }
  if (theirs.rank > 0 && theirs.shape == nullptr) return Invalid("the DLPack shape is null");

  StridedArray array = {.dtype = *dtype,
                        .shape = Shape(theirs.shape, theirs.shape + theirs.rank),
                        .writable = writable,
                        .owner = std::move(owner)};
  if (theirs.data != nullptr) array.data = static_cast<char*>(theirs.data) + theirs.byte_offset;
  for (int k = 0; k < theirs.rank && theirs.strides != nullptr; ++k) {
    // The stride of an axis that never steps may be anything.
    const int64_t stride = theirs.shape[k] > 1 ? theirs.strides[k] : 0;
    if (__builtin_mul_overflow(stride, SizeOf(*dtype), &array.strides.emplace_back())) {
      return Invalid("the stride of axis {}, {}, overflows int64", k, stride);
    }
  }
  return Taken{std::move(array), on_gpu ? theirs.device_id : -1};
}

template <typename Managed>
struct Given : Managed {
  Shape shape;
  Shape strides;
  std::shared_ptr<const void> owner;
};

}  // namespace

absl::StatusOr<Taken> Take(Versioned* managed) {
  if (managed == nullptr) return Invalid("the DLPack tensor is null");
  std::shared_ptr<const void> owner = OwnerOf(managed);
  if (managed->major != 1) {
    return Invalid("DLPack {}.{} cannot be read, only 1.x", managed->major, managed->minor);
  }
  return Describe(managed->array, (managed->flags & kReadOnly) == 0, std::move(owner));
}

absl::StatusOr<Taken> Take(Legacy* managed) {
  if (managed == nullptr) return Invalid("the DLPack tensor is null");
  return Describe(managed->array, false, OwnerOf(managed));
}

template <typename Managed>
Managed* Give(const Tensor& tensor, int gpu, std::shared_ptr<const void> owner) {
  auto* given = new Given<Managed>{{}, tensor.shape(), Shape(tensor.rank(), 1), std::move(owner)};
  for (int k = tensor.rank() - 1; k > 0; --k) {
    given->strides[k - 1] = given->strides[k] * std::max<int64_t>(given->shape[k], 1);
  }
  given->array = {.data = const_cast<void*>(tensor.data()),
                  .device_kind = gpu < 0 ? kCpu : kCuda,
                  .device_id = std::max(gpu, 0),
                  .rank = tensor.rank(),
                  .type_code = TypeCodeOf(tensor.dtype()),
                  .bits = static_cast<uint8_t>(8 * SizeOf(tensor.dtype())),
                  .lanes = 1,
                  .shape = given->shape.data(),
                  .strides = given->strides.data()};
  given->deleter = [](Managed* self) { delete static_cast<Given<Managed>*>(self); };
  if constexpr (std::is_same_v<Managed, Versioned>) {
    given->major = 1;
    given->flags = tensor.writable() ? 0 : kReadOnly;
  }
  return given;
}

template Versioned* Give(const Tensor&, int, std::shared_ptr<const void>);
template Legacy* Give(const Tensor&, int, std::shared_ptr<const void>);

}  // namespace tensorwise::dlpack
