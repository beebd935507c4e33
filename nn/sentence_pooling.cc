#include "tensorwise/nn/sentence_pooling.h"

#include <string_view>
#include <utility>
#include <vector>

#include "tensorwise/nested/status.h"
#include "tensorwise/nn/config.h"

namespace tensorwise::nn {
namespace {

// In the order in which those that the older flags name are joined.
struct PoolingMode {
  const char* flag;
  const char* source;
};
constexpr std::pair<std::string_view, PoolingMode> kPoolingModes[] = {
    {"cls", {"pooling_mode_cls_token", "x[0]"}},
    {"max", {"pooling_mode_max_tokens", "max(x, 0)"}},
    {"mean", {"pooling_mode_mean_tokens", "mean(x, 0)"}},
    {"mean_sqrt_len_tokens", {"pooling_mode_mean_sqrt_len_tokens", "sum(x, 0) / sqrt(len(x))"}},
    {"weightedmean",
     {"pooling_mode_weightedmean_tokens",
      "sum(x * float32(arange(len(x)) + 1)[:, None], 0) / (len(x) * (len(x) + 1) / 2)"}},
    {"lasttoken", {"pooling_mode_lasttoken", "x[-1]"}}};

absl::StatusOr<std::string> ReadPoolingModes(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(Config config, Config::Read(path));
  if (!config.Flag("include_prompt", true)) {
    config.Refuse("include_prompt", "is false, which is not supported");
  }
  std::vector<std::string_view> parts;
  for (const std::string& name : config.Texts("pooling_mode")) {
    parts.emplace_back(config.Choose("pooling_mode", name, kPoolingModes).source);
  }
  if (parts.empty()) {
    for (const auto& [name, mode] : kPoolingModes) {
      if (config.Flag(mode.flag, false)) parts.emplace_back(mode.source);
    }
  }
  TW_RETURN_IF_ERROR(config.status());
  if (parts.size() > 1) return fmt::format("concatenate([{}])", fmt::join(parts, ", "));
  return std::string(parts.empty() ? "mean(x, 0)" : parts[0]);
}

}  // namespace

absl::StatusOr<std::optional<std::string>> ReadSentencePooling(
    const std::filesystem::path& folder) {
  TW_ASSIGN_OR_RETURN(std::vector<Config> modules, Config::ReadList(folder / "modules.json"));
  constexpr std::string_view kOrder[] = {".Transformer", ".Pooling", ".Normalize"};
  for (size_t i = 0; i < modules.size(); ++i) {
    // The packages between differ from one release to the next.
    const std::string type = modules[i].Text("type");
    if (i >= std::size(kOrder) || !type.starts_with("sentence_transformers.") ||
        !type.ends_with(kOrder[i])) {
      modules[i].Refuse("type", fmt::format("of module {} is '{}', but only Transformer, Pooling "
                                            "and Normalize, in that order, are supported",
                                            i, type));
    }
    TW_RETURN_IF_ERROR(modules[i].status());
  }
  if (modules.size() < 2) return std::nullopt;
  const std::string path = modules[1].Text("path");
  TW_RETURN_IF_ERROR(modules[1].status());
  TW_ASSIGN_OR_RETURN(std::string pooled, ReadPoolingModes(folder / path / "config.json"));
  if (modules.size() == 2) return pooled;
  return fmt::format("p = {}\np / maximum(norm(p), 1e-12)", pooled);
}

}  // namespace tensorwise::nn
