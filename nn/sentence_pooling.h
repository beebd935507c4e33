// The modules that sentence-transformers puts after a transformer.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace tensorwise::nn {

// The program of `x`, [tokens, width], that the folder's modules.json describes. Nothing if that
// lists only the transformer.
absl::StatusOr<std::optional<std::string>> ReadSentencePooling(const std::filesystem::path& folder);

}  // namespace tensorwise::nn
