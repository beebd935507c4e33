// Loop nests for a team. Its threads split the vector loop of a nest, and all run the loops around
// it in step.
//
// A reduction along the vector loop has the order of a whole warp that takes 256 elements a turn,
// two quads to a thread:
//
//   1. Packed quads each fold as `(0+1) + (2+3)`, and the two are combined. Spread ones fold in
//      halves: each element with the one 128 away, then 64, then 32.
//   2. The thread combines its turns in order, a float32 sum in float64, and rounds.
//   3. The threads fold in halves: each with the one 16 away, then 8, and so on.
//
// A smaller team does the same with its own size in place of 32. If it needs only one turn, all
// that it leaves out are steps that combine with the identity. So the bits are the same for any
// team that is large enough, whatever else the launch computes.
#pragma once

#include <utility>
#include <vector>

#include "tensorwise/cuda/schedule.h"
#include "tensorwise/cuda/team.h"
#include "tensorwise/cuda/tiles.h"
#include "tensorwise/jit/loop/nest_emitter.h"

namespace tensorwise::cuda {

class TeamNest final : public jit::NestEmitter {
 public:
  TeamNest(const Team& team, const jit::Launch& launch, const Schedule& schedule)
      : NestEmitter(team.builder, launch, launch.stages[0]), team_(team), schedule_(schedule) {}

  // Runs [begin, end) of the stage's chunked loop. Every thread gets the total of each reduction.
  // `part` is none unless the stage has several.
  std::vector<Register> RunSweep(Register begin, Register end, Register part);

 private:
  std::vector<Register> RunInnerLoop(const jit::Loop& loop) override;
  void ForTurns(const jit::Loop& loop, Register begin, Register end, jit::Turn turn) override;
  Register ChunkBegin() override { return begin_; }
  void Fail(jit::TermId check, Register failed, Register culprit) override;
  void Perform(const jit::Action& action, Register value, Register slot) override;
  void Once(absl::FunctionRef<void()> write) override { builder_.If(team_.rank == 0, write); }

  std::vector<Register> Split(const jit::Loop& loop, Register begin, Register end);
  // Runs this thread's two quads of one turn, perhaps the `only` one, and gives what they add to
  // each reduction. `left` is how many of the turn's elements there are from `first` on.
  std::vector<Register> RunQuads(const jit::Loop& loop, Register first, Register left, bool only);
  void StartLoads(const jit::Loop& loop);
  // The turns of a loop that are this team's.
  std::pair<Register, Register> RangeOf(const jit::Loop& loop);

  // In row_blocks.cc.
  void ForRowBlocks(const jit::Loop& rows, Register begin, Register end, jit::Turn turn);
  void RunLoopsForRows(const jit::Body& body, const RowBlock& block);
  void RunLoopRoundTiles(const jit::Loop& loop, const RowBlock& block);

  const Team& team_;
  const Schedule& schedule_;
  Register begin_;
  Register end_;
  Register part_;
  // The loops around the body being written, and whether the threads split one of them.
  std::vector<const jit::Loop*> nest_;
  bool split_ = false;
};

}  // namespace tensorwise::cuda
