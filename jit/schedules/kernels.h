// Writes each kernel of StageKernels, and what they have in common.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/jit/plan/plan.h"
#include "tensorwise/jit/schedules/schedule.h"
#include "tensorwise/jit/schedules/vector_nest.h"

namespace tensorwise::jit {

// One kernel in the making. Members count from the start of the batch unless a comment says not.
class KernelWriter {
 public:
  KernelWriter(LoopBuilder& builder, const Launch& launch, const Stage& stage);

  // Gives the scratch that the kernel needs for each member.
  int64_t Finish();

  const Stage& stage() const { return nest.stage(); }
  // Of the sweep.
  const Size& extent() const { return launch.terms.ExtentOf(stage().sweep().variable); }
  std::vector<const Action*> reductions() const {
    return ActionsOf(stage().sweep().body, ActionKind::kReduce);
  }
  Register Identity(const Action& reduction) {
    return nest.Identity(reduction.op, nest.LanesType(reduction), kLanes);
  }

  // Where a member starts among the batch's packed rows, and among the block's.
  Register Start(Register member) { return cursor.Start(extent(), member); }
  Register RowOf(Register member) { return Start(member) - Start(first); }
  // `memory`, which holds the block's rows, as it will be indexed by the batch's.
  Memory ByBatchRow(Memory memory);

  // Scratch of kLanes elements for each member: one array, or one for each reduction.
  Memory NewScratch(DType dtype);
  std::vector<Memory> NewSlots();

  // Calls `turn` with the cursor across each kLanes members of the block, the last of them masked
  // unless they are `whole`. It is given their place in the block.
  void ForGroups(bool whole, absl::FunctionRef<void(Register)> turn);
  // With the cursor across members: their lengths as int32, and a reduction's results.
  Register Lengths();
  Register StoreTotals(const Action& reduction, Register folded);

  LoopBuilder& builder;
  const Launch& launch;
  VectorNest nest;
  Cursor& cursor;
  const Register first;
  const Register count;

 private:
  int64_t scratch_bytes_ = 0;
};

inline Register Narrow(Register r) { return Convert(r, DType::kInt32); }
inline Register Widen(Register r) { return Convert(r, DType::kInt64); }

void WriteScalars(KernelWriter& writer);
void WriteBlind(KernelWriter& writer);
void WriteMembers(KernelWriter& writer);
void WriteFold(KernelWriter& writer);
// For a sweep that is a column loop, whose rows are the members.
void WriteMemberTiles(KernelWriter& writer);
// Fills the launch's kConstant buffers.
void WriteConstants(KernelWriter& writer);

void WriteListOfPieces(KernelWriter& writer);
void WritePieces(KernelWriter& writer);

// For each of the launch's domains. Empty if it cannot run in cohorts, or has rows wide enough to
// fill vectors.
std::vector<int64_t> LongestInCohorts(const Launch& launch);
// Gives the bytes of scratch that it needs.
Polynomial WriteCohorts(KernelWriter& writer);

// Lane k is `rows[start(k) + column]`. Four columns come from the same loads, of whole quads, and
// the same shuffles, and the builder makes those once.
Register LoadColumn(LoopBuilder& builder, const Memory& rows,
                    absl::FunctionRef<Register(int)> start, int column);
void WriteListOfRowMembers(KernelWriter& writer);
void WriteFlat(KernelWriter& writer);
void WriteColumns(KernelWriter& writer, absl::Span<const Stage> stages);

}  // namespace tensorwise::jit
