// The arguments of a Python call, as the library takes them.
#pragma once

#include <forward_list>

#include "absl/container/inlined_vector.h"
#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {

// Takes numbers, `_core` values, the package's wrappers of those, and NumPy arrays that need no
// copy. The tuple and the dict must outlive it, unchanged.
class CallArguments {
 public:
  CallArguments(const nb::tuple& by_position, const nb::dict& by_name);
  CallArguments(const CallArguments&) = delete;
  CallArguments& operator=(const CallArguments&) = delete;

  // False if any is of another kind, for Python to convert.
  bool complete() const { return complete_; }
  // Throws unless they are complete.
  Arguments get() const;

 private:
  bool Add(std::string_view name, nb::handle object);
  bool AddCore(std::string_view name, nb::handle object);

  absl::InlinedVector<Argument, 8> arguments_;
  std::forward_list<Tensor> borrowed_;
  bool complete_ = true;
};

}  // namespace tensorwise::python
