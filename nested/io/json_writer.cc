#include <algorithm>
#include <bit>
#include <cmath>
#include <ostream>
#include <string_view>
#include <utility>

#include "fmt/compile.h"
#include "fmt/format.h"
#include "rapidjson/writer.h"
#include "tensorwise/nested/element.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/io/json_library.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

// The outermost groups, or else the members or the rows.
int64_t CountItems(const Value& value) {
  if (!value.is_nested()) return value.tensor().shape()[0];
  const NestedTensor& nested = value.nested();
  return nested.groups().empty() ? nested.members() : nested.groups()[0].members();
}

class Writer {
 public:
  explicit Writer(std::ostream& out) : out_(out) {}

  void Write(const Value& value) {
    Put("{\"dtype\": \"");
    Put(DTypeName(value.dtype()));
    Put(value.is_nested() ? "\", \"members\": " : "\", \"value\": ");
    WriteWhole(value);
    Put("}");
  }

  void WriteWhole(const Value& value) {
    if (value.is_nested()) return WriteItems(value.nested(), 0, 0, CountItems(value));
    int64_t next = 0;
    WriteArray(value.tensor(), value.tensor().shape(), next);
  }

  void WriteItem(const Value& value, int64_t item) {
    if (value.is_nested()) return WriteItem(value.nested(), 0, item);
    const Tensor& rows = value.tensor();
    int64_t next = item * (rows.size() / rows.shape()[0]);
    WriteArray(rows, absl::MakeSpan(rows.shape()).subspan(1), next);
  }

  void Put(std::string_view text) {
    buffer_.append(text);
    if (buffer_.size() >= kFlushBytes) Flush();
  }

  void Flush() {
    out_.write(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
    buffer_.clear();
  }

 private:
  static constexpr size_t kFlushBytes = size_t{1} << 16;

  // An array of the groups of `level` in [begin, end), or past the last level of those members.
  void WriteItems(const NestedTensor& nested, size_t level, int64_t begin, int64_t end) {
    Put("[");
    for (int64_t item = begin; item < end && out_; ++item) {
      if (item > begin) Put(", ");
      WriteItem(nested, level, item);
    }
    Put("]");
  }

  void WriteItem(const NestedTensor& nested, size_t level, int64_t item) {
    if (level < nested.groups().size()) {
      const absl::Span<const int64_t> offsets = nested.groups()[level].offsets();
      return WriteItems(nested, level + 1, offsets[item], offsets[item + 1]);
    }
    int64_t next = nested.ElementOffset(item);
    WriteArray(nested.values(), nested.ShapeOf(item), next);
  }

  // Takes its elements from `values`, starting at `next`.
  void WriteArray(const Tensor& values, absl::Span<const int64_t> shape, int64_t& next) {
    if (shape.empty()) return WriteNumber(LoadElement(values.dtype(), values.data(), next++));
    Put("[");
    for (int64_t i = 0; i < shape[0] && out_; ++i) {
      if (i > 0) Put(", ");
      WriteArray(values, shape.subspan(1), next);
    }
    Put("]");
  }

  void WriteNumber(Number number) {
    const uint64_t bits = number.bits();
    if (number.dtype() == DType::kBool) return Put(bits != 0 ? "true" : "false");
    if (number.dtype() == DType::kInt64)
      return Put(fmt::format_int(static_cast<int64_t>(bits)).c_str());
    if (number.dtype() == DType::kUInt64) return Put(fmt::format_int(bits).c_str());

    // A float32's own shortest digits would read back as another float64, and now and then round
    // from there to another float32.
    const auto value = std::bit_cast<double>(bits);
    if (std::isnan(value)) return Put("NaN");
    if (std::isinf(value)) return Put(value < 0 ? "-Infinity" : "Infinity");
    char digits[32];
    const std::string_view text(digits, fmt::format_to(&digits[0], FMT_COMPILE("{}"), value));
    Put(text);
    if (std::ranges::none_of(text, [](char c) { return c == '.' || c == 'e'; })) Put(".0");
  }

  std::ostream& out_;
  fmt::memory_buffer buffer_;
};

}  // namespace

void WriteJson(absl::Span<const Value> values, std::ostream& out) {
  Writer writer(out);
  writer.Put("[");
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) writer.Put(",\n ");
    writer.Write(values[i]);
  }
  writer.Put("]\n");
  writer.Flush();
}

// The inverse of WriteJson, so the two change together.
std::vector<JsonFile::Result> JsonFile::FindResults(std::string_view text) {
  std::string_view rest = text;
  const auto take = [&](std::string_view token) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    const bool found = rest.starts_with(token);
    if (found) rest.remove_prefix(token.size());
    return found;
  };
  const auto take_until = [&](std::string_view stops) {
    const size_t end = std::min(rest.find_first_of(stops), rest.size());
    return std::exchange(rest, rest.substr(end)).substr(0, end);
  };
  const auto take_dtype = [&]() -> std::optional<DType> {
    if (!(take("\"dtype\"") && take(":") && take("\""))) return std::nullopt;
    const std::optional<DType> dtype = DTypeFromName(take_until("\""));
    return take("\"") ? dtype : std::nullopt;
  };
  std::vector<Result> results;
  while (take(results.empty() ? "[" : ",")) {
    if (!take("{")) return {};
    std::optional<DType> dtype = take_dtype();
    if (dtype && !take(",")) return {};
    const bool nested = take("\"members\"");
    if (!((nested || take("\"value\"")) && take(":"))) return {};
    const size_t begin = text.size() - rest.size();
    std::string_view items = take_until("}\"");
    if (!dtype) {
      items = items.substr(0, items.rfind(','));
      dtype = take_dtype();
    }
    if (!dtype || !take("}")) return {};
    results.push_back({*dtype, nested, begin, begin + items.size()});
  }
  return take("]") && take("") && rest.empty() ? results : std::vector<Result>();
}

absl::Status WriteJsonItems(absl::Span<const NamedValue> values, bool lines, std::ostream& out) {
  Writer writer(out);
  const auto& [first_name, first] = values[0];
  const bool records = !first_name.empty();
  if (!records && !lines) {
    writer.WriteWhole(first);
    writer.Put("\n");
    writer.Flush();
    return absl::OkStatus();
  }
  std::vector<std::string> keys;
  for (const auto& [name, value] : values) {
    if (!value.is_nested() && value.tensor().rank() == 0) {
      return Invalid("{} has rank 0, so it has no items; use .safetensors or .npz",
                     records ? "'" + name + "'" : "the array");
    }
    if (CountItems(value) != CountItems(first)) {
      return Invalid("'{}' has {} items but '{}' has {}, so they do not make records", name,
                     CountItems(value), first_name, CountItems(first));
    }
    keys.push_back(records ? (keys.empty() ? "{" : ", ") + JsonString(name) + ": " : "");
  }
  if (!lines) writer.Put("[");
  for (int64_t item = 0; item < CountItems(first) && out; ++item) {
    if (item > 0 && !lines) writer.Put(",\n ");
    for (size_t i = 0; i < values.size(); ++i) {
      writer.Put(keys[i]);
      writer.WriteItem(values[i].second, item);
    }
    if (records) writer.Put("}");
    if (lines) writer.Put("\n");
  }
  if (!lines) writer.Put("]\n");
  writer.Flush();
  return absl::OkStatus();
}

std::string ResultName(size_t index) { return fmt::format("result_{}", index); }

std::string JsonString(std::string_view text) {
  JsonBuffer quoted;
  rapidjson::Writer<JsonBuffer>(quoted).String(text.data(), text.size());
  return {quoted.GetString(), quoted.GetSize()};
}

}  // namespace tensorwise
