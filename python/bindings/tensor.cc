// `_core.Tensor`, which NumPy reaches, both ways, through the buffer protocol.

#include <string_view>

#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

static_assert(sizeof(long) == 8 && sizeof(Py_ssize_t) == 8);

// The struct module's letter for each dtype. bfloat16 has none.
constexpr const char* kBufferFormats[] = {"?", "b", "h", "i",     "l", "B", "H",
                                          "I", "L", "e", nullptr, "f", "d"};

std::optional<DType> DTypeOfFormat(std::string_view format) {
  if (format == "q") return DType::kInt64;
  if (format == "Q") return DType::kUInt64;
  for (DType dtype : kAllDTypes) {
    const char* letter = kBufferFormats[static_cast<int>(dtype)];
    if (letter != nullptr && format == letter) return dtype;
  }
  return std::nullopt;
}

int GetBuffer(PyObject* self, Py_buffer* view, int flags) {
  const Tensor& tensor = *nb::inst_ptr<Tensor>(self);
  const char* format = kBufferFormats[static_cast<int>(tensor.dtype())];
  if (format == nullptr || !tensor.device().is_cpu()) {
    view->obj = nullptr;
    PyErr_SetString(PyExc_BufferError,
                    "only a tensor on the CPU, and not of bfloat16, is a buffer");
    return -1;
  }
  // NumPy would allocate in place of a null address.
  static int64_t nothing = 0;
  void* data = tensor.data() != nullptr ? const_cast<void*>(tensor.data()) : &nothing;
  if (PyBuffer_FillInfo(view, self, data, tensor.byte_size(), !tensor.writable(), flags) != 0) {
    return -1;
  }
  view->format = const_cast<char*>(format);
  view->itemsize = SizeOf(tensor.dtype());
  view->ndim = tensor.rank();
  view->shape = const_cast<Py_ssize_t*>(tensor.shape().data());
  // Stands for row-major order.
  view->strides = nullptr;
  return 0;
}

absl::StatusOr<Tensor> BorrowAs(DType dtype, absl::Span<const int64_t> shape, const void* data,
                                bool writable, std::shared_ptr<const void> owner, Device device) {
  return writable ? Tensor::Borrow(dtype, shape, const_cast<void*>(data), std::move(owner), device)
                  : Tensor::Borrow(dtype, shape, data, std::move(owner), device);
}

// The same bits, as another dtype of their size.
Tensor Reinterpret(const Tensor& tensor, const std::string& name) {
  const std::optional<DType> dtype = DTypeFromName(name);
  if (!dtype || SizeOf(*dtype) != SizeOf(tensor.dtype())) {
    Raise(absl::InvalidArgumentError(fmt::format("cannot view {} as {}", tensor.dtype(), name)));
  }
  return Must(BorrowAs(*dtype, tensor.shape(), tensor.data(), tensor.writable(),
                       std::make_shared<Tensor>(tensor), tensor.device()));
}

}  // namespace

std::optional<Tensor> BorrowBuffer(nb::handle object) {
  // The view holds the buffer, so that its exporter cannot move it.
  nb::object view = nb::steal(PyMemoryView_FromObject(object.ptr()));
  if (!view) {
    PyErr_Clear();
    return std::nullopt;
  }
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(view.ptr());
  const std::optional<DType> dtype = DTypeOfFormat(buffer.format);
  if (!dtype || PyBuffer_IsContiguous(&buffer, 'C') == 0 ||
      reinterpret_cast<uintptr_t>(buffer.buf) % SizeOf(*dtype) != 0) {
    return std::nullopt;
  }
  return Must(BorrowAs(*dtype, {buffer.shape, static_cast<size_t>(buffer.ndim)}, buffer.buf,
                       buffer.readonly == 0, Keep(std::move(view)), Device()));
}

std::optional<Tensor> BorrowNumpy(nb::handle object) {
  const bool is_array = std::string_view(Py_TYPE(object.ptr())->tp_name) == "numpy.ndarray";
  return is_array ? BorrowBuffer(object) : std::nullopt;
}

void BindTensor(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)}, {}};
  nb::class_<Tensor>(module, "Tensor", nb::type_slots(slots))
      .def_static("borrow", BorrowBuffer, nb::arg().none())
      .def_prop_ro("dtype", [](const Tensor& self) { return ToString(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return self.device().name(); })
      .def_prop_ro(
          "shape",
          [](const Tensor& self) { return std::vector(self.shape().begin(), self.shape().end()); })
      .def_prop_ro("is_buffer",
                   [](const Tensor& self) {
                     return self.device().is_cpu() && self.dtype() != DType::kBFloat16;
                   })
      .def_prop_ro("writable", &Tensor::writable)
      .def("clone", [](const Tensor& self) { return Unlocked([&] { return self.Clone(); }); })
      .def("view", Reinterpret)
      .def("reshape", [](const Tensor& self,
                         const std::vector<int64_t>& shape) { return Must(self.Reshape(shape)); })
      .def("rows", [](const Tensor& self, int64_t begin,
                      int64_t end) { return Must(self.Rows(begin, end)); })
      .def("to",
           [](const Tensor& self, const std::string& name) {
             return Unlocked([&, device = DeviceNamed(name)] { return self.To(device); });
           })
      .def("__str__", [](const Tensor& self) { return ToString(self); });
}

}  // namespace tensorwise::python
