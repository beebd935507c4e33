#include <cerrno>

#include "absl/strings/cord.h"
#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

absl::Status StatusIn(const absl::Status& status) { return status; }
absl::Status StatusIn(const absl::StatusOr<DataFile>& file) { return file.status(); }

// `Unlocked(work(path))`, but a failure of the system is the OSError of its errno.
template <typename Work>
auto OnPath(const nb::bytes& encoded, Work work) {
  const std::string path(encoded.c_str(), encoded.size());
  auto result = [&] {
    const WithoutGil released;
    return work(path);
  }();
  if (const auto number = StatusIn(result).GetPayload("tensorwise/errno")) {
    errno = std::stoi(std::string(*number));
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
    throw nb::python_error();
  }
  return Must(std::move(result));
}

// One value, or with `names` a dict.
nb::object LoadFrom(const DataFile& file, const std::optional<std::vector<std::string>>& names,
                    const std::optional<std::string>& dtype, std::optional<std::vector<int>> ragged,
                    std::optional<int> groups, std::optional<bool> nested) {
  const LoadOptions options = {dtype ? DTypeFromName(*dtype) : std::nullopt, std::move(ragged),
                               groups, nested};
  if (dtype && !options.dtype) Raise(absl::InvalidArgumentError("unknown dtype " + *dtype));
  if (!names) return ToPython(Unlocked([&] { return file.Load(options); }));
  std::vector<DataFile::Field> fields;
  for (const std::string& name : *names) fields.push_back({name, options});
  const auto values = Unlocked([&] { return file.LoadFields(fields); });
  nb::dict loaded;
  for (const std::string& name : *names) loaded[nb::cast(name)] = ToPython(values.at(name));
  return loaded;
}

}  // namespace

void BindFiles(nb::module_& module) {
  nb::class_<DataFile>(module, "DataFile")
      .def_static("open", [](const nb::bytes& path) { return OnPath(path, DataFile::Open); })
      .def_prop_ro("names", &DataFile::names)
      .def("load", LoadFrom, nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg().none());
  module.def("save", [](const nb::bytes& path, nb::handle object) {
    const Value value = ValueOf(object);
    OnPath(path, [&](const std::string& name) { return Save(name, value); });
  });
  module.def("save_named", [](const nb::bytes& path, const nb::dict& objects) {
    std::vector<NamedValue> values;
    for (const auto& [name, object] : objects) {
      values.emplace_back(nb::cast<std::string>(name), ValueOf(object));
    }
    OnPath(path, [&](const std::string& name) { return Save(name, values); });
  });
}

}  // namespace tensorwise::python
