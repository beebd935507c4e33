#include "tensorwise/nn/architecture.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/strings/str_replace.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nn/config.h"
#include "tensorwise/nn/sentence_pooling.h"

namespace tensorwise::nn {
namespace {

enum class Family : uint8_t { kBert, kRoberta, kDistilBert, kVit, kAst };

struct ModelType {
  Family family;
  // Of the base model's tensors, in a model with a head.
  const char* prefix;
};
constexpr std::pair<std::string_view, ModelType> kModelTypes[] = {
    {"bert", {Family::kBert, "bert."}},
    {"roberta", {Family::kRoberta, "roberta."}},
    {"xlm-roberta", {Family::kRoberta, "roberta."}},
    {"distilbert", {Family::kDistilBert, "distilbert."}},
    {"vit", {Family::kVit, "vit."}},
    {"audio-spectrogram-transformer", {Family::kAst, "audio_spectrogram_transformer."}}};

struct LayerNames {
  const char *prefix, *query, *key, *value, *output, *attention_norm, *up, *down, *mlp_norm;
};
// clang-format off
constexpr LayerNames kBertLayer = {
    "encoder.layer.", "attention.self.query", "attention.self.key", "attention.self.value",
    "attention.output.dense", "attention.output.LayerNorm",
    "intermediate.dense", "output.dense", "output.LayerNorm"};
constexpr LayerNames kDistilBertLayer = {
    "transformer.layer.", "attention.q_lin", "attention.k_lin", "attention.v_lin",
    "attention.out_lin", "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"};
constexpr LayerNames kVitLayer = {
    "encoder.layer.", "attention.attention.query", "attention.attention.key",
    "attention.attention.value", "attention.output.dense", "layernorm_before",
    "intermediate.dense", "output.dense", "layernorm_after"};
// As transformers 5 has them in memory, and so in a saved state_dict.
constexpr LayerNames kRenamedVitLayer = {
    "layers.", "attention.q_proj", "attention.k_proj", "attention.v_proj",
    "attention.o_proj", "layernorm_before", "mlp.fc1", "mlp.fc2", "layernorm_after"};
// clang-format on

constexpr const char* kTanhGelu = "$ / 2 * (1 + tanh(sqrt(2 / pi) * ($ + 0.044715 * $ * $ * $)))";
constexpr std::pair<std::string_view, const char*> kActivations[] = {
    {"gelu", "gelu($)"},
    {"gelu_new", kTanhGelu},
    {"gelu_pytorch_tanh", kTanhGelu},
    {"quick_gelu", "$ * sigmoid(1.702 * $)"},
    {"relu", "relu($)"},
    {"silu", "$ * sigmoid($)"},
    {"swish", "$ * sigmoid($)"},
    {"tanh", "tanh($)"}};

// Builds a recipe. Each function that gives an expression notes the weights in it.
class Writer {
 public:
  Writer(std::string name, int64_t width, double epsilon)
      : recipe_{std::move(name)}, width_(width), epsilon_(epsilon) {}

  std::string Use(std::string parameter, std::string tensor, Shape shape, int64_t rows = 0) {
    recipe_.weights.push_back({parameter, std::move(tensor), std::move(shape), rows});
    return parameter;
  }

  // `x` must need no brackets.
  std::string Linear(std::string_view x, const std::string& name, const std::string& module,
                     int64_t out, int64_t in, bool bias = true) {
    const std::string product =
        fmt::format("{} @ {}.T", x, Use(name, module + ".weight", {out, in}));
    return bias ? product + " + " + Use(name + "_bias", module + ".bias", {out}) : product;
  }

  std::string Norm(std::string_view x, const std::string& name, const std::string& module) {
    Use(name, module + ".weight", {width_});
    Use(name + "_bias", module + ".bias", {width_});
    return fmt::format("layer_norm({0}, {1}) * {2} + {2}_bias", x, epsilon_, name);
  }

  // Binds `name`, and gives it.
  std::string Let(std::string name, std::string_view value) {
    recipe_.source += fmt::format("{} = {}\n", name, value);
    return name;
  }

  Recipe Finish(std::string_view result) {
    recipe_.source += result;
    return std::move(recipe_);
  }

 private:
  Recipe recipe_;
  int64_t width_;
  double epsilon_;
};

class Reader {
 public:
  Reader(Config& config, Family family, Architecture& model)
      : config_(config),
        family_(family),
        model_(model),
        width_(config.Integer(Key("hidden_size", "dim"))),
        epsilon_(family == Family::kDistilBert ? 1e-12 : config.Real("layer_norm_eps", 1e-12)) {}

  void Read() {
    for (const char* key : {"is_decoder", "is_causal", "add_cross_attention"}) {
      if (config_.Flag(key, false)) config_.Refuse(key, "is true, which is not supported");
    }
    if (config_.Has("quantization_config")) {
      config_.Refuse("quantization_config", "is not supported");
    }
    constexpr std::pair<std::string_view, bool> kPositions[] = {{"absolute", true}};
    config_.Choose("position_embedding_type", config_.Text("position_embedding_type", "absolute"),
                   kPositions);

    if (IsText()) {
      ReadWords();
    } else {
      ReadPatches();
      Writer norm = Write("final norm");
      model_.ending = {norm.Finish(norm.Norm("x", "norm", "layernorm"))};
    }
    ReadLayer();
    model_.pooled = Pooler();
    model_.logits = Classifier();
  }

 private:
  bool IsText() const { return family_ != Family::kVit && family_ != Family::kAst; }
  const char* Key(const char* usual, const char* distilled) const {
    return family_ == Family::kDistilBert ? distilled : usual;
  }
  Writer Write(std::string name) const { return {std::move(name), width_, epsilon_}; }

  std::string Activation(const char* key, std::string_view fallback, const char* x) {
    return absl::StrReplaceAll(config_.Choose(key, config_.Text(key, fallback), kActivations),
                               {{"$", x}});
  }

  void ReadWords() {
    Writer w = Write("embedding");
    model_.vocabulary = config_.Integer("vocab_size");
    model_.max_tokens = config_.Integer("max_position_embeddings");
    w.Use("words", "embeddings.word_embeddings.weight", {model_.vocabulary, width_});
    w.Use("positions", "embeddings.position_embeddings.weight", {model_.max_tokens, width_});
    std::string sum = "words[int64(x)]";
    if (family_ != Family::kDistilBert) {
      model_.token_types = config_.Integer("type_vocab_size", 2);
      w.Use("segments", "embeddings.token_type_embeddings.weight", {model_.token_types, width_});
      sum += " + segments[int64(types)]";
    }
    if (family_ == Family::kRoberta) {
      // Positions count from after the padding token's id, which is also that token's position.
      const int64_t pad = config_.Integer("pad_token_id", 1, 0);
      model_.max_tokens -= pad + 1;
      if (model_.max_tokens < 1) config_.Refuse("pad_token_id", "leaves no positions");
      sum += fmt::format(" + positions[cumsum(x != {0}) * (x != {0}) + {0}]", pad);
    } else {
      sum += " + positions[arange(len(x))]";
    }
    model_.embedding = {w.Finish(w.Norm(w.Let("e", sum), "norm", "embeddings.LayerNorm"))};
  }

  void ReadPatches() {
    const bool audio = family_ == Family::kAst;
    const int64_t channels = audio ? 1 : config_.Integer("num_channels", 3);
    const std::array patch = config_.Pair("patch_size");
    const std::array size =
        audio ? std::array{config_.Integer("num_mel_bins"), config_.Integer("max_length")}
              : config_.Pair("image_size");
    const std::array stride =
        audio ? std::array{config_.Integer("frequency_stride"), config_.Integer("time_stride")}
              : patch;
    if (patch[0] > size[0] || patch[1] > size[1]) {
      return config_.Refuse("patch_size", "is larger than the input");
    }
    model_.input_shape = audio ? Shape{size[1], size[0]} : Shape{channels, size[0], size[1]};
    const int64_t rows = (size[0] - patch[0]) / stride[0] + 1;
    const int64_t columns = (size[1] - patch[1]) / stride[1] + 1;
    model_.max_tokens = rows * columns + (audio ? 2 : 1);

    Writer cut = Write("patches");
    cut.Let("i", fmt::format("arange({})[:, None] * {} + arange({})", rows, stride[0], patch[0]));
    cut.Let("j",
            fmt::format("arange({})[:, None] * {} + arange({})", columns, stride[1], patch[1]));
    cut.Let("p", audio ? "x[j[:, None, :], i[:, None, :, None]]"
                       : "x[arange(len(x))[:, None, None], i[:, None, None, :, None], "
                         "j[:, None, None, :]]");

    Writer project = Write("embedding");
    const std::string module = "embeddings.patch_embeddings.projection";
    project.Use("projection", module + ".weight", {width_, channels, patch[0], patch[1]}, width_);
    project.Use("projection_bias", module + ".bias", {width_});

    Writer place = Write("embedding");
    std::string first = place.Use("class_token", "embeddings.cls_token", {1, 1, width_}, 1);
    if (audio) {
      first += ", " + place.Use("distillation", "embeddings.distillation_token", {1, 1, width_}, 1);
    }
    place.Use("positions", "embeddings.position_embeddings", {1, model_.max_tokens, width_},
              model_.max_tokens);

    model_.embedding = {cut.Finish(fmt::format("float32(p).reshape({}, -1)", rows * columns)),
                        project.Finish("x @ projection.T + projection_bias"),
                        place.Finish(fmt::format("concatenate([{}, x]) + positions", first))};
  }

  void ReadLayer() {
    const LayerNames* names = IsText() ? &kBertLayer : &kVitLayer;
    if (family_ == Family::kDistilBert) names = &kDistilBertLayer;
    if (!IsText() && model_.checkpoint.Has("layers.0.layernorm_before.weight")) {
      names = &kRenamedVitLayer;
    }
    model_.layer_prefix = names->prefix;
    model_.layers = config_.Integer(Key("num_hidden_layers", "n_layers"), std::nullopt, 0);
    const int64_t inner = config_.Integer(Key("intermediate_size", "hidden_dim"));
    const char* heads_key = Key("num_attention_heads", "n_heads");
    const int64_t heads = config_.Integer(heads_key);
    if (width_ % heads != 0) {
      config_.Refuse(heads_key, fmt::format("is {}, which does not divide {}", heads, width_));
    }
    const int64_t depth = width_ / heads;
    const bool biased = IsText() || config_.Flag("qkv_bias", true);

    // Models of text normalise after each half of the layer, and the others before it.
    Writer w = Write("layer");
    const auto attention_norm = [&](std::string_view x) {
      return w.Let("a", w.Norm(x, "attention_norm", names->attention_norm));
    };
    const auto mlp_norm = [&](std::string_view x) {
      return w.Let("m", w.Norm(x, "mlp_norm", names->mlp_norm));
    };
    const std::string in = IsText() ? "x" : attention_norm("x");
    for (const auto& [name, module] :
         {std::pair("query", names->query), {"key", names->key}, {"value", names->value}}) {
      w.Let(std::string(1, name[0]),
            fmt::format("({}).reshape(len(x), {}, {})",
                        w.Linear(in, name, module, width_, width_, biased), heads, depth));
    }
    w.Let("heads",
          fmt::format("einsum('hij,jhd->ihd', softmax(einsum('ihd,jhd->hij', q, k) * {}), v)",
                      1 / std::sqrt(static_cast<double>(depth))));
    w.Let("attended", fmt::format("heads.reshape(len(x), {})", width_));
    w.Let("y", w.Linear("attended", "output", names->output, width_, width_) + " + x");
    const std::string middle = IsText() ? attention_norm("y") : mlp_norm("y");
    w.Let("u", w.Linear(middle, "up", names->up, inner, width_));
    w.Let("h", Activation(Key("hidden_act", "activation"), "gelu", "u"));
    w.Let("z", w.Linear("h", "down", names->down, width_, inner) + (IsText() ? " + a" : " + y"));
    model_.layer = w.Finish(IsText() ? mlp_norm("z") : "z");
  }

  std::string Pool(Writer& w) {
    if (family_ == Family::kAst) return "(x[0] + x[1]) / 2";
    const int64_t out = IsText() ? width_ : config_.Integer("pooler_output_size", width_);
    w.Let("p", w.Linear("x[0]", "pooler", "pooler.dense", out, width_));
    return IsText() ? "tanh(p)" : Activation("pooler_act", "tanh", "p");
  }

  absl::StatusOr<Recipe> Pooler() {
    const Checkpoint& tensors = model_.checkpoint;
    if (family_ != Family::kAst && !tensors.Has("pooler.dense.weight") &&
        !tensors.Has("pooler.dense.bias")) {
      return Invalid(
          "the model has no pooler: its folder has no modules.json, and no tensor "
          "'pooler.dense.weight'");
    }
    Writer w = Write("pooling");
    return w.Finish(Pool(w));
  }

  absl::StatusOr<Recipe> Classifier() {
    const std::vector<std::string> classes = config_.Texts("architectures");
    const auto is = [&](std::string_view task) {
      return std::ranges::any_of(classes, [&](const auto& name) { return name.ends_with(task); });
    };
    model_.classifies_tokens = IsText() && is("ForTokenClassification");
    const char* task = family_ == Family::kAst   ? "ForAudioClassification"
                       : family_ == Family::kVit ? "ForImageClassification"
                                                 : "ForSequenceClassification";
    if (!model_.classifies_tokens && !is(task)) {
      return Invalid("the model has no classifier: 'architectures' in its config.json is [{}]",
                     fmt::join(classes, ", "));
    }
    const int64_t labels = config_.Has("id2label") ? std::ssize(config_.Table("id2label"))
                                                   : config_.Integer("num_labels", 2, 0);
    if (labels == 0) return Invalid("the model has no classifier: its config.json has no labels");

    Writer w = Write("classifier");
    std::string features = "x[0]";
    std::string module = "classifier";
    if (model_.classifies_tokens) {
      features = "x";
    } else if (family_ == Family::kBert) {
      features = w.Let("f", Pool(w));
    } else if (family_ == Family::kRoberta) {
      w.Let("p", w.Linear("x[0]", "dense", "classifier.dense", width_, width_));
      features = "tanh(p)";
      module = "classifier.out_proj";
    } else if (family_ == Family::kDistilBert) {
      w.Let("p", w.Linear("x[0]", "dense", "pre_classifier", width_, width_));
      features = "relu(p)";
    } else if (family_ == Family::kAst) {
      features = w.Let("f", w.Norm(Pool(w), "norm", "classifier.layernorm"));
      module = "classifier.dense";
    }
    return w.Finish(w.Linear(features, "classes", module, labels, width_));
  }

  Config& config_;
  const Family family_;
  Architecture& model_;
  const int64_t width_;
  const double epsilon_;
};

}  // namespace

absl::StatusOr<Architecture> ReadArchitecture(const std::filesystem::path& folder) {
  TW_ASSIGN_OR_RETURN(Config config, Config::Read(folder / "config.json"));
  const ModelType type = config.Choose("model_type", config.Text("model_type"), kModelTypes);
  TW_RETURN_IF_ERROR(config.status());
  Architecture model;
  TW_ASSIGN_OR_RETURN(model.checkpoint, Checkpoint::Open(folder, type.prefix));
  Reader(config, type.family, model).Read();
  TW_RETURN_IF_ERROR(config.status());
  if (Exists(folder / "modules.json")) {
    TW_ASSIGN_OR_RETURN(std::optional<std::string> source, ReadSentencePooling(folder));
    if (source) model.pooled = Recipe{"pooling", *std::move(source)};
  }
  return model;
}

}  // namespace tensorwise::nn
