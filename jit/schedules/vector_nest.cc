#include "tensorwise/jit/schedules/vector_nest.h"

#include <algorithm>
#include <optional>

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit {
namespace {

// In the units of Term::cost (standardize/medium).
constexpr int kCostliestTwice = 10;
// The rows of a table of more bytes are prefetched (embedding_bag).
constexpr int64_t kLargestCached = 1 << 20;
constexpr int64_t kRowsAhead = 16;
constexpr int64_t kMostLinesOfRow = 8;

}  // namespace

Register VectorNest::ChunkBegin() { return builder_.Word(kBeginWord); }

void VectorNest::Fail(TermId check, Register failed, Register culprit) {
  const Memory frame{DType::kInt64, builder_.Frame(), builder_.Fence()};
  builder_.If(builder_.Load(frame, builder_.Integer(kFaultWord)) == 0, [&] {
    builder_.Store(frame, builder_.Integer(kFaultWord), builder_.Integer(check.index + 1));
    builder_.Store({culprit.dtype, frame.base + kCulpritWord * sizeof(int64_t)},
                   builder_.Integer(0), FirstWhere(failed, culprit));
  });
}

std::vector<Register> VectorNest::RunInnerLoop(const Loop& loop) {
  std::vector<Register> totals =
      RunLoop(loop, cursor_.Extent(launch_.terms.ExtentOf(loop.variable)));
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  for (size_t i = 0; i < totals.size() && loop.lanes > 1; ++i) {
    totals[i] = FoldLanes(builder_, reductions[i]->op, totals[i]);
  }
  return totals;
}

void VectorNest::ForVectors(Register begin, Register end, int lanes, int copies, int64_t bytes,
                            Turn turn) {
  const int step = lanes * copies;
  const Register whole = step == 1 ? end : begin + ((end - begin) & -step);
  builder_.Loop(begin, whole, step, [&](Register index) {
    for (int first = 0; first < step; first += lanes) turn(index + first, {});
    prefetcher_.Tick(bytes);
  });
  builder_.If(whole < end, [&] {
    for (int first = 0; first < step; first += lanes) {
      const Register active = (end - whole) - first;
      if (builder_.IntegerOf(active).value_or(1) > 0) turn(whole + first, active);
    }
  });
}

int64_t VectorNest::BytesOfTurn(const Loop& loop) const {
  if (!loop.chunked || launch_.streams.empty()) return 0;
  const Buffer& stream = launch_.buffers[launch_.streams[0].buffer];
  // Inside a vector loop, a turn covers only that much of its row.
  int64_t row = stream.size.factor / std::max<int64_t>(1, stage_->extent.factor);
  if (cursor_.across().lanes > 1) row = std::min<int64_t>(row, cursor_.across().lanes);
  return std::max<int64_t>(1, row) * SizeOf(stream.dtype) * loop.lanes;
}

bool VectorNest::IsCheap(const Loop& loop) const {
  return loop.lanes == kLanes && loop.body.loops.empty() && CostOfTurn(loop) <= kCostliestTwice;
}

int VectorNest::CopiesOf(const Loop& loop) const {
  return IsCheap(loop) && builder_.features().masking ? 2 : 1;
}

// For `E[ids]` with a large table, fetches the row of a later id, which may be the next member's.
void VectorNest::PrefetchRows(const Loop& loop, Register index) {
  const Terms& terms = launch_.terms;
  const Size& extent = terms.ExtentOf(loop.variable);
  auto is_safe_ahead = [&](TermId offset) {
    bool safe = terms[offset].free == VariableSet({loop.variable});
    terms.Walk({offset}, [&](TermId id) {
      const Term& term = terms[id];
      if (term.free.empty()) return false;
      if (!term.buffer) return safe &= term.kind != TermKind::kReduced;
      const Buffer& ids = launch_.buffers[term.buffer];
      return safe &= term.kind == TermKind::kLoad && ids.storage == Storage::kArray &&
                     ids.per_member && IsInRow(launch_, loop, term.buffer, term.address) &&
                     term.address[0].second.IsFixed();
    });
    return safe;
  };
  ForEachBody(loop.body, [&](const Body& body, absl::Span<const Loop* const>) {
    terms.Walk(body.Operands(), [&](TermId id) {
      const Term& gather = terms[id];
      if (gather.kind != TermKind::kGather || gather.address.empty()) return true;
      const Buffer& table = launch_.buffers[gather.buffer];
      if (table.per_member || table.size.IsFixedAtMost(kLargestCached / SizeOf(table.dtype)) ||
          !is_safe_ahead(gather.operands[0])) {
        return true;
      }
      const Register left = cursor_.Start(extent, builder_.Word(kMembersWord)) -
                            cursor_.Start(extent, cursor_.member());
      cursor_.SetVariable(loop.variable, AtMost(index + kRowsAhead, left - 1));
      guessing_ = true;
      Register start = EvaluateAfresh(gather.operands[0]);
      guessing_ = false;
      // Lanes around the loop take only their part of the row.
      const Index along = gather.address.back().first;
      int64_t count = along.variable ? terms.ExtentOf(along.variable).factor : 1;
      if (along.variable && along.variable == cursor_.across().variable) {
        start = start + cursor_.ValueOf(along.variable);
        count = cursor_.across().lanes;
      }
      const int64_t line = kCacheLine / SizeOf(table.dtype);
      for (int64_t offset = 0; offset < std::min(count, kMostLinesOfRow * line); offset += line) {
        builder_.Prefetch(cursor_.MemoryOf(gather.buffer), start + offset, /*soon=*/true);
      }
      return true;
    });
  });
}

void VectorNest::ForTurns(const Loop& loop, Register begin, Register end, Turn turn) {
  if (loop.tiling == Tiling::kRows) return ForRowBlocks(loop, begin, end, turn);
  const int64_t length = builder_.IntegerOf(end - begin).value_or(INT64_MAX);
  if (!IsCheap(loop) || length > int64_t{kMostUnrolled} * kLanes) {
    const int copies = CopiesOf(loop);
    return ForVectors(begin, end, loop.lanes, copies, BytesOfTurn(loop) * copies,
                      [&](Register index, Register active) {
                        if (loop.lanes == 1 && loop.chunked && launch_.per_member)
                          PrefetchRows(loop, index);
                        turn(index, active);
                      });
  }
  // Written out, the loops over one row share their loads (layer_norm/short).
  for (int64_t first = 0; first < length; first += kLanes) {
    turn(begin + first, length - first < kLanes ? builder_.Integer(length - first) : Register());
  }
  prefetcher_.Tick(BytesOfTurn(loop) * length / kLanes);
}

std::vector<Register> VectorNest::RunLoop(const Loop& loop, Register extent) {
  Register begin = builder_.Integer(0);
  Register end = extent;
  const std::optional<int64_t> known = builder_.IntegerOf(extent);
  // Blocks of rows are cut by the number of threads.
  const bool whole = known && *known <= stage_->chunk_length && loop.tiling != Tiling::kRows;
  if (loop.chunked && !whole) {
    begin = builder_.Word(kBeginWord);
    end = AtMost(extent, builder_.Word(kEndWord));
  }
  if (loop.shared_out) {
    begin = builder_.Word(kFirstColumnWord);
    end = AtMost(extent, builder_.Word(kEndColumnWord));
  }
  const std::vector<Action>& actions = loop.body.actions;
  if (actions.size() == 1 && actions[0].finds && loop.body.loops.empty()) {
    return {Search(loop, begin, end)};
  }
  return Reduce(loop, begin, end);
}

// A loop that only finds can stop when it has.
Register VectorNest::Search(const Loop& loop, Register begin, Register end) {
  const Register none = Identity(Op::kMinimum, DType::kUInt32, kLanes);
  const Register places = builder_.Local(none);
  ForVectors(begin, end, kLanes, 1, BytesOfTurn(loop), [&](Register index, Register active) {
    const Register here = RunTurn(loop, index, active, kLanes)[0];
    if (Exists(active)) {
      return builder_.Write(places, Accumulate(Op::kMinimum, builder_.Read(places), here, active));
    }
    builder_.If(builder_.Any(found_), [&] {
      builder_.Write(places, here);
      builder_.Break();
    });
  });
  return builder_.Read(places);
}

std::vector<Register> VectorNest::RunScalarsOnce() {
  std::vector<Register> values = RunBody(stage_->body);
  for (const Action& action : stage_->body.actions) {
    const Buffer& buffer = launch_.buffers[action.buffer];
    cursor_.Order(action.buffer);
    if (buffer.storage != Storage::kArray || !action.address.empty()) continue;
    prefetcher_.ForMembers(BufferWord(launch_, action.buffer),
                           buffer.size.factor * SizeOf(buffer.dtype), cursor_.member());
  }
  return values;
}

void VectorNest::RunScalars(Register begin, Register end) {
  const std::vector<const Action*> actions = ActionsOf(stage_->body, ActionKind::kAccumulate);
  std::vector<Register> totals;
  totals.reserve(actions.size());
  for (const Action* action : actions) {
    totals.push_back(
        builder_.Local(Identity(action->op, launch_.terms[action->value].dtype, kLanes)));
  }
  ForVectors(begin, end, kLanes, 1, 1, [&](Register member, Register active) {
    cursor_.SetMember(member);
    cursor_.SetAcross({{}, kLanes, active});
    const std::vector<Register> values = RunScalarsOnce();
    for (size_t i = 0; i < totals.size(); ++i) {
      builder_.Write(totals[i],
                     Accumulate(actions[i]->op, builder_.Read(totals[i]), values[i], active));
    }
  });
  cursor_.SetAcross({});
  for (size_t i = 0; i < totals.size(); ++i) {
    const Action& action = *actions[i];
    cursor_.Order(action.buffer);
    const Register before = cursor_.Load(action.buffer, action.address);
    const Register total = FoldLanes(builder_, action.op, builder_.Read(totals[i]));
    cursor_.Store(action.buffer, action.address, Combine(action.op, before, total));
  }
}

}  // namespace tensorwise::jit
