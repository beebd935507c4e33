// The files that list the op table's functions. `scripts/build function_lists` rewrites them.
#include <cstdlib>
#include <fstream>
#include <iterator>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops {
namespace {

constexpr std::pair<OpGroup, std::string_view> kHeadings[] = {
    {OpGroup::kShape, "Shape"},
    {OpGroup::kMap, "Maps"},
    {OpGroup::kChoice, "Choices and casts"},
    {OpGroup::kReduction, "Reductions"},
    {OpGroup::kNormaliser, "Normalisers"},
    {OpGroup::kContraction, "Contractions"},
    {OpGroup::kImage, "Images and low bits"},
    {OpGroup::kLayout, "Layout"},
    {OpGroup::kScan, "Scans"},
    {OpGroup::kOrder, "Order and pairs"},
    {OpGroup::kAcrossMembers, "Across members"}};
static_assert(std::size(kHeadings) == static_cast<size_t>(OpGroup::kHelper));

std::string MarkdownTables() {
  std::string text;
  for (const auto& [group, heading] : kHeadings) {
    text += fmt::format("\n### {}\n\n| Function | Meaning |\n|---|---|\n", heading);
    for (const OpRow& row : OpTable()) {
      if (row.group != group || DTypeFromName(row.name)) continue;
      text += fmt::format("| `{}({})` | {} |\n", row.name, row.parameters, row.meaning);
    }
  }
  return text + "\n";
}

std::string AnnotatedParameters(const OpRow& row) {
  std::vector<std::string> parameters =
      absl::StrSplit(std::string(row.parameters), ", ", absl::SkipEmpty());
  for (std::string& parameter : parameters) {
    if (const size_t equals = parameter.find('='); equals != std::string::npos) {
      parameter.replace(equals, 1, ": _Any = ");
    } else if (parameter != "*") {
      parameter += ": _Any";
    }
  }
  return absl::StrJoin(parameters, ", ");
}

std::string PythonFunctions() {
  std::string text;
  for (const OpRow& row : OpTable()) {
    if (row.group == OpGroup::kHelper) continue;
    const std::string meaning = DTypeFromName(row.name)
                                    ? fmt::format("A cast to {}, or that dtype", row.name)
                                    : std::string(row.meaning);
    text += fmt::format("@_builtin\ndef {}({}) -> _Any:\n    \"\"\"{}.\"\"\"\n", row.name,
                        AnnotatedParameters(row), meaning);
  }
  return text;
}

// What lies between the line that says where the list begins and the one that says where it ends.
void ExpectList(const std::string& file, const std::string& wanted) {
  const std::string path = TENSORWISE_SOURCE "/" + file;
  std::string text(std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {});
  const size_t first_mark = text.find("`scripts/build function_lists` writes");
  const size_t last_mark = text.find("End of what it writes", first_mark);
  ASSERT_NE(last_mark, std::string::npos) << file << " lacks the marks round its list";
  const size_t begin = text.find('\n', first_mark) + 1;
  const size_t length = text.rfind('\n', last_mark) + 1 - begin;
  if (std::getenv("TENSORWISE_TEST_REWRITE") != nullptr) {
    EXPECT_TRUE(std::ofstream(path) << text.replace(begin, length, wanted) << std::flush) << path;
  } else {
    EXPECT_TRUE(text.substr(begin, length) == wanted)
        << file << " differs from the op table; run scripts/build function_lists";
  }
}

TEST(FunctionListsTest, Manual) { ExpectList("docs/language.md", MarkdownTables()); }

TEST(FunctionListsTest, Python) { ExpectList("python/tensorwise/_builtins.py", PythonFunctions()); }

}  // namespace
}  // namespace tensorwise::ops
