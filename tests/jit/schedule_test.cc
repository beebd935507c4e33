// Every length through every schedule of the test device, against guard pages, and always with the
// same bits.
#include <cmath>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

constexpr int64_t kChunk = 32768;
constexpr Tolerance kFloat32 = {2e-5, 2e-5};

Named Batch(std::mt19937_64& random, const Ints& lengths, Guard guard = Guard::kAfter) {
  const Source source = Fractions(random, -2, 3);
  return {{"x", MakeNested(DType::kFloat32, {kRagged}, {lengths}, source, guard)},
          {"y", MakeNested(DType::kFloat64, {kRagged}, {lengths}, source, guard)},
          {"i", MakeNested(DType::kInt8, {kRagged}, {lengths}, source, guard)},
          {"p", MakeNested(DType::kFloat32, {kRagged, 3}, {lengths}, source, guard)}};
}

const char* const kScheduled[] = {
    "mean((x - y)**2), softmax(x), argmax(x)",
    "(x - mean(x)) * arange(len(x)), sum(exp(y)), max(i), i > 0",
    "p - mean(p, 0), norm(p, axis=1), min(p)",
    "var(y), argmin(y), max(y)",
};

TEST(ScheduleTest, EveryLengthStaysInsideItsBuffers) {
  std::mt19937_64 random(1);
  for (const auto& [target, name] : HostTargets()) {
    for (int64_t length = 0; length <= 130; ++length) {
      SCOPED_TRACE(fmt::format("length {} on {}", length, name));
      // Alone, and at both ends of a block of short members.
      Ints block = DrawLengths(random, 16, 0, 4);
      block.front() = block.back() = length;
      // Columns read past their block, so they run only where enough rows follow.
      if (length <= 16) block.push_back(16 - length % 2);
      const Guard guard = length % 4 == 3 ? Guard::kBefore : Guard::kAfter;
      for (const char* program : kScheduled) {
        for (const Named& batch :
             {Batch(random, {length}), Batch(random, block), Batch(random, {length}, guard)}) {
          ASSERT_TRUE(ExpectAgrees(program, batch, {2e-5 * (1.0 + length), 2e-5}, target, guard));
        }
      }
      ASSERT_FALSE(HasFailure());
    }
  }
}

TEST(ScheduleTest, LengthsAroundRunsAndChunksStayInsideTheirBuffers) {
  std::mt19937_64 random(2);
  for (const int64_t edge :
       {int64_t{256}, int64_t{272}, int64_t{1024}, kChunk / 3, kChunk, 2 * kChunk}) {
    for (const int64_t length : {edge - 1, edge, edge + 1}) {
      SCOPED_TRACE(length);
      Ints lengths(16, 1);
      lengths.back() = length;
      const Named batch = Batch(random, lengths);
      for (const auto& [target, name] : HostTargets()) {
        ExpectAgrees("sum(x), softmax(x), argmin(x), max(p), p * 2", batch, {1e-9, 2e-5}, target);
        if (length > kChunk + 1) break;
      }
    }
  }
}

TEST(ScheduleTest, RowsAndPairsAreCutIntoChunks) {
  std::mt19937_64 random(3);
  const Source source = WholeNumbers(random, -9, 9);
  const Ints rows = {3, 700, 0, 257, 256};
  const Ints others = {2, 5, 4, 0, 150};
  const Named batch = {{"r", MakeNested(DType::kFloat32, {kRagged, 130}, {rows}, source)},
                       {"p", MakeNested(DType::kFloat32, {kRagged, 3}, {rows}, source)},
                       {"q", MakeNested(DType::kFloat32, {kRagged, 3}, {others}, source)}};
  for (const char* program : {"sum(r, 0), max(r, 0), r - mean(r, 0)", "layer_norm(r), argmax(r, 0)",
                              "d = sum((p[:, None] - q)**2, -1); min(d, 1), min(d, 0), sum(d)"}) {
    EXPECT_TRUE(ExpectAgrees(program, batch, kFloat32));
  }
}

// Unlike `sum`, a contraction keeps a narrow dtype, and wraps.
TEST(ScheduleTest, ChunksOfNarrowDTypesAreCombined) {
  std::mt19937_64 random(9);
  for (const DType dtype : {DType::kBool, DType::kInt8, DType::kUInt16, DType::kInt32}) {
    const Source source = WholeNumbers(random, 0, dtype == DType::kBool ? 1 : 30'000);
    const Named batch = {{"x", MakeNested(dtype, {kRagged}, {{2, 2 * kChunk + 1}}, source)}};
    EXPECT_TRUE(ExpectAgrees("x @ x, max(x)", batch));
  }
}

TEST(ScheduleTest, SpecialValuesSurviveEverySchedule) {
  std::mt19937_64 random(4);
  const Source source = [&] {
    const double special[] = {NAN, INFINITY, -INFINITY, -0.0, 0};
    const int64_t pick = Draw(random, 0, 40);
    return pick < 5 ? special[pick] : static_cast<double>(pick % 3);
  };
  for (const int64_t longest : {8, 16, 60, 600}) {
    const Ints lengths = DrawLengths(random, 70, 0, longest);
    for (const auto& [target, name] : HostTargets()) {
      EXPECT_TRUE(ExpectAgrees("sum(x), min(x), max(x), argmin(x), argmax(x), logsumexp(x)",
                               {{"x", MakeNested(DType::kFloat32, {kRagged}, {lengths}, source)}},
                               kFloat32, target));
    }
  }
}

// Runs of members that lead to each schedule, and members long enough to share among threads.
Ints MixedLengths(std::mt19937_64& random) {
  Ints lengths;
  for (const int64_t longest : {5, 16, 70, 256, 2000, 8}) {
    const Ints run = DrawLengths(random, longest > 256 ? 40 : 700, 0, longest);
    lengths.insert(lengths.end(), run.begin(), run.end());
    if (longest % 16 == 0) lengths.push_back(longest * 100 + kChunk);
  }
  return lengths;
}

const char* const kInexactPrograms[] = {
    "mean((x - y)**2), softmax(x), prod(1 + x / 100)",
    "(x - mean(x)) / std(x), sum(abs(y - mean(y)))",
    "mean(p, 0), sum(exp(p)), sum(layer_norm(p), 0)",
    "var(x), sum(x * arange(len(x))), argmax(x)",
    "sum(abs(y - mean(y)))",
};

TEST(SameBitsTest, AtAnyNumberOfThreads) {
  std::mt19937_64 random(5);
  const Named batch = Batch(random, MixedLengths(random));
  std::vector<std::string> programs(std::begin(kInexactPrograms), std::end(kInexactPrograms));
  programs.emplace_back("batch_sum(sum(y)), x - batch_mean(sum(x)), batch_sum(sum(p, 0) / 7)");
  for (const std::string& program : programs) {
    ExpectSameBitsAtAnyThreads(program, batch);
  }
}

TEST(SameBitsTest, AloneOrInABatch) {
  std::mt19937_64 random(6);
  const Ints lengths = MixedLengths(random);
  const Named batch = Moved(Batch(random, lengths), TestDevice());
  for (const auto& [target, name] : HostTargets()) {
    for (const char* program : kInexactPrograms) {
      const Function function = CompileThere(program, target);
      const std::vector<Value> together = Must(RunThere(function, ArgumentsOf(batch)));
      for (int64_t m = 0; m < std::ssize(lengths); ++m) {
        Named one;
        for (const auto& [key, value] : batch)
          one.emplace(key, Must(value.nested().Range(m, m + 1)));
        const std::vector<Value> alone = Must(RunThere(function, ArgumentsOf(one)));
        for (size_t i = 0; i < alone.size(); ++i) {
          ASSERT_TRUE(BytesOf(alone[i].values()) == BytesOf(Must(together[i].nested().Member(m))))
              << program << ", result " << i << ", length " << lengths[m] << " on " << name;
        }
      }
    }
  }
}

// Each sum is computed in two launches, beside different work.
TEST(SameBitsTest, InEveryLaunch) {
  std::mt19937_64 random(7);
  const Function function = CompileThere(
      "s = sum(x); t = sum(p, 0); batch_max(s), s + 0 * batch_sum(sum(q)), batch_max(t), t + 0 * "
      "batch_max(t)");
  for (const int64_t length : {3, 13, 40, 200, 700, 5000}) {
    Named batch = Batch(random, {length});
    batch.emplace("q", MakeNested(DType::kFloat32, {kRagged}, {{3000}}, Fractions(random, 0, 1)));
    const std::vector<Value> results = Must(RunThere(function, ArgumentsOf(batch)));
    const std::vector<Value> alone = Must(RunThere(CompileThere("sum(x)"), ArgumentsOf(batch)));
    EXPECT_EQ(BytesOf(results[0].values()), BytesOf(alone[0].values())) << length;
    EXPECT_EQ(BytesOf(results[0].values()), BytesOf(results[1].values())) << length;
    EXPECT_EQ(BytesOf(results[2].values()), BytesOf(results[3].values())) << length;
  }
}

// Equal terms round the same way at every addition, which is the worst case for a running sum.
TEST(SumTest, Float32KeepsItsBoundAlongAnyAxis) {
  for (const float value : {0.1F, 1.0F / 3, 1.9999999F, 1.000001F}) {
    for (const int64_t rows : {271, 4111, 300'000}) {
      const Named batch = {
          {"x", MakeNested(DType::kFloat32, {kRagged, 20}, {{rows}}, [&] { return value; })}};
      const Function sums = CompileThere("sum(x), max(sum(x, 0)), sum(sum(x, 1))");
      const std::vector<Value> results = Must(RunThere(sums, ArgumentsOf(batch)));
      for (size_t i = 0; i < results.size(); ++i) {
        const double exact = double{value} * static_cast<double>(rows) * (i == 1 ? 1 : 20);
        EXPECT_NEAR(results[i].values().elements<float>()[0], exact, 2e-6 * exact) << i;
      }
    }
  }
}

}  // namespace
}  // namespace tensorwise
