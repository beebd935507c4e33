#include "tensorwise/ops/scatter.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <utility>

#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/ops/formula.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/stream.h"

namespace tensorwise::ops {
namespace {

// The most indices that are worth comparing with every position of the source.
constexpr int64_t kMostCompared = 8;

// Bit k stands for axis k.
using AxisSet = uint64_t;

// The axes of an array of `rank` that has the first `leading` and the last `trailing`.
AxisList EndsOf(size_t rank, size_t leading, size_t trailing) {
  AxisList axes(leading + trailing);
  std::iota(axes.begin(), axes.begin() + leading, 0);
  std::iota(axes.begin() + leading, axes.end(), rank - trailing);
  return axes;
}

// Sees through maps and views how a node changes along its axes.
class Variation {
 public:
  explicit Variation(GraphBuilder& builder) : builder_(builder) {}

  // It is the same all along any other.
  AxisSet AxesOf(NodeId id) {
    if (const auto found = varies_.find(id); found != varies_.end()) return found->second;
    builder_.Spend();
    const Node& node = builder_[id];
    AxisSet axes = 0;
    if (node.kind == NodeKind::kMap) {
      for (NodeId operand : node.operands) axes |= AxesOf(operand);
    } else if (node.kind == NodeKind::kView) {
      for (size_t k = 0; k < node.axes.size(); ++k) {
        if (AxesOf(node.operands[0]) >> k & 1) axes |= AxisSet{1} << node.axes[k];
      }
    } else {
      for (size_t k = 0; k < node.shape.size(); ++k) axes |= AxisSet{!node.shape[k].IsOne()} << k;
    }
    return varies_[id] = axes;
  }

  // What an index gains from one position along `axis` to the next, if that is a known constant.
  std::optional<int64_t> StepOf(NodeId id, int axis) {
    if ((AxesOf(id) >> axis & 1) == 0) return 0;
    builder_.Spend();
    const Node& node = builder_[id];
    if (node.kind == NodeKind::kIota && node.shape.size() == 1) return 1;
    if (node.kind == NodeKind::kView) {
      return StepOf(node.operands[0], PlaceOf(node.axes, axis));
    }
    if (node.kind != NodeKind::kMap || node.operands.size() != 2) return std::nullopt;
    const auto [a, b] = std::pair(node.operands[0], node.operands[1]);
    // Only one side moves, so that this takes time in proportion to the depth.
    if ((AxesOf(a) & AxesOf(b)) >> axis & 1) return std::nullopt;
    const bool first = AxesOf(a) >> axis & 1;
    const std::optional<int64_t> step = StepOf(first ? a : b, axis);
    const std::optional<Literal> other = ConstantIn(first ? b : a);
    int64_t factor = node.op == Op::kAdd ? 1 : node.op == Op::kSubtract ? (first ? 1 : -1) : 0;
    if (node.op == Op::kMultiply && other) factor = other->AsInteger();
    if (!step || factor == 0 || __builtin_mul_overflow(*step, factor, &factor)) return std::nullopt;
    return factor;
  }

  std::optional<Literal> ConstantIn(NodeId id) const {
    return builder_.ConstantOf(builder_[id].kind == NodeKind::kView ? builder_[id].operands[0]
                                                                    : id);
  }

  // As a view, but an axis that is -1 is read at position 0. Along it, the node must be the same,
  // or have a StepOf.
  Formula Moved(NodeId id, const Dims& shape, const AxisList& axes) {
    const std::tuple key(id, shape, axes);
    if (const auto found = moved_.find(key); found != moved_.end())
      return {&builder_, found->second};
    const NodeId moved = Move(id, shape, axes);
    return {&builder_, moved_[key] = moved};
  }

  // Without the axes that are not `kept`.
  Formula OnlyAlong(NodeId id, const AxisList& kept) {
    Dims shape;
    AxisList axes(builder_[id].shape.size(), -1);
    for (int axis : kept) {
      axes[axis] = static_cast<int>(shape.size());
      shape.push_back(builder_[id].shape[axis]);
    }
    return Moved(id, shape, axes);
  }

 private:
  NodeId Move(NodeId id, const Dims& shape, const AxisList& axes) {
    Node node = builder_[id];
    bool drops = false;
    for (size_t k = 0; k < axes.size(); ++k) drops |= axes[k] < 0 && !node.shape[k].IsOne();
    if (!drops) return builder_.View(id, shape, axes);
    if (node.kind == NodeKind::kIota)
      return builder_.View(builder_.Constant({node.dtype}), shape, {});
    if (node.kind == NodeKind::kView) {
      for (int& axis : node.axes) axis = axis < 0 ? -1 : axes[axis];
      return Moved(node.operands[0], shape, node.axes);
    }
    for (NodeId& operand : node.operands) operand = Moved(operand, shape, axes);
    return builder_.Map(node.op, node.dtype, node.operands);
  }

  GraphBuilder& builder_;
  absl::flat_hash_map<NodeId, AxisSet> varies_;
  absl::flat_hash_map<std::tuple<NodeId, Dims, AxisList>, NodeId> moved_;
};

class GatherReverser : Variation {
 public:
  GatherReverser(GraphBuilder& builder, NodeId gather)
      : Variation(builder),
        builder_(builder),
        gather_(builder[gather]),
        source_(builder[gather_.operands[0]].shape),
        indices_(source_.size()) {
    for (size_t k = 0, next = 1; k < source_.size(); ++k) {
      if (gather_.axes[k] < 0) indices_[k] = gather_.operands[next++];
    }
  }

  // Has each element of the source look for the values that were read from it. None if that would
  // take a long search.
  NodeId ByLooking(NodeId values) {
    // For each of the gather's axes, its place among the source's and then those that are searched.
    AxisList places(gather_.shape.size(), -1);
    for (int k = 0; k < std::ssize(source_); ++k) {
      if (!indices_[k]) places[gather_.axes[k]] = k;
    }
    AxisList solved(source_.size(), -1);
    bool follows_ragged_axes = true;
    for (size_t k = 0; k < source_.size(); ++k) {
      if (!indices_[k]) continue;
      solved[k] = AxisThatSteps(k, places);
      follows_ragged_axes &= solved[k] >= 0 && gather_.shape[solved[k]].symbol;
    }
    Dims shape = source_;
    AxisList searched;
    int64_t tries = 1;
    for (int axis = 0; axis < std::ssize(places); ++axis) {
      if (places[axis] >= 0 || std::ranges::count(solved, axis)) continue;
      if (gather_.shape[axis].symbol) return {};
      tries *= gather_.shape[axis].fixed;
      searched.push_back(places[axis] = static_cast<int>(shape.size()));
      shape.push_back(gather_.shape[axis]);
    }
    if ((tries > kMostCompared && !follows_ragged_axes) || shape.size() > kMaxRank) return {};

    std::optional<Formula> found;
    auto require = [&](Formula condition) { found = found ? *found & condition : condition; };
    std::vector<GatherIndex> readers(places.size());
    for (int k = 0; k < std::ssize(source_); ++k) {
      if (!indices_[k]) continue;
      const Formula position = PositionsAlong(builder_, shape, k);
      const Formula first = Moved(indices_[k], shape, places);
      if (solved[k] < 0) {
        require(position.Equals(first));
        continue;
      }
      const int64_t step = *StepOf(indices_[k], solved[k]);
      const Formula distance = position - first;
      const Formula reader = step == 1 ? distance : step == -1 ? first - position : distance / step;
      if (step != 1 && step != -1) require((reader * step).Equals(distance));
      require(IsWithin(reader, ExtentOf(builder_, gather_.shape[solved[k]])));
      readers[solved[k]] = {reader};
    }
    std::erase_if(readers, [](const GatherIndex& reader) { return !reader.node; });
    const Formula read{&builder_, builder_.Gather(values, shape, places, readers)};
    return builder_.Reduce(Op::kAdd, Select(*found, read, 0), searched);
  }

  NodeId ByScattering(NodeId values, bool over_members) {
    // The source's fixed axes that no index depends on go last, and make a row.
    AxisSet moving = 0;
    for (NodeId index : indices_) moving |= index ? AxesOf(index) : 0;
    AxisList targets;
    AxisList row;
    AxisList row_in_gather;
    for (int k = 0; k < std::ssize(source_); ++k) {
      const int axis = gather_.axes[k];
      const bool whole = axis >= 0 && (moving >> axis & 1) == 0 && !source_[k].symbol &&
                         !gather_.shape[axis].symbol;
      (whole ? row : targets).push_back(k);
      if (whole) row_in_gather.push_back(axis);
    }
    AxisList order = OtherAxes(gather_.shape.size(), row_in_gather);
    Formula slots = SlotsOf(targets, order);
    order.insert(order.end(), row_in_gather.begin(), row_in_gather.end());
    // A stream goes on to add the sums of any number of batches.
    const bool streams = builder_.InputIndex(kFirstMemberInput).has_value();
    const DType dtype = over_members && streams ? DType::kFloat64 : builder_[values].dtype;
    values = builder_.Cast(Factored(OnlyAlong(values, order), dtype, slots), dtype);

    targets.insert(targets.end(), row.begin(), row.end());
    Dims shape;
    for (int k : targets) shape.push_back(source_[k]);
    return builder_.View(builder_.Scatter(values, slots, shape, over_members), source_, targets);
  }

 private:
  // The longest of the gather's own axes along which index `k` moves in even steps, and no other
  // index moves. -1 if there is none.
  int AxisThatSteps(size_t k, const AxisList& places) {
    AxisSet others = 0;
    for (size_t j = 0; j < indices_.size(); ++j) {
      if (j != k && indices_[j]) others |= AxesOf(indices_[j]);
    }
    auto length = [&](int axis) {
      return axis < 0 ? -1 : gather_.shape[axis].symbol ? INT64_MAX : gather_.shape[axis].fixed;
    };
    int best = -1;
    for (int axis = 0; axis < std::ssize(places); ++axis) {
      const bool is_free = places[axis] < 0 && (others >> axis & 1) == 0;
      if (is_free && StepOf(indices_[k], axis).value_or(0) != 0 && length(axis) > length(best)) {
        best = axis;
      }
    }
    return best;
  }

  // The position among the source's `targets` axes, along the gather's `kept` ones.
  Formula SlotsOf(const AxisList& targets, const AxisList& kept) {
    std::optional<Formula> slots;
    for (int k : targets) {
      const Formula length = ExtentOf(builder_, source_[k]);
      const Formula index = OnlyAlong(
          indices_[k] ? indices_[k] : PositionsAlong(builder_, gather_.shape, gather_.axes[k]),
          kept);
      if (targets.size() == 1) return index;
      const Formula next = slots ? *slots * length + index : index;
      // Once negative, it stays so.
      slots = indices_[k] ? Select(IsWithin(index, length), next, -1) : next;
    }
    return *slots;
  }

  // `values` in a form that RowsOf finds small, and in `dtype`, if they have one. A mask moves into
  // `slots`.
  NodeId Factored(NodeId values, DType dtype, Formula& slots) {
    const Dims shape = builder_[values].shape;
    const size_t rank = builder_[slots].shape.size();
    if (rank == 0 || rank == shape.size()) return values;
    const AxisList along_slots = EndsOf(shape.size(), rank, 0);
    auto is_for_row = [&](NodeId id) { return AxesOf(id) >> rank == 0; };
    auto leading = [&](NodeId id) -> size_t {
      return std::bit_width(AxesOf(id) & ((AxisSet{1} << rank) - 1));
    };
    NodeId rows = values;
    Formula masked = slots;
    std::optional<Formula> scales;
    auto scale = [&](Op op, NodeId by) {
      const Formula factor = OnlyAlong(by, along_slots);
      scales = scales.value_or(factor.Like(1)).Map(op, factor.dtype(), factor);
    };
    while (leading(rows) == rank) {
      if (is_for_row(rows)) {
        scale(Op::kMultiply, rows);
        rows = builder_.BroadcastTo(scales->Like(1), shape);
        break;
      }
      Node map = builder_[rows];
      if (const Node view = map; view.kind == NodeKind::kView) {
        map = builder_[view.operands[0]];
        if (map.kind != NodeKind::kMap) return values;
        for (NodeId& operand : map.operands) operand = builder_.View(operand, shape, view.axes);
      }
      if (map.kind != NodeKind::kMap) return values;
      auto& operands = map.operands;
      auto is_zero = [&](NodeId id) { return ConstantIn(id) == Literal{map.dtype}; };
      if (map.op == Op::kMultiply && is_for_row(operands[0])) std::swap(operands[0], operands[1]);
      if ((map.op == Op::kMultiply || map.op == Op::kDivide) && is_for_row(operands[1])) {
        scale(map.op, operands[1]);
        rows = operands[0];
      } else if (map.op == Op::kSelect && is_for_row(operands[0]) &&
                 (is_zero(operands[1]) || is_zero(operands[2]))) {
        const Formula condition = OnlyAlong(operands[0], along_slots);
        masked = Select(is_zero(operands[2]) ? condition : !condition, masked, -1);
        rows = operands[is_zero(operands[2]) ? 1 : 2];
      } else {
        return values;
      }
    }
    slots = masked;
    const AxisList kept = EndsOf(shape.size(), leading(rows), shape.size() - rank);
    Formula few = OnlyAlong(rows, kept).As(dtype);
    // A view would merge with the next, and be no array.
    if (builder_[few].kind == NodeKind::kView) few = few * 1;
    const Formula spread{&builder_, builder_.View(few, shape, kept)};
    return scales ? spread * Moved(scales->As(dtype), shape, along_slots) : spread;
  }

  GraphBuilder& builder_;
  const Node gather_;
  const Dims source_;
  // For each axis of the source. None for one that the gather has too.
  std::vector<NodeId> indices_;
};

}  // namespace

NodeId ReverseGather(GraphBuilder& builder, NodeId gather, NodeId values, bool over_members) {
  const DType dtype = builder[values].dtype;
  values = builder.Cast(values, dtype == DType::kFloat64 ? dtype : DType::kFloat32);
  GatherReverser reverser(builder, gather);
  // Members that all read the same elements can be summed first.
  if (over_members && !builder[gather].per_member) {
    values = builder.BatchReduce(Op::kAdd, values);
    over_members = false;
  }
  const NodeId found = over_members ? NodeId() : reverser.ByLooking(values);
  return builder.Cast(found ? found : reverser.ByScattering(values, over_members), dtype);
}

NodeId ReverseScatter(GraphBuilder& builder, NodeId scatter, NodeId sums) {
  const Node node = builder[scatter];
  const Dims shape = builder[node.operands[0]].shape;
  const size_t rank = builder[node.operands[1]].shape.size();
  const size_t targets = node.shape.size() - (shape.size() - rank);
  const AxisList along_slots = EndsOf(shape.size(), rank, 0);
  Formula rest{&builder, node.operands[1]};
  Formula size = rest.Like(1);
  std::vector<GatherIndex> indices(targets);
  for (size_t k = targets; k-- > 0;) {
    const Formula length = ExtentOf(builder, node.shape[k]);
    const Formula outer = rest / Maximum(length, 1);
    indices[k] = {builder.View(k == 0 ? rest : rest - outer * length, shape, along_slots)};
    rest = outer;
    size = size * length;
  }
  AxisList axes = EndsOf(shape.size(), targets, shape.size() - rank);
  std::fill_n(axes.begin(), targets, -1);
  const Formula added = IsWithin({&builder, node.operands[1]}, size);
  return Select({&builder, builder.View(added, shape, along_slots)},
                {&builder, builder.Gather(sums, shape, axes, indices)}, 0);
}

ScatteredRows RowsOf(const Graph& graph, const Node& scatter) {
  const Node& values = graph[scatter.operands[0]];
  const size_t rank = graph[scatter.operands[1]].shape.size();
  const size_t row = values.shape.size() - rank;
  // What `id` repeats, if that has its first `least` to `rank` axes and its last `trailing`.
  auto repeated = [&](NodeId id, size_t least, size_t trailing) {
    const Node& view = graph[id];
    const size_t count = view.axes.size();
    if (view.kind != NodeKind::kView || count < least + trailing || count > rank + trailing) {
      return NodeId();
    }
    const AxisList ends = EndsOf(view.shape.size(), count - trailing, trailing);
    for (size_t k = 0; k < count; ++k) {
      if (graph[view.operands[0]].shape[k] != view.shape[ends[k]] ||
          (view.axes[k] >= 0 && view.axes[k] != ends[k])) {
        return NodeId();
      }
    }
    return view.operands[0];
  };
  if (const NodeId rows = repeated(scatter.operands[0], 0, row)) return {rows};
  if (values.kind == NodeKind::kMap && values.op == Op::kMultiply) {
    const ScatteredRows parts{repeated(values.operands[0], 0, row),
                              repeated(values.operands[1], rank, 0)};
    if (parts.rows && parts.scales) return parts;
  }
  return {scatter.operands[0]};
}

}  // namespace tensorwise::ops
