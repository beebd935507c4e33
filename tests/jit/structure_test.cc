// Selection, control, order and histograms on the test device: what they store, what they refuse,
// and that their bits depend on no schedule.
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Lengths that lead to each schedule in turn.
constexpr int64_t kLongest[] = {4, 40, 400};

absl::StatusOr<std::vector<Value>> RunOn(std::string_view source, const Named& batch) {
  return RunThere(CompileThere(source), ArgumentsOf(batch));
}

// `ids` are in range for `E`, and `far` mostly far out of it.
Named Events(std::mt19937_64& random, const Ints& lengths, Guard guard = Guard::kAfter) {
  const Source whole = WholeNumbers(random, -4, 4);
  const Source far = [&] { return whole() * (Draw(random, 0, 1) != 0 ? 1 : 1e9); };
  const Ints others = DrawLengths(random, std::ssize(lengths), 0, 4);
  return {{"x", MakeNested(DType::kFloat32, {kRagged}, {lengths}, whole, guard)},
          {"w", MakeNested(DType::kFloat64, {kRagged}, {lengths}, Fractions(random, -1, 1), guard)},
          {"p", MakeNested(DType::kFloat32, {kRagged, 3}, {lengths}, whole, guard)},
          {"q", MakeNested(DType::kFloat32, {kRagged, 3}, {others}, whole, guard)},
          {"z", MakeNested(DType::kFloat32, {kRagged}, {others}, whole, guard)},
          {"ids", MakeNested(DType::kInt32, {kRagged}, {lengths}, whole, guard)},
          {"far", MakeNested(DType::kInt64, {kRagged}, {lengths}, far, guard)},
          {"E", MakeTensor(DType::kFloat32, {5, 20}, whole, guard)}};
}

void ExpectAgreesInEverySchedule(const std::string& source) {
  std::mt19937_64 random(source.size());
  for (const int64_t longest : kLongest) {
    for (const Guard guard : {Guard::kAfter, Guard::kBefore}) {
      const Ints lengths = DrawLengths(random, longest > 100 ? 3 : 37, 0, longest);
      EXPECT_TRUE(
          ExpectAgrees(source, Events(random, lengths, guard), {1e-9}, CpuTarget::kHost, guard));
    }
  }
}

TEST(FusionTest, WhatFeedsAReductionOrAHistogramIsNotStored) {
  std::mt19937_64 random(1);
  const Named batch = Moved(Events(random, {3, 1}), TestDevice());
  auto explain = [&](const char* source) {
    return Must(CompileThere(source).Explain(ArgumentsOf(batch)));
  };
  for (const char* source : {
           "sum(x[x > 0]), mean(p[x > 0], 0), argmax(x[w > 0])",
           "max(x[x > 0][w[x > 0] > 0])",
           "batch_histogram(x[w > 0], 10, 0, 1, w[w > 0])",
           "sum(E[ids], 0), max(E[ids[-3:]], 0), var(E[ids, 0]), argmax(x[ids])",
           "batch_histogram(E[ids, 0], 10, 0, 1)",
           "sum(x[1:] * x[:-1]), max(x[::2])",
           "batch_histogram(diff(x), 10, 0, 1)",
           "mean(window(x, 3), 1), max(sum(window(x, 20), 1))",
           "sum(concatenate([x, z])), sum(pad(x, 2))",
           "i, j = combinations(len(x), 2); max(x[i] * x[j]), argmin(abs(x[i] - x[j]))",
           "i, j, k = combinations(len(x), 3); batch_histogram(x[i] + x[j] + x[k], 9, 0, 1)",
           "d = sum((p[:, None] - q)**2, -1); mean(min(d, 1)) + mean(min(d, 0))",
       }) {
    EXPECT_EQ(explain(source).temporaries, 0) << source;
  }
  for (const char* source :
       {"sum(x[x > 0])", "batch_histogram(x[w > 0], 10, 0, 1)", "sum(E[ids], 0)",
        "keep(sum(x > 0) > 1); batch_histogram(len(x), 10, 0, 9)"}) {
    EXPECT_EQ(explain(source).launches, 1) << source;
  }
  EXPECT_EQ(explain("sum(sort(x)[:3])").temporaries, 1);
}

TEST(BadIndexTest, IsNeverReadInAMaskedLane) {
  ExpectAgreesInEverySchedule(
      "near = far[abs(far) < 5]\n"
      "sum(E[near], 0), max(E[near, near]), batch_histogram(E[near, 0], 4, -2, 2), E[near, 1]");
}

TEST(BadIndexTest, IsNeverReadInABranchNotTaken) {
  ExpectAgreesInEverySchedule(
      "a = sum(E[far], 0) if all(abs(far) < 5) else E[0]\n"
      "b = x[ids] if len(x) > 4 else x[-1:] if len(x) and x[-1] > 0 else z\n"
      "a, b, len(x) < 3 or x[2] > 0");
}

TEST(BadIndexTest, IsNeverReadInADroppedMember) {
  ExpectAgreesInEverySchedule(
      "keep(len(x) > 0); keep(abs(far[0]) < 5); E[far[0]], x[-1], member_index()");
  ExpectAgreesInEverySchedule("keep(len(x) > 0 and abs(far[0]) < 5); batch_sum(E[far[0], 0])");
}

// An index that is the same all along an axis is checked outside the loop over it.
TEST(BadIndexTest, IsNoneInAnArrayWithoutElements) {
  ExpectAgreesInEverySchedule(
      "x[zeros_like(ids)], sum(p[-ones_like(ids)], 0), z[zeros_like(int32(z))[:, None]]");
  ExpectAgreesInEverySchedule("x[ones_like(int32(E[:0]))]");
  const Named batch = {{"x", Counting({0, 2, 0})}, {"y", Counting({0, 2, 1})}};
  EXPECT_TRUE(ExpectAgrees("x ** (zeros_like(x) + len(x) - 1)", batch));
  EXPECT_TRUE(ExpectAgrees("sum(x[y[:, None] + zeros_like(x)], 1)", batch));
  ExpectRefusals({{RunOn("x[zeros_like(y)]", batch), "member 2: index 0 is out of range"}});
}

TEST(BadIndexTest, NamesTheMemberAndTheIndex) {
  std::mt19937_64 random(2);
  for (const int64_t longest : kLongest) {
    const Named batch = Events(random, DrawLengths(random, 40, 2, longest));
    const NestedTensor& ids = batch.at("ids").nested();
    const absl::Span<int32_t> values = ids.values().mutable_elements<int32_t>();
    values[ids.ElementOffset(21) - 1] = -6;
    values[ids.ElementOffset(21)] = INT32_MAX;
    for (const char* source : {"sum(E[ids], 0)", "batch_histogram(E[ids[ids != 0], 0], 4, 0, 1)",
                               "keep(member_index() % 3); sort(E[ids, 0])"}) {
      EXPECT_THAT(RunOn(source, batch).status().ToString(),
                  HasSubstr("member 20: index -6 is out of range for an axis of 5"))
          << source;
    }
  }
}

// The columns of a narrow row are checked in turn, each for many rows at once.
TEST(BadIndexTest, InNarrowRowsIsOneThatTheMemberHas) {
  const NestedTensor x = Counting({2, 20}, {3});
  const absl::Span<int64_t> values = x.values().mutable_elements<int64_t>();
  const Function function = CompileThere("take_along_axis(x, x, -1)");
  auto refusal = [&] { return RunThere(function, ArgumentsOf({{"x", x}})).status().ToString(); };
  for (size_t place = 6; place < values.size(); ++place) {
    std::ranges::fill(values, 0);
    values[place] = 65;
    EXPECT_THAT(refusal(), HasSubstr("member 1: index 65 ")) << place;
    values[place == 9 ? 8 : 9] = 3;
    EXPECT_THAT(refusal(), testing::ContainsRegex("member 1: index (65|3) ")) << place;
  }
}

TEST(BadIndexTest, TheFirstMemberAtFaultIsNamedWhicheverStepFindsIt) {
  const Named batch = {{"x", Counting({0, 5, 3, 2, 1})}, {"y", Counting({1, 5, 3, 0, 0})}};
  ExpectRefusals({
      {RunOn("keep(len(x)); keep(x[1] >= 0); x[3]", batch),
       "member 2: index 3 is out of range for axis 0 of x"},
      {RunOn("x[:, None][arange(len(x)), arange(1) + 2]", batch), "index 2 is out of range"},
      {RunOn("keep(len(x)); keep(len(x) != 3); x + y", batch), "member 3: x has length 2"},
      {RunOn("keep(len(x)); sort(x[2] - x)[4]", batch), "member 2: index 4"},
      {RunOn("keep(len(x) % 2); batch_sum(x)", batch), "the first member's length, 5"},
      {RunOn("x[x > 5] + y[y > 7]", batch),
       "member 2: a selection has length 2 but another has length 1"},
  });
}

TEST(BranchTest, LengthsMustAgreeOnlyWhereItIsTaken) {
  ExpectAgreesInEverySchedule(
      "same = len(x) == len(z)\n"
      "x + z if same else x, sum(x[z > 0]) if same else 0, x[w > 0] + ids[w > 0] if same else z");
  ExpectAgreesInEverySchedule(
      "x.reshape(2, -1) if len(x) % 2 == 0 else p.T, cumsum(x[1:] * z) if len(x) == len(z) + 1 "
      "else z");
}

TEST(BranchTest, AnExtentOfOneBroadcastsInIt) {
  ExpectAgreesInEverySchedule("p * cumsum(z[:, None], 0) if len(p) == len(z) else p");
}

TEST(KeepTest, DropsNoMembersOrAllOrIsGivenNone) {
  std::mt19937_64 random(3);
  for (const Ints& lengths : {Ints(20, 1), Ints(20, 0), Ints()}) {
    const Named batch = Events(random, lengths);
    for (const char* source :
         {"keep(len(x)); sort(p, 0), z[z > 0], member_index(), batch_mean(x[0]), E[0]",
          "keep(len(x)); batch_histogram(z, 3, 0, 3), batch_max(len(z))"}) {
      EXPECT_TRUE(ExpectAgrees(source, batch, {1e-9}));
    }
  }
}

TEST(KeepTest, RunIntoNeedsRoomForJustTheKeptMembers) {
  const Function function = CompileThere("keep(len(x) > 1); x[1:]");
  const Named batch = Moved({{"x", Counting({2, 1, 3})}}, TestDevice());
  auto into = [&](const Value& result) {
    return function.RunInto(ArgumentsOf(batch), {&result, 1}).ToString();
  };
  const Value result = Moved(Counting({1, 2}), TestDevice());
  EXPECT_EQ(into(result), "OK");
  EXPECT_THAT(Elements(Moved(result, Device()).values()), ElementsAre(1, 4, 5));
  EXPECT_THAT(into(Moved(Counting({1, 0, 2}), TestDevice())), HasSubstr("must be 2 members"));
  EXPECT_THAT(into(Moved(Counting({1, 1}), TestDevice())),
              HasSubstr("member 2: result 0 has length 1"));
  EXPECT_THAT(into(Must(batch.at("x").nested().Range(0, 2))), HasSubstr("overlaps the argument x"));
}

TEST(KeepTest, GroupsLoseTheirDroppedMembers) {
  const NestedTensor x = Moved(Counting({1, 0, 2, 0, 0, 3}), TestDevice()).nested();
  const NestedTensor grouped = Must(x.WithGroups({Axis({1, 3}), Axis({3, 0, 2, 1})}));
  const Value kept = Must(CompileThere("keep(len(x)); keep(x[0] > 0); sum(x)")({{"x", grouped}}));
  ASSERT_EQ(kept.nested().groups().size(), 2);
  EXPECT_THAT(kept.nested().groups()[0].offsets(), ElementsAre(0, 1, 4));
  EXPECT_THAT(kept.nested().groups()[1].offsets(), ElementsAre(0, 1, 1, 1, 2));
  EXPECT_THAT(Elements(Moved(kept, Device()).values()), ElementsAre(3, 12));
}

TEST(KeepTest, ProfileListsEachStep) {
  const Named batch = Moved({{"x", Counting({2, 1, 3})}}, TestDevice());
  const std::string table =
      Must(CompileThere("keep(len(x) > 1); sum(sort(x) * 3)").Profile(ArgumentsOf(batch)))
          .ToString();
  for (const char* step : {"keep", "sort(x)", "sum(sort(x) * 3)"}) {
    EXPECT_THAT(table, HasSubstr(step));
  }
}

// Lengths that follow from those of arguments are remembered on the first one's axis.
TEST(LengthsTest, AreRememberedForOneFormulaOfTheSameAxes) {
  const NestedTensor all = Counting({3, 0, 5, 2});
  const NestedTensor x = Must(all.Range(0, 3));
  const NestedTensor later = Must(all.Range(1, 4));
  const NestedTensor other = Counting({1, 1, 4});
  for (const Named& batch : {Named{{"x", x}, {"y", other}}, Named{{"x", x}, {"y", later}},
                             Named{{"x", later}, {"y", x}}, Named{{"x", x}, {"y", other}}}) {
    for (const char* source : {"x[1:], x[:2], y[1:], x[len(y):], y[len(x):], concatenate([x, y])",
                               "x[2:], x[:1], x[:len(y)], arange(len(x) - len(y))"}) {
      EXPECT_TRUE(ExpectAgrees(source, batch));
    }
  }
  const Function from = CompileThere("x[k:]");
  for (const int k : {1, 3}) {
    const Value sliced = Must(RunThere(from, {{"x", all}, {"k", k}}))[0];
    EXPECT_EQ(sliced.nested().ragged_axes()[0].length(2), 5 - k);
  }
}

TEST(LengthsTest, WhatIsTooLargeIsRefusedWithItsSize) {
  const NestedTensor x = Counting({2, 1});
  auto run = [&](const char* source, int64_t k) {
    return RunThere(CompileThere(source), {{"x", x}, {"k", k}});
  };
  EXPECT_EQ(run("pad(x, k)", kHuge << 8).status().code(), absl::StatusCode::kResourceExhausted);
  ExpectRefusals({
      {run("sort(pad(x, k))[0]", kHuge << 8), "out of memory"},
      {run("combinations(len(x) * k, 2)[0]", 1 << 30), "member 0: 2147483648 items have too many"},
      {run("(arange(k)[:, None] + arange(k)).reshape(-1) + x[0]", int64_t{1} << 32),
       "a shape cannot have"},
      {run("concatenate([arange(k), arange(k)]) + x[0]", int64_t{1} << 62), "an axis cannot have"},
  });
}

// Runs of members that lead to each schedule, and one that threads share.
Named UnevenEvents(std::mt19937_64& random) {
  Ints lengths;
  for (const int64_t longest : {4, 16, 70, 700}) {
    const Ints run = DrawLengths(random, longest > 100 ? 5 : 100, 0, longest);
    lengths.insert(lengths.end(), run.begin(), run.end());
  }
  lengths.push_back(TestDevice().is_cpu() ? 150'000 : 20'000);
  return Moved(Events(random, lengths), TestDevice());
}

constexpr const char* kInexact =
    "sum(w[x > 0]), sum(E[ids] * float32(w[:, None]), 0), sum(w[1:] * w[:-1]), cumsum(w),"
    "linear_scan(x / 5, float32(w))";

TEST(StructureBitsTest, AreTheSameAtAnyNumberOfThreads) {
  std::mt19937_64 random(4);
  const Named batch = UnevenEvents(random);
  for (const char* source :
       {kInexact, "batch_histogram(x, 5, -3, 3, w), batch_histogram(w, 3000, -1, 1, w)",
        "keep(len(x) % 3 != 1); batch_histogram(x[w > 0], 5, -3, 3, w[w > 0])"}) {
    ExpectSameBitsAtAnyThreads(source, batch);
  }
}

// Two blocks of tiny members, and among them some that are too long or too rare for a cohort.
Named CrowdedEvents(std::mt19937_64& random, int64_t longest, Guard guard) {
  Ints lengths = DrawLengths(random, 4200, 0, 5);
  for (int i = 0; i < 24; ++i)
    lengths[Draw(random, 0, 4199)] = i < 20 ? 17 + i % 2 * 16 : longest - i;
  lengths.back() = 5;
  Named batch = Events(random, lengths, guard);
  batch.emplace("s", Must(NestedTensor::FromStacked(
                         MakeTensor(DType::kFloat32, {4200}, Fractions(random, 0, 1), guard))));
  return batch;
}

TEST(CohortTest, GivesEachMemberTheBitsThatItHasAlone) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "only the CPU has cohorts";
  std::mt19937_64 random(6);
  const std::vector<TestTarget> targets = HostTargets();
  size_t turn = 0;
  for (const auto& [source, longest] : std::initializer_list<std::pair<const char*, int64_t>>{
           {"diff(w), sum(w[::-1] * w), max(-0.0 * x[1:]), p[::2] > 0, prod(w[ids % len(w)])",
            1100},
           {"d = sum((p[:, None] - q)**2, -1) * w[:, None]; sum(d, 1), min(d, 0), sum(d)", 300},
           {"i, j = combinations(len(w), 2); e = exp(w); d = abs(e[i] - e[j] * x[j])\n"
            "sum(d), argmin(d), i[argmax(d)] if len(d) else -1",
            70},
           {"sum(x[1:] * s), E[ids[::-1], 3], E[member_index() % 5, 0], sum(sum(window(x, 9), 1) > "
            "1)",
            300},
           {"sum(sum(p[:, None, 0] * z, 1) > 1), sum(sum(E[ids[1:], :12], 1) > 1)", 300},
           {"sum(w[argsort(x)][:, None] * z, 1)", 300},
           {"c = concatenate([w, z]); softmax(c), sum(c[:, None] < z, 0) + len(c)", 1100}}) {
    const Named batch = CrowdedEvents(random, longest, turn == 0 ? Guard::kBefore : Guard::kAfter);
    const Function function = CompileThere(source, targets[turn++ % targets.size()].target);
    EXPECT_THAT(Must(function.Explain(ArgumentsOf(batch))).loops, HasSubstr("_cohorts"));
    const std::vector<Value> together = Must(function.Run(ArgumentsOf(batch)));
    // Too few for cohorts.
    constexpr int64_t kFew = 10;
    for (int64_t first = 0; first < 4200; first += kFew) {
      Named few;
      for (const auto& [name, value] : batch) {
        few.emplace(name,
                    value.is_nested() ? Must(value.nested().Range(first, first + kFew)) : value);
      }
      const std::vector<Value> apart = Must(function.Run(ArgumentsOf(few)));
      for (size_t i = 0; i < apart.size(); ++i) {
        for (int64_t m = 0; m < kFew; ++m) {
          ASSERT_TRUE(BytesOf(Must(apart[i].nested().Member(m))) ==
                      BytesOf(Must(together[i].nested().Member(first + m))))
              << source << ": result " << i << ", member " << first + m;
        }
      }
    }
  }
}

TEST(CohortTest, CountsEachMemberOnceAndNamesTheFirstAtFault) {
  if (!TestDevice().is_cpu()) GTEST_SKIP() << "only the CPU has cohorts";
  std::mt19937_64 random(7);
  const Named batch = CrowdedEvents(random, 300, Guard::kAfter);
  EXPECT_TRUE(
      ExpectAgrees("batch_histogram(diff(x), 8, -4, 4), batch_sum(sum(x[1:]) + member_index()),"
                   "batch_histogram(sum(x[:, None] * z), 9, -9, 9, len(x))",
                   batch));
  EXPECT_FALSE(ExpectAgrees("sum(x[ids * (member_index() > 4100)])", batch));
}

TEST(StructureBitsTest, AreTheSameAloneOrInABatch) {
  std::mt19937_64 random(5);
  const Named batch = UnevenEvents(random);
  const Function function = CompileThere(kInexact);
  const std::vector<Value> together = Must(RunThere(function, ArgumentsOf(batch)));
  for (int64_t m = together[0].nested().members() - 1; m >= 0;
       m -= TestDevice().is_cpu() ? 1 : 13) {
    Named one;
    for (const auto& [name, value] : batch) {
      one.emplace(name, value.is_nested() ? Must(value.nested().Range(m, m + 1)) : value);
    }
    const std::vector<Value> alone = Must(RunThere(function, ArgumentsOf(one)));
    for (size_t i = 0; i < alone.size(); ++i) {
      ASSERT_TRUE(BytesOf(alone[i].values()) == BytesOf(Must(together[i].nested().Member(m))))
          << "result " << i << ", member " << m;
    }
  }
}

}  // namespace
}  // namespace tensorwise
