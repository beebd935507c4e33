#include "tensorwise/ops/bits.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "tensorwise/ops/formula.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

// A set of values.
using Levels = unsigned;
constexpr Levels kMinusOne = 1;
constexpr Levels kZeroLevel = 2;
constexpr Levels kPlusOne = 4;
constexpr Levels kOtherLevel = 8;

constexpr int64_t kWordBits = 32;

Levels FindLevels(const GraphBuilder& builder, NodeId id,
                  absl::flat_hash_map<NodeId, Levels>& seen) {
  if (const auto found = seen.find(id); found != seen.end()) return found->second;
  const Node& node = builder[id];
  auto of = [&](int operand) { return FindLevels(builder, node.operands[operand], seen); };
  Levels levels = kOtherLevel;
  if (node.kind == NodeKind::kConstant) {
    const double value = node.literal.AsDouble();
    levels = value == -1 ? kMinusOne : value == 0 ? kZeroLevel : value == 1 ? kPlusOne : levels;
  } else if (node.kind == NodeKind::kView || node.kind == NodeKind::kGather ||
             node.kind == NodeKind::kReshape) {
    levels = of(0);
  } else if (node.kind == NodeKind::kMap && node.op == Op::kSelect) {
    levels = of(1) | of(2);
  } else if (node.kind == NodeKind::kMap && node.op == Op::kCast) {
    levels = IsFloat(builder[node.operands[0]].dtype) ? of(0) : levels;
  }
  return seen[id] = levels;
}

Levels LevelsOf(GraphBuilder& builder, NodeId id) {
  absl::flat_hash_map<NodeId, Levels> seen;
  const Levels levels = FindLevels(builder, id, seen);
  builder.Spend(seen.size());
  return levels;
}

// Where a quantised node has one of the `wanted` values. It skips making the floats if it can.
Formula Has(GraphBuilder& builder, NodeId id, Levels wanted) {
  const Node node = builder[id];
  if (node.kind == NodeKind::kView) {
    return {&builder, builder.View(Has(builder, node.operands[0], wanted), node.shape, node.axes)};
  }
  if (node.kind == NodeKind::kMap && node.op == Op::kSelect) {
    const Formula condition{&builder, node.operands[0]};
    for (const int side : {1, 2}) {
      const Levels levels = LevelsOf(builder, node.operands[side]);
      if ((levels & wanted) != 0 && (levels & ~wanted) != 0) continue;
      const Formula here = side == 1 ? condition : !condition;
      const Formula other = Has(builder, node.operands[3 - side], wanted);
      return (levels & wanted) != 0 ? here | other : (!here) & other;
    }
  }
  const Formula value{&builder, id};
  return wanted == kMinusOne                  ? value < 0
         : wanted == (kMinusOne | kZeroLevel) ? value <= 0
                                              : !value.Equals(0);
}

// Whether the elements along `axis` are neighbours in what the node is computed from.
bool LiesTogether(GraphBuilder& builder, NodeId id, int axis) {
  while (true) {
    const Node& node = builder[id];
    builder.Spend();
    auto is_whole = [&](NodeId operand) {
      const Node& view = builder[operand];
      return view.kind != NodeKind::kView ||
             builder[view.operands[0]].shape.size() == view.shape.size();
    };
    const auto whole = std::ranges::find_if(node.operands, is_whole);
    if (node.kind == NodeKind::kView && PlaceOf(node.axes, axis) < std::ssize(node.axes)) {
      axis = PlaceOf(node.axes, axis);
      id = node.operands[0];
    } else if (node.kind == NodeKind::kMap && whole != node.operands.end()) {
      id = *whole;
    } else {
      return std::all_of(node.shape.begin() + axis + 1, node.shape.end(),
                         [](Dim dim) { return dim.IsOne(); });
    }
  }
}

// The words of an axis, which is first moved to the end at which loops can run along memory.
class Packer {
 public:
  Packer(GraphBuilder& builder, NodeId quantised, int axis)
      : builder_(builder), order_(InOrder(builder[quantised].shape.size())) {
    order_.erase(order_.begin() + axis);
    place_ = LiesTogether(builder, quantised, axis) ? static_cast<int>(order_.size()) : 0;
    order_.insert(order_.begin() + place_, axis);
    node_ = Permute(builder, quantised, order_);
  }

  // A uint32 with a bit for each element that has one of the `wanted` values.
  Formula Plane(Levels wanted) const {
    Dims shape = builder_[node_].shape;
    const Dim extent = shape[place_];
    const bool whole = !extent.symbol && extent.fixed % kWordBits == 0;
    const Formula length = ExtentOf(builder_, extent);
    shape[place_] = builder_.DimOf((length + (kWordBits - 1)) / kWordBits, "an axis of bits");
    if (whole && (LevelsOf(builder_, node_) & ~wanted) == 0) {
      const NodeId all = builder_.Constant(Literal::Highest(DType::kUInt32));
      return {&builder_, builder_.BroadcastTo(all, shape)};
    }
    const int last = static_cast<int>(shape.size());
    shape.push_back(Dim::Fixed(kWordBits));
    const Formula bit = PositionsAlong(builder_, shape, last);
    const Formula index = PositionsAlong(builder_, shape, place_) * kWordBits + bit;
    AxisList axes = InOrder(last);
    axes[place_] = -1;
    Formula set{&builder_,
                builder_.Gather(Has(builder_, node_, wanted), shape, axes, {{index, whole}})};
    if (!whole) set = set & (index < length);
    const Formula shift = bit.As(DType::kUInt32);
    const Formula value = shift.Like(1).Map(Op::kShiftLeftInRange, shift.dtype(), shift);
    return {&builder_, builder_.Reduce(Op::kAdd, Select(set, value, 0), {last})};
  }

  // With the axes back in their order.
  NodeId Restored(NodeId words) const {
    AxisList back(order_.size());
    for (int k = 0; k < std::ssize(order_); ++k) back[order_[k]] = k;
    return Permute(builder_, words, back);
  }

 private:
  GraphBuilder& builder_;
  AxisList order_;
  int place_;
  NodeId node_;
};

}  // namespace

bool IsQuantised(GraphBuilder& builder, NodeId node) {
  return IsFloat(builder[node].dtype) && (LevelsOf(builder, node) & kOtherLevel) == 0;
}

NodeId LeftWords(GraphBuilder& builder, NodeId quantised, int axis) {
  const Packer packer(builder, quantised, axis);
  const Formula signs = packer.Plane(kMinusOne).As(DType::kUInt64);
  const Formula present = packer.Plane(kMinusOne | kPlusOne).As(DType::kUInt64);
  return packer.Restored(
      signs | present.Map(Op::kShiftLeftInRange, present.dtype(), present.Like(kWordBits)));
}

NodeId RightWords(GraphBuilder& builder, NodeId quantised, int axis) {
  const Packer packer(builder, quantised, axis);
  const bool has_zeros = (LevelsOf(builder, quantised) & kZeroLevel) != 0;
  const NodeId signs = packer.Restored(packer.Plane(kMinusOne));
  Dims shape = builder[signs].shape;
  shape.insert(shape.begin(), Dim::Fixed(has_zeros ? 2 : 1));
  const Formula first{&builder, builder.BroadcastTo(signs, shape)};
  if (!has_zeros) return first;
  const Formula second{&builder, packer.Restored(packer.Plane(kMinusOne | kZeroLevel))};
  return Select(PositionsAlong(builder, shape, 0).Equals(0), first, second);
}

NodeId JoinWords(GraphBuilder& builder, NodeId words, Dim halves, const AxisList& kept,
                 const AxisList& summed) {
  const Dims from = builder[words].shape;
  const bool has_halves = from.size() > kept.size() + summed.size();
  Dims shape;
  AxisList axes(from.size(), -1);
  auto append = [&](int axis) {
    axes[axis] = static_cast<int>(shape.size());
    shape.push_back(from[axis]);
  };
  for (int axis : kept) append(axis + has_halves);
  if (!halves.IsOne()) has_halves ? append(0) : shape.push_back(halves);
  for (int axis : summed) append(axis + has_halves);
  return JoinAxes(builder, builder.View(words, shape, axes), static_cast<int>(kept.size()),
                  std::ssize(shape) - std::ssize(kept));
}

NodeId FromDotBits(GraphBuilder& builder, NodeId sum, Dim halves, DType dtype) {
  const Formula total = Formula{&builder, sum}.As(dtype);
  return halves.IsOne() ? total : total * 0.5;
}

}  // namespace tensorwise::ops
