// The inner product of tiles.h for Op::kDotBits.
//
// A word's dot product is `pop(present) - 2 * pop((signs ^ b) & present)`. The first term is the
// row's own. The second is counted in one of two ways:
//
// - By vector popcounts, on words as they are.
// - By looking bytes up, where the target has only that. A panel then has a byte for each four bits
//   of `b`. Four bits of a pair of rows have a table, which says how many differ from each four of
//   `b`: for one row in its low nibbles, and for the other in its high ones. So one lookup takes
//   four steps, for two rows and as many columns as a vector has bytes.
//
// Either way, a slab of the rows is first rewritten for the tiles.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/jit/schedules/tiles.h"

namespace tensorwise::jit {

class BitTiles {
 public:
  // So many words make a slab: whole vectors of them, and a panel that fits the first cache.
  static constexpr int64_t kSlabWords = 40;
  // So many rows' tables fit the second.
  static constexpr int64_t kMostRows = 72;

  // Gives a row's words from a step on.
  using Words = absl::FunctionRef<Register(Register row, Register step, Across)>;

  BitTiles(LoopBuilder& builder, const Size& columns);

  // A tile's size, and a panel's bytes for each word.
  int height() const { return looks_up_ ? 4 : kTileRows; }
  int lanes() const { return lanes_; }
  int word_bytes() const { return looks_up_ ? 8 : 4; }

  // Puts some neighbouring columns' words in the panel's row for that step.
  void StoreInPanel(Memory panel, Register step, Register column, Register words) const;

  void TakeRows(Register count, Register steps, Words words);

  // The totals of an even number of rows from `first`. The last row stands in for any that do not
  // exist.
  std::vector<Register> Tile(Memory panel, Register steps, Register first, int rows) const;

 private:
  // Where the pair that starts at that row has its words, or its tables.
  Memory Pair(Register row, DType dtype) const;
  void TakePair(Register row, Register count, Register steps, Words words) const;
  void MakeTables(Register row, Register steps) const;
  std::vector<Register> Zeros(DType dtype, int lanes, int count) const;
  std::vector<Register> ByPopcounts(Memory panel, Register steps, Register first, int rows) const;
  std::vector<Register> ByLookups(Memory panel, Register steps, Register first, int rows) const;

  LoopBuilder& builder_;
  const bool looks_up_;
  const int lanes_;
  // Follows the rewriting of the rows.
  Register taken_;
};

}  // namespace tensorwise::jit
