// Keeps memory busy while a kernel computes.
//
// A block's stages alternate between waiting for memory and leaving it idle. So every loop of every
// kernel, whatever it reads itself, prefetches a little of what comes next, in proportion to its
// own length. A *clock* in the frame says how far that has got, and the executor sets its *rate* so
// that one block's work fetches one block's bytes.
#pragma once

#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// The rate is in bytes for this many instructions.
inline constexpr int kRateUnit = 256;

class Prefetcher {
 public:
  Prefetcher(LoopBuilder& builder, const Launch& launch);

  // Ends a turn of a loop, which may stand for as many as `bytes` of the narrowest stream.
  void Tick(int64_t bytes);
  // For a turn over the kLanes members from `member`, in memory that is no stream, having only a
  // few `bytes` for each. Its address is in `word`.
  void ForMembers(int word, int64_t bytes, Register member);
  // Ends the kernel.
  void Finish();

 private:
  LoopBuilder& builder_;
  const Launch& launch_;
  Register clock_;
};

}  // namespace tensorwise::jit
