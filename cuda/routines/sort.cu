// kSort, kArgsort and kTop: a stable merge sort. TW_PLACES is 1 for kArgsort, and TW_DESCENDING for
// kTop.
//
// Runs are counted from a segment's start, and each keeps only as many items as the result's
// segment has. A segment goes to the result as soon as it is one run, and later steps leave it
// alone.

struct Item {
  Element key;
#if TW_PLACES
  i64 place;
#endif
};
static_assert(sizeof(Item) == TW_ITEM_BYTES);

// Whether a key goes before one that stood earlier in the segment. Descending is the exact reverse,
// which shows in the signs of zeros.
TW_INLINE bool Overtakes(Element later, Element earlier) {
  const bool less = later < earlier || (later == later && earlier != earlier);
  return TW_DESCENDING ? !less : less;
}

#if TW_PLACES
TW_INLINE Item MakeItem(Element key, i64 place) { return {key, place}; }
TW_INLINE void Finish(i64 result, i64 at, Item item) { *At<i64>(result, at) = item.place; }
#else
TW_INLINE Item MakeItem(Element key, i64) { return {key}; }
TW_INLINE void Finish(i64 result, i64 at, Item item) { *At<Element>(result, at) = item.key; }
#endif

// A flat grid, in which each element counts those of its run that come before it.
extern "C" __global__ void __launch_bounds__(kThreads, 1) make_runs(const SortStep step) {
  const Operands& call = step.call;
  ForEachItem(call.from, 1, [&](i64 row, i64 segment) {
    const Extent from = ExtentOf(call.from, segment);
    const Extent to = ExtentOf(call.to, segment);
    const int own = static_cast<int>((row - from.start) % kFirstRun);
    const int length = static_cast<int>(Least(from.start + from.length - (row - own), kFirstRun));
    const Element* run = At<Element>(call.first, row - own);
    const Element key = run[own];
    int rank = 0;
    for (int i = 0; i < length; ++i) {
      rank += i < own ? !Overtakes(key, run[i]) : i > own && Overtakes(run[i], key);
    }
    if (rank >= to.length) return;
    const Item item = MakeItem(key, row - from.start);
    if (from.length <= kFirstRun) {
      Finish(call.result, to.start + rank, item);
    } else {
      *At<Item>(step.merged, row - own + rank) = item;
    }
  });
}

// How many of the first `count` items of the merge of `a` and `b` come from `a`.
TW_INLINE i64 ShareOfFirst(const Item* a, i64 a_length, const Item* b, i64 b_length, i64 count) {
  i64 low = Most(count - b_length, 0);
  i64 high = Least(count, a_length);
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    if (Overtakes(b[count - 1 - middle].key, a[middle].key)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// Some threads for each row whose number is a multiple of `run`, of which every full run holds one.
// They see to the run after theirs: they merge it with theirs, or copy it if it has no partner.
extern "C" __global__ void __launch_bounds__(kThreads, 1) merge_runs(const SortStep step) {
  const Operands& call = step.call;
  const i64 row = GridThread() / step.threads_each * step.run;
  if (row >= call.from.rows) return;
  const i64 segment = SegmentOf(call.from, row);
  const Extent from = ExtentOf(call.from, segment);
  const Extent to = ExtentOf(call.to, segment);
  const i64 next = (row - from.start) / step.run + 1;
  const i64 left = from.length - next * step.run;
  if (left <= 0 || (next % 2 == 0 && left > step.run)) return;

  const i64 pair = next / 2 * 2 * step.run;
  const i64 most = Least(step.run, to.length);
  const i64 a_length = Least(from.length - pair, most);
  const i64 b_length = next % 2 == 0 ? 0 : Least(left, most);
  const i64 begin = GridThread() % step.threads_each * kMergedEach;
  const i64 end = Least(begin + kMergedEach, Least(a_length + b_length, to.length));
  if (begin >= end) return;

  const Item* a = At<Item>(step.runs, from.start + pair);
  const Item* b = a + step.run;
  i64 i = ShareOfFirst(a, a_length, b, b_length, begin);
  i64 j = begin - i;
  for (i64 rank = begin; rank < end; ++rank) {
    const bool from_b = i == a_length || (j < b_length && Overtakes(b[j].key, a[i].key));
    const Item item = from_b ? b[j++] : a[i++];
    if (from.length <= 2 * step.run) {
      Finish(call.result, to.start + rank, item);
    } else {
      *At<Item>(step.merged, from.start + pair + rank) = item;
    }
  }
}
