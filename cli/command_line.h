// What the words of a command line ask for. Not installed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/io/json.h"

namespace tensorwise::cli {

enum class Action : uint8_t { kHelp, kEval, kExplain };

// NAME=FILE, or with --shared NAME=FILE|NUMBER.
struct Source {
  std::string text;
  bool shared = false;
};

struct CommandLine {
  Action action = Action::kHelp;
  // One of these two.
  std::optional<std::string> program;
  std::optional<std::string> program_file;

  std::map<std::string, Source> sources;
  std::optional<std::string> records_file;
  // From --dtype, --ragged and --groups.
  std::map<std::string, ReadOptions> read_options;

  std::optional<int> threads;
  bool cuda = false;
  bool json = false;
  bool profile = false;
  std::optional<std::string> output_file;
};

// `words` are those after the tool's name. Opens no file, so every error is one of usage.
absl::StatusOr<CommandLine> ParseCommandLine(absl::Span<const std::string_view> words);

// One of the flags that set `options`.
std::string_view FlagOf(const ReadOptions& options);

std::string_view Usage();
// What --help prints after the usage.
std::string_view Help();

}  // namespace tensorwise::cli
