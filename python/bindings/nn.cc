// The models and layers of `_core`. Options come as those of a `_core.Function`.

#include "nanobind/stl/array.h"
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

using Sides = std::array<int64_t, 2>;
// The scale, the bias and the slopes of PReLU.
using Endings = std::array<std::optional<Tensor>, 3>;

template <typename Layer>
nb::class_<Layer> BindLowBit(nb::module_& module, const char* name) {
  return nb::class_<Layer>(module, name)
      .def_prop_ro("device", [](const Layer& self) { return self.device().name(); })
      .def("run",
           [](const Layer& self, nb::handle object, nb::handle thresholds) {
             const Value x = ValueOf(object);
             const Value t = ValueOf(thresholds);
             return ToPython(Unlocked([&] { return self(x, t); }));
           })
      .def("profile", [](const Layer& self, nb::handle object, nb::handle thresholds) {
        const Value x = ValueOf(object);
        const Value t = ValueOf(thresholds);
        return Unlocked([&] { return self.Profile(x, t); });
      });
}

void BindLowBitLayers(nb::module_& module) {
  nb::enum_<nn::LowBitMode>(module, "LowBitMode")
      .value("tnn", nn::LowBitMode::kTnn)
      .value("tbn", nn::LowBitMode::kTbn)
      .value("btn", nn::LowBitMode::kBtn)
      .value("bnn", nn::LowBitMode::kBnn);
  nb::enum_<nn::ImageLayout>(module, "ImageLayout")
      .value("nchw", nn::ImageLayout::kNchw)
      .value("nhwc", nn::ImageLayout::kNhwc);
  BindLowBit<nn::LowBitConv2d>(module, "LowBitConv2d")
      .def_static("create", [](const Tensor& weights, const Tensor& thresholds, nn::LowBitMode mode,
                               const Endings& endings, const Function& like, Sides stride,
                               Sides padding, nn::ImageLayout layout) {
        return Unlocked([&] {
          return nn::LowBitConv2d::Create(
              weights, thresholds, mode,
              {stride, padding, layout, endings[0], endings[1], endings[2], like.options()});
        });
      });
  BindLowBit<nn::LowBitLinear>(module, "LowBitLinear")
      .def_static("create", [](const Tensor& weights, const Tensor& thresholds, nn::LowBitMode mode,
                               const Endings& endings, const Function& like) {
        return Unlocked([&] {
          return nn::LowBitLinear::Create(weights, thresholds, mode,
                                          {endings[0], endings[1], endings[2], like.options()});
        });
      });
}

void BindResNet(nb::module_& module) {
  using nn::ResNet;
  nb::class_<ResNet>(module, "ResNet")
      .def_static(
          "load",
          [](const nb::bytes& encoded, std::optional<nn::LowBitMode> mode, nn::ImageLayout layout,
             const Function& like) {
            const std::string folder(encoded.c_str(), encoded.size());
            return Unlocked([&] { return ResNet::Load(folder, {mode, layout, like.options()}); });
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def_prop_ro("device", [](const ResNet& self) { return self.device().name(); })
      .def_prop_ro("blocks", &ResNet::blocks)
      .def("run",
           [](const ResNet& self, nb::handle object) {
             const Value x = ValueOf(object);
             return ToPython(Unlocked([&] { return self(x); }));
           })
      .def("block",
           [](const ResNet& self, int index, nb::handle object) {
             const Value x = ValueOf(object);
             return ToPython(Unlocked([&] { return self.Block(index, x); }));
           })
      .def("profile", [](const ResNet& self, nb::handle object) {
        const Value x = ValueOf(object);
        return Unlocked([&] { return self.Profile(x); });
      });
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
                    return Unlocked([&] { return Encoder::Load(folder, {like.options()}); });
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

  BindLowBitLayers(module);
  BindResNet(module);
}

}  // namespace tensorwise::python
