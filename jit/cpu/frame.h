// One thread's frame for a launch, and the scratch that it points to.
#pragma once

#include <bit>
#include <cstdint>

#include "absl/container/fixed_array.h"
#include "tensorwise/jit/cpu/job.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/scratch.h"

namespace tensorwise::jit::cpu {

// Above this mean length, one member after another beats the list of pieces (mse/medium).
inline constexpr int64_t kLongestMeanInPieces = 64;

class Frame {
 public:
  explicit Frame(Job& job);

  int64_t* words() { return words_.data(); }
  int64_t& operator[](int word) { return words_[word]; }
  int64_t first() const { return words_[kFirstWord]; }
  int64_t count() const { return words_[kCountWord]; }
  int64_t end() const { return first() + count(); }

  // Whether a check has failed, or some thread of the job has run out of memory.
  bool failed() const {
    return (words_[kFaultWord] | job_.refused_bytes.load(std::memory_order_relaxed)) != 0;
  }

  void TakeFault(const Frame& helper) {
    for (const int word : {kFaultWord, kCulpritWord}) words_[word] = helper.words_[word];
  }

  // Moves to a block, with new scratch.
  void Enter(int64_t first, int64_t count);
  // Moves to the block of `owner`, whose kBlock buffers it shares.
  void Join(const Frame& owner);

  // Scratch that lasts until the next move. If it cannot be had, null, and the frame has failed.
  void* Take(int64_t bytes);

  // Points `word` at `address`, where the block's first member has `offset` units of `bytes` before
  // it.
  void Point(int word, const void* address, int64_t bytes = 0, int64_t offset = 0) {
    // The kernel adds the offset back, so wrapping does no harm.
    words_[word] = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) -
                                        static_cast<uint64_t>(bytes) * offset);
  }
  // The reverse.
  void* Follow(int word, int64_t bytes, int64_t offset) const {
    return std::bit_cast<void*>(words_[word] + static_cast<uint64_t>(bytes) * offset);
  }

  // Aims the Prefetcher at `streams`, `units` of their domain and then `bytes` past the block's
  // start.
  void StartClock(absl::Span<const StreamCode> streams, int64_t units, int64_t bytes);
  // Sets the rate at which the clock would have kept pace with `units`.
  void StopClock(int64_t units);
  // Between workers, the rate is kept in one of LaunchCode::rates.
  void LoadRate(size_t index);
  void SaveRate(size_t index) const;

 private:
  void TakeOwnScratch();
  void TakeScratchForTiles();
  // Of a kLoop buffer, for the block's longest member.
  int64_t BytesOf(const BufferCode& buffer) const;

  Job& job_;
  const LaunchCode& code_;
  absl::FixedArray<int64_t, 64> words_;
  Scratch scratch_;
};

}  // namespace tensorwise::jit::cpu
