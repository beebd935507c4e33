#include "tensorwise/ops/sequences.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/subscript.h"

namespace tensorwise::ops::builtins {
namespace {

constexpr int64_t kMostDifferences = 16;
// Within these, float64 counts combinations exactly, and float32 finds a root to within a tenth.
constexpr int64_t kMostChosen = 8;
constexpr double kMostCombinations = 0x1p44;

// Runs a routine along `axis`. It is first swapped with the last, unless rows can follow it.
NodeId Along(GraphBuilder& builder, Routine routine, std::vector<NodeId> operands, int axis,
             Op op = Op::kAdd) {
  const Dims shape = builder[operands[0]].shape;
  const bool takes_rows = routine == Routine::kScan || routine == Routine::kLinearScan;
  const bool stays = takes_rows && std::none_of(shape.begin() + axis + 1, shape.end(),
                                                [](Dim dim) { return bool{dim.symbol}; });
  const int moved = stays ? axis : static_cast<int>(shape.size()) - 1;
  for (NodeId& operand : operands) operand = SwapAxes(builder, operand, axis, moved);
  return SwapAxes(builder, builder.Apply(routine, operands, moved, shape[axis], op), axis, moved);
}

NodeId Sorted(const OpCall& call, Routine routine) {
  GraphBuilder& builder = call.builder;
  NodeId x = Coerce(builder, call.ArrayAt(0), call.ArrayAt(0).dtype);
  const bool flat = call.arguments[1].If<None>() != nullptr;
  if (flat) x = JoinAxes(builder, x, 0, call.Rank());
  const int axis = flat ? 0 : call.AxisAt(1);
  const NodeId sorted = Along(builder, routine, {x}, axis);
  if (routine == Routine::kArgsort) {
    builder.PromiseInRange(sorted, builder.Extent(builder[x].shape[axis]));
  }
  return sorted;
}

// Whole numbers below 2**52 pass between int64 and float64 through the bits that they have beside
// it, since few targets convert whole vectors of them.
constexpr double kAligner = 0x1p52;
constexpr auto kAlignerBits = std::bit_cast<int64_t>(kAligner);

Formula ToReal(Formula whole) {
  return (whole | kAlignerBits).Map(Op::kBitcast, DType::kFloat64) - kAligner;
}

Formula ToWhole(Formula real) {
  return (real + kAligner).Map(Op::kBitcast, DType::kInt64) ^ kAlignerBits;
}

double Factorial(int64_t k) { return k <= 1 ? 1 : static_cast<double>(k) * Factorial(k - 1); }

Formula Binomial(Formula n, int64_t k) {
  Formula product = n;
  for (int64_t taken = 1; taken < k; ++taken) product = product * (n - taken);
  if (k > 1) product = product * (1 / Factorial(k));
  return k > 2 ? product.Map(Op::kRound) : product;
}

// The greatest c for which `Binomial(c, k) <= rank`.
Formula InverseBinomial(Formula rank, int64_t k) {
  if (k == 1) return rank;
  if (k == 2) return ((rank * 2 + 0.25).Map(Op::kSqrt) + 0.5).Map(Op::kFloor);
  // The mean of the k factors is a little above their geometric mean, so this is c or c - 1.
  const Formula product = (rank * Factorial(k)).As(DType::kFloat32);
  const Formula root =
      k == 3 ? product.Map(Op::kCbrt)
             : Maximum(product, 1)
                   .Map(Op::kPower, DType::kFloat32, product.Like(1 / static_cast<double>(k)));
  const Formula estimate = (root + (static_cast<double>(k - 1) / 2 - 0.125)).Map(Op::kFloor);
  const Formula low = Select(estimate < k - 1, estimate.Like(k - 1), estimate).As(DType::kFloat64);
  return Select(Binomial(low + 1, k) <= rank, low + 1, low);
}

}  // namespace

Object Scan(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const DType dtype = ReducedType(call.row.op, call.ArrayAt(0).dtype);
  const NodeId x = Coerce(builder, call.ArrayAt(0), dtype);
  const bool unnamed = call.arguments[1].If<None>() != nullptr;
  if (unnamed && call.Rank() != 1) {
    Refuse("{} needs an axis, unless the array has just one", call.row.name);
  }
  const int axis = unnamed ? 0 : call.AxisAt(1);
  return MakeArray(builder, Along(builder, Routine::kScan, {x}, axis, call.row.op), dtype);
}

Object LinearScan(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array arrays[] = {call.ArrayAt(0), call.ArrayAt(1)};
  const DType dtype = CommonType(arrays);
  if (dtype == DType::kBool) Refuse("linear_scan does not work on bools; cast them");
  const Dims shape = builder.BroadcastShapes(Dims(builder[arrays[1].node].shape),
                                             Dims(builder[arrays[0].node].shape));
  if (shape.empty()) Refuse("linear_scan needs an array, not two scalars");
  std::vector<NodeId> operands;
  for (const Array& array : arrays) {
    const NodeId node = Coerce(builder, array, dtype);
    operands.push_back(
        builder.BroadcastTo(IsFloat(dtype) ? node : builder.Cast(node, DType::kInt64), shape));
  }
  const int axis = call.arguments.size() > 2 ? call.AxisAt(2) : 0;
  return MakeArray(builder, Along(builder, Routine::kLinearScan, operands, axis), dtype);
}

Object Flip(const OpCall& call) {
  const NodeId flipped = Flipped(call.builder, call.ArrayAt(0).node, call.AxisAt(1));
  return MakeArray(call.builder, flipped, call.ArrayAt(0).dtype);
}

Object Neighbour(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array& x = call.ArrayAt(0);
  const Dims shape = builder[x.node].shape;
  const int axis = call.AxisAt(1);
  const Formula place =
      PositionsAlong(builder, shape, axis) + AsIntegerScalar(builder, call.arguments[2], "step");
  const Formula inside = IsWithin(place, ExtentOf(builder, shape[axis]));
  const Array outside = CastArray(builder, AsArray(call.arguments[3], "outside"), x.dtype);
  const Formula moved{&builder, GatherAlong(builder, x.node, shape, axis, {place})};
  return MakeArray(builder, Select(inside, moved, Formula{&builder, outside.node}), x.dtype);
}

Object Difference(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  Array x = call.ArrayAt(0);
  const int64_t times = AsKnownInteger(builder, call.arguments[1], "n");
  if (times < 0 || times > kMostDifferences) Refuse("n must be from 0 to {}", kMostDifferences);
  const int axis = call.AxisAt(2);
  for (int64_t i = 0; i < times; ++i) {
    auto part = [&](const Bounds& slice) {
      return MakeArray(builder, SliceAxis(builder, x.node, axis, slice), x.dtype);
    };
    x = ApplyOperator(
        builder, x.dtype == DType::kBool ? "!=" : "-",
        {part({.start = WeakInteger(builder, 1)}), part({.stop = WeakInteger(builder, -1)})});
  }
  return x;
}

Object Sort(const OpCall& call) {
  return MakeArray(call.builder, Sorted(call, Routine::kSort), call.ArrayAt(0).dtype);
}

Object Argsort(const OpCall& call) {
  return MakeArray(call.builder, Sorted(call, Routine::kArgsort), DType::kInt64);
}

Object Top(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const NodeId x = call.ArrayAt(0).node;
  if (builder[x].shape.empty()) Refuse("topk needs an array, not a scalar");
  const Formula k = AsIntegerScalar(builder, call.arguments[1], "k");
  const Formula length = Minimum(Checked(k, k >= 0, k, "topk cannot take {} values"),
                                 ExtentOf(builder, builder[x].shape.back()));
  const Dim extent = builder.DimOf(length, "the result of topk");
  return MakeArray(builder, builder.Apply(Routine::kTop, {x}, call.Rank() - 1, extent),
                   call.ArrayAt(0).dtype);
}

Object Fraction(const OpCall& call) {
  const Formula q{&call.builder, Coerce(call.builder, call.ArrayAt(0), DType::kFloat64)};
  return MakeArray(call.builder,
                   Checked(q, (q >= 0) & (q <= 1), q, "a quantile must be from 0 to 1, not {}"),
                   DType::kFloat64);
}

// Counted from the last, a combination's rank is a sum of binomials, one for each of its indices
// counted from the end. So each index is a formula of the position, and nothing is stored.
Object Combinations(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Formula given = AsIntegerScalar(builder, call.arguments[0], "n");
  const int64_t k = AsKnownInteger(builder, call.arguments[1], "k");
  if (k < 1 || k > kMostChosen) Refuse("k must be from 1 to {}, not {}", kMostChosen, k);
  const Formula n = ToReal(Minimum(Maximum(given, 0), int64_t{1} << 50));
  const Formula count = Binomial(n, k);
  const Formula fits = count <= kMostCombinations;
  const Dim extent = builder.DimOf(Checked(ToWhole(Select(fits, count + 0, 0)), fits, given,
                                           "{} items have too many combinations"),
                                   "a list of combinations", /*vast=*/k > 1);
  Formula rank = (count - 1) - ToReal({&builder, builder.Iota({extent})});
  std::vector<Object> indices;
  for (int64_t left = k; left > 0; --left) {
    const Formula from_end = InverseBinomial(rank, left);
    rank = rank - Binomial(from_end, left);
    const Formula index = ToWhole((n - 1) - from_end);
    builder.PromiseInRange(index, given);
    Array array = MakeArray(builder, index, DType::kInt64);
    array.per_member |= call.ArrayAt(0).per_member;
    indices.emplace_back(array);
  }
  return MakeTuple(std::move(indices));
}

}  // namespace tensorwise::ops::builtins
