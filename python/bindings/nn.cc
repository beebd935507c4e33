// `_core.Encoder` and `_core.FactorizedLinear`. Options come as those of a `_core.Function`.

#include "tensorwise/python/bindings/common.h"

namespace tensorwise::python {
namespace {

using nn::Encoder;
using nn::FactorizedLinear;

template <auto kMethod>
auto CallEncoder(const Encoder& self, const NestedTensor& inputs, nn::EncoderOutput output,
                 const std::optional<NestedTensor>& token_types) {
  return Unlocked([&] { return (self.*kMethod)(inputs, {output, token_types}); });
}

template <auto kFrom>
FactorizedLinear FromModes(const Tensor& first, const std::vector<Tensor>& factors,
                           int output_modes, const std::optional<Tensor>& bias,
                           std::optional<nn::LinearForm> form, const Function& like) {
  return Unlocked(
      [&] { return kFrom(first, factors, output_modes, bias, {form, like.options()}); });
}

FactorizedLinear FromTrain(const std::vector<Tensor>& cores, const std::optional<Tensor>& bias,
                           std::optional<nn::LinearForm> form, const Function& like) {
  return Unlocked(
      [&] { return FactorizedLinear::FromTensorTrain(cores, bias, {form, like.options()}); });
}

// None if `object` needs converting.
nb::object CallLayer(const FactorizedLinear& self, nb::handle object) {
  const bool core = nb::isinstance<NestedTensor>(object) || nb::isinstance<Tensor>(object);
  const std::optional<Value> x = core ? ValueOf(object) : std::optional<Value>(BorrowNumpy(object));
  if (!x) return nb::none();
  return ToPython(Unlocked([&] { return self(*x); }));
}

}  // namespace

void BindNn(nb::module_& module) {
  const auto given = nb::arg();
  const auto optional = nb::arg().none();
  nb::enum_<nn::EncoderOutput>(module, "EncoderOutput")
      .value("tokens", nn::EncoderOutput::kTokens)
      .value("pooled", nn::EncoderOutput::kPooled)
      .value("logits", nn::EncoderOutput::kLogits);
  nb::class_<Encoder>(module, "Encoder")
      .def_static("load",
                  [](const nb::bytes& encoded, const Function& like) {
                    const std::string folder(encoded.c_str(), encoded.size());
                    return Unlocked([&] { return Encoder::Load(folder, like.options()); });
                  })
      .def_prop_ro("device", [](const Encoder& self) { return self.device().name(); })
      .def_prop_ro("max_tokens", &Encoder::max_tokens)
      .def("run", CallEncoder<&Encoder::operator()>, given, given, optional)
      .def("profile", CallEncoder<&Encoder::Profile>, given, given, optional);

  nb::enum_<nn::LinearForm>(module, "LinearForm")
      .value("factorized", nn::LinearForm::kFactorized)
      .value("dense", nn::LinearForm::kDense);
  nb::class_<FactorizedLinear>(module, "FactorizedLinear")
      .def_static("from_tucker", FromModes<FactorizedLinear::FromTucker>, given, given, given,
                  optional, optional, given)
      .def_static("from_cp", FromModes<FactorizedLinear::FromCp>, given, given, given, optional,
                  optional, given)
      .def_static("from_tensor_train", FromTrain, given, optional, optional, given)
      .def_prop_ro("form", &FactorizedLinear::form)
      .def_prop_ro("device", [](const FactorizedLinear& self) { return self.device().name(); })
      .def_prop_ro("in_features", &FactorizedLinear::in_features)
      .def_prop_ro("out_features", &FactorizedLinear::out_features)
      .def("run", CallLayer, optional)
      .def("profile", [](const FactorizedLinear& self, nb::handle object) {
        const Value x = ValueOf(object);
        return Unlocked([&] { return self.Profile(x); });
      });
}

}  // namespace tensorwise::python
