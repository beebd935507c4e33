// A safetensors file is the length of a header in 8 bytes, the header, and the arrays' elements
// with no gaps. The header is JSON: {"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
// ...}
#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <ostream>
#include <tuple>
#include <utility>

#include "fmt/ranges.h"
#include "rapidjson/error/en.h"
#include "rapidjson/memorystream.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/io/json_library.h"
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
  return fmt::format("{}{}",
                     IsFloat(dtype)           ? 'F'
                     : IsSignedInteger(dtype) ? 'I'
                                              : 'U',
                     8 * SizeOf(dtype));
}

struct HeaderEntry {
  std::string dtype;
  Shape shape;
  int64_t begin = 0;
  int64_t end = 0;
};

// A handler of tokens, since newer compilers reject the document class of RapidJSON 1.1. Inside one
// bracket are the names, inside two their fields, and inside three the counts. Fields that it does
// not know are ignored.
class HeaderHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, HeaderHandler> {
 public:
  bool StartObject() {
    const bool allowed = depth_ < 2 || Default();
    ++depth_;
    return allowed;
  }
  bool EndObject(rapidjson::SizeType /*count*/) {
    if (--depth_ != 1 || name_ == kMetadataKey) return true;
    if (!dtype_ || !shape_ || !offsets_ || offsets_->size() != 2) return false;
    file.names.push_back(name_);
    entries.push_back({*dtype_, *shape_, offsets_->front(), offsets_->back()});
    return offsets_->front() <= offsets_->back();
  }
  bool StartArray() {
    const bool counts = depth_ == 2 && Counts() != nullptr;
    if (counts) Counts()->emplace();
    const bool allowed = counts || Default();
    ++depth_;
    return allowed;
  }
  bool EndArray(rapidjson::SizeType /*count*/) {
    --depth_;
    return true;
  }
  bool Key(const char* text, rapidjson::SizeType length, bool /*copy*/) {
    if (depth_ == 2) field_.assign(text, length);
    if (depth_ != 1) return true;
    name_.assign(text, length);
    dtype_.reset();
    shape_ = offsets_ = std::nullopt;
    return true;
  }
  bool String(const char* text, rapidjson::SizeType length, bool /*copy*/) {
    if (depth_ == 2 && name_ == kMetadataKey) {
      file.metadata[field_].assign(text, length);
      return true;
    }
    if (depth_ == 2 && field_ == "dtype") dtype_.emplace(text, length);
    return Default();
  }
  bool Uint(unsigned count) { return Uint64(count); }
  bool Uint64(uint64_t count) {
    if (depth_ != 3 || Counts() == nullptr || count > INT64_MAX) return Default();
    (*Counts())->push_back(static_cast<int64_t>(count));
    return true;
  }
  bool Null() { return (depth_ == 1 && name_ == kMetadataKey) || Default(); }
  // Whether a value may stand here that has no use.
  bool Default() { return depth_ >= 2 && name_ != kMetadataKey && Counts() == nullptr; }

  // Why it stopped the parser.
  absl::Status Refusal() const {
    if (name_.empty() && depth_ <= 1) return Invalid("the header is not a JSON object of objects");
    if (name_ == kMetadataKey) return Invalid("the metadata must be an object of strings");
    return Invalid("'{}' lacks a valid dtype, shape or data_offsets", name_);
  }

  ArrayFile file;
  std::vector<HeaderEntry> entries;

 private:
  // What the current field fills, if it is an array of counts.
  std::optional<Shape>* Counts() {
    if (name_ == kMetadataKey) return nullptr;
    return field_ == "shape" ? &shape_ : field_ == "data_offsets" ? &offsets_ : nullptr;
  }

  int64_t depth_ = 0;
  std::string name_;
  std::string field_;
  std::optional<std::string> dtype_;
  std::optional<Shape> shape_;
  std::optional<Shape> offsets_;
};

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

  HeaderHandler handler;
  rapidjson::MemoryStream header(bytes.view.data() + 8, length);
  constexpr unsigned kFlags =
      rapidjson::kParseIterativeFlag | rapidjson::kParseValidateEncodingFlag;
  const rapidjson::ParseResult parsed = JsonReader().Parse<kFlags>(header, handler);
  if (parsed.Code() == rapidjson::kParseErrorTermination) return handler.Refusal();
  if (parsed.IsError()) {
    return Invalid("bad JSON at byte {} of the header: {}", parsed.Offset(),
                   rapidjson::GetParseError_En(parsed.Code()));
  }

  ArrayFile file = std::move(handler.file);
  const Bytes data = {bytes.view.substr(8 + length), bytes.owner};
  TW_RETURN_IF_ERROR(CheckCoverage(file.names, handler.entries, std::ssize(data.view)));
  file.read = [entries = std::move(handler.entries), data](size_t index) {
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
