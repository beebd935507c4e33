#include "tensorwise/jit/cpu/cohorts.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "tensorwise/jit/cpu/threads.h"
#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/nested/axis_cache.h"

namespace tensorwise::jit::cpu {
namespace {

constexpr int64_t kFewestMembers = 64;
// Above this mean length, transposing costs more than it saves.
constexpr int64_t kLongestMean = 12;
// A member alone takes about as long as so many turns of a cohort, and one more for so many
// elements.
constexpr int64_t kTurnsOfLoner = 30;
constexpr int64_t kElementsInTurn = 4;

// The lengths of one or more domains, as a field of a member's key.
struct Field {
  const RaggedAxis* axis;
  int64_t longest;
  int shift = 0;
};

class Sorter {
 public:
  explicit Sorter(absl::Span<const Field> fields) : fields_(fields) {}

  CohortBlock Sort(int64_t first) {
    const int64_t count = std::min(kCohortBlock, fields_[0].axis->members() - first);
    MakeKeys(first, count);
    // Each key has a bucket, found by open addressing.
    std::ranges::fill(table_, 0);
    buckets_.assign(1, {});
    for (int64_t m = 0; m < count; ++m) {
      size_t place = keys_[m] * 0x9e3779b97f4a7c15 >> (64 - std::countr_zero(kTableSize));
      while (table_[place] == 0 || buckets_[table_[place]].key != keys_[m]) {
        if (table_[place] != 0) {
          place = (place + 1) % kTableSize;
          continue;
        }
        table_[place] = static_cast<uint16_t>(buckets_.size());
        buckets_.push_back({keys_[m], static_cast<uint16_t>(m)});
      }
      bucket_of_[m] = table_[place];
      ranks_[m] = buckets_[table_[place]].count++;
    }
    int32_t start = 0;
    for (Bucket& bucket : buckets_) bucket.start = std::exchange(start, start + bucket.count);
    for (int64_t m = 0; m < count; ++m) {
      sorted_[buckets_[bucket_of_[m]].start + ranks_[m]] = static_cast<uint16_t>(m);
    }
    CohortBlock block;
    block.rows.reserve((count / kLanes + buckets_.size()) * (1 + fields_.size()));
    for (const Bucket& bucket : buckets_) Deal(bucket, first, block);
    return block;
  }

 private:
  static constexpr size_t kTableSize = 2 * kCohortBlock;
  static constexpr uint64_t kLoner = uint64_t{1} << 63;

  struct Bucket {
    uint64_t key = kLoner;
    uint16_t example = 0;
    uint16_t count = 0;
    int32_t start = 0;
  };

  void MakeKeys(int64_t first, int64_t count) {
    std::fill_n(keys_.begin(), count, 0);
    // Quads are read whole, so the last few elements of an array cannot start one.
    const int64_t last_quad = fields_[0].axis->members() - kQuad - first;
    for (int64_t m = std::max<int64_t>(last_quad + 1, 0); m < count; ++m) keys_[m] = kLoner;
    for (const auto& [axis, longest, shift] : fields_) {
      const int64_t* offsets = axis->offsets().data() + first;
      for (int64_t m = 0; m < count; ++m) {
        const int64_t length = offsets[m + 1] - offsets[m];
        keys_[m] |= static_cast<uint64_t>(length) << shift | ((longest - length) & kLoner);
      }
      for (int64_t m = count - 1; offsets[m] - offsets[0] > UINT16_MAX; --m) keys_[m] |= kLoner;
      for (int64_t m = count - 1; m >= 0 && axis->offsets().back() - offsets[m + 1] < kQuad; --m) {
        if (offsets[m] < offsets[m + 1]) keys_[m] |= kLoner;
      }
    }
  }

  void Deal(const Bucket& bucket, int64_t first, CohortBlock& block) const {
    int64_t longest = 0;
    for (const Field& field : fields_) {
      longest = std::max(longest, field.axis->length(first + bucket.example));
    }
    const uint16_t* const end = sorted_.data() + bucket.start + bucket.count;
    for (const uint16_t* next = sorted_.data() + bucket.start; next < end; next += kLanes) {
      const int64_t count = std::min<int64_t>(kLanes, end - next);
      if (bucket.key >= kLoner || count * (kTurnsOfLoner + longest / kElementsInTurn) < longest) {
        block.loners.insert(block.loners.end(), next, next + count);
        continue;
      }
      CohortRow members;
      members.size = count | (next == end - bucket.count ? kFirstOfItsLengths : 0);
      std::copy_n(next, kLanes, members.lanes.begin());
      std::fill(members.lanes.begin() + count, members.lanes.end(), *next);
      block.rows.push_back(members);
      for (const Field& field : fields_) {
        const int64_t* offsets = field.axis->offsets().data() + first;
        CohortRow& starts = block.rows.emplace_back();
        starts.size = offsets[*next + 1] - offsets[*next];
        for (int k = 0; k < kLanes; ++k) starts.lanes[k] = offsets[members.lanes[k]] - offsets[0];
      }
    }
  }

  const absl::Span<const Field> fields_;
  std::vector<Bucket> buckets_;
  std::array<uint64_t, kCohortBlock> keys_;
  std::array<uint16_t, kTableSize> table_;
  std::array<uint16_t, kCohortBlock> bucket_of_;
  std::array<uint16_t, kCohortBlock> ranks_;
  std::array<uint16_t, kCohortBlock + kLanes> sorted_;
};

}  // namespace

Cohorts FindCohorts(const LaunchCode& code, const LaunchCall& call) {
  if (code.cohorts == nullptr || call.members < kFewestMembers) return {};
  for (const BufferCode& buffer : code.arrays) {
    const int domain = buffer.bytes.domain;
    if (!buffer.per_member || domain < 0) continue;
    if (call.domains[domain]->total() > kLongestMean * call.members) return {};
  }
  Cohorts found{.layout = {0}};
  absl::InlinedVector<Field, 16> fields;
  for (size_t i = 0; i < call.domains.size(); ++i) {
    const RaggedAxis* axis = call.domains[i];
    const int64_t longest = std::min(code.longest_in_cohorts[i], axis->max_length());
    auto same = std::ranges::find_if(
        fields, [&](const Field& field) { return !field.axis->FirstDifference(*axis); });
    if (same == fields.end()) same = fields.insert(same, {axis, longest});
    same->longest = std::min(same->longest, longest);
    found.layout.push_back((1 + (same - fields.begin())) * int64_t{sizeof(CohortRow)});
    // Most would be loners.
    if (axis->total() / call.members > std::max(longest / 4, kLongestMean)) return {};
  }
  int bits = 0;
  AxisCache::Key key;
  for (Field& field : fields) {
    field.shift = std::exchange(bits, bits + std::bit_width<uint64_t>(field.longest));
    key.insert(key.end(), {AxisCache::IdOf(*field.axis), static_cast<uint64_t>(field.longest)});
  }
  if (bits >= 64) return {};
  using Blocks = std::vector<CohortBlock>;
  auto sort = [&]() -> absl::StatusOr<Blocks> {
    Blocks blocks((call.members - 1) / kCohortBlock + 1);
    ParallelFor(std::ssize(blocks), [&](int64_t begin, int64_t end) {
      const auto sorter = std::make_unique<Sorter>(fields);
      for (int64_t i = begin; i < end; ++i) blocks[i] = sorter->Sort(i * kCohortBlock);
    });
    return blocks;
  };
  found.layout[0] = (1 + std::ssize(fields)) * int64_t{sizeof(CohortRow)};
  found.blocks = *AxisCache::FindOfType<Blocks>(*fields[0].axis, std::move(key), sort);
  return found;
}

}  // namespace tensorwise::jit::cpu
