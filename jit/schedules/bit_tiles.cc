#include "tensorwise/jit/schedules/bit_tiles.h"

#include <array>
#include <bit>

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"

namespace tensorwise::jit {
namespace {

using ops::scalar::operator<<;
using ops::scalar::operator/;

// A table has a byte for each four bits of `b`. There is one for each four of signs and of
// presence.
constexpr int kTableBytes = 16;
constexpr int kLookupsInWord = 8;
// A byte holds the counts of 63 lookups.
constexpr int64_t kWordsInRun = 7;
constexpr int kLookupsInTurn = 2;
constexpr int kWordsTakenTogether = 8;

// The scratch holds a panel, and then the rows. A row has its count of what is present, and then
// for each word its two halves, or the offsets of its eight tables.
constexpr int64_t kRowsStart = BitTiles::kSlabWords * kWidestPanel * kLookupsInWord;
constexpr int64_t kRowHeadBytes = 64;
constexpr int64_t kRowBytes = kRowHeadBytes + 16 * BitTiles::kSlabWords;
static_assert(BitTiles::kSlabWords % kWordsTakenTogether == 0);
static_assert(kRowsStart + (kMostTileRows + kTileRows) * kRowBytes <= kPanelBytes);

constexpr auto kBitTables = [] {
  std::array<uint8_t, size_t{256} * kTableBytes> tables = {};
  for (unsigned i = 0; i < tables.size(); ++i)
    tables[i] = std::popcount((i ^ i >> 4) & i >> 8 & 15);
  return tables;
}();

Register PopCount(Register words) { return ops::scalar::Apply(Op::kPopCount, {words}); }

}  // namespace

const uint8_t* BitTables() { return kBitTables.data(); }

BitTiles::BitTiles(LoopBuilder& builder, const Size& columns)
    : builder_(builder),
      looks_up_(builder.features().byte_lookup && !builder.features().vector_popcount),
      lanes_(!looks_up_ ? PanelWidth(builder.features(), DType::kInt32, columns)
             : columns.IsFixedAtMost(kWidestPanel / 2) ? kWidestPanel / 2
                                                       : kWidestPanel) {}

// Lookup `2q + h` of a word takes its nibble `q + 4h`.
void BitTiles::StoreInPanel(Memory panel, Register step, Register column, Register words) const {
  if (!looks_up_) return builder_.Store(panel, step * lanes_ + column, words);
  panel.dtype = DType::kUInt8;
  for (int k = 0; k < kLookupsInWord; ++k) {
    builder_.Store(panel, (step * kLookupsInWord + k) * lanes_ + column,
                   Convert((words >> (k / 2 * 4 + k % 2 * 16)) & 15, panel.dtype));
  }
}

Memory BitTiles::Row(Register row, DType dtype) const {
  return {dtype, builder_.Word(kPanelWord) + (row * kRowBytes + (kRowsStart + kRowHeadBytes)),
          taken_};
}

void BitTiles::TakeRows(Register count, Register steps,
                        absl::FunctionRef<Register(Register, Register, Across)> words) {
  constexpr int kTogether = kWordsTakenTogether;
  const Register tiles = (count + (kTileRows - 1)) / builder_.Integer(kTileRows);
  builder_.Loop(builder_.Integer(0), tiles * kTileRows, 1, [&](Register row) {
    const Memory to = Row(row, DType::kUInt32);
    const Register total = builder_.Local(builder_.Splat(builder_.Constant({to.dtype}), kTogether));
    auto take = [&](Register step, Register active) {
      // Those that are masked out are 0.
      const Register both = words(AtMost(row, count - 1), step, {{}, kTogether, active});
      const Register signs = Convert(both, to.dtype);
      const Register present = Convert(both >> 32, to.dtype);
      builder_.Write(total, builder_.Read(total) + PopCount(present));
      std::vector<Register> parts = {signs, present};
      if (looks_up_) {
        parts.clear();
        for (int shift = 0; shift < 16; shift += 4)
          parts.push_back(((signs >> shift) & 0xf000f) << 4 | ((present >> shift) & 0xf000f) << 8);
      }
      const int each = static_cast<int>(parts.size());
      const Register all = builder_.Concatenate(parts);
      builder_.Store(to, step * each, builder_.Shuffle(all, all, each * kTogether, [&](int lane) {
        return lane % each * kTogether + lane / each;
      }));
    };
    const Register whole = steps & -kTogether;
    builder_.Loop(builder_.Integer(0), whole, kTogether, [&](Register step) { take(step, {}); });
    builder_.If(whole < steps, [&] { take(whole, steps - whole); });
    builder_.Store(to, builder_.Integer(-1), FoldLanes(builder_, Op::kAdd, builder_.Read(total)));
  });
  taken_ = builder_.Fence();
}

std::vector<Register> BitTiles::Tile(Memory panel, Register steps, Register first,
                                     int height) const {
  std::vector<Register> totals =
      looks_up_ ? ByLookups(panel, steps, first, height) : ByPopcounts(panel, steps, first, height);
  for (int row = 0; row < height; ++row) {
    const Register differing = Convert(builder_.Read(totals[row]), DType::kInt32);
    totals[row] = builder_.Load(Row(first + row, DType::kInt32), builder_.Integer(-1)) -
                  (differing + differing);
  }
  return totals;
}

// These two give a local for each row.
std::vector<Register> BitTiles::ByPopcounts(Memory panel, Register steps, Register first,
                                            int height) const {
  std::vector<Register> totals(height);
  for (Register& total : totals)
    total = builder_.Local(builder_.Splat(builder_.Constant({panel.dtype}), lanes_));
  const Memory rows = Row(first, panel.dtype);
  builder_.Loop(builder_.Integer(0), steps, 1, [&](Register step) {
    const Register b = builder_.Load(panel, step * lanes_, lanes_);
    for (int row = 0; row < height; ++row) {
      auto half = [&](int k) { return builder_.Load(rows, step * 2 + (row * kRowBytes / 4 + k)); };
      const Register differing = half(0) ^ b;
      builder_.Write(totals[row], builder_.Read(totals[row]) + PopCount(differing & half(1)));
    }
  });
  return totals;
}

std::vector<Register> BitTiles::ByLookups(Memory panel, Register steps, Register first,
                                          int height) const {
  auto zeros = [&](DType dtype) {
    std::vector<Register> locals(height);
    for (Register& local : locals)
      local = builder_.Local(builder_.Splat(builder_.Constant({dtype}), lanes_));
    return locals;
  };
  panel.dtype = DType::kUInt8;
  const Memory offsets = Row(first, DType::kUInt16);
  const Memory tables{DType::kUInt8, builder_.Word(kBitTablesWord)};
  const std::vector<Register> totals = zeros(DType::kUInt16);
  const Register lookups = steps * kLookupsInWord;
  builder_.Loop(builder_.Integer(0), lookups, kWordsInRun * kLookupsInWord, [&](Register begin) {
    const std::vector<Register> counts = zeros(DType::kUInt8);
    const Register end = AtMost(lookups, begin + kWordsInRun * kLookupsInWord);
    builder_.Loop(begin, end, kLookupsInTurn, [&](Register index) {
      for (int k = 0; k < kLookupsInTurn; ++k) {
        const Register b = builder_.Load(panel, (index + k) * lanes_, lanes_);
        for (int row = 0; row < height; ++row) {
          const Register offset = builder_.Load(offsets, index + (row * kRowBytes / 2 + k));
          const Register table = builder_.Load(tables, Convert(offset, DType::kInt64), kTableBytes);
          builder_.Write(counts[row], builder_.Read(counts[row]) + builder_.LookUpBytes(table, b));
        }
      }
    });
    for (int row = 0; row < height; ++row) {
      const Register count = Convert(builder_.Read(counts[row]), DType::kUInt16);
      builder_.Write(totals[row], builder_.Read(totals[row]) + count);
    }
  });
  return totals;
}

}  // namespace tensorwise::jit
