// Large programs: their code grows in proportion, they are still right, and past the limits they
// are refused.
#include "absl/strings/str_replace.h"
#include "fmt/ranges.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/schedules/schedule.h"
#include "tensorwise/tests/jit/harness.h"
#include "tensorwise/tests/ops/small_stack.h"

namespace tensorwise {
namespace {

// `text` for each `#` from 1 to `count`.
std::vector<std::string> Numbered(const std::string& text, int count) {
  std::vector<std::string> all;
  all.reserve(count);
  for (int i = 1; i <= count; ++i)
    all.push_back(absl::StrReplaceAll(text, {{"#", std::to_string(i)}}));
  return all;
}

// `a = first`, and then `a = step` so many times.
std::string Stepped(const std::string& first, const std::string& step, int count) {
  return fmt::format("a = {}; a = {}; a", first, fmt::join(Numbered(step, count), "; a = "));
}

// In a balanced tree, since a chain would be too deep.
std::string SumOfAll(absl::Span<const std::string> terms) {
  if (terms.size() == 1) return terms[0];
  return fmt::format("({}+{})", SumOfAll(terms.first(terms.size() / 2)),
                     SumOfAll(terms.subspan(terms.size() / 2)));
}

// Integers wrap, so every order of computing gives the same.
Named SizeArguments(const Ints& n) {
  std::mt19937_64 random(1);
  const Source whole = WholeNumbers(random, -3, 3);
  const Ints sides(n.size(), 12);
  return {{"x", MakeNested(DType::kInt64, {kRagged}, {n}, whole)},
          {"f", MakeNested(DType::kFloat64, {kRagged}, {n}, whole)},
          {"image", MakeNested(DType::kInt64, {kRagged, kRagged}, {sides, n}, whole)},
          {"w", MakeTensor(DType::kInt64, {64}, whole)}};
}

Named UsedBy(const Function& function, const Named& all) {
  Named used;
  for (const std::string& name : function.parameters()) used.emplace(name, all.at(name));
  return used;
}

jit::Plan CpuPlanOf(const std::string& source) {
  return jit::MakePlan(Must(GraphOf(Must(Compile(source)), SizeArguments({1}))),
                       jit::CpuBackend().tuning());
}

int64_t InstructionsOf(const std::string& source) {
  int64_t count = 0;
  for (const jit::Kernel& kernel : jit::MakeSchedules(CpuPlanOf(source), {}).kernels)
    count += kernel.instructions.size();
  return count;
}

// Temporaries other than lengths.
int64_t StoredBy(const std::string& source) {
  return std::ranges::count_if(CpuPlanOf(source).arrays, [](const jit::Array& array) {
    return array.kind == jit::ArrayKind::kTemporary && !array.shape.empty();
  });
}

struct Iteration {
  const char* first;
  const char* step;
};

// Each step reads the one before at several places.
constexpr Iteration kIterations[] = {
    {"x", "a[:len(a) // 2] - 3 * a[::-2][:len(a) // 2]"},
    {"x", "pad(a, 1)[2:] - 3 * pad(a, 1)[-3::-1]"},
    {"x", "concatenate([a[1:], a[:1]]) * # + a"},
    {"x", "sum(window(pad(a, 1), 3), 1)"},
    {"w", "a.reshape(4, 16).T.reshape(64) + a.reshape(2, 32).T.reshape(64) * #"},
    {"image", "a[::-1, 1:] + a[:, :0:-1] * #"},
};

TEST(SizeTest, CodeGrowsInProportion) {
  std::vector<Iteration> all = {{"x", "a[1:] + a[:-1]"},
                                {"x", "concatenate([a, a])"},
                                {"f", "a - mean(a)"},
                                {"f", "softmax(a)"}};
  all.insert(all.end(), std::begin(kIterations), std::end(kIterations));
  for (const auto& [first, step] : all) {
    EXPECT_LE(InstructionsOf(Stepped(first, step, 80)),
              5 * InstructionsOf(Stepped(first, step, 20)))
        << step;
  }
}

TEST(SizeTest, ValuesReadAtManyPlacesAreStoredAndRight) {
  const Named all = SizeArguments({0, 1, 5, 700, 3});
  for (const auto& [first, step] : kIterations) {
    const Function function = CompileThere(Stepped(first, step, 8));
    EXPECT_TRUE(ExpectAgrees(function, UsedBy(function, all)));
    EXPECT_GT(StoredBy(function.source()), 0) << step;
  }
}

TEST(SizeTest, ShiftsAndTheTapsOfOneFilterStoreNothing) {
  EXPECT_EQ(StoredBy("diff(x, 16)"), 0);
  EXPECT_EQ(StoredBy("a = pad(x, 100); " + SumOfAll(Numbered("a[#:# + len(x)]", 100))), 0);
  EXPECT_GT(StoredBy(Stepped("x", "a[1:] + a[:-1]", 100)), 0);
}

TEST(SizeTest, LongBodiesAndManyReductionsAreRight) {
  std::mt19937_64 random(2);
  for (const std::string& source :
       {SumOfAll(Numbered("where(x < #, x * #, 1)", 150)), SumOfAll(Numbered("max(f * #)", 20))}) {
    const Function function = CompileThere(source);
    for (const int64_t longest : {8, 300}) {
      EXPECT_TRUE(ExpectAgrees(
          function, UsedBy(function, SizeArguments(DrawLengths(random, 40, 0, longest)))));
    }
  }
}

TEST(SizeTest, LongChainsNeedNoLargeStack) {
  for (const std::string& source :
       {Stepped("x", "a * 3 + x", 2400), Stepped("w[:8]", "sum(a) - a", 600)}) {
    const Function function = CompileThere(source);
    const Named named = UsedBy(function, SizeArguments({3, 0, 20}));
    OnSmallStack([&] {
      EXPECT_EQ(RunThere(function, ArgumentsOf(named)).status(), absl::OkStatus());
      EXPECT_EQ(function.Explain(ArgumentsOf(Moved(named, TestDevice()))).status(),
                absl::OkStatus());
    });
    EXPECT_TRUE(ExpectAgrees(function, named));
  }
}

TEST(SizeTest, ProgramsThatWouldExplodeAreRefused) {
  const std::pair<std::string, const char*> cases[] = {
      // All pairs may be too many to store.
      {Stepped("x[:, None] * x", "a[::2] + a[::-2]", 40), "200000 operations on single elements"},
      {SumOfAll(Numbered("tan(f * #)", 6000)), "250000 instructions"},
      {"a = f[:, None] * f; " + SumOfAll(Numbered("sum((a + #) @ a)", 2000)),
       "250000 instructions"}};
  for (const auto& [source, words] : cases) {
    const Function function = CompileThere(source);
    const Named named = Moved(UsedBy(function, SizeArguments({1})), TestDevice());
    for (const absl::Status& status :
         {function(ArgumentsOf(named)).status(), function.Explain(ArgumentsOf(named)).status()}) {
      EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
      EXPECT_THAT(std::string(status.message()), testing::HasSubstr(words));
    }
  }
}

}  // namespace
}  // namespace tensorwise
