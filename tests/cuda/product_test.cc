// Products that go to cuBLAS, and what threads share in tiles. It runs on a real GPU too.
#include <thread>

#include "tensorwise/tests/cuda/streams.h"

namespace tensorwise {
namespace {

// Whole numbers, so that every order of summing gives the same result.
Named LargeOperands(const Ints& lengths) {
  std::mt19937_64 random(1);
  const Source whole = WholeNumbers(random, -2, 2);
  const Tensor vectors = MakeTensor(DType::kFloat32, {std::ssize(lengths), 65}, whole);
  return {{"x", MakeNested(DType::kFloat32, {kRagged, 65}, {lengths}, whole)},
          {"q", MakeNested(DType::kFloat32, {kRagged, 5, 13}, {lengths}, whole)},
          {"u", Must(NestedTensor::FromStacked(vectors))},
          {"W", MakeTensor(DType::kFloat32, {65, 253}, whole)},
          {"H", MakeTensor(DType::kFloat16, {254, 65}, whole)}};
}

int Count(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  return count;
}

// With `remark` for each launch that is meant for cuBLAS.
void ExpectProducts(const std::string& source, int products, std::string_view remark) {
  const Named named = LargeOperands({3, 0, 17, 1});
  const std::string plan =
      Must(CompileThere(source).Explain(ArgumentsOf(Moved(named, TestDevice())))).plan;
  EXPECT_EQ(Count(plan, remark), products) << source << "\n" << plan;
  EXPECT_TRUE(ExpectAgrees(source, named));
}

TEST(CublasTest, TakesLargeSharedProducts) {
  const std::pair<const char*, int> rows[] = {
      {"x @ W, u @ W, (x @ W) @ W.T, q.reshape(len(q), 65) @ W, "
       "einsum('ihd,hde->ie', q, W.reshape(5, 13, 253))",
       5},
      {"relu((x + 1) @ H.T + 1), float64(x) @ W, batch_sum(sum(x, 0) @ W), x @ W[:, :252]", 3},
      {"keep(len(x) > 1); x[1:] @ W", 1}};
  for (const auto& [source, products] : rows) ExpectProducts(source, products, "is run by cuBLAS");
  EXPECT_TRUE(ExpectAgrees("x @ W", LargeOperands({0, 0})));
  EXPECT_TRUE(ExpectAgrees("u @ W", LargeOperands({})));
}

TEST(CublasTest, TakesALargeSumOverMembers) {
  const char* source = "batch_sum(x.T @ (x @ W))";
  ExpectProducts(source, 2, "is run by cuBLAS");
  EXPECT_TRUE(ExpectAgrees(source, LargeOperands({0, 0})));
}

TEST(CublasTest, TakesARangeOfMembers) {
  const Named all = LargeOperands({3, 2, 4});
  const NestedTensor x = Must(all.at("x").nested().Range(1, 3));
  EXPECT_TRUE(ExpectAgrees("x @ W", {{"x", x}, {"W", all.at("W")}}));
}

TEST(CublasTest, ShowsInAProfile) {
  const Named named = Moved(LargeOperands({3}), TestDevice());
  const ProfileReport report = Must(CompileThere("x @ W").Profile(ArgumentsOf(named)));
  ASSERT_EQ(report.stages.size(), 1);
  EXPECT_THAT(report.stages[0].source, testing::StartsWith("x @ W"));
  EXPECT_THAT(report.stages[0].kind, testing::EndsWith("by cuBLAS"));
  EXPECT_EQ(report.stages[0].flops, 2 * 3 * 65 * 253);
}

TEST(CublasTest, LeavesBFloat16ToTiles) {
  Named named = LargeOperands({3});
  named.emplace("s", Tensor::Of(std::vector<float>{257}));
  auto bytes = [&](const char* source, Products products) {
    const Function function = Must(Compile(source, {.products = products}));
    return BytesOf(Must(RunThere(function, ArgumentsOf(named)))[0].values());
  };
  EXPECT_TRUE(bytes("(x * s) @ W", Products::kBFloat16Always) ==
              bytes("(x * 256) @ W", Products::kFloat32));
}

// Each drops its arguments while its products are still queued.
TEST(CublasTest, ThreadsUseTheirOwnStreams) {
  const Function function = CompileThere("(x @ W) @ W.T");
  const Named named = LargeOperands({3, 0, 17, 1});
  auto run = [&] {
    const Value result = Must(function(ArgumentsOf(Moved(named, TestDevice()))));
    return BytesOf(Must(result.values().To(Device())));
  };
  const std::string wanted = run();
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const CallerStream stream;
      const CudaStreamScope scope(stream.handle());
      for (int call = 0; call < 3; ++call) EXPECT_TRUE(run() == wanted);
    });
  }
}

TEST(NoCublasTest, GeneratedCodeTakesItsPlace) {
  if (std::getenv("TENSORWISE_TEST_NO_CUBLAS") == nullptr) GTEST_SKIP() << "cuBLAS can be opened";
  ExpectProducts("x @ W, u @ W", 2, "for want of cuBLAS: libcublas.so");
}

TEST(RaceTest, TilesAndTheirTables) {
  std::mt19937_64 random(1);
  const Named batch = {
      {"q", MakeNested(DType::kFloat32, {kRagged, 2, 12}, {{35, 2, 0}}, Fractions(random, -1, 1))}};
  EXPECT_TRUE(ExpectAgrees("einsum('hij,jhd->ihd', softmax(einsum('ihd,jhd->hij', q, q)), q)",
                           batch, {1e-5, 1e-5}));
  EXPECT_TRUE(ExpectAgrees("max(einsum('ihd,jhd->ihj', q, q), (1, 2))", batch, {1e-5, 1e-5}));
}

}  // namespace
}  // namespace tensorwise
