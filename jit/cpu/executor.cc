#include "tensorwise/jit/cpu/executor.h"

#include <algorithm>
#include <cstddef>

#include "tensorwise/jit/cpu/job.h"
#include "tensorwise/jit/cpu/partials.h"
#include "tensorwise/jit/cpu/threads.h"
#include "tensorwise/jit/cpu/worker.h"
#include "tensorwise/jit/scratch.h"
#include "tensorwise/nested/buffer.h"
#include "tensorwise/nested/rounding.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu {
namespace {

constexpr double kMostTasks = 4096;
// Each task has its own copy of a sum across members. These bound their memory, and keep the work
// of combining them a small part of the whole.
constexpr int64_t kMostPartialBytes = int64_t{64} << 20;
constexpr int64_t kFewestMembersForPartial = 16;
constexpr int64_t kMostPartialTasks = 256;
// So that a task repays its copies of a histogram (adl_q1).
constexpr double kCostOfPartialByte = 256;
// Members that are the rows of a product share the reading of its other operand.
constexpr int64_t kFewestMembersForTiles = 32;

class Tasks {
 public:
  Tasks(const Job& job, int64_t most, double least_cost = 0)
      : job_(job), cost_(job.Sum(job.code.cost, 0, Members())) {
    count_ = std::min(
        most, static_cast<int64_t>(std::min(cost_ / std::max(kTaskCost, least_cost), kMostTasks)));
    count_ = count_ < kFewestTasks ? 1 : std::min(count_, Members());
    if (job.cohorts != nullptr) count_ = std::min(count_, std::ssize(*job.cohorts->blocks));
  }

  int64_t count() const { return count_; }

  // The first member of a task.
  int64_t Start(int64_t task) const {
    if (task == 0 || task == count_) return task == 0 ? 0 : Members();
    const double wanted = cost_ * static_cast<double>(task) / static_cast<double>(count_);
    // Whole vectors of members, where a task has many.
    const int64_t unit = job_.cohorts != nullptr                   ? kCohortBlock
                         : Members() / count_ >= kMostBlockMembers ? 2 * kLanes
                                                                   : 1;
    int64_t low = 0;
    int64_t high = Members() / unit;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      if (job_.Sum(job_.code.cost, 0, middle * unit) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low * unit;
  }

 private:
  int64_t Members() const { return job_.call.members; }

  const Job& job_;
  double cost_;
  int64_t count_;
};

void RunIndependentTasks(Job& job) {
  const bool tiles_members =
      std::ranges::count(job.code.stages, Tiling::kColumns, &StageCode::tiling) > 0;
  const Tasks tasks(job, job.code.blind  ? 1
                         : tiles_members ? job.call.members / kFewestMembersForTiles
                                         : INT64_MAX);
  if (tasks.count() <= 1) return Worker(job).Run(0, job.call.members);
  ParallelFor(tasks.count(), [&](int64_t begin, int64_t end) {
    Worker(job).Run(tasks.Start(begin), tasks.Start(end));
  });
}

void RunTasksWithPartials(Job& job) {
  const std::vector<BufferCode>& buffers = job.code.partials;
  auto array_of = [&](const BufferCode& buffer) { return job.call.arrays[buffer.array.index]; };
  auto size_of = [&](const BufferCode& buffer) {
    return array_of(buffer).bytes / SizeOf(buffer.dtype);
  };
  auto bytes_of = [&](const BufferCode& buffer) {
    return (array_of(buffer).bytes * buffer.copies + kCacheLine) & -kCacheLine;
  };
  int64_t stride = 0;
  for (const BufferCode& buffer : buffers) stride += bytes_of(buffer);
  const int64_t for_members = stride > kCacheLine * std::ssize(buffers)
                                  ? job.call.members / kFewestMembersForPartial
                                  : job.call.members;
  const bool bins =
      std::ranges::any_of(buffers, [](const BufferCode& buffer) { return buffer.copies > 1; });
  const Tasks tasks(job, std::min({kMostPartialTasks, kMostPartialBytes / stride, for_members}),
                    bins ? kCostOfPartialByte * static_cast<double>(stride) : 0);

  Scratch scratch;
  auto* partials = static_cast<std::byte*>(scratch.Take(stride * tasks.count()));
  if (partials == nullptr) {
    job.refused_bytes = stride * tasks.count();
    return;
  }
  auto run = [&](int64_t begin, int64_t end) {
    Worker worker(job);
    for (int64_t task = begin; task < end; ++task) {
      std::byte* partial = partials + task * stride;
      for (const BufferCode& buffer : buffers) {
        FillIdentity(buffer.combine, buffer.dtype, partial, size_of(buffer) * buffer.copies);
        worker.SetPartial(buffer, partial);
        partial += bytes_of(buffer);
      }
      worker.Run(tasks.Start(task), tasks.Start(task + 1));
      for (auto buffer = buffers.rbegin(); buffer != buffers.rend(); ++buffer) {
        partial -= bytes_of(*buffer);
        if (buffer->copies == 1) continue;
        CombinePartials(buffer->combine, buffer->dtype, partial, buffer->copies,
                        array_of(*buffer).bytes, partial, size_of(*buffer));
      }
    }
  };
  tasks.count() == 1 ? run(0, 1) : ParallelFor(tasks.count(), run);
  for (const BufferCode& buffer : buffers) {
    CombinePartials(buffer.combine, buffer.dtype, partials, tasks.count(), stride,
                    const_cast<void*>(array_of(buffer).data), size_of(buffer));
    partials += bytes_of(buffer);
  }
}

[[gnu::noinline]] void RunTasks(Job& job) {
  const Cohorts cohorts = FindCohorts(job.code, job.call);
  job.cohorts = cohorts.blocks != nullptr ? &cohorts : nullptr;
  job.code.partials.empty() ? RunIndependentTasks(job) : RunTasksWithPartials(job);
  job.cohorts = nullptr;
}

[[gnu::noinline]] absl::Status FindConstants(Job& job) {
  const LaunchCode& code = job.code;
  const std::lock_guard lock(code.filling);
  if (code.filled.empty()) {
    std::vector<std::shared_ptr<void>> buffers;
    for (const BufferCode& buffer : code.constants) {
      buffers.push_back(AllocateBuffer(buffer.bytes.factor));
      if (buffers.back() == nullptr) return OutOfMemory(buffer.bytes.factor);
    }
    job.constants = buffers;
    code.fill_constants(Frame(job).words());
    code.filled = std::move(buffers);
  }
  job.constants = code.filled;
  return absl::OkStatus();
}

}  // namespace

[[gnu::flatten]] absl::Status Execute(const LaunchCode& code, LaunchCall& call) {
  Job job(code, call);
  if (code.fill_constants != nullptr) TW_RETURN_IF_ERROR(FindConstants(job));
  if (code.partials.empty() && job.IsSmall()) {
    Worker(job).RunSmall();
  } else {
    RunTasks(job);
  }
  const int64_t refused = job.refused_bytes.load(std::memory_order_relaxed);
  return refused == 0 ? absl::OkStatus() : OutOfMemory(refused);
}

}  // namespace tensorwise::jit::cpu
