// Writes a plan's loop nests as instructions: the one lowering that every schedule of every device
// uses. A device says only how a loop's turns are dealt out, and what a failed check does.
//
// A float sum takes kRunLength turns at a time, each run from 0, which bounds its error and lets
// the processor overlap one run with the next.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/jit/loop/cursor.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// The actions of `body` of that kind, in order.
std::vector<const Action*> ActionsOf(const Body& body, ActionKind kind);

// Given the index in lane 0, and how many lanes are in use, or none if all are.
using Turn = absl::FunctionRef<void(Register index, Register active)>;

// Rows that go through their inner loops together; see plan/tiling.h.
struct RowBlock {
  // At least 1.
  Register count;
  // Moves the cursor to one of them, counted from 0.
  absl::FunctionRef<void(Register)> go_to;
};

class NestEmitter {
 public:
  NestEmitter(LoopBuilder& builder, const Launch& launch, const Stage& stage)
      : builder_(builder), launch_(launch), stage_(&stage), cursor_(builder, launch) {}
  NestEmitter(const NestEmitter&) = delete;
  virtual ~NestEmitter() = default;

  const Stage& stage() const { return *stage_; }
  void SetStage(const Stage& stage) { stage_ = &stage; }
  Cursor& cursor() { return cursor_; }

  // From now on, `term` is `value`. None undoes it.
  void Substitute(TermId term, Register value) { substitutes_[term] = value; }
  // From now on, the sweep's variable counts packed rows, and this is the place in the member.
  void SetPlaceInMember(Register place) { place_in_member_ = place; }

  Register Evaluate(TermId term);
  // For when the cursor has moved.
  Register EvaluateAfresh(TermId term);

  // These give what they add to each reduction. The second runs where the cursor stands.
  std::vector<Register> RunTurn(const Loop& loop, Register index, Register active, int lanes);
  std::vector<Register> RunBody(const Body& body);

  // The dtype of a reduction's lanes, and its value once they are folded.
  DType LanesType(const Action& action) const;
  Register Conclude(const Action& action, Register folded);

  // `total` combined with `value`, in the first `active` lanes.
  Register Accumulate(Op op, Register total, Register value, Register active);
  Register Identity(Op op, DType dtype, int lanes);

 protected:
  // Runs a loop inside a body. Gives the total of each of its reductions.
  virtual std::vector<Register> RunInnerLoop(const Loop& loop) = 0;
  // Calls `turn` for each `loop.lanes` of [begin, end), in order.
  virtual void ForTurns(const Loop& loop, Register begin, Register end, Turn turn) = 0;
  // Where the chunk starts along the chunked loop.
  virtual Register ChunkBegin() = 0;
  // Runs when `failed` holds in some lane.
  virtual void Fail(TermId check, Register failed, Register culprit) = 0;
  // An action that writes to its buffer.
  virtual void Perform(const Action& action, Register value, Register slot);

  // Runs [begin, end) of a loop through ForTurns. Gives the lanes of each of its reductions.
  std::vector<Register> Reduce(const Loop& loop, Register begin, Register end);
  // Makes later loads follow what a loop has stored.
  void OrderWrites(const Loop& loop);
  // Drops the values that Evaluate has remembered.
  void Forget() { values_.clear(); }
  // In the units of Term::cost, without any inner loops.
  int CostOfTurn(const Loop& loop) const;
  // The first lane of `values` in which `wanted` holds.
  Register FirstWhere(Register wanted, Register values);

  // These are for a block of rows, in which a reduction's total waits in its buffer. Going to a row
  // brings back its totals of the loops that are done.
  void GoToRow(const RowBlock& block, Register place);
  void ForRows(const RowBlock& block, absl::FunctionRef<void(Register)> visit);
  // Runs `loops`, which have no tiles, a row at a time.
  void RunForRows(absl::Span<const Loop> loops, const RowBlock& block);
  // Runs the loop's body where the cursor stands, and adds to the row's totals.
  void AddTurnToTotals(const Loop& loop);
  // Runs what writes a row's totals. A device whose threads all have them picks one.
  virtual void Once(absl::FunctionRef<void()> write) { write(); }

  LoopBuilder& builder_;
  const Launch& launch_;
  const Stage* stage_;
  Cursor cursor_;
  // The loops that the whole block of rows has been through.
  std::vector<const Loop*> done_;
  // The condition of the latest action that finds.
  Register found_;
  // Whether terms are being evaluated only to prefetch, and so are not checked.
  bool guessing_ = false;

 private:
  // Runs a loop inside a body, after which its reductions' results can be evaluated.
  std::vector<Register> RunAndSubstitute(const Loop& loop);
  Register Compute(TermId id);
  Register PositionOf(const Address& address);
  Register Find(Register found);
  void Check(TermId id, Register ok, Register culprit);

  absl::flat_hash_map<TermId, Register> substitutes_;
  Register place_in_member_;
  // Of the body being written.
  absl::flat_hash_map<TermId, Register> values_;
};

}  // namespace tensorwise::jit
