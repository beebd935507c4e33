#include "tensorwise/nested/io/arrow_schema.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "absl/strings/numbers.h"
#include "tensorwise/nested/io/json_library.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::arrow {
namespace {

constexpr size_t kMostSteps = 100;

// Metadata is a count of pairs, and then each key and value after its length.
std::string_view FindMetadata(const char* metadata, std::string_view key) {
  if (metadata == nullptr) return {};
  const auto count = [&] {
    int32_t value = 0;
    std::memcpy(&value, std::exchange(metadata, metadata + sizeof(value)), sizeof(value));
    return static_cast<size_t>(std::max(value, 0));
  };
  const auto text = [&] {
    const size_t size = count();
    return std::string_view(std::exchange(metadata, metadata + size), size);
  };
  for (size_t pairs = count(); pairs > 0; --pairs) {
    const bool found = text() == key;
    if (const std::string_view value = text(); found) return value;
  }
  return {};
}

// Reads the two lists of integers in a tensor's JSON, and passes over the rest.
struct TensorHandler : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TensorHandler> {
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    const std::string_view key(text, size);
    list = key == "shape" ? &shape : key == "permutation" ? &permutation : nullptr;
    return true;
  }
  bool Uint(unsigned value) {
    if (list != nullptr) list->push_back(value);
    return true;
  }
  bool Null() { return true; }
  bool StartArray() { return true; }
  bool EndArray(rapidjson::SizeType /*count*/) {
    list = nullptr;
    return true;
  }
  bool EndObject(rapidjson::SizeType /*count*/) { return true; }
  bool Default() const { return list == nullptr; }

  Shape shape;
  Shape permutation;
  Shape* list = nullptr;
};

absl::Status ReadTensorShape(const char* metadata, Step& step) {
  if (FindMetadata(metadata, "ARROW:extension:name") != "arrow.fixed_shape_tensor") {
    return absl::OkStatus();
  }
  const std::string text(FindMetadata(metadata, "ARROW:extension:metadata"));
  rapidjson::StringStream input(text.c_str());
  TensorHandler handler;
  bool valid = !JsonReader().Parse<rapidjson::kParseIterativeFlag>(input, handler).IsError();
  step.shape = handler.shape;
  step.permutation = handler.permutation;
  ElementCount count(DType::kInt8);
  for (int64_t extent : step.shape) count.Multiply(extent);
  Shape identity(step.shape.size());
  std::iota(identity.begin(), identity.end(), 0);
  valid &= count.valid() && count.value() == step.size &&
           (step.permutation.empty() || std::ranges::is_permutation(step.permutation, identity));
  if (valid) return absl::OkStatus();
  return Invalid("{} does not describe a tensor of {} values", text, step.size);
}

std::string_view KindOfFormat(std::string_view format) {
  constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"u", "strings"},
      {"U", "strings"},
      {"vu", "strings"},
      {"z", "bytes"},
      {"Z", "bytes"},
      {"vz", "bytes"},
      {"w:", "bytes"},
      {"d:", "decimals"},
      {"+u", "unions"},
      {"t", "dates or times"},
      {"+r", "run-end encoded values"}};
  for (const auto& [prefix, kind] : kKinds) {
    if (format.starts_with(prefix)) return kind;
  }
  return "values of an unknown type";
}

absl::StatusOr<Step> StepOf(const ArrowSchema& schema) {
  const std::string_view format = schema.format;
  for (const auto& [dtype, spelling] : kFormats) {
    if (format != spelling) continue;
    if (schema.dictionary == nullptr) return Step{Step::kValues, dtype};
    if (IsInteger(dtype)) return Step{Step::kDictionary, dtype};
    return Invalid("a dictionary's indices are {}", DTypeName(dtype));
  }
  if (format == "n") return Step{Step::kNulls};
  if (format == "+s") return Step{Step::kStruct};
  // A map is a list of structs.
  if (format == "+l" || format == "+m") return Step{Step::kList, DType::kInt32};
  if (format == "+L") return Step{Step::kList, DType::kInt64};
  if (format == "+vl") return Step{Step::kListView, DType::kInt32};
  if (format == "+vL") return Step{Step::kListView, DType::kInt64};
  if (int32_t size = 0;
      format.starts_with("+w:") && absl::SimpleAtoi(schema.format + 3, &size) && size >= 0) {
    Step step = {.kind = Step::kFixedList, .size = size, .shape = {size}};
    TW_RETURN_IF_ERROR(ReadTensorShape(schema.metadata, step));
    return step;
  }
  return Invalid("the Arrow data holds {} (format '{}'), and only numbers and bools can be used",
                 KindOfFormat(format), format);
}

// `column` is the way so far.
absl::Status AddColumns(const ArrowSchema* schema, Column column, std::vector<Column>& columns) {
  if (schema == nullptr || schema->format == nullptr ||
      (schema->n_children > 0 && schema->children == nullptr)) {
    return Invalid("the Arrow schema is malformed: a format or a child is missing");
  }
  const absl::StatusOr<Step> step =
      column.steps.size() < kMostSteps
          ? StepOf(*schema)
          : Invalid("the Arrow types are nested more than {} deep", kMostSteps);
  column.refusal = step.status();
  if (step.ok()) column.steps.push_back(*step);
  if (!step.ok() || step->kind == Step::kValues || step->kind == Step::kNulls) {
    columns.push_back(std::move(column));
    return absl::OkStatus();
  }
  if (step->kind != Step::kStruct) {
    const ArrowSchema* items = schema->n_children == 1 ? schema->children[0] : nullptr;
    return AddColumns(step->kind == Step::kDictionary ? schema->dictionary : items,
                      std::move(column), columns);
  }
  for (int64_t child = 0; child < schema->n_children; ++child) {
    const ArrowSchema* field = schema->children[child];
    Column inner = column;
    inner.steps.back().child = child;
    if (!inner.name.empty()) inner.name += '_';
    if (field != nullptr && field->name != nullptr) inner.name += field->name;
    TW_RETURN_IF_ERROR(AddColumns(field, std::move(inner), columns));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Column>> ColumnsOf(const ArrowSchema& schema) {
  if (schema.release == nullptr) return Invalid("the Arrow schema has already been released");
  std::vector<Column> columns;
  TW_RETURN_IF_ERROR(AddColumns(&schema, {}, columns));
  return columns;
}

}  // namespace tensorwise::arrow
