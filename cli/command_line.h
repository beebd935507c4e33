// What the words of a command line ask for. Not installed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/nested/io/files.h"

namespace tensorwise::cli {

enum class Action : uint8_t { kHelp, kVersion, kEval, kExplain };

// NAME=FILE, or with --shared NAME=FILE|NUMBER.
struct Source {
  std::string text;
  bool shared = false;
};

// FILE:ENTRY, split at the first colon after a data file's extension.
std::optional<std::pair<std::string, std::string>> SplitEntry(const std::string& text);

struct CommandLine {
  Action action = Action::kHelp;
  // One of these two.
  std::optional<std::string> program;
  std::optional<std::string> program_file;

  std::map<std::string, Source> sources;
  std::optional<std::string> records_file;
  // From --dtype, --ragged and --groups.
  std::map<std::string, LoadOptions> read_options;

  // From --grad.
  std::vector<std::string> gradients;
  std::optional<int> threads;
  Products products = Products::kFloat32;
  bool cuda = false;
  bool json = false;
  bool profile = false;
  std::optional<std::string> output_file;
};

// `words` are those after the tool's name. Opens no file, so every error is one of usage.
absl::StatusOr<CommandLine> ParseCommandLine(absl::Span<const std::string_view> words);

// One of the flags that set `options`.
std::string_view FlagOf(const LoadOptions& options);

std::string_view Usage();
// What --help prints after the usage.
std::string_view Help();

}  // namespace tensorwise::cli
