// The GPU's routines, called directly, against plain loops. It runs on a real GPU too.
//
// Compiling takes most of the time, so each routine meets a few dtypes. The disabled test has all,
// and scripts/gpu-check runs it.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "tensorwise/jit/backend.h"
#include "tensorwise/tests/cuda/streams.h"

namespace tensorwise {
namespace {

using jit::RoutineCall;
using jit::Segments;
using ops::Op;
using ops::Routine;
using testing::HasSubstr;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Around the ends of teams, runs and chunks, at every kind of start.
const Ints kEdgeLengths = {0, 1,  0,  0,  7,   8,   9,   31,  32, 33,
                           3, 64, 65, 97, 255, 256, 257, 513, 2,  0};

// Segments with these lengths. The offsets do not start at 0, and are left out if they are even.
class Divided {
 public:
  Divided(const Ints& lengths) : lengths(lengths), axis_(Padded(lengths)) {
    segments.count = std::ssize(lengths);
    if (!lengths.empty() && std::ranges::count(lengths, lengths[0]) == segments.count) {
      segments.length = lengths[0];
    } else {
      segments.axis = &axis_;
    }
  }
  Divided(const Divided&) = delete;

  const Ints lengths;
  Segments segments;

 private:
  static RaggedAxis Padded(Ints lengths) {
    lengths.insert(lengths.begin(), 5);
    return Must(Axis(lengths).Range(1, std::ssize(lengths)));
  }

  RaggedAxis axis_;
};

template <typename T>
Tensor Sent(const std::vector<T>& values) {
  return Must(Tensor::Of(values).To(TestDevice()));
}

// A bool is a byte, so uint8_t stands for it.
template <typename Result, typename First, typename Second = First>
std::vector<Result> RunRoutine(RoutineCall call, const std::vector<First>& first,
                               const std::vector<Second>& second = {}) {
  const Tensor a = Sent(first);
  const Tensor b = Sent(second);
  const Tensor result =
      Must(Tensor::Allocate(DTypeOf<Result>(), {call.to.rows() * call.width}, TestDevice()));
  call.first = a.data();
  call.second = second.empty() ? nullptr : b.data();
  call.result = result.mutable_data();
  EXPECT_EQ(jit::BackendOf(TestDevice()).Run(call), absl::OkStatus());
  return Elements<Result>(Must(result.To(Device())));
}

template <typename T>
std::vector<T> Drawn(int64_t count, const Source& source) {
  std::vector<T> values(count);
  for (T& value : values) {
    const double drawn = source();
    value = std::floating_point<T> ? static_cast<T>(drawn) : static_cast<T>(std::llround(drawn));
  }
  return values;
}

// Many are equal, and one in `rarity` of the floats is special.
template <typename T>
std::vector<T> Awkward(int64_t count, DType dtype, int64_t rarity) {
  std::mt19937_64 random(count);
  return Drawn<T>(count, [&]() -> double {
    if (dtype == DType::kBool) return Draw(random, 0, 1);
    constexpr double kSpecial[] = {kNan, -kNan, kInfinity, -kInfinity, 0.0, -0.0};
    const bool special = IsFloat(dtype) && Draw(random, 1, rarity) == 1;
    return special ? kSpecial[Draw(random, 0, 5)] : Draw(random, -120, 120);
  });
}

template <typename T>
void ExpectSame(const std::vector<T>& got, const std::vector<T>& wanted, double relative = 0) {
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if constexpr (std::floating_point<T>) {
      if (std::abs(got[i] - wanted[i]) / std::abs(wanted[i]) < relative) continue;
    }
    FAIL() << "element " << i << " is " << +got[i] << ", not " << +wanted[i];
  }
}

// With `b`, a linear scan.
template <typename T>
void ExpectScan(Op op, const Divided& rows, int64_t width, const std::vector<T>& a,
                const std::vector<T>& b = {}, DType dtype = DTypeOf<T>()) {
  SCOPED_TRACE(fmt::format("{} segments of width {}", rows.lengths.size(), width));
  using Wide = std::conditional_t<std::floating_point<T>, double, uint64_t>;
  std::vector<T> wanted = b.empty() ? a : b;
  for (int64_t s = 0; s < rows.segments.count; ++s) {
    const int64_t end = rows.segments.Start(s + 1) * width;
    for (int64_t top = rows.segments.Start(s) * width, n = 0; n < width && top < end; ++n, ++top) {
      auto total = static_cast<Wide>(+wanted[top]);
      for (int64_t i = top + width; i < end; i += width) {
        const auto next = static_cast<Wide>(+a[i]);
        if (!b.empty()) {
          total = next * total + static_cast<Wide>(+b[i]);
        } else if (op == Op::kAdd || op == Op::kMultiply) {
          total = op == Op::kAdd ? total + next : total * next;
        } else if (std::isnan(a[i]) ||
                   (op == Op::kMinimum ? a[i] < wanted[i - width] : a[i] > wanted[i - width])) {
          total = next;
        }
        wanted[i] = static_cast<T>(total);
        if (op == Op::kMultiply && (wanted[i] == 0 || std::isinf(wanted[i])))
          total = static_cast<Wide>(+wanted[i]);
      }
    }
  }
  const Routine routine = b.empty() ? Routine::kScan : Routine::kLinearScan;
  ExpectSame(RunRoutine<T>({routine, dtype, op, width, rows.segments, rows.segments}, a, b), wanted,
             sizeof(T) == 4 ? 3e-7 : 1e-12);
}

template <typename T>
void ExpectScans(Op op, bool linear = false, DType dtype = DTypeOf<T>()) {
  std::mt19937_64 random(1);
  for (const auto& [lengths, width] : {std::pair<Ints, int64_t>{kEdgeLengths, 1},
                                       {{300, 0, 4}, 2},
                                       {{5, 600}, 3},
                                       {{2, 0, 270}, 9},
                                       {{257, 257, 257}, 1},
                                       {{3, 0, 4, 1}, 1},
                                       {{1, 1}, 40},
                                       {{0, 0}, 1},
                                       {{2}, 0},
                                       {{}, 1}}) {
    const Divided rows(lengths);
    const int64_t size = rows.segments.rows() * width;
    std::vector<T> a = Awkward<T>(size, dtype, 300);
    if (op == Op::kMultiply || linear) {
      // Even integers would soon multiply to 0.
      a = Drawn<T>(
          size, IsFloat(dtype) ? Fractions(random, 0.9, 1.1)
                               : [&] { return 2 * Draw(random, -9, 9) + 1; });
    }
    ExpectScan(op, rows, width, a, Drawn<T>(linear ? size : 0, Fractions(random, 1, 9)), dtype);
  }
}

template <typename T>
void ExpectOrder(Routine routine, const Divided& rows, int64_t k = INT64_MAX,
                 DType dtype = DTypeOf<T>()) {
  SCOPED_TRACE(fmt::format("{} segments, k = {}", rows.lengths.size(), k));
  const std::vector<T> values = Awkward<T>(rows.segments.rows(), dtype, 8);
  Ints lengths;
  Ints places;
  std::vector<T> sorted;
  for (int64_t s = 0; s < rows.segments.count; ++s) {
    const T* segment = values.data() + rows.segments.Start(s);
    Ints order = Elements(Iota({rows.lengths[s]}));
    std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
      return std::isnan(segment[j]) ? !std::isnan(segment[i]) : segment[i] < segment[j];
    });
    if (routine == Routine::kTop) std::ranges::reverse(order);
    // `k` may differ from segment to segment.
    order.resize(lengths.emplace_back(std::min(rows.lengths[s], s % 5 == 4 ? k / 2 : k)));
    places.insert(places.end(), order.begin(), order.end());
    for (const int64_t place : order) sorted.push_back(segment[place]);
  }
  const Divided to(lengths);
  const RoutineCall call = {routine, dtype, Op::kAdd, 1, rows.segments, to.segments};
  if (routine == Routine::kArgsort) return ExpectSame(RunRoutine<int64_t>(call, values), places);
  // Zeros and NaNs of both signs show whether equal values keep their order.
  const std::vector<T> got = RunRoutine<T>(call, values);
  ExpectSame(got, sorted);
  EXPECT_TRUE(got.empty() || std::memcmp(got.data(), sorted.data(), got.size() * sizeof(T)) == 0);
}

template <typename T>
void ExpectOrders(Routine routine, int64_t k = INT64_MAX, DType dtype = DTypeOf<T>()) {
  std::mt19937_64 random(2);
  for (const Ints& lengths : {kEdgeLengths, DrawLengths(random, 300, 0, 5), Ints{3, 2100, 160},
                              Ints(3, 96), Ints(5, 40), Ints(2, 0), Ints()}) {
    ExpectOrder<T>(routine, lengths, k, dtype);
  }
}

template <typename T>
void ExpectCompress(const Divided& rows, int64_t one_in, DType dtype = DTypeOf<T>()) {
  std::mt19937_64 random(3);
  const std::vector<T> values = Drawn<T>(rows.segments.rows(), WholeNumbers(random, 0, 30'000));
  std::vector<uint8_t> mask;
  std::vector<T> wanted;
  Ints lengths;
  for (const int64_t length : rows.lengths) {
    lengths.push_back(0);
    for (int64_t i = 0; i < length; ++i) {
      if (mask.emplace_back(Draw(random, 1, one_in) == 1) == 0) continue;
      wanted.push_back(values[mask.size() - 1]);
      ++lengths.back();
    }
  }
  const Divided to(lengths);
  ExpectSame(RunRoutine<T>({Routine::kCompress, dtype, Op::kAdd, 1, rows.segments, to.segments},
                           values, mask),
             wanted);
}

template <typename T>
void ExpectTake(const Divided& rows, int64_t width, int64_t count, DType dtype = DTypeOf<T>()) {
  std::mt19937_64 random(4);
  const Segments& from = rows.segments;
  const std::vector<T> values = Drawn<T>(from.rows() * width, WholeNumbers(random, 0, 30'000));
  const Ints list = DrawLengths(random, count, 0, from.count - 1);
  std::vector<T> wanted;
  Ints lengths;
  for (const int64_t s : list) {
    lengths.push_back(rows.lengths[s]);
    wanted.insert(wanted.end(), values.begin() + from.Start(s) * width,
                  values.begin() + from.Start(s + 1) * width);
  }
  const Divided to(lengths);
  ExpectSame(
      RunRoutine<T>({Routine::kTake, dtype, Op::kAdd, width, from, to.segments}, values, list),
      wanted);
}

std::vector<float> RunningSums(const Divided& rows, const std::vector<float>& values) {
  return RunRoutine<float>(
      {Routine::kScan, DType::kFloat32, Op::kAdd, 1, rows.segments, rows.segments}, values);
}

TEST(ScanTest, AgreesWithALoop) {
  ExpectScans<float>(Op::kAdd);
  ExpectScans<float>(Op::kMultiply);
  ExpectScans<float>(Op::kMinimum);
  ExpectScans<int8_t>(Op::kMaximum);
  ExpectScans<float>(Op::kAdd, /*linear=*/true);
  ExpectScans<int64_t>(Op::kAdd, /*linear=*/true);
}

// A float32 carry would lose every term after the first.
TEST(ScanTest, SumsAccuratelyOnThreeLevels) {
  std::mt19937_64 random(8);
  const Divided rows({3, 66'000, 0, 700, 131'400, 65'792});
  std::vector<float> values = Drawn<float>(rows.segments.rows(), Fractions(random, 0, 0.4));
  values[3] = 1e7F;
  ExpectScan(Op::kAdd, rows, 1, values);
}

TEST(ScanTest, BitsDoNotDependOnNeighbours) {
  std::mt19937_64 random(5);
  for (const int64_t length : {2, 4, 7, 200, 900}) {
    // Terms that cancel let the order of the float64 sums show.
    std::vector<float> values = Drawn<float>(length, Fractions(random, -1, 1));
    for (int64_t i = 1; i + 1 < length; i += 3) values[i + 1] = -(values[i] *= 1e12F);
    const std::vector<float> alone = RunningSums(Ints{length}, values);
    values.insert(values.begin(), 301, 1);
    const std::vector<float> among = RunningSums(Ints{300, 1, length}, values);
    EXPECT_EQ(alone, std::vector(among.begin() + 301, among.end())) << length;
  }
}

TEST(ScanTest, ProductsOfLaterRowsDoNotOverflow) {
  const Divided rows(Ints{600});
  ExpectScan(Op::kMultiply, rows, 1, Drawn<float>(600, [n = 0]() mutable { return n++; }));
  std::vector<float> a(600, 1e30F);
  std::vector<float> b(600, 0);
  a[0] = kNan;
  b[599] = 1;
  ExpectScan(Op::kAdd, rows, 1, a, b);
}

TEST(ScanTest, AProductStaysOutOfRange) {
  std::mt19937_64 random(7);
  constexpr double kFactors[] = {0x1p100, -0x1p100, 0x1p-100, -0x1p-100, 0, kInfinity, kNan};
  const Divided tiny(DrawLengths(random, 300, 0, 7));
  ExpectScan(Op::kMultiply, tiny, 1, Drawn<float>(tiny.segments.rows(), [&] {
               return kFactors[Draw(random, 0, Draw(random, 3, 6))];
             }));
  const Divided rows({700, 600, 900});
  ExpectScan(Op::kMultiply, rows, 2, Drawn<float>(4400, [&] {
               return kFactors[Draw(random, 0, Draw(random, 0, 300) == 0 ? 5 : 3)];
             }));
}

TEST(OrderTest, SortsStablyWithNanLast) {
  ExpectOrders<int16_t>(Routine::kSort);
  ExpectOrders<double>(Routine::kArgsort);
}

TEST(OrderTest, TakesTheTop) {
  for (const int64_t k : {0, 1, 5, 50, 5000}) ExpectOrders<float>(Routine::kTop, k);
}

TEST(CopyTest, Compresses) {
  for (const int64_t one_in : {int64_t{1}, int64_t{2}, int64_t{300}, kHuge}) {
    ExpectCompress<uint16_t>(kEdgeLengths, one_in, DType::kFloat16);
  }
  ExpectCompress<uint16_t>(Ints{5}, 2);
}

TEST(CopyTest, TakesSegments) {
  std::mt19937_64 random(6);
  ExpectTake<uint8_t>(kEdgeLengths, 3, 30);
  ExpectTake<uint8_t>(DrawLengths(random, 5000, 0, 2), 1, 20'000);
  ExpectTake<uint16_t>(kEdgeLengths, 12, 9, DType::kBFloat16);
  ExpectTake<double>(Ints(700, 1), 1, 300);
  ExpectTake<double>(kEdgeLengths, 1, 0);
}

// Small enough for ThreadSanitizer.
TEST(RoutineRaceTest, NoTwoThreadsShareAnElement) {
  ExpectScan(Op::kAdd, Ints{3, 600, 0, 300}, 1, Awkward<float>(903, DType::kFloat32, 999));
  ExpectOrder<double>(Routine::kArgsort, Ints{3, 150, 0, 40});
}

TEST(RoutineStreamTest, MemoryOutlastsTheWorkOnIt) {
  const Tensor result = Must(Tensor::Allocate(DType::kFloat32, {602}, TestDevice()));
  {
    const CallerStream stream;
    const Divided rows({2, 600});
    const Tensor ones = Sent(std::vector<float>(602, 1));
    const CudaStreamScope scope(stream.handle());
    EXPECT_EQ(jit::BackendOf(TestDevice())
                  .Run({Routine::kScan, DType::kFloat32, Op::kAdd, 1, rows.segments, rows.segments,
                        ones.data(), nullptr, result.mutable_data()}),
              absl::OkStatus());
  }
  // The stream is gone, so only the whole device can be waited for, as this does.
  ReleasePooledMemory();
  EXPECT_EQ(Elements<float>(Must(result.To(Device()))).back(), 600);
}

// Each fails before a kernel could read the operands.
TEST(RoutineLimitTest, RefusesWhatIsTooLarge) {
  auto run = [](Routine routine, DType dtype, Segments rows) {
    const absl::Status status =
        jit::BackendOf(TestDevice()).Run({routine, dtype, Op::kAdd, 1, rows, rows});
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    return status.ToString();
  };
  const Segments huge = {.count = 1, .length = kHuge << 20};
  EXPECT_THAT(run(Routine::kArgsort, DType::kFloat64, huge), HasSubstr("out of memory on cuda:0"));
  EXPECT_THAT(run(Routine::kScan, DType::kFloat32, huge), HasSubstr("out of memory on cuda:0"));
  EXPECT_THAT(run(Routine::kScan, DType::kFloat32, {.count = kHuge, .length = 1}),
              HasSubstr("blocks that a grid can have"));
}

template <typename T>
void ExpectEveryRoutine(DType dtype) {
  ExpectCompress<T>(kEdgeLengths, 2, dtype);
  ExpectTake<T>(kEdgeLengths, 1, 30, dtype);
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return;
  for (const Op op : {Op::kMinimum, Op::kMaximum}) ExpectScans<T>(op, false, dtype);
  ExpectOrders<T>(Routine::kSort, INT64_MAX, dtype);
  ExpectOrders<T>(Routine::kArgsort, INT64_MAX, dtype);
  ExpectOrders<T>(Routine::kTop, 40, dtype);
  if (sizeof(T) < 8 && !IsFloat(dtype)) return;
  for (const Op op : {Op::kAdd, Op::kMultiply}) ExpectScans<T>(op);
  if (dtype != DType::kUInt64) ExpectScans<T>(Op::kAdd, /*linear=*/true);
}

TEST(RoutineDTypeTest, DISABLED_EveryRoutineOnEveryDType) {
  for (const DType dtype : kAllDTypes) {
    SCOPED_TRACE(DTypeName(dtype));
    VisitDType(dtype, [&]<typename T>(T) {
      using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
      constexpr bool kIsNumber = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;
      ExpectEveryRoutine<std::conditional_t<kIsNumber, T, Bits>>(dtype);
    });
  }
}

}  // namespace
}  // namespace tensorwise
