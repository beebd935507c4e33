#include "tensorwise/nested/ragged_axis.h"

#include <algorithm>
#include <array>
#include <vector>

#include "tensorwise/nested/axis_cache.h"
#include "tensorwise/nested/buffer.h"
#include "tensorwise/nested/foreign_offsets.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/rounding.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise {
namespace {

// The summary holds the longest length of each block of this many members.
constexpr int64_t kBlock = 32;

// Stands for the other axis in the memory of `Rebased`.
constexpr uint64_t kRebasedKey = 0;

constexpr size_t kMostCached = 16;

uint64_t NewLengthsId() {
  static std::atomic<uint64_t> next = kRebasedKey + 1;
  return next.fetch_add(1, std::memory_order_relaxed);
}

int64_t LongestByScan(const int64_t* offsets, int64_t begin, int64_t end) {
  int64_t longest = 0;
  for (int64_t m = begin; m < end; ++m) longest = std::max(longest, offsets[m + 1] - offsets[m]);
  return longest;
}

}  // namespace

struct AxisState : RaggedAxis::Data {
  static const AxisState& Of(const RaggedAxis& axis) {
    return static_cast<const AxisState&>(*axis.data_);
  }

  // An axis made from this one. It never refers back, so there are no cycles.
  struct Derived {
    uint64_t key = 0;
    std::shared_ptr<const Data> axis;
  };

  // Writes the offsets, checks them and summarises them in one pass. `length_of(member, offset)`
  // gives a length modulo 2^64; `explain(member)` the error for the first member whose length or
  // end is outside [0, 2^63).
  template <typename LengthOf, typename Explain>
  static absl::StatusOr<RaggedAxis> Build(int64_t members, int64_t first_offset, LengthOf length_of,
                                          Explain explain) {
    const int64_t bytes = (members + 1 + PiecesIn(members, kBlock)) * sizeof(int64_t);
    std::shared_ptr<void> buffer = AllocateBuffer(bytes);
    if (buffer == nullptr) return OutOfMemory(bytes);
    auto* const offsets = static_cast<int64_t*>(buffer.get());
    int64_t* const summary = offsets + members + 1;

    offsets[0] = first_offset;
    uint64_t offset = first_offset;
    uint64_t max_length = 0;
    for (int64_t begin = 0; begin < members; begin += kBlock) {
      const int64_t end = std::min(begin + kBlock, members);
      uint64_t longest = 0;
      uint64_t all_bits = 0;
      for (int64_t member = begin; member < end; ++member) {
        const uint64_t length = length_of(member, offset);
        offset += length;
        offsets[member + 1] = static_cast<int64_t>(offset);
        longest = std::max(longest, length);
        all_bits |= offset;
      }
      if ((longest | all_bits) > INT64_MAX) [[unlikely]] {
        int64_t member = begin;
        while (offsets[member + 1] >= offsets[member]) ++member;
        return explain(member);
      }
      summary[begin / kBlock] = static_cast<int64_t>(longest);
      max_length = std::max(max_length, longest);
    }

    auto state = std::make_shared<AxisState>();
    state->offsets = offsets;
    state->members = members;
    state->max_length = static_cast<int64_t>(max_length);
    state->lengths_id.store(NewLengthsId(), std::memory_order_relaxed);
    state->buffer = std::move(buffer);
    state->summary = summary;
    return RaggedAxis(std::move(state));
  }

  // The axis remembered under `key`, or else the one that `make` gives.
  template <typename Make>
  absl::StatusOr<RaggedAxis> Remembered(uint64_t key, Make make) const {
    std::unique_lock lock(mutex);
    for (const Derived& entry : derived) {
      if (entry.axis != nullptr && entry.key == key) return RaggedAxis(entry.axis);
    }
    lock.unlock();
    TW_ASSIGN_OR_RETURN(RaggedAxis made, make());
    lock.lock();
    std::shift_right(derived.begin(), derived.end(), 1);
    derived[0] = {key, made.data_};
    return made;
  }

  // Holds the offsets and the summary, which ranges share.
  std::shared_ptr<const void> buffer;
  const int64_t* summary = nullptr;
  // Where member 0 stands among the members that the summary covers.
  int64_t first_member = 0;

  mutable Mutex mutex;
  // Newest first.
  mutable std::array<Derived, 4> derived;
  // Of AxisCache, most recently used first.
  mutable std::vector<std::pair<AxisCache::Key, AxisCache::Entry>> cached;
};

absl::StatusOr<RaggedAxis> RaggedAxis::FromOffsets(absl::Span<const int64_t> offsets) {
  if (offsets.empty())
    return Invalid("offsets are empty; they need one entry more than the members");
  const int64_t first = offsets[0];
  if (first < 0) return Invalid("member 0: offset {} is negative", first);
  return AxisState::Build(
      std::ssize(offsets) - 1, first,
      [offsets](int64_t member, uint64_t offset) { return offsets[member + 1] - offset; },
      [offsets](int64_t member) {
        const int64_t end = offsets[member + 1];
        return Invalid("member {}: offsets decrease from {} to {}{}", member, offsets[member], end,
                       end < 0 ? ", which is negative" : "");
      });
}

absl::StatusOr<RaggedAxis> RebasedAxis(ForeignOffsets offsets, int64_t members) {
  // Lengths are taken modulo 2^64, so a fall to a negative end could pass for a rise.
  if (offsets[0] < 0 || offsets[members] < 0) return Invalid("an offset is negative");
  const auto build = [&]<typename T>(T first) {
    return AxisState::Build(
        members, 0,
        [offsets, first](int64_t member, uint64_t offset) {
          return static_cast<uint64_t>(offsets.Load<T>(member + 1)) - first - offset;
        },
        [offsets](int64_t member) {
          return Invalid("member {}: offsets decrease from {} to {}", member, offsets[member],
                         offsets[member + 1]);
        });
  };
  return offsets.width == 4 ? build(offsets.Load<int32_t>(0)) : build(offsets.Load<int64_t>(0));
}

absl::StatusOr<RaggedAxis> RaggedAxis::FromLengths(absl::Span<const int64_t> lengths) {
  return AxisState::Build(
      std::ssize(lengths), 0, [lengths](int64_t member, uint64_t) { return lengths[member]; },
      [lengths](int64_t member) {
        return Invalid("member {}: length {} {}", member, lengths[member],
                       lengths[member] < 0 ? "is negative" : "makes the total overflow int64");
      });
}

int64_t LengthBound(const RaggedAxis& axis, int64_t begin, int64_t end) {
  const AxisState& self = AxisState::Of(axis);
  if (end - begin < kBlock) return LongestByScan(self.offsets, begin, end);
  const int64_t* first = self.summary + (self.first_member + begin) / kBlock;
  const int64_t* last = self.summary + (self.first_member + end - 1) / kBlock;
  return std::min(*std::max_element(first, last + 1), self.max_length);
}

absl::StatusOr<RaggedAxis> RaggedAxis::Range(int64_t begin, int64_t end) const {
  TW_RETURN_IF_ERROR(CheckRange(begin, end, members(), "members"));
  if (end - begin == members()) return *this;
  const AxisState& self = AxisState::Of(*this);
  // The summary is exact for the whole blocks in the middle.
  const int64_t head = std::min(end, begin + (-(self.first_member + begin) & (kBlock - 1)));
  const int64_t tail = end - (end - head) % kBlock;

  auto range = std::make_shared<AxisState>();
  range->offsets = self.offsets + begin;
  range->members = end - begin;
  range->max_length = std::max({LengthBound(*this, begin, head), LengthBound(*this, head, tail),
                                LengthBound(*this, tail, end)});
  range->lengths_id.store(NewLengthsId(), std::memory_order_relaxed);
  range->buffer = self.buffer;
  range->summary = self.summary;
  range->first_member = self.first_member + begin;
  return RaggedAxis(std::move(range));
}

std::optional<int64_t> RaggedAxis::Compare(const RaggedAxis& other) const {
  const int64_t* ours = data_->offsets;
  const int64_t* theirs = other.data_->offsets;
  const int64_t count = std::min(members(), other.members());
  // While the lengths agree, the offsets stay the same distance apart. With no early exit inside a
  // block, its loop is vectorised.
  const int64_t distance = ours[0] - theirs[0];
  for (int64_t begin = 0; begin < count && ours != theirs; begin += kBlock) {
    const int64_t end = std::min(begin + kBlock, count);
    int64_t differences = 0;
    for (int64_t m = begin + 1; m <= end; ++m) differences |= (ours[m] - theirs[m]) ^ distance;
    if (differences == 0) continue;
    int64_t member = begin;
    while (length(member) == other.length(member)) ++member;
    return member;
  }
  if (members() != other.members()) return count;

  // A race can only store another id of these same lengths.
  const uint64_t id = std::min(lengths_id(), other.lengths_id());
  data_->lengths_id.store(id, std::memory_order_relaxed);
  other.data_->lengths_id.store(id, std::memory_order_relaxed);
  return std::nullopt;
}

absl::StatusOr<RaggedAxis> ProductAxis(const RaggedAxis& a, const RaggedAxis& b) {
  if (a.members() != b.members()) {
    return Invalid("one ragged axis has {} members but another has {}", a.members(), b.members());
  }
  return AxisState::Of(a).Remembered(AxisCache::IdOf(b), [&] {
    return AxisState::Build(
        a.members(), 0,
        [&](int64_t member, uint64_t) {
          int64_t product = 0;
          return __builtin_mul_overflow(a.length(member), b.length(member), &product) ? -1
                                                                                      : product;
        },
        [&](int64_t member) {
          return absl::ResourceExhaustedError(
              fmt::format("member {}: with extents {} and {}, the total size overflows int64",
                          member, a.length(member), b.length(member)));
        });
  });
}

absl::StatusOr<RaggedAxis> RaggedAxis::Rebased() const {
  if (data_->offsets[0] == 0) return *this;
  return AxisState::Of(*this).Remembered(kRebasedKey, [&] {
    absl::StatusOr<RaggedAxis> rebased = AxisState::Build(
        members(), 0, [&](int64_t member, uint64_t) { return length(member); },
        [](int64_t) -> absl::Status { TW_UNREACHABLE(); });
    if (rebased.ok()) rebased->data_->lengths_id.store(lengths_id(), std::memory_order_relaxed);
    return rebased;
  });
}

absl::StatusOr<AxisCache::Entry> AxisCache::Find(const RaggedAxis& axis, const Key& key,
                                                 absl::FunctionRef<absl::StatusOr<Entry>()> make) {
  auto& cached = AxisState::Of(axis).cached;
  std::unique_lock lock(AxisState::Of(axis).mutex);
  if (const auto found = std::ranges::find(cached, key, &std::pair<Key, Entry>::first);
      found != cached.end()) {
    std::rotate(cached.begin(), found, found + 1);
    return cached.front().second;
  }
  lock.unlock();
  TW_ASSIGN_OR_RETURN(Entry made, make());
  lock.lock();
  // Freeing it may wait for a device, so it is dropped after the lock.
  Entry evicted;
  if (cached.size() == kMostCached) {
    evicted = std::move(cached.back().second);
    cached.pop_back();
  }
  cached.emplace(cached.begin(), key, made);
  lock.unlock();
  return made;
}

}  // namespace tensorwise
