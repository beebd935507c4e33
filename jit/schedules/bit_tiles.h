// The inner product of tiles.h for Op::kDotBits.
//
// A word's dot product is `pop(present) - 2 * pop((signs ^ b) & present)`. The first term is the
// row's own. The second is counted in one of two ways:
//
// - By vector popcounts, on words as they are.
// - By looking bytes up, where the target has only that. Four bits of `a` choose a table, which
// says
//   for each four bits of `b` how many differ. So one lookup and one addition take four steps of as
//   many columns as a vector has bytes. A panel then has a byte for each four bits.
//
// Either way, a slab of the block's rows is first rewritten for the tiles.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/jit/schedules/tiles.h"

namespace tensorwise::jit {

// What kBitTablesWord points to.
const uint8_t* BitTables();

class BitTiles {
 public:
  // So many words make a slab: whole vectors of them, and a panel that fits the first cache.
  static constexpr int64_t kSlabWords = 40;

  BitTiles(LoopBuilder& builder, const Size& columns);

  // A panel's width, and its bytes for each word.
  int lanes() const { return lanes_; }
  int word_bytes() const { return looks_up_ ? 8 : 4; }

  // Puts some neighbouring columns' words in the panel's row for that step.
  void StoreInPanel(Memory panel, Register step, Register column, Register words) const;

  // `words` gives those of a row from a step on, with as many lanes as it is told.
  void TakeRows(Register count, Register steps,
                absl::FunctionRef<Register(Register row, Register step, Across)> words);

  // The totals of `height` rows from `first`. The last row stands in for any that do not exist.
  std::vector<Register> Tile(Memory panel, Register steps, Register first, int height) const;

 private:
  Memory Row(Register row, DType dtype) const;
  std::vector<Register> ByPopcounts(Memory panel, Register steps, Register first, int height) const;
  std::vector<Register> ByLookups(Memory panel, Register steps, Register first, int height) const;

  LoopBuilder& builder_;
  const bool looks_up_;
  const int lanes_;
  // Follows the rewriting of the rows.
  Register taken_;
};

}  // namespace tensorwise::jit
