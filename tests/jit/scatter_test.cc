// The scatter routine against a plain loop, and the programs that use it against the interpreter.
#include <cmath>
#include <numeric>

#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/stream.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

struct ScatterCase {
  std::string name;
  // For each segment.
  Ints slots;
  Ints rows;
  int64_t width = 1;
  // The share of the slots that name one row.
  double hot = 0;
  // With a row of values for each run of slots, and a scale for each slot.
  bool repeats = false;
};

template <typename T>
class ScatterTrial {
 public:
  explicit ScatterTrial(const ScatterCase& shape) : shape_(shape) {
    std::mt19937_64 random(3);
    std::uniform_real_distribution<T> fraction(0, 1);
    for (size_t k = 0; k < shape.slots.size(); ++k) {
      for (int64_t left = shape.slots[k]; left > 0; left -= runs_.back()) {
        runs_.push_back(shape.repeats ? std::min<int64_t>(random() % 40, left) : 1);
      }
      for (int64_t i = 0; i < shape.slots[k]; ++i) {
        // Some are out of range, at either end.
        const auto any = static_cast<int64_t>(random() % (shape.rows[k] + 2)) - 1;
        slots_.push_back(fraction(random) < shape.hot ? shape.rows[k] / 2 : any);
        scales_.push_back(shape.repeats ? fraction(random) : 1);
      }
    }
    values_.resize(runs_.size() * shape.width);
    for (T& value : values_) value = fraction(random);
  }

  // Of the first `count` segments.
  std::vector<T> Run(int64_t count) const {
    auto sent = [](const auto& values) { return Must(Tensor::Of(values).To(TestDevice())); };
    const RaggedAxis from = Must(Axis(shape_.slots).Range(0, count));
    const RaggedAxis to = Must(Axis(shape_.rows).Range(0, count));
    const RaggedAxis runs = Axis(runs_);
    const Tensor values = sent(values_), slots = sent(slots_), scales = sent(scales_);
    const Tensor result = sent(std::vector<T>(to.total() * shape_.width, NAN));
    const absl::Status status =
        jit::BackendOf(TestDevice())
            .Run({.routine = ops::Routine::kScatter,
                  .dtype = values.dtype(),
                  .width = shape_.width,
                  .from = {count, &from},
                  .to = {count, &to},
                  .first = values.data(),
                  .second = slots.data(),
                  .result = const_cast<void*>(result.data()),
                  .runs = {runs.members(), shape_.repeats ? &runs : nullptr, 1},
                  .scales = shape_.repeats ? scales.data() : nullptr});
    EXPECT_TRUE(status.ok()) << status;
    const Tensor here = Must(result.To(Device()));
    return {here.elements<T>().begin(), here.elements<T>().end()};
  }

  std::vector<long double> Exact() const {
    std::vector<long double> sums;
    int64_t i = 0, run = -1, run_end = 0;
    for (size_t k = 0; k < shape_.slots.size(); ++k) {
      const size_t first = sums.size();
      sums.resize(first + shape_.rows[k] * shape_.width);
      for (const int64_t end = i + shape_.slots[k]; i < end; ++i) {
        while (run_end <= i) run_end += runs_[++run];
        if (slots_[i] < 0 || slots_[i] >= shape_.rows[k]) continue;
        for (int64_t c = 0; c < shape_.width; ++c) {
          sums[first + slots_[i] * shape_.width + c] +=
              values_[run * shape_.width + c] * scales_[i];
        }
      }
    }
    return sums;
  }

 private:
  const ScatterCase shape_;
  Ints runs_;
  Ints slots_;
  std::vector<T> scales_;
  std::vector<T> values_;
};

template <typename T>
void ExpectScatters(const ScatterCase& shape, double tolerance) {
  SCOPED_TRACE(shape.name);
  const ScatterTrial<T> trial(shape);
  const int64_t count = std::ssize(shape.slots);
  const std::vector<T> made = trial.Run(count);
  const std::vector<long double> exact = trial.Exact();
  ASSERT_EQ(made.size(), exact.size());
  for (size_t i = 0; i < made.size(); ++i) {
    if (!(std::abs(made[i] - exact[i]) <= tolerance * exact[i])) {
      FAIL() << "element " << i << " is " << made[i] << ", not " << exact[i];
    }
  }
  // A GPU has no such setting, but runs its threads in another order each time.
  const Threads threads(NumThreads() == 1 ? 3 : 1);
  const std::vector<T> fewer = trial.Run(std::max<int64_t>(count - 1, 1));
  EXPECT_TRUE(std::equal(fewer.begin(), fewer.end(), made.begin()));
}

TEST(ScatterTest, AddsEachRowWhereItsSlotSays) {
  std::mt19937_64 random(1);
  // The emulator is slow, and its chunks are shorter.
  const int64_t many = TestDevice().is_cpu() ? 1'000'000 : 17'000;
  const ScatterCase cases[] = {
      {"no slots", {0, 0}, {3, 5}, 2},
      {"no rows in some", {4, 0, 9, 1}, {0, 0, 2, 1}},
      {"tiny", DrawLengths(random, many / 50, 0, 6), DrawLengths(random, many / 50, 0, 6)},
      {"tiny rows", DrawLengths(random, 300, 0, 9), DrawLengths(random, 300, 0, 30), 3, 0, true},
      {"split among short", {3, many / 4, 0, 127, 128, 129}, {2, many / 3, 5000, 1, 1, 1}, 1, 0.5},
      {"one row takes nearly all", {many}, {5}, 1, 0.98},
      {"one row of a large table does", {many}, {9000}, 2, 0.98, true},
      {"bags", {many / 10}, {700}, 67, 0.3, true},
      {"very wide rows", {70}, {3}, 4100, 0.5},
  };
  for (const ScatterCase& shape : cases) ExpectScatters<float>(shape, 1e-7);
  for (const int k : {3, 4, 7}) ExpectScatters<double>(cases[k], 1e-13);
}

// ThreadSanitizer runs it on the emulator.
TEST(ScatterRaceTest, NoTwoThreadsShareAnElement) {
  ExpectScatters<float>({"two batches", {1100, 3}, {600, 2}, 5, 0.3, true}, 1e-7);
}

// Whole numbers, so that every order of summing gives the same result. `x`, `p` and `g` have the
// lengths `n`, and the others `m`. `i` may index an axis of 5, or `x`.
Named IndexedArguments(const Ints& n, const Ints& m) {
  std::mt19937_64 random(n.size());
  const Source whole = WholeNumbers(random, -3, 3);
  return {{"x", MakeNested(DType::kFloat32, {kRagged}, {n}, whole)},
          {"g", MakeNested(DType::kFloat32, {kRagged}, {n}, whole)},
          {"p", MakeNested(DType::kFloat64, {kRagged, 3}, {n}, whole)},
          {"w", MakeNested(DType::kFloat32, {kRagged}, {m}, whole)},
          {"k", MakeNested(DType::kInt64, {kRagged}, {m}, WholeNumbers(random, 0, 9999))},
          {"i", MakeNested(DType::kInt32, {kRagged, 2}, {m}, WholeNumbers(random, -5, 4))},
          {"E", MakeTensor(DType::kFloat32, {5, 10}, whole)},
          {"H", MakeTensor(DType::kBFloat16, {2, 5, 5}, whole)}};
}

struct ReversedGather {
  const char* source;
  std::vector<std::string> names;
  // How many scatters its gradient has.
  int scatters;
};

TEST(ScatterTest, GradientsOfGathersAgreeWithTheInterpreter) {
  const ReversedGather cases[] = {
      {"j = k % len(x); x[j] * w, p[j, i[:, 0] % 3] * w, p.T[:, j] * w", {"x", "p"}, 3},
      {"a, b = combinations(minimum(len(x), 9), 2); sort(x) * g, x[a] * x[b]", {"x"}, 3},
      {"sum(E[i] * w[:, None, None], (0, 1)) * sum(g), sum(E[k[k > 5000] % 5], 0) * len(x), "
       "E[len(x) % 5] * sum(g), H[:, i[:, 0], i[:, 1]] * w",
       {"E", "H"},
       4},
      {"x[len(k) % len(x)], x[::-2] * g[::2], x[1::3], window(p, 9) * 2, pad(x, 2)[1:-3] * g, "
       "take_along_axis(p, int64(x[:, None]) % 3), E[1:4] * len(x)",
       {"x", "p", "E"},
       0},
  };
  const Named tiny = IndexedArguments({1, 4, 2, 30, 3}, {0, 9, 1, 2, 0});
  const Named split = IndexedArguments({2, 4200}, {5, 1500});
  for (const auto& [source, names, scatters] : cases) {
    const Function gradient = Must(CompileThere(source).Grad(names));
    const jit::Plan plan =
        jit::MakePlan(Must(GraphOf(gradient, tiny)), jit::BackendOf(TestDevice()).tuning());
    int planned = 0;
    for (const jit::Phase& phase : plan.phases) {
      planned +=
          std::ranges::count(phase.routines, ops::Routine::kScatter, &jit::RoutineStep::routine);
    }
    EXPECT_EQ(planned, scatters) << source;
    for (const Named& named : {tiny, split, IndexedArguments({}, {})}) {
      EXPECT_TRUE(ExpectAgrees(gradient, named));
    }
  }
}

TEST(ScatterTest, AStreamLosesNoSmallBatch) {
  auto batch = [](double weight) {
    const Value w = MakeNested(DType::kFloat32, {kRagged}, {{1}}, [&] { return weight; });
    return Moved({{"k", Counting({1})}, {"w", w}}, TestDevice());
  };
  const Value table = Moved(MakeTensor(DType::kFloat32, {1, 2}, [] { return 0; }), TestDevice());
  const Function gradient = Must(CompileThere("sum(E[k] * w[:, None])").Grad({"E"}));
  Stream stream = Must(Stream::Open(Must(gradient.Bind({{"E", table}})), ArgumentsOf(batch(0))));
  // In float32, 2^24 + 1 is 2^24.
  for (const double weight : {0x1p24, 1.0, 1.0}) Must(stream.Add(ArgumentsOf(batch(weight))));
  ASSERT_EQ(stream.EndPass(), absl::OkStatus());
  const Value sums = Moved(*Must(stream.Finish())[0], Device());
  EXPECT_THAT(sums.tensor().elements<float>(), testing::ElementsAre(0x1p24 + 2, 0x1p24 + 2));
}

TEST(ScatterTest, AnIndexIsCheckedEvenIfOnlyTheGradientIsWanted) {
  const Named named = IndexedArguments({1, 0, 4}, {0, 0, 7});
  EXPECT_FALSE(ExpectAgrees(Must(CompileThere("E[k]").Grad({"E"})), named));
  EXPECT_FALSE(ExpectAgrees(Must(CompileThere("x[k]").Grad({"x"})), named));
}

}  // namespace
}  // namespace tensorwise
