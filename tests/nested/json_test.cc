#include "tensorwise/nested/io/json.h"

#include <bit>
#include <cmath>
#include <sstream>

#include "tensorwise/nested/element.h"
#include "tensorwise/nested/format.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/tests/nested/helpers.h"
#include "tensorwise/tests/nested/scratch_file.h"

namespace tensorwise {
namespace {

using namespace std::string_literals;

absl::StatusOr<NestedTensor> Members(const ScratchFile& file, const LoadOptions& options) {
  TW_ASSIGN_OR_RETURN(const Value value, Load(file.path, options));
  return value.nested();
}
absl::StatusOr<NestedTensor> Lines(const std::string& text, const LoadOptions& options = {}) {
  return Members({text, ".jsonl"}, options);
}
absl::StatusOr<NestedTensor> Array(const std::string& text, const LoadOptions& options = {}) {
  return Members({text, ".json"}, options);
}
absl::StatusOr<Tensor> Shared(const std::string& text, const char* ending = ".json") {
  TW_ASSIGN_OR_RETURN(const Value value, Load(ScratchFile(text, ending).path, {.nested = false}));
  return value.tensor();
}

using Records = std::map<std::string, Value>;

absl::StatusOr<Records> Fields(const std::string& text, const char* ending = ".jsonl",
                               const std::vector<DataFile::Field>& fields = {{"x"},
                                                                             {"e", {}, false}}) {
  TW_ASSIGN_OR_RETURN(const DataFile file, DataFile::Open(ScratchFile(text, ending).path));
  return file.LoadFields(fields);
}

std::string Json(absl::Span<const Value> values) {
  std::ostringstream out;
  WriteJson(values, out);
  return out.str();
}

std::string MembersJson(const NestedTensor& nested) {
  const std::string json = Json({nested});
  const size_t start = json.find('[', 1);
  return json.substr(start, json.rfind('}') - start);
}

std::string Describe(const NestedTensor& nested) {
  return fmt::format("{}{} {}", nested.dtype(), MemberShapeText(nested.member_shape()),
                     MembersJson(nested));
}

TEST(Json, ReadsMembers) {
  const std::pair<absl::StatusOr<NestedTensor>, const char*> rows[] = {
      {Lines("[1, 2]\n[]\n[3]"), "int64[*] [[1, 2], [], [3]]"},
      {Array("[[1, 2],\n [], [3]]\n"), "int64[*] [[1, 2], [], [3]]"},
      {Lines("\xEF\xBB\xBF[1]\r\n\r\n \t\n\xEF\xBB\xBF[2]\r[3]\r\n"), "int64[*] [[1], [2], [3]]"},
      {Lines("\xFF\xFE[\0001\0]\0\r\0\n\0"s), "int64[*] [[1]]"},
      {Lines("\xFE\xFF\0[\0001\0]"s), "int64[*] [[1]]"},
      {Lines("[1]\n[1.5]"), "float64[*] [[1.0], [1.5]]"},
      {Lines("[true, false]"), "bool[*] [[true, false]]"},
      {Lines("[true, 2]"), "int64[*] [[1, 2]]"},
      {Lines("1\n2\n"), "int64[] [1, 2]"},
      {Lines(""), "float64[*] []"},
      {Array("[]"), "float64[*] []"},
      {Lines("[]\n[]"), "float64[*] [[], []]"},
      {Lines("[]\n[[1, 2, 3]]"), "int64[*, 3] [[], [[1, 2, 3]]]"},
      {Lines("[]\n[[], []]"), "float64[*, 0] [[], [[], []]]"},
      {Lines("[[], []]\n[[[1, 2]], [[3, 4]]]"), "int64[2, *, 2] [[[], []], [[[1, 2]], [[3, 4]]]]"},
      {Lines("[[1]]\n[]\n[[1, 2]]"), "int64[*, *] [[[1]], [], [[1, 2]]]"},
      {Lines("[1]\n[2]", {.ragged = std::vector<int>()}), "int64[1] [[1], [2]]"},
      {Lines("[NaN, Infinity, -Infinity, -0.0, 1e-400, -1e-400, 5e-324, 1E2]"),
       "float64[*] [[NaN, Infinity, -Infinity, -0.0, 0.0, -0.0, 5e-324, 100.0]]"},
      {Lines("-9223372036854775808\n9007199254740993"),
       "int64[] [-9223372036854775808, 9007199254740993]"},
      {Lines("18446744073709551615", {DType::kUInt64}), "uint64[] [18446744073709551615]"},
      {Lines("100000000000000000000\n0.5"), "float64[] [1e+20, 0.5]"},
      {Lines("[2.0, 1.5e+3, -0.0, 100e-2, 9007199254740993.0]", {DType::kInt64}),
       "int64[*] [[2, 1500, 0, 1, 9007199254740993]]"},
      {Lines("[0, 1, true]", {DType::kBool}), "bool[*] [[false, true, true]]"},
      // Through float64 this would be a tie, and round down.
      {Lines("16777217.0000000001\n1e-50", {DType::kFloat32}), "float32[] [16777218.0, 0.0]"},
      {Lines("0.1", {DType::kBFloat16}), "bfloat16[] [0.10009765625]"},
  };
  for (const auto& [read, text] : rows) {
    EXPECT_EQ(read.ok() ? Describe(*read) : read.status().ToString(), text);
  }
}

TEST(Json, RefusesBadMembers) {
  ExpectRefusals({
      {Load("no/such.jsonl"), "NOT_FOUND: no/such.jsonl: No such file"},
      {Load(testing::TempDir()), "Is a directory"},
      {Lines("[1]\r\n\r\n[2,]"), "x.jsonl:3: bad JSON at ']': JSON allows no comma before"},
      {Fields("[{\"x\": 1,\n}]", ".json"),
       "x.json:2: bad JSON at '}]': JSON allows no comma before"},
      {Lines("// x\n[1]"), "x.jsonl:1: bad JSON at '// x': JSON has no comments"},
      {Lines("[1] # x"), "x.jsonl:1: bad JSON at '# x': JSON has no comments"},
      {Lines("[1]\n[2,\n3]"), "x.jsonl:2: the line ends inside an item"},
      {Lines("[1] [2]"), "A line must hold one item"},
      {Lines("[1]\n]"), "x.jsonl:2: bad JSON at ']': Invalid value"},
      {Lines("[1]\n\0[2]"s), "x.jsonl:2: a null byte"},
      {Lines("\xFF\xFE[\0\0\0]\0"s), "broken UTF-16"},
      {Array(" \n"), "the file is empty"},
      {Array("[[1],\n[2\n"), "x.json:2: the file ends too soon"},
      {Array("[1]\n[2]"), "name it .jsonl"},
      {Array("3"), "must hold one array"},
      {Array("[[1],\n[null]]"), "x.json:2: member 1: expected a number or an array but found null"},
      {Lines("[\"1\"]"), "found a string"},
      {Lines("{\"x\": 1, \"y\": 2}"), "name one of [x, y]"},
      {Lines("[1]\n[[1], [2, 3]]"),
       "x.jsonl:2: member 1: not rectangular: axis 1 has extent 1 and then 2"},
      {Lines("[1, [2]]"), "not rectangular"},
      {Lines("[[1], 2]"), "not rectangular"},
      {Lines("[[], 2]"), "not rectangular"},
      {Lines("[[], [[]]]"), "not rectangular"},
      {Lines("[]\n[1]\n[[1]]"), "x.jsonl:3: member 2: its rank is 2 but that of member 1 is 1"},
      {Lines("[]\n1"), "x.jsonl:1: member 0: its rank is 1"},
      {Lines("[1]\n[[]]"), "member 1: its rank is 2"},
      {Lines(std::string(1000000, '[')), "over the limit of 16"},
      {Lines("[1]\n\n[1, 2]", {.ragged = std::vector<int>()}),
       "x.jsonl:3: member 1: axis 0 is not ragged"},
      {Lines("[1]", {.ragged = std::vector{3}}), "x.jsonl: ragged axis 3 is out of range"},
      {Lines("[1]\n[]\n[256]", {DType::kUInt8}), "x.jsonl:3: member 2: 256 does not fit uint8"},
      {Lines("9223372036854775808"), "does not fit int64; name a dtype"},
      {Lines("1.0000000000000000001", {DType::kInt32}), "does not fit int32"},
      {Lines("1e-400", {DType::kInt32}), "does not fit int32"},
      {Lines("NaN", {DType::kInt32}), "NaN does not fit int32"},
      {Lines("2", {DType::kBool}), "2 does not fit bool"},
      {Lines("1e39", {DType::kFloat32}), "does not fit float32"},
      {Lines("70000", {DType::kFloat16}), "does not fit float16"},
      {Lines("9e308"), "does not fit float64"},
      {Lines("1e400"), "does not fit float64"},
      {Lines("NaN.5"), "NaN.5 is not a number"},
  });
}

TEST(Json, ReadsAndWritesGroups) {
  const auto field = [](const std::string& text) -> absl::StatusOr<NestedTensor> {
    const absl::StatusOr<Records> records = Fields(text, ".jsonl", {{"x", {.groups = 1}, false}});
    if (!records.ok()) return records.status();
    return records->at("x").nested();
  };
  const std::pair<absl::StatusOr<NestedTensor>, const char*> rows[] = {
      {Lines("[[1, 2], []]\n[]\n[[3]]", {.groups = 1}), "int64[*] [[[1, 2], []], [], [[3]]]"},
      {Array("[[1, 2], [], [3]]", {.groups = 1}), "int64[] [[1, 2], [], [3]]"},
      {Lines("[[], [1, 2]]\n[]\n[[3]]", {.groups = 2}), "int64[] [[[], [1, 2]], [], [[3]]]"},
      {Lines("[[], [[1, 2]]]", {.groups = 1}), "int64[*, 2] [[[], [[1, 2]]]]"},
      {Lines("[]\n[[]]", {.groups = 2}), "float64[*] [[], [[]]]"},
      {Lines("", {.groups = 16}), "float64[*] []"},
      {Lines("[1]", {.groups = 0}), "int64[*] [[1]]"},
      {field("{\"x\": [[1], [2, 3]]}\n{\"x\": []}"), "int64[*] [[[1], [2, 3]], []]"},
      {field("{\"x\": []}"), "float64[*] [[]]"},
  };
  for (const auto& [read, text] : rows) {
    EXPECT_EQ(read.ok() ? Describe(*read) : read.status().ToString(), text);
  }
  ExpectRefusals({
      {Lines("[[1]]\n[2]", {.groups = 2}),
       "x.jsonl:2: member 1: expected an array for a group of level 1 but found 2"},
      {Lines("[[1], [2]]\n[3]", {.groups = 1}), "x.jsonl:2: member 2: its rank is 0"},
      {Lines("[1]", {.groups = -1}), "levels of groups, not -1"},
      {Fields("", ".jsonl", {{"x", {.groups = 17}}}), "levels of groups, not 17"},
      {field(R"({"x": 1})"), "field 'x', member 0: expected an array for a group"},
      {field(R"({"x": [], "x": []})"), "the field 'x' twice"},
      {field("{\"x\": [1, 2]}\n{}"), "record 1 has no field 'x'"},
  });
}

TEST(Json, ReadsSharedArrays) {
  EXPECT_EQ(ToString(Must(Shared("2.5"))), "float64: 2.5");
  EXPECT_EQ(ToString(Must(Shared("[[1, 2],\n[3, 4]]"))), "int64[2, 2]: [[1, 2], [3, 4]]");
  EXPECT_EQ(ToString(Must(Shared("[1, 2]\n[3, 4]", ".jsonl"))), "int64[2, 2]: [[1, 2], [3, 4]]");
  EXPECT_EQ(ToString(Must(Shared("[[], []]"))), "float64[2, 0]: [[], []]");
  EXPECT_EQ(ToString(Must(Shared("", ".jsonl"))), "float64[0]: []");
  ExpectRefusals({
      {Shared("[[1],\n[]]"), "x.json:2: not rectangular"},
      {Shared("[1]\n[]", ".jsonl"), "x.jsonl:2: row 1 has shape [0] but row 0 has [1]"},
      {Shared(""), "the file is empty"},
  });
}

TEST(Json, ReadsRecords) {
  const std::string deep = std::string(1000000, '[') + std::string(1000000, ']');
  const std::string text = R"({"s": "a\n\"]", "x": [1], "o": {"x": null, "e": [1, []]}})"
                           "\n{\"deep\": " +
                           deep + R"(, "\u0078": [2, 3]})";
  EXPECT_THAT(Must(DataFile::Open(ScratchFile(text, ".jsonl").path)).names(),
              testing::ElementsAre("s", "x", "o"));
  const Records records = Must(Fields(text));
  EXPECT_EQ(records.size(), 1);
  EXPECT_EQ(Describe(records.at("x").nested()), "int64[*] [[1], [2, 3]]");

  const Records both = Must(Fields(R"([{"x": [], "e": true}, {"e": false, "x": [1.5]}])", ".json"));
  EXPECT_EQ(Describe(both.at("x").nested()), "float64[*] [[], [1.5]]");
  EXPECT_EQ(Describe(both.at("e").nested()), "bool[] [true, false]");
  EXPECT_EQ(Must(Fields("")).at("x").nested().members(), 0);
}

TEST(Json, RefusesBadRecords) {
  ExpectRefusals({
      {Fields("{\"x\": 1}\n{\"y\": 1, \"z\": 2}"),
       "x.jsonl:2: record 1 has no field 'x'; its fields are [y, z]"},
      {Fields("{\"x\": 1, \"e\": 1}\n{\"x\": 1}"), "record 1 has no field 'e'"},
      {Fields("{\"x\": 1}\n{\"x\": 1, \"e\": 1}"),
       "record 1 has the field 'e' but record 0 does not"},
      {Fields(R"({"x": 1, "x": 2})"), "the field 'x' twice"},
      {Fields("{\"s\": \"\\n\", \"x\": 1}\n{\"x\": null}"),
       "x.jsonl:2: field 'x', member 1: expected a number"},
      {Fields(R"({"x": [{}]})"), "found an object"},
      {Fields("[1]"), "expected a record"},
      {Fields("[1]", ".json"), "expected a record"},
      {Fields(R"({"x": 1})", ".json"), "name it .jsonl"},
      {Fields("", ".jsonl", {{"x"}, {"x"}}), "asked for twice"},
  });
}

TEST(Json, WritesEachResult) {
  const NestedTensor nested = Must(NestedTensor::FromOffsets(Iota({4}), {1, 3, 3}));
  EXPECT_EQ(Json({nested, Iota({}, 7)}),
            "[{\"dtype\": \"int64\", \"members\": [[1, 2], []]},\n"
            " {\"dtype\": \"int64\", \"value\": 7}]\n");
}

TEST(Json, RandomBitsReadBackExactly) {
  std::mt19937_64 random(3);
  for (DType dtype : kAllDTypes) {
    const Tensor values = Must(Tensor::Allocate(dtype, {5000}));
    auto* bytes = static_cast<uint8_t*>(values.mutable_data());
    for (int64_t i = 0; i < values.byte_size(); ++i) bytes[i] = random();
    const std::string json = MembersJson(Must(NestedTensor::FromStacked(values)));

    // Also as whatever the digits say, for a reader that knows no dtype.
    for (const bool told : {true, dtype == DType::kUInt64}) {
      const Tensor read = Must(Array(json, told ? LoadOptions{dtype} : LoadOptions())).values();
      ASSERT_EQ(read.size(), values.size());
      for (int64_t i = 0; i < values.size(); ++i) {
        const uint64_t want = LoadElement(dtype, values.data(), i).bits();
        const uint64_t got = LoadElement(read.dtype(), read.data(), i).bits();
        const auto is_nan = [&](uint64_t bits) {
          return IsFloat(dtype) && std::isnan(std::bit_cast<double>(bits));
        };
        ASSERT_TRUE(got == want || (is_nan(got) && is_nan(want))) << ToString(dtype) << " " << i;
      }
    }
  }
}

TEST(Json, DamagedFilesAreReadOrRefusedWithTheirLine) {
  std::mt19937_64 random(4);
  const std::string alphabet = "[]{},:\"\\\n -.e019NtI";
  for (int round = 0; round < 2000; ++round) {
    std::string text = round % 2 == 0
                           ? "[[1, 2.5], [-3, 4e2]]\n[]\n[[true, NaN]]\n"
                           : "{\"x\": [1, 2], \"s\": \"a\"}\n{\"o\": {\"k\": []}, \"x\": []}\n";
    for (int64_t edits = Draw(random, 1, 3); edits > 0; --edits) {
      text.replace(Draw(random, 0, std::ssize(text)), Draw(random, 0, 2), Draw(random, 0, 1),
                   alphabet[random() % alphabet.size()]);
    }
    const absl::Status status =
        round % 2 == 0 ? Lines(text, {.groups = round % 3}).status() : Fields(text).status();
    ASSERT_THAT(status.ToString(), testing::ContainsRegex("^OK$|x.jsonl:[1-6]: ")) << text;
  }
}

}  // namespace
}  // namespace tensorwise
