// The members of Lowerer that give reductions their loops, their order and their tables.

#include <algorithm>
#include <utility>

#include "tensorwise/jit/plan/lowerer.h"

namespace tensorwise::jit {
namespace {

// The most copies that unrolling may make of anything in a result's expression.
constexpr int64_t kMostNestedCopies = 128;
// The most elements in a reduction's result for it to be worth a partial copy for each chunk.
constexpr int64_t kMostColumns = 4096;

}  // namespace

// A reduction must be summed in one order whoever asks for it, so how it is computed depends on
// the node alone, and not on the loops around it.
TermId Lowerer::ReducedElement(NodeId id, const Indices& indices) {
  const Node& node = graph_[id];
  if (IsFew(node)) {
    const auto unknown =
        std::ranges::find_if(indices, [](const Coordinate& at) { return at.variable || at.term; });
    if (unknown != indices.end()) return Choose(id, indices, unknown - indices.begin());
  } else if (const BufferId columns = Columns(id)) {
    return Load(columns, node.shape, indices);
  } else if (IsComputed(indices) && HasLoops(node)) {
    return Load(AllReduced(id), node.shape, indices);
  }
  return Reduction(id, indices);
}

bool Lowerer::HasLoops(const Node& reduce) {
  return std::ranges::any_of(GroupAxes({reduce.operands[0]}, reduce.axes), [](const Group& group) {
    return !group.extent.IsFixedAtMost(kMostUnrolled);
  });
}

BufferId Lowerer::AllReduced(NodeId id) {
  if (const auto found = tables_.find({id, {}}); found != tables_.end()) return found->second;
  const auto [variables, copies] = LoopsOver({id}, 1);
  const TermId value = Reduction(id, copies[0]);
  return tables_[{id, {}}] = AddTable(graph_[id], graph_[id].shape, copies[0], variables, value);
}

// Picks among the elements along `axis` by comparing its index with each position.
TermId Lowerer::Choose(NodeId id, Indices indices, size_t axis) {
  const TermId wanted = ValueOf(std::exchange(indices[axis], {}));
  TermId chosen = Element(id, indices);
  while (++indices[axis].constant < SizeOf(graph_[id].shape[axis]).factor) {
    const TermId here = terms_.Integer(indices[axis].constant);
    chosen = terms_.Map(
        Op::kSelect, graph_[id].dtype,
        {terms_.Map(Op::kEqual, DType::kBool, {wanted, here}), Element(id, indices), chosen});
  }
  return chosen;
}

// A reduction down the columns of a long member, such as `sum(x, 0)` on `[n,128]`, gets a sweep
// and a buffer of its own, so that its rows can be cut into chunks. None for any other.
BufferId Lowerer::Columns(NodeId id) {
  if (const auto found = buffers_.find(id); found != buffers_.end()) return found->second;
  const Node& node = graph_[id];
  BufferId buffer;
  if (SizeOf(node.shape).IsFixedAtMost(kMostColumns) && !AsTiled(node) &&
      GroupAxes({node.operands[0]}, node.axes).size() == 1) {
    const auto [variables, copies] = LoopsOver({id}, 1);
    Term term = terms_[Reduction(id, copies[0])];
    // Each chunk would compute all of a product that lies inside.
    bool has_product = false;
    terms_.Walk(term.operands,
                [&](TermId part) { return !(has_product |= bool{terms_[part].column}); });
    if (term.kind == TermKind::kReduce && !has_product && term.order == Order::kSequential &&
        term.free == VariableSet(variables) && !term.scalar.Includes(term.free) &&
        !terms_.ExtentOf(term.variable).IsFixedAtMost(kMostColumns)) {
      term.chunked = true;
      buffer = AddTable(node, node.shape, copies[0], variables, terms_.Add(std::move(term)));
    }
  }
  return buffers_[id] = buffer;
}

TermId Lowerer::Reduction(NodeId id, const Indices& indices) {
  const Node& node = graph_[id];
  const std::vector<Group> groups = GroupAxes({node.operands[0]}, node.axes);
  Indices inner(graph_[node.operands[0]].shape.size());
  const AxisList kept = KeptAxes(node);
  for (size_t k = 0; k < kept.size(); ++k) inner[kept[k]] = indices[k];
  return terms_.Cast(ReduceGroups(node, groups, inner), node.dtype);
}

TermId Lowerer::ReduceGroups(const Node& node, absl::Span<const Group> groups, Indices indices) {
  if (groups.empty()) return Element(node.operands[0], indices);
  const Group& group = groups[0];
  // The innermost loop may use up the error that a float32 sum is allowed.
  const bool widen = groups.size() > 1 && node.op == Op::kAdd && IsFloat(node.dtype);
  const DType dtype = widen ? DType::kFloat64 : node.dtype;
  auto inner = [&] { return terms_.Cast(ReduceGroups(node, groups.subspan(1), indices), dtype); };

  const int64_t length = group.extent.factor;
  if (length == 0) return terms_.Constant(ops::Identity(node.op, dtype));
  const bool small = group.extent.IsFixedAtMost(kMostUnrolled);
  if (const TermId product = ForTiles(node, groups, indices)) return product;
  if (small && copies_ * length <= kMostNestedCopies) {
    copies_ *= length;
    TermId total = inner();
    while (++indices[group.last_axis].constant < length) {
      total = terms_.Map(node.op, dtype, {total, inner()});
    }
    copies_ /= length;
    return total;
  }
  const VariableId variable = NewVariable(group.extent, VariablesOf(indices));
  indices[group.last_axis].variable = variable;
  reducing_.push_back(variable);
  const TermId body = inner();
  reducing_.pop_back();
  return terms_.Add({.kind = TermKind::kReduce,
                     .dtype = dtype,
                     .operands = {body},
                     .op = node.op,
                     .variable = variable,
                     .order = small ? Order::kSequential : OrderFor(terms_[body], variable),
                     .span = node.span});
}

// Lanes run along the reduction if it is alone, or if that is how its rows lie in memory.
Order Lowerer::OrderFor(const Term& body, VariableId variable) {
  if (body.scalar.Has(variable)) return Order::kSequential;
  const bool alone = VariableSet({variable}).Includes(body.free);
  const bool along_rows = body.fast.Has(variable) && !body.slow.Has(variable);
  return alone || along_rows ? Order::kLanes : Order::kSequential;
}

}  // namespace tensorwise::jit
