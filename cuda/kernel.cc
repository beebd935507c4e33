#include "tensorwise/cuda/kernel.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "tensorwise/cuda/combine.h"
#include "tensorwise/cuda/emitter.h"
#include "tensorwise/cuda/team_nest.h"

namespace tensorwise::cuda {
namespace {

using jit::BufferId;
using jit::Storage;

// What every part of a kernel refers to.
struct KernelParts {
  Register Word(int grid_word) const { return builder.Word(WordOf(launch, grid_word)); }
  Register Flag(bool value) const { return builder.Constant({DType::kBool, value ? 1U : 0U}); }

  Register SlotSize(BufferId id) const {
    const jit::Buffer& buffer = launch.buffers[id];
    return buffer.storage == Storage::kBlock ? builder.Integer(buffer.size.factor)
                                             : builder.Word(SlotSizeWord(launch, id));
  }
  Register Slot(BufferId id, Register index) const {
    return builder.Word(SlotsWord(launch, id)) +
           index * SlotSize(id) * SizeOf(launch.buffers[id].dtype);
  }

  LoopBuilder& builder;
  const jit::Plan& plan;
  const jit::Launch& launch;
  const Schedule& schedule;
};

// A team's work: a member, or one of its chunks.
struct Item {
  Register split;
  // In the list of chunks or of members.
  Register place;
  Register member;
  Register chunk;
  Register chunks;
};

class ItemWriter : KernelParts {
 public:
  ItemWriter(const KernelParts& parts, const Team& team, const Item& item)
      : KernelParts(parts),
        team_(team),
        item_(item),
        nest_(team, launch, schedule),
        cursor_(nest_.cursor()) {}

  // `thread` is this one's number in a bounded grid.
  void Write(Register thread) {
    cursor_.SetMember(item_.member);
    for (BufferId id : launch.buffers.ids()) {
      const jit::Buffer& buffer = launch.buffers[id];
      if (buffer.storage == Storage::kLoop || buffer.storage == Storage::kPartial) {
        const Register owner = buffer.scattered ? thread : thread - team_.rank;
        const Register share = owner >> Narrow(Word(kShareShiftWord));
        cursor_.Redirect(id, Slot(id, Widen(buffer.lanes > 1 ? thread : share)));
      } else if (buffer.array && plan.arrays[buffer.array].number) {
        const Register bits = builder.Word(BufferWord(launch, id));
        cursor_.Hold(id, buffer.dtype == DType::kBool ? bits != 0 : Bitcast(bits, buffer.dtype));
      }
    }
    WriteRoundsFrom(0);
  }

 private:
  void SetStage(const jit::Stage& stage) {
    nest_.SetStage(stage);
    cursor_.OrderAll([&](BufferId id) { return schedule.reread.contains(id); });
  }

  // Each chunk's team computes the member's scalars for itself, from the totals of earlier rounds.
  void WriteRoundsFrom(size_t index) {
    if (index == schedule.rounds.size()) {
      if (schedule.last == nullptr) return;
      SetStage(*schedule.last);
      nest_.RunBody(schedule.last->body);
      return;
    }
    const Round& round = schedule.rounds[index];
    const bool is_last = index + 1 == schedule.rounds.size();
    for (const jit::Stage& stage : round.stages) {
      SetStage(stage);
      if (!stage.IsSweep()) nest_.RunBody(stage.body);
    }
    for (BufferId id : round.combined) {
      if (schedule.held.contains(id))
        totals_[id] = builder.Local(builder.Constant({launch.buffers[id].dtype}));
    }
    const Register goes_on = builder.Local(is_last ? item_.chunk == 0 : Flag(true));
    builder.If(Select(item_.split, Word(kRoundWord) == index, Flag(true)), [&] {
      WriteSweeps(round);
      builder.If(item_.split, [&] {
        const Register next = round.combined.empty() ? item_.chunk == 0 : CombineChunks(round);
        builder.Write(goes_on, is_last && !schedule.last_waits ? next : Flag(false));
      });
    });
    builder.If(builder.Read(goes_on), [&] {
      HoldTotals(round);
      WriteRoundsFrom(index + 1);
    });
  }

  // Where the member's own elements of a buffer start.
  Register AddressInMember(BufferId id) {
    const jit::Buffer& buffer = launch.buffers[id];
    return builder.Word(BufferWord(launch, id)) +
           cursor_.Start(buffer.size, item_.member) * SizeOf(buffer.dtype);
  }

  void WriteSweeps(const Round& round) {
    for (const jit::Stage& stage : round.stages) {
      if (!stage.IsSweep()) continue;
      SetStage(stage);
      for (BufferId id : stage.combined) {
        if (schedule.held.contains(id)) continue;
        const Register moved = Select(item_.split, Slot(id, item_.place) - AddressInMember(id), 0);
        cursor_.Redirect(id, builder.Word(BufferWord(launch, id)) + moved);
      }
      const int64_t length = schedule.blind ? schedule.cuts[0].chunk_length : ChunkLengthOf(stage);
      const Register extent = schedule.blind
                                  ? cursor_.Start(stage.extent, Word(kBlindMembersWord)) -
                                        cursor_.Start(stage.extent, item_.member)
                                  : cursor_.Extent(stage.extent);
      Register chunk = item_.chunk;
      Register part;
      if (const int64_t parts = PartsOf(launch, stage); parts > 1) {
        chunk = item_.chunk / builder.Integer(parts);
        part = item_.chunk - chunk * parts;
      }
      const Register begin = chunk * length;
      const std::vector<Register> totals =
          nest_.RunSweep(begin, AtMost(extent, begin + length), part);
      const std::vector<const jit::Action*> reductions =
          ActionsOf(stage.sweep().body, jit::ActionKind::kReduce);
      for (size_t i = 0; i < totals.size(); ++i)
        builder.Write(totals_.at(reductions[i]->buffer), totals[i]);
      for (BufferId id : stage.combined) cursor_.Redirect(id, {});
    }
  }

  // Gives whether this team made the member's totals. A scalar's is left in the first slot.
  Register CombineChunks(const Round& round) {
    const Register first = item_.place - item_.chunk;
    std::vector<Partials> all;
    for (BufferId id : round.combined) {
      const jit::Buffer& buffer = launch.buffers[id];
      const bool held = schedule.held.contains(id);
      all.push_back({buffer.combine, buffer.dtype, Slot(id, first), SlotSize(id),
                     held ? Slot(id, first) : AddressInMember(id)});
      if (!held) continue;
      builder.If(team_.rank == 0, [&] {
        builder.Store({buffer.dtype, Slot(id, item_.place)}, builder.Integer(0),
                      builder.Read(totals_.at(id)));
      });
    }
    return CombinePartials(team_, item_.chunk, item_.chunks,
                           Word(kChunkTicketsWord) + first * sizeof(uint32_t), all);
  }

  void HoldTotals(const Round& round) {
    for (BufferId id : round.combined) {
      if (!schedule.held.contains(id)) continue;
      builder.If(item_.split, [&] {
        const jit::Memory slot{launch.buffers[id].dtype, Slot(id, item_.place - item_.chunk),
                               builder.Fence()};
        builder.Write(totals_.at(id), builder.Load(slot, builder.Integer(0)));
      });
      cursor_.Hold(id, builder.Read(totals_.at(id)));
    }
  }

  const Team& team_;
  const Item& item_;
  TeamNest nest_;
  jit::Cursor& cursor_;
  // A local for each held buffer that a sweep reduces into.
  absl::flat_hash_map<BufferId, Register> totals_;
};

class GridWriter : KernelParts {
 public:
  explicit GridWriter(const KernelParts& parts)
      : KernelParts(parts),
        block_(builder.Call("BlockIndex", DType::kUInt32, {})),
        thread_(builder.Call("ThreadIndex", DType::kUInt32, {})),
        in_grid_(block_ * kBlockThreads + thread_) {}

  void Write() {
    if (!schedule.bounded) return WriteBlock(block_);
    const Team sharers(builder, thread_, Narrow(Word(kShareShiftWord)));
    const Register share = Widen(in_grid_ >> sharers.shift);
    std::vector<Partials> all;
    for (BufferId id : launch.buffers.ids()) {
      const jit::Buffer& buffer = launch.buffers[id];
      if (buffer.storage != Storage::kPartial) continue;
      all.push_back({buffer.combine, buffer.dtype, Slot(id, builder.Integer(0)), SlotSize(id),
                     builder.Word(BufferWord(launch, id))});
      builder.If(Word(kRoundWord) == 0, [&] {
        sharers.Deal(builder.Integer(0), SlotSize(id), [&](Register element) {
          builder.Store({buffer.dtype, Slot(id, share)}, element,
                        builder.Constant(ops::Identity(buffer.combine, buffer.dtype)));
        });
      });
    }
    // From turn to turn, a share may pass between threads of the warp.
    const Team warp(builder, thread_, Like(thread_, kWarpShift));
    warp.Barrier();
    builder.Loop(block_, Narrow(Word(kBlocksWord)), Narrow(Word(kGridBlocksWord)),
                 [&](Register block) {
                   WriteBlock(block);
                   warp.Barrier();
                 });
    if (all.empty()) return;
    builder.If(Word(kIsLastRoundWord) != 0, [&] {
      const Register shares = (Word(kGridBlocksWord) * kBlockThreads) >> Word(kShareShiftWord);
      CombinePartials(sharers, share, shares, Word(kShareTicketsWord), all);
    });
  }

 private:
  // For the block of that number among the work's.
  void WriteBlock(Register block) {
    int least = 0;
    bool ragged = false;
    for (const Demand& demand : schedule.demands) {
      ragged |= !demand.extent.IsFixed();
      if (demand.extent.IsFixed()) least = std::max(least, demand.ShiftFor(demand.extent.factor));
    }
    const Register split = schedule.cuts.empty() || schedule.blind
                               ? Flag(false)
                               : block < Narrow(Word(kChunkBlocksWord));
    if (!schedule.by_size) return WriteTeams(block, split, least, ragged ? kWarpShift : least);
    Register rest = Flag(true);
    auto write = [&](int smallest, int largest) {
      if (smallest > largest) return;
      const Register reached = Reaches(block, largest);
      builder.If(rest & reached, [&] { WriteTeams(block, Flag(false), smallest, largest); });
      rest = reached ^ 1;
    };
    write(least, 0);
    write(std::max(least, 1), kWarpShift - 1);
    builder.If(rest, [&] { WriteTeams(block, split, kWarpShift, kWarpShift); });
  }

  // Whether a block's teams have that shift or a smaller one.
  Register Reaches(Register block, int shift) const {
    return Narrow(Word(kFirstBlockWords + shift)) <= block;
  }

  // For a block whose teams, unless it is `split`, have a shift within those bounds.
  void WriteTeams(Register block, Register split, int smallest, int largest) {
    Register shift = Like(block, largest);
    Register to_place = Word(kPlaceWords + largest);
    for (int smaller = largest - 1; smaller >= smallest; --smaller) {
      shift = Select(Reaches(block, smaller), smaller, shift);
      to_place = Select(Reaches(block, smaller), Word(kPlaceWords + smaller), to_place);
    }
    if (smallest < largest) shift = Select(split, Narrow(Word(kChunkShiftWord)), shift);
    const Register first = Widen(block) * Widen(Like(block, kBlockThreads) >> shift);
    Item item{split, first + Select(split, 0, to_place) + Widen(thread_ >> shift)};
    FindMember(item);
    const Register works = (schedule.blind ? item.chunk : item.member) < Word(kMemberLimitWord);
    // These teams all take the same steps, and one mask for a warp makes its shuffles cheaper.
    const bool in_step = schedule.by_size && largest > 0 && largest < kWarpShift;
    const Register working = in_step ? builder.Call("Vote", DType::kUInt32, {works}) : Register();
    builder.If(works, [&] {
      Team team(builder, thread_, shift, largest < kWarpShift);
      if (in_step) team.mask = working;
      ItemWriter(*this, team, item).Write(in_grid_);
    });
  }

  void FindMember(Item& item) {
    if (schedule.blind) {
      item.member = builder.Integer(0);
      item.chunk = item.place;
      return;
    }
    const Register member = builder.Local(item.place);
    const Register chunk = builder.Local(builder.Integer(0));
    const Register chunks = builder.Local(builder.Integer(1));
    builder.If(item.split, [&] {
      const Register list = Word(kChunkListWord);
      builder.If(list == 0, [&] {
        builder.Write(member, item.place / Word(kChunksEachWord));
        builder.Write(chunk, item.place - builder.Read(member) * Word(kChunksEachWord));
        builder.Write(chunks, Word(kChunksEachWord));
      });
      builder.If(list != 0, [&] {
        const Register entry = list + item.place * sizeof(ChunkItem);
        for (const auto& [local, offset] : {std::pair(member, offsetof(ChunkItem, member)),
                                            {chunk, offsetof(ChunkItem, chunk)},
                                            {chunks, offsetof(ChunkItem, chunks)}}) {
          builder.Write(local, builder.Load({DType::kInt64, entry + offset}, builder.Integer(0)));
        }
      });
    });
    builder.If((item.split ^ 1) & (Word(kMemberListWord) != 0), [&] {
      builder.Write(member,
                    Widen(builder.Load({DType::kUInt32, Word(kMemberListWord)}, item.place)));
    });
    item.member = builder.Read(member);
    item.chunk = builder.IntegerOf(item.split) == 0 ? builder.Integer(0) : builder.Read(chunk);
    item.chunks = builder.Read(chunks);
  }

  const Register block_;
  const Register thread_;
  const Register in_grid_;
};

}  // namespace

jit::Kernel WriteKernel(const std::string& name, const jit::Plan& plan, const jit::Launch& launch,
                        const Schedule& schedule, int64_t& instructions) {
  LoopBuilder builder(name, kFeatures, instructions);
  GridWriter({builder, plan, launch, schedule}).Write();
  return std::move(builder).Finish();
}

}  // namespace tensorwise::cuda
