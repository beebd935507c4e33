// A safetensors file is the length of a header in 8 bytes, the header, and the arrays' elements
// with no gaps. The header is JSON: {"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
// ...}
#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <ostream>
#include <tuple>

#include "fmt/ranges.h"
#include "rapidjson/document.h"
#include "rapidjson/error/en.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/nested/strided.h"

namespace tensorwise {
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";
// The safetensors package's own limit.
constexpr uint64_t kLongestHeader = 100'000'000;

std::string SafetensorsCode(DType dtype) {
  if (dtype == DType::kBool) return "BOOL";
  if (dtype == DType::kBFloat16) return "BF16";
  return fmt::format("{}{}", IsFloat(dtype) ? 'F' : IsSigned(dtype) ? 'I' : 'U', 8 * SizeOf(dtype));
}

struct HeaderEntry {
  std::string dtype;
  Shape shape;
  int64_t begin = 0;
  int64_t end = 0;
};

std::string StringOf(const rapidjson::Value& string) {
  return {string.GetString(), string.GetStringLength()};
}

// The member `key` of `object`, if it is an array of integers that are not negative.
std::optional<Shape> CountsAt(const rapidjson::Value& object, const char* key) {
  const auto found = object.FindMember(key);
  if (found == object.MemberEnd() || !found->value.IsArray()) return std::nullopt;
  Shape counts;
  for (const rapidjson::Value& item : found->value.GetArray()) {
    if (!item.IsInt64() || item.GetInt64() < 0) return std::nullopt;
    counts.push_back(item.GetInt64());
  }
  return counts;
}

std::optional<HeaderEntry> ParseEntry(const rapidjson::Value& object) {
  if (!object.IsObject()) return std::nullopt;
  const auto dtype = object.FindMember("dtype");
  const std::optional<Shape> shape = CountsAt(object, "shape");
  const Shape offsets = CountsAt(object, "data_offsets").value_or(Shape());
  if (dtype == object.MemberEnd() || !dtype->value.IsString() || !shape || offsets.size() != 2 ||
      offsets[0] > offsets[1]) {
    return std::nullopt;
  }
  return HeaderEntry{StringOf(dtype->value), *shape, offsets[0], offsets[1]};
}

absl::Status CheckCoverage(const std::vector<std::string>& names,
                           const std::vector<HeaderEntry>& entries, int64_t size) {
  std::vector<std::tuple<int64_t, int64_t, size_t>> spans;
  spans.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i)
    spans.emplace_back(entries[i].begin, entries[i].end, i);
  std::ranges::sort(spans);
  int64_t next = 0;
  for (const auto& [begin, end, index] : spans) {
    if (begin != next) {
      return Invalid("'{}' starts at byte {} of the data but what precedes it ends at {}",
                     names[index], begin, next);
    }
    next = end;
  }
  if (next == size) return absl::OkStatus();
  return Invalid("{}the header lists {} bytes of data but {} follow it",
                 next > size ? "it is cut short: " : "", next, size);
}

absl::StatusOr<Tensor> ReadEntry(const HeaderEntry& entry, const Bytes& data) {
  const DType* const dtype = std::ranges::find(kAllDTypes, entry.dtype, SafetensorsCode);
  if (dtype == std::end(kAllDTypes)) return Invalid("dtype {:.20} is not supported", entry.dtype);
  ElementCount count(*dtype);
  for (const int64_t extent : entry.shape) count.Multiply(extent);
  if (!count.valid() || count.value() * SizeOf(*dtype) != entry.end - entry.begin) {
    return Invalid("{}{} does not take the {} bytes that the header gives it", DTypeName(*dtype),
                   ShapeText(entry.shape), entry.end - entry.begin);
  }
  return FromStrided({.dtype = *dtype,
                      .shape = entry.shape,
                      .data = data.view.data() + entry.begin,
                      .owner = data.owner});
}

}  // namespace

absl::StatusOr<ArrayFile> OpenSafetensors(const Bytes& bytes) {
  uint64_t length = 0;
  if (bytes.view.size() >= 8) std::memcpy(&length, bytes.view.data(), 8);
  if (length > kLongestHeader) {
    return Invalid("it does not start as a safetensors file does{}",
                   bytes.view.starts_with("version https://git-lfs")
                       ? ": it is a Git LFS pointer, so run `git lfs pull`"
                       : "");
  }
  if (8 + length > bytes.view.size()) return Invalid("it is cut short, inside the header");

  // Neither this parser nor the document's destructor recurses.
  rapidjson::Document header;
  header.Parse<rapidjson::kParseIterativeFlag | rapidjson::kParseValidateEncodingFlag>(
      bytes.view.data() + 8, length);
  if (header.HasParseError()) {
    return Invalid("bad JSON at byte {} of the header: {}", header.GetErrorOffset(),
                   rapidjson::GetParseError_En(header.GetParseError()));
  }
  if (!header.IsObject()) return Invalid("the header is not a JSON object");

  ArrayFile file;
  std::vector<HeaderEntry> entries;
  for (const auto& [key, value] : header.GetObject()) {
    std::string name = StringOf(key);
    if (name != kMetadataKey) {
      std::optional<HeaderEntry> entry = ParseEntry(value);
      if (!entry) return Invalid("'{}' lacks a valid dtype, shape or data_offsets", name);
      entries.push_back(*std::move(entry));
      file.names.push_back(std::move(name));
    } else if (value.IsObject()) {
      for (const auto& [label, text] : value.GetObject()) {
        if (!text.IsString()) return Invalid("the metadata '{}' is not a string", StringOf(label));
        file.metadata.emplace(StringOf(label), StringOf(text));
      }
    }
  }
  const Bytes data = {bytes.view.substr(8 + length), bytes.owner};
  TW_RETURN_IF_ERROR(CheckCoverage(file.names, entries, std::ssize(data.view)));
  file.read = [entries = std::move(entries), data](size_t index) {
    return ReadEntry(entries[index], data);
  };
  return file;
}

absl::Status WriteSafetensors(const NamedArrays& arrays, const Metadata& metadata,
                              std::ostream& out) {
  // With the widest elements first, every array is aligned.
  std::vector<size_t> order(arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(-SizeOf(arrays[i].second.dtype()), i); });
  std::vector<int64_t> begins(arrays.size());
  int64_t next = 0;
  for (const size_t i : order) begins[i] = std::exchange(next, next + arrays[i].second.byte_size());

  std::string header = fmt::format("{{\"{}\":{{", kMetadataKey);
  for (const auto& [key, value] : metadata) {
    header += (header.ends_with('{') ? "" : ",") + JsonString(key) + ":" + JsonString(value);
  }
  header += "}";
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto& [name, tensor] = arrays[i];
    if (name == kMetadataKey) return Invalid("safetensors reserves the name {}", name);
    header +=
        fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", JsonString(name),
                    SafetensorsCode(tensor.dtype()), fmt::join(tensor.shape(), ","), begins[i],
                    begins[i] + tensor.byte_size());
  }
  header += "}";
  header.append(63 - (8 + header.size() + 63) % 64, ' ');

  const uint64_t length = header.size();
  if (length > kLongestHeader) return Invalid("the header is over {} bytes", kLongestHeader);
  out.write(reinterpret_cast<const char*>(&length), 8) << header;
  for (const size_t i : order) {
    out.write(static_cast<const char*>(arrays[i].second.data()), arrays[i].second.byte_size());
  }
  return absl::OkStatus();
}

}  // namespace tensorwise
