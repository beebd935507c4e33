// kScatter. The result's rows are taken a *bucket* at a time: as many as stay in the nearest cache
// while they are summed in float64, in the order of their slots. Each is then written once.
//
// A segment of several buckets first sorts its slots into them. A bucket that has many slots is cut
// into *pieces*, whose sums are added in order. All this depends on the segment alone.

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "tensorwise/jit/cpu/routines/routines.h"
#include "tensorwise/jit/cpu/routines/simd.h"
#include "tensorwise/jit/cpu/routines/work.h"

namespace tensorwise::jit::cpu::routines {
namespace {

constexpr int64_t kBucketSums = 4096;
// A piece adds at least this many elements, and is at least this share of its segment.
constexpr int64_t kPieceElements = 16 * kBucketSums;
constexpr int64_t kMostBucketPieces = 128;
// The slots are sorted in this many parts at most.
constexpr int64_t kMostSortedParts = 64;
constexpr int64_t kNarrowestVectorRow = 8;
// Sorted slots read their rows in no order, so this many bytes of them are on their way.
constexpr int64_t kRowBytesAhead = 4096;
constexpr double kSlotCycles = 4;

// What a slot adds. With kScalar, a row is one element.
template <typename T, bool kScalar>
struct Addend {
  const T* row;
  T scale;
  uint32_t place;
};
template <typename T>
struct Addend<T, true> {
  T value;
  uint32_t place;
};

template <typename T, bool kScalar>
class Scatterer {
 public:
  explicit Scatterer(const RoutineCall& call)
      : call_(call),
        width_(call.width),
        shift_(std::bit_width<uint64_t>(std::max<int64_t>(kBucketSums / width_, 1)) - 1),
        bucket_rows_(int64_t{1} << shift_),
        least_piece_(PiecesIn(kPieceElements, std::min(width_, kBucketSums))) {}

  absl::Status Run() {
    auto together = [&](int64_t begin, int64_t end) { AddSegments(begin, end); };
    // Whichever has more rows says best where the work lies.
    const Segments& larger = call_.to.rows() > call_.from.rows() ? call_.to : call_.from;
    ForSegments(larger, slot_cycles(), INT64_MAX, together, [](int64_t) {});
    return allocator_.status();
  }

 private:
  using Item = Addend<T, kScalar>;

  // The slots from `begin` to `end`, of one bucket.
  struct Piece {
    int64_t bucket;
    int64_t begin;
    int64_t end;
    // Null if the bucket has no other piece.
    double* sums;
  };

  double slot_cycles() const { return kSlotCycles + 0.5 * static_cast<double>(width_); }

  int64_t RunOf(int64_t slot) const {
    if (call_.runs.axis == nullptr) return slot / std::max<int64_t>(call_.runs.length, 1);
    const auto offsets = call_.runs.axis->offsets();
    return std::ranges::upper_bound(offsets, offsets[0] + slot) - offsets.begin() - 1;
  }

  // Calls `visit(slot, item)` for the slots that are less than `rows`. `run` is not past `begin`'s,
  // and moves on.
  void ForEachSlot(int64_t begin, int64_t end, int64_t rows, int64_t& run, auto visit) const {
    const auto* slots = static_cast<const int64_t*>(call_.second);
    const auto* scales = static_cast<const T*>(call_.scales);
    const auto* values = static_cast<const T*>(call_.first);
    auto one = [&](int64_t i, int64_t row) {
      const auto slot = static_cast<uint64_t>(slots[i]);
      if (slot >= static_cast<uint64_t>(rows)) return;
      const T scale = scales != nullptr ? scales[i] : 1;
      if constexpr (kScalar) {
        visit(slot, Item{values[row] * scale});
      } else {
        visit(slot, Item{values + row * width_, scale});
      }
    };
    if (call_.runs.axis == nullptr && call_.runs.length == 1) {
      for (int64_t i = begin; i < end; ++i) one(i, i);
      return;
    }
    for (int64_t i = begin; i < end;) {
      while (runs_[run + 1] <= i) ++run;
      for (const int64_t stop = std::min(end, runs_[run + 1]); i < stop; ++i) one(i, run);
    }
  }

  void Add(const Item& item, int64_t place, double* sums) const {
    if constexpr (kScalar) {
      sums[place] += item.value;
    } else if (width_ >= kNarrowestVectorRow) {
      loops_.add(item.row, item.scale, width_, sums + place * width_);
    } else {
      for (int64_t k = 0; k < width_; ++k) sums[place * width_ + k] += item.row[k] * item.scale;
    }
  }

  void AddSorted(const Item* items, int64_t count, double* sums) const {
    const int64_t bytes = std::min<int64_t>(width_ * sizeof(T), kRowBytesAhead);
    const int64_t ahead = kRowBytesAhead / std::max<int64_t>(bytes, 128);
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (!kScalar) {
        const auto* next = reinterpret_cast<const char*>(items[std::min(i + ahead, count - 1)].row);
        for (int64_t line = 0; line < bytes; line += 64) __builtin_prefetch(next + line);
      }
      Add(items[i], items[i].place, sums);
    }
  }

  T* ResultAt(int64_t row) const { return static_cast<T*>(call_.result) + row * width_; }

  // Short segments share a bucket.
  void AddSegments(int64_t begin, int64_t end) {
    Scratch scratch;
    double* sums = allocator_.Take<double>(scratch, bucket_rows_ * width_);
    if (sums == nullptr) return;
    std::fill_n(sums, std::min(bucket_rows_, to_[end] - to_[begin]) * width_, 0);
    int64_t first = to_[begin];
    auto flush = [&](int64_t row) {
      loops_.drain(sums, (row - first) * width_, ResultAt(first));
      first = row;
    };
    int64_t run = RunOf(from_[begin]);
    for (int64_t segment = begin; segment < end; ++segment) {
      const int64_t rows = to_[segment + 1] - to_[segment];
      if (rows > bucket_rows_ || from_[segment + 1] - from_[segment] > least_piece_) {
        flush(to_[segment]);
        AddLongSegment(segment);
        first += rows;
        continue;
      }
      if (to_[segment + 1] - first > bucket_rows_) flush(to_[segment]);
      double* own = sums + (to_[segment] - first) * width_;
      ForEachSlot(from_[segment], from_[segment + 1], rows, run,
                  [&](int64_t slot, const Item& item) { Add(item, slot, own); });
    }
    flush(to_[end]);
  }

  // A stable counting sort. Leaves in `ends` where each bucket's items end. Null if refused.
  const Item* SortIntoBuckets(int64_t segment, int64_t buckets, Scratch& scratch,
                              const int64_t*& ends) {
    const int64_t first = from_[segment];
    const int64_t count = from_[segment + 1] - first;
    const int64_t rows = to_[segment + 1] - to_[segment];
    const int64_t parts = std::clamp<int64_t>(count / (16 * buckets + 4096), 1, kMostSortedParts);
    auto* places = allocator_.Take<int64_t>(scratch, parts * buckets);
    Item* items = allocator_.Take<Item>(scratch, count);
    if (places == nullptr || items == nullptr) return nullptr;
    auto for_each_slot = [&](auto visit) {
      ForRanges(parts, kSlotCycles * count / parts, [&](int64_t begin, int64_t end) {
        for (int64_t part = begin; part < end; ++part) {
          const int64_t start = first + count * part / parts;
          int64_t run = RunOf(start);
          ForEachSlot(start, first + count * (part + 1) / parts, rows, run,
                      [visit, own = places + part * buckets, shift = shift_](
                          uint64_t slot, Item item) { visit(own[slot >> shift], slot, item); });
        }
      });
    };
    std::fill_n(places, parts * buckets, 0);
    for_each_slot([](int64_t& counted, uint64_t, Item) { ++counted; });
    for (int64_t bucket = 0, before = 0; bucket < buckets; ++bucket) {
      for (int64_t part = 0; part < parts; ++part) {
        before += std::exchange(places[part * buckets + bucket], before);
      }
    }
    for_each_slot([items, mask = bucket_rows_ - 1](int64_t& next, uint64_t slot, Item item) {
      item.place = slot & mask;
      items[next++] = item;
    });
    ends = places + (parts - 1) * buckets;
    return items;
  }

  void AddLongSegment(int64_t segment) {
    const int64_t count = from_[segment + 1] - from_[segment];
    const int64_t rows = to_[segment + 1] - to_[segment];
    const int64_t buckets = PiecesIn(rows, bucket_rows_);
    if (buckets == 0) return;
    Scratch scratch;
    const int64_t* ends = &count;
    const Item* items = buckets > 1 ? SortIntoBuckets(segment, buckets, scratch, ends) : nullptr;
    const int64_t longest = std::max(least_piece_, count / kMostBucketPieces);
    auto* pieces = allocator_.Take<Piece>(scratch, buckets + count / longest);
    if (pieces == nullptr || (buckets > 1 && items == nullptr)) return;

    auto size_of = [&](int64_t bucket) {
      return std::min(bucket_rows_, rows - bucket * bucket_rows_) * width_;
    };
    auto write = [&](int64_t bucket, double* sums) {
      loops_.drain(sums, size_of(bucket), ResultAt(to_[segment] + bucket * bucket_rows_));
    };
    int64_t made = 0;
    for (int64_t bucket = 0, next = 0; bucket < buckets; ++bucket) {
      const bool is_cut = ends[bucket] - next > longest;
      do {
        double* sums = is_cut ? allocator_.Take<double>(scratch, size_of(bucket)) : nullptr;
        if (is_cut && sums == nullptr) return;
        const int64_t begin = std::exchange(next, std::min(next + longest, ends[bucket]));
        pieces[made++] = {bucket, begin, next, sums};
      } while (next < ends[bucket]);
    }
    const double cycles = slot_cycles() * count + static_cast<double>(rows * width_);
    ForRanges(made, cycles / made, [&](int64_t begin, int64_t end) {
      Scratch own;
      double* spare = allocator_.Take<double>(own, size_of(0));
      if (spare == nullptr) return;
      std::fill_n(spare, size_of(0), 0);
      for (const Piece& piece : absl::MakeSpan(pieces + begin, end - begin)) {
        double* sums = piece.sums != nullptr ? piece.sums : spare;
        if (sums != spare) std::fill_n(sums, size_of(piece.bucket), 0);
        if (items != nullptr) {
          AddSorted(items + piece.begin, piece.end - piece.begin, sums);
        } else {
          int64_t run = RunOf(from_[segment] + piece.begin);
          ForEachSlot(from_[segment] + piece.begin, from_[segment] + piece.end, rows, run,
                      [&](int64_t slot, const Item& item) { Add(item, slot, sums); });
        }
        if (sums == spare) write(piece.bucket, spare);
      }
    });
    if (!allocator_.status().ok()) return;
    for (const Piece* piece = pieces; piece < pieces + made;) {
      const Piece& first = *piece++;
      if (first.sums == nullptr) continue;
      for (; piece < pieces + made && piece->bucket == first.bucket; ++piece) {
        BestSimd().rows64.add(piece->sums, 1, size_of(first.bucket), first.sums);
      }
      write(first.bucket, first.sums);
    }
  }

  const RoutineCall& call_;
  const int64_t width_;
  const int shift_;
  const int64_t bucket_rows_;
  const int64_t least_piece_;
  const Starts from_{call_.from, 0};
  const Starts to_{call_.to, 0};
  const Starts runs_{call_.runs, 0};
  const RowLoops<T>& loops_ = BestSimd().rows<T>();
  Allocator allocator_;
};

template <typename T>
absl::Status ScatterAs(const RoutineCall& call) {
  return call.width == 1 ? Scatterer<T, true>(call).Run() : Scatterer<T, false>(call).Run();
}

}  // namespace

absl::Status Scatter(const RoutineCall& call) {
  return call.dtype == DType::kFloat32 ? ScatterAs<float>(call) : ScatterAs<double>(call);
}

}  // namespace tensorwise::jit::cpu::routines
