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
// Likewise in a loop of one turn, where later sweeps then find its values in registers.
constexpr int kCostliestOnce = 64;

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
  const Quads quads = QuadsOf(launch_, schedule_, loop);
  const Register first = begin + Widen(team_.rank * (quads == Quads::kPacked ? kThreadLanes : 1));
  const bool one_turn =
      loop.body.loops.empty() &&
      (team_.small || launch_.terms.ExtentOf(loop.variable).IsFixedAtMost(kWarpTurn));
  std::vector<Register> totals;
  split_ = true;
  if (quads == Quads::kNone) {
    team_.Deal(begin, end, [&](Register index) { RunTurn(loop, index, {}, 1); });
  } else if (one_turn) {
    // A chunk of a longer sweep may begin too far past this one's end for int32.
    const Register left = builder_.IntegerOf(begin) == 0 ? end - first : AtLeast(end - first, 0);
    totals = RunQuads(loop, first, Convert(left, DType::kInt32), /*only=*/true);
  } else {
    for (const Action* action : reductions) {
      const DType wide = ops::TotalType(action->op, LanesType(*action));
      totals.push_back(builder_.Local(Identity(action->op, wide, 1)));
    }
    builder_.Loop(first, end, Widen(team_.size << kTurnShift), [&](Register index) {
      const Register left = Convert(AtMost(end - index, kWarpTurn), DType::kInt32);
      const std::vector<Register> values = RunQuads(loop, index, left, /*only=*/false);
      for (size_t i = 0; i < totals.size(); ++i) {
        builder_.Write(totals[i], Combine(reductions[i]->op, builder_.Read(totals[i]),
                                          Convert(values[i], totals[i].dtype)));
      }
    });
    for (size_t i = 0; i < totals.size(); ++i)
      totals[i] = Convert(builder_.Read(totals[i]), LanesType(*reductions[i]));
  }
  split_ = false;
  for (size_t i = 0; i < totals.size(); ++i) totals[i] = team_.Fold(reductions[i]->op, totals[i]);
  return totals;
}

std::vector<Register> TeamNest::RunQuads(const Loop& loop, Register first, Register left,
                                         bool only) {
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  const bool spread = QuadsOf(launch_, schedule_, loop) == Quads::kSpread;
  // Of the lanes `distance` apart, and then of those two totals.
  auto fold = [&](Op op, Register quad, int distance) {
    auto lane = [&](int k) { return builder_.Shuffle(quad, quad, 1, [&](int) { return k; }); };
    auto pair = [&](int k) {
      const Register a = lane(k);
      return Combine(op, a, lane(k + distance));
    };
    const Register low = pair(0);
    return Combine(op, low, pair(3 - distance));
  };
  std::vector<Register> totals;
  totals.reserve(reductions.size());
  for (const Action* it : reductions)
    totals.push_back(builder_.Local(Identity(it->op, LanesType(*it), spread ? kThreadLanes : 1)));

  const Register step = Convert(team_.size * kThreadLanes, DType::kInt32);
  auto go_to = [&](Register offset) {
    jit::Across across{loop.variable, kThreadLanes, left - offset};
    if (spread) {
      across.active = ((across.active - 1) >> Convert(team_.shift, DType::kInt32)) + 1;
      across.apart = Widen(team_.size);
    }
    cursor_.SetVariable(loop.variable, first + Widen(offset));
    cursor_.SetAcross(across);
  };
  auto quad = [&](Register offset) {
    go_to(offset);
    const std::vector<Register> values = RunBody(loop.body);
    for (size_t i = 0; i < totals.size(); ++i) {
      const Op op = reductions[i]->op;
      const Register lanes = Select(cursor_.Mask(), values[i], Identity(op, values[i].dtype, 1));
      const Register value = spread ? lanes : fold(op, lanes, 1);
      builder_.Write(totals[i], Combine(op, builder_.Read(totals[i]), value));
    }
  };
  const Register zero = Like(step, 0);
  if (loop.body.loops.empty() && CostOfTurn(loop) <= (only ? kCostliestOnce : kCostliestTwice)) {
    for (Register offset : {zero, step}) {
      go_to(offset);
      StartLoads(loop);
    }
    for (Register offset : {zero, step}) quad(offset);
  } else {
    builder_.Loop(zero, AtMost(left, 2 * step), step, quad);
  }
  cursor_.SetAcross({});
  for (size_t i = 0; i < totals.size(); ++i) {
    totals[i] = builder_.Read(totals[i]);
    if (spread) totals[i] = fold(reductions[i]->op, totals[i], 2);
  }
  return totals;
}

// The builder makes each load once, so the body will find these.
void TeamNest::StartLoads(const Loop& loop) {
  launch_.terms.Walk(loop.body.Operands(), [&](jit::TermId id) {
    const jit::Term& term = launch_.terms[id];
    if (term.kind == jit::TermKind::kLoad) cursor_.Load(term.buffer, term.address);
    return true;
  });
}

void TeamNest::Perform(const Action& action, Register value, Register slot) {
  if (schedule_.held.contains(action.buffer)) return cursor_.Hold(action.buffer, value);
  if (split_) return NestEmitter::Perform(action, value, slot);
  // Every thread has the same value, and may have just read the element that it replaces.
  if (schedule_.reread.contains(action.buffer)) team_.Barrier();
  Once([&] { NestEmitter::Perform(action, value, slot); });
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
