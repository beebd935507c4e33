#include "tensorwise/jit/loop/fold.h"

#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {
namespace {

static_assert(kLanes == kQuad * kQuad);

// Sees both vectors as groups of four units. Each group of the result has the even units, or the
// odd ones, of `a` and then of `b`.
Register Alternate(LoopBuilder& builder, Register a, Register b, int unit, int odd) {
  return builder.Shuffle(a, b, kLanes, [&](int lane) {
    const int group = lane - lane % (kQuad * unit);
    const int place = lane / unit % kQuad;
    return place / 2 * kLanes + group + (place % 2 * 2 + odd) * unit + lane % unit;
  });
}

Register FoldPairs(LoopBuilder& builder, Op op, Register a, Register b, int unit) {
  const Register even = Alternate(builder, a, b, unit, 0);
  return Combine(op, even, Alternate(builder, a, b, unit, 1));
}

Register FoldFour(LoopBuilder& builder, Op op, absl::FunctionRef<Register(int)> vector, int unit) {
  auto pair = [&](int first) {
    const Register a = vector(first);
    return FoldPairs(builder, op, a, vector(first + 1), unit);
  };
  const Register low = pair(0);
  return FoldPairs(builder, op, low, pair(2), unit);
}

}  // namespace

Register Combine(Op op, Register a, Register b) { return ops::Expand(op, a.dtype, {a, b}); }

Register FoldLanes(LoopBuilder& builder, Op op, Register vector) {
  const int lanes = builder.LanesOf(vector);
  for (int distance = 1; distance < lanes; distance *= 2) {
    vector =
        Combine(op, vector,
                builder.Shuffle(vector, vector, lanes, [&](int lane) { return lane ^ distance; }));
  }
  return lanes == 1 ? vector : builder.Shuffle(vector, vector, 1, [](int) { return 0; });
}

Register PickFromQuads(LoopBuilder& builder, absl::FunctionRef<Register(int)> vector, int place) {
  auto pair = [&](int first) {
    const Register a = vector(first);
    return Alternate(builder, a, vector(first + 1), 1, place % 2);
  };
  const Register low = pair(0);
  return Alternate(builder, low, pair(2), 1, place / 2);
}

// By exchanging ever larger blocks across the diagonal.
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

Register FoldEach(LoopBuilder& builder, Op op, absl::FunctionRef<Register(int)> vector) {
  auto quads = [&](int group) {
    return FoldFour(builder, op, [&](int k) { return vector(kQuad * group + k); }, 1);
  };
  return FoldFour(builder, op, quads, kQuad);
}

}  // namespace tensorwise::jit
