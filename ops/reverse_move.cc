#include "tensorwise/ops/reverse_move.h"

#include <algorithm>
#include <optional>

#include "absl/functional/function_ref.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/scatter.h"

namespace tensorwise::ops {
namespace {

class MoveReverser {
 public:
  MoveReverser(GraphBuilder& builder, NodeId id, const Cotangent& g)
      : builder_(builder),
        id_(id),
        node_(builder[id]),
        shape_(builder[node_.operands[0]].shape),
        g_(g) {}

  MovedBack Run() {
    switch (node_.kind) {
      case NodeKind::kGather:
        if (const std::optional<Cotangent> back = ThroughFilterOfRows()) return {*back};
        return ThroughGather(id_);
      case NodeKind::kReshape:
        return {ThroughReshape()};
      case NodeKind::kRoutine:
        if (node_.routine != Routine::kCompress) return ThroughSort();
        return {ThroughFilter(node_.operands[1], 0, {-1})};
      case NodeKind::kHistogram: {
        const GatherIndex slots{builder_.Cast(node_.operands[1], DType::kInt64), true};
        return {Moved([&](NodeId bins) { return builder_.Gather(bins, shape_, {-1}, {slots}); })};
      }
      case NodeKind::kScatter:
        return {Moved([&](NodeId sums) { return ReverseScatter(builder_, id_, sums); })};
      default:
        TW_UNREACHABLE();
    }
  }

 private:
  // Takes floats of the node's shape to its operand's.
  using Move = absl::FunctionRef<NodeId(NodeId)>;

  Formula Of(NodeId id) { return {&builder_, id}; }
  NodeId True() { return builder_.Constant({DType::kBool, 1}); }

  // Whether the mask is the same for all elements, and so need not move.
  bool IsUniform() const { return !g_.mask || IsOneElement(builder_[g_.mask].shape); }
  NodeId UniformMask() {
    if (!g_.mask) return {};
    return builder_.View(g_.mask, Dims(shape_.size(), Dim::Fixed(1)),
                         AxisList(node_.shape.size(), -1));
  }

  // Where `move` takes an element that counts.
  NodeId Reached(Move move) {
    const NodeId counts = builder_.Cast(g_.mask ? g_.mask : True(), DType::kFloat32);
    return builder_.Cast(move(builder_.BroadcastTo(counts, node_.shape)), DType::kBool);
  }

  Cotangent Moved(Move move) {
    if (IsUniform()) return {move(g_.value), UniformMask(), g_.zeroed};
    return {move(Zeroed(builder_, g_)), Reached(move), true};
  }

  Cotangent ThroughReshape() {
    const bool fits = node_.index != 0;
    const Cotangent back = Moved([&](NodeId all) { return builder_.Reshape(all, shape_, fits); });
    if (fits) return back;
    Formula size = ExtentOf(builder_, Dim::Fixed(1));
    for (Dim dim : node_.shape) size = size * ExtentOf(builder_, dim);
    return Masked(builder_, back, Of(builder_.Iota(shape_)) < size);
  }

  // The node is its operand where `mask` holds along `axis`. Its axes run along the operand's
  // `axes`.
  Cotangent ThroughFilter(NodeId mask, int axis, const AxisList& axes) {
    const NodeId ones = builder_.Cast(mask, DType::kInt64);
    const NodeId counts = builder_.Apply(Routine::kScan, {ones}, 0, builder_[mask].shape[0]);
    const GatherIndex places{builder_.View(Of(counts) - 1, shape_, {axis})};
    const Cotangent back =
        Moved([&](NodeId kept) { return builder_.Gather(kept, shape_, axes, {places}); });
    return Masked(builder_, back, builder_.View(mask, shape_, {axis}));
  }

  // Nothing unless the gather's one index is the places where a mask holds.
  std::optional<Cotangent> ThroughFilterOfRows() {
    if (node_.operands.size() != 2 || node_.shape.size() != shape_.size()) return std::nullopt;
    const auto [index, along] = SourceOf(builder_, node_.operands[1]);
    const Node places = builder_[index];
    const int axis = PlaceOf(node_.axes, -1);
    if (places.kind != NodeKind::kRoutine || places.routine != Routine::kCompress ||
        builder_[places.operands[0]].kind != NodeKind::kIota ||
        builder_[places.operands[1]].shape[0] != shape_[axis] ||
        std::ranges::count(node_.axes, along[0])) {
      return std::nullopt;
    }
    AxisList axes(shape_.size(), -1);
    for (int k = 0; k < std::ssize(axes); ++k) {
      if (k != axis) axes[node_.axes[k]] = k;
    }
    return ThroughFilter(places.operands[1], axis, axes);
  }

  MovedBack ThroughSort() {
    const NodeId x = node_.operands[0];
    const int axis = node_.axes[0];
    NodeId order = builder_.Apply(Routine::kArgsort, {x}, axis, shape_[axis]);
    if (node_.routine == Routine::kTop) {
      const Formula last = ExtentOf(builder_, shape_[axis]) - 1;
      order = GatherAlong(builder_, order, node_.shape, axis,
                          {last - PositionsAlong(builder_, node_.shape, axis), true});
      // So that what it leaves out does not count.
      if (!g_.mask)
        g_ = {g_.value, builder_.View(True(), Dims(shape_.size(), Dim::Fixed(1)), {}), true};
    }
    return ThroughGather(GatherAlong(builder_, x, node_.shape, axis, {order, true}));
  }

  MovedBack ThroughGather(NodeId gather) {
    const bool sums = node_.per_member && !builder_[node_.operands[0]].per_member;
    auto move = [&](NodeId values) { return ReverseGather(builder_, gather, values, sums); };
    Cotangent back{move(Zeroed(builder_, g_)), {}, true};
    const Node made = builder_[back.value];
    const bool scatters = builder_[SourceOf(builder_, back.value).first].kind == NodeKind::kScatter;
    if (made.kind == NodeKind::kMap && made.op == Op::kSelect && IsUniform()) {
      // Each element was read once at most, as in a slice, and the condition says which were.
      back.mask = Masked(builder_, {back.value, UniformMask()}, made.operands[0]).mask;
    } else if (g_.mask || !scatters) {
      // A program that chooses nothing does not pay for a second scatter.
      back.mask = Reached(move);
    }
    return {back, sums};
  }

  GraphBuilder& builder_;
  const NodeId id_;
  const Node node_;
  // Of its first operand.
  const Dims shape_;
  Cotangent g_;
};

}  // namespace

MovedBack ReverseMove(GraphBuilder& builder, NodeId node, const Cotangent& cotangent) {
  return MoveReverser(builder, node, cotangent).Run();
}

}  // namespace tensorwise::ops
