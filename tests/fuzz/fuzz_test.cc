// Each fuzz target on its seeds and on the same few thousand mutations of them.
#include <gtest/gtest.h>

#include "tensorwise/tests/fuzz/target.h"

namespace tensorwise::fuzz {
namespace {

class FuzzTest : public testing::TestWithParam<NamedTarget> {};

TEST_P(FuzzTest, MutationsAreRefusedOrSound) {
  constexpr int kRuns = 5000;
  const Target target = GetParam().make();
  for (const std::string& seed : target.seeds) EXPECT_TRUE(target.run(seed)) << seed;

  std::minstd_rand random;
  std::vector<std::string> accepted = target.seeds;
  for (int run = 0; run < kRuns; ++run) {
    const std::string input = Mutate(target, accepted[random() % accepted.size()], random);
    if (target.run(input)) accepted.push_back(input);
  }
  // Both outcomes must be common for the target to be of use.
  const size_t count = accepted.size() - target.seeds.size();
  EXPECT_GT(count, kRuns / 50);
  EXPECT_LT(count, kRuns - kRuns / 50);
}

INSTANTIATE_TEST_SUITE_P(Targets, FuzzTest, testing::ValuesIn(kTargets),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace tensorwise::fuzz
