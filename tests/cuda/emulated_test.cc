// What only the stand-in driver can tell: what the library asks of it. And that the stand-in
// catches the faults that are planted here.
#include <cstdio>

#include "tensorwise/jit/backend.h"
#include "tensorwise/tests/cuda/emulator/controls.h"
#include "tensorwise/tests/cuda/streams.h"

namespace tensorwise {
namespace {

emulator::Controls& Emulator() {
  return **static_cast<emulator::Controls**>(
      dlsym(Must(cuda::Driver::Get())->handle, "emulator_controls"));
}

struct Counts {
  int64_t launches;
  int64_t synchronisations;
  int64_t uploads;

  friend bool operator==(const Counts&, const Counts&) = default;
  friend void PrintTo(const Counts& counts, std::ostream* out) {
    *out << fmt::format("{} launches, {} synchronisations, {} uploads", counts.launches,
                        counts.synchronisations, counts.uploads);
  }
};

Counts OfSecond(const std::function<void()>& call) {
  call();
  const emulator::Controls before = Emulator();
  call();
  const emulator::Controls& after = Emulator();
  return {after.launches - before.launches, after.synchronisations - before.synchronisations,
          after.uploads - before.uploads};
}

Counts OfWarmCall(std::string_view source, const Named& named) {
  const Function function = CompileThere(source);
  const Named moved = Moved(named, TestDevice());
  return OfSecond([&] { Must(function.Run(ArgumentsOf(moved))); });
}

Counts OfWarmRoutine(ops::Routine routine, const Ints& lengths) {
  const RaggedAxis axis = Axis(lengths);
  const Tensor values = Must(Iota({axis.total()}).To(TestDevice()));
  const Tensor result = Must(values.Clone());
  const jit::Segments rows = {axis.members(), &axis};
  const jit::RoutineCall call = {.routine = routine,
                                 .dtype = DType::kInt64,
                                 .from = rows,
                                 .to = rows,
                                 .first = values.data(),
                                 .result = result.mutable_data()};
  return OfSecond([&] { EXPECT_EQ(jit::BackendOf(TestDevice()).Run(call), absl::OkStatus()); });
}

Named Floats(const Ints& lengths, const Shape& shape = {kRagged}) {
  std::mt19937_64 random(1);
  return {{"x", MakeNested(DType::kFloat32, shape, {lengths}, WholeNumbers(random, -9, 9))},
          {"y", MakeNested(DType::kFloat32, shape, {lengths}, WholeNumbers(random, -9, 9))}};
}

TEST(LaunchTest, TheLossOver64MembersIsOneLaunch) {
  EXPECT_EQ(OfWarmCall("mean((x - y)**2)", Floats(Ints(64, 5000), {1, kRagged, 3})),
            (Counts{1, 0, 0}));
}

TEST(LaunchTest, LaunchesNeverDependOnTheNumberOfMembers) {
  std::mt19937_64 random(2);
  for (const int64_t members : {3, 3000}) {
    Ints lengths = DrawLengths(random, members, 0, 300);
    const Named whole = Floats(lengths);
    lengths[1] = 50'000;
    const Named split = Floats(lengths);
    EXPECT_EQ(OfWarmCall("mean((x - y)**2), max(x), x * 2", split), (Counts{1, 0, 0}));
    EXPECT_EQ(OfWarmCall("softmax(x)", whole), (Counts{1, 0, 0}));
    EXPECT_EQ(OfWarmCall("softmax(x)", split), (Counts{3, 0, 0}));
    EXPECT_EQ(OfWarmCall("x - batch_mean(sum(x))", whole), (Counts{2, 0, 0}));
    // Only a call that can fail on its data waits.
    EXPECT_EQ(OfWarmCall("sum(2 ** int64(abs(x)))", split), (Counts{1, 1, 0}));
  }
}

TEST(LaunchTest, OnlyTheLongestSegmentDecidesARoutinesLaunches) {
  for (const int64_t segments : {2, 500}) {
    Ints lengths(segments, 3);
    EXPECT_EQ(OfWarmRoutine(ops::Routine::kScan, lengths), (Counts{1, 0, 0}));
    EXPECT_EQ(OfWarmRoutine(ops::Routine::kSort, lengths), (Counts{1, 0, 0}));
    lengths[1] = 1000;
    EXPECT_EQ(OfWarmRoutine(ops::Routine::kScan, lengths), (Counts{3, 0, 0}));
    EXPECT_EQ(OfWarmRoutine(ops::Routine::kSort, lengths), (Counts{6, 0, 0}));
  }
}

TEST(LaunchTest, MemoryGoesBackToThePool) {
  auto allocations_after_a_call = [] {
    EXPECT_TRUE(ExpectAgrees("x - batch_mean(sum(x)), arange(len(y))", Floats({3, 2000, 40}),
                             {1e-5, 1e-5}));
    ReleasePooledMemory();
    return Emulator().allocations;
  };
  const int64_t kept_by_the_stream = allocations_after_a_call();
  EXPECT_EQ(allocations_after_a_call(), kept_by_the_stream);
}

TEST(LaunchTest, AFullDeviceWaitsForWhatWasDropped) {
  const Named batch = Moved(Floats({250'000}), TestDevice());
  const Function twice = CompileThere("x * 2");
  const CallerStream stream;
  const uint64_t total = std::exchange(Emulator().total_bytes, 8'000'000);
  for (int call = 0; call < 10; ++call) {
    absl::StatusOr<Value> result;
    const CudaStreamScope scope(stream.handle());
    result = twice(ArgumentsOf(batch));
    EXPECT_EQ(result.status(), absl::OkStatus());
  }
  Emulator().total_bytes = total;
}

TEST(LaunchTest, KernelsMoveAlignedQuadsWhole) {
  for (const auto& [program, instruction] :
       {std::pair("sum(x * 5)", "ld.v4"), {"x * 5", "ld.v4"}, {"x * 6", "st.global.wb.v4"}}) {
    setenv("TENSORWISE_EMULATOR_PTX_HAS", instruction, 1);
    EXPECT_TRUE(ExpectAgrees(program, Floats({9, 300}, {kRagged, 4})));
    unsetenv("TENSORWISE_EMULATOR_PTX_HAS");
  }
}

TEST(LaunchTest, ALargeProductIsOneCallOfCublas) {
  Named named = Floats({3, 0, 9}, {kRagged, 128});
  named.emplace("W", GuardedZeros(DType::kFloat32, {128, 128}, Guard::kAfter));
  const int64_t before = Emulator().products;
  EXPECT_EQ(OfWarmCall("x @ W.T", named), (Counts{0, 0, 0}));
  EXPECT_EQ(Emulator().products - before, 2);

  Emulator().cublas_runs_out = true;
  EXPECT_EQ(RunThere(CompileThere("x @ W"), ArgumentsOf(named)).status().code(),
            absl::StatusCode::kResourceExhausted);
  Emulator().cublas_runs_out = false;
}

TEST(LaunchTest, TilesSpillNoRegisters) {
  setenv("TENSORWISE_EMULATOR_NO_SPILLS", "1", 1);
  EXPECT_TRUE(ExpectAgrees("einsum('hij,jhd->ihd', softmax(einsum('ihd,jhd->hij', x, y)), y)",
                           Floats({5, 18}, {kRagged, 3, 64}), {1e-4, 1e-4}));
  unsetenv("TENSORWISE_EMULATOR_NO_SPILLS");
}

TEST(LaunchTest, EachDeviceRunsItsOwn) {
  setenv("TENSORWISE_EMULATOR_DEVICES", "2", 1);
  const Device second = Must(CudaDevice(1));
  // It is the first device's, and so says nothing of the second's work.
  const CallerStream stream;
  const CudaStreamScope scope(stream.handle());
  const NestedTensor x = Must(Counting({2, 3}).To(TestDevice()));
  const NestedTensor y = Must(x.To(second));
  const Function f = Must(Compile("sum(x + y)", {.disk_cache = false}));
  const Value sums = Must(f({{"x", y}, {"y", y}}));
  EXPECT_EQ(sums.device(), second);
  EXPECT_THAT(Elements(Must(sums.values().To(Device()))), testing::ElementsAre(2, 18));
  EXPECT_EQ(Must(f({{"x", x}, {"y", x}})).device(), TestDevice());
  ExpectRefusals(
      {{f({{"x", x}, {"y", y}}), "x is on cuda:0 but y is on cuda:1"},
       {Tensor::Borrow(DType::kInt64, {5}, x.values().data(), {}, second), "not on cuda:1"},
       {Tensor::Borrow(DType::kInt64, {6}, y.values().data(), {}, second), "not on cuda:1"}});
}

// Each runs in a new process, which has loaded no kernel. RaceTest passes with nothing planted.
class PlantedTest : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static void DieIfWrong(bool right) {
    if (right && !HasFailure()) return;
    std::fputs("wrong values\n", stderr);
    std::abort();
  }

  static void RunWith(const char* original, const char* replacement, const char* program,
                      const Ints& lengths) {
    Emulator().original = original;
    Emulator().replacement = replacement;
    DieIfWrong(ExpectAgrees(program, Floats(lengths), {1e-4, 1e-4}));
  }
};
using PlantedRaceTest = PlantedTest;

constexpr const char* kBarrier = "if ((team & (team - 1)) != 0) __syncwarp(team);";
constexpr const char* kTicket = "FencedIncrement(At<u32>(tickets, index), last)";
constexpr const char* kTabulates = "min(abs(x[:, None] - exp(y / 8)), 1)";

TEST_F(PlantedTest, DroppedBarrier) {
  EXPECT_DEATH(RunWith(kBarrier, "", kTabulates, {30, 20}), "wrong values");
}

TEST_F(PlantedTest, DivergentShuffle) {
  EXPECT_DEATH(RunWith("__shfl_xor_sync(team,",
                       "threadIdx.x % 32 == 3 ? value : __shfl_xor_sync(team,", "sum(x)", {200}),
               "deadlock");
}

TEST_F(PlantedTest, OverRead) {
  EXPECT_DEATH(RunWith("d ? from[3] : T()", "from[3]", "x * 2", {7}), "heap-buffer-overflow");
}

TEST_F(PlantedTest, MisalignedVector) {
  EXPECT_EXIT(RunWith(" && IsAligned<T>(base, index)", "", "x[1:9]", {9}),
              testing::KilledBySignal(SIGILL), "");
}

TEST_F(PlantedTest, StaleTicket) {
  EXPECT_DEATH(RunWith("index), last);", "index), last + 1);", "sum(x)", {3000}),
               "left a ticket taken");
}

TEST_F(PlantedTest, AssumedOrderOfBlocks) {
  EXPECT_DEATH(RunWith("__shfl_sync(team, ticket, leader) == last",
                       "blockIdx.x * 4 + threadIdx.x / 32 == last", "sum(x)", {30'000}),
               "wrong values");
}

TEST_F(PlantedTest, MissingSynchronise) {
  const Tensor x = Must(Iota({3}).To(TestDevice()));
  auto fetch = [&] {
    Emulator().drops_synchronisation = true;
    DieIfWrong(Elements(Must(x.To(Device()))) == Ints{0, 1, 2});
  };
  EXPECT_DEATH(fetch(), "wrong values");
}

TEST_F(PlantedTest, MissingWaitBeforeFreeing) {
  auto sum = [] {
    Emulator().drops_waits = true;
    DieIfWrong(SumAfterDroppingEverything() == kDroppedSums);
  };
  EXPECT_DEATH(sum(), "heap-use-after-free");
}

TEST_F(PlantedTest, HostReadsDeviceMemory) {
  const Tensor x = Must(Iota({3}).To(TestDevice()));
  EXPECT_DEATH(DieIfWrong(*static_cast<const volatile int64_t*>(x.data()) == 0), "SEGV");
}

TEST_F(PlantedTest, NoCurrentContext) {
  EXPECT_EQ(Must(cuda::Driver::Get())->cuStreamSynchronize(nullptr), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(PlantedRaceTest, DroppedFenceBeforeATicket) {
  EXPECT_DEATH(RunWith(kTicket, "atomicInc(At<u32>(tickets, index), last), __threadfence()",
                       "sum(x)", {3000}),
               "data race");
}

TEST_F(PlantedRaceTest, DroppedFenceAfterATicket) {
  EXPECT_DEATH(RunWith(kTicket, "(__threadfence(), atomicInc(At<u32>(tickets, index), last))",
                       "sum(x)", {3000}),
               "data race");
}

TEST_F(PlantedRaceTest, DroppedBarrier) {
  EXPECT_DEATH(RunWith(kBarrier, "", kTabulates, {30, 20}), "data race");
}

}  // namespace
}  // namespace tensorwise
