#include "tensorwise/cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwise/nested/element.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/nested/io/number_text.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::cli {
namespace {

// A number in Python's or JSON's spelling, as ParseElement takes it; nothing for any other text.
std::optional<std::string> NumberText(const std::string& word) {
  std::string text = absl::AsciiStrToLower(word);
  if (text == "true" || text == "false") return text;
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] == '_' && absl::ascii_isdigit(text[i - 1]) && absl::ascii_isdigit(text[i + 1])) {
      text.erase(i, 1);
    }
  }

  const char* const end = text.data() + text.size();
  const std::string sign = text.starts_with('-') ? "-" : "";
  for (const auto& [prefix, base] : {std::pair("0x", 16), {"0o", 8}, {"0b", 2}}) {
    if (!text.starts_with(sign + prefix)) continue;
    uint64_t value = 0;
    const auto parsed = std::from_chars(text.data() + sign.size() + 2, end, value, base);
    if (parsed.ec == std::errc() && parsed.ptr == end) return fmt::format("{}{}", sign, value);
  }
  double value = 0;
  if (text.empty() || std::from_chars(text.data(), end, value).ptr != end) return std::nullopt;
  return text;
}

// Weak, unless it is given a dtype.
absl::StatusOr<Input> ReadNumber(const std::string& name, const std::string& text,
                                 std::optional<DType> given) {
  DType dtype = given.value_or(SpeltDType(text));
  if (!given && dtype == DType::kInt64 && !text.starts_with('-')) dtype = DType::kUInt64;
  TW_ASSIGN_OR_RETURN(Tensor scalar, Tensor::Allocate(dtype, {}));
  TW_RETURN_IF_ERROR(
      Labelled("--shared " + name, ParseElement(text, dtype, scalar.mutable_data(), 0)));
  if (given) return Value(scalar);
  return LoadElement(dtype, scalar.data(), 0);
}

// `text` is FILE or FILE:ENTRY, unless there is a file of that whole name.
absl::StatusOr<Input> ReadFile(const std::string& name, const std::string& text,
                               const LoadOptions& options) {
  std::error_code ignored;
  const auto split = std::filesystem::exists(text, ignored) ? std::nullopt : SplitEntry(text);
  TW_ASSIGN_OR_RETURN(const DataFile file, DataFile::Open(split ? split->first : text));
  const bool by_name = split || std::ranges::count(file.names(), name) > 0;
  const absl::StatusOr<Value> value =
      by_name ? file.Load(split ? split->second : name, options) : file.Load(options);
  if (value.ok()) return *value;
  if (by_name || file.names().size() < 2) return value.status();
  return Invalid("{}, as in {}={}:{}, or use --from", std::string(value.status().message()), name,
                 text, file.names()[0]);
}

absl::StatusOr<Input> ReadSource(const std::string& name, const Source& source,
                                 const LoadOptions& options) {
  const std::optional<std::string> number = NumberText(source.text);
  if (source.shared && number) return ReadNumber(name, *number, options.dtype);
  absl::StatusOr<Input> input = ReadFile(name, source.text, options);
  if (number && absl::IsNotFound(input.status())) {
    return Invalid("there is no file '{1}'; to pass a number, write --shared {0}={1}", name,
                   source.text);
  }
  return input;
}

LoadOptions OptionsFor(const CommandLine& line, const std::string& name) {
  const auto found = line.read_options.find(name);
  LoadOptions options = found == line.read_options.end() ? LoadOptions() : found->second;
  options.nested = !line.sources.contains(name) || !line.sources.at(name).shared;
  return options;
}

// Adds those of `fields` that the file has.
absl::Status ReadFields(const CommandLine& line, absl::Span<const DataFile::Field> fields,
                        Inputs& inputs) {
  TW_ASSIGN_OR_RETURN(const DataFile file, DataFile::Open(*line.records_file));
  TW_ASSIGN_OR_RETURN(const auto values, file.LoadFields(fields));
  for (const auto& [name, value] : values) inputs.emplace(name, value);
  // One set of flags may serve several programs, so a flag for an unused field is no mistake.
  for (const auto& [name, options] : line.read_options) {
    if (inputs.contains(name) || file.names().empty() || std::ranges::count(file.names(), name) > 0)
      continue;
    return Invalid("{} names '{}', which is neither an argument nor a field of {}", FlagOf(options),
                   name, *line.records_file);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Inputs> ReadInputs(const CommandLine& line, absl::Span<const std::string> parameters,
                                  absl::Span<const std::string> optional_parameters) {
  Inputs inputs;
  for (const auto& [name, source] : line.sources) {
    TW_ASSIGN_OR_RETURN(Input input, ReadSource(name, source, OptionsFor(line, name)));
    inputs.emplace(name, std::move(input));
  }
  if (!line.records_file) return inputs;

  std::vector<DataFile::Field> fields;
  for (const bool required : {true, false}) {
    for (const std::string& name : required ? parameters : optional_parameters) {
      if (!inputs.contains(name)) fields.push_back({name, OptionsFor(line, name), required});
    }
  }
  TW_RETURN_IF_ERROR(ReadFields(line, fields, inputs));
  return inputs;
}

}  // namespace tensorwise::cli
