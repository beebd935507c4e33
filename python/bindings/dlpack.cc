// DLPack's capsules, both ways, and the current stream. A capsule owns its tensor until a consumer
// renames it.

#include "tensorwise/nested/io/dlpack_layout.h"
#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

struct VersionedForm {
  using Ours = dlpack::Versioned;
  using Theirs = DLManagedTensorVersioned;
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
};

struct LegacyForm {
  using Ours = dlpack::Legacy;
  using Theirs = DLManagedTensor;
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";
};

template <typename Form>
typename Form::Ours* Unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Form::kName) == 0) return nullptr;
  return static_cast<typename Form::Ours*>(PyCapsule_GetPointer(capsule, Form::kName));
}

template <typename Form>
Tensor Consume(nb::handle capsule) {
  auto* managed = reinterpret_cast<typename Form::Theirs*>(Unused<Form>(capsule.ptr()));
  if (managed == nullptr) throw nb::type_error("__dlpack__ must give a DLPack capsule, unused");
  PyCapsule_SetName(capsule.ptr(), Form::kUsedName);
  return Unlocked([&] { return FromDLPack(managed); });
}

// The tensor, and whether it is the producer's own memory.
nb::tuple FromCapsule(nb::handle capsule) {
  const dlpack::Versioned* versioned = Unused<VersionedForm>(capsule.ptr());
  if (versioned == nullptr) return nb::make_tuple(Consume<LegacyForm>(capsule), false);
  const bool theirs = versioned->major == 1 && (versioned->flags & dlpack::kCopied) == 0;
  const dlpack::Array array = theirs ? versioned->array : dlpack::Array();
  const Tensor tensor = Consume<VersionedForm>(capsule);
  const bool same = tensor.data() == static_cast<const char*>(array.data) + array.byte_offset;
  return nb::make_tuple(tensor, theirs && (same || tensor.size() == 0));
}

template <typename Form>
nb::object CapsuleOf(typename Form::Theirs* managed) {
  PyObject* capsule = PyCapsule_New(managed, Form::kName, [](PyObject* self) {
    const nb::error_scope pending;
    if (auto* unused = Unused<Form>(self)) unused->deleter(unused);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  FromDLPack(managed).IgnoreError();
  throw nb::python_error();
}

void* StreamAt(uintptr_t handle) {
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

nb::object ToCapsule(const Tensor& tensor, bool versioned, std::optional<uintptr_t> handle,
                     bool copied) {
  const std::optional<void*> stream = handle ? std::optional(StreamAt(*handle)) : std::nullopt;
  if (!versioned) {
    return CapsuleOf<LegacyForm>(Unlocked([&] { return ToLegacyDLPack(tensor, stream); }));
  }
  DLManagedTensorVersioned* managed = Unlocked([&] { return ToDLPack(tensor, stream); });
  if (copied) reinterpret_cast<dlpack::Versioned*>(managed)->flags |= dlpack::kCopied;
  return CapsuleOf<VersionedForm>(managed);
}

// The same elements, which also keep `guard`.
Tensor Guarded(const Tensor& tensor, nb::object guard) {
  auto owner = std::make_shared<std::pair<Tensor, std::shared_ptr<const void>>>(
      tensor, Keep(std::move(guard)));
  return Must(BorrowStrided({.dtype = tensor.dtype(),
                             .shape = tensor.shape(),
                             .data = tensor.data(),
                             .writable = tensor.writable(),
                             .owner = std::move(owner)},
                            tensor.device()));
}

// Made again for each stream, since Python keeps the outer ones.
thread_local std::optional<CudaStreamScope> thread_scope;

uintptr_t ExchangeStream(uintptr_t handle) {
  const auto outer = reinterpret_cast<uintptr_t>(CudaStreamScope::current());
  thread_scope.emplace(StreamAt(handle));
  return outer;
}

}  // namespace

void BindDLPack(nb::module_& module) {
  module.def("from_dlpack", FromCapsule);
  module.def("to_dlpack", ToCapsule, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("guarded", Guarded);
  module.def("exchange_stream", ExchangeStream);
  module.def("stream_on", [](int device_id) {
    return reinterpret_cast<uintptr_t>(Unlocked([&] { return DLPackStream(device_id); }));
  });
}

}  // namespace tensorwise::python
