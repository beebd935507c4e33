// Takes a range of members through a launch's stages, a block at a time, on one thread.
//
// It sizes each block to stay in the cache, and picks each stage's schedule by the block's lengths.
// A long member is a block of its own, whose chunks other threads may take.
#pragma once

#include <cstdint>

#include "tensorwise/jit/cpu/frame.h"
#include "tensorwise/jit/cpu/job.h"

namespace tensorwise::jit::cpu {

class Worker {
 public:
  explicit Worker(Job& job) : job_(job), code_(job.code), frame_(job) {}

  // Where a kPartial buffer accumulates from now on.
  void SetPartial(const BufferCode& buffer, void* elements) { frame_.Point(buffer.word, elements); }

  // These stop at a fault, or if memory runs out, and tell the job.
  void Run(int64_t begin, int64_t end);
  // For a job that is small, with none of the choices that larger ones repay.
  void RunSmall();

 private:
  void RunCohorts(int64_t begin, int64_t end);
  int64_t BlockSize(int64_t first, int64_t most) const;
  bool HasLongMember(int64_t begin, int64_t end) const;
  bool RunBlock(int64_t first, int64_t count);
  void FindFault(int64_t begin, int64_t end);
  int RunStage(const StageCode& stage);
  bool MakeList(const StageCode& stage, KernelFunction kernel, KernelFunction& listed, int word,
                int64_t bytes);
  void RunInChunks(const StageCode& stage, int64_t length);
  void ShareOutTiles(const StageCode& stage, int64_t rows);
  void Call(const StageCode& stage, KernelFunction kernel, int stages = 1);
  void CallTimed(const StageCode& stage, KernelFunction kernel, int stages);
  void CallMembers(const StageCode& stage);

  Job& job_;
  const LaunchCode& code_;
  // Whether some stage has run the block in chunks.
  bool chunked_ = false;
  // The kernels that made the block's lists.
  KernelFunction pieces_by_ = nullptr;
  KernelFunction row_members_by_ = nullptr;
  Frame frame_;
};

}  // namespace tensorwise::jit::cpu
