#include "tensorwise/jit/schedules/tiles.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/bit_tiles.h"
#include "tensorwise/jit/schedules/prefetcher.h"
#include "tensorwise/nested/rounding.h"

namespace tensorwise::jit {
namespace {

using ops::scalar::operator/;

// For the last rows of a block. A lower tile would wait for its own totals, and take as long.
constexpr int kRowsLessInLowTile = 2;

class TileWriter {
 public:
  TileWriter(LoopBuilder& builder, NestEmitter& nest, const Launch& launch, const Loop& columns)
      : builder_(builder),
        nest_(nest),
        cursor_(nest.cursor()),
        columns_(columns),
        product_(NestOf(launch, columns)),
        b_(launch.terms[product_.b]),
        bits_(product_.op == Op::kDotBits
                  ? std::optional(BitTiles(builder, launch.terms.ExtentOf(columns.variable)))
                  : std::nullopt),
        lanes_(bits_ ? bits_->lanes()
                     : PanelWidth(builder.features(), b_.dtype,
                                  launch.terms.ExtentOf(columns.variable))),
        width_(cursor_.Extent(launch.terms.ExtentOf(columns.variable))),
        depth_(cursor_.Extent(launch.terms.ExtentOf(product_.depth.variable))),
        period_(columns.repeats == 1 ? depth_ : depth_ / builder.Integer(columns.repeats)),
        stride_(columns.pairs ? 2 : 1),
        slab_depth_(bits_ ? BitTiles::kSlabWords : kSlabDepth * stride_),
        a_(columns.pairs ? launch.terms[product_.a].operands[0] : product_.a) {}

  void Multiply(RowBlock rows) {
    if (!bits_) return MultiplyRows(rows);
    builder_.Loop(builder_.Integer(0), rows.count, BitTiles::kMostRows, [&](Register first) {
      auto go_to = [&](Register place) { rows.go_to(first + place); };
      MultiplyRows({AtMost(rows.count - first, BitTiles::kMostRows), go_to});
    });
  }

  void PackAll() {
    ForSlabs([&](Register step, Register steps) {
      ForPanels(step, steps, builder_.Integer(0), width_, [&](const Slab& slab) { Pack(slab); });
    });
  }

 private:
  struct Slab {
    // Where it starts on each axis, and how far it goes down the summed one.
    Register column;
    Register step;
    Register steps;
    Memory panel;
  };

  // Of one repeat. With nothing to sum, one empty slab stores the zeros.
  void ForSlabs(absl::FunctionRef<void(Register step, Register steps)> visit) {
    const Register last = Select(period_ < 1, builder_.Integer(1), period_);
    builder_.Loop(builder_.Integer(0), last, slab_depth_,
                  [&](Register step) { visit(step, AtMost(period_ - step, slab_depth_)); });
  }

  // In all the repeats.
  void ForPanels(Register first, Register steps, Register begin, Register end,
                 absl::FunctionRef<void(const Slab&)> visit) {
    builder_.Loop(begin, end, lanes_, [&](Register column) {
      builder_.Loop(
          builder_.Integer(0), builder_.Integer(columns_.repeats), 1, [&](Register repeat) {
            const Register step = first + repeat * period_;
            Memory panel{columns_.pairs ? DType::kUInt32 : b_.dtype, builder_.Word(kPanelWord)};
            if (columns_.panels) {
              // In the order in which they are read.
              const int64_t padded = RoundUp(*builder_.IntegerOf(width_), lanes_);
              const Register before =
                  (PanelRows(first) * padded + column * PanelRows(steps)) * columns_.repeats +
                  repeat * steps * lanes_;
              panel.base = cursor_.MemoryOf(columns_.panels).base +
                           before * (bits_ ? bits_->word_bytes() : SizeOf(b_.dtype));
            }
            visit({column, step, steps, panel});
          });
    });
  }

  void MultiplyRows(RowBlock rows) {
    const Register begin =
        columns_.shared_out ? builder_.Word(kFirstColumnWord) : builder_.Integer(0);
    const Register end =
        columns_.shared_out ? AtMost(width_, builder_.Word(kEndColumnWord)) : width_;
    ForSlabs([&](Register step, Register steps) {
      if (bits_) {
        bits_->TakeRows(rows.count, steps, [&](Register row, Register first, Across across) {
          rows.go_to(row);
          across.variable = product_.depth.variable;
          return Elements(a_, begin, step + first, across);
        });
      }
      ForPanels(step, steps, begin, end, [&](const Slab& slab) { MultiplyPanel(slab, rows); });
    });
  }

  void MultiplyPanel(Slab slab, RowBlock rows) {
    if (!columns_.panels) Pack(slab);
    slab.panel.after = builder_.Fence();
    auto tile = [&](Register first, int height) {
      // The last row stands in for any that the tile lacks.
      std::vector<Register> places = {first};
      for (int row = 1; row < height; ++row) places.push_back(AtMost(first + row, rows.count - 1));
      Store(slab, rows, places,
            bits_ ? bits_->Tile(slab.panel, slab.steps, first, height) : Tile(slab, rows, places));
    };
    const int high = bits_ ? bits_->height() : kTileRows;
    const int low = high - kRowsLessInLowTile;
    // Two low tiles may cover the last rows with less to spare than a high one and a low one.
    const Register spare = rows.count - rows.count / builder_.Integer(high) * high;
    const Register two = (0 < spare) & (spare < 2 * low - high + 1);
    const Register done = builder_.Local(builder_.Integer(0));
    builder_.Loop(builder_.Integer(0),
                  rows.count - Select(two, builder_.Integer(int64_t{2} * low), low), high,
                  [&](Register first) {
                    if (columns_.panels && !bits_) FetchNextPanel(slab, first);
                    tile(first, high);
                    builder_.Write(done, first + high);
                  });
    builder_.Loop(builder_.Read(done), rows.count, low, [&](Register first) { tile(first, low); });
  }

  void StoreInPanel(const Slab& slab, Register row, Register column, Register value) {
    if (bits_) return bits_->StoreInPanel(slab.panel, row, column, value);
    builder_.Store(slab.panel, row * lanes_ + column, value);
  }

  // How many rows of a panel so many steps take.
  Register PanelRows(Register steps) const { return stride_ == 1 ? steps : (steps + 1) >> 1; }

  // A row of a panel, given each of its steps. Those from `count` on do not exist.
  Register PanelRow(absl::FunctionRef<Register(int)> step, Register count) {
    if (!columns_.pairs) return step(0);
    auto bits = [&](int k) { return ops::scalar::Bitcast(step(k), DType::kUInt32); };
    const Register low = bits(0) >> 16;
    const Register high = bits(1);
    return Exists(count) ? Select(1 < count, low | high, low) : low | high;
  }

  Register Elements(TermId term, Register column, Register step, Across across) {
    cursor_.SetVariable(columns_.variable, column);
    cursor_.SetVariable(product_.depth.variable, step);
    cursor_.SetAcross(across);
    const Register elements = builder_.Splat(nest_.EvaluateAfresh(term), across.lanes);
    cursor_.SetAcross({});
    return elements;
  }

  void Pack(const Slab& slab) {
    const VariableId down = product_.depth.variable;
    if (!b_.fast.Has(down) || b_.slow.Has(down)) {
      const Across across{columns_.variable, lanes_, AtMost(width_ - slab.column, lanes_)};
      return builder_.Loop(builder_.Integer(0), PanelRows(slab.steps), 1, [&](Register row) {
        const Register first = slab.step + row * stride_;
        auto step = [&](int k) {
          return Elements(product_.b, slab.column, k == 0 ? first : AtMost(first + k, depth_ - 1),
                          across);
        };
        StoreInPanel(slab, row, builder_.Integer(0), PanelRow(step, depth_ - first));
      });
    }
    // The summed axis is the one that lies together, as in `W.T`.
    const int side = std::min(lanes_, 32 / SizeOf(b_.dtype));
    auto square = [&](Register column, Register step, Register active) {
      std::vector<Register> lines;
      for (int k = 0; k < side; ++k) {
        const Register at = AtMost(slab.column + column + k, width_ - 1);
        lines.push_back(Elements(product_.b, at, slab.step + step, {down, side, active}));
      }
      Transpose(builder_, lines);
      for (int k = 0; k < side; k += stride_) {
        builder_.If(Exists(active) ? k < active : builder_.Constant({DType::kBool, 1}), [&] {
          const Register row = PanelRow([&](int next) { return lines[k + next]; },
                                        Exists(active) ? active - k : active);
          StoreInPanel(slab, PanelRows(step) + k / stride_, column, row);
        });
      }
    };
    builder_.Loop(builder_.Integer(0), builder_.Integer(lanes_), side, [&](Register column) {
      const Register whole = slab.steps & -side;
      builder_.Loop(builder_.Integer(0), whole, side,
                    [&](Register step) { square(column, step, {}); });
      if (builder_.IntegerOf(depth_).value_or(1) % (int64_t{side} * columns_.repeats) == 0) return;
      builder_.If(whole < slab.steps, [&] { square(column, whole, slab.steps - whole); });
    });
  }

  // Constant panels are read once for each block, from far away. Each tile fetches a share.
  void FetchNextPanel(const Slab& slab, Register first) {
    constexpr int64_t kSharingTiles = 16;
    const int64_t share = kSlabDepth * lanes_ / kSharingTiles;
    const Register start = PanelRows(slab.steps) * lanes_ + first * (share / kTileRows);
    builder_.If(first < kSharingTiles * kTileRows, [&] {
      for (int64_t offset = 0; offset < share; offset += kCacheLine / SizeOf(b_.dtype)) {
        builder_.Prefetch(slab.panel, start + offset, /*soon=*/false);
      }
    });
  }

  std::vector<Register> Tile(const Slab& slab, RowBlock rows, const std::vector<Register>& places) {
    std::vector<Register> totals;
    totals.reserve(places.size());
    for (size_t row = 0; row < places.size(); ++row) {
      totals.push_back(builder_.Local(nest_.Identity(Op::kAdd, b_.dtype, lanes_)));
    }
    auto turn = [&](Register index, Register active) {
      const Register b = builder_.Load(slab.panel, index * lanes_, lanes_);
      cursor_.SetVariable(product_.depth.variable, slab.step + index * stride_);
      if (columns_.pairs) cursor_.SetAcross({product_.depth.variable, stride_, active});
      for (size_t row = 0; row < places.size(); ++row) {
        rows.go_to(places[row]);
        const Register a = nest_.EvaluateAfresh(a_);
        const Register total = builder_.Read(totals[row]);
        builder_.Write(totals[row], columns_.pairs
                                        ? builder_.DotPairs(total, a, b)
                                        : builder_.Primitive(Op::kMulAdd, b.dtype, {a, b, total}));
      }
      cursor_.SetAcross({});
    };
    const Register whole = stride_ == 1 ? slab.steps : slab.steps >> 1;
    builder_.Loop(builder_.Integer(0), whole, 1, [&](Register index) { turn(index, {}); });
    if (builder_.IntegerOf(depth_).value_or(1) % stride_ != 0) {
      builder_.If((slab.steps & 1) == 1, [&] { turn(whole, builder_.Integer(1)); });
    }
    for (Register& total : totals) total = builder_.Read(total);
    return totals;
  }

  void Store(const Slab& slab, RowBlock rows, const std::vector<Register>& places,
             std::vector<Register> totals) {
    const Action& store = product_.store;
    cursor_.SetVariable(columns_.variable, slab.column);
    auto write = [&](Register active) {
      cursor_.SetAcross({columns_.variable, lanes_, active});
      cursor_.Order(store.buffer);
      // Every load comes before any store, since a row may be there twice.
      std::vector<Register> sums = totals;
      const bool one_slab =
          columns_.repeats == 1 && builder_.IntegerOf(depth_).value_or(INT64_MAX) <= slab_depth_;
      for (size_t row = 0; row < places.size() && !one_slab; ++row) {
        rows.go_to(places[row]);
        sums[row] = Select(slab.step == 0, sums[row],
                           cursor_.Load(store.buffer, store.address) + sums[row]);
      }
      for (size_t row = 0; row < places.size(); ++row) {
        rows.go_to(places[row]);
        cursor_.Store(store.buffer, store.address, sums[row]);
        cursor_.Flush();
      }
      cursor_.SetAcross({});
    };
    if (builder_.IntegerOf(width_).value_or(1) % lanes_ == 0) return write({});
    const Register active = width_ - slab.column;
    builder_.If(lanes_ - 1 < active, [&] { write({}); });
    builder_.If(active < lanes_, [&] { write(active); });
  }

  LoopBuilder& builder_;
  NestEmitter& nest_;
  Cursor& cursor_;
  const Loop& columns_;
  const ProductNest product_;
  const Term& b_;
  std::optional<BitTiles> bits_;
  const int lanes_;
  const Register width_;
  const Register depth_;
  // The steps in one repeat.
  const Register period_;
  // The steps in a row of a panel.
  const int stride_;
  const int64_t slab_depth_;
  const TermId a_;
};

}  // namespace

int PanelWidth(ops::ScalarFeatures features, DType dtype, const Size& columns) {
  const int bytes = features.masking ? 256 : features.fused_multiply_add ? 64 : 32;
  const int lanes = bytes / SizeOf(dtype);
  if (!columns.IsFixedAtMost(lanes)) return lanes;
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::max<int64_t>(columns.factor, std::min(lanes, kLanes))));
}

void WriteTiles(LoopBuilder& builder, NestEmitter& nest, const Launch& launch, const Loop& columns,
                RowBlock rows) {
  TileWriter(builder, nest, launch, columns).Multiply(rows);
}

void WritePanels(LoopBuilder& builder, NestEmitter& nest, const Launch& launch,
                 const Loop& columns) {
  TileWriter(builder, nest, launch, columns).PackAll();
}

}  // namespace tensorwise::jit
