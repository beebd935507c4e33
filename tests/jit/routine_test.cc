// The CPU's routines, against plain loops.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "fmt/format.h"
#include "hwy/targets.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

using ops::Literal;
using ops::Op;
using ops::Routine;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Segments, with the axis that they point to.
struct Layout {
  static Layout Ragged(const Ints& lengths, int64_t first_offset = 1000) {
    Ints offsets = {first_offset};
    for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
    return {std::ssize(lengths), 0, Must(RaggedAxis::FromOffsets(offsets))};
  }

  jit::Segments segments() const { return {count, axis ? &*axis : nullptr, length}; }
  int64_t Start(int64_t segment) const { return segments().Start(segment); }
  int64_t rows() const { return Start(count); }

  int64_t count;
  int64_t length = 0;
  std::optional<RaggedAxis> axis;
};

// `huge` is a length that the routine shares among threads.
std::vector<Layout> Layouts(std::mt19937_64& random, int64_t huge) {
  Ints every(140);
  std::iota(every.begin(), every.end(), 0);
  std::ranges::shuffle(every, random);
  Ints skewed = DrawLengths(random, 200, 0, 30);
  skewed[77] = huge;
  return {Layout::Ragged({}),           Layout::Ragged({0, 0, 0}),
          Layout::Ragged({0, 1, 0}, 0), Layout::Ragged(DrawLengths(random, 2000, 0, 6), 0),
          Layout::Ragged(every),        Layout::Ragged({256, 2047, 1, 2048, 0, 2049, 513, 4100}),
          Layout::Ragged(skewed),       {.count = 5, .length = 0},
          {.count = 700, .length = 1},  {.count = 99, .length = 2},
          {.count = 70, .length = 37},  {.count = 1, .length = huge + 1}};
}

enum class Values : uint8_t {
  kAnyBits,
  kSpecial,
  // Values that differ only in their last bits, with some at each extreme.
  kClose,
};

Tensor DrawValues(std::mt19937_64& random, DType dtype, int64_t size, Values kind) {
  std::vector<Literal> special = {Literal::Lowest(dtype), Literal::Highest(dtype)};
  for (const double x : {0.0, -0.0, 1.0, -1.0, kNan, -kNan, 1e-44, -1e-44}) {
    special.push_back(Literal::Float(dtype, x));
  }
  Tensor values = Must(Tensor::Allocate(dtype, {size}));
  for (int64_t i = 0; i < size; ++i) {
    const uint64_t bits = random();
    Literal value = {dtype, bits};
    if (kind == Values::kSpecial) value = special[bits % special.size()];
    if (kind == Values::kClose) {
      value.bits = bits % 64 < 2 ? special[bits % 64].bits : special[4].bits + (bits >> 52);
    }
    if (dtype == DType::kBool) value.bits &= 1;
    value.Store(values.mutable_data(), i);
  }
  return values;
}

double DoubleAt(const Tensor& values, int64_t i) {
  return Literal::Load(values.dtype(), values.data(), i).AsDouble();
}

// The order of kSort.
std::function<bool(int64_t, int64_t)> LessIn(const Tensor& values) {
  return VisitDType(values.dtype(), [&]<typename T>(T) -> std::function<bool(int64_t, int64_t)> {
    if constexpr (std::is_arithmetic_v<T>) {
      return [x = static_cast<const T*>(values.data())](int64_t i, int64_t j) {
        return x[i] < x[j] || (std::isnan(x[j]) && !std::isnan(x[i]));
      };
    }
    return nullptr;
  });
}

Tensor Picked(const Tensor& values, const Ints& places) {
  Tensor picked = Must(Tensor::Allocate(values.dtype(), {std::ssize(places)}));
  const int64_t size = SizeOf(values.dtype());
  auto* to = static_cast<char*>(picked.mutable_data());
  for (const int64_t place : places) {
    to = std::copy_n(static_cast<const char*>(values.data()) + place * size, size, to);
  }
  return picked;
}

// Empty if they have the same bits, or with `any_nan` differ only in which NaNs they hold.
std::string Mismatch(const Tensor& got, const Tensor& wanted, bool any_nan) {
  if (got.size() != wanted.size()) return "the sizes differ";
  if (got.size() == 0 || std::memcmp(got.data(), wanted.data(), got.byte_size()) == 0) return "";
  for (int64_t i = 0; i < got.size(); ++i) {
    const Literal a = Literal::Load(got.dtype(), got.data(), i);
    const Literal b = Literal::Load(got.dtype(), wanted.data(), i);
    if (a == b || (any_nan && std::isnan(a.AsDouble()) && std::isnan(b.AsDouble()))) continue;
    return fmt::format("element {} is {}, not {}", i, a.ToString(), b.ToString());
  }
  return "";
}

struct Job {
  // Once, with every array against a page that may not be touched.
  Tensor Run(Guard guard = Guard::kAfter) const {
    auto guarded = [&](const Tensor& tensor) {
      Tensor copy = GuardedZeros(tensor.dtype(), tensor.shape(), guard);
      if (copy.size() > 0) std::memcpy(copy.mutable_data(), tensor.data(), tensor.byte_size());
      return copy;
    };
    const Tensor a = guarded(first);
    const Tensor b = guarded(second.value_or(Iota({0})));
    const Layout& result_layout = to ? *to : from;
    Tensor result = GuardedZeros(routine == Routine::kArgsort ? DType::kInt64 : first.dtype(),
                                 {result_layout.rows() * width}, guard);
    std::fill_n(static_cast<char*>(result.mutable_data()), result.byte_size(), 0x5a);
    EXPECT_EQ(jit::CpuBackend().Run({routine, first.dtype(), op, width, from.segments(),
                                     result_layout.segments(), a.data(), b.data(),
                                     result.mutable_data()}),
              absl::OkStatus());
    return result;
  }

  // The result must be the same on any number of threads, and in every instruction set.
  void Expect(const Tensor& wanted) const {
    SCOPED_TRACE(fmt::format("{} of {}: {} segments, {} rows of {}", ops::RoutineName(routine),
                             DTypeName(first.dtype()), from.count, from.rows(), width));
    const bool any_nan = routine != Routine::kCompress && routine != Routine::kTake;
    EXPECT_EQ(Mismatch(Run(Guard::kAfter), wanted, any_nan), "");
    const bool shared = first.size() > 20'000;
    for (const int count : shared ? std::vector{1, 5} : std::vector<int>{}) {
      const Threads threads(count);
      EXPECT_EQ(Mismatch(Run(Guard::kBefore), wanted, any_nan), "") << count << " threads";
    }
    // With no vectors VQSort is a heap sort, and too slow here. Most scans have only one form.
    const bool sums = routine == Routine::kScan && op == Op::kAdd && width == 1;
    if (shared && !sums && routine != Routine::kCompress) return;
    const int64_t supported = hwy::SupportedTargets();
    for (const int64_t target : {HWY_AVX2, HWY_SSE4, HWY_EMU128 | HWY_SCALAR}) {
      if ((supported & target) == 0 || (shared && target == HWY_AVX2)) continue;
      hwy::SetSupportedTargetsForTest(target);
      const Guard guard = target == HWY_AVX2 ? Guard::kBefore : Guard::kAfter;
      EXPECT_EQ(Mismatch(Run(guard), wanted, any_nan), "") << "Highway target " << target;
      hwy::SetSupportedTargetsForTest(0);
    }
  }

  Routine routine;
  Layout from;
  Tensor first;
  std::optional<Tensor> second;
  std::optional<Layout> to;
  int64_t width = 1;
  Op op = Op::kAdd;
};

// Calls `visit(i, above)` for each element. `above` is the one in the row before, or else -1.
void ForElements(const Layout& layout, int64_t width,
                 const std::function<void(int64_t, int64_t)>& visit) {
  for (int64_t segment = 0; segment < layout.count; ++segment) {
    const int64_t begin = layout.Start(segment) * width;
    const int64_t end = layout.Start(segment + 1) * width;
    for (int64_t i = begin; i < end; ++i) visit(i, i < begin + width ? -1 : i - width);
  }
}

// Layouts for scans, each with a width.
std::vector<std::pair<Layout, int64_t>> ScanLayouts(std::mt19937_64& random) {
  std::vector<std::pair<Layout, int64_t>> layouts;
  for (const Layout& layout : Layouts(random, 140'000)) layouts.emplace_back(layout, 1);
  layouts.emplace_back(Layout::Ragged({2, 0, 1, 9}), 0);
  layouts.emplace_back(Layout::Ragged({2, 0, 45'000, 1, 9}), 3);
  layouts.emplace_back(Layout::Ragged({520, 1, 0, 4}), 260);
  layouts.emplace_back(Layout::Ragged({1, 0}), 132'000);
  return layouts;
}

std::vector<DType> OrderedDTypes() {
  std::vector<DType> dtypes(std::begin(kAllDTypes), std::end(kAllDTypes));
  std::erase_if(dtypes, [](DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; });
  return dtypes;
}

TEST(RoutineTest, SortArgsortAndTopAreStableWithNanLast) {
  std::mt19937_64 random(1);
  for (const DType dtype : OrderedDTypes()) {
    for (const Values kind : {Values::kAnyBits, Values::kSpecial, Values::kClose}) {
      if (kind == Values::kClose && SizeOf(dtype) < 8) continue;
      for (const Layout& layout : Layouts(random, 66'000)) {
        const Tensor values = DrawValues(random, dtype, layout.rows(), kind);
        Ints order(layout.rows());
        std::iota(order.begin(), order.end(), 0);
        Ints places;
        for (int64_t s = 0; s < layout.count; ++s) {
          const int64_t begin = layout.Start(s);
          const int64_t end = layout.Start(s + 1);
          std::stable_sort(order.begin() + begin, order.begin() + end, LessIn(values));
          for (int64_t i = begin; i < end; ++i) places.push_back(order[i] - begin);
        }
        Job{Routine::kSort, layout, values}.Expect(Picked(values, order));
        Job{Routine::kArgsort, layout, values}.Expect(Tensor::Of(places));

        // The last stands for a count of each segment's own.
        for (const int64_t most : {5, 256, 1000, -1}) {
          Ints lengths;
          Ints greatest;
          for (int64_t s = 0; s < layout.count; ++s) {
            const int64_t end = layout.Start(s + 1);
            const int64_t length = end - layout.Start(s);
            lengths.push_back(most < 0 ? random() % (length + 1) : std::min(most, length));
            for (int64_t i = 1; i <= lengths.back(); ++i) greatest.push_back(order[end - i]);
          }
          const Layout to = layout.axis || most < 0 ? Layout::Ragged(lengths, 3)
                                                    : Layout{layout.count, lengths[0]};
          Job{Routine::kTop, layout, values, {}, to}.Expect(Picked(values, greatest));
        }
      }
    }
  }
}

TEST(RoutineTest, LongSortsMeetOrderedAndEqualValues) {
  constexpr int32_t kCount = 150'000;
  for (const auto value_at : std::initializer_list<int32_t (*)(int32_t)>{
           [](int32_t i) { return i; }, [](int32_t i) { return -i / 1000; },
           [](int32_t) { return INT32_MIN; }, [](int32_t) { return INT32_MAX; },
           [](int32_t i) { return i % 5000 == 0 ? i - kCount / 2 : 0; }}) {
    std::vector<int32_t> values(kCount);
    for (int32_t i = 0; i < kCount; ++i) values[i] = value_at(i);
    const Tensor tensor = Tensor::Of(values);
    std::ranges::sort(values);
    Job{Routine::kSort, {1, kCount}, tensor}.Expect(Tensor::Of(values));
    Job{Routine::kTop, {1, kCount}, tensor, {}, Layout{1, 3000}}.Expect(
        Tensor::Of(std::vector<int32_t>(values.rbegin(), values.rbegin() + 3000)));
  }
}

TEST(RoutineTest, RunningExtremesKeepTheFirstAndPropagateNan) {
  std::mt19937_64 random(2);
  for (const DType dtype : OrderedDTypes()) {
    for (const auto& [layout, width] : ScanLayouts(random)) {
      const int64_t size = layout.rows() * width;
      // Wide rows take the same path in every dtype.
      if (width > 3 && SizeOf(dtype) != 4) continue;
      // An early NaN or extreme would hide the rest of a long segment.
      const Source widening = [&, reach = 0.0]() mutable {
        reach += 100.0 / size;
        const uint64_t bits = random();
        if (IsFloat(dtype) && bits % 100'000 == 0) return kNan;
        return (IsUnsigned(dtype) ? 120 : 0) + reach * (bits * 0x1p-63 - 1);
      };
      const Values kind = layout.count % 200 == 0 ? Values::kSpecial : Values::kAnyBits;
      const Tensor values = size < 20'000 ? DrawValues(random, dtype, size, kind)
                                          : MakeTensor(dtype, {size}, widening);
      const auto less = LessIn(values);
      for (const Op op : {Op::kMinimum, Op::kMaximum}) {
        auto nan = [&](int64_t i) { return IsFloat(dtype) && std::isnan(DoubleAt(values, i)); };
        Ints best(size);
        ForElements(layout, width, [&](int64_t i, int64_t above) {
          const int64_t old = above < 0 ? i : best[above];
          const bool better = op == Op::kMinimum ? less(i, old) : less(old, i);
          best[i] = nan(i) || (better && !nan(old)) ? i : old;
        });
        Job{Routine::kScan, layout, values, {}, {}, width, op}.Expect(Picked(values, best));
      }
    }
  }
}

// A scan that adds or multiplies.
struct Recurrence {
  Routine routine;
  Op op;

  template <typename T>
  T First(T a, T b) const {
    return routine == Routine::kLinearScan ? b : a;
  }
  template <typename T>
  T Next(T h, T a, T b) const {
    return routine == Routine::kLinearScan ? a * h + b : op == Op::kAdd ? h + a : h * a;
  }

  // Row by row, in T.
  template <typename T>
  Tensor Plainly(const Job& job) const {
    Tensor result = Must(job.first.Clone());
    const auto* a = static_cast<const T*>(job.first.data());
    const auto* b = static_cast<const T*>(job.second->data());
    auto* h = static_cast<T*>(result.mutable_data());
    ForElements(job.from, job.width, [&](int64_t i, int64_t above) {
      h[i] = above < 0 ? First(a[i], b[i]) : Next(h[above], a[i], b[i]);
    });
    return result;
  }

  void ExpectPlain(const Layout& layout, int64_t width, const Tensor& a, const Tensor& b) const {
    const Job job = {routine, layout, a, b, {}, width, op};
    job.Expect(a.dtype() == DType::kFloat32   ? Plainly<float>(job)
               : a.dtype() == DType::kFloat64 ? Plainly<double>(job)
                                              : Plainly<uint64_t>(job));
  }
};

constexpr Recurrence kRunningSum = {Routine::kScan, Op::kAdd};
constexpr Recurrence kRunningProduct = {Routine::kScan, Op::kMultiply};
constexpr Recurrence kLinear = {Routine::kLinearScan, Op::kAdd};

TEST(RoutineTest, IntegerScansWrap) {
  std::mt19937_64 random(3);
  for (const DType dtype : {DType::kInt64, DType::kUInt64}) {
    for (const auto& [layout, width] : ScanLayouts(random)) {
      const int64_t size = layout.rows() * width;
      const Tensor a = DrawValues(random, dtype, size, Values::kAnyBits);
      const Tensor b = DrawValues(random, dtype, size, Values::kSpecial);
      // Even factors would soon leave only zeros.
      for (int64_t i = 0; i < size; ++i) static_cast<uint64_t*>(a.mutable_data())[i] |= 1;
      kRunningSum.ExpectPlain(layout, width, b, b);
      kRunningProduct.ExpectPlain(layout, width, a, a);
      if (dtype == DType::kInt64) kLinear.ExpectPlain(layout, width, a, b);
    }
  }
}

// One of `usual`, or one time in `period`, one of `rare`.
Source Mostly(std::mt19937_64& random, const std::vector<double>& usual,
              const std::vector<double>& rare = {}, uint64_t period = 1) {
  return [=, &random] {
    const uint64_t bits = random();
    const std::vector<double>& from = !rare.empty() && bits % period == 0 ? rare : usual;
    return from[(bits >> 32) % from.size()];
  };
}

// These values round in no order of operations, so the result must be the plain loop's.
TEST(RoutineTest, FloatScansMeetZerosInfinitiesAndNan) {
  std::mt19937_64 random(4);
  const std::vector<double> rare = {0.0, -0.0, kInfinity, -kInfinity, kNan};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const auto& [layout, width] : ScanLayouts(random)) {
      const Shape shape = {layout.rows() * width};
      const uint64_t period = shape[0] < 20'000 ? 20 : 40'000;
      const Tensor terms = MakeTensor(dtype, shape, Mostly(random, {-3, 1, 2.5}, rare, period));
      const Tensor signs = MakeTensor(dtype, shape, Mostly(random, {-1, 1}, rare, period));
      const Tensor zeros = MakeTensor(dtype, shape, Mostly(random, {-0.0}, {0.0}, period));
      const Tensor gates = MakeTensor(dtype, shape, Mostly(random, {1}, rare, period));
      const Tensor steps = MakeTensor(dtype, shape, Mostly(random, {1, 2}, {kInfinity}, period));
      kRunningSum.ExpectPlain(layout, width, terms, terms);
      kRunningSum.ExpectPlain(layout, width, zeros, zeros);
      kRunningProduct.ExpectPlain(layout, width, signs, signs);
      kLinear.ExpectPlain(layout, width, gates, steps);
    }
  }
}

TEST(RoutineTest, LongScansOverflowAndUnderflowWhereThePlainLoopDoes) {
  std::mt19937_64 random(5);
  const Layout layout = {.count = 1, .length = 150'000};
  auto once = [&](DType dtype, double first, double rest) {
    return MakeTensor(dtype, {layout.length}, [&] { return std::exchange(first, rest); });
  };
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    // A random walk among the powers of two, which leaves the dtype's range for good.
    const double step = dtype == DType::kFloat32 ? 2 : 256;
    for (int walk = 0; walk < 4; ++walk) {
      const Tensor factors = MakeTensor(dtype, {layout.length}, Mostly(random, {-step, 1 / step}));
      kRunningProduct.ExpectPlain(layout, 1, factors, factors);
    }
    // `2 * h - 1` stays at 1, though both terms of a chunk's summary overflow.
    kLinear.ExpectPlain(layout, 1, once(dtype, 2, 2), once(dtype, 1, -1));
  }
  // A chunk's gain underflows, and the state does not.
  const Tensor fading =
      MakeTensor(DType::kFloat64, {layout.length}, Mostly(random, {1}, {0.5}, 12));
  kLinear.ExpectPlain(layout, 1, fading, once(DType::kFloat64, 0x1p1000, 0));
  // A chunk's total overflows, and the running sum does not.
  const Tensor terms = once(DType::kFloat64, -0x1p1023, 0);
  terms.mutable_elements<double>()[20'000] = terms.mutable_elements<double>()[20'001] = 0x1p1023;
  kRunningSum.ExpectPlain(layout, 1, terms, terms);
}

// Also that a segment has the same bits alone, at another address.
void ExpectAccurate(Recurrence recurrence, const Job& job) {
  const Tensor got = job.Run();
  job.Expect(got);

  const bool single = got.dtype() == DType::kFloat32;
  const bool sum = recurrence.routine == Routine::kScan && recurrence.op == Op::kAdd;
  std::vector<long double> exact(got.size());
  std::vector<double> bound(got.size());
  int64_t misses = 0;
  ForElements(job.from, job.width, [&](int64_t i, int64_t above) {
    const long double a = DoubleAt(job.first, i);
    const long double b = DoubleAt(*job.second, i);
    exact[i] = above < 0 ? recurrence.First(a, b) : recurrence.Next(exact[above], a, b);
    // Or else what two roundings in each row can add up to.
    const double error = sum && single
                             ? 2e-6 * std::abs(a)
                             : (single ? 0x1p-23 : 0x1p-52) * (std::abs(exact[i]) + std::abs(b));
    bound[i] = error + (above < 0 ? 0 : bound[above] * (sum ? 1 : std::abs(a)));
    misses += !(std::abs(DoubleAt(got, i) - exact[i]) <= bound[i]);
  });
  EXPECT_EQ(misses, 0) << DTypeName(got.dtype()) << ", " << job.from.rows() << " rows";

  for (int64_t s = 0; s < job.from.count; s += job.from.count > 200 ? 50 : 1) {
    const int64_t length = job.from.Start(s + 1) - job.from.Start(s);
    Ints places(length * job.width);
    std::iota(places.begin(), places.end(), job.from.Start(s) * job.width);
    const Job alone = {
        job.routine, {1, length}, Picked(job.first, places), Picked(*job.second, places), {},
        job.width,   job.op};
    EXPECT_EQ(Mismatch(alone.Run(), Picked(got, places), false), "") << "segment " << s;
  }
}

TEST(RoutineTest, FloatScansAreAccurateAndRepeatable) {
  std::mt19937_64 random(6);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const auto& [layout, width] : ScanLayouts(random)) {
      const Shape shape = {layout.rows() * width};
      const Tensor a = MakeTensor(dtype, shape, Fractions(random, 0.99, 1.01));
      const Tensor b = MakeTensor(dtype, shape, Fractions(random, -1, 1));
      // Large terms that cancel show the order of additions, even of those in float64.
      const Tensor wild = MakeTensor(dtype, shape, Mostly(random, {0.3, -7e-5, 1e12, -1e12}));
      ExpectAccurate(kRunningSum, {Routine::kScan, layout, wild, b, {}, width});
      ExpectAccurate(kRunningProduct, {Routine::kScan, layout, a, b, {}, width, Op::kMultiply});
      ExpectAccurate(kLinear, {Routine::kLinearScan, layout, a, b, {}, width});
    }
  }
}

// Equal terms round the same way at every step, and a float32 total stalls.
TEST(RoutineTest, ARunningSumOfFloat32DoesNotDrift) {
  for (const auto& [length, width] :
       {std::pair(3'000'000, 1), {128, 1}, {100'000, 1}, {100'000, 2}}) {
    const Tensor terms = Tensor::Of(std::vector<float>(int64_t{length} * width, 0.1F));
    const Tensor sums = Job{Routine::kScan, {1, length}, terms, {}, {}, width}.Run();
    double worst = 0;
    for (int64_t i = 0; const float sum : sums.elements<float>()) {
      const int64_t rows = i++ / width + 1;
      worst = std::max(worst, std::abs(sum / (double{0.1F} * rows) - 1));
    }
    EXPECT_LE(worst, 2e-6) << length;
  }
}

TEST(RoutineTest, ARunningSumOfWeightsNeverFalls) {
  std::mt19937_64 random(9);
  const Tensor weights =
      MakeTensor(DType::kFloat32, {100'000}, Mostly(random, {0, 1e-4, 0.1, 7.7}));
  const Tensor sums = Job{Routine::kScan, {1, weights.size()}, weights}.Run();
  EXPECT_TRUE(std::ranges::is_sorted(sums.elements<float>()));
}

TEST(RoutineTest, CompressKeepsWhatTheMaskSays) {
  std::mt19937_64 random(7);
  for (const DType dtype : kAllDTypes) {
    for (const Layout& layout : Layouts(random, 270'000)) {
      // Only the size of an element matters.
      if (layout.rows() > 20'000 && !IsUnsigned(dtype)) continue;
      const Tensor values = DrawValues(random, dtype, layout.rows(), Values::kAnyBits);
      for (const uint64_t percent : {0, 1, 50, 100}) {
        const Tensor mask = Must(Tensor::Allocate(DType::kBool, {layout.rows()}));
        const absl::Span<bool> keep = mask.mutable_elements<bool>();
        Ints lengths(layout.count);
        Ints kept;
        for (int64_t s = 0; s < layout.count; ++s) {
          for (int64_t i = layout.Start(s), end = layout.Start(s + 1); i < end; ++i) {
            keep[i] = random() % 100 < percent;
            lengths[s] += keep[i];
            if (keep[i]) kept.push_back(i);
          }
        }
        Job{Routine::kCompress, layout, values, mask, Layout::Ragged(lengths, 9)}.Expect(
            Picked(values, kept));
      }
    }
  }
}

TEST(RoutineTest, TakeCopiesTheNamedSegments) {
  std::mt19937_64 random(8);
  for (const DType dtype : kAllDTypes) {
    std::vector<Layout> layouts = Layouts(random, dtype == DType::kUInt64 ? 140'000 : 1000);
    if (dtype == DType::kUInt8) {
      layouts.push_back({.count = 150'000, .length = 1});
      layouts.push_back(Layout::Ragged(DrawLengths(random, 40'000, 0, 4)));
    }
    for (const Layout& layout : layouts) {
      for (const int64_t width : {1, 3, 4}) {
        const Tensor values = DrawValues(random, dtype, layout.rows() * width, Values::kAnyBits);
        // Some in order, as a filter leaves them, and then any.
        Ints chosen;
        for (int64_t s = 0; s < layout.count; ++s) {
          if (random() % 2 == 0 || s == 77 || s == layout.count - 1) chosen.push_back(s);
        }
        for (int64_t i = 0; i < layout.count / 2; ++i) chosen.push_back(random() % layout.count);
        Ints lengths;
        Ints places;
        for (const int64_t s : chosen) {
          lengths.push_back(layout.Start(s + 1) - layout.Start(s));
          for (int64_t i = 0; i < lengths.back() * width; ++i) {
            places.push_back(layout.Start(s) * width + i);
          }
        }
        const Layout to =
            layout.axis ? Layout::Ragged(lengths, 9) : Layout{std::ssize(chosen), layout.length};
        Job{Routine::kTake, layout, values, Tensor::Of(chosen), to, width}.Expect(
            Picked(values, places));
      }
    }
  }
}

// Each asks for its scratch before it touches an array.
TEST(RoutineTest, ScratchThatCannotBeHadIsResourceExhausted) {
  const Threads threads(2);
  const jit::Segments vast = {.count = 1, .length = int64_t{1} << 56};
  const jit::Segments few = {.count = 1, .length = 5};
  const Tensor nothing = GuardedZeros(DType::kInt64, {0}, Guard::kAfter);
  for (const auto& [routine, dtype] : {std::pair(Routine::kScan, DType::kFloat32),
                                       {Routine::kSort, DType::kInt8},
                                       {Routine::kTop, DType::kFloat32},
                                       {Routine::kCompress, DType::kFloat32}}) {
    const bool shorter = routine == Routine::kTop || routine == Routine::kCompress;
    const absl::Status status =
        jit::CpuBackend().Run({routine, dtype, Op::kAdd, 1, vast, shorter ? few : vast,
                               nothing.data(), nothing.data(), nothing.mutable_data()});
    EXPECT_TRUE(absl::IsResourceExhausted(status)) << ops::RoutineName(routine) << ": " << status;
  }
}

}  // namespace
}  // namespace tensorwise
