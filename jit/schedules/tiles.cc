#include "tensorwise/jit/schedules/tiles.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/prefetcher.h"

namespace tensorwise::jit {
namespace {

// With kTileRows, this fills three quarters of the target's vector registers.
int PanelWidth(ops::ScalarFeatures features, DType dtype, const Size& columns) {
  const int bytes = features.masking ? 256 : features.fused_multiply_add ? 64 : 32;
  const int lanes = bytes / SizeOf(dtype);
  if (!columns.IsFixedAtMost(lanes)) return lanes;
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::max<int64_t>(columns.factor, kMostUnrolled)));
}

// Of a square, by exchanging ever larger blocks across the diagonal.
void Transpose(LoopBuilder& builder, std::vector<Register>& rows) {
  const int side = static_cast<int>(rows.size());
  for (int step = 1; step < side; step *= 2) {
    for (int row = 0; row < side; ++row) {
      if ((row & step) != 0) continue;
      const Register x = rows[row];
      const Register y = rows[row + step];
      rows[row] =
          builder.Shuffle(x, y, side, [&](int k) { return (k & step) != 0 ? side + k - step : k; });
      rows[row + step] =
          builder.Shuffle(x, y, side, [&](int k) { return (k & step) != 0 ? side + k : k + step; });
    }
  }
}

class TileWriter {
 public:
  TileWriter(LoopBuilder& builder, NestEmitter& nest, const Launch& launch, const Loop& columns)
      : builder_(builder),
        nest_(nest),
        cursor_(nest.cursor()),
        columns_(columns),
        product_(NestOf(launch, columns)),
        b_(launch.terms[product_.b]),
        lanes_(PanelWidth(builder.features(), b_.dtype, launch.terms.ExtentOf(columns.variable))),
        width_(cursor_.Extent(launch.terms.ExtentOf(columns.variable))),
        depth_(cursor_.Extent(launch.terms.ExtentOf(product_.depth.variable))) {}

  void Multiply(Register begin, Register end, RowBlock rows) {
    ForSlabsOfPanels(begin, end, [&](const Slab& slab) {
      if (!columns_.panels) Pack(slab);
      Memory panel = slab.panel;
      panel.after = builder_.Fence();
      builder_.Loop(builder_.Integer(0), rows.count, kTileRows, [&](Register first) {
        // The last row stands in for any that the tile lacks.
        std::vector<Register> places;
        for (int row = 0;
             row < std::min<int64_t>(kTileRows, builder_.IntegerOf(rows.count).value_or(kTileRows));
             ++row) {
          places.push_back(row == 0 ? first : AtMost(first + row, rows.count - 1));
        }
        if (columns_.panels) FetchNextPanel(slab, first);
        Store(slab, rows, places, Tile(slab, panel, rows, places));
      });
    });
  }

  void PackAll() {
    ForSlabsOfPanels(builder_.Integer(0), width_, [&](const Slab& slab) { Pack(slab); });
  }

 private:
  struct Slab {
    // Where it starts on each axis, and how far it goes down the summed one.
    Register column;
    Register step;
    Register steps;
    Memory panel;
  };

  void ForSlabsOfPanels(Register begin, Register end, absl::FunctionRef<void(const Slab&)> visit) {
    // With nothing to sum, one empty slab stores the zeros.
    const Register last = Select(depth_ < 1, builder_.Integer(1), depth_);
    builder_.Loop(builder_.Integer(0), last, kSlabDepth, [&](Register step) {
      const Register steps = AtMost(depth_ - step, kSlabDepth);
      builder_.Loop(begin, end, lanes_, [&](Register column) {
        Memory panel{b_.dtype, builder_.Word(kPanelWord)};
        if (columns_.panels) {
          // In the order in which they are read.
          const int64_t padded = (*builder_.IntegerOf(width_) + lanes_ - 1) / lanes_ * lanes_;
          panel.base = cursor_.MemoryOf(columns_.panels).base +
                       (step * padded + column * steps) * SizeOf(b_.dtype);
        }
        visit({column, step, steps, panel});
      });
    });
  }

  Register ElementsOfB(Register column, Register step, Across across) {
    cursor_.SetVariable(columns_.variable, column);
    cursor_.SetVariable(product_.depth.variable, step);
    cursor_.SetAcross(across);
    const Register elements = builder_.Splat(nest_.EvaluateAfresh(product_.b), across.lanes);
    cursor_.SetAcross({});
    return elements;
  }

  void Pack(const Slab& slab) {
    const VariableId down = product_.depth.variable;
    if (!b_.fast.Has(down) || b_.slow.Has(down)) {
      return builder_.Loop(builder_.Integer(0), slab.steps, 1, [&](Register step) {
        const Across across{columns_.variable, lanes_, AtMost(width_ - slab.column, lanes_)};
        builder_.Store(slab.panel, step * lanes_,
                       ElementsOfB(slab.column, slab.step + step, across));
      });
    }
    // The summed axis is the one that lies together, as in `W.T`.
    const int side = std::min(lanes_, 32 / SizeOf(b_.dtype));
    auto square = [&](Register column, Register step, Register active) {
      std::vector<Register> lines;
      for (int k = 0; k < side; ++k) {
        const Register at = AtMost(slab.column + column + k, width_ - 1);
        lines.push_back(ElementsOfB(at, slab.step + step, {down, side, active}));
      }
      Transpose(builder_, lines);
      for (int k = 0; k < side; ++k) {
        builder_.If(Exists(active) ? k < active : builder_.Constant({DType::kBool, 1}),
                    [&] { builder_.Store(slab.panel, (step + k) * lanes_ + column, lines[k]); });
      }
    };
    builder_.Loop(builder_.Integer(0), builder_.Integer(lanes_), side, [&](Register column) {
      const Register whole = slab.steps & -side;
      builder_.Loop(builder_.Integer(0), whole, side,
                    [&](Register step) { square(column, step, {}); });
      if (builder_.IntegerOf(depth_).value_or(1) % side == 0) return;
      builder_.If(whole < slab.steps, [&] { square(column, whole, slab.steps - whole); });
    });
  }

  // Constant panels are read once for each block, from far away. Each tile fetches a share.
  void FetchNextPanel(const Slab& slab, Register first) {
    constexpr int64_t kSharingTiles = 16;
    const int64_t share = kSlabDepth * lanes_ / kSharingTiles;
    const Register start = slab.steps * lanes_ + first * (share / kTileRows);
    builder_.If(first < kSharingTiles * kTileRows, [&] {
      for (int64_t offset = 0; offset < share; offset += kLine / SizeOf(b_.dtype)) {
        builder_.Prefetch(slab.panel, start + offset, /*soon=*/false);
      }
    });
  }

  std::vector<Register> Tile(const Slab& slab, const Memory& panel, RowBlock rows,
                             const std::vector<Register>& places) {
    std::vector<Register> totals;
    totals.reserve(places.size());
    for (size_t row = 0; row < places.size(); ++row) {
      totals.push_back(builder_.Local(nest_.Identity(Op::kAdd, b_.dtype, lanes_)));
    }
    builder_.Loop(builder_.Integer(0), slab.steps, 1, [&](Register step) {
      const Register b = builder_.Load(panel, step * lanes_, lanes_);
      cursor_.SetVariable(product_.depth.variable, slab.step + step);
      for (size_t row = 0; row < places.size(); ++row) {
        rows.go_to(places[row]);
        const Register a = nest_.EvaluateAfresh(product_.a);
        builder_.Write(totals[row], builder_.Primitive(Op::kMulAdd, b.dtype,
                                                       {a, b, builder_.Read(totals[row])}));
      }
    });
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
      const bool one_slab = builder_.IntegerOf(depth_).value_or(INT64_MAX) <= kSlabDepth;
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
  const int lanes_;
  const Register width_;
  const Register depth_;
};

}  // namespace

void WriteTiles(LoopBuilder& builder, NestEmitter& nest, const Launch& launch, const Loop& columns,
                Register begin, Register end, RowBlock rows) {
  TileWriter(builder, nest, launch, columns).Multiply(begin, end, rows);
}

void WritePanels(LoopBuilder& builder, NestEmitter& nest, const Launch& launch,
                 const Loop& columns) {
  TileWriter(builder, nest, launch, columns).PackAll();
}

}  // namespace tensorwise::jit
