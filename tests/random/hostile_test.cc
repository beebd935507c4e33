// Hostile programs against the interpreter.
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
      if (Interpret(earlier, batch).ok()) {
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
