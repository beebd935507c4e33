// Products that are large enough for register tiles, at the edges of tiles, panels, slabs and
// blocks. The data are whole numbers, so that every order of summing gives the same result.
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/cpu/compiler.h"
#include "tensorwise/jit/schedules/schedule.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

using testing::HasSubstr;
using testing::Not;

// `x`, `q` and `t` have the lengths `n`, and `y` and `k` the lengths `m`.
Named TileArguments(const Ints& n, const Ints& m, Guard guard = Guard::kAfter) {
  std::mt19937_64 random(n.size());
  const Source whole = WholeNumbers(random, -2, 2);
  const int64_t members = std::ssize(n);
  return {
      {"x", MakeNested(DType::kFloat32, {kRagged, 11}, {n}, whole, guard)},
      {"y", MakeNested(DType::kFloat32, {kRagged, 11}, {m}, whole, guard)},
      {"q", MakeNested(DType::kFloat32, {kRagged, 2, 9}, {n}, whole, guard)},
      {"k", MakeNested(DType::kFloat32, {kRagged, 2, 9}, {m}, whole, guard)},
      {"t", MakeNested(DType::kInt64, {kRagged}, {n}, WholeNumbers(random, 0, 10), guard)},
      {"u",
       Must(NestedTensor::FromStacked(MakeTensor(DType::kFloat32, {members, 261}, whole, guard)))},
      {"W", MakeTensor(DType::kFloat32, {11, 70}, whole, guard)},
      {"V", MakeTensor(DType::kFloat32, {18, 261}, whole, guard)},
      {"H", MakeTensor(DType::kBFloat16, {16, 11}, whole, guard)}};
}

struct TileCase {
  std::string source;
  // Whether it is worth the emulator's time, and each narrower target's.
  bool everywhere = false;
};

const std::vector<TileCase>& TileCases() {
  static const auto& cases = *new std::vector<TileCase>{
      {"relu(x @ W + W[0]), x @ H.T, float64(x) @ W, u @ V.T, x.T @ x", true},
      {"s = einsum('ihd,jhd->hij', q, k); einsum('hij,jhd->ihd', s - max(s, -1)[..., None], k)",
       true},
      {"x @ y.T, einsum('ihd,jhd->hij', q, k), float64(y) @ x.T"},
      {"h = (x - max(x, 1)[:, None]) @ W; (h * (x @ (W + 1))) @ W.T + x, h.reshape(len(x), 7, 10)"},
      {"s = x @ y.T; sum(s), max(s, 1), sum(s, 0), argmax(s, 1), (s * (s > 1)) @ y", true},
      {"sum(einsum('ihd,jhd->ihj', q, k), (1, 2)), einsum('ihd,hde->ihe', q, V.reshape(2, 9, "
       "261))"},
      {"batch_sum(x.T @ (x @ W)), batch_histogram(x @ W, 4, -8, 8), W.T @ W, W.T @ x.T"},
      {"sum(x, 0) @ W + member_index(), (u @ V.T) @ V, einsum('ihd,hde', q, V.reshape(2, 9, 261))"},
      {"W.T[t] @ W + arange(len(t))[:, None], x[x[:, 0] > 0] @ W[:, ::-3], x @ (y - sum(y, 0)).T"},
      {"s = sum(x, 1, keepdims=True); where(True, s, x) @ W + s, (x @ y.T - max(x @ y.T, 0)).T @ "
       "x"},
      {"z = y - max(y, 1)[:, None]; x @ z.T, max(z @ x.T, 0), einsum('ih,ihd->hd', "
       "sum(einsum('ihd,jhd->ihj', q, k), 2), q)"},
      {"keep(len(x) > 1); x[1:] @ W if len(y) > 1 else x @ W, cumsum(x @ W, 0)"},
  };
  return cases;
}

void ExpectTileCaseAgrees(const TileCase& row) {
  const Named few = TileArguments({7, 0, 1, 20}, {17, 3, 0, 1}, Guard::kBefore);
  EXPECT_TRUE(ExpectAgrees(row.source, few, {}, CpuTarget::kHost, Guard::kBefore));
  EXPECT_TRUE(ExpectAgrees(row.source, TileArguments({263, 5}, {9, 258})));
  EXPECT_TRUE(ExpectAgrees(row.source, TileArguments(Ints(67, 1), Ints(67, 2))));
  for (const TestTarget& target : HostTargets()) {
    EXPECT_TRUE(!row.everywhere || ExpectAgrees(row.source, few, {}, target.target)) << target.name;
  }
}

TEST(TileTest, AgreesWithTheInterpreter) {
  for (const TileCase& row : TileCases()) {
    if (TestDevice().is_cpu() || row.everywhere) ExpectTileCaseAgrees(row);
  }
}

// scripts/gpu-check runs it.
TEST(TileTest, DISABLED_TheOtherCasesAgreeOnAGpu) {
  for (const TileCase& row : TileCases()) {
    if (!row.everywhere) ExpectTileCaseAgrees(row);
  }
}

TEST(TileTest, AnIndexInEitherOperandIsChecked) {
  const Named named = TileArguments({3, 40}, {2, 2});
  EXPECT_FALSE(ExpectAgrees("W.T[t + 60 * member_index()] @ W", named));
  EXPECT_FALSE(ExpectAgrees("x @ W[:, t + 60 * member_index()]", named));
}

TEST(TileTest, BoundOperandsArePackedOnceAndChangeNoBit) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "Only the CPU packs";
  std::mt19937_64 random(1);
  const Source real = Fractions(random, -1, 1);
  const Named batch = {{"x", MakeNested(DType::kFloat32, {kRagged, 300}, {{150, 0, 49}}, real)}};
  const Named weights = {{"A", MakeTensor(DType::kFloat16, {70, 300}, real)},
                         {"B", MakeTensor(DType::kFloat32, {300, 21}, real)}};
  Named all = batch;
  all.insert(weights.begin(), weights.end());
  const char* const source = "gelu(x @ A.T), sum(x, 0) @ (2 * B), x.T @ x";
  const Function free = CompileThere(source);
  const Function bound = Must(free.Bind(ArgumentsOf(weights)));
  EXPECT_THAT(Must(bound.Explain(ArgumentsOf(batch))).plan, HasSubstr("packed once"));
  EXPECT_THAT(Must(free.Explain(ArgumentsOf(all))).plan, Not(HasSubstr("packed once")));
  const std::vector<Value> wanted = Must(free.Run(ArgumentsOf(all)));
  for (int call = 0; call < 2; ++call) {
    const std::vector<Value> got = Must(bound.Run(ArgumentsOf(batch)));
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(BytesOf(got[i].values()) == BytesOf(wanted[i].values())) << "result " << i;
    }
  }
  ExpectSameBitsAtAnyThreads(source, all);
}

TEST(TileTest, ThreadsShareTheColumnsOfFewRows) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "It tests the CPU's tiles";
  std::mt19937_64 random(3);
  const Source whole = WholeNumbers(random, -2, 2);
  const Named named = {{"x", MakeNested(DType::kFloat32, {kRagged, 200}, {{14}}, whole)},
                       {"W", MakeTensor(DType::kFloat32, {200, 200}, whole)},
                       {"V", MakeTensor(DType::kFloat32, {200, 4100}, whole)}};
  const Threads threads(3);
  EXPECT_TRUE(ExpectAgrees("y = x - max(x, 1)[:, None]; y @ W + y, abs(y @ W.T), x[0] @ V", named));
  EXPECT_TRUE(ExpectAgrees(
      "batch_sum((W[:60] + len(x)) @ W[:, :90]), W.reshape(4, 50, 200) @ W.reshape(4, 200, 50)",
      named));
  // These need a whole row.
  EXPECT_TRUE(ExpectAgrees("x @ W, sum(x, 1)", named));
  EXPECT_TRUE(ExpectAgrees("x @ W, x - max(x, 1)[:, None]", named));
  EXPECT_FALSE(ExpectAgrees("x @ W + W[0, arange(200) + len(x)]", named));
}

TEST(TileTest, BFloat16RoundsOperandsAndNothingElse) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "It tests the CPU's tiles";
  // Odd numbers past 256 have no bfloat16, and sums of these products are exact in float32.
  std::mt19937_64 random(2);
  const Source large = WholeNumbers(random, -300, 300);
  const Source small = WholeNumbers(random, -3, 3);
  const Named named = {{"x", MakeNested(DType::kFloat32, {kRagged, 515}, {{11, 0, 4}}, large)},
                       {"y", MakeNested(DType::kFloat32, {kRagged, 10}, {{11, 0, 4}}, small)},
                       {"A", MakeTensor(DType::kFloat32, {17, 515}, small)},
                       {"B", MakeTensor(DType::kFloat32, {10, 33}, large)}};
  const std::string products =
      "r(x) @ A.T + 1, y @ r(B), y.T @ r(x), r(x).T @ y, max(y, 0).clip(-3, 3) @ r(B)";
  auto run = [&](const std::string& rounding, Products option) {
    const Function function =
        Must(Compile("r = lambda v: " + rounding + "\n" + products, {.products = option}));
    const Function bound = Must(function.Bind({{"A", named.at("A")}}));
    std::string bytes;
    for (const Value& result :
         Must(bound.Run({{"x", named.at("x")}, {"y", named.at("y")}, {"B", named.at("B")}}))) {
      bytes += BytesOf(result.values());
    }
    return bytes;
  };
  const std::string exact = run("v", Products::kFloat32);
  const std::string rounded = run("float32(bfloat16(v))", Products::kFloat32);
  EXPECT_FALSE(exact == rounded);
  EXPECT_TRUE(run("v", Products::kBFloat16Always) == rounded);
  EXPECT_TRUE(run("v", Products::kBFloat16) ==
              (jit::CpuBackend().MultipliesBFloat16({}) ? rounded : exact));
}

TEST(TileTest, WideTargetsCompileWithTheirTotalsInRegisters) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "It tests the CPU's tiles";
  const ops::Program program = Must(ops::ParseProgram("x @ W"));
  const ops::Graph graph = Must(
      ops::BuildGraph(program, {{"x", ops::InputKind::kNested, DType::kFloat32, {kRagged, 128}},
                                {"W", ops::InputKind::kTensor, DType::kFloat32, {128, 128}}}));
  const jit::cpu::Target zen4{"x86_64-linux-gnu",       "znver4", "", true, true,
                              {true, true, true, true}, true};
  for (const bool bfloat16 : {false, true}) {
    jit::Tuning tuning = jit::CpuBackend().tuning();
    tuning.bfloat16 = bfloat16;
    const jit::Schedules schedules = jit::MakeSchedules(jit::MakePlan(graph, tuning), zen4.scalar);
    const std::string code =
        Must(jit::cpu::CompileKernels(schedules.kernels, zen4, jit::cpu::Format::kAssembly));
    int steps = 0;
    for (const absl::string_view line : absl::StrSplit(code, '\n')) {
      if (!absl::StrContains(line, bfloat16 ? "vdpbf16ps" : "vfmadd")) continue;
      ++steps;
      EXPECT_THAT(std::string(line), Not(HasSubstr("%rsp")));
    }
    // Four vectors a row, in a tile of six rows and in one of four.
    EXPECT_EQ(steps, 40);
  }
}

TEST(TileTest, BitsTakeVectorPopcountsOrElseLookups) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "It tests the CPU's tiles";
  const ops::Program program = Must(ops::ParseProgram("ternary(x, 1) @ binary(W, 0)"));
  const ops::Graph graph = Must(
      ops::BuildGraph(program, {{"x", ops::InputKind::kNested, DType::kFloat32, {kRagged, 512}},
                                {"W", ops::InputKind::kTensor, DType::kFloat32, {512, 128}}}));
  const jit::Plan plan = jit::MakePlan(graph, jit::CpuBackend().tuning());
  for (const bool counts : {true, false}) {
    const jit::cpu::Target target{"x86_64-linux-gnu",
                                  counts ? "znver4" : "skylake-avx512",
                                  "",
                                  true,
                                  true,
                                  {true, true, true, true, counts, true}};
    const std::string code = Must(jit::cpu::CompileKernels(
        jit::MakeSchedules(plan, target.scalar).kernels, target, jit::cpu::Format::kAssembly));
    int steps = 0;
    for (const absl::string_view line : absl::StrSplit(code, '\n')) {
      if (absl::StrContains(line, counts ? "vpopcntd" : "vpshufb") &&
          absl::StrContains(line, "zmm"))
        ++steps;
    }
    // Four vectors for each of six rows and of four, or three lookups for two pairs and for one.
    EXPECT_GE(steps, counts ? 40 : 9);
  }
}

TEST(TileTest, MapsAreFusedAndScoresAreNeverStored) {
  const Named named = Moved(TileArguments({1}, {1}), TestDevice());
  auto explain = [&](const char* source) {
    return Must(CompileThere(source).Explain(ArgumentsOf(named)));
  };
  EXPECT_EQ(explain("gelu(layer_norm(x) @ W + W[0])").launches, 1);
  // Its two readers share one product.
  EXPECT_EQ(explain("h = x @ W; h - mean(h, 0)").launches, 2);
  for (const char* source : {"max(x @ y.T, 0)", "x @ layer_norm(y).T"}) {
    EXPECT_THAT(explain(source).plan, HasSubstr("in tiles")) << source;
  }
  // The scores are needed both ways round.
  EXPECT_THAT(explain("softmax(x @ y.T, 0) @ y").plan,
              testing::ContainsRegex("(in tiles(.|\n)*){3}"));
  const Explanation attention = explain("softmax(x @ y.T) @ y");
  EXPECT_EQ(attention.launches, 1);
  EXPECT_THAT(attention.plan, Not(HasSubstr("n0*n")));
  EXPECT_THAT(attention.plan, testing::ContainsRegex("in tiles(.|\n)*in tiles"));
}

}  // namespace
}  // namespace tensorwise
