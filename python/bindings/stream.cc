// `_core.Stream`. Two threads must not use one at once.

#include "tensorwise/python/bindings/arguments.h"

namespace tensorwise::python {
namespace {

nb::list ResultsToPython(const Stream::Results& results) {
  nb::list all;
  for (const std::optional<Value>& result : results)
    all.append(result ? ToPython(*result) : nb::none());
  return all;
}

}  // namespace

void BindStream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def_static(
          "open",
          [](const Function& function, const nb::tuple& by_position, const nb::dict& by_name) {
            const CallArguments like(by_position, by_name);
            return Unlocked([&] { return Stream::Open(function, like.get()); });
          })
      .def_prop_ro("passes", &Stream::passes)
      .def_prop_ro("per_member", &Stream::per_member)
      .def("add",
           [](Stream& self, const nb::tuple& by_position, const nb::dict& by_name) {
             const CallArguments batch(by_position, by_name);
             return ResultsToPython(Unlocked([&] { return self.Add(batch.get()); }));
           })
      .def("end_pass", [](Stream& self) { Unlocked([&] { return self.EndPass(); }); })
      .def("finish",
           [](const Stream& self) {
             return ResultsToPython(Unlocked([&] { return self.Finish(); }));
           })
      .def("fork", [](const Stream& self, int64_t first) { return Must(self.Fork(first)); })
      .def("merge",
           [](Stream& self, const Stream& later) { Unlocked([&] { return self.Merge(later); }); })
      .def("save",
           [](const Stream& self) {
             nb::dict saved;
             for (const auto& [name, tensor] : Must(self.Save())) {
               saved[name.c_str()] = ToPython(tensor);
             }
             return saved;
           })
      .def("restore", [](Stream& self, const nb::dict& given) {
        Stream::Saved saved;
        for (const auto [name, tensor] : given) {
          saved.emplace(nb::cast<std::string>(name), nb::cast<const Tensor&>(tensor));
        }
        Unlocked([&] { return self.Restore(saved); });
      });
}

}  // namespace tensorwise::python
