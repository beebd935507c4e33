// Calls from many threads, from the caller's own parallel loops, and from many processes.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <filesystem>
#include <thread>

#include "tbb/global_control.h"
#include "tbb/parallel_for.h"
#include "tbb/task_arena.h"
#include "tbb/task_group.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/tests/stress/programs.h"

namespace tensorwise {
namespace {

constexpr int kPrograms = std::size(kStressPrograms);

// Large enough to be divided among threads, with a member that is cut into chunks.
const Named& LargeBatch() {
  static const Named batch = StressBatch(1, 30'000, 100'000);
  return batch;
}

std::string BytesFrom(const Function& function, const Named& batch) {
  return BytesOf(Must(function.Run(ArgumentsOf(batch))));
}

// An exception must not leave a thread.
template <typename Body>
void InThreads(int count, const Body& body) {
  std::barrier start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(body(thread));
    });
  }
}

// It comes first, since a process that has started threads should not fork.
TEST(ConcurrencyTest, EightProcessesShareOneCache) {
  std::string folder = std::filesystem::temp_directory_path() / "tensorwise-test-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  constexpr int kEach = 12;
  // Each process takes the programs in its own order, and gives how many it compiled.
  auto work = [&](int process) {
    setenv("TENSORWISE_CACHE_DIR", folder.c_str(), 1);
    const NestedTensor x = Counting({3, 0, 2});
    const int64_t before = GetCompileCounts().compiled;
    for (int turn = 0; turn < kEach; ++turn) {
      const int k = 1000 + (turn + process / 2 * 3) % kEach;
      const Value result = Must(Must(Compile(fmt::format("x * {}", k)))({{"x", x}}));
      if (Elements(result.values()) != Ints{0, k, 2L * k, 3L * k, 4L * k}) return 255;
    }
    return static_cast<int>(GetCompileCounts().compiled - before);
  };
  auto compiled_by = [&](int processes) {
    std::vector<pid_t> children;
    for (int process = 0; process < processes; ++process) {
      children.push_back(fork());
      if (children.back() == 0) _exit(work(process));
    }
    int compiled = 0;
    for (const pid_t child : children) {
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) <= kEach) << status;
      compiled += WEXITSTATUS(status);
    }
    return compiled;
  };
  EXPECT_GE(compiled_by(8), kEach);
  EXPECT_EQ(compiled_by(8), 0);
  // No draft is left behind.
  EXPECT_EQ(std::ranges::count_if(std::filesystem::recursive_directory_iterator(folder),
                                  [](const auto& entry) { return entry.is_regular_file(); }),
            kEach);
  std::filesystem::remove_all(folder);
}

TEST(ConcurrencyTest, SixteenThreadsCallAndCompileAtOnce) {
  std::vector<Function> shared;
  for (const char* source : kStressPrograms) {
    const Function function = CompileThere(source);
    const bool has_weights = std::ranges::count(function.parameters(), "W") > 0;
    shared.push_back(has_weights ? Must(function.Bind({{"W", LargeBatch().at("W")}})) : function);
  }
  shared.push_back(Must(CompileThere("keep(len(x) > 2); sum(x * x * y)").Grad({"x"})));
  Named batch = OnNewAxes(LargeBatch());
  batch.erase("W");
  std::vector<std::vector<std::string>> bytes(16, std::vector<std::string>(shared.size()));
  InThreads(16, [&](int thread) {
    for (size_t turn = 0; turn < shared.size(); ++turn) {
      // Two or three threads make each first call together.
      const size_t index = (turn + thread) % shared.size();
      bytes[thread][index] = BytesFrom(shared[index], batch);

      const int k = thread * 100 + static_cast<int>(turn);
      const NestedTensor x = Counting({2});
      const Value own = Must(CompileThere(fmt::format("x + {}", k))({{"x", x}}));
      EXPECT_EQ(Elements(own.values()), (Ints{k, k + 1}));
      if (thread == 0) ReleasePooledMemory();
      if (thread == 1) SetNumThreads(static_cast<int>(turn % 4)).IgnoreError();
    }
  });
  SetNumThreads(0).IgnoreError();
  for (size_t index = 0; index < shared.size(); ++index) {
    const std::string alone = BytesFrom(shared[index], OnNewAxes(batch));
    for (const auto& of_thread : bytes) {
      EXPECT_TRUE(of_thread[index] == alone) << shared[index].source();
    }
  }
}

// A thread that waits in our loop must not take up another turn of the caller's, which may hold a
// lock or use what belongs to the thread.
TEST(ConcurrencyTest, CallsFromTheCallersLoopAreNotReentered) {
  const tbb::global_control allowance(tbb::global_control::max_allowed_parallelism, 8);
  std::vector<Function> functions;
  std::vector<std::string> wanted;
  for (const char* source : kStressPrograms) {
    wanted.push_back(BytesFrom(CompileThere(source), LargeBatch()));
    functions.push_back(CompileThere(source));
  }
  for (const int threads : {2, 0}) {
    ASSERT_TRUE(SetNumThreads(threads).ok());
    const Named batch = OnNewAxes(LargeBatch());
    std::atomic<int> reentered = 0;
    tbb::task_arena(8).execute([&] {
      tbb::parallel_for(0, 10 * kPrograms, [&](int turn) {
        thread_local bool inside = false;
        reentered += std::exchange(inside, true) ? 1 : 0;
        EXPECT_TRUE(BytesFrom(functions[turn % kPrograms], batch) == wanted[turn % kPrograms]);
        inside = false;
      });
    });
    EXPECT_EQ(reentered, 0);
  }
}

TEST(ConcurrencyTest, CancellingTheCallersLoopLeavesACallWhole) {
  const Function function = CompileThere(kStressPrograms[1]);
  const std::string wanted = BytesFrom(function, LargeBatch());
  ReleasePooledMemory();
  tbb::task_group_context context;
  std::string got;
  auto body = [&](int /*turn*/) {
    context.cancel_group_execution();
    got = BytesFrom(function, LargeBatch());
  };
  tbb::parallel_for(0, 1, body, context);
  EXPECT_TRUE(got == wanted);
}

}  // namespace
}  // namespace tensorwise
