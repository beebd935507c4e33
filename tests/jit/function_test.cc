// The public interface of Function: arguments, results, errors, plans and reports.
#include <numbers>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<Value> Call(std::string_view source, Arguments arguments) {
  return Must(Compile(source))(arguments);
}

TEST(FunctionTest, TakesArgumentsByNameOrPosition) {
  const NestedTensor x = Counting({2, 0, 3});
  const Function f = Must(Compile("lambda k, x: sum(x) * k + pi"));
  EXPECT_THAT(f.parameters(), ElementsAre("k", "x"));
  EXPECT_THAT(f.optional_parameters(), ElementsAre("pi"));
  EXPECT_THAT(Elements(Must(f({2, x, {"pi", 1}})).values()), ElementsAre(3, 1, 19));
  EXPECT_THAT(Elements(Must(f({{"pi", 0}, {"x", x}, {"k", 3}})).values()), ElementsAre(3, 0, 27));
  EXPECT_EQ(Must(f({0, x})).values().elements<double>()[0], std::numbers::pi);
  EXPECT_THAT(Elements(Must(Call("member_index()", {{"unused", x}})).values()),
              ElementsAre(0, 1, 2));
}

TEST(FunctionTest, RefusesBadCalls) {
  const NestedTensor x = Counting({2, 0, 3});
  const NestedTensor longer = Counting({2, 1, 4});
  const NestedTensor fewer = Counting({2, 0});
  const Tensor three = Iota({3});
  ExpectRefusals({
      {Call("x + weight", {{"x", x}, {"wieght", 1}}), "'weight'; did you mean 'wieght'?"},
      {Call("x", {x}), "arguments need names"},
      {Call("lambda x: x", {x, x}), "only 1 arguments by position"},
      {Call("x", {{"x", x}, {"x", x}}), "'x' is given twice"},
      {Call("x, x", {{"x", x}}), "2 results; call Run"},
      {Call("x + y", {{"x", x}, {"y", fewer}}), "x has 3 members but y has 2"},
      {Call("x + y", {{"x", x}, {"y", longer}}), "member 1: x has length 0 but y has length 1"},
      {Call("x + w", {{"x", x}, {"w", three}}), "member 0: x has length 2 but it is combined with"},
      {Call("batch_sum(x)", {{"x", x}}), "member 1: x has length 0 but a batch_ function"},
      {Call("arange(k) + arange(j)", {{"k", 2}, {"j", 3}}),
       "an arange has length 2 but another has length 3"},
      {Call("int8(x) + k", {{"x", x}, {"k", 300}}), "300"},
      {Call("arange(k)", {{"k", int64_t{1} << 59}}), "out of memory"},
      {Call("arange(k)[:, None] + arange(k) + sum(x)", {{"k", kHuge}, {"x", x}}), "overflows"},
      {Compile("x", {.cpu_target = static_cast<CpuTarget>(9)}), "no CPU target"},  // NOLINT
  });
  EXPECT_THAT(SetNumThreads(-1).ToString(), HasSubstr("not -1"));
}

TEST(FunctionTest, ChecksTheResultsThatItIsGiven) {
  const NestedTensor x = Counting({2, 3});
  const Function f = Must(Compile("x * 2, batch_sum(sum(x))"));
  const Tensor total = Iota({});
  auto into = [&](const std::vector<Value>& results) {
    return f.RunInto({{"x", x}}, results).ToString();
  };
  const NestedTensor doubled = Counting({2, 3});
  EXPECT_EQ(into({doubled, total}), "OK");
  EXPECT_THAT(Elements(doubled.values()), ElementsAre(0, 2, 4, 6, 8));
  EXPECT_THAT(Elements(total), ElementsAre(10));

  const Tensor read_only = Must(Tensor::Borrow(DType::kInt64, {}, total.data()));
  const Tensor inside = Must(Must(doubled.values().Rows(4, 5)).Reshape({}));
  EXPECT_THAT(into({doubled}), HasSubstr("has 2 results but 1 are given"));
  EXPECT_THAT(into({x, total}), HasSubstr("result 0 overlaps the argument x"));
  EXPECT_THAT(into({doubled, inside}), HasSubstr("result 1 overlaps result 0"));
  EXPECT_THAT(into({doubled, read_only}), HasSubstr("result 1 is read-only"));
  EXPECT_THAT(into({Counting({3, 2}), total}), HasSubstr("member 0: result 0 has length 3"));
  EXPECT_THAT(into({Counting({5}), total}), HasSubstr("1 members of int64[*] but must be 2"));
  EXPECT_THAT(into({doubled, Iota({1})}),
              HasSubstr("shared int64[1] but must be a shared int64[]"));
  EXPECT_THAT(Elements(x.values()), ElementsAre(0, 1, 2, 3, 4));
}

TEST(FunctionTest, BindTakesASnapshot) {
  const NestedTensor x = Counting({1, 2}, {2});
  const Tensor w = Iota({2}, 1);
  const Function f = Must(Compile("lambda w, k, x: sum(x * w) + k"));
  const Function bound = Must(Must(f.Bind({{"w", w}})).Bind({{"k", 100}}));
  w.mutable_elements<int64_t>()[0] = 50;
  EXPECT_THAT(bound.parameters(), ElementsAre("x"));
  EXPECT_THAT(Elements(Must(bound({x})).values()), ElementsAre(102, 122));
  ExpectRefusals({{bound({x, {"k", 1}}), "'k' is already bound"},
                  {bound.Bind({{"k", 1}}), "'k' is already bound"},
                  {f.Bind({{"x", x}}), "only shared arguments"},
                  {f.Bind({{"v", 1}}), "no parameter 'v'"},
                  {f.Bind({w}), "need names"}});
}

TEST(FunctionTest, CompilesOnlyForNewTypes) {
  const char* source = "sum(x * k + 12345)";
  const Function f = Must(Compile(source, {.disk_cache = false}));
  const int64_t before = GetCompileCounts().compiled;
  for (const Ints& lengths : {Ints{1}, Ints(100, 3), Ints(100, 50), Ints{0, 100'000}, Ints{}}) {
    const NestedTensor x = Counting(lengths);
    Must(f({{"x", x}, {"k", lengths.size()}}));
    Must(Must(Compile(source))({{"x", x}, {"k", -1}}));
  }
  EXPECT_EQ(GetCompileCounts().compiled, before + 1);
  const NestedTensor x = Counting({2});
  Must(f({{"x", x}, {"k", 0.5}}));
  EXPECT_EQ(GetCompileCounts().compiled, before + 2);
}

TEST(PlanTest, FusesWhatItShould) {
  struct Row {
    const char* source;
    int launches;
    int sweeps;
    int temporaries;
  };
  const Source zero = [] { return 0; };
  const Named batch = {{"x", MakeNested(DType::kFloat32, {kRagged}, {{4}}, zero)},
                       {"u", MakeNested(DType::kFloat32, {1, kRagged, 3}, {{4}}, zero)},
                       {"v", MakeNested(DType::kFloat32, {1, kRagged, 3}, {{4}}, zero)},
                       {"p", MakeNested(DType::kFloat32, {kRagged, 3}, {{4}}, zero)},
                       {"q", MakeNested(DType::kFloat32, {kRagged, 3}, {{5}}, zero)},
                       {"r", MakeNested(DType::kFloat32, {kRagged, 128}, {{4}}, zero)}};
  for (const Row& row : std::vector<Row>{
           {"mean((u - v)**2)", 1, 1, 0},
           {"max(x), sum(x), x * 2", 1, 1, 0},
           {"softmax(x)", 1, 3, 0},
           {"e = exp(x); sum(e * (e - mean(e)))", 1, 2, 1},
           {"layer_norm(r)", 1, 1, 0},
           {"r - mean(r, 0)", 1, 2, 0},
           {"min(sum((p[:, None] - q)**2, -1), 1)", 1, 1, 0},
           {"x - batch_mean(sum(x))", 2, 2, 1},
       }) {
    const Explanation plan = Must(Must(Compile(row.source)).Explain(ArgumentsOf(batch)));
    EXPECT_EQ(std::tuple(plan.launches, plan.sweeps, plan.temporaries),
              std::tuple(row.launches, row.sweeps, row.temporaries))
        << row.source << "\n"
        << plan.plan;
  }
}

TEST(PlanTest, GivesEachStageItsSchedules) {
  const Named batch = {{"x", MakeNested(DType::kFloat64, {kRagged}, {{4}}, [] { return 0; })}};
  for (const auto& [source, kernel] : {std::pair("x * 2", "stage0_rows:"),
                                       {"sum(abs(x - mean(x)))", "stage0_columns:"},
                                       {"sum(exp(x))", "stage0_flat:"},
                                       {"x - max(x)", "stage1_pieces:"}}) {
    EXPECT_THAT(Must(Must(Compile(source)).Explain(ArgumentsOf(batch))).loops, HasSubstr(kernel));
  }
}

TEST(ProfileTest, AccountsForEachStage) {
  const NestedTensor x = Counting(Ints(1000, 100));
  const ProfileReport report = Must(Must(Compile("top = max(x)\nx - top")).Profile({{"x", x}}));
  ASSERT_EQ(report.stages.size(), 2);
  EXPECT_THAT(report.stages[0].source, "max(x)");
  EXPECT_EQ(report.stages[0].kind, "sweep: maximum");
  EXPECT_THAT(report.stages[1].source, testing::StartsWith("x - top"));
  EXPECT_EQ(report.stages[0].bytes, 800'000);
  EXPECT_EQ(report.stages[1].bytes, 1'600'000);
  EXPECT_GT(report.stages[0].seconds, 0);
  EXPECT_LE(report.stages[0].seconds + report.stages[1].seconds, report.seconds);
  EXPECT_THAT(report.ToString(), HasSubstr("GFLOP/s"));
}

}  // namespace
}  // namespace tensorwise
