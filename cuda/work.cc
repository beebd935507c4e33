#include "tensorwise/cuda/work.h"

#include <algorithm>
#include <utility>

#include "tensorwise/jit/scratch.h"
#include "tensorwise/nested/axis_cache.h"

namespace tensorwise::cuda {
namespace {

int64_t ChunksOf(int64_t length, const Cut& cut) {
  return length == 0 ? 0 : jit::SaturatingProduct((length - 1) / cut.chunk_length + 1, cut.parts);
}

struct Need {
  int shift = 0;
  int64_t chunks = 1;

  friend bool operator==(const Need&, const Need&) = default;
};

class Sorter {
 public:
  Sorter(const jit::Launch& launch, const Schedule& schedule, const jit::LaunchCall& call)
      : schedule_(schedule), members_(call.members) {
    auto add = [&](const jit::Size& size, int64_t length, int64_t detail) {
      const RaggedAxis* axis = size.IsFixed() ? nullptr : call.domains[launch.IndexOf(size.domain)];
      extents_.push_back({size.factor, axis});
      if (first_axis_ == nullptr) first_axis_ = axis;
      key_.insert(key_.end(),
                  {axis != nullptr ? AxisCache::IdOf(*axis) : 0, static_cast<uint64_t>(size.factor),
                   static_cast<uint64_t>(length), static_cast<uint64_t>(detail)});
    };
    for (const Demand& demand : schedule.demands)
      add(demand.extent, demand.chunk_length, demand.each_shift);
    for (const Cut& cut : schedule.cuts) add(cut.extent, cut.chunk_length, -cut.parts);
    key_.push_back(schedule.by_size ? 1 : 0);
  }

  // Null if nothing depends on the member.
  const RaggedAxis* first_axis() const { return first_axis_; }
  // All that decides the result.
  AxisCache::Key& key() { return key_; }

  Work Blind() const {
    const Extent& rows = extents_.back();
    Work work;
    work.members[ShiftOf(0)] = ChunksOf(
        rows.factor * (rows.axis != nullptr ? rows.axis->total() : members_), schedule_.cuts[0]);
    return work;
  }

  absl::StatusOr<Work> Sort(const Context& context) const {
    Work work;
    if (members_ == 0) return work;
    const Need first = NeedOf(0);
    if (first_axis_ == nullptr) {
      Count(first, members_, work);
      return work;
    }
    bool alike = true;
    for (int64_t member = 0; member < members_; ++member) {
      const Need need = NeedOf(member);
      alike &= need == first;
      Count(need, 1, work);
    }
    if (!alike) TW_RETURN_IF_ERROR(MakeLists(context, work));
    return work;
  }

 private:
  struct Extent {
    int64_t In(int64_t member) const {
      return axis != nullptr ? jit::SaturatingProduct(factor, axis->length(member)) : factor;
    }

    int64_t factor;
    const RaggedAxis* axis;
  };

  int ShiftOf(int64_t member) const {
    int shift = 0;
    const Extent* extent = extents_.data();
    for (const Demand& demand : schedule_.demands)
      shift = std::max(shift, demand.ShiftFor((extent++)->In(member)));
    return shift;
  }

  Need NeedOf(int64_t member) const {
    Need need{ShiftOf(member)};
    const Extent* extent = extents_.data() + schedule_.demands.size();
    for (const Cut& cut : schedule_.cuts) {
      need.chunks = std::max(need.chunks, ChunksOf((extent++)->In(member), cut));
    }
    if (need.chunks > 1 && schedule_.by_size) need.shift = kWarpShift;
    return need;
  }

  static void Count(Need need, int64_t members, Work& work) {
    if (need.chunks == 1) {
      work.members[need.shift] += members;
      return;
    }
    const int64_t chunks = jit::SaturatingProduct(need.chunks, members);
    work.chunks += std::min(chunks, INT64_MAX - work.chunks);
    work.chunk_shift = std::max(work.chunk_shift, need.shift);
    work.chunks_each = need.chunks;
  }

  absl::Status MakeLists(const Context& context, Work& work) const {
    if (members_ > UINT32_MAX) {
      return absl::ResourceExhaustedError(fmt::format(
          "a GPU takes at most {} members of different lengths, not {}", UINT32_MAX, members_));
    }
    auto padded = [](int64_t teams, int shift) {
      return jit::SaturatingProduct(BlocksFor(teams, shift), kBlockThreads >> shift);
    };
    std::array<int64_t, kWarpShift + 1> next = {};
    int64_t whole = 0;
    for (int shift = kWarpShift; shift >= 0; --shift) {
      next[shift] = std::exchange(whole, whole + padded(work.members[shift], shift));
    }
    const int64_t items = padded(work.chunks, work.chunk_shift);
    const int64_t chunk_bytes = jit::SaturatingProduct(items, sizeof(ChunkItem));
    const int64_t member_bytes = whole * int64_t{sizeof(uint32_t)};
    TW_ASSIGN_OR_RETURN(const Buffer chunks, AllocateOn(Device(), chunk_bytes));
    TW_ASSIGN_OR_RETURN(const Buffer members, AllocateOn(Device(), member_bytes));
    std::fill_n(static_cast<ChunkItem*>(chunks.get()), items, ChunkItem{members_, 0, 1});
    std::fill_n(static_cast<uint32_t*>(members.get()), whole, static_cast<uint32_t>(members_));
    auto* item = static_cast<ChunkItem*>(chunks.get());
    for (int64_t member = 0; member < members_; ++member) {
      const Need need = NeedOf(member);
      if (need.chunks == 1) {
        static_cast<uint32_t*>(members.get())[next[need.shift]++] = static_cast<uint32_t>(member);
        continue;
      }
      for (int64_t chunk = 0; chunk < need.chunks; ++chunk) *item++ = {member, chunk, need.chunks};
    }
    if (chunk_bytes > 0) {
      TW_ASSIGN_OR_RETURN(work.chunk_list, context.Publish(chunks.get(), chunk_bytes));
    }
    if (member_bytes > 0) {
      TW_ASSIGN_OR_RETURN(work.member_list, context.Publish(members.get(), member_bytes));
    }
    return absl::OkStatus();
  }

  const Schedule& schedule_;
  const int64_t members_;
  // Those of the demands, and then of the cuts.
  absl::InlinedVector<Extent, 8> extents_;
  const RaggedAxis* first_axis_ = nullptr;
  AxisCache::Key key_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Work>> FindWork(const Context& context,
                                                     const jit::Launch& launch,
                                                     const Schedule& schedule,
                                                     const jit::LaunchCall& call) {
  Sorter sorter(launch, schedule, call);
  if (schedule.blind) return std::make_shared<const Work>(sorter.Blind());
  auto sort = [&]() -> absl::StatusOr<AxisCache::Entry> {
    TW_ASSIGN_OR_RETURN(Work work, sorter.Sort(context));
    return std::make_shared<const Work>(std::move(work));
  };
  sorter.key().push_back(reinterpret_cast<uintptr_t>(&context));
  TW_ASSIGN_OR_RETURN(const AxisCache::Entry work,
                      sorter.first_axis() != nullptr
                          ? AxisCache::Find(*sorter.first_axis(), sorter.key(), sort)
                          : sort());
  return std::static_pointer_cast<const Work>(work);
}

absl::StatusOr<std::shared_ptr<const void>> FindOffsets(const Context& context,
                                                        const RaggedAxis& axis) {
  return AxisCache::Find(axis, {reinterpret_cast<uintptr_t>(&context)},
                         [&]() -> absl::StatusOr<AxisCache::Entry> {
                           return context.Publish(axis.offsets().data(),
                                                  (axis.members() + 1) * int64_t{sizeof(int64_t)});
                         });
}

}  // namespace tensorwise::cuda
