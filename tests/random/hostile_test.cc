// Hostile programs against the interpreter.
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
bool HasMistakeThatMayBeSkipped(const Function& function, const Function& earlier,
                                const Named& batch) {
  if (!Interpret(earlier, batch).ok()) return true;
  const absl::Status status = Interpret(function, batch).status();
  return absl::StartsWith(status.message(), "index ");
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
  for (int seed = first; seed < end; ++seed) {
    const HostileProgram program = MakeHostileProgram(seed);
    SCOPED_TRACE(fmt::format("seed {}, {}", seed, TypesOf(program.batches[0])));
    const Function function = CompileThere(program.source, TargetFor(seed));
    const Function earlier = Must(Compile(program.earlier_values));
    for (const Named& batch : program.batches) {
      ++batches;
      if (!HasMistakeThatMayBeSkipped(function, earlier, batch)) {
        agreed += ExpectAgrees(function, batch, program.tolerance);
      } else {
        const absl::Status status = RunThere(function, ArgumentsOf(batch)).status();
        EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
      }
    }
  }
  fmt::print("{} programs; {} of {} batches gave values\n", end - first, agreed, batches);
  if (end - first >= 20) {
    EXPECT_GT(agreed, batches / 2);
  }
}

}  // namespace
}  // namespace tensorwise
