// The targets for .npy, safetensors and JSON files.
//
// A change to a binary header would nearly always be refused for the lengths that it upsets. So an
// input that starts with '{' is a header, a null and the start of the data, and is given lengths to
// suit. Any other input is a whole file.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <sstream>

#include "absl/strings/str_split.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/archive.h"
#include "tensorwise/nested/io/binary.h"
#include "tensorwise/nested/io/convert.h"
#include "tensorwise/nested/io/json.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/tests/fuzz/target.h"

namespace tensorwise::fuzz {
namespace {

constexpr uint64_t kMostDataBytes = 1 << 12;

const LoadOptions kLoadOptions[] = {{.dtype = DType::kInt16},
                                    {.ragged = std::vector{0}},
                                    {.dtype = DType::kFloat32, .ragged = std::vector{0, -1}},
                                    {.groups = 0},
                                    {.groups = 2},
                                    {.nested = false}};

// With no slack after them, so that the sanitizer sees any overrun.
Bytes ExactBytes(std::string_view file) {
  const auto owner = std::make_shared<std::vector<char>>(file.begin(), file.end());
  return {{owner->data(), owner->size()}, owner};
}

// Those that `suffix` follows.
std::vector<uint64_t> NumbersIn(std::string_view text, std::string_view suffix) {
  std::vector<uint64_t> numbers;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at < end; ++at) {
    uint64_t number = 0;
    const auto [after, error] = std::from_chars(at, end, number);
    if (error != std::errc()) continue;
    if (std::string_view(after, end).starts_with(suffix)) numbers.push_back(number);
    at = after - 1;
  }
  return numbers;
}

struct Framing {
  std::string_view magic;
  size_t length_bytes;
  uint64_t (*data_bytes)(std::string_view header);

  Bytes FileOf(std::string_view input) const {
    if (!input.starts_with('{')) return ExactBytes(input);
    const std::string_view header = input.substr(0, input.find('\0'));
    std::string data(input.substr(std::min(header.size() + 1, input.size())));
    data.resize(std::min(data_bytes(header), kMostDataBytes));
    const uint64_t length = header.size();
    std::string file(magic);
    file.append(reinterpret_cast<const char*>(&length), length_bytes).append(header).append(data);
    return ExactBytes(file);
  }

  void AddSeeds(const std::string& file, std::vector<std::string>& seeds) const {
    uint64_t length = 0;
    std::memcpy(&length, &file[magic.size()], length_bytes);
    seeds.push_back(file);
    seeds.push_back(file.substr(magic.size() + length_bytes).insert(length, 1, '\0'));
  }
};

// The width of an element is a number in the header, as the extents are.
uint64_t NpyDataBytes(std::string_view header) {
  uint64_t product = 1;
  for (const uint64_t number : NumbersIn(header, "")) product *= number;
  return product;
}

uint64_t SafetensorsDataBytes(std::string_view header) {
  uint64_t last = 0;
  for (const uint64_t end : NumbersIn(header, "]}")) last = std::max(last, end);
  return last;
}

constexpr Framing kNpyFraming = {{"\x93NUMPY\1\0", 8}, 2, NpyDataBytes};
constexpr Framing kSafetensorsFraming = {"", 8, SafetensorsDataBytes};

// No option loses or adds an element.
void CheckConversions(const Value& value) {
  TW_CHECK(!ToString(value).empty());
  if (!IsSmall(value)) return;
  const auto count = [](const Value& of) {
    return of.is_nested() ? UsedValues(of.nested()).value().size() : of.tensor().size();
  };
  for (const LoadOptions& options : kLoadOptions) {
    const absl::StatusOr<Value> converted = ApplyOptions(value, options);
    if (!Accepted(converted.status())) continue;
    TW_CHECK(count(*converted) == count(value) && !Contents(*converted).empty());
  }
}

std::string NpyFile(const Tensor& tensor) {
  return NpyHeader(tensor).value().append(static_cast<const char*>(tensor.data()),
                                          tensor.byte_size());
}

bool RunNpy(std::string_view input) {
  const absl::StatusOr<Tensor> read = ReadNpy(kNpyFraming.FileOf(input));
  if (!Accepted(read.status())) return false;
  const Tensor tensor = WithPlainBools(*read).value();
  CheckConversions(tensor);
  TW_CHECK(Contents(ReadNpy(ExactBytes(NpyFile(tensor))).value()) == Contents(tensor));
  return true;
}

std::string SafetensorsFile(const std::string& name, const Value& value) {
  const ArchiveContents contents = SplitIntoArrays({{name, value}}).value();
  std::ostringstream out;
  TW_CHECK(WriteSafetensors(contents.arrays, contents.metadata, out).ok());
  return out.str();
}

// Those that load.
std::vector<Value> SafetensorsValues(const Bytes& bytes) {
  absl::StatusOr<ArrayFile> file = OpenSafetensors(bytes);
  if (!Accepted(file.status())) return {};
  const absl::StatusOr<Archive> archive = Archive::Of(*std::move(file));
  if (!Accepted(archive.status())) return {};
  std::vector<Value> values;
  const auto add = [&](const absl::StatusOr<Value>& value) {
    if (Accepted(value.status())) values.push_back(*value);
  };
  if (archive->names().empty()) add(archive->LoadUnnamed({}));
  for (const std::string& name : archive->names()) add(archive->Load(name, {}));
  return values;
}

bool RunSafetensors(std::string_view input) {
  const std::vector<Value> values = SafetensorsValues(kSafetensorsFraming.FileOf(input));
  for (const Value& value : values) {
    CheckConversions(value);
    if (!IsSmall(value)) continue;
    const std::vector<Value> again = SafetensorsValues(ExactBytes(SafetensorsFile("", value)));
    TW_CHECK(again.size() == 1 && Contents(again[0]) == Contents(value));
  }
  return !values.empty();
}

bool RunJson(std::string_view input) {
  const absl::StatusOr<TextFile> text = TextFile::Decode("x", ExactBytes(input).view);
  if (!Accepted(text.status())) return false;
  bool loaded = false;
  const auto check = [&](const absl::StatusOr<Value>& value) {
    if (!Accepted(value.status())) return;
    loaded = true;
    std::ostringstream out;
    WriteJson({*value}, out);
    LoadOptions options = {.nested = value->is_nested()};
    if (value->is_nested()) options.groups = value->nested().groups().size();
    std::ostringstream again;
    WriteJson({JsonFile::Of({"y", out.str()}, false)->Load(options).value()}, again);
    TW_CHECK(again.str() == out.str());
  };
  for (const bool lines : {false, true}) {
    const absl::StatusOr<JsonFile> file = JsonFile::Of(*text, lines);
    if (!Accepted(file.status())) continue;
    for (const LoadOptions& options : kLoadOptions) {
      if (file->names().empty()) {
        check(file->Load(options));
      } else if (const std::string& name = file->names().back(); file->holds_results()) {
        check(file->LoadResult(name, options));
      } else if (const auto values = file->LoadRecords({{name, options}});
                 Accepted(values.status())) {
        check(values->at(name));
      }
    }
  }
  return loaded;
}

Tensor Zeros(DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::Allocate(dtype, shape).value();
  std::memset(tensor.mutable_data(), 0, tensor.byte_size());
  return tensor;
}

std::vector<std::string> WithNumbers(const char* words) {
  return absl::StrSplit(std::string(words) +
                            " 0 1 2 3 8 16 -1 0,0 1,1,1,1,1,1,1,1 2147483648 4294967296"
                            " 1152921504606846976 9223372036854775807 18446744073709551616",
                        ' ');
}

}  // namespace

Target NpyTarget() {
  Target target = {RunNpy};
  target.words = WithNumbers(
      "'descr': 'shape': 'fortran_order': True False () (2,) 2L f2 f8 i4 "
      "u1 b1 c8 O >i2 =u8 [('a','<f4')]");
  for (const Tensor& tensor : {Zeros(DType::kFloat32, {2, 3}), Zeros(DType::kBool, {4}),
                               Zeros(DType::kInt64, {}), Zeros(DType::kUInt16, {2, 0, 3})}) {
    kNpyFraming.AddSeeds(NpyFile(tensor), target.seeds);
  }
  target.seeds.emplace_back("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 2)}");
  return target;
}

Target JsonTarget() {
  return {RunJson,
          {"[1, 2.5]\n[]\r\n[-3e2]", "[[[1], [2]], [], [[]]]", "[[[[true]]], [[], [[false]]]]",
           R"({"a": {"b": null}, "\u0078": [NaN, 1]})", R"([{"x": [[1, 2]]}, {"x": []}])",
           R"([{"dtype": "int8", "members": [[1], []]}, {"value": [2], "dtype": "float16"}])",
           std::string("\xFF\xFE[\0001\0]\0", 8)},
          WithNumbers(R"([ ] [] [[]], , true null -Infinity 1e400 1.5e18 -0.0 "x": "value" {})")};
}

Target SafetensorsTarget() {
  Target target = {RunSafetensors};
  target.words = WithNumbers(R"(values offsets shapes member_shape groups.0 arr_0 arr_1 x.values )"
                             R"(__metadata__ dtype shape data_offsets BOOL BF16 F64 I8 I64 U64 )"
                             R"(null [] {} "a":[{}], \u0000 1e3)");
  const auto axis = [](absl::Span<const int64_t> lengths) {
    return RaggedAxis::FromLengths(lengths).value();
  };
  const NestedTensor rows =
      NestedTensor::FromAxis(Zeros(DType::kInt8, {3, 2}), axis({1, 0, 2})).value();
  const Value values[] = {
      Zeros(DType::kFloat32, {2, 3}), rows, rows.WithGroups({axis({2}), axis({1, 2})}).value(),
      NestedTensor::FromStacked(Zeros(DType::kBool, {2, 2})).value(),
      NestedTensor::FromList({Zeros(DType::kUInt8, {1, 2}), Zeros(DType::kUInt8, {2, 1})}).value()};
  for (const Value& value : values) {
    for (const char* name : {"", "x"}) {
      kSafetensorsFraming.AddSeeds(SafetensorsFile(name, value), target.seeds);
    }
  }
  target.seeds.emplace_back(R"({"arr_0":{"dtype":"I8","shape":[2],"data_offsets":[0,2]},)"
                            R"("arr_1":{"dtype":"I8","shape":[1],"data_offsets":[2,3]}})");
  target.seeds.emplace_back(R"({"values":{"dtype":"I8","shape":[2],"data_offsets":[0,2]},)"
                            R"("offsets":{"dtype":"I8","shape":[2],"data_offsets":[2,4]}})");
  return target;
}

}  // namespace tensorwise::fuzz
