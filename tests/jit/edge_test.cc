// Failed checks, empty batches and extents known only at run time, on the test device.
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<Value> CallThere(std::string_view source, Arguments arguments) {
  const absl::StatusOr<std::vector<Value>> results = RunThere(CompileThere(source), arguments);
  return results.ok() ? absl::StatusOr<Value>(results->front()) : results.status();
}

TEST(EdgeTest, NamesTheFirstMemberThatFailsACheck) {
  for (const int64_t longest : {4, 40, 400, 100'000}) {
    std::mt19937_64 random(longest);
    const int64_t members = std::min<int64_t>(20'000, 1'000'000 / longest);
    const NestedTensor x = Counting(DrawLengths(random, members, longest / 2, longest));
    const absl::Span<int64_t> values = x.values().mutable_elements<int64_t>();
    const int64_t culprit = members / 2;
    // The second sweep fails in that member, and the first in every later one.
    values[x.ElementOffset(culprit + 1) - 2] = -7;
    values[x.ElementOffset(culprit + 1) - 1] = -8;
    for (int64_t m = culprit + 1; m < members; ++m) values[x.ElementOffset(m)] = -100;
    EXPECT_THAT(CallThere("sum(sum(2 ** (x + 50)) ** x)", {{"x", x}}).status().ToString(),
                HasSubstr(fmt::format("member {}: an integer cannot be raised to the negative "
                                      "power -7",
                                      culprit)));
  }
}

TEST(EdgeTest, LanesPastTheEndFailNoCheck) {
  std::mt19937_64 random(1);
  for (const int64_t longest : {3, 30, 300}) {
    const Named batch = {
        {"x", MakeNested(DType::kInt64, {kRagged}, {DrawLengths(random, 37, 1, longest)},
                         WholeNumbers(random, 1, 5))}};
    EXPECT_TRUE(ExpectAgrees("sum(2 ** (x - 1)), 3 ** (min(x) - 1), 7 // x", batch));
  }
}

TEST(EdgeTest, TheExtentOfABatchResultIsCheckedAgainstAFixedOne) {
  for (const int64_t fixed : {0, 3}) {
    const Named batch = {{"x", Counting({3, 3})}, {"w", Iota({fixed})}};
    EXPECT_EQ(ExpectAgrees("batch_sum(x) + w", batch), fixed == 3);
  }
}

TEST(EdgeTest, RunsOnEmptyBatchesAndRanges) {
  const NestedTensor all = Counting({1, 2, 3, 3, 3, 2}, {2});
  for (const auto& [begin, end] : {std::pair(0, 0), {4, 4}, {2, 5}, {3, 4}}) {
    const Named batch = {{"x", Must(all.Range(begin, end))},
                         {"y", Counting(Ints(end - begin, 3), {2})},
                         {"w", Iota({3, 1})},
                         {"k", Iota({}, 4)}};
    for (const char* program :
         {"x * y, sum(x, 0), x[:, None] - y", "batch_sum(x + w), batch_max(x), batch_mean(sum(y))",
          "arange(sum(x) % 5), arange(k) * len(x), sum(arange(k)[:, None] * w[:, None, :] * 2)",
          "x - batch_mean(x), arange(batch_sum(len(x)))"}) {
      EXPECT_TRUE(ExpectAgrees(program, batch, {1e-12}));
    }
  }
}

TEST(EdgeTest, NumbersKnownOnlyAtRunTimeNeverWrap) {
  const NestedTensor x = Counting({2, 0, 4});
  EXPECT_THAT(Elements(Must(CallThere("len(arange(min(x), max(x)))", {{"x", x}})).values()),
              ElementsAre(1, 0, 3));
  EXPECT_THAT(Elements(Must(CallThere("1 << len(x)", {{"x", x}})).values()), ElementsAre(4, 1, 16));
  EXPECT_THAT(
      Elements(Must(CallThere("sum(clip(int8(x), -k, k))", {{"x", x}, {"k", 999}})).values()),
      ElementsAre(1, 0, 14));
  ExpectRefusals(
      {{CallThere("1 << len(x) * 20", {{"x", x}}), "member 2: the integer"},
       {CallThere("arange(0, 5, len(x))", {{"x", x}}), "member 1: the step of arange"},
       {CallThere("arange(len(x) * 1e30)", {{"x", x}}), "member 0: an arange cannot have"}});
}

TEST(EdgeTest, NamesTheFirstElementThatFailsACheck) {
  std::mt19937_64 random(2);
  for (const Shape& row : {Shape{}, Shape{3}, Shape{40}}) {
    for (const int64_t length : {5, 90, 3000}) {
      const NestedTensor x = Counting({length, length, length}, row);
      const absl::Span<int64_t> values = x.values().mutable_elements<int64_t>();
      for (int64_t i = Draw(random, x.ElementOffset(1), x.ElementOffset(2) - 1);
           i < std::ssize(values); i += 7) {
        values[i] = -i;
      }
      for (const char* program : {"2 ** x", "sum(2 ** x)", "batch_sum(sum(3 ** x))"}) {
        EXPECT_FALSE(ExpectAgrees(program, {{"x", x}}));
      }
    }
  }
}

TEST(EdgeTest, TakesNumbersOfEveryKindAndRefusesWhatIsTooLarge) {
  const Number yes = true;
  EXPECT_THAT(
      Elements<double>(Must(CallThere("where(b, k * h, 0) + u",
                                      {{"b", yes}, {"k", -3}, {"h", 0.5}, {"u", UINT64_MAX}}))
                           .values()),
      ElementsAre(0x1p64));
  ExpectRefusals({{CallThere("arange(k)", {{"k", int64_t{1} << 59}}), "out of memory"}});
}

}  // namespace
}  // namespace tensorwise
