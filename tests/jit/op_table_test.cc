// Every function of the language against the interpreter, on the test device.
#include "tensorwise/ops/op_table.h"

#include "fmt/ranges.h"
#include "tensorwise/tests/jit/harness.h"
#include "tensorwise/tests/ops/rows.h"

namespace tensorwise {
namespace {

// For the rows that need other arguments than arrays of shape [ragged, 2], in terms of two such.
const std::map<std::string_view, std::string_view> kArguments = {
    {"arange", "len({0})"},
    {"clip", "{0}, {1}"},
    {"astype", "{0}, int16"},
    {"matmul", "{0}.T, {1}"},
    {"dot", "{0}, {1}.T"},
    {"outer", "{0}, {1}[:, 0]"},
    {"einsum", "'ij,ik,ik->j', {0}, {1}, {0}"},
    {"conv2d", "{0}.T[:, :, None], stack([sum({1}, 0), max({1}, 0)])[..., None, None], 2, 1"},
    {"max_pool2d", "pad({0}, 1)[None], 2, 1, 1"},
    {"avg_pool2d", "pad({0}, 1)[None], 2"},
    {"ternary", "{0}, 1"},
    {"swapaxes", "{0}, 0, 1"},
    {"reshape", "{0}, (2, -1)"},
    {"concatenate", "[{0}, {1}[1:]]"},
    {"stack", "[{0}, {1}], 1"},
    {"pad", "{0}, ((1, 2), (0, 1)), constant_values=1"},
    {"window", "{0}, 3"},
    {"take_along_axis", "{0}, int8({1} > 0) - 1"},
    {"diff", "{0}, 2, 0"},
    {"linear_scan", "{0} > 0, {1}"},
    {"topk", "{0}.T, 3"},
    {"quantile", "{0}, [0.25, 1], 0"},
    {"batch_histogram", "{0}, 3, -1, 2, {1}"},
};

std::string ArgumentsFor(const ops::OpRow& row) {
  using enum ops::OpGroup;
  if (const auto found = kArguments.find(row.name); found != kArguments.end()) {
    return std::string(found->second);
  }
  if (row.group == kAcrossMembers) return RequiredArguments(row, {"sum({0}, 0)", "sum({1}, 0)"});
  const bool needs_axis = row.group == kScan || row.group == kOrder;
  return RequiredArguments(row, {"{0}", "{1}"}) + (needs_axis ? ", 0" : "");
}

// Rows that move elements or call routines compile slowly, and routine_test has every dtype.
std::vector<DType> DTypesFor(const ops::OpRow& row) {
  using enum ops::OpGroup;
  using enum DType;
  if (row.group == kImage || row.group == kLayout || row.group == kScan || row.group == kOrder)
    return {kBool, kUInt8, kFloat16};
  return {kBool, kUInt8, kInt32, kFloat16, kFloat32, kFloat64};
}

// Each public row, on all its dtypes in one program, so that a row costs one compile.
TEST(OpTableTest, EveryFunctionAgreesWithTheInterpreter) {
  std::mt19937_64 random(7);
  const Ints lengths = DrawLengths(random, 18, 0, 9);
  for (const ops::OpRow& row : ops::OpTable()) {
    if (row.group == ops::OpGroup::kHelper) continue;
    Named batch;
    std::vector<std::string> calls;
    for (const DType dtype : DTypesFor(row)) {
      const std::string x = fmt::format("x_{}", DTypeName(dtype));
      const std::string y = fmt::format("y_{}", DTypeName(dtype));
      for (const std::string& name : {x, y}) {
        batch.emplace(name, MakeNested(dtype, {kRagged, 2}, {lengths},
                                       IsFloat(dtype) ? Fractions(random, -2, 2)
                                                      : WholeNumbers(random, 0, 3)));
      }
      if (row.name == "bitwise_count" && IsFloat(dtype)) continue;
      if (row.name == "sign" && dtype == DType::kBool) continue;
      if ((row.name == "linear_scan" || row.name == "conv2d") && dtype == DType::kBool) continue;
      calls.push_back(
          fmt::format("{}({})", row.name, fmt::format(fmt::runtime(ArgumentsFor(row)), x, y)));
    }
    std::string source = fmt::format("{}", fmt::join(calls, ", "));
    if (row.name == "combinations") source = "combinations(len(x_bool), 3)";
    if (row.name == "keep") source = "keep(sum(x_float32)); keep(any(x_bool)); x_uint8, y_float16";
    // The tolerance is for float16. AccuracyTest holds the others to theirs.
    EXPECT_TRUE(ExpectAgrees(source, batch, {1e-5, 1e-3})) << row.name;
  }
}

}  // namespace
}  // namespace tensorwise
