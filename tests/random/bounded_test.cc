// Programs with a bound on their rounding, against the interpreter.
#include "tensorwise/ops/op_table.h"
#include "tensorwise/tests/jit/harness.h"
#include "tensorwise/tests/random/bounded_program.h"
#include "tensorwise/tests/random/seeds.h"

namespace tensorwise {
namespace {

constexpr int kSeeds = 60;

// Lengths that lead to each schedule in turn: tiny, pieces, and one member after another.
std::vector<Named> Batches(std::mt19937_64& random) {
  Ints mixed = DrawLengths(random, 19, 0, 21);
  mixed[Draw(random, 0, 18)] = 40;
  const Ints longer = {Draw(random, 250, kLongestN), 0, Draw(random, 1, 40)};
  std::vector<Named> batches;
  for (const Ints& n : {DrawLengths(random, 35, 0, 5), mixed, longer}) {
    batches.push_back(MakeBoundedArguments(
        random, n, DrawLengths(random, std::ssize(n), 0, n.size() > 20 ? 5 : kLongestM)));
  }
  // Enough for the CPU's cohorts.
  if (TestDevice().is_cpu()) {
    const Ints n = DrawLengths(random, 66, 0, 4);
    batches.push_back(MakeBoundedArguments(random, n, DrawLengths(random, 66, 0, 2)));
  }
  return batches;
}

TEST(BoundedTest, TheUsualSeedsDrawEveryStructureFunction) {
  std::string sources;
  for (int seed = 0; seed < kSeeds; ++seed) {
    std::mt19937_64 random(seed);
    sources += MakeBoundedProgram(random).source;
  }
  for (const ops::OpRow& row : ops::OpTable()) {
    using enum ops::OpGroup;
    if (row.group != kLayout && row.group != kScan && row.group != kOrder) continue;
    EXPECT_TRUE(sources.find(fmt::format("{}(", row.name)) != std::string::npos) << row.name;
  }
  for (const char* text :
       {"keep(", "batch_histogram(", " if ", " and ", "x > 0]", "q > 0]", " @ ", "einsum("}) {
    EXPECT_TRUE(sources.find(text) != std::string::npos) << text;
  }
}

TEST(BoundedTest, ProgramsAgreeWithTheInterpreter) {
  // The emulator compiles slowly.
  const auto [first, end] = SeedRange(TestDevice().is_cpu() ? kSeeds : kSeeds / 2);
  for (int seed = first; seed < end; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937_64 random(seed);
    const BoundedProgram program = MakeBoundedProgram(random);
    for (const Named& batch : Batches(random)) {
      EXPECT_TRUE(
          ExpectAgrees(program.source, batch, {.absolute = 2 * program.error}, TargetFor(seed)));
    }
  }
}

}  // namespace
}  // namespace tensorwise
