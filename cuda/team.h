// A team: the threads of one warp that share a member or a chunk. Its size is a power of two, which
// may be known only at run time, so one kernel serves every length.
#pragma once

#include "absl/functional/function_ref.h"
#include "tensorwise/cuda/frame.h"
#include "tensorwise/jit/loop/builder.h"

namespace tensorwise::cuda {

using jit::LoopBuilder;
using jit::Register;
// The operators on registers.
using namespace ops::scalar;

// A GPU takes two instructions or more for each on 64 bits, so what fits 32 is kept in them.
inline Register Narrow(Register r) { return Convert(r, DType::kUInt32); }
inline Register Widen(Register r) { return Convert(r, DType::kInt64); }

// Its registers are uint32.
struct Team {
  // Of the team that has `thread`. `small` promises that it is not a whole warp.
  Team(LoopBuilder& builder, Register thread, Register shift, bool small = false)
      : builder(builder), small(small), shift(shift) {
    const std::optional<int64_t> known = builder.IntegerOf(shift);
    size = known ? Like(shift, 1 << *known) : Like(shift, 1) << shift;
    rank = thread & (size - 1);
    mask = IsWarp() ? Like(shift, -1)
                    : (Like(shift, -1) >> (kWarpThreads - size))
                          << ((thread & (kWarpThreads - 1)) - rank);
  }

  // Whether that is known before the kernel runs.
  bool IsWarp() const { return builder.IntegerOf(shift) == kWarpShift; }

  // Combines the threads' values in halves: each with the one furthest away, and so on. Every
  // thread gets the total.
  Register Fold(ops::Op op, Register value) const;

  // Makes each thread's stores so far visible to the others.
  void Barrier() const { builder.Do("Barrier", {mask}); }

  // Deals [begin, end) out, an element to each thread in turn. The loop counts its turns, so that
  // it can be unrolled.
  void Deal(Register begin, Register end, absl::FunctionRef<void(Register)> turn) const {
    const Register first = begin + Widen(rank);
    builder.Loop(builder.Integer(0), ((end - first - 1) >> Widen(shift)) + 1, 1,
                 [&](Register round) { turn(first + round * Widen(size)); });
  }

  LoopBuilder& builder;
  bool small;
  Register shift;
  Register size;
  Register rank;
  // The bits of its threads, and of any others of the warp that are known to be in step with them.
  Register mask;
};

}  // namespace tensorwise::cuda
