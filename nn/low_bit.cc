#include "tensorwise/nn/low_bit.h"

#include <string>
#include <string_view>
#include <vector>

#include "fmt/ranges.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/images.h"
#include "tensorwise/nn/layout.h"

namespace tensorwise::nn {
namespace {

struct LowBitCall {
  std::array<Argument, 2> arguments() const { return {{{"x", x}, {"t", t}}}; }

  NestedTensor x;
  Value t;
};

// A program of `x` and its thresholds `t`, bound to the weights.
struct LowBitProduct {
  // `sums` is a statement that makes `y`, with the outputs last, of the quantised `a` and `b`.
  // `result` is an expression of `y`.
  static absl::StatusOr<LowBitProduct> Make(const Tensor& weights, const Tensor& thresholds,
                                            LowBitMode mode, const LowBitLinearOptions& options,
                                            std::string_view sums, std::string_view result);

  // `x` must be on the device.
  absl::StatusOr<LowBitCall> Prepare(const NestedTensor& x, const Value& thresholds) const;

  Function function;
  Device device;
  int64_t in;
  int64_t out;
};

// `values` on `device`, as [count] or as a scalar.
absl::StatusOr<Tensor> OneForEach(std::string_view name, const Tensor& values, int64_t count,
                                  std::string_view what, Device device) {
  const bool each = values.shape() == Shape{count};
  if (!each && (values.size() != 1 || values.rank() > 1)) {
    return Invalid("{} must have a value for each of the {} {}, or one for all, not the shape {}",
                   name, count, what, MemberShapeText(values.shape()));
  }
  TW_ASSIGN_OR_RETURN(const Tensor moved, values.To(device));
  return each ? moved : moved.Reshape({});
}

absl::StatusOr<LowBitProduct> LowBitProduct::Make(const Tensor& weights, const Tensor& thresholds,
                                                  LowBitMode mode,
                                                  const LowBitLinearOptions& options,
                                                  std::string_view sums, std::string_view result) {
  if (weights.size() == 0) {
    return Invalid("the weights are empty, with the shape {}", MemberShapeText(weights.shape()));
  }
  const Device device = options.compile.device.value_or(weights.device());
  const int64_t out = weights.shape()[0];
  const char* outputs = weights.rank() == 2 ? "rows of the weights" : "filters";
  TW_ASSIGN_OR_RETURN(const Tensor w, weights.To(device));
  TW_ASSIGN_OR_RETURN(Tensor u, OneForEach("the thresholds", thresholds, out, outputs, device));
  Shape column(w.rank(), 1);
  column[0] = u.size();
  TW_ASSIGN_OR_RETURN(u, u.Reshape(column));

  const Quantisers quantisers = QuantisersOf(mode);
  std::string source =
      fmt::format("a = {}(float32(x), float32(t))\nb = {}(float32(w), float32(u))\n{}\n",
                  quantisers.activations, quantisers.weights, sums);
  struct Ending {
    const char* name;
    const char* statement;
    std::optional<Tensor> values;
  } endings[] = {{"scale", "y = y * float32(scale)\n", options.scale},
                 {"bias", "y = y + float32(bias)\n", options.bias},
                 {"prelu", "y = where(y < 0, y * float32(prelu), y)\n", options.prelu}};
  std::vector<Argument> arguments = {{"w", w}, {"u", u}};
  for (auto& [name, statement, values] : endings) {
    if (!values) continue;
    TW_ASSIGN_OR_RETURN(*values, OneForEach(name, *values, out, outputs, device));
    arguments.emplace_back(name, *values);
    source += statement;
  }
  TW_ASSIGN_OR_RETURN(const Function program, Compile(source.append(result), options.compile));
  TW_ASSIGN_OR_RETURN(Function bound, program.Bind(arguments));
  return LowBitProduct{std::move(bound), device, w.shape()[1], out};
}

absl::StatusOr<LowBitCall> LowBitProduct::Prepare(const NestedTensor& x,
                                                  const Value& thresholds) const {
  if (x.device() != device) {
    return Invalid("x is on {} but the layer is on {}", x.device().name(), device.name());
  }
  if (thresholds.is_nested() && thresholds.nested().rank() != 0) {
    return Invalid("a member of the thresholds must be a scalar, not of the shape {}",
                   MemberShapeText(thresholds.nested().member_shape()));
  }
  TW_ASSIGN_OR_RETURN(
      Tensor t, OneForEach("the thresholds", thresholds.values(), x.members(), "inputs", device));
  if (t.rank() == 0) return LowBitCall{x, std::move(t)};
  TW_ASSIGN_OR_RETURN(NestedTensor each, MembersLike(x, std::move(t), {}, {}));
  return LowBitCall{x, std::move(each)};
}

// Each member of `x` as [rows, features].
absl::StatusOr<NestedTensor> AsRows(const Value& x, int64_t features) {
  if (!x.is_nested() && x.tensor().rank() < 2) {
    return Invalid("x must have the axes [batch, ..., features], not the shape {}",
                   MemberShapeText(x.tensor().shape()));
  }
  TW_RETURN_IF_ERROR(CheckFeatures(x, features));
  TW_ASSIGN_OR_RETURN(NestedTensor members, AsMembers(x));
  if (members.member_shape() == Shape{kRagged, features}) return members;
  std::vector<int64_t> offsets = {0};
  for (int64_t member = 1; member <= members.members(); ++member) {
    offsets.push_back((members.ElementOffset(member) - members.ElementOffset(0)) / features);
  }
  TW_ASSIGN_OR_RETURN(RaggedAxis rows, RaggedAxis::FromOffsets(offsets));
  TW_ASSIGN_OR_RETURN(Tensor values, UsedValues(members));
  return MembersLike(members, std::move(values), {kRagged, features}, {std::move(rows)});
}

}  // namespace

struct LowBitConv2d::State {
  absl::StatusOr<LowBitCall> Prepare(const Value& x, const Value& thresholds) const {
    TW_ASSIGN_OR_RETURN(const NestedTensor images, AsImages(x, layout, product.in));
    return product.Prepare(images, thresholds);
  }

  LowBitProduct product;
  ImageLayout layout;
};

absl::StatusOr<LowBitConv2d> LowBitConv2d::Create(const Tensor& weights, const Tensor& thresholds,
                                                  LowBitMode mode,
                                                  const LowBitConv2dOptions& options) {
  if (weights.rank() != 4) {
    return Invalid(
        "the weights must have the axes [filters, channels, height, width], not the shape {}",
        MemberShapeText(weights.shape()));
  }
  for (const int side : {0, 1}) {
    if (options.stride[side] >= 1 && options.padding[side] >= 0) continue;
    return Invalid("a stride must be 1 or more and a padding 0 or more, not {} and {}",
                   options.stride[side], options.padding[side]);
  }
  const bool last = options.layout == ImageLayout::kNhwc;
  const std::string sums = fmt::format(
      "y = transpose(conv2d({}, b, ({}), ({})), (1, 2, 0))", last ? "transpose(a, (2, 0, 1))" : "a",
      fmt::join(options.stride, ", "), fmt::join(options.padding, ", "));
  TW_ASSIGN_OR_RETURN(
      LowBitProduct product,
      LowBitProduct::Make(weights, thresholds, mode,
                          {options.scale, options.bias, options.prelu, options.compile}, sums,
                          last ? "y" : "transpose(y, (2, 0, 1))"));
  return LowBitConv2d(std::make_shared<State>(State{std::move(product), options.layout}));
}

absl::StatusOr<Value> LowBitConv2d::operator()(const Value& x, const Value& thresholds) const {
  TW_ASSIGN_OR_RETURN(const LowBitCall call, state_->Prepare(x, thresholds));
  TW_ASSIGN_OR_RETURN(const Value y, state_->product.function(call.arguments()));
  return BatchedLike(x, y.nested());
}

absl::StatusOr<ProfileReport> LowBitConv2d::Profile(const Value& x, const Value& thresholds) const {
  TW_ASSIGN_OR_RETURN(const LowBitCall call, state_->Prepare(x, thresholds));
  return state_->product.function.Profile(call.arguments());
}

Device LowBitConv2d::device() const { return state_->product.device; }

struct LowBitLinear::State {
  absl::StatusOr<LowBitCall> Prepare(const Value& x, const Value& thresholds) const {
    TW_ASSIGN_OR_RETURN(const NestedTensor rows, AsRows(x, product.in));
    TW_ASSIGN_OR_RETURN(LowBitCall call, product.Prepare(rows, thresholds));
    if ((x.is_nested() ? x.nested().rank() : x.tensor().rank() - 1) > 1) return call;
    // A tile spans only one member's rows, so inputs of one row each become one member.
    TW_ASSIGN_OR_RETURN(const RaggedAxis all, UniformAxis(1, rows.members()));
    TW_ASSIGN_OR_RETURN(call.x,
                        NestedTensor::Create(rows.values(), 1, {kRagged, product.in}, {all}));
    if (call.t.is_nested()) {
      TW_ASSIGN_OR_RETURN(call.t, NestedTensor::Create(call.t.values(), 1, {kRagged, 1}, {all}));
    }
    return call;
  }

  LowBitProduct product;
};

absl::StatusOr<LowBitLinear> LowBitLinear::Create(const Tensor& weights, const Tensor& thresholds,
                                                  LowBitMode mode,
                                                  const LowBitLinearOptions& options) {
  if (weights.rank() != 2) {
    return Invalid("the weights must have the axes [out, in], not the shape {}",
                   MemberShapeText(weights.shape()));
  }
  TW_ASSIGN_OR_RETURN(LowBitProduct product,
                      LowBitProduct::Make(weights, thresholds, mode, options, "y = a @ b.T", "y"));
  return LowBitLinear(std::make_shared<State>(State{std::move(product)}));
}

absl::StatusOr<Value> LowBitLinear::operator()(const Value& x, const Value& thresholds) const {
  TW_ASSIGN_OR_RETURN(const LowBitCall call, state_->Prepare(x, thresholds));
  TW_ASSIGN_OR_RETURN(const Value y, state_->product.function(call.arguments()));
  return WithFeatures(x, y.values(), state_->product.out);
}

absl::StatusOr<ProfileReport> LowBitLinear::Profile(const Value& x, const Value& thresholds) const {
  TW_ASSIGN_OR_RETURN(const LowBitCall call, state_->Prepare(x, thresholds));
  return state_->product.function.Profile(call.arguments());
}

Device LowBitLinear::device() const { return state_->product.device; }

}  // namespace tensorwise::nn
