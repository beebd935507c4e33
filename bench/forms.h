// The forms that a baseline is tried in: builds for several instruction sets, and ways to share out
// the work.
#pragma once

#include <cstdint>
#include <vector>

#include "tbb/blocked_range.h"
#include "tbb/parallel_for.h"
#include "tensorwise/bench/baselines/kernels.h"
#include "tensorwise/bench/timing.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

// The builds of the baselines that use no more than `target` may, widest first. Narrower vectors
// can be faster on short members (standardize/tiny).
std::vector<const Baselines*> BaselinesFor(CpuTarget target);

// The fewest members that are worth a task, if all of them together work on `values` values.
int64_t Grain(int64_t members, int64_t values);

// Calls body(begin, end) on parts of [0, size): balanced by work stealing, or dealt out evenly,
// which costs less and keeps each part in one core's cache.
template <typename Body>
Call InParallel(int64_t size, int64_t grain, bool balanced, const Body& body) {
  if (size <= grain) return [=] { body(0, size); };
  const tbb::blocked_range<int64_t> all(0, size, grain);
  const auto task = [=](const tbb::blocked_range<int64_t>& part) {
    body(part.begin(), part.end());
  };
  if (balanced) return [=] { tbb::parallel_for(all, task, tbb::auto_partitioner()); };
  return [=] { tbb::parallel_for(all, task, tbb::static_partitioner()); };
}

}  // namespace tensorwise::bench
