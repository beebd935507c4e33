// What the plans of gradients launch and store, and sums of products over the members.
#include "tensorwise/jit/backend.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

// `y` has the lengths `m`, and the other ragged ones `n`.
Named LayerArguments(const Ints& n, const Ints& m, const Source& values) {
  std::mt19937_64 random(1);
  const int64_t members = std::ssize(n);
  return {
      {"x", MakeNested(DType::kFloat32, {kRagged, 12}, {n}, values)},
      {"y", MakeNested(DType::kFloat32, {kRagged, 12}, {m}, values)},
      {"t", MakeNested(DType::kFloat32, {kRagged, 9}, {n}, values)},
      {"s", MakeNested(DType::kFloat32, {kRagged}, {n}, values)},
      {"ids", MakeNested(DType::kInt64, {kRagged}, {n}, WholeNumbers(random, 0, 11))},
      {"u", Must(NestedTensor::FromStacked(MakeTensor(DType::kFloat32, {members, 12}, values)))},
      {"W", MakeTensor(DType::kFloat32, {12, 9}, values)},
      {"V", MakeTensor(DType::kFloat32, {12, 12}, values)}};
}

jit::Plan PlanOf(const Function& function) {
  const Named named = LayerArguments({1}, {1}, [] { return 0; });
  return jit::MakePlan(Must(GraphOf(function, named)), jit::BackendOf(TestDevice()).tuning());
}

jit::Plan PlanOfGradient(const char* source, const std::vector<std::string>& names) {
  return PlanOf(Must(CompileThere(source).ValueAndGrad(names)));
}

// The most elements that any temporary or scratch has for each of a member's own, which is a
// product of that many ragged extents. 0 if there is none.
int64_t MostStored(const jit::Plan& plan, size_t ragged) {
  int64_t most = 0;
  for (const jit::Launch& launch : plan.launches) {
    for (const jit::Buffer& buffer : launch.buffers) {
      if (launch.parts || !IsOwnedByMember(buffer) || buffer.size.domain.size() != ragged) continue;
      if (buffer.array && plan.arrays[buffer.array].kind != jit::ArrayKind::kTemporary) continue;
      most = std::max(most, buffer.size.factor);
    }
  }
  return most;
}

int64_t PackedProducts(const jit::Plan& plan) {
  return std::ranges::count_if(
      plan.launches, [](const jit::Launch& launch) { return launch.parts && launch.has_tiles; });
}

TEST(BackwardPlanTest, SquaredErrorIsOneLaunchWithNoTemporary) {
  const Named named = Moved(LayerArguments({1}, {1}, [] { return 0; }), TestDevice());
  const Function function = Must(CompileThere("mean((x - y)**2)").ValueAndGrad({"x", "y"}));
  const Explanation explanation = Must(function.Explain(ArgumentsOf(named)));
  EXPECT_EQ(explanation.launches, 1);
  EXPECT_EQ(explanation.sweeps, 1);
  EXPECT_EQ(explanation.temporaries, 0);
}

TEST(BackwardPlanTest, PairsAreNeverStored) {
  const char* heads =
      "q, k = x.reshape(len(x), 1, 12) * V[:2], y[:, None] * V[:2]\n"
      "einsum('hij,jhd->ihd', softmax(einsum('ihd,jhd->hij', q, k)), k)**2";
  EXPECT_EQ(MostStored(PlanOfGradient("sum(sort(x @ y.T))", {"x"}), 2), 1);
  for (const char* source : {
           "d = sum((x[:, None] - y)**2, -1); mean(min(d, 1)) + mean(min(d, 0))",
           "d = norm(x[:, None, :3] - y[:, :3], axis=-1); mean(min(d, 1)) + mean(min(d, 0))",
           "(softmax((x @ V) @ y.T) @ y)**2",
           "softmax(where(arange(len(x))[:, None] >= arange(len(y)), x @ y.T, -inf)) @ y * x",
           heads,
       }) {
    EXPECT_EQ(MostStored(PlanOfGradient(source, {"x", "y"}), 2), 0) << source;
  }
}

TEST(BackwardPlanTest, RowsThatOnlyRepeatAreNotStoredForEachIndex) {
  EXPECT_EQ(MostStored(PlanOfGradient("V[ids] * x", {"V"}), 1), 12);
  for (const char* source :
       {"sum(V[ids], 0) * u", "mean(V[ids] * s[:, None], 0) * u", "sum(V[ids[ids > 0]], 0) * u",
        "sum(V[ids] / s[:, None], 0)", "sum(V[ids], 0)", "sum(exp(V)[ids[ids > 0]])"}) {
    EXPECT_EQ(MostStored(PlanOfGradient(source, {"V"}), 1), 1) << source;
  }
}

TEST(BackwardPlanTest, NoMemberHasACopyOfAWeight) {
  const std::pair<const char*, int> cases[] = {{"tanh(tanh(x @ V) @ V.T)", 2},
                                               {"where(x > 0, x @ V, 0)**2", 1},
                                               {"(x @ V)**2 if len(x) > 3 else x", 1},
                                               {"((mean(x, 0) + u) @ V)**2", 1}};
  for (const auto& [source, products] : cases) {
    const jit::Plan plan = PlanOfGradient(source, {"x", "V"});
    EXPECT_LE(MostStored(plan, 0), 12) << source;
    EXPECT_EQ(PackedProducts(plan), products) << source;
  }
}

constexpr const char* kBatchProducts =
    "batch_sum((x.T @ (t + 1)).T), batch_sum(outer(sum(t, 0), u)), "
    "batch_sum(einsum('nkc,ne->kce', window(float64(x), 2), t[1:]))";

TEST(BatchProductTest, TakesWhatIsWideAndDiffersByMember) {
  EXPECT_EQ(PackedProducts(PlanOf(CompileThere(kBatchProducts))), 3);
  for (const char* source :
       {"batch_sum((x.T @ t[:, :2]).T)", "batch_sum(V @ (u[:, None] * u[:9]))"}) {
    const jit::Plan plan = PlanOf(CompileThere(source));
    EXPECT_EQ(PackedProducts(plan), 0) << source;
    // The sum in float64.
    EXPECT_EQ(std::ranges::count(plan.arrays, jit::ArrayKind::kTemporary, &jit::Array::kind), 1)
        << source;
  }
}

TEST(BatchProductTest, AgreesWithTheInterpreter) {
  std::mt19937_64 random(2);
  for (const Ints& lengths : {Ints{}, Ints{0, 0}, Ints{3, 0, 1}, Ints{2, 700, 0, 325}}) {
    const Named named = LayerArguments(lengths, lengths, WholeNumbers(random, -2, 2));
    EXPECT_TRUE(ExpectAgrees(kBatchProducts, named));
  }
}

TEST(BatchProductTest, HasTheSameBitsAtAnyNumberOfThreads) {
  std::mt19937_64 random(3);
  const Ints lengths = DrawLengths(random, TestDevice().is_cpu() ? 4000 : 40, 0, 60);
  ExpectSameBitsAtAnyThreads(kBatchProducts,
                             LayerArguments(lengths, lengths, Fractions(random, -1, 1)));
}

}  // namespace
}  // namespace tensorwise
