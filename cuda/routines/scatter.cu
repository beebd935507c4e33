// kScatter: a stable radix sort of the slots by the result's row that they name, and then a sum of
// each row's items, in float64.
//
// A row's items are cut into chunks, counted from its first. The totals of the full ones are its
// items on the next level, and are numbered as a scan's are. The row is the sum of what each level
// leaves over.

struct alignas(8) Item {
  // The row of the result, or one past the last for a slot that is ignored.
  i64 key;
  i64 row;
  Element scale;
};
static_assert(sizeof(Item) == TW_ITEM_BYTES);

// A flat grid over the slots.
extern "C" __global__ void __launch_bounds__(kThreads, 1) make_items(const ScatterStep step) {
  const Operands& call = step.call;
  ForEachItem(call.from, 1, [&](i64 i, i64 segment) {
    const Extent to = ExtentOf(call.to, segment);
    const i64 slot = *At<i64>(call.second, i);
    *At<Item>(step.items, i) = {slot >= 0 && slot < to.length ? to.start + slot : call.to.rows,
                                SegmentOf(step.runs, i),
                                step.scales != 0 ? *At<Element>(step.scales, i) : Element{1}};
  });
}

// A warp goes through its batch in order. It has a counter for each digit, and calls
// `visit(item, counted)` with the value that the counter would have if items came one at a time.
template <typename Visit>
TW_INLINE void CountBatch(const ScatterStep& step, i64 counters, Visit visit) {
  const i64 batch = GridThread() / 32;
  const int lane = ThreadIndex() % 32;
  const i64 end = Least((batch + 1) * kSortedBatch, step.call.from.rows);
  auto load = [&](i64 i) { return i < end ? *At<Item>(step.items, i) : Item{}; };
  Item next = load(batch * kSortedBatch + lane);
  for (i64 i = batch * kSortedBatch + lane; i - lane < end; i += 32) {
    const Item item = next;
    next = load(i + 32);
    const int digit = i < end ? static_cast<int>(item.key >> step.shift & (step.digits - 1)) : -1;
    const u32 alike = __match_any_sync(~0U, digit);
    const int rank = __popcll(alike & ((1U << lane) - 1));
    i64 counted = 0;
    if (digit >= 0 && rank == 0) {
      i64& counter = *At<i64>(counters, digit * step.batches + batch);
      counted = counter;
      counter = counted + __popcll(alike);
    }
    counted = __shfl_sync(~0U, counted, __ffs(alike) - 1);
    if (digit >= 0) visit(item, counted + rank);
    __syncwarp(~0U);
  }
}

// The counts follow a 0, so that their running sums say where each batch puts each digit.
extern "C" __global__ void __launch_bounds__(kThreads, 1) count_digits(const ScatterStep step) {
  const i64 batch = GridThread() / 32;
  if (batch >= step.batches) return;
  if (GridThread() == 0) *At<i64>(step.counts, 0) = 0;
  for (i64 digit = ThreadIndex() % 32; digit < step.digits; digit += 32) {
    *At<i64>(step.counts, 1 + digit * step.batches + batch) = 0;
  }
  __syncwarp(~0U);
  CountBatch(step, step.counts + sizeof(i64), [](const Item&, i64) {});
}

extern "C" __global__ void __launch_bounds__(kThreads, 1) move_items(const ScatterStep step) {
  if (GridThread() / 32 >= step.batches) return;
  CountBatch(step, step.places,
             [&](const Item& item, i64 to) { *At<Item>(step.moved, to) = item; });
}

// A thread for each row of the result, and one more.
extern "C" __global__ void __launch_bounds__(kThreads, 1) find_rows(const ScatterStep step) {
  const i64 row = GridThread();
  if (row > step.call.to.rows) return;
  i64 low = 0;
  for (i64 high = step.call.from.rows; low < high;) {
    const i64 middle = low + (high - low) / 2;
    if (At<Item>(step.items, middle)->key < row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *At<i64>(step.starts, row) = low;
}

// Four neighbouring columns of one row, and where its items lie on one level.
struct RowSum {
  Extent extent;
  i64 column;
  // The totals on the levels below this one, and the items on it. The first level has no totals.
  i64 totals_below;
  i64 size;
  int level = 0;
  f64 sums[4] = {};
};

TW_INLINE RowSum StartSum(const ScatterStep& step, i64 row, i64 column) {
  const i64 start = *At<i64>(step.starts, row);
  return {{start, *At<i64>(step.starts, row + 1) - start}, column, 0, step.call.from.rows};
}

TW_INLINE void Ascend(RowSum& sum) {
  sum.extent = {(sum.extent.start + kSummedChunk - 1) / kSummedChunk,
                sum.extent.length / kSummedChunk};
  if (sum.level++ > 0) sum.totals_below += sum.size;
  sum.size = (sum.size + kSummedChunk - 1) / kSummedChunk;
}

template <typename T>
TW_INLINE void AddQuad(const ScatterStep& step, i64 base, i64 row, T scale, RowSum& sum) {
  const i64 left = step.call.width - sum.column;
  const Quad<T> quad =
      LoadQuad<T>(base, row * step.call.width + sum.column, true, left > 1, left > 2, left > 3);
  sum.sums[0] += quad.a * scale;
  sum.sums[1] += quad.b * scale;
  sum.sums[2] += quad.c * scale;
  sum.sums[3] += quad.d * scale;
}

TW_INLINE void AddItems(const ScatterStep& step, i64 first, int count, RowSum& sum) {
  if (sum.level > 0) {
    for (int i = 0; i < count; ++i)
      AddQuad(step, step.totals, sum.totals_below + first + i, 1.0, sum);
    return;
  }
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const Item& item = *At<Item>(step.items, first + i);
    AddQuad(step, step.call.first, item.row, item.scale, sum);
  }
}

template <typename T>
TW_INLINE void StoreSum(const ScatterStep& step, i64 base, i64 row, const RowSum& sum) {
  const i64 left = step.call.width - sum.column;
  StoreQuad<T>(base, row * step.call.width + sum.column, true, left > 1, left > 2, left > 3,
               {static_cast<T>(sum.sums[0]), static_cast<T>(sum.sums[1]),
                static_cast<T>(sum.sums[2]), static_cast<T>(sum.sums[3])});
}

// A thread for four columns of each total that the chunks of `level` may have.
extern "C" __global__ void __launch_bounds__(kThreads, 1) sum_chunks(const ScatterStep step) {
  const i64 quads = (step.call.width + 3) / 4;
  const i64 total = GridThread() / quads;
  const i64 item = total << kSummedShift * (step.level + 1);
  if (item >= step.call.from.rows) return;
  const i64 row = At<Item>(step.items, item)->key;
  if (row == step.call.to.rows) return;
  RowSum sum = StartSum(step, row, GridThread() % quads * 4);
  while (sum.level < step.level) Ascend(sum);
  RowSum above = sum;
  Ascend(above);
  const i64 chunk = total - above.extent.start;
  if (chunk >= above.extent.length) return;
  AddItems(step, sum.extent.start + chunk * kSummedChunk, kSummedChunk, sum);
  StoreSum<f64>(step, step.totals, above.totals_below + total, sum);
}

// A thread for four columns of each row.
extern "C" __global__ void __launch_bounds__(kThreads, 1) sum_rows(const ScatterStep step) {
  const i64 quads = (step.call.width + 3) / 4;
  const i64 row = GridThread() / quads;
  if (row >= step.call.to.rows) return;
  RowSum sum = StartSum(step, row, GridThread() % quads * 4);
  for (; sum.extent.length > 0; Ascend(sum)) {
    const int rest = static_cast<int>(sum.extent.length % kSummedChunk);
    AddItems(step, sum.extent.start + sum.extent.length - rest, rest, sum);
  }
  StoreSum<Element>(step, step.call.result, row, sum);
}
