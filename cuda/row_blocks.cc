// The members of TeamNest that take a block of a row loop's turns through its body together.

#include <algorithm>

#include "tensorwise/cuda/team_nest.h"
#include "tensorwise/jit/plan/tiling.h"

namespace tensorwise::cuda {

void TeamNest::ForRowBlocks(const jit::Loop& rows, Register begin, Register end, jit::Turn turn) {
  builder_.Loop(begin, end, kBlockRows, [&](Register first) {
    auto go_to = [&](Register place) {
      cursor_.SetVariable(rows.variable, first + place);
      cursor_.SetTableRow(place, [this](const jit::Buffer& table) {
        if (!HasRows(table)) return builder_.Integer(0);
        const Register size = (cursor_.Extent(table.size) + (kThreadLanes - 1)) & -kThreadLanes;
        return size * SizeOf(table.dtype);
      });
    };
    const RowBlock block{AtMost(end - first, kBlockRows), go_to};
    RunLoopsForRows(rows.body, block);
    ForRows(block, [&](Register place) { turn(first + place, {}); });
    done_.clear();
  });
  cursor_.SetTableRow({});
}

void TeamNest::RunLoopsForRows(const jit::Body& body, const RowBlock& block) {
  // Some thread may still be reading the tables of the last block, or of the last turn.
  team_.Barrier();
  for (const absl::Span<const jit::Loop> run : RunsOf(body)) {
    if (run[0].tiling == jit::Tiling::kColumns) {
      nest_.insert(nest_.end(), {run.data(), &NestOf(launch_, run[0]).depth});
      WriteTiles(team_, *this, launch_, run[0], block);
      nest_.resize(nest_.size() - 2);
    } else if (HasTiles(run[0])) {
      RunLoopRoundTiles(run[0], block);
    } else {
      RunForRows(run, block);
    }
    team_.Barrier();
    for (const jit::Loop& loop : run) {
      OrderWrites(loop);
      done_.push_back(&loop);
    }
  }
}

void TeamNest::RunLoopRoundTiles(const jit::Loop& loop, const RowBlock& block) {
  const auto reductions = ActionsOf(loop.body, jit::ActionKind::kReduce);
  for (const jit::Action* it : reductions) {
    ForRows(block, [&](Register) {
      const Register nothing = Identity(it->op, LanesType(*it), 1);
      Once([&] { cursor_.Store(it->buffer, {}, nothing); });
    });
  }
  const size_t outside = done_.size();
  const auto [begin, end] = RangeOf(loop);
  nest_.push_back(&loop);
  builder_.Loop(begin, end, 1, [&](Register index) {
    cursor_.SetVariable(loop.variable, index);
    RunLoopsForRows(loop.body, block);
    // No other thread touches these totals until the loop is done.
    ForRows(block, [&](Register) { AddTurnToTotals(loop); });
  });
  nest_.pop_back();
  done_.resize(outside);
}

}  // namespace tensorwise::cuda
