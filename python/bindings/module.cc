#include <unistd.h>

#include "absl/strings/numbers.h"
#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

PyObject* ExceptionFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return PyExc_ValueError;
    case absl::StatusCode::kResourceExhausted:
      return PyExc_MemoryError;
    case absl::StatusCode::kNotFound:
      return PyExc_FileNotFoundError;
    case absl::StatusCode::kUnimplemented:
      return PyExc_NotImplementedError;
    default:
      return PyExc_RuntimeError;
  }
}

// While Python exits, it ends any other thread that asks for the GIL by unwinding its stack, which
// in a destructor would abort the process. Such a thread waits for the exit instead.
template <typename Take>
void TakeGil(Take take) {
  try {
    take();
  } catch (...) {
    while (true) pause();
  }
}

}  // namespace

WithoutGil::~WithoutGil() {
  TakeGil([&] { PyEval_RestoreThread(state_); });
}

void Raise(const absl::Status& status) {
  // A message may quote a file's bytes.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(
      status.message().data(), static_cast<Py_ssize_t>(status.message().size()), "replace"));
  if (text) PyErr_SetObject(ExceptionFor(status.code()), text.ptr());
  throw nb::python_error();
}

std::shared_ptr<const void> Keep(nb::object object) {
  return {object.release().ptr(), [](PyObject* kept) {
            if (Py_IsInitialized() == 0) return;
            TakeGil([&] {
              const PyGILState_STATE state = PyGILState_Ensure();
              Py_DECREF(kept);
              PyGILState_Release(state);
            });
          }};
}

Device DeviceNamed(const std::string& name) {
  if (name == "cpu") return {};
  int index = 0;
  if (name != "cuda" && !(name.starts_with("cuda:") && absl::SimpleAtoi(name.substr(5), &index))) {
    Raise(absl::InvalidArgumentError("a device is 'cpu', 'cuda' or 'cuda:N', not '" + name + "'"));
  }
  return Unlocked([&] { return CudaDevice(index); });
}

std::optional<Number> NumberOf(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (!PyLong_CheckExact(raw)) return std::nullopt;
  if (int64_t value = 0; nb::try_cast(object, value)) return value;
  if (uint64_t value = 0; nb::try_cast(object, value)) return value;
  throw std::overflow_error(fmt::format("{} does not fit in 64 bits", nb::str(object).c_str()));
}

nb::object ToPython(const Value& value) {
  return value.is_nested() ? nb::cast(value.nested(), nb::rv_policy::copy)
                           : nb::cast(value.tensor(), nb::rv_policy::copy);
}

Value ValueOf(nb::handle object) {
  if (nb::isinstance<NestedTensor>(object)) return nb::cast<const NestedTensor&>(object);
  return nb::cast<const Tensor&>(object);
}

}  // namespace tensorwise::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's.
NB_MODULE(_core, module) {
  using namespace tensorwise;
  using namespace tensorwise::python;

  // Objects that other libraries' caches hold at exit are no leaks.
  nb::set_leak_warnings(false);
  module.attr("version") = TENSORWISE_VERSION;
  BindFiles(module);
  BindTensor(module);
  BindNested(module);
  BindFunction(module);
  BindStream(module);
  BindNn(module);
  BindArrow(module);
  BindDLPack(module);
  module.def("set_num_threads", [](int threads) { Must(SetNumThreads(threads)); });
  module.def("get_num_threads", NumThreads);
  module.def("release_pooled_memory", ReleasePooledMemory);
  module.def("synchronize", [](const std::string& name) {
    Unlocked([device = DeviceNamed(name)] { return device.Synchronize(); });
  });
}
