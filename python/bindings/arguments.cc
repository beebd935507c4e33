#include "tensorwise/python/bindings/arguments.h"

namespace tensorwise::python {

CallArguments::CallArguments(const nb::tuple& by_position, const nb::dict& by_name) {
  for (const nb::handle value : by_position) complete_ = complete_ && Add({}, value);
  for (const auto [key, value] : by_name) {
    Py_ssize_t size = 0;
    const char* name = PyUnicode_AsUTF8AndSize(key.ptr(), &size);
    if (name == nullptr) throw nb::python_error();
    if (size == 0) throw nb::value_error("the name of an argument is empty");
    complete_ = complete_ && Add({name, static_cast<size_t>(size)}, value);
  }
}

Arguments CallArguments::get() const {
  if (!complete_) throw nb::type_error("an argument has not been converted");
  return arguments_;
}

bool CallArguments::AddCore(std::string_view name, nb::handle object) {
  static const nb::handle nested_type = nb::type<NestedTensor>();
  static const nb::handle tensor_type = nb::type<Tensor>();
  if (object.type().is(nested_type)) {
    arguments_.emplace_back(name, *nb::inst_ptr<NestedTensor>(object));
  } else if (object.type().is(tensor_type)) {
    arguments_.emplace_back(name, *nb::inst_ptr<Tensor>(object));
  } else {
    return false;
  }
  return true;
}

bool CallArguments::Add(std::string_view name, nb::handle object) {
  if (const std::optional<Number> number = NumberOf(object)) {
    arguments_.emplace_back(name, *number);
    return true;
  }
  if (AddCore(name, object)) return true;
  if (std::optional<Tensor> tensor = BorrowNumpy(object)) {
    arguments_.emplace_back(name, borrowed_.emplace_front(std::move(*tensor)));
    return true;
  }
  // A wrapper never changes its core, and so keeps it alive.
  static const nb::handle core = PyUnicode_InternFromString("_core");
  const nb::handle type = object.type();
  return nb::hasattr(type, core) && AddCore(name, nb::getattr(object, core, nb::none()));
}

}  // namespace tensorwise::python
