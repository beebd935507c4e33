// What all routines share. Before it come the prelude, parameters.h and the type `Element`.

using namespace tensorwise::cuda::routines;

TW_INLINE i64 Least(i64 a, i64 b) { return a < b ? a : b; }
TW_INLINE i64 Most(i64 a, i64 b) { return a < b ? b : a; }

TW_INLINE i64 GridThread() { return i64{BlockIndex()} * kThreads + ThreadIndex(); }

TW_INLINE i64 StartOf(const Division& division, i64 segment) {
  if (division.offsets == 0) return segment * division.length;
  return *At<i64>(division.offsets, segment) - *At<i64>(division.offsets, 0);
}

struct Extent {
  i64 start, length;
};

TW_INLINE Extent ExtentOf(const Division& division, i64 segment) {
  const i64 start = StartOf(division, segment);
  return {start, StartOf(division, segment + 1) - start};
}

// The segment that holds `row`, which is one of those from `low` to `high`.
TW_INLINE i64 SegmentOf(const Division& division, i64 row, i64 low, i64 high) {
  if (division.offsets == 0) return row / division.length;
  while (low < high) {
    const i64 middle = high - (high - low) / 2;
    if (StartOf(division, middle) <= row) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

TW_INLINE i64 SegmentOf(const Division& division, i64 row) {
  return SegmentOf(division, row, 0, division.count - 1);
}

// A flat grid: calls `visit(item, segment)` for this thread's items, of which a row has `width`.
// Only the two ends of a warp's items are sought among all the segments.
template <typename Visit>
TW_INLINE void ForEachItem(const Division& division, i64 width, Visit visit) {
  const i64 begin = GridThread() / 32 * kWarpItems;
  const i64 end = Least(begin + kWarpItems, division.rows * width);
  if (begin >= end) return;
  i64 segment = SegmentOf(division, begin / width);
  const i64 last = SegmentOf(division, (end - 1) / width);
  for (i64 item = begin + ThreadIndex() % 32; item < end; item += 32) {
    segment = SegmentOf(division, item / width, segment, last);
    visit(item, segment);
  }
}
