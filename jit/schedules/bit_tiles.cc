#include "tensorwise/jit/schedules/bit_tiles.h"

#include <algorithm>

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"

namespace tensorwise::jit {
namespace {

using ops::scalar::operator<<;

constexpr int kTableBytes = 16;
constexpr int kLookupsInWord = 8;
// A nibble holds the counts of 3 lookups, and a byte those of 63.
constexpr int kLookupsInNibble = 3;
constexpr int64_t kLookupsInRun = 63;
constexpr int kWordsTakenTogether = 8;
static_assert(BitTiles::kSlabWords % kWordsTakenTogether == 0);

// The scratch holds a panel, one pair's words on their way to becoming tables, and then the pairs.
// Before each are its rows' counts of what is present. A pair's word has four parts: its rows'
// signs, and what they have present.
constexpr int kPairParts = 4;
constexpr int64_t kSpareStart = BitTiles::kSlabWords * kWidestPanel * kLookupsInWord;
constexpr int64_t kPairsStart = kSpareStart + BitTiles::kSlabWords * kTableBytes + 64;
constexpr int64_t kPairBytes = BitTiles::kSlabWords * kLookupsInWord * kTableBytes + 64;
static_assert(kPairsStart + (BitTiles::kMostRows + kTileRows) / 2 * kPairBytes <= kPanelBytes);

Register PopCount(Register words) { return ops::scalar::Apply(Op::kPopCount, {words}); }

}  // namespace

BitTiles::BitTiles(LoopBuilder& builder, const Size& columns)
    : builder_(builder),
      looks_up_(builder.features().byte_lookup && !builder.features().vector_popcount),
      lanes_(!looks_up_ ? PanelWidth(builder.features(), DType::kInt32, columns)
             : columns.IsFixedAtMost(kWidestPanel / 2) ? kWidestPanel / 2
                                                       : kWidestPanel) {}

// A word's even nibbles come first, and then its odd ones.
void BitTiles::StoreInPanel(Memory panel, Register step, Register column, Register words) const {
  if (!looks_up_) return builder_.Store(panel, step * lanes_ + column, words);
  panel.dtype = DType::kUInt8;
  for (int k = 0; k < kLookupsInWord; ++k) {
    builder_.Store(panel, (step * kLookupsInWord + k) * lanes_ + column,
                   Convert((words >> (k % 4 * 8 + k / 4 * 4)) & 15, panel.dtype));
  }
}

Memory BitTiles::Pair(Register row, DType dtype) const {
  return {dtype, builder_.Word(kPanelWord) + (row * (kPairBytes / 2) + kPairsStart), taken_};
}

void BitTiles::TakeRows(Register count, Register steps, Words words) {
  // The last tile may have more rows than are left.
  builder_.Loop(builder_.Integer(0), looks_up_ ? count : count + 2, 2, [&](Register row) {
    TakePair(row, count, steps, words);
    if (looks_up_) MakeTables(row, steps);
  });
  taken_ = builder_.Fence();
}

void BitTiles::TakePair(Register row, Register count, Register steps, Words words) const {
  constexpr int kTogether = kWordsTakenTogether;
  const Memory pair = Pair(row, DType::kUInt32);
  const Memory to = looks_up_ ? Memory{pair.dtype, builder_.Word(kPanelWord) + kSpareStart} : pair;
  const Register zeros = builder_.Splat(builder_.Constant({to.dtype}), kTogether);
  const Register totals[] = {builder_.Local(zeros), builder_.Local(zeros)};
  auto take = [&](Register step, Register active) {
    std::vector<Register> parts(kPairParts);
    for (const int k : {0, 1}) {
      // Those that are masked out are 0.
      const Register both = words(AtMost(row + k, count - 1), step, {{}, kTogether, active});
      parts[k] = Convert(both, to.dtype);
      parts[2 + k] = Convert(both >> 32, to.dtype);
      builder_.Write(totals[k], builder_.Read(totals[k]) + PopCount(parts[2 + k]));
    }
    // For tables, a byte has a nibble of each row.
    constexpr int kLow = 0x0f0f0f0f;
    for (int k = 0; k < kPairParts && looks_up_; k += 2) {
      const Register swapped = ((parts[k] >> 4) ^ parts[k + 1]) & kLow;
      parts[k] = parts[k] ^ (swapped << 4);
      parts[k + 1] = parts[k + 1] ^ swapped;
    }
    const Register all = builder_.Concatenate(parts);
    builder_.Store(to, step * kPairParts,
                   builder_.Shuffle(all, all, kPairParts * kTogether, [&](int lane) {
                     return lane % kPairParts * kTogether + lane / kPairParts;
                   }));
  };
  const Register whole = steps & -kTogether;
  builder_.Loop(builder_.Integer(0), whole, kTogether, [&](Register step) { take(step, {}); });
  builder_.If(whole < steps, [&] { take(whole, steps - whole); });
  for (const int k : {0, 1}) {
    builder_.Store(pair, builder_.Integer(k - 2),
                   FoldLanes(builder_, Op::kAdd, builder_.Read(totals[k])));
  }
}

void BitTiles::MakeTables(Register row, Register steps) const {
  constexpr int kBytes = 2 * kTableBytes;
  const Memory words{DType::kUInt8, builder_.Word(kPanelWord) + kSpareStart, builder_.Fence()};
  const Register lanes = builder_.Iota(words.dtype, kBytes);
  const Register b = (lanes & 15) * 0x11;
  const Register counts = PopCount(builder_.Iota(words.dtype, kTableBytes));
  builder_.Loop(builder_.Integer(0), steps, 1, [&](Register step) {
    const Register word = builder_.Load(words, step * kTableBytes, kTableBytes);
    for (int k = 0; k < kLookupsInWord; k += 2) {
      auto spread = [&](int first) { return builder_.LookUpBytes(word, (lanes >> 4) + first); };
      const Register flipped = spread(k) ^ b;
      const Register differing = flipped & spread(kLookupsInWord + k);
      const Register low = builder_.LookUpBytes(counts, differing & 15);
      builder_.Store(Pair(row, words.dtype), (step * kLookupsInWord + k) * kTableBytes,
                     low | builder_.LookUpBytes(counts << 4, differing >> 4));
    }
  });
  // The last turn of a tile may take two lookups too many.
  builder_.Store(Pair(row, words.dtype), steps * (kLookupsInWord * kTableBytes), lanes & 0);
}

std::vector<Register> BitTiles::Tile(Memory panel, Register steps, Register first, int rows) const {
  std::vector<Register> totals =
      looks_up_ ? ByLookups(panel, steps, first, rows) : ByPopcounts(panel, steps, first, rows);
  for (int row = 0; row < rows; ++row) {
    const Register differing = Convert(totals[row], DType::kInt32);
    const Register present =
        builder_.Load(Pair(first + (row & -2), DType::kInt32), builder_.Integer(row % 2 - 2));
    totals[row] = present - (differing + differing);
  }
  return totals;
}

std::vector<Register> BitTiles::Zeros(DType dtype, int lanes, int count) const {
  std::vector<Register> locals(count);
  for (Register& local : locals)
    local = builder_.Local(builder_.Splat(builder_.Constant({dtype}), lanes));
  return locals;
}

std::vector<Register> BitTiles::ByPopcounts(Memory panel, Register steps, Register first,
                                            int rows) const {
  std::vector<Register> totals = Zeros(panel.dtype, lanes_, rows);
  builder_.Loop(builder_.Integer(0), steps, 1, [&](Register step) {
    const Register b = builder_.Load(panel, step * lanes_, lanes_);
    for (int row = 0; row < rows; ++row) {
      auto part = [&](int k) {
        return builder_.Load(Pair(first, panel.dtype),
                             step * kPairParts + (row / 2 * kPairBytes / 4 + row % 2 + k));
      };
      const Register flipped = part(0) ^ b;
      builder_.Write(totals[row], builder_.Read(totals[row]) + PopCount(flipped & part(2)));
    }
  });
  for (Register& total : totals) total = builder_.Read(total);
  return totals;
}

std::vector<Register> BitTiles::ByLookups(Memory panel, Register steps, Register first,
                                          int rows) const {
  panel.dtype = DType::kUInt8;
  const int pairs = rows / 2;
  // As `bytes` and `highs` below, but for the counts of two neighbouring columns.
  const std::vector<Register> twos = Zeros(DType::kUInt16, lanes_ / 2, rows);
  const std::vector<Register> seconds = Zeros(DType::kUInt16, lanes_ / 2, rows);
  auto add = [&](Register local, Register more) {
    builder_.Write(local, builder_.Read(local) + more);
  };
  const Register lookups = steps * kLookupsInWord;
  builder_.Loop(builder_.Integer(0), lookups, kLookupsInRun, [&](Register begin) {
    // The sums of whole bytes wrap, and those of their high nibbles are then taken out of them.
    const std::vector<Register> bytes = Zeros(panel.dtype, lanes_, pairs);
    const std::vector<Register> highs = Zeros(panel.dtype, lanes_, pairs);
    const Register end = AtMost(lookups, begin + kLookupsInRun);
    builder_.Loop(begin, end, kLookupsInNibble, [&](Register lookup) {
      std::vector<Register> sums(pairs);
      for (int k = 0; k < kLookupsInNibble; ++k) {
        const Register b = builder_.Load(panel, (lookup + k) * lanes_, lanes_);
        for (int pair = 0; pair < pairs; ++pair) {
          const Register table =
              builder_.Load(Pair(first, panel.dtype),
                            (lookup + k) * kTableBytes + pair * kPairBytes, kTableBytes);
          const Register counts = builder_.LookUpBytes(table, b);
          sums[pair] = k == 0 ? counts : sums[pair] + counts;
        }
      }
      for (int pair = 0; pair < pairs; ++pair) {
        add(bytes[pair], sums[pair]);
        add(highs[pair], sums[pair] >> 4);
      }
    });
    for (int row = 0; row < rows; ++row) {
      Register counts = builder_.Read(highs[row / 2]);
      if (row % 2 == 0) counts = builder_.Read(bytes[row / 2]) - (counts << 4);
      add(twos[row], builder_.Regroup(counts, DType::kUInt16));
      add(seconds[row], builder_.Regroup(counts, DType::kUInt16) >> 8);
    }
  });
  std::vector<Register> totals;
  for (int row = 0; row < rows; ++row) {
    const Register second = builder_.Read(seconds[row]);
    totals.push_back(builder_.Shuffle(builder_.Read(twos[row]) - (second << 8), second, lanes_,
                                      [&](int lane) { return lane / 2 + lane % 2 * lanes_ / 2; }));
  }
  return totals;
}

}  // namespace tensorwise::jit
