#include "tensorwise/ops/layout.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tensorwise::ops {
namespace {

constexpr double kMostElements = 0x1p62;

}  // namespace

Formula ProductOf(GraphBuilder& builder, absl::Span<const Dim> dims) {
  Formula fixed = ExtentOf(builder, Dim::Fixed(1));
  Formula ragged = fixed;
  double most = 1;
  for (Dim dim : dims) {
    Formula& product = dim.symbol ? ragged : fixed;
    product = product * ExtentOf(builder, dim);
    // An argument's extent is bounded by memory.
    most *= !dim.symbol                     ? static_cast<double>(dim.fixed)
            : builder.graph().LengthOf(dim) ? kMostElements / 2
                                            : 0x1p46;
  }
  if (most < kMostElements) return ragged * fixed;
  Formula estimate = fixed.As(DType::kFloat64).Like(1);
  for (Dim dim : dims) estimate = estimate * ExtentOf(builder, dim).As(DType::kFloat64);
  return Checked(ragged * fixed, estimate < kMostElements, estimate,
                 "a shape cannot have {} elements");
}

Formula Lengthened(Dim dim, Formula more) {
  const Formula sum = more + ExtentOf(*more.builder, dim);
  if (!more.builder->graph().LengthOf(dim)) return sum;
  return Checked(sum, sum >= 0, sum.As(DType::kUInt64), "an axis cannot have {} elements");
}

NodeId Shifted(GraphBuilder& builder, NodeId node, const Dims& shape,
               absl::Span<const std::optional<Formula>> starts) {
  AxisList axes = InOrder(shape.size());
  std::vector<GatherIndex> indices;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (const std::optional<Formula>& start = starts[axis]) {
      indices.push_back({PositionsAlong(builder, shape, axis) - *start});
      axes[axis] = -1;
    }
  }
  return builder.Gather(node, shape, axes, indices);
}

NodeId Permute(GraphBuilder& builder, NodeId node, const AxisList& order) {
  Dims shape;
  AxisList axes(order.size());
  for (int from : order) {
    axes[from] = static_cast<int>(shape.size());
    shape.push_back(builder[node].shape[from]);
  }
  return builder.View(node, shape, axes);
}

NodeId SwapAxes(GraphBuilder& builder, NodeId node, int a, int b) {
  AxisList order = InOrder(builder[node].shape.size());
  std::swap(order[a], order[b]);
  return Permute(builder, node, order);
}

NodeId ReverseAxes(GraphBuilder& builder, NodeId node) {
  AxisList order = InOrder(builder[node].shape.size());
  std::ranges::reverse(order);
  return Permute(builder, node, order);
}

NodeId GatherAlong(GraphBuilder& builder, NodeId node, const Dims& shape, int axis,
                   GatherIndex places) {
  AxisList axes = InOrder(shape.size());
  axes[axis] = -1;
  return builder.Gather(node, shape, axes, {places});
}

NodeId Flipped(GraphBuilder& builder, NodeId node, int axis) {
  const Dims shape = builder[node].shape;
  const Formula last = ExtentOf(builder, shape[axis]) - 1;
  return GatherAlong(builder, node, shape, axis,
                     {last - PositionsAlong(builder, shape, axis), true});
}

NodeId Padded(GraphBuilder& builder, NodeId node,
              absl::Span<const std::pair<Formula, Formula>> widths, NodeId outside) {
  const Dims from = builder[node].shape;
  Dims shape = from;
  std::vector<std::optional<Formula>> starts(from.size());
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    const auto [before, after] = widths[axis];
    if (builder.ConstantOf(before + after) == Literal{DType::kInt64}) continue;
    shape[axis] = builder.DimOf(Lengthened(from[axis], before + after), "a padded array");
    starts[axis] = before;
  }
  Formula padded{&builder, Shifted(builder, node, shape, starts)};
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    const std::optional<Formula>& start = starts[axis];
    if (!start) continue;
    const Formula place = PositionsAlong(builder, shape, axis) - *start;
    padded =
        Select(IsWithin(place, ExtentOf(builder, from[axis])), padded, Formula{&builder, outside});
  }
  return padded;
}

NodeId JoinAxes(GraphBuilder& builder, NodeId node, int first, int64_t count) {
  if (count == 1) return node;
  Dims shape = builder[node].shape;
  const Dim joined =
      builder.DimOf(ProductOf(builder, absl::MakeSpan(shape).subspan(first, count)), "a reshape");
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + first + count), joined);
  return builder.Reshape(node, shape);
}

NodeId Choose(GraphBuilder& builder, NodeId condition, NodeId a, NodeId b) {
  Dims shape = builder[a].shape;
  const Dims other = builder[b].shape;
  if (shape.size() != other.size()) {
    Refuse("the branches of 'if' must have one rank, not the shapes {} and {}", ShapeForUser(shape),
           ShapeForUser(other));
  }
  std::vector<std::optional<Formula>> starts(shape.size());
  for (size_t k = 0; k < shape.size(); ++k) {
    if (shape[k] == other[k]) continue;
    const Formula length = ExtentOf(builder, shape[k]);
    shape[k] = builder.DimOf(Select({&builder, condition}, length, ExtentOf(builder, other[k])),
                             "the result of 'if'");
    starts[k] = length.Like(0);
  }
  a = Shifted(builder, a, shape, starts);
  b = Shifted(builder, b, shape, starts);
  return builder.Map(Op::kSelect, builder[a].dtype, {condition, a, b});
}

}  // namespace tensorwise::ops
