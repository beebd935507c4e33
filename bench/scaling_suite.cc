#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "fmt/format.h"
#include "tbb/task_arena.h"
#include "tensorwise/bench/compile_time.h"
#include "tensorwise/bench/contest.h"
#include "tensorwise/bench/suite.h"

namespace tensorwise::bench {
namespace {

// Tensorwise, where no baseline runs beside it. Making one checks the two against each other.
Engine Verified(const Contest& contest, std::string name) {
  contest.HandFused();
  return contest.Tensorwise(std::move(name));
}

Table SmallCalls(CpuTarget target) {
  Table table = {"A warm call on 4 members of 8 values"};
  for (const Program* program : {&kMse, &kSoftmax}) {
    const auto measure = [=] {
      const Contest contest(*program, Equal("small", 4, 8), target);
      return Race({contest.Tensorwise(), contest.TensorwiseAllocating(), contest.PerTensorLoop()});
    };
    table.cases.push_back({fmt::format("small_call/{}", program->name), measure});
  }
  return table;
}

Table FreshResults(CpuTarget target) {
  Table table = {"Writing into the caller's result, and allocating one"};
  for (const BatchShape& shape : {kMedium, kBig}) {
    const auto measure = [=] {
      const Contest contest(kSoftmax, shape, target);
      return Race({Verified(contest, "tensorwise"), contest.TensorwiseAllocating()});
    };
    table.cases.push_back({"fresh_result/" + CaseName(kSoftmax, shape), measure});
  }
  return table;
}

Table Growth(CpuTarget target) {
  // Small enough that ten times as much is still in the last-level cache, and so the ratios show
  // the library rather than the memory.
  constexpr int64_t kMembers = 10'000;
  Table table = {"Ten times the data, from 10,000 short members; linear is 10x or less"};
  for (const Program* program : {&kMse, &kSoftmax}) {
    const auto measure = [=] {
      const Contest base(*program, LogNormal("base", kMembers, 3, 0.7), target);
      const Contest more(*program, LogNormal("more", 10 * kMembers, 3, 0.7), target);
      const Contest longer(*program, LogNormal("longer", kMembers, 3 + std::log(10), 0.7), target);
      return Race({Verified(base, "tensorwise"), Verified(more, "ten_times_members"),
                   Verified(longer, "ten_times_lengths")});
    };
    table.cases.push_back({fmt::format("growth/{}", program->name), measure});
  }
  return table;
}

Table Threads(CpuTarget target) {
  Table table = {"Two threads and one, whatever --threads says"};
  for (const Program* program : {&kMse, &kSoftmax}) {
    for (const BatchShape& shape : {kTiny, kSkew}) {
      const auto measure = [=] {
        const Contest contest(*program, shape, target);
        const Call call = Verified(contest, "tensorwise").forms.front();
        tbb::task_arena two(2);
        tbb::task_arena one(1);
        return Race({{"two_threads", {[&] { two.execute(call); }}},
                     {"one_thread", {[&] { one.execute(call); }}}});
      };
      table.cases.push_back({"threads/" + CaseName(*program, shape), measure});
    }
  }
  return table;
}

Table AnotherProgram(CpuTarget target) {
  const BatchShape shape = Poisson("poisson5", 600'000, 5);
  const auto measure = [=] {
    const Contest contest(kDeviation, shape, target);
    return Race(
        {contest.Tensorwise(), contest.PerTensorLoop(), contest.HandFused(), contest.Limit()});
  };
  return {fmt::format("Outside the core suite: {} in float64", kDeviation.source),
          {{CaseName(kDeviation, shape), measure}}};
}

}  // namespace

Suite ScalingSuite(const Settings& settings) {
  if (settings.cuda) return {};
  const CpuTarget target = settings.target;
  return {SmallCalls(target),   FreshResults(target),   Growth(target),
          Threads(target),      AnotherProgram(target), CompileTimes({&kMse}, settings),
          CompileGrowth(target)};
}

}  // namespace tensorwise::bench
