// The members of TeamNest that take a block of a row loop's turns through its body together.

#include <algorithm>

#include "tensorwise/cuda/team_nest.h"
#include "tensorwise/jit/plan/tiling.h"

namespace tensorwise::cuda {

void TeamNest::ForRowBlocks(const jit::Loop& rows, Register begin, Register end, jit::Turn turn) {
  std::vector<std::pair<jit::BufferId, Register>> tables;
  for (jit::BufferId id : launch_.buffers.ids()) {
    if (HasRows(launch_.buffers[id])) tables.emplace_back(id, cursor_.MemoryOf(id).base);
  }
  builder_.Loop(begin, end, kBlockRows, [&](Register first) {
    auto go_to = [&](Register place) {
      cursor_.SetVariable(rows.variable, first + place);
      for (const auto& [id, base] : tables) {
        const jit::Buffer& table = launch_.buffers[id];
        const Register size = (cursor_.Extent(table.size) + (kThreadLanes - 1)) & -kThreadLanes;
        cursor_.Redirect(id, base + place * size * SizeOf(table.dtype));
      }
    };
    const RowBlock block{AtMost(end - first, kBlockRows), go_to};
    RunLoopsForRows(rows.body, block);
    ForRows(block, [&](Register place) { turn(first + place, {}); });
    done_.clear();
  });
  for (const auto& [id, base] : tables) cursor_.Redirect(id, base);
}

void TeamNest::ForRows(const RowBlock& block, absl::FunctionRef<void(Register)> visit) {
  builder_.Loop(builder_.Integer(0), block.count, 1, [&](Register place) {
    block.go_to(place);
    for (const jit::Loop* loop : done_) {
      for (const jit::Action* reduction : ActionsOf(loop->body, jit::ActionKind::kReduce))
        Substitute(reduction->result, cursor_.Load(reduction->buffer, {}));
    }
    visit(place);
  });
}

void TeamNest::KeepTotal(const jit::Action& reduction, Register total) {
  builder_.If(team_.rank == 0, [&] { cursor_.Store(reduction.buffer, {}, total); });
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
      ForRows(block, [&](Register) {
        for (const jit::Loop& loop : run) {
          const std::vector<Register> totals = RunInnerLoop(loop);
          const auto reductions = ActionsOf(loop.body, jit::ActionKind::kReduce);
          for (size_t i = 0; i < totals.size(); ++i) {
            Substitute(reductions[i]->result, totals[i]);
            KeepTotal(*reductions[i], totals[i]);
          }
          OrderWrites(loop);
        }
      });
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
    ForRows(block, [&](Register) { KeepTotal(*it, Identity(it->op, LanesType(*it), 1)); });
  }
  const size_t outside = done_.size();
  const auto [begin, end] = RangeOf(loop);
  nest_.push_back(&loop);
  builder_.Loop(begin, end, 1, [&](Register index) {
    cursor_.SetVariable(loop.variable, index);
    RunLoopsForRows(loop.body, block);
    ForRows(block, [&](Register) {
      const std::vector<Register> values = RunBody(loop.body);
      // No other thread touches these totals until the loop is done.
      builder_.If(team_.rank == 0, [&] {
        for (size_t i = 0; i < values.size(); ++i) {
          const jit::BufferId total = reductions[i]->buffer;
          cursor_.Order(total);
          cursor_.Store(total, {},
                        Accumulate(reductions[i]->op, cursor_.Load(total, {}), values[i], {}));
        }
      });
    });
  });
  nest_.pop_back();
  done_.resize(outside);
}

}  // namespace tensorwise::cuda
