// The GraphBuilder's nodes that number, drop or combine members. In a stream, some are inputs; see
// stream.h.

#include <utility>

#include "tensorwise/ops/filter.h"
#include "tensorwise/ops/graph_builder.h"
#include "tensorwise/ops/limits.h"
#include "tensorwise/ops/stream.h"

namespace tensorwise::ops {

NodeId GraphBuilder::InputNamed(std::string_view name) {
  const std::optional<int> index = InputIndex(name);
  return index ? InputNode(*index) : NodeId();
}

NodeId GraphBuilder::MemberIndex() {
  const NodeId index =
      Add({.kind = NodeKind::kMemberIndex, .dtype = DType::kInt64, .per_member = true});
  const NodeId first = InputNamed(kFirstMemberInput);
  return first ? Map(Op::kAdd, DType::kInt64, {index, first}) : index;
}

NodeId GraphBuilder::MemberCount() {
  return AddTotal({.kind = NodeKind::kMemberCount, .dtype = DType::kInt64, .after_batch = true});
}

void GraphBuilder::StartCombiningMembers() {
  if (guard_ && graph_[guard_].per_member) {
    Refuse("a batch_ function cannot depend on a branch that members take; bind its value first");
  }
  combines_members_ = true;
}

NodeId GraphBuilder::Histogram(NodeId weights, NodeId slots, int64_t size) {
  StartCombiningMembers();
  const Dims shape = BroadcastShapes(Dims(graph_[slots].shape), Dims(graph_[weights].shape));
  weights = BroadcastTo(weights, shape);
  slots = BroadcastTo(slots, shape);
  const DType dtype = graph_[weights].dtype;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (const auto whole = Unfilter(*this, {weights, slots}, axis, Identity(Op::kAdd, dtype))) {
      return Histogram(whole->front(), whole->back(), size);
    }
  }
  return AddTotal({.kind = NodeKind::kHistogram,
                   .dtype = dtype,
                   .shape = {Dim::Fixed(size)},
                   .operands = {weights, slots}});
}

NodeId GraphBuilder::Scatter(NodeId values, NodeId slots, Dims shape, bool over_members) {
  Node node{.kind = NodeKind::kScatter,
            .dtype = graph_[values].dtype,
            .shape = std::move(shape),
            .operands = {values, slots},
            .index = over_members ? 1 : 0};
  if (!over_members) return Add(std::move(node));
  StartCombiningMembers();
  return AddTotal(std::move(node));
}

void GraphBuilder::KeepIf(NodeId condition) {
  if (combines_members_) Refuse("keep must come before any batch_ function");
  if (ConstantOf(condition) == Literal{DType::kBool, 1}) return;
  if (graph_.keeps.size() == kMaxKeeps) Refuse("a program can have {} keeps at most", kMaxKeeps);
  graph_.keeps.push_back({condition, graph_.equalities.size()});
}

NodeId GraphBuilder::BatchReduce(Op op, NodeId operand) {
  StartCombiningMembers();
  return AddTotal({.kind = NodeKind::kBatchReduce,
                   .dtype = graph_[operand].dtype,
                   .shape = graph_[operand].shape,
                   .operands = {operand},
                   .op = op});
}

NodeId GraphBuilder::AddTotal(Node total) {
  const int index = static_cast<int>(graph_.totals.size());
  Total& added = graph_.totals.emplace_back();
  const NodeId known = InputNamed(TotalInput(index));
  if (known &&
      (graph_[known].dtype != total.dtype || graph_[known].shape.size() != total.shape.size())) {
    Refuse("the stream's saved totals are not this program's");
  }
  for (int axis = 0; axis < std::ssize(total.shape); ++axis) {
    Dim& dim = total.shape[axis];
    if (!graph_.IsPerMember(dim)) continue;
    if (known) {
      const NodeId guard = std::exchange(guard_, {});
      dim = DimOf(InputNamed(ExtentInput(index, axis)), "a batch_ result");
      guard_ = guard;
      continue;
    }
    const Dim common =
        AddSymbol({.kind = SymbolKind::kCommon, .per_member = false, .of = dim.symbol});
    // Every member is read at this extent, so no guard can excuse one.
    AddEquality(dim, common);
    dim = common;
    if (!InputNamed(kFirstMemberInput)) continue;
    added.first_member = Add({.kind = NodeKind::kBatchReduce,
                              .dtype = DType::kInt64,
                              .operands = {MemberIndex()},
                              .op = Op::kMinimum});
  }
  return known ? Reshape(known, std::move(total.shape), /*fits=*/false)
               : added.node = Add(std::move(total));
}

}  // namespace tensorwise::ops
