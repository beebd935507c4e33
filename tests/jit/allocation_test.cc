// What a warm call allocates. A program of its own, since it replaces malloc.
#include <atomic>
#include <cstdlib>

#include "absl/base/config.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/tests/jit/harness.h"

#if defined(__GLIBC__) && !defined(ABSL_HAVE_ADDRESS_SANITIZER) && \
    !defined(ABSL_HAVE_THREAD_SANITIZER)

namespace {
std::atomic<int64_t> allocations;
std::atomic<int64_t> allocated_bytes;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __libc_malloc(size_t size);
extern "C" void* __libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier)

extern "C" void* malloc(size_t size) noexcept {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(size);
  return __libc_malloc(size);
}

extern "C" int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(size);
  *memory = __libc_memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}

namespace tensorwise {
namespace {

const char* const kPrograms[] = {"mean((x - y)**2)", "softmax(x)", "x - batch_mean(sum(y))",
                                 "e = exp(x); sum(e * (e - mean(e)))"};

Named Batch(const Ints& lengths) {
  const Source one = [] { return 1; };
  return {{"x", MakeNested(DType::kFloat32, {kRagged}, {lengths}, one)},
          {"y", MakeNested(DType::kFloat32, {kRagged}, {lengths}, one)}};
}

// On one thread, since TBB's workers allocate for themselves whenever they happen to start.
TEST(AllocationTest, AWarmCallAllocatesOnlyItsResults) {
  const Threads threads(1);
  std::mt19937_64 random(1);
  Ints skewed = DrawLengths(random, 5000, 0, 40);
  skewed[100] = 200'000;
  for (const Ints& lengths : {Ints(4, 8), DrawLengths(random, 50'000, 0, 6), skewed}) {
    const Named batch = Batch(lengths);
    const std::vector<Argument> arguments = ArgumentsOf(batch);
    for (const char* program : kPrograms) {
      const Function function = Must(Compile(program));
      const Value result = Must(function(arguments));
      int64_t before = allocations;
      const bool ok = function.RunInto(arguments, {&result, 1}).ok();
      EXPECT_EQ(allocations - before, 0) << program;
      before = allocations;
      EXPECT_TRUE(ok && function(arguments).ok());
      EXPECT_LE(allocations - before, 1) << program;
    }
  }
}

TEST(AllocationTest, SortsOfShortSegmentsAllocateNothing) {
  const Threads threads(1);
  std::mt19937_64 random(2);
  for (const int64_t longest : {6, 2000}) {
    const RaggedAxis axis = Must(RaggedAxis::FromLengths(DrawLengths(random, 50, 2, longest)));
    const jit::Segments segments = {.count = axis.members(), .axis = &axis};
    const Tensor values = MakeTensor(DType::kFloat32, {axis.total()}, Fractions(random, -1, 1));
    Ints result(axis.total());
    for (const auto routine : {ops::Routine::kSort, ops::Routine::kArgsort, ops::Routine::kTop}) {
      const jit::Segments pairs = {.count = axis.members(), .length = 2};
      const jit::RoutineCall call = {.routine = routine,
                                     .dtype = DType::kFloat32,
                                     .from = segments,
                                     .to = routine == ops::Routine::kTop ? pairs : segments,
                                     .first = values.data(),
                                     .result = result.data()};
      // TBB allocates on first use, and the pool could hide a buffer.
      EXPECT_TRUE(jit::CpuBackend().Run(call).ok());
      ReleasePooledMemory();
      const int64_t before = allocations;
      const bool ok = jit::CpuBackend().Run(call).ok();
      EXPECT_EQ(allocations - before, 0) << ops::RoutineName(routine);
      EXPECT_TRUE(ok);
    }
  }
}

TEST(AllocationTest, ScratchDoesNotGrowWithTheBatch) {
  const Threads threads(1);
  for (const char* program : kPrograms) {
    const Function function = Must(Compile(program));
    std::vector<int64_t> bytes;
    for (const int64_t members : {10'000, 100'000}) {
      const Named batch = Batch(Ints(members, 20));
      const std::vector<Argument> arguments = ArgumentsOf(batch);
      const Value result = Must(function(arguments));
      ReleasePooledMemory();
      const int64_t before = allocated_bytes;
      EXPECT_TRUE(function.RunInto(arguments, {&result, 1}).ok());
      bytes.push_back(allocated_bytes - before);
    }
    EXPECT_GT(bytes[0], 0) << program;
    EXPECT_LE(bytes[1], 2 * bytes[0]) << program;
    EXPECT_LE(bytes[1], 1 << 20) << program;
  }
}

}  // namespace
}  // namespace tensorwise

#endif
