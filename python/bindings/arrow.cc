// Arrow's capsules, both ways. A capsule owns its struct, which an import leaves released.

#include "tensorwise/nested/io/arrow_column.h"
#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

template <typename Struct>
constexpr const char* kCapsuleName = std::is_same_v<Struct, ArrowSchema>  ? "arrow_schema"
                                     : std::is_same_v<Struct, ArrowArray> ? "arrow_array"
                                                                          : "arrow_array_stream";

template <typename Struct>
Struct* InCapsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName<Struct>) == 0) {
    throw nb::type_error(fmt::format("expected a capsule named {}", kCapsuleName<Struct>).c_str());
  }
  return static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Struct>));
}

template <typename Struct>
nb::capsule EmptyCapsule() {
  return {new arrow::Owned<Struct>, kCapsuleName<Struct>, [](void* owned) noexcept {
            const nb::error_scope pending;
            delete static_cast<arrow::Owned<Struct>*>(owned);
          }};
}

ArrowOptions OptionsOf(bool null_lists_as_empty, nb::handle fill, int64_t first_row) {
  const std::optional<Number> number = NumberOf(fill);
  if (!number && !fill.is_none()) throw nb::type_error("the fill must be a number");
  return {null_lists_as_empty ? NullLists::kEmpty : NullLists::kError, number, first_row};
}

ArrowColumns ImportColumns(nb::handle source, const ArrowOptions& options) {
  if (nb::hasattr(source, "__arrow_c_array__")) {
    const nb::object capsules = source.attr("__arrow_c_array__")();
    auto* schema = InCapsule<ArrowSchema>(capsules[0]);
    auto* array = InCapsule<ArrowArray>(capsules[1]);
    return Must(ArrowColumns::Import(schema, array, options));
  }
  const nb::object capsule = source.attr("__arrow_c_stream__")();
  arrow::Owned<ArrowArrayStream> stream(InCapsule<ArrowArrayStream>(capsule));
  return Unlocked([&] { return ArrowColumns::Import(&stream, options); });
}

ArrowReader OpenReader(nb::handle source, const ArrowOptions& options) {
  const nb::object capsule = source.attr("__arrow_c_stream__")();
  arrow::Owned<ArrowArrayStream> stream(InCapsule<ArrowArrayStream>(capsule));
  return Unlocked([&] { return ArrowReader::Open(&stream, options); });
}

NestedTensor WithAxesOf(const NestedTensor& nested, const std::vector<NestedTensor>& others) {
  std::vector<RaggedAxis> known;
  for (const NestedTensor& other : others) {
    known.insert(known.end(), other.ragged_axes().begin(), other.ragged_axes().end());
    known.insert(known.end(), other.groups().begin(), other.groups().end());
  }
  return Unlocked([&] { return arrow::ShareAxes(nested, known); });
}

// Dropping a T may run a producer's callback, and that may be Python code, which must not meet an
// exception that is on its way up.
template <typename T>
void DropWithNoPendingError() {
  auto* type = reinterpret_cast<PyTypeObject*>(nb::type<T>().ptr());
  static const destructor drop = type->tp_dealloc;
  type->tp_dealloc = [](PyObject* self) {
    const nb::error_scope pending;
    drop(self);
  };
}

}  // namespace

void BindArrow(nb::module_& module) {
  nb::class_<ArrowOptions>(module, "ArrowOptions")
      .def(nb::new_(&OptionsOf), nb::arg(), nb::arg().none(), nb::arg());
  nb::class_<ArrowColumns>(module, "ArrowColumns")
      .def_static("of", ImportColumns)
      .def_prop_ro("names", &ArrowColumns::names)
      .def_prop_ro("rows", &ArrowColumns::rows)
      .def_prop_ro("first_row", &ArrowColumns::first_row)
      .def("get", [](const ArrowColumns& self, const std::string& name) {
        return Unlocked([&] { return self.Get(name); });
      });
  nb::class_<ArrowReader>(module, "ArrowReader")
      .def_static("of", OpenReader)
      .def("empty", &ArrowReader::Empty)
      .def("next", [](ArrowReader& self) { return Unlocked([&] { return self.Next(); }); })
      // The producer may wait for threads that need the GIL. Nothing may be called after this.
      .def("close", [](ArrowReader& self) {
        const WithoutGil released;
        const ArrowReader dropped = std::move(self);
      });
  DropWithNoPendingError<Tensor>();
  DropWithNoPendingError<NestedTensor>();
  DropWithNoPendingError<ArrowColumns>();
  DropWithNoPendingError<ArrowReader>();
  module.def("with_axes_of", WithAxesOf);
  module.def("to_arrow_array", [](const NestedTensor& nested) {
    const nb::capsule schema = EmptyCapsule<ArrowSchema>();
    const nb::capsule array = EmptyCapsule<ArrowArray>();
    Unlocked([&, our_schema = InCapsule<ArrowSchema>(schema), ours = InCapsule<ArrowArray>(array)] {
      return ToArrow(nested, our_schema, ours);
    });
    return nb::make_tuple(schema, array);
  });
  module.def("to_arrow_stream", [](const NestedTensor& nested) {
    nb::capsule stream = EmptyCapsule<ArrowArrayStream>();
    Unlocked([&, ours = InCapsule<ArrowArrayStream>(stream)] { return ToArrow(nested, ours); });
    return stream;
  });
}

}  // namespace tensorwise::python
