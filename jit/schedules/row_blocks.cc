// The members of VectorNest that take a block of a row loop's turns through its body together.

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/tiles.h"
#include "tensorwise/jit/schedules/vector_nest.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit {
namespace {

// A transposed store writes its value out once for each row of a square, up to this Term::cost.
constexpr int kSquareSide = 8;
constexpr int kCostliestSquare = 48;

}  // namespace

void VectorNest::ForRowBlocks(const Loop& rows, Register begin, Register end, Turn turn) {
  row_ = rows.variable;
  const Register most = builder_.Word(kTileRowsWord);
  builder_.Loop(begin, end, most, [&](Register first) {
    auto go_to = [&](Register place) {
      cursor_.SetVariable(rows.variable, first + place);
      cursor_.SetTableRow(place, [this](const Buffer& table) {
        // An odd number of lines, or the rows would crowd into a few sets of the cache.
        const Register bytes = cursor_.Extent(table.size) * (SizeOf(table.dtype) * table.lanes);
        return ((bytes + (kCacheLine - 1)) & -kCacheLine) | kCacheLine;
      });
    };
    const RowBlock block{AtMost(end - first, most), go_to};
    RunLoopsForRows(rows.body, block);
    ForRows(block, [&](Register place) { turn(first + place, {}); });
    done_.clear();
  });
  cursor_.SetTableRow({});
}

// Whether all that a vector loop does is to store a result in which the rows are neighbours.
bool VectorNest::StoresDownRows(const Loop& loop) const {
  if (loop.lanes == 1 || !loop.body.loops.empty() || loop.body.actions.size() != 1) return false;
  const Action& store = loop.body.actions[0];
  return store.kind == ActionKind::kStore && !store.address.empty() &&
         launch_.buffers[store.buffer].storage == Storage::kArray &&
         store.address.back() == std::pair(Index{row_}, Size()) &&
         launch_.terms[store.value].dtype != DType::kBool && CostOfTurn(loop) <= kCostliestSquare;
}

void VectorNest::StoreTransposed(const Loop& loop, const RowBlock& block) {
  const Action& store = loop.body.actions[0];
  const Size& extent = launch_.terms.ExtentOf(loop.variable);
  Register begin = builder_.Integer(0);
  Register end = cursor_.Extent(extent);
  if (loop.shared_out) {
    begin = builder_.Word(kFirstColumnWord);
    end = AtMost(end, builder_.Word(kEndColumnWord));
  }
  builder_.Loop(begin, end, kSquareSide, [&](Register column) {
    const Register columns =
        extent.factor % kSquareSide == 0 ? Register() : AtMost(end - column, kSquareSide);
    builder_.Loop(builder_.Integer(0), block.count, kSquareSide, [&](Register first) {
      std::vector<Register> square;
      cursor_.SetVariable(loop.variable, column);
      for (int k = 0; k < kSquareSide; ++k) {
        GoToRow(block, AtMost(first + k, block.count - 1));
        cursor_.SetAcross({loop.variable, kSquareSide, columns});
        square.push_back(builder_.Splat(EvaluateAfresh(store.value), kSquareSide));
        cursor_.SetAcross({});
      }
      Transpose(builder_, square);
      block.go_to(first);
      auto write = [&](Register rows) {
        cursor_.SetAcross({row_, kSquareSide, rows});
        for (int k = 0; k < kSquareSide; ++k) {
          builder_.If(Exists(columns) ? k < columns : builder_.Constant({DType::kBool, 1}), [&] {
            cursor_.SetVariable(loop.variable, column + k);
            cursor_.Store(store.buffer, store.address, square[k]);
            cursor_.Flush();
          });
        }
        cursor_.SetAcross({});
      };
      const Register rows = block.count - first;
      builder_.If(kSquareSide - 1 < rows, [&] { write({}); });
      builder_.If(rows < kSquareSide, [&] { write(rows); });
    });
  });
}

void VectorNest::RunLoopsForRows(const Body& body, const RowBlock& block) {
  for (const absl::Span<const Loop> run : RunsOf(body)) {
    if (run[0].tiling == Tiling::kColumns) {
      WriteTiles(builder_, *this, launch_, run[0], block);
    } else if (HasTiles(run[0])) {
      RunLoopRoundTiles(run[0], block);
    } else if (run.size() == 1 && StoresDownRows(run[0])) {
      StoreTransposed(run[0], block);
    } else {
      RunForRows(run, block);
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
    ForRows(block, [&](Register) { AddTurnToTotals(loop); });
  });
  done_.resize(outside);
}

}  // namespace tensorwise::jit
