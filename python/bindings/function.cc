// `_core.Function` and its reports.

#include <bit>

#include "tensorwise/python/bindings/arguments.h"

namespace tensorwise::python {
namespace {

Function CompileWith(const std::string& source, CpuTarget cpu_target, bool disk_cache,
                     const std::optional<std::string>& device, Products products) {
  CompileOptions options{.cpu_target = cpu_target, .disk_cache = disk_cache, .products = products};
  if (device) options.device = DeviceNamed(*device);
  return Unlocked([&] { return Compile(source, options); });
}

// One result, a tuple of several, or None if the arguments need converting.
nb::object RunFunction(const Function& self, const nb::tuple& by_position,
                       const nb::dict& by_name) {
  const CallArguments arguments(by_position, by_name);
  if (!arguments.complete()) return nb::none();
  const std::vector<Value> results = Unlocked([&] { return self.Run(arguments.get()); });
  if (results.size() == 1) return ToPython(results[0]);
  nb::list all;
  for (const Value& result : results) all.append(ToPython(result));
  return nb::tuple(all);
}

void RunFunctionInto(const Function& self, const nb::tuple& by_position, const nb::dict& by_name,
                     const nb::list& into) {
  const CallArguments arguments(by_position, by_name);
  std::vector<Value> results;
  for (const nb::handle result : into) results.push_back(ValueOf(result));
  Unlocked([&] { return self.RunInto(arguments.get(), results); });
}

template <auto kMethod>
auto WithArguments(const Function& self, const nb::tuple& by_position, const nb::dict& by_name) {
  const CallArguments arguments(by_position, by_name);
  return Unlocked([&] { return (self.*kMethod)(arguments.get()); });
}

nb::object NumberToPython(Number number) {
  if (number.dtype() == DType::kBool) return nb::bool_(number.As<bool>());
  if (number.dtype() == DType::kFloat64) return nb::float_(number.As<double>());
  if (number.dtype() == DType::kUInt64) return nb::int_(number.As<uint64_t>());
  return nb::int_(number.As<int64_t>());
}

nb::dict BoundArguments(const Function& self) {
  nb::dict bound;
  for (const Argument& argument : self.bound_arguments()) {
    bound[std::string(argument.name()).c_str()] = argument.number() != nullptr
                                                      ? NumberToPython(*argument.number())
                                                      : ToPython(*argument.tensor());
  }
  return bound;
}

using Names = std::vector<std::string>;

// Each as the arguments that `Derive` takes.
nb::list Derivatives(const Function& self) {
  nb::list all;
  for (const auto& [arguments, cotangents, with_value] : self.derivatives()) {
    const nb::object given =
        cotangents.empty() ? nb::object(nb::none()) : nb::tuple(nb::cast(cotangents));
    all.append(nb::make_tuple(nb::tuple(nb::cast(arguments)), given, with_value));
  }
  return all;
}

Function Derive(const Function& self, const Names& arguments,
                const std::optional<Names>& cotangents, bool with_value) {
  if (cotangents) return Must(self.Vjp(arguments, *cotangents));
  return Must(with_value ? self.ValueAndGrad(arguments) : self.Grad(arguments));
}

void BindReports(nb::module_& module) {
  nb::class_<ResultType>(module, "ResultType")
      .def_prop_ro("dtype", [](const ResultType& self) { return ToString(self.dtype); })
      .def_ro("nested", &ResultType::nested)
      .def_ro("shape", &ResultType::shape)
      .def_ro("lengths_of", &ResultType::lengths_of);
  nb::class_<Explanation>(module, "Explanation", "How a call would run. Print it to see it all.")
      .def_ro("_results", &Explanation::results)
      .def_ro("_drops_members", &Explanation::drops_members)
      .def_ro("launches", &Explanation::launches)
      .def_ro("sweeps", &Explanation::sweeps)
      .def_ro("temporaries", &Explanation::temporaries)
      .def_ro("graph", &Explanation::graph)
      .def_ro("plan", &Explanation::plan)
      .def_ro("loops", &Explanation::loops)
      .def_ro("code", &Explanation::code)
      .def("__repr__", &Explanation::ToString);
  nb::class_<StageProfile>(module, "StageProfile", "One row of a profile.")
      .def_ro("source", &StageProfile::source)
      .def_ro("kind", &StageProfile::kind)
      .def_ro("seconds", &StageProfile::seconds)
      .def_ro("bytes", &StageProfile::bytes)
      .def_ro("flops", &StageProfile::flops);
  nb::class_<ProfileReport>(module, "ProfileReport", "The time of a call. It prints as a table.")
      .def_ro("seconds", &ProfileReport::seconds)
      .def_ro("stages", &ProfileReport::stages)
      .def("__repr__", &ProfileReport::ToString);
}

}  // namespace

void BindFunction(nb::module_& module) {
  BindReports(module);
  nb::enum_<CpuTarget>(module, "CpuTarget")
      .value("host", CpuTarget::kHost)
      .value("avx512", CpuTarget::kAvx512)
      .value("avx2", CpuTarget::kAvx2)
      .value("sse2", CpuTarget::kSse2);
  nb::enum_<Products>(module, "Products")
      .value("float32", Products::kFloat32)
      .value("bfloat16", Products::kBFloat16)
      .value("bfloat16_always", Products::kBFloat16Always);
  module.def("compile", CompileWith);
  nb::class_<Function>(module, "Function", nb::is_weak_referenceable())
      .def_prop_ro("source", &Function::source)
      .def_prop_ro("parameters", &Function::parameters)
      .def_prop_ro("optional_parameters", &Function::optional_parameters)
      .def_prop_ro("options",
                   [](const Function& self) {
                     const auto& [cpu_target, disk_cache, device, products] = self.options();
                     return nb::make_tuple(cpu_target, disk_cache,
                                           device ? std::optional(device->name()) : std::nullopt,
                                           products);
                   })
      .def_prop_ro("bound", BoundArguments)
      .def_prop_ro("derivatives", Derivatives)
      .def("derive", Derive, nb::arg(), nb::arg().none(), nb::arg())
      .def("run", RunFunction)
      .def("run_into", RunFunctionInto)
      .def("bind", WithArguments<&Function::Bind>)
      .def("explain", WithArguments<&Function::Explain>)
      .def("profile", WithArguments<&Function::Profile>);
}

}  // namespace tensorwise::python
