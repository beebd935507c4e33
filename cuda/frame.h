// What a kernel and its executor agree on. The words extend those of jit/loop/frame.h, and a kernel
// is passed only those that it reads.
#pragma once

#include <cstdint>

#include "tensorwise/jit/loop/frame.h"

namespace tensorwise::cuda {

// Warps never wait for each other, so a block is only as large as keeps a multiprocessor full.
inline constexpr int kBlockThreads = 128;
// A team has `1 << shift` threads, and at most a warp.
inline constexpr int kWarpShift = 5;
inline constexpr int kWarpThreads = 1 << kWarpShift;
// The neighbouring elements that a thread takes together: a quad.
inline constexpr int kThreadLanes = 4;
// The rows that a team takes through a product's tiles together.
inline constexpr int kBlockRows = 16;

// Whether a team's slot of a buffer has a part for each of those rows, each of whole quads.
inline bool HasRows(const jit::Buffer& buffer) { return buffer.for_each_row && buffer.lanes == 1; }

// A block's teams are of one size, so the last of each size may have idle ones.
constexpr int64_t BlocksFor(int64_t teams, int shift) {
  const int64_t in_block = kBlockThreads >> shift;
  return teams / in_block + (teams % in_block != 0 ? 1 : 0);
}

// An entry of the list of chunks.
struct ChunkItem {
  int64_t member;
  int64_t chunk;
  int64_t chunks;
};

// A fault's key: the member; its stage and the turn of its sweep; the check and the place within
// that turn; and the culprit's bits.
inline constexpr int kFaultKeyWords = 4;
inline constexpr int kFaultPlaceBits = 40;

// NOLINTNEXTLINE(performance-enum-size): these index an array.
enum GridWord : int {
  kRoundWord,
  kIsLastRoundWord,
  // The work's blocks come in order: first those of chunks, then those of whole members, from the
  // largest teams to the smallest. These are where each kind ends.
  kChunkBlocksWord,
  kBlocksWord,
  kChunkShiftWord,
  // The address of the ChunkItems, or 0 if every member has `kChunksEachWord` of them.
  kChunkListWord,
  kChunksEachWord,
  // The address of the whole members' numbers as uint32, or 0 if they are 0, 1, 2, ... A team with
  // one of `kMemberLimitWord` or more has no work.
  kMemberListWord,
  kMemberLimitWord,
  // For each shift: its first block, and what to add to a team's number for its place in the list.
  kFirstBlockWords,
  kPlaceWords = kFirstBlockWords + kWarpShift + 1,
  // Blind work is listed as whole members, one for each chunk of the rows of this many.
  kBlindMembersWord = kPlaceWords + kWarpShift + 1,
  // A bounded grid has this many blocks, and takes turns over the work's.
  kGridBlocksWord,
  // So many threads of the grid have a share of scratch: mostly, those of the smallest team.
  kShareShiftWord,
  // Addresses: a ticket for each chunk, and for each share.
  kChunkTicketsWord,
  kShareTicketsWord,
  // As ReportFault takes them.
  kFaultRecordWord,
  kFaultPassWord,
  kGridWords,
};

inline int WordOf(const jit::Launch& launch, int grid_word) {
  return jit::FrameWords(launch) + grid_word;
}

// For a buffer that has a slot for each chunk, share or thread: their address, and the elements in
// each.
inline int SlotsWord(const jit::Launch& launch, jit::BufferId buffer) {
  return WordOf(launch, kGridWords) + 2 * buffer.index;
}
inline int SlotSizeWord(const jit::Launch& launch, jit::BufferId buffer) {
  return SlotsWord(launch, buffer) + 1;
}

inline int AllWords(const jit::Launch& launch) {
  return SlotsWord(launch, {launch.buffers.size()});
}

}  // namespace tensorwise::cuda
