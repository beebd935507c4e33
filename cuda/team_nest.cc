#include "tensorwise/cuda/team_nest.h"

#include <algorithm>

#include "tensorwise/jit/loop/fold.h"

namespace tensorwise::cuda {
namespace {

using jit::Action;
using jit::ActionKind;
using jit::Combine;
using jit::Loop;
using ops::Op;

// A body of up to this Term::cost is written twice, so that the loads of both quads are in flight.
constexpr int kCostliestTwice = 24;

}  // namespace

std::vector<Register> TeamNest::RunSweep(Register begin, Register end, Register part) {
  begin_ = begin;
  end_ = end;
  part_ = part;
  std::vector<Register> totals = RunInnerLoop(stage_->sweep());
  const std::vector<const Action*> reductions =
      ActionsOf(stage_->sweep().body, ActionKind::kReduce);
  for (size_t i = 0; i < totals.size(); ++i) totals[i] = Conclude(*reductions[i], totals[i]);
  return totals;
}

std::pair<Register, Register> TeamNest::RangeOf(const Loop& loop) {
  if (loop.chunked) return {begin_, end_};
  if (jit::Exists(part_) && &loop == stage_->sweep().body.loops.data()) return {part_, part_ + 1};
  return {builder_.Integer(0), cursor_.Extent(launch_.terms.ExtentOf(loop.variable))};
}

std::vector<Register> TeamNest::RunInnerLoop(const Loop& loop) {
  // ForRows has put its totals in place.
  if (std::ranges::count(done_, &loop)) return {};
  bool shares_stores = false;
  ForEachBody(loop.body, [&](const jit::Body& body, absl::Span<const Loop* const>) {
    for (const Action& action : body.actions)
      shares_stores |= !split_ && schedule_.reread.contains(action.buffer);
  });
  const auto [begin, end] = RangeOf(loop);

  // Some thread may still be reading what an earlier turn of an outer loop stored.
  if (shares_stores && !nest_.empty()) team_.Barrier();
  nest_.push_back(&loop);
  std::vector<Register> totals =
      loop.lanes > 1 ? Split(loop, begin, end) : Reduce(loop, begin, end);
  nest_.pop_back();
  if (shares_stores) team_.Barrier();
  return totals;
}

void TeamNest::ForTurns(const Loop& loop, Register begin, Register end, jit::Turn turn) {
  if (loop.tiling == jit::Tiling::kRows) return ForRowBlocks(loop, begin, end, turn);
  builder_.Loop(begin, end, 1, [&](Register index) { turn(index, {}); });
}

std::vector<Register> TeamNest::Split(const Loop& loop, Register begin, Register end) {
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  std::vector<Register> totals;
  for (const Action* action : reductions) {
    const DType wide = ops::TotalType(action->op, LanesType(*action));
    totals.push_back(builder_.Local(Identity(action->op, wide, 1)));
  }
  split_ = true;
  if (TakesQuads(launch_, schedule_, loop)) {
    builder_.Loop(begin + Widen(team_.rank * kThreadLanes), end, Widen(team_.size << kTurnShift),
                  [&](Register first) {
                    const std::vector<Register> values = RunQuads(loop, first, end);
                    for (size_t i = 0; i < totals.size(); ++i) {
                      builder_.Write(totals[i], Combine(reductions[i]->op, builder_.Read(totals[i]),
                                                        Convert(values[i], totals[i].dtype)));
                    }
                  });
  } else {
    team_.Deal(begin, end, [&](Register index) { RunTurn(loop, index, {}, 1); });
  }
  split_ = false;
  for (size_t i = 0; i < totals.size(); ++i) {
    totals[i] =
        FoldTeam(reductions[i]->op, Convert(builder_.Read(totals[i]), LanesType(*reductions[i])));
  }
  return totals;
}

// Runs this thread's two quads of one turn, and gives what they add to each reduction.
std::vector<Register> TeamNest::RunQuads(const Loop& loop, Register first, Register end) {
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  std::vector<Register> pairs;
  pairs.reserve(reductions.size());
  for (const Action* action : reductions)
    pairs.push_back(builder_.Local(Identity(action->op, LanesType(*action), 1)));
  const Register step = Convert(team_.size * kThreadLanes, DType::kInt32);
  const Register left = Convert(AtMost(end - first, kWarpThreads << kTurnShift), DType::kInt32);
  auto quad = [&](Register offset) {
    const Register active = left - offset;
    const std::vector<Register> values = RunTurn(loop, first + Widen(offset), active, kThreadLanes);
    for (size_t i = 0; i < pairs.size(); ++i) {
      const Op op = reductions[i]->op;
      const Register lanes = Select(builder_.FirstLanes(active, kThreadLanes), values[i],
                                    Identity(op, values[i].dtype, 1));
      auto pair = [&](int lane) {
        const Register a = builder_.Shuffle(lanes, lanes, 1, [&](int) { return lane; });
        return Combine(op, a, builder_.Shuffle(lanes, lanes, 1, [&](int) { return lane + 1; }));
      };
      const Register low = pair(0);
      const Register folded = Combine(op, low, pair(2));
      builder_.Write(pairs[i], Combine(op, builder_.Read(pairs[i]), folded));
    }
  };

  const Register zero = Like(step, 0);
  if (loop.body.loops.empty() && CostOfTurn(loop) <= kCostliestTwice) {
    for (Register offset : {zero, step}) StartLoads(loop, first + Widen(offset), left - offset);
    for (Register offset : {zero, step}) quad(offset);
  } else {
    builder_.Loop(zero, AtMost(left, 2 * step), step, quad);
  }
  for (Register& pair : pairs) pair = builder_.Read(pair);
  return pairs;
}

// The builder makes each load once, so the body will find these.
void TeamNest::StartLoads(const Loop& loop, Register index, Register active) {
  cursor_.SetVariable(loop.variable, index);
  cursor_.SetAcross({loop.variable, kThreadLanes, active});
  launch_.terms.Walk(loop.body.Operands(), [&](jit::TermId id) {
    const jit::Term& term = launch_.terms[id];
    if (term.kind == jit::TermKind::kLoad) cursor_.Load(term.buffer, term.address);
    return true;
  });
  cursor_.SetAcross({});
}

Register TeamNest::FoldTeam(Op op, Register value) {
  const Register total = builder_.Local(value);
  const Register one = Like(team_.shift, 1);
  builder_.Loop(Like(one, 0), team_.shift, one, [&](Register step) {
    const Register distance = team_.size >> (step + 1);
    const Register mine = builder_.Read(total);
    const Register theirs = builder_.Call("Exchange", value.dtype, {team_.mask, mine, distance});
    // Of two zeros the first wins, and both threads must agree which that is.
    const bool ordered = IsFloat(value.dtype) && (op == Op::kMinimum || op == Op::kMaximum);
    const Register first =
        ordered ? (team_.rank & distance) == 0 : builder_.Constant({DType::kBool, 1});
    const Register left = Select(first, mine, theirs);
    builder_.Write(total, Combine(op, left, Select(first, theirs, mine)));
  });
  return builder_.Read(total);
}

void TeamNest::Perform(const Action& action, Register value, Register slot) {
  if (schedule_.held.contains(action.buffer)) return cursor_.Hold(action.buffer, value);
  if (split_) return NestEmitter::Perform(action, value, slot);
  // Every thread has the same value, and may have just read the element that it replaces.
  if (schedule_.reread.contains(action.buffer)) team_.Barrier();
  builder_.If(team_.rank == 0, [&] { NestEmitter::Perform(action, value, slot); });
}

// The key orders faults as the CPU meets them: by vectors of kLanes, then by check, then by lane.
void TeamNest::Fail(jit::TermId check, Register failed, Register culprit) {
  const auto site = std::ranges::find(schedule_.checks, check);
  Register turn = builder_.Integer(0);
  Register place = turn;
  for (const Loop* loop : nest_) {
    const Register index = FirstWhere(failed, cursor_.Position({{{loop->variable}, jit::Size()}}));
    if (loop != nest_.front()) {
      place = place * cursor_.Extent(launch_.terms.ExtentOf(loop->variable)) + index;
    } else {
      turn = index / loop->lanes;
      place = index - turn * loop->lanes;
    }
  }
  auto pack = [&](int64_t high, Register low) {
    return (low & ((int64_t{1} << kFaultPlaceBits) - 1)) | (high << kFaultPlaceBits);
  };
  culprit = FirstWhere(failed, culprit);
  builder_.Do("ReportFault", {builder_.Word(WordOf(launch_, kFaultRecordWord)),
                              builder_.Word(WordOf(launch_, kFaultPassWord)), cursor_.member(),
                              pack(stage_ - launch_.stages.data(), turn),
                              pack(site - schedule_.checks.begin(), place),
                              culprit.dtype == DType::kBool ? culprit : Bits(culprit)});
}

}  // namespace tensorwise::cuda
