#include "tensorwise/jit/cpu/routines/work.h"

#include <algorithm>

#include "tensorwise/jit/cpu/threads.h"
#include "tensorwise/nested/axis_cache.h"

namespace tensorwise::jit::cpu::routines {
namespace {

// A task is some microseconds, and it takes a few to repay waking another thread.
constexpr double kTaskCycles = 30'000;
constexpr double kFewestWorthSharing = 4;
constexpr double kMostRoutineTasks = 4096;
constexpr double kSegmentCycles = 8;

int64_t TasksFor(double cost, int64_t most) {
  const double tasks = std::min(cost / kTaskCycles, kMostRoutineTasks);
  return tasks < kFewestWorthSharing ? 1 : std::min(static_cast<int64_t>(tasks), most);
}

}  // namespace

void ForRanges(int64_t count, double cost_each, RangeBody body) {
  const int64_t tasks = TasksFor(static_cast<double>(count) * cost_each, count);
  if (tasks <= 1) return body(0, count);
  const int64_t each = PiecesIn(count, tasks);
  ParallelFor(PiecesIn(count, each),
              [&](int64_t begin, int64_t end) { body(begin * each, std::min(end * each, count)); });
}

void ForSegments(const Segments& segments, double row_cost, int64_t most_rows, RangeBody together,
                 absl::FunctionRef<void(int64_t)> alone) {
  const Starts starts(segments, 0);
  auto run = [&](int64_t begin, int64_t end) {
    if (begin == end) return;
    if (segments.longest() > most_rows &&
        (segments.axis == nullptr || LengthBound(*segments.axis, begin, end) > most_rows)) {
      for (int64_t i = begin; i < end; ++i) {
        if (starts[i + 1] - starts[i] <= most_rows) continue;
        if (begin < i) together(begin, i);
        alone(i);
        begin = i + 1;
      }
    }
    if (begin < end) together(begin, end);
  };

  auto cost_before = [&](int64_t segment) {
    return static_cast<double>(starts[segment]) * row_cost +
           static_cast<double>(segment) * kSegmentCycles;
  };
  const double cost = cost_before(segments.count);
  const int64_t tasks = TasksFor(cost, segments.count);
  if (tasks <= 1) return run(0, segments.count);

  auto first_segment = [&](int64_t task) {
    if (task == tasks) return segments.count;
    const double wanted = cost * static_cast<double>(task) / static_cast<double>(tasks);
    int64_t low = 0;
    int64_t high = segments.count;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (cost_before(middle) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  ParallelFor(tasks,
              [&](int64_t begin, int64_t end) { run(first_segment(begin), first_segment(end)); });
}

}  // namespace tensorwise::jit::cpu::routines
