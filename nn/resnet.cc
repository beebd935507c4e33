#include "tensorwise/nn/resnet.h"

#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "tensorwise/jit/function.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/checkpoint.h"
#include "tensorwise/nn/config.h"
#include "tensorwise/nn/images.h"
#include "tensorwise/nn/layout.h"
#include "tensorwise/nn/step.h"

namespace tensorwise::nn {
namespace {

constexpr int kResNetStages = 4;
// By architecture, the blocks in each stage.
constexpr std::pair<std::string_view, int> kResNetDepths[] = {{"resnet18", 2}};
constexpr std::pair<std::string_view, bool> kResNetPoolings[] = {{"avg", true}};

// Activations have their channels last. Of a whole filter or image, a `_levels` function gives the
// quantised values and their scale.
constexpr std::string_view kResNetPrelude = R"(
first = lambda v: transpose(v, (2, 0, 1))
last = lambda v: transpose(v, (1, 2, 0))
conv = lambda v, w, stride, padding: last(conv2d(first(v), w, stride, padding))
above = lambda v, t: sum(where(v > t, v, 0)) / maximum(sum(astype(v > t, v.dtype)), 1)
ternary_at = lambda v, t: (ternary(v, t), above(abs(v), t))
ternary_levels = lambda v, _: ternary_at(v, 0.7 * mean(abs(v)))
binary_levels = lambda v, share: (binary(v, share * mean(abs(v))), mean(abs(v)))
)";

// A member is a filter. These give its weights, its bias and, if it is quantised, its scale.
constexpr std::string_view kBatchNorm = R"(
gain = float64(weight) / sqrt(float64(running_var) + 1e-5)
shift = float32(bias - running_mean * gain)
)";
constexpr std::string_view kFoldFloats = "float32(w * gain), shift";
constexpr std::string_view kFoldLevels =
    "q, scale = {}_levels(float64(w), 0); int8(q), shift, float32(scale * gain)";

struct ResidualBlock {
  Step step;
  int64_t channels;
};

// Makes the steps, one after another.
class ResNetReader {
 public:
  ResNetReader(const Checkpoint& checkpoint, const ResNetOptions& options)
      : checkpoint_(checkpoint),
        options_(options),
        device_(options.compile.device.value_or(Device())) {}

  absl::StatusOr<Step> Stem(int64_t channels) {
    TW_ASSIGN_OR_RETURN(width_, checkpoint_.Extent("conv1.weight", 0));
    TW_RETURN_IF_ERROR(Fold("1", "conv1", "bn1", {width_, channels, 7, 7}, {}));
    return Finish("stem", fmt::format("v = float32(x)\ny = last(conv2d({}, w1, 2, 3))\n"
                                      "relu(last(max_pool2d(first(y), 3, 2, 1)) + b1)",
                                      options_.layout == ImageLayout::kNhwc ? "first(v)" : "v"));
  }

  absl::StatusOr<ResidualBlock> Block(const std::string& name, int stride) {
    const int64_t in = width_;
    TW_ASSIGN_OR_RETURN(width_, checkpoint_.Extent(name + ".conv1.weight", 0));
    const auto fold = [&](const char* suffix, const char* conv, const char* norm, int64_t channels,
                          int64_t side) {
      return Fold(suffix, name + conv, name + norm, {width_, channels, side, side}, options_.mode);
    };
    TW_RETURN_IF_ERROR(fold("1", ".conv1", ".bn1", in, 3));
    TW_RETURN_IF_ERROR(fold("2", ".conv2", ".bn2", width_, 3));
    const bool projects = stride != 1 || in != width_;
    if (projects) TW_RETURN_IF_ERROR(fold("3", ".downsample.0", ".downsample.1", in, 1));
    const std::string source =
        fmt::format("v = float32(x)\n{}y = relu({})\n{}relu({} + ({}))", Quantise("v"),
                    Convolve("v", 1, stride, 1), Quantise("y"), Convolve("y", 2, 1, 1),
                    projects ? Convolve("v", 3, stride, 0) : "v");
    TW_ASSIGN_OR_RETURN(Step step, Finish(name, source));
    return ResidualBlock{std::move(step), in};
  }

  absl::StatusOr<Step> Head() {
    TW_ASSIGN_OR_RETURN(const int64_t classes, checkpoint_.Extent("fc.weight", 0));
    TW_ASSIGN_OR_RETURN(Tensor weight, Load("fc.weight", {classes, width_}));
    TW_ASSIGN_OR_RETURN(Tensor bias, Load("fc.bias", {classes}));
    weights_ = {{"w", std::move(weight)}, {"b", std::move(bias)}};
    return Finish("head", "mean(x, (0, 1)) @ w.T + b");
  }

 private:
  absl::StatusOr<Tensor> Load(const std::string& name, const Shape& shape) const {
    TW_ASSIGN_OR_RETURN(const Tensor tensor, checkpoint_.Load(name, shape));
    return tensor.To(device_);
  }

  // A statement for Convolve to follow. After a ReLU, a binary threshold of 0 would give only ones.
  std::string Quantise(std::string_view input) const {
    if (!options_.mode) return "";
    return fmt::format("{0}_levels, {0}_scale = {1}_levels({0}, 1)\n", input,
                       QuantisersOf(*options_.mode).activations);
  }

  std::string Convolve(std::string_view input, int suffix, int stride, int padding) const {
    if (!options_.mode) {
      return fmt::format("conv({0}, w{1}, {2}, {3}) + b{1}", input, suffix, stride, padding);
    }
    return fmt::format(
        "conv({0}_levels, {4}(float32(w{1}), 0), {2}, {3}) * ({0}_scale * s{1}) + b{1}", input,
        suffix, stride, padding, QuantisersOf(*options_.mode).weights);
  }

  // Adds a convolution with its batch norm to the weights, as w, b and s before `suffix`.
  absl::Status Fold(const std::string& suffix, const std::string& conv, const std::string& norm,
                    const Shape& shape, std::optional<LowBitMode> mode) {
    TW_ASSIGN_OR_RETURN(Tensor w, Load(conv + ".weight", shape));
    // With filters of ragged length, all convolutions share their machine code.
    TW_ASSIGN_OR_RETURN(RaggedAxis axis, UniformAxis(shape[0], w.size() / shape[0]));
    std::map<std::string, NestedTensor> given;
    TW_ASSIGN_OR_RETURN(NestedTensor filters,
                        NestedTensor::Create(std::move(w), shape[0], {kRagged}, {std::move(axis)}));
    given.emplace("w", std::move(filters));
    for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
      TW_ASSIGN_OR_RETURN(Tensor values, Load(norm + "." + name, {shape[0]}));
      TW_ASSIGN_OR_RETURN(NestedTensor scalars, NestedTensor::FromStacked(std::move(values)));
      given.emplace(name, std::move(scalars));
    }
    const std::string ending =
        mode ? fmt::format(kFoldLevels, QuantisersOf(*mode).weights) : std::string(kFoldFloats);
    TW_ASSIGN_OR_RETURN(const Function fold, Program(std::string(kBatchNorm) + ending));
    TW_ASSIGN_OR_RETURN(const std::vector<Value> folded, fold.Run(ArgumentsOf(given)));
    TW_ASSIGN_OR_RETURN(Tensor kernel, folded[0].values().Reshape(shape));
    weights_.emplace("w" + suffix, std::move(kernel));
    weights_.emplace("b" + suffix, folded[1].values());
    if (mode) weights_.emplace("s" + suffix, folded[2].values());
    return absl::OkStatus();
  }

  // Binds `source` to the weights, which it takes.
  absl::StatusOr<Step> Finish(const std::string& name, const std::string& source) {
    TW_ASSIGN_OR_RETURN(const Function program, Program(source));
    TW_ASSIGN_OR_RETURN(Function bound, program.Bind(ArgumentsOf(weights_)));
    weights_.clear();
    return Step{name, std::move(bound)};
  }

  absl::StatusOr<Function> Program(const std::string& source) {
    const auto [found, added] = programs_.try_emplace(source);
    if (added) found->second = Compile(std::string(kResNetPrelude) + source, options_.compile);
    return found->second;
  }

  template <typename T>
  static std::vector<Argument> ArgumentsOf(const std::map<std::string, T>& values) {
    std::vector<Argument> arguments;
    arguments.reserve(values.size());
    for (const auto& [name, value] : values) arguments.emplace_back(name, value);
    return arguments;
  }

  const Checkpoint& checkpoint_;
  const ResNetOptions& options_;
  Device device_;
  // The channels that the latest step gives.
  int64_t width_ = 0;
  std::map<std::string, Tensor> weights_;
  std::map<std::string, absl::StatusOr<Function>> programs_;
};

}  // namespace

struct ResNet::State {
  absl::StatusOr<NestedTensor> CheckedImages(const Value& x, ImageLayout order, int64_t in) const {
    if (x.device() != device) {
      return Invalid("the images are on {} but the model is on {}", x.device().name(),
                     device.name());
    }
    if (!IsFloat(x.dtype())) {
      return Invalid("the model takes floats, normalised as in its training, not {}",
                     DTypeName(x.dtype()));
    }
    return AsImages(x, order, in);
  }

  absl::StatusOr<Value> Run(const Value& images, ProfileReport* profile) const {
    TW_ASSIGN_OR_RETURN(NestedTensor x, CheckedImages(images, layout, channels));
    TW_ASSIGN_OR_RETURN(x, stem.Run({{"x", x}}, profile));
    for (const ResidualBlock& block : blocks) {
      TW_ASSIGN_OR_RETURN(x, block.step.Run({{"x", x}}, profile));
    }
    TW_ASSIGN_OR_RETURN(x, head.Run({{"x", x}}, profile));
    return BatchedLike(images, x);
  }

  Device device;
  ImageLayout layout;
  int64_t channels;
  Step stem;
  std::vector<ResidualBlock> blocks;
  Step head;
};

absl::StatusOr<ResNet> ResNet::Load(const std::string& folder, const ResNetOptions& options) {
  TW_RETURN_IF_ERROR(CheckFolder(folder));
  TW_ASSIGN_OR_RETURN(Config config, Config::Read(std::filesystem::path(folder) / "config.json"));
  const int depth = config.Choose("architecture", config.Text("architecture"), kResNetDepths);
  config.Choose("global_pool", config.Text("global_pool", "avg"), kResNetPoolings);
  if (config.Has("model_args")) config.Refuse("model_args", "is not supported");
  TW_RETURN_IF_ERROR(config.status());
  TW_ASSIGN_OR_RETURN(const Checkpoint checkpoint, Checkpoint::Open(folder, ""));

  ResNetReader reader(checkpoint, options);
  TW_ASSIGN_OR_RETURN(const int64_t channels, checkpoint.Extent("conv1.weight", 1));
  TW_ASSIGN_OR_RETURN(Step stem, reader.Stem(channels));
  std::vector<ResidualBlock> blocks;
  for (int stage = 1; stage <= kResNetStages; ++stage) {
    for (int i = 0; i < depth; ++i) {
      TW_ASSIGN_OR_RETURN(ResidualBlock block, reader.Block(fmt::format("layer{}.{}", stage, i),
                                                            stage > 1 && i == 0 ? 2 : 1));
      blocks.push_back(std::move(block));
    }
  }
  TW_ASSIGN_OR_RETURN(Step head, reader.Head());
  return ResNet(std::make_shared<State>(State{options.compile.device.value_or(Device()),
                                              options.layout, channels, std::move(stem),
                                              std::move(blocks), std::move(head)}));
}

absl::StatusOr<Value> ResNet::operator()(const Value& images) const {
  return state_->Run(images, nullptr);
}

absl::StatusOr<ProfileReport> ResNet::Profile(const Value& images) const {
  ProfileReport report;
  TW_RETURN_IF_ERROR(state_->Run(images, &report).status());
  return report;
}

absl::StatusOr<Value> ResNet::Block(int index, const Value& x) const {
  if (index < 0 || index >= blocks()) {
    return Invalid("the blocks are numbered from 0 to {}, not {}", blocks() - 1, index);
  }
  const ResidualBlock& block = state_->blocks[index];
  TW_ASSIGN_OR_RETURN(NestedTensor y, state_->CheckedImages(x, ImageLayout::kNhwc, block.channels));
  TW_ASSIGN_OR_RETURN(y, block.step.Run({{"x", y}}, nullptr));
  return BatchedLike(x, y);
}

int ResNet::blocks() const { return static_cast<int>(state_->blocks.size()); }

Device ResNet::device() const { return state_->device; }

}  // namespace tensorwise::nn
