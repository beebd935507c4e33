// The members of VectorNest that take a block of a row loop's turns through its body together.

#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/tiles.h"
#include "tensorwise/jit/schedules/vector_nest.h"

namespace tensorwise::jit {

void VectorNest::ForRowBlocks(const Loop& rows, Register begin, Register end, Turn turn) {
  const Register most = builder_.Word(kTileRowsWord);
  builder_.Loop(begin, end, most, [&](Register first) {
    auto go_to = [&](Register place) {
      cursor_.SetVariable(rows.variable, first + place);
      for (BufferId id : launch_.buffers.ids()) {
        const Buffer& buffer = launch_.buffers[id];
        if (!buffer.for_each_row) continue;
        // An odd number of lines, or the rows would crowd into a few sets of the cache.
        const Register bytes = cursor_.Extent(buffer.size) * (SizeOf(buffer.dtype) * buffer.lanes);
        const Register stride = ((bytes + (kLine - 1)) & -kLine) | kLine;
        cursor_.Redirect(id, builder_.Word(BufferWord(launch_, id)) + place * stride);
      }
    };
    const RowBlock block{AtMost(end - first, most), go_to};
    RunLoopsForRows(rows.body, block);
    ForRows(block, [&](Register place) { turn(first + place, {}); });
    done_.clear();
  });
}

void VectorNest::ForRows(const RowBlock& block, absl::FunctionRef<void(Register)> visit) {
  builder_.Loop(builder_.Integer(0), block.count, 1, [&](Register place) {
    block.go_to(place);
    for (const Loop* loop : done_) {
      for (const Action* reduction : ActionsOf(loop->body, ActionKind::kReduce)) {
        Substitute(reduction->result, cursor_.Load(reduction->buffer, {}));
      }
    }
    visit(place);
  });
}

void VectorNest::RunLoopsForRows(const Body& body, const RowBlock& block) {
  for (const absl::Span<const Loop> run : RunsOf(body)) {
    if (run[0].tiling == Tiling::kColumns) {
      WriteTiles(builder_, *this, launch_, run[0], block);
    } else if (HasTiles(run[0])) {
      RunLoopRoundTiles(run[0], block);
    } else {
      ForRows(block, [&](Register) {
        for (const Loop& loop : run) {
          const std::vector<Register> totals = RunInnerLoop(loop);
          const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
          for (size_t i = 0; i < totals.size(); ++i) {
            Substitute(reductions[i]->result, totals[i]);
            cursor_.Store(reductions[i]->buffer, {}, totals[i]);
          }
          OrderWrites(loop);
        }
      });
    }
    for (const Loop& loop : run) {
      OrderWrites(loop);
      done_.push_back(&loop);
    }
  }
}

void VectorNest::RunLoopRoundTiles(const Loop& loop, const RowBlock& block) {
  const Register extent = cursor_.Extent(launch_.terms.ExtentOf(loop.variable));
  const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
  ForRows(block, [&](Register) {
    for (const Action* it : reductions) {
      cursor_.Store(it->buffer, {}, Identity(it->op, launch_.buffers[it->buffer].dtype, 1));
    }
  });
  const size_t outside = done_.size();
  builder_.Loop(builder_.Integer(0), extent, 1, [&](Register index) {
    cursor_.SetVariable(loop.variable, index);
    RunLoopsForRows(loop.body, block);
    ForRows(block, [&](Register) {
      const std::vector<Register> values = RunBody(loop.body);
      for (size_t i = 0; i < values.size(); ++i) {
        const BufferId total = reductions[i]->buffer;
        cursor_.Order(total);
        cursor_.Store(total, {},
                      Accumulate(reductions[i]->op, cursor_.Load(total, {}), values[i], {}));
      }
    });
  });
  done_.resize(outside);
}

}  // namespace tensorwise::jit
