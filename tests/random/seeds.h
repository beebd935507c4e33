// Which seeds a random test runs.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {

// The first `usual` seeds, unless TENSORWISE_TEST_SEEDS=FIRST:COUNT asks for others.
inline std::pair<int, int> SeedRange(int usual) {
  int first = 0;
  int count = usual;
  const char* seeds = std::getenv("TENSORWISE_TEST_SEEDS");
  if (seeds != nullptr && std::sscanf(seeds, "%d:%d", &first, &count) != 2) {
    throw std::runtime_error("TENSORWISE_TEST_SEEDS must be FIRST:COUNT");
  }
  return {first, first + count};
}

// The narrow targets compile slowly, so they take a seed in six each, and fewer of a long run.
inline CpuTarget TargetFor(int seed) {
  static const std::vector<TestTarget> targets = HostTargets();
  const size_t index = seed % (seed < 10'000 ? 6 : 24);
  return index < targets.size() ? targets[index].target : CpuTarget::kHost;
}

}  // namespace tensorwise
