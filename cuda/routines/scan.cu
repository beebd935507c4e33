// kScan, kLinearScan and kCompress. TW_SCAN names one of the kinds below, which each say how a row
// becomes a `Total`, how two totals combine, and what is stored. None needs an identity.
//
// A segment is cut into chunks, counted from its start, and a team takes one column of a chunk. The
// totals of all its chunks but the last are a segment of the next level, which is scanned likewise.
// Each such chunk holds exactly one row whose number in the whole array is a multiple of the
// chunk's length. That multiple numbers its team and its total, so there is no list of work.

template <bool kFloat, typename IfFloat>
struct Choose {
  using Type = u64;
};
template <typename IfFloat>
struct Choose<true, IfFloat> {
  using Type = IfFloat;
};
// Integers are carried unsigned, so that they wrap.
template <typename IfFloat>
using Carried = typename Choose<static_cast<Element>(0.5) != 0, IfFloat>::Type;

// A float with an exponent that cannot overflow. The product of some rows from the middle of a
// segment may be out of range when no running product is, as after a 0.
struct Scaled {
  f64 fraction;
  i64 exponent;
};

TW_INLINE void Assign(u64& factor, u64 value) { factor = value; }
TW_INLINE void Assign(Scaled& factor, f64 value) {
  int exponent = 0;
  factor.fraction = frexp(value, &exponent);
  factor.exponent = exponent;
}

TW_INLINE u64 Times(u64 a, u64 b) { return a * b; }
TW_INLINE Scaled Times(Scaled a, Scaled b) {
  const Scaled product = {a.fraction * b.fraction, a.exponent + b.exponent};
  return fabs(product.fraction) < 0.5 ? Scaled{product.fraction * 2, product.exponent - 1}
                                      : product;
}
TW_INLINE f64 Times(Scaled a, f64 b) {
  return ldexp(a.fraction * b, static_cast<int>(Most(-2200, Least(a.exponent, 2200))));
}

template <typename T>
struct Plain {
  using Total = T;
  TW_INLINE T Load(const Operands& call, i64 at) { return *At<Element>(call.first, at); }
  TW_INLINE void Store(const Operands& call, i64 at, T total) {
    *At<Element>(call.result, at) = static_cast<Element>(total);
  }
};

struct Sum : Plain<Carried<f64>> {
  TW_INLINE Total Combine(Total a, Total b) { return a + b; }
};

struct Minimum : Plain<Element> {
  TW_INLINE Total Combine(Total a, Total b) { return b < a || b != b ? b : a; }
};

struct Maximum : Plain<Element> {
  TW_INLINE Total Combine(Total a, Total b) { return b > a || b != b ? b : a; }
};

struct Product {
  using Total = Carried<Scaled>;
  TW_INLINE Total Load(const Operands& call, i64 at) {
    Total total;
    Assign(total, *At<Element>(call.first, at));
    return total;
  }
  TW_INLINE Total Combine(Total a, Total b) { return Times(a, b); }
  TW_INLINE void Store(const Operands& call, i64 at, Total total) {
    *At<Element>(call.result, at) = static_cast<Element>(Times(total, Carried<f64>{1}));
  }
};

// Follows a `Product` of floats. One that is taken row by row never comes back once it is 0 or
// infinite, so this puts right the rows after the first that is.
struct OutOfRange {
  struct Total {
    bool underflowed, overflowed;
    bool zero_factor, infinite_factor;
  };
  TW_INLINE bool IsInfinite(Element x) { return fabs(f64(x)) > 1.7976931348623157e308; }
  TW_INLINE Total Load(const Operands& call, i64 at) {
    const Element product = *At<Element>(call.result, at);
    const Element factor = *At<Element>(call.first, at);
    return {product == 0, IsInfinite(product), factor == 0, IsInfinite(factor)};
  }
  TW_INLINE Total Combine(Total a, Total b) {
    const Total first = a.underflowed || a.overflowed ? a : b;
    return {first.underflowed, first.overflowed, a.zero_factor || b.zero_factor,
            a.infinite_factor || b.infinite_factor};
  }
  TW_INLINE void Store(const Operands& call, i64 at, Total total) {
    Element& product = *At<Element>(call.result, at);
    if ((!total.underflowed && !total.overflowed) || product != product) return;
    const f64 infinity = Bitcast<f64>(u64{0x7ff} << 52);
    f64 size = total.overflowed || total.infinite_factor ? infinity : 1;
    if (total.underflowed || total.zero_factor) size *= 0;
    product = static_cast<Element>(copysign(size, f64(product)));
  }
};

struct Linear {
  // What some rows do to the `h` before them. The first row's `a` reaches no `b`.
  struct Total {
    Carried<Scaled> a;
    Carried<f64> b;
  };
  TW_INLINE Total Load(const Operands& call, i64 at) {
    return {Product().Load(call, at), static_cast<Carried<f64>>(*At<Element>(call.second, at))};
  }
  TW_INLINE Total Combine(Total early, Total late) {
    return {Times(early.a, late.a), Times(late.a, early.b) + late.b};
  }
  TW_INLINE void Store(const Operands& call, i64 at, Total total) {
    *At<Element>(call.result, at) = static_cast<Element>(total.b);
  }
};

// Counts the values that are kept, which says where each goes.
struct Compress {
  using Total = i64;
  TW_INLINE Total Load(const Operands& call, i64 at) { return *At<u8>(call.second, at) != 0; }
  TW_INLINE Total Combine(Total a, Total b) { return a + b; }
  TW_INLINE void Store(const Operands& call, i64 at, Total kept) {
    if (Load(call, at) != 0) *At<Element>(call.result, kept - 1) = *At<Element>(call.first, at);
  }
};

using Scan = TW_SCAN;
using Total = Scan::Total;
static_assert(sizeof(Total) == TW_TOTAL_BYTES);

TW_INLINE Total TotalOfLane(u32 team, Total total, int lane) {
  u64 words[(sizeof(Total) + 7) / 8] = {};
  memcpy(words, &total, sizeof(total));
  for (u64& word : words) word = __shfl_sync(team, word, lane);
  memcpy(&total, words, sizeof(total));
  return total;
}

constexpr i64 kChunk = i64{1} << kChunkShift;

TW_INLINE Extent ExtentOnLevel(const ScanStep& step, i64 segment) {
  Extent extent = ExtentOf(step.call.from, segment);
  for (i64 level = 0; level < step.level; ++level) {
    extent = {(extent.start + kChunk - 1) / kChunk, (extent.length - 1) / kChunk};
  }
  return extent;
}

// The rest of a segment after the chunk that has the total `index`. Empty if there is no such
// total.
TW_INLINE Extent RowsAfter(const ScanStep& step, i64 index) {
  if (index >= step.totals_rows) return {};
  const i64 segment = SegmentOf(step.call.from, index << kChunkShift * (step.level + 1));
  const Extent extent = ExtentOnLevel(step, segment);
  const i64 before = ((index * kChunk - extent.start) / kChunk + 1) * kChunk;
  return {extent.start + before, Most(extent.length - before, 0)};
}

// Scans a column of the first chunk of `rows`, a row for each thread at a time. It starts from
// `*carried` unless that is null, and gives the last total if the chunk is full. Rows that fit in
// one turn combine in the same order in a team of any size.
template <bool kStores>
TW_INLINE Total ScanChunk(const ScanStep& step, Extent rows, i64 column, const Total* carried) {
  Scan scan;
  const int size = 1 << step.shift;
  const int lane = ThreadIndex() % 32;
  const int rank = lane & (size - 1);
  const u32 team = ~0U >> (32 - size) << (lane - rank);
  const int length = static_cast<int>(Least(rows.length, kChunk));
  Total carry = carried != nullptr ? *carried : Total();
  for (int done = 0; done < length; done += size) {
    const bool inside = done + rank < length;
    const i64 at = (rows.start + done + rank) * step.call.width + column;
    Total total = Total();
    if (inside) total = step.level == 0 ? scan.Load(step.call, at) : *At<Total>(step.rows, at);
    for (int distance = 1; distance < size; distance *= 2) {
      const Total before = TotalOfLane(team, total, rank >= distance ? lane - distance : lane);
      if (rank >= distance) total = scan.Combine(before, total);
    }
    if (done > 0 || carried != nullptr) total = scan.Combine(carry, total);
    if (kStores && inside && step.level == 0) scan.Store(step.call, at, total);
    if (kStores && inside && step.level > 0) *At<Total>(step.rows, at) = total;
    carry = size > 1 ? TotalOfLane(team, total, lane | (size - 1)) : total;
  }
  return carry;
}

// A team for each element of the totals.
extern "C" __global__ void __launch_bounds__(kThreads, 1) total_chunks(const ScanStep step) {
  const i64 team = GridThread() >> step.shift;
  const Extent after = RowsAfter(step, team / step.call.width);
  if (after.length == 0) return;
  const Total total =
      ScanChunk<false>(step, {after.start - kChunk, kChunk}, team % step.call.width, nullptr);
  if (GridThread() == team << step.shift) *At<Total>(step.totals, team) = total;
}

// Those teams again, for the chunk after each total, and then teams for the segments' first chunks.
extern "C" __global__ void __launch_bounds__(kThreads, 1) scan_chunks(const ScanStep step) {
  const i64 team = GridThread() >> step.shift;
  const i64 index = team / step.call.width;
  const i64 segment = index - step.totals_rows;
  if (segment >= step.call.from.count) return;
  const Extent rows = segment < 0 ? RowsAfter(step, index) : ExtentOnLevel(step, segment);
  if (rows.length <= 0) return;
  ScanChunk<true>(step, rows, team % step.call.width,
                  segment < 0 ? At<Total>(step.totals, team) : nullptr);
}
