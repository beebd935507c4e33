#include "tensorwise/cli/command_line.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "fmt/ranges.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/input_file.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cli {
namespace {

constexpr std::string_view kFlagsWithValues[] = {"--program",  "--from",   "--shared",  "--dtype",
                                                 "--ragged",   "--groups", "--threads", "--device",
                                                 "--products", "--grad",   "-o"};

struct Binding {
  std::string name;
  std::string value;
};

std::optional<Binding> SplitBinding(std::string_view word) {
  const size_t equals = word.find('=');
  if (equals == 0 || equals == word.npos || absl::ascii_isdigit(word[0])) return std::nullopt;
  const std::string_view name = word.substr(0, equals);
  const auto in_name = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c > 127;
  };
  if (!std::ranges::all_of(name, in_name)) return std::nullopt;
  return Binding{std::string(name), std::string(word.substr(equals + 1))};
}

// A program may start like a binding, as `d=x-y;sum(d)` does, but never ends like a data file.
bool NamesDataFile(const std::string& word) {
  return SplitBinding(word) && (FormatOfName(word) || SplitEntry(word));
}

// A program may start with a minus sign, as `-x` does.
bool IsFlag(std::string_view word) {
  if (word == "-o" || word == "-h") return true;
  const std::string_view name = word.substr(0, word.find('='));
  const auto in_flag = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return name.starts_with("--") && std::ranges::all_of(name, in_flag);
}

std::optional<int> ParseInt(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <typename T>
absl::Status SetOnce(std::optional<T>& setting, T value, std::string_view what) {
  if (setting) return Invalid("{} is given twice", what);
  setting = std::move(value);
  return absl::OkStatus();
}

absl::Status AddSource(std::string_view word, bool shared, CommandLine& line) {
  const std::optional<Binding> binding = SplitBinding(word);
  if (!binding || binding->value.empty()) {
    return Invalid("expected {} but found '{}'", shared ? "--shared NAME=FILE|NUMBER" : "NAME=FILE",
                   word);
  }
  if (!line.sources.emplace(binding->name, Source{binding->value, shared}).second) {
    return Invalid("'{}' is given twice", binding->name);
  }
  return absl::OkStatus();
}

absl::Status AddDType(std::string_view word, CommandLine& line) {
  const std::optional<Binding> binding = SplitBinding(word);
  if (!binding) return Invalid("expected --dtype NAME=TYPE but found '{}'", word);
  const std::optional<DType> dtype = DTypeFromName(binding->value);
  if (!dtype) {
    return Invalid("unknown dtype '{}'; the dtypes are {}", binding->value,
                   fmt::join(kAllDTypes, ", "));
  }
  return SetOnce(line.read_options[binding->name].dtype, *dtype, "--dtype " + binding->name);
}

absl::Status AddRagged(std::string_view word, CommandLine& line) {
  const std::optional<Binding> binding = SplitBinding(word);
  if (!binding) return Invalid("expected --ragged NAME=AXES but found '{}'", word);
  std::vector<int> axes;
  if (!binding->value.empty() && !absl::EqualsIgnoreCase(binding->value, "none")) {
    for (const absl::string_view piece : absl::StrSplit(binding->value, ',')) {
      const std::optional<int> axis = ParseInt(std::string(absl::StripAsciiWhitespace(piece)));
      if (!axis)
        return Invalid("--ragged takes axes such as 0,2, or none, not '{}'", binding->value);
      axes.push_back(*axis);
    }
  }
  return SetOnce(line.read_options[binding->name].ragged, std::move(axes),
                 "--ragged " + binding->name);
}

absl::Status AddGroups(std::string_view word, CommandLine& line) {
  const std::optional<Binding> binding = SplitBinding(word);
  if (!binding) return Invalid("expected --groups NAME=LEVELS but found '{}'", word);
  const std::optional<int> levels = ParseInt(binding->value);
  if (!levels || !CheckGroupLevels(*levels).ok()) {
    return Invalid("--groups takes a number of levels from 0 to {}, not '{}'", kMostGroupLevels,
                   binding->value);
  }
  return SetOnce(line.read_options[binding->name].groups, *levels, "--groups " + binding->name);
}

// `flag` is one of kFlagsWithValues.
absl::Status SetFlag(std::string_view flag, std::string_view value, CommandLine& line) {
  if (flag == "--program") return SetOnce(line.program_file, std::string(value), flag);
  if (flag == "--from") return SetOnce(line.records_file, std::string(value), flag);
  if (flag == "-o") return SetOnce(line.output_file, std::string(value), flag);
  if (flag == "--shared") return AddSource(value, /*shared=*/true, line);
  if (flag == "--dtype") return AddDType(value, line);
  if (flag == "--ragged") return AddRagged(value, line);
  if (flag == "--groups") return AddGroups(value, line);
  if (flag == "--grad") {
    line.gradients.emplace_back(value);
    return absl::OkStatus();
  }
  if (flag == "--products") {
    constexpr std::string_view kNames[] = {"float32", "bfloat16", "bfloat16_always"};
    const auto* found = std::ranges::find(kNames, value);
    line.products = static_cast<Products>(found - kNames);
    if (found != std::end(kNames)) return absl::OkStatus();
    return Invalid("--products takes float32, bfloat16 or bfloat16_always, not '{}'", value);
  }
  if (flag == "--threads") {
    line.threads = ParseInt(value);
    if (line.threads > 0) return absl::OkStatus();
    return Invalid("--threads takes a positive number, not '{}'", value);
  }
  line.cuda = value == "cuda";
  if (line.cuda || value == "cpu") return absl::OkStatus();
  return Invalid("--device takes cpu or cuda, not '{}'", value);
}

absl::Status AddPositionals(absl::Span<const std::string> words, CommandLine& line) {
  for (const std::string& word : words) {
    if (!line.program && !line.program_file && !NamesDataFile(word)) {
      line.program = word;
    } else if (line.program_file && !SplitBinding(word)) {
      return Invalid("expected NAME=FILE but found '{}'; the program comes from --program", word);
    } else {
      TW_RETURN_IF_ERROR(AddSource(word, /*shared=*/false, line));
    }
  }
  if (line.program || line.program_file) return absl::OkStatus();
  return Invalid("no program is given");
}

absl::Status CheckReadOptions(const CommandLine& line) {
  for (const auto& [name, options] : line.read_options) {
    const auto source = line.sources.find(name);
    if (source == line.sources.end()) {
      if (line.records_file) continue;
      return Invalid("{} names '{}', which is not an argument", FlagOf(options), name);
    }
    if (source->second.shared && (options.ragged || options.groups)) {
      return Invalid("{} names '{}', which is shared", options.ragged ? "--ragged" : "--groups",
                     name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(absl::Span<const std::string_view> words) {
  if (words.empty()) return Invalid("no command is given");
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") return CommandLine();
  if (words[0] == "--version") return CommandLine{.action = Action::kVersion};
  if (words[0] != "eval" && words[0] != "explain") return Invalid("unknown command '{}'", words[0]);
  CommandLine line = {.action = words[0] == "eval" ? Action::kEval : Action::kExplain};

  std::vector<std::string> positionals;
  bool flags_ended = false;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const std::string_view flag = word.substr(0, word.find('='));
    if (flags_ended || !IsFlag(word)) {
      positionals.emplace_back(word);
    } else if (word == "--") {
      flags_ended = true;
    } else if (word == "--help" || word == "-h") {
      return CommandLine();
    } else if (word == "--json") {
      line.json = true;
    } else if (word == "--profile") {
      line.profile = true;
    } else if (std::ranges::count(kFlagsWithValues, flag) == 0) {
      return Invalid("unknown flag '{}'", word);
    } else {
      std::string_view value;
      if (flag != word) {
        value = word.substr(flag.size() + 1);
      } else if (i + 1 < words.size() && !IsFlag(words[i + 1])) {
        value = words[++i];
      }
      if (value.empty()) return Invalid("{} needs a value", flag);
      TW_RETURN_IF_ERROR(SetFlag(flag, value, line));
    }
  }
  TW_RETURN_IF_ERROR(AddPositionals(positionals, line));
  TW_RETURN_IF_ERROR(CheckReadOptions(line));
  return line;
}

std::optional<std::pair<std::string, std::string>> SplitEntry(const std::string& text) {
  for (size_t colon = text.find(':'); colon != text.npos; colon = text.find(':', colon + 1)) {
    std::string file = text.substr(0, colon);
    if (FormatOfName(file)) return std::pair(std::move(file), text.substr(colon + 1));
  }
  return std::nullopt;
}

std::string_view FlagOf(const LoadOptions& options) {
  return options.dtype ? "--dtype" : options.ragged ? "--ragged" : "--groups";
}

std::string_view Usage() {
  return R"(usage: tensorwise eval (PROGRAM | --program FILE) [NAME=FILE]... [--from FILE]
                       [--shared NAME=FILE|NUMBER]... [--dtype NAME=TYPE]... [--ragged NAME=AXES]...
                       [--groups NAME=LEVELS]... [--threads N] [--device cpu|cuda] [--json]
                       [--grad NAME]... [--products TYPE] [-o FILE] [--profile]
       tensorwise explain ...    (the same arguments)
       tensorwise --help | --version
)";
}

std::string_view Help() {
  return R"(
eval runs a program, written in NumPy for one member, over all members. explain prints the plan and
the generated code, and runs nothing.

  tensorwise eval 'mean((x - y)**2)' x=x.jsonl y=y.jsonl

  --program FILE        Read the program from a file.
  NAME=FILE             Members: one a line in .jsonl, an array of them in .json, the rows of .npy,
                        or in .npz and .safetensors a saved nested tensor, arrays named values
                        and offsets, or those of np.savez(file, *members).
  NAME=FILE:ENTRY       One of several values in a file; by default, the one called NAME.
  --from FILE           Records or named values; each parameter not otherwise given is the field
                        of its name.
  --shared NAME=FILE    One array for all members. FILE:ENTRY works here too.
  --shared NAME=NUMBER  One number for all members, such as 2, 1e-3, inf or True.
  --dtype NAME=TYPE     Such as float32. By default the file decides. Every value must fit.
  --ragged NAME=AXES    Such as 0,2, or none. By default as saved, or where the members differ.
  --groups NAME=LEVELS  Each line or field is a group, with its members this many arrays deep.
  --grad NAME           In place of the results, the gradient of their sum with respect to NAME.
  --threads N           By default, all cores.
  --device cpu|cuda     By default, cpu.
  --products TYPE       bfloat16 lets matrix products round their operands to it, where the CPU
                        has instructions for that; bfloat16_always, elsewhere too.
  --json                Print the results in full, as JSON.
  -o FILE               Save the results as .safetensors, .npz, .npy or .jsonl, or under any other
                        name as that JSON. Several are called result_0, result_1 and so on.
  --profile             Print the time of each stage of a warm call on standard error.
  --                    End the flags, for a program such as --x.

The exit status is 0 for success, 1 for a bad program or bad data, and 2 for bad usage.
)";
}

}  // namespace tensorwise::cli
