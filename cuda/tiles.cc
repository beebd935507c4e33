#include "tensorwise/cuda/tiles.h"

#include <bit>
#include <vector>

#include "tensorwise/jit/plan/tiling.h"

namespace tensorwise::cuda {
namespace {

// A tile's totals take 32 registers.
constexpr int kTileBytes = 128;
// Rounding errors grow with this and with the number of slabs, and not with their product.
constexpr int64_t kSlabSteps = 256;

class TileWriter {
 public:
  TileWriter(const Team& team, jit::NestEmitter& nest, const jit::Launch& launch,
             const jit::Loop& columns, RowBlock rows)
      : team_(team),
        builder_(team.builder),
        nest_(nest),
        cursor_(nest.cursor()),
        rows_(rows),
        product_(NestOf(launch, columns)),
        b_(launch.terms[product_.b]),
        dtype_(launch.terms[product_.store.value].dtype),
        along_(columns.variable),
        down_(product_.depth.variable),
        width_(cursor_.Extent(launch.terms.ExtentOf(along_))),
        depth_(cursor_.Extent(launch.terms.ExtentOf(down_))),
        whole_columns_(launch.terms.ExtentOf(along_).factor % kThreadLanes == 0),
        whole_steps_(launch.terms.ExtentOf(down_).factor % kThreadLanes == 0) {}

  void Write() {
    const int height = kTileBytes / (kThreadLanes * SizeOf(dtype_));
    // So many tiles lie one above another, in neighbouring threads.
    const int stack = kBlockRows / height;
    const Register quads = (width_ + (kThreadLanes - 1)) / builder_.Integer(kThreadLanes);
    team_.Deal(builder_.Integer(0), quads * stack, [&](Register number) {
      const Register first = (number & (stack - 1)) * height;
      builder_.If(first < rows_.count, [&] {
        Tile tile{.column = (number >> std::countr_zero<unsigned>(stack)) * kThreadLanes};
        if (!whole_columns_) tile.active = AtMost(width_ - tile.column, kThreadLanes);
        // The last row stands in for any that the tile lacks.
        for (int row = 0; row < height; ++row)
          tile.places.push_back(AtMost(first + row, rows_.count - 1));
        // With nothing to sum, one empty slab stores the zeros.
        builder_.Loop(builder_.Integer(0), Select(depth_ < 1, builder_.Integer(1), depth_),
                      kSlabSteps, [&](Register step) { Store(tile, step, Slab(tile, step)); });
      });
    });
  }

 private:
  struct Tile {
    Register column;
    // How many of its columns exist. None if all do.
    Register active;
    std::vector<Register> places;
  };

  Register Elements(jit::TermId term, Register column, Register step, jit::Across across) {
    cursor_.SetVariable(along_, column);
    cursor_.SetVariable(down_, step);
    cursor_.SetAcross(across);
    const Register elements = builder_.Splat(nest_.EvaluateAfresh(term), across.lanes);
    cursor_.SetAcross({});
    return elements;
  }

  Register Lane(Register lanes, int lane) {
    if (builder_.LanesOf(lanes) == 1) return lanes;
    return builder_.Shuffle(lanes, lanes, 1, [&](int) { return lane; });
  }

  // The tile's columns of `b`, at each of `count` steps.
  std::vector<Register> RowsOfB(const Tile& tile, Register step, int count) {
    std::vector<Register> lines(count);
    if (count == 1 || !b_.fast.Has(down_) || b_.slow.Has(down_)) {
      for (int k = 0; k < count; ++k)
        lines[k] = Elements(product_.b, tile.column, step + k, {along_, kThreadLanes, tile.active});
      return lines;
    }
    for (int k = 0; k < count; ++k) {
      const Register column =
          whole_columns_ ? tile.column + k : AtMost(tile.column + k, width_ - 1);
      lines[k] = Elements(product_.b, column, step, {down_, count});
    }
    const Register square = builder_.Concatenate(lines);
    for (int k = 0; k < count; ++k)
      lines[k] =
          builder_.Shuffle(square, square, count, [&](int lane) { return lane * count + k; });
    return lines;
  }

  std::vector<Register> Slab(const Tile& tile, Register begin) {
    std::vector<Register> totals(tile.places.size());
    for (Register& total : totals)
      total = builder_.Local(nest_.Identity(ops::Op::kAdd, dtype_, kThreadLanes));
    auto take = [&](Register from, Register to, int count) {
      builder_.Loop(from, to, count, [&](Register step) {
        rows_.go_to(tile.places[0]);
        const std::vector<Register> b = RowsOfB(tile, step, count);
        std::vector<Register> a;
        for (Register place : tile.places) {
          rows_.go_to(place);
          a.push_back(Elements(product_.a, tile.column, step,
                               count > 1 ? jit::Across{down_, count} : jit::Across()));
        }
        for (size_t row = 0; row < totals.size(); ++row) {
          Register total = builder_.Read(totals[row]);
          for (int k = 0; k < count; ++k) {
            const Register left = Lane(a[row], k);
            total = product_.op == ops::Op::kDotBits
                        ? total + ops::Expand(product_.op, dtype_, {left, b[k]})
                        : builder_.Primitive(ops::Op::kMulAdd, dtype_, {left, b[k], total});
          }
          builder_.Write(totals[row], total);
        }
      });
    };
    const Register end = AtMost(depth_, begin + kSlabSteps);
    take(begin, end & -kThreadLanes, kThreadLanes);
    if (!whole_steps_) take(end & -kThreadLanes, end, 1);
    for (Register& total : totals) total = builder_.Read(total);
    return totals;
  }

  void Store(const Tile& tile, Register step, const std::vector<Register>& totals) {
    const jit::Action& store = product_.store;
    const bool one_slab = builder_.IntegerOf(depth_).value_or(INT64_MAX) <= kSlabSteps;
    cursor_.SetVariable(along_, tile.column);
    cursor_.SetAcross({along_, kThreadLanes, tile.active});
    for (size_t row = 0; row < totals.size(); ++row) {
      builder_.If(tile.places[0] + static_cast<int64_t>(row) < rows_.count, [&] {
        rows_.go_to(tile.places[row]);
        const Register sum = builder_.Local(totals[row]);
        if (!one_slab) {
          builder_.If(step != 0, [&] {
            cursor_.Order(store.buffer);
            builder_.Write(sum, cursor_.Load(store.buffer, store.address) + totals[row]);
          });
          cursor_.Order(store.buffer);
        }
        cursor_.Store(store.buffer, store.address, builder_.Read(sum));
        cursor_.Flush();
      });
      cursor_.Order(store.buffer);
    }
    cursor_.SetAcross({});
  }

  const Team& team_;
  LoopBuilder& builder_;
  jit::NestEmitter& nest_;
  jit::Cursor& cursor_;
  const RowBlock rows_;
  const jit::ProductNest product_;
  const jit::Term& b_;
  const DType dtype_;
  const jit::VariableId along_;
  const jit::VariableId down_;
  const Register width_;
  const Register depth_;
  // Whether each of those is known to be whole quads.
  const bool whole_columns_;
  const bool whole_steps_;
};

}  // namespace

void WriteTiles(const Team& team, jit::NestEmitter& nest, const jit::Launch& launch,
                const jit::Loop& columns, RowBlock rows) {
  TileWriter(team, nest, launch, columns, rows).Write();
}

}  // namespace tensorwise::cuda
