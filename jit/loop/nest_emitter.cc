#include "tensorwise/jit/loop/nest_emitter.h"

#include <algorithm>
#include <utility>

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {

std::vector<const Action*> ActionsOf(const Body& body, ActionKind kind) {
  std::vector<const Action*> actions;
  for (const Action& action : body.actions) {
    if (action.kind == kind) actions.push_back(&action);
  }
  return actions;
}

Register NestEmitter::Evaluate(TermId term) {
  if (const auto found = substitutes_.find(term);
      found != substitutes_.end() && Exists(found->second))
    return found->second;
  if (const auto found = values_.find(term); found != values_.end()) return found->second;
  const Register value = Compute(term);
  return values_[term] = value;
}

Register NestEmitter::EvaluateAfresh(TermId term) {
  Forget();
  const Register value = Evaluate(term);
  Forget();
  return value;
}

Register NestEmitter::Compute(TermId id) {
  const Term& term = launch_.terms[id];
  absl::InlinedVector<Register, 3> operands;
  for (TermId operand : term.operands) operands.push_back(Evaluate(operand));
  switch (term.kind) {
    case TermKind::kConstant:
      return builder_.Constant(term.literal);
    case TermKind::kLoad:
      return cursor_.Load(term.buffer, term.address);
    case TermKind::kGather:
      return cursor_.Gather(term.buffer, PositionOf(term.address) + operands[0], operands[1]);
    case TermKind::kPosition:
      return PositionOf(term.address);
    case TermKind::kMemberIndex:
      return cursor_.Member();
    case TermKind::kMemberCount:
      return builder_.Word(kMembersWord);
    case TermKind::kMap:
      return ops::Expand(term.op, term.dtype, operands);
    case TermKind::kCheck:
      if (!guessing_) Check(id, operands[1], operands[2]);
      return operands[0];
    default:
      TW_UNREACHABLE();  // Reductions have been substituted.
  }
}

Register NestEmitter::PositionOf(const Address& address) {
  if (!Exists(place_in_member_)) return cursor_.Position(address);
  Register position = builder_.Integer(0);
  for (const auto& part : address) {
    position = position + (part.first.variable == stage_->sweep().variable
                               ? Convert(place_in_member_, DType::kInt64) * part.second.factor
                               : cursor_.Position({part}));
  }
  return position;
}

Register NestEmitter::Find(Register found) {
  found_ = found;
  Register place = place_in_member_;
  if (!Exists(place)) {
    const Register first = cursor_.ValueOf(stage_->sweep().variable) - ChunkBegin();
    place = Convert(first, DType::kInt32);
    if (!cursor_.AcrossMembers()) place = place + cursor_.Ahead(DType::kInt32);
  }
  return Select(found, Convert(place, DType::kUInt32), -1);
}

DType NestEmitter::LanesType(const Action& action) const {
  return action.finds ? DType::kUInt32 : launch_.terms[action.value].dtype;
}

Register NestEmitter::Conclude(const Action& action, Register folded) {
  if (!action.finds) return Convert(folded, launch_.terms[action.result].dtype);
  const Register place = Convert(Convert(folded, DType::kInt32), DType::kInt64);
  return Convert(Select(folded == -1, place, place + ChunkBegin()), DType::kUInt64);
}

void NestEmitter::Check(TermId id, Register ok, Register culprit) {
  Register failed = ok ^ 1;
  if (const Register mask = cursor_.Mask(); Exists(mask)) failed = failed & mask;
  builder_.If(builder_.Any(failed),
              [&] { Fail(id, builder_.Splat(failed, cursor_.across().lanes), culprit); });
}

int NestEmitter::CostOfTurn(const Loop& loop) const {
  int cost = 0;
  for (TermId operand : loop.body.Operands()) cost += 1 + launch_.terms[operand].cost;
  return cost;
}

Register NestEmitter::FirstWhere(Register wanted, Register values) {
  values = builder_.Splat(values, builder_.LanesOf(wanted));
  for (int half = builder_.LanesOf(wanted) / 2; half > 0; half /= 2) {
    auto side = [&](Register r, int odd) {
      return builder_.Shuffle(r, r, half, [&](int lane) { return 2 * lane + odd; });
    };
    values = Select(side(wanted, 0), side(values, 0), side(values, 1));
    wanted = side(wanted, 0) | side(wanted, 1);
  }
  return values;
}

Register NestEmitter::Identity(Op op, DType dtype, int lanes) {
  return builder_.Splat(builder_.Constant(ops::Identity(op, dtype)), lanes);
}

Register NestEmitter::Accumulate(Op op, Register total, Register value, Register active) {
  const Register combined = Combine(op, total, value);
  if (!Exists(active)) return combined;
  return Select(builder_.FirstLanes(active, builder_.LanesOf(total)), combined, total);
}

std::vector<Register> NestEmitter::Reduce(const Loop& loop, Register begin, Register end) {
  struct Lanes {
    Op op;
    Register run;
    // None unless it takes several runs.
    Register total;
  };
  const int lanes = std::max(loop.lanes, cursor_.across().lanes);
  const int64_t run_length = int64_t{kRunLength} * loop.lanes;
  const bool one_run = launch_.terms.ExtentOf(loop.variable).IsFixedAtMost(run_length);
  std::vector<Lanes> all;
  bool runs = false;
  for (const Action* action : ActionsOf(loop.body, ActionKind::kReduce)) {
    const DType dtype = LanesType(*action);
    all.push_back({action->op, builder_.Local(Identity(action->op, dtype, lanes))});
    if (one_run || action->op != Op::kAdd || !IsFloat(dtype)) continue;
    all.back().total = builder_.Local(Identity(Op::kAdd, DType::kFloat64, lanes));
    runs = true;
  }
  auto turn = [&](Register index, Register active) {
    const std::vector<Register> values = RunTurn(loop, index, active, loop.lanes);
    for (size_t i = 0; i < all.size(); ++i) {
      builder_.Write(all[i].run,
                     Accumulate(all[i].op, builder_.Read(all[i].run), values[i], active));
    }
  };
  auto add_runs = [&](bool last) {
    for (const auto& [op, run, total] : all) {
      if (!Exists(total)) continue;
      const Register sum = builder_.Read(total) + Convert(builder_.Read(run), total.dtype);
      if (!last) builder_.Write(total, sum);
      builder_.Write(run, last ? Convert(sum, run.dtype) : Identity(op, run.dtype, lanes));
    }
  };
  if (runs) {
    builder_.Loop(begin, end, run_length, [&](Register start) {
      ForTurns(loop, start, AtMost(end, start + run_length), turn);
      builder_.If(start + run_length < end, [&] { add_runs(/*last=*/false); });
    });
    builder_.If(begin + run_length < end, [&] { add_runs(/*last=*/true); });
  } else {
    ForTurns(loop, begin, end, turn);
  }
  std::vector<Register> totals;
  totals.reserve(all.size());
  for (const Lanes& each : all) totals.push_back(builder_.Read(each.run));
  return totals;
}

std::vector<Register> NestEmitter::RunTurn(const Loop& loop, Register index, Register active,
                                           int lanes) {
  const Across outer = cursor_.across();
  cursor_.SetVariable(loop.variable, index);
  if (lanes > 1) cursor_.SetAcross({loop.variable, lanes, active});
  std::vector<Register> values = RunBody(loop.body);
  cursor_.SetAcross(outer);
  return values;
}

void NestEmitter::OrderWrites(const Loop& loop) {
  ForEachBody(loop.body, [&](const Body& inner, absl::Span<const Loop* const>) {
    for (const Action& action : inner.actions) {
      if (action.buffer) cursor_.Order(action.buffer);
    }
  });
}

std::vector<Register> NestEmitter::RunAndSubstitute(const Loop& loop) {
  std::vector<Register> totals = RunInnerLoop(loop);
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  for (size_t i = 0; i < totals.size(); ++i) Substitute(reductions[i]->result, totals[i]);
  return totals;
}

std::vector<Register> NestEmitter::RunBody(const Body& body) {
  for (const Loop& loop : body.loops) {
    if (!std::ranges::count(done_, &loop)) RunAndSubstitute(loop);
    OrderWrites(loop);
  }

  // Every value comes before any store, since a result may hold one of their operands.
  Forget();
  std::vector<Register> values;
  std::vector<Register> slots;
  for (const Action& action : body.actions) {
    values.push_back(Evaluate(action.value));
    slots.push_back(action.slot ? Evaluate(action.slot) : Register());
  }
  Forget();
  std::vector<Register> reduced;
  for (size_t i = 0; i < values.size(); ++i) {
    const Action& action = body.actions[i];
    if (action.kind == ActionKind::kReduce ||
        (action.kind == ActionKind::kAccumulate && cursor_.AcrossMembers())) {
      reduced.push_back(action.finds ? Find(values[i]) : values[i]);
    } else {
      Perform(action, values[i], slots[i]);
    }
  }
  cursor_.Flush();
  return reduced;
}

void NestEmitter::Perform(const Action& action, Register value, Register slot) {
  if (action.kind == ActionKind::kScatter) {
    const int lanes = cursor_.across().lanes;
    if (const Buffer& buffer = launch_.buffers[action.buffer]; lanes > 1) {
      slot = slot + (builder_.Iota(slot.dtype, lanes) & (buffer.lanes - 1)) * buffer.size.factor;
    }
    return builder_.AddAt(cursor_.MemoryOf(action.buffer), builder_.Splat(slot, lanes),
                          builder_.Splat(value, lanes), cursor_.Mask());
  }
  if (action.kind == ActionKind::kAccumulate) {
    cursor_.Order(action.buffer);
    value = Combine(action.op, cursor_.Load(action.buffer, action.address), value);
  }
  cursor_.Store(action.buffer, action.address, value);
}

void NestEmitter::ForRows(const RowBlock& block, absl::FunctionRef<void(Register)> visit) {
  builder_.Loop(builder_.Integer(0), block.count, 1, [&](Register place) {
    GoToRow(block, place);
    visit(place);
  });
}

void NestEmitter::GoToRow(const RowBlock& block, Register place) {
  block.go_to(place);
  for (const Loop* loop : done_) {
    for (const Action* reduction : ActionsOf(loop->body, ActionKind::kReduce)) {
      Substitute(reduction->result, cursor_.Load(reduction->buffer, {}));
    }
  }
}

void NestEmitter::RunForRows(absl::Span<const Loop> loops, const RowBlock& block) {
  ForRows(block, [&](Register) {
    for (const Loop& loop : loops) {
      const std::vector<Register> totals = RunAndSubstitute(loop);
      const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
      for (size_t i = 0; i < totals.size(); ++i) {
        Once([&] { cursor_.Store(reductions[i]->buffer, {}, totals[i]); });
      }
      OrderWrites(loop);
    }
  });
}

void NestEmitter::AddTurnToTotals(const Loop& loop) {
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  const std::vector<Register> values = RunBody(loop.body);
  Once([&] {
    for (size_t i = 0; i < values.size(); ++i) {
      const BufferId total = reductions[i]->buffer;
      cursor_.Order(total);
      cursor_.Store(total, {}, Combine(reductions[i]->op, cursor_.Load(total, {}), values[i]));
    }
  });
}

}  // namespace tensorwise::jit
