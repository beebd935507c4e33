// The frame: a kernel's arguments, as int64 words.
#pragma once

#include <cstdint>

#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// NOLINTNEXTLINE(performance-enum-size): these index an array.
enum FrameWord : int {
  // The block: `count` members from `first`, out of the batch's `members`.
  kFirstWord,
  kCountWord,
  kMembersWord,
  // The part of the chunked loop to run. It stops at the loop's own end.
  kBeginWord,
  kEndWord,
  // The address of the schedule's scratch.
  kScratchWord,
  // The addresses at which the list of pieces or of cohorts starts and ends.
  kListWord,
  kListEndWord,
  // The address of a byte for each of the block's packed rows: its member, within the block.
  kRowMembersWord,
  // The address of int64s: the bytes from one cohort to the next, and to its row for each domain.
  kCohortLayoutWord,
  // The most rows in a block of tiles, and the address of scratch for a panel.
  kTileRowsWord,
  kPanelWord,
  // The part to run of the loops that are shared out, from a multiple of kWidestPanel.
  kFirstColumnWord,
  kEndColumnWord,
  // 0 until a check fails. Then the check's term number plus 1, and its culprit's bits.
  kFaultWord,
  kCulpritWord,
  // The Prefetcher's clock and rate, and for each stream the address at which the clock is 0.
  kClockWord,
  kRateWord,
  kStreamWords,
  kFixedWords = kStreamWords + kMostStreams,
};

// The address of the offsets of `launch.domains[domain]`.
inline int DomainWord(int domain) { return kFixedWords + domain; }

// The address of a buffer, less whatever makes member m start at element `factor * offsets[m]`.
inline int BufferWord(const Launch& launch, BufferId buffer) {
  return DomainWord(static_cast<int>(launch.domains.size())) + buffer.index;
}

inline int FrameWords(const Launch& launch) { return BufferWord(launch, {launch.buffers.size()}); }

}  // namespace tensorwise::jit
