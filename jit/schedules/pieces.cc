// The schedule for short members: one loop over all their vectors.

#include <algorithm>
#include <bit>
#include <cstddef>

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/kernels.h"
#include "tensorwise/jit/schedules/schedule.h"

namespace tensorwise::jit {
namespace {

// A piece as one int32, in which each field can be added to.
static_assert(sizeof(Piece) == sizeof(int32_t) && offsetof(Piece, row) == 0);
constexpr int64_t kRemaining = int64_t{1} << (8 * offsetof(Piece, remaining));
constexpr int64_t kMember = int64_t{1} << (8 * offsetof(Piece, member));
constexpr int64_t kNextPiece = kLanes - kLanes * kRemaining;

Register RunningSums(LoopBuilder& builder, Register r) {
  const Register zeros = builder.Splat(builder.Constant({r.dtype}), kLanes);
  for (int distance = 1; distance < kLanes; distance *= 2) {
    r = r + builder.Shuffle(zeros, r, kLanes, [&](int lane) { return kLanes + lane - distance; });
  }
  return r;
}

// Whether a piece may write past its member, into rows that later pieces will write again. That
// beats a masked store wherever masks are not free (standardize/short).
bool MayOverrun(KernelWriter& w) {
  const std::vector<Action>& actions = w.stage().sweep().body.actions;
  auto stays_in_row = [&](const Action& action) {
    return action.kind == ActionKind::kReduce ||
           (action.kind == ActionKind::kStore && w.launch.buffers[action.buffer].per_member &&
            IsInRow(w.launch, w.stage().sweep(), action.buffer, action.address) &&
            action.address[0].second.IsFixed());
  };
  bool may = !w.builder.features().masking && std::ranges::all_of(actions, stays_in_row);
  w.launch.terms.Walk(w.stage().sweep().body.Operands(), [&](TermId id) {
    const BufferId read = w.launch.terms[id].buffer;
    return may &= !read || !std::ranges::count(actions, read, &Action::buffer);
  });
  return may;
}

}  // namespace

// Each member writes a whole vector of entries, and the next overwrites the excess.
void WriteListOfPieces(KernelWriter& w) {
  constexpr int kHalf = kLanes / 2;
  LoopBuilder& builder = w.builder;
  const Register end = builder.Local(builder.Word(kListWord));
  Memory notes = w.NewScratch(DType::kInt32);
  w.ForGroups(/*whole=*/false, [&](Register group) {
    const Register lengths = w.Lengths();
    const Register starts = w.cursor.Start(w.extent(), w.first + group, kLanes, w.cursor.Mask());
    const Register rows = Narrow(starts) - Narrow(w.Start(w.first));
    const Register members = Narrow(group) + builder.Iota(DType::kInt32, kLanes);
    const Register counts = (lengths + (kLanes - 1)) >> std::countr_zero(unsigned{kLanes});
    const Register ends = RunningSums(builder, counts);
    // For each member, its first piece and where that goes.
    builder.Store(notes, builder.Integer(0), rows + lengths * kRemaining + members * kMember);
    builder.Store(notes, builder.Integer(kLanes), ends - counts);

    const Memory list{DType::kInt32, builder.Read(end)};
    auto write = [&](int from) {
      notes.after = builder.Fence();
      const Register steps = (builder.Iota(DType::kInt32, kHalf) + from) * kNextPiece;
      for (int k = 0; k < kLanes; ++k) {
        const Register place = Widen(builder.Load(notes, builder.Integer(kLanes + k)));
        builder.Store(list, place + from, builder.Load(notes, builder.Integer(k)) + steps);
      }
    };
    // The second halves go first, since they reach further into the next member's entries.
    builder.If(builder.Any(kHalf < counts), [&] { write(kHalf); });
    write(0);
    const Register total = builder.Shuffle(ends, ends, 1, [](int) { return kLanes - 1; });
    builder.Write(end, list.base + Widen(total) * sizeof(Piece));
  });
  // An empty piece follows the last, for a loop that takes two at a time.
  builder.Store({DType::kInt32, builder.Read(end)}, builder.Integer(0),
                builder.Constant({DType::kInt32}));
  builder.Store({DType::kInt64, builder.Frame()}, builder.Integer(kListEndWord), builder.Read(end));
}

void WritePieces(KernelWriter& w) {
  LoopBuilder& builder = w.builder;
  std::vector<Memory> slots = w.NewSlots();
  const std::vector<const Action*> reductions = w.reductions();
  builder.Loop(builder.Integer(0), w.count, kQuad, [&](Register quad) {
    for (size_t i = 0; i < slots.size(); ++i) {
      for (int k = 0; k < kQuad; ++k) {
        builder.Store(slots[i], (quad + k) * kLanes, w.Identity(*reductions[i]));
      }
    }
  });
  const bool overruns = MayOverrun(w);
  auto turn = [&](Register piece) {
    auto field = [&](DType dtype, size_t offset) {
      return builder.Load({dtype, piece + offset}, builder.Integer(0));
    };
    const Register place = Widen(field(DType::kUInt8, offsetof(Piece, member)));
    const Register row = Widen(field(DType::kUInt16, offsetof(Piece, row)));
    const Register active = field(DType::kUInt8, offsetof(Piece, remaining));
    w.cursor.SetMember(w.first + place);
    if (overruns) w.cursor.AllowOverrun(row < w.RowOf(w.first + w.count) - (kLanes - 1));
    const std::vector<Register> values =
        w.nest.RunTurn(w.stage().sweep(), row - w.RowOf(w.first + place), active, kLanes);
    for (size_t i = 0; i < slots.size(); ++i) {
      slots[i].after = builder.Fence();
      const Register before = builder.Load(slots[i], place * kLanes, kLanes);
      builder.Store(slots[i], place * kLanes,
                    w.nest.Accumulate(reductions[i]->op, before, values[i], active));
    }
  };
  const int64_t step = int64_t{sizeof(Piece)} * w.nest.CopiesOf(w.stage().sweep());
  builder.Loop(builder.Word(kListWord), builder.Word(kListEndWord), step, [&](Register piece) {
    for (int64_t offset = 0; offset < step; offset += sizeof(Piece)) turn(piece + offset);
    w.nest.prefetcher().Tick(w.nest.BytesOfTurn(w.stage().sweep()));
  });
}

}  // namespace tensorwise::jit
