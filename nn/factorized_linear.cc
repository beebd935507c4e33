#include "tensorwise/nn/factorized_linear.h"

#include <string>
#include <vector>

#include "fmt/ranges.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/factorization.h"
#include "tensorwise/nn/layout.h"

namespace tensorwise::nn {
namespace {

// What a step costs besides its arithmetic, in multiply-adds of a row (tucker/small).
constexpr double kStepCost = 1024;

LinearForm CheaperForm(const Factorization& matrix) {
  const double dense = static_cast<double>(matrix.in * matrix.out) + kStepCost;
  return matrix.multiply_adds + matrix.steps * kStepCost < dense ? LinearForm::kFactorized
                                                                 : LinearForm::kDense;
}

// `source`, bound to `tensors` under the names `prefix` and 0, 1 and so on.
absl::StatusOr<Function> BindNumbered(const std::string& source, char prefix,
                                      const std::vector<Tensor>& tensors,
                                      const CompileOptions& options) {
  std::vector<std::string> names(tensors.size());
  std::vector<Argument> arguments;
  for (size_t i = 0; i < tensors.size(); ++i) {
    names[i] = fmt::format("{}{}", prefix, i);
    arguments.emplace_back(names[i], tensors[i]);
  }
  TW_ASSIGN_OR_RETURN(const Function program, Compile(source, options));
  return program.Bind(arguments);
}

}  // namespace

struct FactorizedLinear::State {
  static absl::StatusOr<FactorizedLinear> Make(absl::StatusOr<Factorization> matrix,
                                               const std::optional<Tensor>& bias,
                                               const FactorizedLinearOptions& options);
  // All the rows of `x`, as one member.
  absl::StatusOr<NestedTensor> Rows(const Value& x) const;

  Function function;
  LinearForm form;
  Device device;
  int64_t in;
  int64_t out;
};

absl::StatusOr<FactorizedLinear> FactorizedLinear::State::Make(
    absl::StatusOr<Factorization> matrix, const std::optional<Tensor>& bias,
    const FactorizedLinearOptions& options) {
  TW_RETURN_IF_ERROR(matrix.status());
  if (bias && (bias->shape() != Shape{matrix->out} || !IsFloat(bias->dtype()))) {
    return Invalid("the bias must be {} floats, not {}[{}]", matrix->out, DTypeName(bias->dtype()),
                   fmt::join(bias->shape(), ", "));
  }
  const Device device = options.compile.device.value_or(matrix->factors[0].device());
  for (Tensor& factor : matrix->factors) {
    TW_ASSIGN_OR_RETURN(factor, factor.To(device));
  }

  const LinearForm form = options.form.value_or(CheaperForm(*matrix));
  const bool dense = form == LinearForm::kDense;
  // No option that trades precision for speed applies to what is done once.
  const CompileOptions exact = {options.compile.cpu_target, options.compile.disk_cache, device};
  TW_ASSIGN_OR_RETURN(const Function once, BindNumbered(dense ? matrix->rebuild : matrix->prepare,
                                                        'f', matrix->factors, exact));
  TW_ASSIGN_OR_RETURN(const std::vector<Value> prepared, once.Run({}));
  std::vector<Tensor> weights;
  weights.reserve(prepared.size() + 1);
  for (const Value& weight : prepared) weights.push_back(weight.tensor());

  std::string source = dense ? "y = x @ w0.T\ny" : "y = x\n" + matrix->apply + "y";
  if (bias) {
    source += fmt::format(" + w{}.reshape(y.shape[1:])", weights.size());
    TW_ASSIGN_OR_RETURN(Tensor moved, bias->To(device));
    weights.push_back(std::move(moved));
  }
  TW_ASSIGN_OR_RETURN(Function function, BindNumbered(source, 'w', weights, options.compile));
  return FactorizedLinear(
      std::make_shared<State>(State{std::move(function), form, device, matrix->in, matrix->out}));
}

absl::StatusOr<NestedTensor> FactorizedLinear::State::Rows(const Value& x) const {
  if (x.device() != device) {
    return Invalid("x is on {} but the layer is on {}", x.device().name(), device.name());
  }
  TW_RETURN_IF_ERROR(CheckFeatures(x, in));
  TW_ASSIGN_OR_RETURN(Tensor values, x.is_nested() ? UsedValues(x.nested()) : x.tensor());
  // Making an axis is a good part of a small call (tucker/small).
  thread_local std::optional<RaggedAxis> rows;
  if (!rows || rows->total() != values.size() / in) {
    TW_ASSIGN_OR_RETURN(rows, RaggedAxis::FromOffsets({0, values.size() / in}));
  }
  return NestedTensor::Create(std::move(values), 1, {kRagged, in}, {*rows});
}

absl::StatusOr<FactorizedLinear> FactorizedLinear::FromTucker(
    const Tensor& core, absl::Span<const Tensor> factors, int output_modes,
    const std::optional<Tensor>& bias, const FactorizedLinearOptions& options) {
  return State::Make(Tucker(core, factors, output_modes), bias, options);
}

absl::StatusOr<FactorizedLinear> FactorizedLinear::FromCp(const Tensor& weights,
                                                          absl::Span<const Tensor> factors,
                                                          int output_modes,
                                                          const std::optional<Tensor>& bias,
                                                          const FactorizedLinearOptions& options) {
  return State::Make(Cp(weights, factors, output_modes), bias, options);
}

absl::StatusOr<FactorizedLinear> FactorizedLinear::FromTensorTrain(
    absl::Span<const Tensor> cores, const std::optional<Tensor>& bias,
    const FactorizedLinearOptions& options) {
  return State::Make(TensorTrain(cores), bias, options);
}

absl::StatusOr<Value> FactorizedLinear::operator()(const Value& x) const {
  TW_ASSIGN_OR_RETURN(const NestedTensor rows, state_->Rows(x));
  TW_ASSIGN_OR_RETURN(const Value y, state_->function({{"x", rows}}));
  return WithFeatures(x, y.values(), state_->out);
}

absl::StatusOr<ProfileReport> FactorizedLinear::Profile(const Value& x) const {
  TW_ASSIGN_OR_RETURN(const NestedTensor rows, state_->Rows(x));
  return state_->function.Profile({{"x", rows}});
}

LinearForm FactorizedLinear::form() const { return state_->form; }

Device FactorizedLinear::device() const { return state_->device; }

int64_t FactorizedLinear::in_features() const { return state_->in; }

int64_t FactorizedLinear::out_features() const { return state_->out; }

}  // namespace tensorwise::nn
