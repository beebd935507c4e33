// What all kernels share, and those that take any length.

#include "tensorwise/jit/schedules/kernels.h"

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/tiles.h"

namespace tensorwise::jit {
namespace {

// How far the prefetches may move in a turn over kLanes members (mse/tiny).
constexpr int64_t kGroupBytes = 256;

}  // namespace

KernelWriter::KernelWriter(LoopBuilder& builder, const Launch& launch, const Stage& stage)
    : builder(builder),
      launch(launch),
      nest(builder, launch, stage),
      cursor(nest.cursor()),
      first(builder.Word(kFirstWord)),
      count(builder.Word(kCountWord)) {}

int64_t KernelWriter::Finish() {
  nest.prefetcher().Finish();
  return scratch_bytes_;
}

Memory KernelWriter::ByBatchRow(Memory memory) {
  memory.base = memory.base - Start(first) * SizeOf(memory.dtype);
  return memory;
}

Memory KernelWriter::NewScratch(DType dtype) {
  const Register members = (count + (2 * kLanes - 1)) & -kLanes;  // As ScratchMembers.
  const Register base = builder.Word(kScratchWord) + members * scratch_bytes_;
  scratch_bytes_ += int64_t{kLanes} * SizeOf(dtype);
  return {dtype, base};
}

std::vector<Memory> KernelWriter::NewSlots() {
  std::vector<Memory> slots;
  for (const Action* reduction : reductions())
    slots.push_back(NewScratch(nest.LanesType(*reduction)));
  return slots;
}

void KernelWriter::ForGroups(bool whole, absl::FunctionRef<void(Register)> turn) {
  builder.Loop(builder.Integer(0), count, kLanes, [&](Register group) {
    cursor.SetMember(first + group);
    cursor.SetAcross({{}, kLanes, whole ? Register() : count - group});
    turn(group);
    cursor.SetAcross({});
    nest.prefetcher().Tick(kGroupBytes);
  });
}

Register KernelWriter::Lengths() {
  if (!extent().IsFixed()) {
    nest.prefetcher().ForMembers(DomainWord(launch.IndexOf(extent().domain)), sizeof(int64_t),
                                 cursor.member());
  }
  return builder.Splat(Narrow(cursor.Extent(extent())), kLanes);
}

Register KernelWriter::StoreTotals(const Action& reduction, Register folded) {
  const Register totals = nest.Conclude(reduction, folded);
  cursor.Store(reduction.buffer, {}, totals);
  cursor.Flush();
  return totals;
}

void WriteScalars(KernelWriter& w) { w.nest.RunScalars(w.first, w.first + w.count); }

void WriteBlind(KernelWriter& w) {
  w.cursor.SetMember(w.first);
  w.nest.RunLoop(w.stage().sweep(), w.RowOf(w.first + w.count));
}

void WriteMembers(KernelWriter& w) {
  const Loop& sweep = w.stage().sweep();
  const std::vector<Memory> slots = sweep.lanes > 1 ? w.NewSlots() : std::vector<Memory>();
  w.builder.Loop(w.builder.Integer(0), w.count, 1, [&](Register place) {
    w.cursor.SetMember(w.first + place);
    const std::vector<Register> totals = w.nest.RunLoop(sweep, w.cursor.Extent(w.extent()));
    for (size_t i = 0; i < totals.size(); ++i) {
      if (slots.empty()) {
        w.StoreTotals(*w.reductions()[i], totals[i]);
      } else {
        w.builder.Store(slots[i], place * kLanes, totals[i]);
      }
    }
    w.nest.prefetcher().Tick(1);
  });
}

void WriteMemberTiles(KernelWriter& w) {
  w.cursor.SetMember(w.first);
  WriteTiles(w.builder, w.nest, w.launch, w.stage().sweep(),
             {w.count, [&](Register place) { w.cursor.SetMember(w.first + place); }});
}

void WriteConstants(KernelWriter& w) {
  for (const Stage& stage : w.launch.stages) {
    ForEachBody(stage.body, [&](const Body& body, absl::Span<const Loop* const>) {
      for (const Loop& loop : body.loops) {
        if (loop.panels) WritePanels(w.builder, w.nest, w.launch, loop);
      }
    });
  }
}

void WriteFold(KernelWriter& w) {
  const std::vector<Memory> slots = w.NewSlots();
  const std::vector<const Action*> reductions = w.reductions();
  w.ForGroups(/*whole=*/false, [&](Register group) {
    for (size_t i = 0; i < slots.size(); ++i) {
      auto slot = [&](int k) { return w.builder.Load(slots[i], (group + k) * kLanes, kLanes); };
      w.StoreTotals(*reductions[i], FoldEach(w.builder, reductions[i]->op, slot));
    }
  });
}

}  // namespace tensorwise::jit
