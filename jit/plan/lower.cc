#include "tensorwise/jit/plan/lower.h"

#include <algorithm>
#include <utility>

#include "tensorwise/jit/plan/lowerer.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::jit {
namespace {

// More would crowd the first cache.
constexpr int64_t kMostCopiedBins = 512;

}  // namespace

VariableSet Lowerer::VariablesOf(absl::Span<const Coordinate> indices) const {
  VariableSet variables;
  for (const Coordinate& at : indices) {
    if (at.variable) variables.Add(at.variable);
    if (!at.term) continue;
    variables.Add(terms_[at.term].free);
    variables.Add(terms_[at.ok].free);
  }
  return variables;
}

VariableId Lowerer::NewVariable(const Size& extent, const VariableSet& taken) {
  auto is_vast = [&](ops::SymbolId id) { return graph_.symbols[id].vast; };
  return terms_.NewVariable(extent, taken, std::ranges::any_of(extent.domain, is_vast));
}

TermId Lowerer::Arithmetic(Op op, TermId a, TermId b) {
  return terms_.Map(op, terms_[a].dtype, {a, b});
}

TermId Lowerer::ValueOf(const Size& size) {
  return terms_.Position({{Index{.constant = 1}, size}});
}

TermId Lowerer::ValueOf(const Coordinate& at) {
  return at.term ? at.term : terms_.Position({{at, Size()}});
}

TermId Lowerer::IsBelow(TermId index, const Size& extent) {
  // A check has made the same comparison.
  if (terms_[index].kind == TermKind::kCheck) index = terms_[index].operands[0];
  const TermId place = terms_.Cast(index, DType::kUInt64);
  return terms_.Map(Op::kLess, DType::kBool, {place, terms_.Cast(ValueOf(extent), DType::kUInt64)});
}

TermId Lowerer::AreInRange(const Indices& indices) {
  TermId ok = terms_.True();
  for (const Coordinate& at : indices) {
    if (at.term) ok = Arithmetic(Op::kAnd, ok, at.ok);
  }
  return ok;
}

// An element is at the address of its plain indices, and then the offset of the computed ones.
Address Lowerer::AddressOf(const Dims& shape, const Indices& indices) const {
  Address address;
  Size stride;
  for (size_t k = shape.size(); k-- > 0; stride = stride * SizeOf(shape[k])) {
    if (Index(indices[k]) != Index()) address.insert(address.begin(), {indices[k], stride});
  }
  return address;
}

TermId Lowerer::OffsetOf(const Dims& shape, const Indices& indices) {
  TermId offset = terms_.Integer(0);
  Size stride;
  for (size_t k = shape.size(); k-- > 0; stride = stride * SizeOf(shape[k])) {
    if (!indices[k].term) continue;
    offset =
        Arithmetic(Op::kAdd, offset, Arithmetic(Op::kMultiply, indices[k].term, ValueOf(stride)));
  }
  return offset;
}

TermId Lowerer::PositionOf(const Dims& shape, const Indices& indices) {
  const TermId plain = terms_.Position(AddressOf(shape, indices));
  return Arithmetic(Op::kAdd, plain, OffsetOf(shape, indices));
}

// Only an axis short enough to be written out meets constants, so that a reduction's order does
// not depend on who asks for it.
Coordinate Lowerer::At(TermId index, TermId ok, const Size& extent) {
  const Term& term = terms_[index];
  if (term.kind == TermKind::kConstant && extent.IsFixedAtMost(kMostUnrolled) &&
      term.literal.bits < static_cast<uint64_t>(extent.factor)) {
    return {{.constant = term.literal.AsInteger()}};
  }
  return {{}, index, ok};
}

// The loops over all elements of nodes of one shape, and the indices in each unrolled copy of
// their body. They nest in the `order` of the axes, by default the nodes' own.
std::pair<Variables, std::vector<Indices>> Lowerer::LoopsOver(absl::Span<const NodeId> nodes,
                                                              int64_t most_copies, AxisList order) {
  if (order.empty()) order = AllAxes(graph_[nodes[0]]);
  std::vector<Group> groups;
  for (auto run = order.begin(); run != order.end();) {
    const auto last = std::adjacent_find(run, order.end(), [](int a, int b) { return b != a + 1; });
    const auto end = last == order.end() ? last : last + 1;
    std::ranges::copy(GroupAxes(nodes, AxisList(run, end)), std::back_inserter(groups));
    run = end;
  }
  std::vector<Indices> copies = {Indices(graph_[nodes[0]].shape.size())};
  std::vector<Group> looped;
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    const int64_t room = std::min<int64_t>(kMostUnrolled, most_copies / std::ssize(copies));
    if (!group->extent.IsFixedAtMost(room) || group->extent.factor == 0) {
      looped.insert(looped.begin(), *group);
      continue;
    }
    std::vector<Indices> more;
    for (int64_t i = 0; i < group->extent.factor; ++i) {
      for (const Indices& copy : copies) more.emplace_back(copy)[group->last_axis].constant = i;
    }
    copies = std::move(more);
  }
  Variables variables;
  for (const Group& group : looped) {
    variables.push_back(NewVariable(group.extent, VariableSet(variables)));
    for (Indices& copy : copies) copy[group.last_axis].variable = variables.back();
  }
  return {variables, copies};
}

void Lowerer::AddJobs(const Root& root) {
  const Node& node = graph_[root.node];
  const absl::Span<const NodeId> sources =
      root.combines ? absl::MakeConstSpan(node.operands) : absl::MakeConstSpan(&root.node, 1);
  const bool scatters = root.combines && node.kind == NodeKind::kHistogram;
  const Dims& shape = graph_[sources[0]].shape;
  const BufferId buffer = launch_.buffers.Add(
      {.storage = root.combines ? Storage::kPartial : Storage::kArray,
       .dtype = node.dtype,
       .size = SizeOf(scatters ? node.shape : shape),
       .per_member = !root.combines,
       .array = root.array,
       .combine = node.op,
       .lanes = scatters && node.shape[0].fixed <= kMostCopiedBins ? tuning_.histogram_copies : 1,
       .scattered = scatters});
  // Tiles need loops, and not copies.
  const AxisList order = OrderOfTiles(sources[0]);
  const auto [variables, copies] = LoopsOver(sources, order.empty() ? kMostCopies : 1, order);
  copies_ = std::ssize(copies);
  for (const Indices& indices : copies) {
    Action action{.kind = scatters        ? ActionKind::kScatter
                          : root.combines ? ActionKind::kAccumulate
                                          : ActionKind::kStore,
                  .value = Element(sources[0], indices),
                  .op = node.op,
                  .buffer = buffer,
                  .address = scatters ? Address() : AddressOf(shape, indices),
                  .span = node.span,
                  .slot = scatters ? Element(sources[1], indices) : TermId()};
    if (root.mask) {
      const TermId kept = Element(root.mask, {});
      const TermId nothing = terms_.Constant(ops::Identity(node.op, node.dtype));
      action.value = terms_.Map(Op::kSelect, node.dtype, {kept, action.value, nothing});
    }
    jobs_.push_back({variables, std::move(action)});
  }
}

// A buffer of the member's that a job fills with `value`, before any job that reads it.
BufferId Lowerer::AddTable(const Node& node, const Dims& shape, const Indices& indices,
                           const Variables& variables, TermId value) {
  const BufferId buffer = launch_.buffers.Add({.storage = Storage::kBlock,
                                               .dtype = node.dtype,
                                               .size = SizeOf(shape),
                                               .per_member = true,
                                               .combine = node.op});
  jobs_.push_back({variables,
                   {.kind = ActionKind::kStore,
                    .value = value,
                    .buffer = buffer,
                    .address = AddressOf(shape, indices),
                    .span = node.span}});
  return buffer;
}

TermId Lowerer::Element(NodeId id, const Indices& indices) {
  // Which way round a product lies depends on the loop that wants it.
  const std::tuple key(
      id, indices, extents_.has_products() && !reducing_.empty() ? reducing_.back() : VariableId());
  if (const auto found = elements_.find(key); found != elements_.end()) return found->second;
  CountPlace(id, indices);
  TermId term = FromTable(id, indices);
  if (!term) term = MakeElement(id, indices);
  return elements_[key] = term;
}

void Lowerer::CountPlace(NodeId id, const Indices& indices) {
  // Elements may multiply though they all come to a few terms.
  CheckTermCount(std::ssize(elements_));
  if (extents_.rules().crowded || !IsComputed(indices) || stored_.contains(id)) return;
  int turns = 1;
  for (size_t loop = 1; loop < reducing_.size() && turns <= kCrowdedPlaces; ++loop)
    turns *= kPlacesInLoop;
  places_[id] += turns;
  if (places_[id] > kCrowdedPlaces) throw Crowded();
}

TermId Lowerer::Load(BufferId buffer, const Dims& shape, const Indices& indices) {
  Term load{.kind = TermKind::kLoad,
            .dtype = launch_.buffers[buffer].dtype,
            .buffer = buffer,
            .address = AddressOf(shape, indices),
            .per_member = launch_.buffers[buffer].per_member};
  if (!IsComputed(indices)) return terms_.Add(std::move(load));
  load.kind = TermKind::kGather;
  load.operands = {OffsetOf(shape, indices), AreInRange(indices)};
  VariableSet last;
  for (const Coordinate& at : indices) {
    const VariableSet variables = VariablesOf({at});
    if (!variables.empty()) load.slow.Add(std::exchange(last, variables));
  }
  if (!load.slow.empty()) load.fast = last;
  return terms_.Add(std::move(load));
}

BufferId Lowerer::BufferOf(NodeId stored) {
  const Node& node = graph_[stored];
  BufferId& buffer = buffers_[stored];
  if (buffer) return buffer;
  return buffer = launch_.buffers.Add({Storage::kArray, node.dtype, SizeOf(node.shape),
                                       node.per_member, stored_.at(stored)});
}

TermId Lowerer::MakeElement(NodeId id, const Indices& indices) {
  const Node& node = graph_[id];
  if (stored_.contains(id)) return Load(BufferOf(id), node.shape, indices);
  switch (node.kind) {
    case NodeKind::kConstant:
      return terms_.Constant(node.literal);
    case NodeKind::kIota:
      return PositionOf(node.shape, indices);
    case NodeKind::kExtent:
      return ValueOf(SizeOf(ops::Dim::Of(node.symbol)));
    case NodeKind::kMemberIndex:
      return terms_.Add({.kind = TermKind::kMemberIndex, .dtype = node.dtype, .per_member = true});
    case NodeKind::kMemberCount:
      return terms_.Add({.kind = TermKind::kMemberCount, .dtype = node.dtype});
    case NodeKind::kView: {
      Indices from;
      for (int axis : node.axes) from.push_back(axis < 0 ? Coordinate() : indices[axis]);
      return Element(node.operands[0], from);
    }
    case NodeKind::kGather:
      return GatheredElement(node, indices);
    case NodeKind::kReshape:
      return ReshapedElement(node, indices);
    case NodeKind::kReduce:
      return ReducedElement(id, indices);
    case NodeKind::kMap:
      return MappedElement(node, indices);
    case NodeKind::kCheck:
      return CheckedElement(node, indices);
    default:
      TW_UNREACHABLE();  // Inputs, routines and what combines members are stored.
  }
}

TermId Lowerer::MappedElement(const Node& node, const Indices& indices) {
  absl::InlinedVector<TermId, 3> operands;
  for (NodeId operand : node.operands) {
    operands.push_back(Element(operand, indices));
    // The other side may add jobs.
    if (node.op == Op::kSelect && terms_[operands[0]].kind == TermKind::kConstant) {
      return Element(node.operands[operands[0] == terms_.True() ? 1 : 2], indices);
    }
  }
  return terms_.Map(node.op, node.dtype, operands);
}

TermId Lowerer::CheckedElement(const Node& node, const Indices& indices) {
  Term check{.kind = TermKind::kCheck, .dtype = node.dtype, .index = node.index};
  for (NodeId operand : node.operands) check.operands.push_back(Element(operand, indices));
  TermId& ok = check.operands[1];
  if (ok == terms_.True()) return check.operands[0];
  // An element that does not exist cannot be at fault.
  const TermId has_elements = HasElements(node.shape, terms_[ok].free);
  const TermId exists = Arithmetic(Op::kAnd, AreInRange(indices), has_elements);
  if (exists != terms_.True()) {
    ok = Arithmetic(Op::kOr, ok, Arithmetic(Op::kXor, exists, terms_.True()));
  }
  return terms_.Add(std::move(check));
}

// A term is computed inside the loops over its `variables`, whose extents are then not 0. It may be
// computed outside the loops over the rest of `shape`, and so even if they have no turns.
TermId Lowerer::HasElements(const Dims& shape, const VariableSet& variables) {
  Size unknown = SizeOf(shape);
  for (VariableId variable : variables.list()) {
    for (ops::SymbolId id : terms_.ExtentOf(variable).domain) {
      const auto gone = std::ranges::remove(unknown.domain, id);
      unknown.domain.erase(gone.begin(), gone.end());
    }
  }
  TermId all = terms_.Constant({DType::kBool, unknown.factor != 0 ? 1U : 0U});
  for (ops::SymbolId id : unknown.domain) {
    all = Arithmetic(Op::kAnd, all, IsBelow(terms_.Integer(0), Size{1, {id}}));
  }
  return all;
}

TermId Lowerer::GatheredElement(const Node& node, const Indices& indices) {
  const Node& source = graph_[node.operands[0]];
  // Where the element itself does not exist, its indices may be anything.
  const TermId exists = AreInRange(indices);
  Indices from;
  std::vector<TermId> given;
  for (int axis : node.axes) {
    if (axis >= 0) {
      from.push_back(indices[axis]);
      continue;
    }
    const bool promised = (node.index >> given.size() & 1) != 0;
    const TermId index = given.emplace_back(Element(node.operands[given.size() + 1], indices));
    const Size extent = SizeOf(source.shape[from.size()]);
    from.push_back(At(index, promised ? exists : IsBelow(index, extent), extent));
  }
  const bool absent = AreInRange(from) == terms_.Constant({DType::kBool, 0});
  TermId value = absent ? terms_.Constant({node.dtype}) : Element(node.operands[0], from);
  // An index is checked even if the source is the same all along its axis.
  for (TermId index : given) {
    if (terms_[index].kind != TermKind::kCheck || terms_.Contains(value, index)) continue;
    Term check = terms_[index];
    check.dtype = node.dtype;
    check.operands[0] = value;
    value = terms_.Add(std::move(check));
  }
  return value;
}

TermId Lowerer::ReshapedElement(const Node& node, const Indices& indices) {
  const Node& source = graph_[node.operands[0]];
  if (stored_.contains(node.operands[0]) && SizeOf(source.shape) == SizeOf(node.shape)) {
    return Load(BufferOf(node.operands[0]), node.shape, indices);
  }
  const TermId place = PositionOf(node.shape, indices);
  const TermId ok = node.index != 0 ? AreInRange(indices) : IsBelow(place, SizeOf(source.shape));
  return Element(node.operands[0], Unravelled(node.operands[0], source.shape.size(), place, ok));
}

// The indices at which a node's first `rank` axes have the position `rest`.
Indices Lowerer::Unravelled(NodeId id, size_t rank, TermId rest, TermId ok) {
  const std::vector<Group> groups = GroupAxes({id}, ops::InOrder(rank));
  Indices from(rank);
  for (size_t k = groups.size(); k-- > 0;) {
    const TermId extent = ValueOf(groups[k].extent);
    const TermId outer = Arithmetic(Op::kFloorDivide, rest, extent);
    const TermId inner =
        k == 0 ? rest : Arithmetic(Op::kSubtract, rest, Arithmetic(Op::kMultiply, outer, extent));
    from[groups[k].last_axis] = At(inner, ok, groups[k].extent);
    rest = outer;
  }
  return from;
}

// Whether an index moves in even steps, so that it reads no element twice.
bool Lowerer::IsSteady(TermId index) const {
  bool steady = true;
  terms_.Walk({index}, [&](TermId id) {
    const Term& term = terms_[id];
    if (term.free.empty() || term.kind == TermKind::kPosition) return false;
    return steady &= term.kind == TermKind::kMap &&
                     (term.op == Op::kAdd || term.op == Op::kSubtract || term.op == Op::kMultiply);
  });
  return steady;
}

// Pairs of elements come back to each many times, so a costly line of values is computed once.
// None if this is no such line.
TermId Lowerer::FromTable(NodeId id, const Indices& indices) {
  const Node& node = graph_[id];
  auto varies = [](const Coordinate& at) { return at.term || at.variable; };
  if (!IsComputed(indices) || std::ranges::count_if(indices, varies) != 1 || !node.per_member ||
      stored_.contains(id)) {
    return {};
  }
  Indices line = indices;
  const int axis = static_cast<int>(std::ranges::find_if(line, varies) - line.begin());
  const Size extent = SizeOf(node.shape[axis]);
  if (extent.IsFixedAtMost(kMostUnrolled)) return {};
  // If one loop can stand for another axis too, the index may be past this one's own extent.
  for (const int other : AllAxes(node)) {
    if (other == axis || node.shape[other].IsOne() || indices[other] != Coordinate()) continue;
    if (GroupAxes({id}, {other, axis}).size() == 1) return {};
  }
  const VariableId variable = NewVariable(extent, {});
  line[axis] = {{variable}};
  const std::pair key(id, line);
  if (!tables_.contains(key)) {
    if (IsSteady(indices[axis].term) || terms_.IsVast(variable)) return {};
    const TermId value = Element(id, line);
    if (terms_[value].cost < tuning_.worth_storing || terms_[value].free.empty()) return {};
    const BufferId table = AddTable(node, {node.shape[axis]}, {line[axis]}, {variable}, value);
    tables_[key] = table;
  }
  return Load(tables_[key], {node.shape[axis]}, {indices[axis]});
}

std::vector<Job> Lower(const ops::Graph& graph, const Extents& extents, const StoredNodes& stored,
                       Tuning tuning, absl::Span<const Root> roots, Launch& launch) {
  return Lowerer(graph, extents, stored, tuning, launch).Run(roots);
}

}  // namespace tensorwise::jit
