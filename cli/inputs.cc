#include "tensorwise/cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwise/nested/element.h"
#include "tensorwise/nested/io/json.h"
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
  if (const absl::Status status = ParseElement(text, dtype, scalar.mutable_data(), 0);
      !status.ok()) {
    return Invalid("--shared {}: {}", name, std::string(status.message()));
  }
  if (given) return scalar;
  return LoadElement(dtype, scalar.data(), 0);
}

absl::StatusOr<Input> ReadSource(const std::string& name, const Source& source,
                                 const ReadOptions& options) {
  const std::optional<std::string> number = NumberText(source.text);
  if (source.shared && number) return ReadNumber(name, *number, options.dtype);
  absl::StatusOr<Input> input =
      source.shared ? absl::StatusOr<Input>(ReadJsonArray(source.text, options.dtype))
                    : absl::StatusOr<Input>(ReadJsonMembers(source.text, options));
  if (number && absl::IsNotFound(input.status())) {
    return Invalid("there is no file '{1}'; to pass a number, write --shared {0}={1}", name,
                   source.text);
  }
  return input;
}

ReadOptions OptionsFor(const CommandLine& line, const std::string& name) {
  const auto found = line.read_options.find(name);
  return found == line.read_options.end() ? ReadOptions() : found->second;
}

// Adds those of `fields` that the file has.
absl::Status ReadFields(const CommandLine& line, absl::Span<const RecordField> fields,
                        Inputs& inputs) {
  TW_ASSIGN_OR_RETURN(Records records, ReadJsonRecords(*line.records_file, fields));
  for (auto& [name, nested] : records.fields) inputs.emplace(name, std::move(nested));
  // One set of flags may serve several programs, so a flag for an unused field is no mistake.
  for (const auto& [name, options] : line.read_options) {
    if (inputs.contains(name) || records.names.empty() ||
        std::ranges::count(records.names, name) > 0)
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

  std::vector<RecordField> fields;
  for (const bool required : {true, false}) {
    for (const std::string& name : required ? parameters : optional_parameters) {
      if (!inputs.contains(name)) fields.push_back({name, OptionsFor(line, name), required});
    }
  }
  TW_RETURN_IF_ERROR(ReadFields(line, fields, inputs));
  return inputs;
}

}  // namespace tensorwise::cli
