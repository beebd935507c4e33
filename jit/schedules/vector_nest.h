// Loop nests for one thread with vector registers.
//
// A vector loop runs its body on whole vectors, and then under a mask on what is left.
#pragma once

#include <cstdint>
#include <vector>

#include "tensorwise/jit/loop/nest_emitter.h"
#include "tensorwise/jit/schedules/prefetcher.h"

namespace tensorwise::jit {

class VectorNest final : public NestEmitter {
 public:
  VectorNest(LoopBuilder& builder, const Launch& launch, const Stage& stage)
      : NestEmitter(builder, launch, stage), prefetcher_(builder, launch) {}

  Prefetcher& prefetcher() { return prefetcher_; }

  // Calls `turn` for whole vectors over [begin, end), `copies` at a time, and then for what is
  // left. Each time round, it may prefetch `bytes`.
  void ForVectors(Register begin, Register end, int lanes, int copies, int64_t bytes, Turn turn);
  // How many turns of a loop to write side by side.
  int CopiesOf(const Loop& loop) const;
  // How many bytes of the first stream a turn of the chunked loop can cover.
  int64_t BytesOfTurn(const Loop& loop) const;

  // Runs `loop`, which is `extent` long. Gives the lanes of each of its reductions.
  std::vector<Register> RunLoop(const Loop& loop, Register extent);
  // Runs the actions of a stage of scalars, on the members in [begin, end).
  void RunScalars(Register begin, Register end);
  // Likewise where the cursor stands. Gives what that adds to each reduction.
  std::vector<Register> RunScalarsOnce();

 private:
  std::vector<Register> RunInnerLoop(const Loop& loop) override;
  void ForTurns(const Loop& loop, Register begin, Register end, Turn turn) override;
  Register ChunkBegin() override;
  void Fail(TermId check, Register failed, Register culprit) override;

  // Whether counting and prefetching would be most of a turn, unless several stand side by side.
  bool IsCheap(const Loop& loop) const;
  void PrefetchRows(const Loop& loop, Register index);
  Register Search(const Loop& loop, Register begin, Register end);

  // These are in row_blocks.cc. The first calls `turn` once a block has been through the loops.
  void ForRowBlocks(const Loop& rows, Register begin, Register end, Turn turn);
  bool StoresDownRows(const Loop& loop) const;
  void StoreTransposed(const Loop& loop, const RowBlock& block);
  void RunLoopsForRows(const Body& body, const RowBlock& block);
  void RunLoopRoundTiles(const Loop& loop, const RowBlock& block);

  Prefetcher prefetcher_;
  VariableId row_;
};

}  // namespace tensorwise::jit
