// What only a GPU has: transfers, streams, teams and chunks. It runs on a real one too.
#include <unistd.h>

#include <thread>

#include "tensorwise/nested/format.h"
#include "tensorwise/nested/io/files.h"
#include "tensorwise/tests/cuda/streams.h"

namespace tensorwise {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

NestedTensor OnGpu(const NestedTensor& nested) { return Must(nested.To(TestDevice())); }
Ints Fetched(const Tensor& tensor) { return Elements(Must(tensor.To(Device()))); }

TEST(TransferTest, TensorsGoThereAndBack) {
  const Device gpu = TestDevice();
  EXPECT_EQ(gpu, Must(CudaDevice()));
  EXPECT_EQ(gpu.name(), "cuda:0");
  const NestedTensor x = OnGpu(Must(Counting({1, 2, 0, 3}).Range(1, 4)));
  EXPECT_EQ(x.device(), gpu);
  EXPECT_THAT(x.offsets(), ElementsAre(0, 2, 2, 5));
  EXPECT_TRUE(x.values().elements<int64_t>().empty());
  EXPECT_EQ(OnGpu(x).values().data(), x.values().data());
  EXPECT_THAT(Fetched(x.values()), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(Fetched(Must(x.Member(2))), ElementsAre(3, 4, 5));
  EXPECT_EQ(ToString(Must(x.Member(0))), "int64[2] on cuda:0: [1, 2]");
  EXPECT_EQ(OnGpu(Counting({})).members(), 0);
}

TEST(TransferTest, KeepsGroups) {
  const NestedTensor x = Must(Counting({2, 0, 3}).WithGroups({Axis({1, 0, 2})}));
  EXPECT_EQ(ToString(Must(OnGpu(x).To(Device()))), ToString(x));
}

TEST(TransferTest, SavesFromTheDevice) {
  const NestedTensor x = Must(Counting({2, 0, 3}).WithGroups({Axis({1, 0, 2})}));
  const std::string path = fmt::format("{}tensorwise-{}.safetensors", testing::TempDir(), getpid());
  ASSERT_EQ(Save(path, OnGpu(x)), absl::OkStatus());
  EXPECT_EQ(ToString(Must(Load(path))), ToString(x));
  unlink(path.c_str());
}

TEST(TransferTest, CopiesStayOnTheDevice) {
  const NestedTensor x = OnGpu(Counting({2, 0, 3}));
  const Tensor padded = Must(x.ToPadded(-1));
  const std::vector<std::pair<Tensor, Ints>> rows = {
      {padded, {0, 1, -1, -1, -1, -1, 2, 3, 4}},
      {Must(NestedTensor::FromPadded(padded, {1, 1, 2})).values(), {0, -1, 2, 3}},
      {Must(x.Take({2, 0})).values(), {2, 3, 4, 0, 1}},
      {Must(NestedTensor::Concatenate({Must(x.Range(2, 3)), x})).values(),
       {2, 3, 4, 0, 1, 2, 3, 4}},
      {Must(NestedTensor::FromList({Must(x.Member(0)), Must(x.Member(0))})).values(), {0, 1, 0, 1}},
      {Must(x.values().Clone()), {0, 1, 2, 3, 4}}};
  for (const auto& [tensor, expected] : rows) {
    EXPECT_EQ(tensor.device(), TestDevice());
    EXPECT_EQ(Fetched(tensor), expected);
  }
}

TEST(TransferTest, BorrowsDevicePointersAtAnyAlignment) {
  const Tensor owner = Must(Tensor::Of(std::vector<float>(600, 2)).To(TestDevice()));
  for (int skipped = 0; skipped < 4; ++skipped) {
    const void* data = static_cast<const float*>(owner.data()) + skipped;
    const Tensor values = Must(Tensor::Borrow(DType::kFloat32, {596}, data, {}, TestDevice()));
    const NestedTensor x = Must(NestedTensor::FromLengths(values, {500, 96}));
    const std::vector<Value> sums = Must(RunThere(CompileThere("sum(x)"), {{"x", x}}));
    const std::vector<Value> halves = Must(RunThere(CompileThere("x / 2"), {{"x", x}}));
    EXPECT_THAT(Elements<float>(sums[0].values()), ElementsAre(1000, 192));
    EXPECT_EQ(Elements<float>(halves[0].values()), std::vector<float>(596, 1));
  }
}

TEST(TransferTest, NeverMixesDevicesUnasked) {
  const NestedTensor here = Counting({2, 1});
  const NestedTensor there = OnGpu(here);
  const Tensor one = Iota({}, 1);
  const Function add = Must(Compile("lambda x, y: x + y"));
  ExpectRefusals({
      {add({there, here}), "x is on cuda:0 but y is on cpu"},
      {add({{"y", one}, {"x", there}}), "y is on cpu but x is on cuda:0"},
      {Must(add.Bind({{"y", one}}))({there}), "y is on cpu but x is on cuda:0"},
      {CompileThere("x")({{"x", here}}), "the function runs on cuda:0 but x is on cpu"},
      {NestedTensor::Concatenate({here, there}), "part 1: it is on cuda:0 but part 0 is on cpu"},
      {Tensor::Borrow(DType::kInt64, {3}, here.values().data(), {}, TestDevice()),
       "are not on cuda:0"},
      {Tensor::Allocate(DType::kInt8, {kHuge}, TestDevice()), "out of memory on cuda:0"},
      {CudaDevice(99), "there is no CUDA device 99"},
  });
  EXPECT_THAT(add.RunInto({there, 1}, {here}).ToString(),
              HasSubstr("result 0 is on cpu but the call runs on cuda:0"));
  EXPECT_THAT(add.RunInto({there, 1}, {there}).ToString(), HasSubstr("overlaps the argument x"));
}

TEST(GpuFunctionTest, BindsExplainsAndProfiles) {
  const NestedTensor x = OnGpu(Counting({2, 1}));
  const Tensor k = Must(Iota({}, 10).To(TestDevice()));
  const Function f = Must(Must(Compile("top = max(x)\nx - top * k")).Bind({{"k", k}}));
  EXPECT_THAT(Fetched(Must(f({{"x", x}})).values()), ElementsAre(-10, -9, -18));
  EXPECT_THAT(Must(f.Explain({{"x", x}})).code, HasSubstr("__global__"));
  const ProfileReport report = Must(f.Profile({{"x", x}}));
  EXPECT_THAT(report.stages.front().source, testing::StartsWith("max(x)"));
  EXPECT_GT(report.stages.front().seconds, 0);
}

TEST(StreamTest, MemoryOutlastsTheWorkOnIt) {
  EXPECT_EQ(SumAfterDroppingEverything(), kDroppedSums);
}

// Each stream has its own tickets and scratch, and there are more streams than the library keeps.
TEST(StreamTest, ThreadsRunOnStreamsOfTheirOwn) {
  const NestedTensor x = OnGpu(Counting({2, 0, 40, 3000}));
  const Function f = CompileThere("sum(x) + 0 * batch_sum(max(x - sum(x)))");
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&] {
      for (int turn = 0; turn < 20; ++turn) {
        const CallerStream stream;
        const CudaStreamScope scope(stream.handle());
        const Value first = Must(f({{"x", x}}));
        EXPECT_EQ(Fetched(Must(f({{"x", x}})).values()), kDroppedSums);
        EXPECT_EQ(Fetched(first.values()), kDroppedSums);
      }
    });
  }
}

// Each has something that threads pass to each other.
const char* const kSharingPrograms[] = {
    "sum(x), sum(q), max(p, 0)",
    "softmax(x), argmax(x)",
    "r - mean(r, 0), layer_norm(r)",
    "min(abs(x[:, None] - exp(q / 8)), 1)",
    "e = arctan2(tan(x / 8), log(q.size + 2.5 + abs(x))); e / sum(abs(e))",
    "d = exp(p[:, None, :] / 8) * sum(r, 1)[:, None]; sum(softmax(sum(d, -1), 1) * x, 1)",
    "batch_sum(sum(r, 0)), batch_max(max(x) + min(q)), x - batch_mean(sum(x))",
};

void ExpectSharingAgrees(const Ints& n, const Ints& m, bool with_pairs) {
  std::mt19937_64 random(n.size());
  const Source source = WholeNumbers(random, -5, 5);
  const Named batch = {{"x", MakeNested(DType::kFloat32, {kRagged}, {n}, source)},
                       {"p", MakeNested(DType::kFloat32, {kRagged, 3}, {n}, source)},
                       {"r", MakeNested(DType::kFloat32, {kRagged, 20}, {n}, source)},
                       {"q", MakeNested(DType::kFloat32, {kRagged}, {m}, source)}};
  for (const std::string program : kSharingPrograms) {
    if (!with_pairs && program.starts_with("d =")) continue;
    EXPECT_TRUE(ExpectAgrees(program, batch, {2e-4, 2e-4}));
  }
}

// Small enough for ThreadSanitizer.
TEST(RaceTest, TeamsOfEverySizeAndSplitMembers) {
  ExpectSharingAgrees({3, 140, 0, 12, 30, 60, 1}, {9, 2, 5, 0, 40, 3, 70}, true);
  ExpectSharingAgrees({2100, 5}, {4, 1500}, false);
}

TEST(TeamTest, ManyMembersTakeTurnsOfABoundedGrid) {
  std::mt19937_64 random(1);
  Ints lengths = DrawLengths(random, 140'000, 0, 9);
  lengths[70'000] = 40'000;
  const Named batch = {
      {"x", MakeNested(DType::kInt32, {kRagged}, {lengths}, WholeNumbers(random, -99, 99))}};
  EXPECT_TRUE(ExpectAgrees("batch_sum(max(x - min(x))), batch_min(sum(x))", batch));
}

// A member's partials combine 32 at a time.
TEST(TeamTest, ChunksCombineOnEveryLevel) {
  std::mt19937_64 random(2);
  const int64_t chunk = 1024;
  const Ints lengths = {33 * chunk, 32 * chunk + 1, 7, 1025 * chunk, 2 * chunk};
  const Named batch = {
      {"x", MakeNested(DType::kFloat32, {kRagged}, {lengths}, WholeNumbers(random, -999, 999))}};
  EXPECT_TRUE(ExpectAgrees("sum(x), argmax(x), max(abs(x - min(x)))", batch));
}

}  // namespace
}  // namespace tensorwise
