// What the files of the module `tensorwise._core` share. The package's Python code is its only
// caller, and gives it its public face.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nanobind/nanobind.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::python {

namespace nb = nanobind;

// Throws the Python exception that is nearest to the status's code, with its message.
[[noreturn]] void Raise(const absl::Status& status);

inline void Must(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

// Releases the GIL for as long as it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// `Must(work())`, with the GIL released during the work.
template <typename Work>
auto Unlocked(Work work) {
  return Must([&] {
    const WithoutGil released;
    return work();
  }());
}

// Keeps `object` alive. May be dropped on any thread, with the GIL or without.
std::shared_ptr<const void> Keep(nb::object object);

// "cpu", "cuda" or "cuda:N".
Device DeviceNamed(const std::string& name);

// Borrows from a row-major, aligned buffer of one of our dtypes; nothing for any other.
std::optional<Tensor> BorrowBuffer(nb::handle object);
// Likewise, but only from a NumPy array of no subclass: a masked one's buffer leaves out the mask.
std::optional<Tensor> BorrowNumpy(nb::handle object);

// Nothing unless `object` is exactly a bool, an int or a float.
std::optional<Number> NumberOf(nb::handle object);

// A `_core.Tensor` or a `_core.Nested`, and back.
nb::object ToPython(const Value& value);
Value ValueOf(nb::handle object);

void BindFiles(nb::module_& module);
void BindTensor(nb::module_& module);
void BindNested(nb::module_& module);
void BindFunction(nb::module_& module);
void BindStream(nb::module_& module);
void BindNn(nb::module_& module);
void BindArrow(nb::module_& module);
void BindDLPack(nb::module_& module);

}  // namespace tensorwise::python
