// Fails each allocation of a call in turn. A program of its own, since it replaces malloc.
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "absl/base/config.h"
#include "tensorwise/jit/stream.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/tests/stress/programs.h"

#if defined(__GLIBC__) && !defined(ABSL_HAVE_ADDRESS_SANITIZER) && \
    !defined(ABSL_HAVE_THREAD_SANITIZER)

namespace {

// Counts down. From 0, the allocations fail that are as large as the first to fail, until it is
// raised: a buffer is asked for twice, and an error needs a little memory of its own.
std::atomic<int64_t> allocations_left = INT64_MAX;
std::atomic<size_t> refused_size;

bool Refuses(size_t size) {
  const int64_t left = allocations_left--;
  if (left == 0) refused_size = size;
  return left == 0 || (left < 0 && size >= std::max<size_t>(refused_size, 256));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(size_t size);
extern "C" void* __libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier)

extern "C" void* malloc(size_t size) noexcept {
  return Refuses(size) ? nullptr : __libc_malloc(size);
}

extern "C" int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = Refuses(size) ? nullptr : __libc_memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}

namespace tensorwise {
namespace {

// `prepare` gives what to call, which gives results. Each call gives ResourceExhausted or the right
// results, and after a failure the next call gives the right ones.
template <typename Prepare>
void FailEachAllocation(const Prepare& prepare) {
  const std::string wanted = BytesOf(Must(prepare()()));
  int failures = 0;
  for (int64_t allowed = 0;; ++allowed) {
    auto call = prepare();
    ReleasePooledMemory();
    allocations_left = allowed;
    absl::StatusOr<std::vector<Value>> results = call();
    const bool refused = allocations_left.exchange(INT64_MAX) < 0;
    if (!results.ok()) {
      ++failures;
      ASSERT_TRUE(absl::IsResourceExhausted(results.status())) << results.status();
      results = call();
    }
    ASSERT_TRUE(BytesOf(Must(results)) == wanted) << "allocation " << allowed;
    if (!refused) break;
  }
  EXPECT_GT(failures, 0);
}

TEST(ExhaustionTest, ACallFailsCleanly) {
  const Threads threads(1);
  const Named batch = StressBatch(3, 3000, 70'000);
  std::vector<Function> functions;
  for (const char* source : kStressPrograms) functions.push_back(CompileThere(source));
  functions.push_back(
      Must(CompileThere("keep(len(x) > 2); sum(W[int64(y)] * x[:, None])").Grad({"x", "W"})));
  for (const Function& function : functions) {
    SCOPED_TRACE(function.source());
    FailEachAllocation([&] {
      auto fresh = std::make_shared<Named>(OnNewAxes(batch));
      return [&, fresh, arguments = ArgumentsOf(*fresh)] { return function.Run(arguments); };
    });
  }
}

TEST(ExhaustionTest, CompilingIsRefusedWhenLittleIsLeft) {
  const Threads threads(1);
  const Named batch = StressBatch(4, 5, 20);
  const std::vector<Argument> arguments = ArgumentsOf(batch);
  const Function function = CompileThere("softmax(x * y + 7)");
  ReleasePooledMemory();
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &usual), 0);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  for (const rlim_t megabytes : {0, 1, 8, 64, 140}) {
    const rlimit tight = {pages * getpagesize() + (megabytes << 20), usual.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
    const absl::Status statuses[] = {Compile("x").status(), function.Run(arguments).status()};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &usual), 0);
    for (const absl::Status& status : statuses) {
      EXPECT_TRUE(megabytes > 128 ? status.ok() : absl::IsResourceExhausted(status)) << status;
    }
  }
}

TEST(ExhaustionTest, AStreamIsLeftAsItWas) {
  const Threads threads(1);
  Named batch = StressBatch(5, 100, 20);
  batch.erase("W");
  const std::vector<Argument> arguments = ArgumentsOf(batch);
  Stream begun = Must(Stream::Open(CompileThere("batch_sum(sum(x))"), arguments));
  Must(begun.Add(arguments));
  FailEachAllocation([&] {
    return [&, stream = begun]() mutable -> absl::StatusOr<std::vector<Value>> {
      if (const auto added = stream.Add(arguments); !added.ok()) return added.status();
      const int64_t left = allocations_left.exchange(INT64_MAX);
      EXPECT_TRUE(stream.EndPass().ok());
      std::vector<Value> totals = {*Must(stream.Finish())[0]};
      allocations_left = left < 0 ? -1 : INT64_MAX;
      return totals;
    };
  });
}

}  // namespace
}  // namespace tensorwise

#endif
