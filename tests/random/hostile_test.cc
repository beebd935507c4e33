// Hostile programs against the interpreter.
#include <set>

#include "absl/strings/match.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/ops/op_table.h"
#include "tensorwise/tests/random/hostile_program.h"
#include "tensorwise/tests/random/seeds.h"

namespace tensorwise {
namespace {

std::string TypesOf(const Named& batch) {
  std::string text;
  for (const auto& [name, value] : batch) {
    text += fmt::format(
        "{}: {} {}{}; ", name, value.is_nested() ? "nested" : "shared", DTypeName(value.dtype()),
        ShapeText(value.is_nested() ? value.nested().member_shape() : value.tensor().shape()));
  }
  return text;
}

// The interpreter computes everything, where generated code may skip what no result needs: an
// earlier value, or a shared one until some member reads it.
bool HasMistakeThatMayBeSkipped(const absl::Status& expected, const Function& earlier,
                                const Named& batch) {
  return absl::StartsWith(expected.message(), "index ") || !Interpret(earlier, batch).ok();
}

// Of two mistakes in one member, either may be reported. And a last value that has no elements
// needs none of its indices.
bool DiffersAsAllowed(const absl::Status& expected, const Function& function, const Named& batch) {
  const std::string message(expected.message());
  if (!message.starts_with("member ")) return false;
  const std::string member = message.substr(0, message.find(": ") + 2);
  const absl::StatusOr<std::vector<Value>> results = RunThere(function, ArgumentsOf(batch));
  if (results.ok()) {
    return message.starts_with(member + "index ") && results->back().values().size() == 0;
  }
  const absl::Status& status = results.status();
  return status != expected && status.code() == expected.code() &&
         absl::StartsWith(status.message(), member);
}

TEST(HostileTest, ProgramsDrawEveryFunction) {
  std::string sources;
  for (int seed = 0; seed < 1500; ++seed) sources += MakeHostileProgram(seed).source;
  for (const ops::OpRow& row : ops::OpTable()) {
    if (row.group == ops::OpGroup::kHelper || DTypeFromName(row.name)) continue;
    EXPECT_TRUE(sources.find(fmt::format("{}(", row.name)) != std::string::npos)
        << "tests/random/forms.h has no form for " << row.name;
  }
}

TEST(HostileTest, ProgramsAgreeWithTheInterpreter) {
  // The emulator compiles slowly.
  const auto [first, end] = SeedRange(TestDevice().is_cpu() ? 150 : 30);
  int agreed = 0;
  int batches = 0;
  std::set<int> differing;
  for (int seed = first; seed < end; ++seed) {
    const HostileProgram program = MakeHostileProgram(seed);
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, TypesOf(program.batches[0])));
    const Function function = CompileThere(program.source, TargetFor(seed));
    const Function earlier = Must(Compile(program.earlier_values));
    for (const Named& batch : program.batches) {
      ++batches;
      const absl::Status expected = Interpret(function, batch).status();
      if (HasMistakeThatMayBeSkipped(expected, earlier, batch)) {
        const absl::Status status = RunThere(function, ArgumentsOf(batch)).status();
        EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
      } else if (DiffersAsAllowed(expected, function, batch)) {
        differing.insert(seed);
      } else {
        agreed += ExpectAgrees(function, batch, program.tolerance);
      }
    }
  }
  fmt::print("{} programs; {} of {} batches gave values\n", end - first, agreed, batches);
  // Those are rare. If they were not, the checks would more likely be wrong.
  EXPECT_THAT(differing, testing::SizeIs(testing::Le(1 + (end - first) / 500)));
  if (end - first >= 20) {
    EXPECT_GT(agreed, batches / 2);
  }
}

}  // namespace
}  // namespace tensorwise
