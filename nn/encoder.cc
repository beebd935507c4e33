#include "tensorwise/nn/encoder.h"

#include <map>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fmt/ranges.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/architecture.h"
#include "tensorwise/nn/layout.h"
#include "tensorwise/nn/step.h"

namespace tensorwise::nn {
namespace {

// For each member, the place of the first value that is not from 0 to `count` - 1, or else -1.
constexpr std::string_view kFindOutOfRange =
    "bad = (x < 0) | (x >= count); argmax(bad) if any(bad) else -1";

// Binds `program`, which is the recipe's, to the tensors whose names follow `prefix`.
absl::StatusOr<Step> BindStep(const Function& program, const Recipe& recipe,
                              const Checkpoint& checkpoint, const std::string& prefix = "") {
  std::vector<Tensor> tensors;
  for (const Weight& weight : recipe.weights) {
    TW_ASSIGN_OR_RETURN(Tensor tensor, checkpoint.Load(prefix + weight.tensor, weight.shape));
    if (weight.rows != 0) {
      TW_ASSIGN_OR_RETURN(tensor, tensor.Reshape({weight.rows, tensor.size() / weight.rows}));
    }
    TW_ASSIGN_OR_RETURN(tensor, tensor.To(program.options().device.value_or(Device())));
    tensors.push_back(std::move(tensor));
  }
  std::vector<Argument> arguments;
  arguments.reserve(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    arguments.emplace_back(recipe.weights[i].parameter, tensors[i]);
  }
  TW_ASSIGN_OR_RETURN(Function bound, program.Bind(arguments));
  return Step{recipe.name, std::move(bound)};
}

// `inputs` as members that have `shape` and no ragged axis.
absl::StatusOr<NestedTensor> CheckedPictures(const NestedTensor& inputs, const Shape& shape) {
  const bool audio = shape.size() == 2;
  for (int64_t member = 0; member < inputs.members(); ++member) {
    if (const Shape given = inputs.ShapeOf(member); given != shape) {
      return Invalid("member {} has the shape [{}], but the model takes {} of [{}]", member,
                     fmt::join(given, ", "), audio ? "spectrograms" : "images",
                     fmt::join(shape, ", "));
    }
  }
  if (!IsFloat(inputs.dtype())) {
    return Invalid("the model takes floats, normalised as in its training, not {}",
                   DTypeName(inputs.dtype()));
  }
  TW_ASSIGN_OR_RETURN(Tensor values, UsedValues(inputs));
  return MembersLike(inputs, std::move(values), shape, {});
}

std::string IntegerAt(const Tensor& values, int64_t place) {
  return VisitDType(values.dtype(), [&]<typename T>(T) -> std::string {
    if constexpr (std::is_integral_v<T>) return std::to_string(values.elements<T>()[place]);
    TW_UNREACHABLE();
  });
}

}  // namespace

struct Encoder::State {
  // `ids` as sequences of integers below `count`. `what` is the name of one.
  absl::StatusOr<NestedTensor> CheckedIds(const NestedTensor& ids, std::string_view what,
                                          int64_t count) const;
  absl::Status CheckLengths(const NestedTensor& ids, const EncoderCallOptions& options) const;
  absl::StatusOr<NestedTensor> Run(const NestedTensor& inputs, const EncoderCallOptions& options,
                                   ProfileReport* profile) const;

  Device device;
  // As in Architecture.
  Shape input_shape;
  int64_t vocabulary;
  int64_t token_types;
  int64_t max_tokens;
  bool classifies_tokens;

  Function find_out_of_range;
  std::vector<Step> body;
  // As in Architecture, a head or why there is none.
  std::map<EncoderOutput, absl::StatusOr<Step>> heads;
};

absl::StatusOr<NestedTensor> Encoder::State::CheckedIds(const NestedTensor& ids,
                                                        std::string_view what,
                                                        int64_t count) const {
  if (ids.rank() != 1) {
    return Invalid("a member is a sequence of {}s, with one axis, but these have {}", what,
                   ids.rank());
  }
  // Lists with nothing in them are packed as floats.
  if (!IsInteger(ids.dtype()) && ids.ElementOffset(0) != ids.ElementOffset(ids.members())) {
    return Invalid("{}s must be integers, not {}", what, DTypeName(ids.dtype()));
  }
  TW_ASSIGN_OR_RETURN(NestedTensor sequences, AsSequences(ids));
  TW_ASSIGN_OR_RETURN(const Value found, find_out_of_range({{"x", sequences}, {"count", count}}));
  TW_ASSIGN_OR_RETURN(const Tensor places, found.values().To(Device()));
  for (int64_t member = 0; member < ids.members(); ++member) {
    const int64_t place = places.elements<int64_t>()[member];
    if (place < 0) continue;
    TW_ASSIGN_OR_RETURN(Tensor values, ids.Member(member));
    TW_ASSIGN_OR_RETURN(values, values.To(Device()));
    return Invalid("member {}: the {} at {} is {}, but the model's are from 0 to {}", member, what,
                   place, IntegerAt(values, place), count - 1);
  }
  return sequences;
}

absl::Status Encoder::State::CheckLengths(const NestedTensor& ids,
                                          const EncoderCallOptions& options) const {
  const bool pools = options.output == EncoderOutput::kPooled ||
                     (options.output == EncoderOutput::kLogits && !classifies_tokens);
  const std::optional<NestedTensor>& types = options.token_types;
  if (types && types->members() != ids.members()) {
    return Invalid("the token ids have {} members but the token types have {}", ids.members(),
                   types->members());
  }
  for (int64_t member = 0; member < ids.members(); ++member) {
    const int64_t length = ids.ragged_axes()[0].length(member);
    if (length > max_tokens) {
      return Invalid("member {} has {} tokens, but the model has positions for {}", member, length,
                     max_tokens);
    }
    if (length == 0 && pools) return Invalid("member {} has no tokens to pool", member);
    if (types && types->ShapeOf(member)[0] != length) {
      return Invalid("member {} has {} token ids but {} token types", member, length,
                     types->ShapeOf(member)[0]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<NestedTensor> Encoder::State::Run(const NestedTensor& inputs,
                                                 const EncoderCallOptions& options,
                                                 ProfileReport* profile) const {
  const auto head = heads.find(options.output);
  if (head != heads.end()) TW_RETURN_IF_ERROR(head->second.status());
  if (inputs.device() != device) {
    return Invalid("the inputs are on {} but the model is on {}", inputs.device().name(),
                   device.name());
  }
  std::optional<NestedTensor> types;
  if (options.token_types) {
    if (token_types == 0) return Invalid("the model takes no token types");
    if (options.token_types->device() != device) {
      return Invalid("the token types are on {} but the model is on {}",
                     options.token_types->device().name(), device.name());
    }
    TW_ASSIGN_OR_RETURN(types, CheckedIds(*options.token_types, "token type", token_types));
  }
  const bool text = input_shape.empty();
  TW_ASSIGN_OR_RETURN(NestedTensor x, text ? CheckedIds(inputs, "token id", vocabulary)
                                           : CheckedPictures(inputs, input_shape));
  if (text) TW_RETURN_IF_ERROR(CheckLengths(x, options));

  const auto run = [&](const Step& step) -> absl::Status {
    const bool first = &step == body.data();
    if (!first) {
      TW_ASSIGN_OR_RETURN(x, AsSequences(x));
    }
    const Argument arguments[] = {
        {"x", x}, first && types ? Argument("types", *types) : Argument("types", 0)};
    TW_ASSIGN_OR_RETURN(x, step.Run(arguments, profile));
    return absl::OkStatus();
  };
  for (const Step& step : body) TW_RETURN_IF_ERROR(run(step));
  if (head != heads.end()) TW_RETURN_IF_ERROR(run(*head->second));
  return x;
}

absl::StatusOr<Encoder> Encoder::Load(const std::string& folder, const EncoderOptions& options) {
  TW_RETURN_IF_ERROR(CheckFolder(folder));
  TW_ASSIGN_OR_RETURN(const Architecture model, ReadArchitecture(folder));
  TW_ASSIGN_OR_RETURN(Function find_out_of_range, Compile(kFindOutOfRange, options.compile));
  State state = {options.compile.device.value_or(Device()),
                 model.input_shape,
                 model.vocabulary,
                 model.token_types,
                 model.max_tokens,
                 model.classifies_tokens,
                 std::move(find_out_of_range)};

  const auto build = [&](const Recipe& recipe) -> absl::StatusOr<Step> {
    TW_ASSIGN_OR_RETURN(const Function program, Compile(recipe.source, options.compile));
    return BindStep(program, recipe, model.checkpoint);
  };
  const auto append = [&](absl::StatusOr<Step> step) -> absl::Status {
    if (step.ok()) state.body.push_back(*step);
    return step.status();
  };
  for (const Recipe& recipe : model.embedding) TW_RETURN_IF_ERROR(append(build(recipe)));
  TW_ASSIGN_OR_RETURN(const Function layer, Compile(model.layer.source, options.compile));
  for (int64_t i = 0; i < model.layers; ++i) {
    const std::string prefix = fmt::format("{}{}.", model.layer_prefix, i);
    TW_RETURN_IF_ERROR(append(BindStep(layer, model.layer, model.checkpoint, prefix)));
  }
  for (const Recipe& recipe : model.ending) TW_RETURN_IF_ERROR(append(build(recipe)));
  // A head that is broken fails now, and one that is absent when it is asked for.
  for (const auto& [output, recipe] : {std::pair(EncoderOutput::kPooled, model.pooled),
                                       std::pair(EncoderOutput::kLogits, model.logits)}) {
    const auto& head = state.heads[output] = recipe.ok() ? build(*recipe) : recipe.status();
    if (recipe.ok()) TW_RETURN_IF_ERROR(head.status());
  }
  return Encoder(std::make_shared<State>(std::move(state)));
}

absl::StatusOr<NestedTensor> Encoder::operator()(const NestedTensor& inputs,
                                                 const EncoderCallOptions& options) const {
  return state_->Run(inputs, options, nullptr);
}

absl::StatusOr<ProfileReport> Encoder::Profile(const NestedTensor& inputs,
                                               const EncoderCallOptions& options) const {
  ProfileReport report;
  TW_RETURN_IF_ERROR(state_->Run(inputs, options, &report).status());
  return report;
}

Device Encoder::device() const { return state_->device; }

int64_t Encoder::max_tokens() const { return state_->max_tokens; }

}  // namespace tensorwise::nn
