#include "tensorwise/jit/cpu/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "tbb/blocked_range.h"
#include "tbb/global_control.h"
#include "tbb/info.h"
#include "tbb/parallel_for.h"
#include "tbb/task_arena.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

constexpr int kMostThreads = 4096;

// A forked child has none of TBB's threads, and may find its locks held by them. So once there have
// been any, a child keeps out of TBB and works on the calling thread.
std::atomic<bool> started_threads = false;
bool lost_threads = false;
[[maybe_unused]] const int kWatchingForThreadLoss =
    pthread_atfork(nullptr, nullptr, [] { lost_threads = started_threads; });

struct Arena {
  explicit Arena(int threads) : arena(threads) {
    // TBB would not otherwise start more threads than there are cores.
    if (threads > tbb::info::default_concurrency()) {
      allowance = std::make_unique<tbb::global_control>(
          tbb::global_control::max_allowed_parallelism, threads);
    }
  }

  std::unique_ptr<tbb::global_control> allowance;
  tbb::task_arena arena;
};

class Setting {
 public:
  // Never destroyed, since calls from static destructors may need it.
  static Setting& Get() {
    static Setting& setting = *new Setting;
    return setting;
  }

  // Null for the caller's own.
  std::shared_ptr<Arena> arena() {
    const std::lock_guard lock(mutex_);
    return arena_;
  }
  void set_arena(std::shared_ptr<Arena> arena) {
    const std::lock_guard lock(mutex_);
    std::swap(arena_, arena);
  }

 private:
  Mutex mutex_;
  std::shared_ptr<Arena> arena_;
};

}  // namespace

absl::Status SetNumThreads(int threads) {
  if (threads < 0 || threads > kMostThreads) {
    return Invalid("the number of threads must be from 0 to {}, not {}", kMostThreads, threads);
  }
  if (lost_threads) return absl::OkStatus();
  Setting::Get().set_arena(threads == 0 ? nullptr : std::make_shared<Arena>(threads));
  return absl::OkStatus();
}

int NumThreads() {
  if (lost_threads) return 1;
  const std::shared_ptr<Arena> chosen = Setting::Get().arena();
  return chosen ? chosen->arena.max_concurrency() : tbb::this_task_arena::max_concurrency();
}

void jit::cpu::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (lost_threads) return count > 0 ? body(0, count) : void();
  if (!started_threads.load(std::memory_order_relaxed)) started_threads = true;
  auto run = [&] {
    // A context of its own, so that cancelling the caller's loop cannot leave results half written.
    tbb::task_group_context context(tbb::task_group_context::isolated);
    // While it waits, this thread must not take up another turn of the caller's loop.
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(
          tbb::blocked_range<int64_t>(0, count),
          [&](const tbb::blocked_range<int64_t>& range) { body(range.begin(), range.end()); },
          context);
    });
  };
  const std::shared_ptr<Arena> chosen = Setting::Get().arena();
  chosen ? chosen->arena.execute(run) : run();
}

}  // namespace tensorwise
