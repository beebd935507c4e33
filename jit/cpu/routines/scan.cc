// kScan and kLinearScan.
//
// A short segment is scanned row by row. In a long one, the rows after the first are cut into
// chunks, which are summarised in parallel. The summaries give the state before each chunk, and the
// chunks are then scanned in parallel. The cuts depend only on the segment's shape.

#include <algorithm>
#include <type_traits>

#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/routines/scan_rules.h"
#include "tensorwise/jit/cpu/routines/simd.h"
#include "tensorwise/jit/cpu/routines/work.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu::routines {
namespace {

constexpr int64_t kLongestShortScan = int64_t{1} << 17;
constexpr int64_t kScanChunkElements = int64_t{1} << 14;
// Keeps the summaries of wide rows small beside the rows themselves.
constexpr int64_t kFewestChunkRows = 256;
// The columns that go down the rows together.
constexpr int64_t kTileColumns = 256;
constexpr double kScanCycles = 2;

// Part of an array: `rows` by `columns`, from the element at `first`.
struct Tile {
  int64_t first;
  int64_t rows;
  int64_t columns;
};

template <typename Rule>
class Scanner {
 public:
  explicit Scanner(const RoutineCall& call)
      : segments_(call.from),
        width_(call.width),
        a_(static_cast<const T*>(call.first)),
        b_(call.routine == ops::Routine::kLinearScan ? static_cast<const T*>(call.second) : a_),
        result_(static_cast<T*>(call.result)) {}

  absl::Status Run() {
    ForSegments(
        segments_, kScanCycles * width_, kLongestShortScan / width_,
        [&](int64_t begin, int64_t end) { Short(begin, end); }, [&](int64_t i) { Long(i); });
    return allocator_.status();
  }

 private:
  using T = Rule::Element;
  using State = Rule::State;
  using Summary = Rule::Summary;
  // With a width of 1, this rule has loops in simd.h.
  static constexpr bool kHasSimd = std::is_same_v<Rule, SumRule<float>>;

  void Begin(int64_t first, int64_t columns, State* states) const {
    for (int64_t c = 0; c < columns; ++c) {
      states[c] = Rule::First(a_[first + c], b_[first + c]);
      result_[first + c] = static_cast<T>(states[c]);
    }
  }

  State AdvanceColumn(int64_t first, int64_t rows, State state) const {
    const T* a = a_;
    const T* b = b_;
    T* result = result_;
    for (int64_t i = first, width = width_; rows > 0; --rows, i += width) {
      state = Rule::Next(state, a[i], b[i]);
      result[i] = static_cast<T>(state);
    }
    return state;
  }

  [[gnu::noinline]] void Advance(Tile tile, State* __restrict states) const {
    for (int64_t row = 0; row < tile.rows; ++row) {
      const int64_t first = tile.first + row * width_;
      const T* a = a_ + first;
      const T* b = b_ + first;
      T* __restrict result = result_ + first;
      for (int64_t c = 0; c < tile.columns; ++c) {
        states[c] = Rule::Next(states[c], a[c], b[c]);
        result[c] = static_cast<T>(states[c]);
      }
    }
  }

  void Short(int64_t begin, int64_t end) const {
    const Starts starts(segments_, 0);
    if constexpr (kHasSimd) {
      if (width_ == 1) {
        return BestSimd().sum_segments(a_ + starts[begin], Starts(segments_, begin), end - begin,
                                       result_ + starts[begin]);
      }
    }
    for (int64_t segment = begin; segment < end; ++segment) {
      const int64_t first = starts[segment] * width_;
      const int64_t rows = starts[segment + 1] - starts[segment];
      if (rows == 0) continue;
      if (width_ == 1) {
        State state;
        Begin(first, 1, &state);
        AdvanceColumn(first + 1, rows - 1, state);
        continue;
      }
      for (int64_t column = 0; column < width_; column += kTileColumns) {
        State states[kTileColumns];
        const int64_t columns = std::min(kTileColumns, width_ - column);
        Begin(first + column, columns, states);
        Advance({first + column + width_, rows - 1, columns}, states);
      }
    }
  }

  void Summarise(Tile tile, Summary* summaries) const {
    if (width_ > 1) {
      Summary own[kTileColumns];
      for (int64_t row = 0; row < tile.rows; ++row) {
        const int64_t first = tile.first + row * width_;
        for (int64_t c = 0; c < tile.columns; ++c) own[c].Absorb(a_[first + c], b_[first + c]);
      }
      std::copy_n(own, tile.columns, summaries);
    } else if constexpr (kHasSimd) {
      *summaries = {BestSimd().total(a_ + tile.first, tile.rows)};
    } else {
      Summary own;
      for (int64_t i = tile.first; i < tile.first + tile.rows; ++i) own.Absorb(a_[i], b_[i]);
      *summaries = own;
    }
  }

  void Finish(Tile tile, const State* before) const {
    if (width_ > 1) {
      State states[kTileColumns];
      std::copy_n(before, tile.columns, states);
      Advance(tile, states);
    } else if constexpr (kHasSimd) {
      BestSimd().sum_from(*before, a_ + tile.first, tile.rows, result_ + tile.first);
    } else {
      AdvanceColumn(tile.first, tile.rows, *before);
    }
  }

  void Long(int64_t segment) {
    // Integers come out the same however they are cut.
    if (std::is_integral_v<T> && NumThreads() == 1) return Short(segment, segment + 1);
    const int64_t first = segments_.Start(segment) * width_;
    const int64_t rows = Starts(segments_, segment)[1] - 1;
    const int64_t chunk_rows = std::max(kFewestChunkRows, kScanChunkElements / width_);
    const int64_t chunks = std::max<int64_t>(1, PiecesIn(rows, chunk_rows));
    auto start_of = [&](int64_t chunk) { return first + (1 + chunk * chunk_rows) * width_; };

    // Both have a row for each chunk, though the last needs no summary.
    Scratch scratch;
    auto* summaries = allocator_.Take<Summary>(scratch, (chunks - 1) * width_);
    auto* states = allocator_.Take<State>(scratch, chunks * width_);
    if (summaries == nullptr || states == nullptr) return;

    auto for_tiles = [&](int64_t count, absl::FunctionRef<void(Tile, int64_t)> body) {
      const int64_t across = PiecesIn(width_, kTileColumns);
      const double cost = kScanCycles * std::min(rows, chunk_rows) * std::min(width_, kTileColumns);
      ForRanges(count * across, cost, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t chunk = i / across;
          const int64_t column = i % across * kTileColumns;
          body({start_of(chunk) + column, std::min(chunk_rows, rows - chunk * chunk_rows),
                std::min(kTileColumns, width_ - column)},
               chunk * width_ + column);
        }
      });
    };
    for_tiles(chunks - 1, [&](Tile tile, int64_t i) { Summarise(tile, summaries + i); });
    Begin(first, width_, states);
    for (int64_t i = 0; i < (chunks - 1) * width_; ++i) {
      const std::optional<State> after = summaries[i].After(states[i]);
      states[i + width_] =
          after ? *after : AdvanceColumn(start_of(i / width_) + i % width_, chunk_rows, states[i]);
    }
    for_tiles(chunks, [&](Tile tile, int64_t i) { Finish(tile, states + i); });
  }

  const Segments& segments_;
  int64_t width_;
  const T* a_;
  const T* b_;
  T* result_;
  Allocator allocator_;
};

template <template <typename> typename Rule>
absl::Status ScanArithmetic(const RoutineCall& call) {
  if (call.dtype == DType::kFloat32) return Scanner<Rule<float>>(call).Run();
  if (call.dtype == DType::kFloat64) return Scanner<Rule<double>>(call).Run();
  TW_CHECK(SizeOf(call.dtype) == 8);
  return Scanner<Rule<uint64_t>>(call).Run();
}

}  // namespace

absl::Status Scan(const RoutineCall& call) {
  if (call.routine == ops::Routine::kLinearScan) return ScanArithmetic<LinearRule>(call);
  if (call.op == ops::Op::kAdd) return ScanArithmetic<SumRule>(call);
  if (call.op == ops::Op::kMultiply) return ScanArithmetic<ProductRule>(call);
  return VisitDType(call.dtype, [&]<typename Zero>(Zero) -> absl::Status {
    if constexpr (std::is_arithmetic_v<Zero>) {
      using T = std::conditional_t<std::is_same_v<Zero, bool>, uint8_t, Zero>;
      return call.op == ops::Op::kMaximum ? Scanner<ExtremeRule<T, true>>(call).Run()
                                          : Scanner<ExtremeRule<T, false>>(call).Run();
    } else {
      TW_UNREACHABLE();
    }
  });
}

}  // namespace tensorwise::jit::cpu::routines
