// Sizes past 32 bits, and a long life. It needs minutes and about 12 GB, so CTest leaves it out.
#include <unistd.h>

#include <fstream>

#include "tensorwise/nested/memory.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

constexpr int64_t k2To31 = int64_t{1} << 31;

// On the test device. `checks` are expressions that must hold in every member, so that nothing
// large need come back.
void ExpectAll(const Named& batch, std::string_view bindings,
               const std::vector<std::string>& checks) {
  const Named moved = Moved(batch, TestDevice());
  for (const std::string& check : checks) {
    const Function function = CompileThere(fmt::format("{}\nbatch_min(all({}))", bindings, check));
    const absl::StatusOr<std::vector<Value>> holds = RunThere(function, ArgumentsOf(moved));
    EXPECT_TRUE(holds.ok() && (*holds)[0].values().elements<bool>()[0])
        << check << ": " << holds.status();
  }
}

// Zeros, but for 1 at the first element of each member, and 2 at its last. Pages that are only read
// take no memory.
NestedTensor Marked(DType dtype, const Ints& lengths, const Shape& row = {}) {
  const RaggedAxis axis = Axis(lengths);
  Shape shape = row;
  shape.insert(shape.begin(), axis.total());
  const NestedTensor nested =
      Must(NestedTensor::FromAxis(GuardedZeros(dtype, shape, Guard::kAfter), axis));
  void* const data = nested.values().mutable_data();
  for (int64_t member = 0; member < axis.members(); ++member) {
    ops::Literal::Integer(dtype, 1).Store(data, nested.ElementOffset(member));
    ops::Literal::Integer(dtype, 2).Store(data, nested.ElementOffset(member + 1) - 1);
  }
  return nested;
}

// Members short enough for each schedule lie beyond it.
Ints LongThenShort(int64_t longest) {
  Ints lengths = {longest};
  for (const int64_t length : {3, 40, 1000}) lengths.insert(lengths.end(), 2048, length);
  return lengths;
}

TEST(LargeTest, AMemberOfMoreThan2To31Values) {
  ExpectAll({{"x", Marked(DType::kFloat32, LongThenShort(k2To31 + 100))}}, "n = len(x)",
            {"sum(x) == 3", "argmax(x) == n - 1", "argmax(x[::-1] == 1) == n - 1",
             "count_nonzero(x == 0) == n - 2", "x[-1] + x[n - 1] + x[0] == 5",
             "sum(arange(n) * int64(x)) == 2 * (n - 1)", "sum(x[1:] - x[:-1]) == 1",
             "abs(mean(x) * n - 3) < 1e-5", "max(concatenate([x[:5], x])[n:]) == 2"});
  ExpectAll({{"x", Marked(DType::kInt8, LongThenShort(k2To31 + 100))}}, "n = len(x)",
            {"batch_histogram(x, 3, 0, 3)[1] == batch_sum(n - 2)", "cummax(x)[-2] == 1",
             "sort(x)[-2] == 1", "topk(x, 2)[1] == 1", "x[x > 0][1] == 2", "x[x < 2][-1] == 0",
             "len(x[x < 2]) == n - 1"});
}

TEST(LargeTest, RowsThatPass2To32Values) {
  ExpectAll({{"x", Marked(DType::kFloat32, LongThenShort(k2To31 / 8 + 5), {16})}}, "",
            {"sum(x, 0)[15] == 2", "argmax(sum(x, 1)) == len(x) - 1", "x[-1, -1] == 2",
             "argmax(x) == x.size - 1", "reshape(x, -1)[-1] == 2", "(x.T @ x)[15, 15] == 4"});
}

TEST(LargeTest, AResultOfMoreThan2To31Values) {
  const NestedTensor x = Marked(DType::kInt8, LongThenShort(k2To31 + 100));
  for (const char* source : {"x + 1", "x[::-1][::-1] - min(x) + 1", "keep(x[0] > 0); x + 1"}) {
    const Value result = Must(RunThere(CompileThere(source), {{"x", x}}))[0];
    EXPECT_TRUE(std::ranges::equal(result.values().elements<int8_t>(),
                                   x.values().elements<int8_t>(),
                                   [](int8_t got, int8_t given) { return got == given + 1; }))
        << source;
  }
}

TEST(LargeTest, AHundredMillionMembers) {
  constexpr int64_t kMembers = 100'000'000;
  const NestedTensor x = [] {
    Ints lengths(kMembers);
    for (int64_t member = 0; member < kMembers; ++member) lengths[member] = 2 + member % 3;
    return Marked(DType::kFloat32, lengths);
  }();
  const std::vector<std::string> checks = {
      "sum(x) == 3",
      "argmax(x) == 1 + member_index() % 3",
      "abs(sum(softmax(x)) - 1) < 1e-6",
      "batch_sum(len(x)) == 299999999",
      "batch_max(member_index()) == 99999999",
      "cumsum(x)[-1] == 3",
      "sort(x)[-2] == 1",
      "x[x > 0][1] == 2",
      "sum(x[combinations(len(x), 2)[1]]) == 2 * (len(x) - 1)"};
  for (const std::string& check : checks) ExpectAll({{"x", x}}, "", {check});
  ExpectAll({{"x", x}}, "keep(x[1] == 2)",
            {"member_index() % 3 == 0", "batch_sum(sort(x)[0]) == 33333334"});
}

int64_t ResidentBytes() {
  int64_t all = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  return resident * getpagesize();
}

TEST(LargeTest, MemoryStaysBoundedOverTenThousandPrograms) {
  const NestedTensor x = Counting({2, 1});
  const int64_t compiled = GetCompileCounts().compiled;
  int64_t settled = 0;
  for (int k = 1; k <= 10'000; ++k) {
    const Function function = CompileThere(fmt::format("x * {} + {}", 2 + k % 7, k));
    ASSERT_EQ(Elements(Must(RunThere(function, {{"x", x}}))[0].values())[0], k);
    if (k == 1000) settled = ResidentBytes();
  }
  const int64_t growth = ResidentBytes() - settled;
  fmt::print("from program 1,000 to 10,000, resident memory grew by {} kB\n", growth >> 10);
  EXPECT_EQ(GetCompileCounts().compiled - compiled, 10'000);
  // A page of code kept for each would be 36 MB.
  EXPECT_LT(growth, 2 << 20);
}

}  // namespace
}  // namespace tensorwise
