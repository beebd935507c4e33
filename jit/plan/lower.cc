#include "tensorwise/jit/plan/lower.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/jit/plan/products.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::jit {
namespace {

using ops::AxisList;
using ops::Dims;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

// The most copies that unrolling may make of anything in a result's expression.
constexpr int64_t kMostNestedCopies = 128;
// The most elements in a reduction's result for it to be worth a partial copy for each chunk.
constexpr int64_t kMostColumns = 4096;

// More would crowd the first cache.
constexpr int64_t kMostCopiedBins = 512;

// A position along one axis: an Index, or else the value of a `term`, which is in range where `ok`
// holds.
struct Coordinate : Index {
  TermId term;
  TermId ok;

  friend bool operator==(const Coordinate&, const Coordinate&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Coordinate& at) {
    return H::combine(std::move(state), at.variable, at.constant, at.term, at.ok);
  }
};

// One for each axis of a node.
using Indices = absl::InlinedVector<Coordinate, 4>;

bool IsComputed(const Indices& indices) {
  return std::ranges::any_of(indices, [](const Coordinate& at) { return bool{at.term}; });
}

class Lowerer : Grouping {
 public:
  Lowerer(const ops::Graph& graph, const Extents& extents, const StoredNodes& stored, Tuning tuning,
          Launch& launch)
      : Grouping(graph, extents, stored, launch.per_member),
        graph_(graph),
        stored_(stored),
        tuning_(tuning),
        launch_(launch),
        terms_(launch.terms) {}

  std::vector<Job> Run(absl::Span<const Root> roots) && {
    for (const Root& root : roots) AddJobs(root);
    return std::move(jobs_);
  }

 private:
  // Indices.

  VariableSet VariablesOf(absl::Span<const Coordinate> indices) const {
    VariableSet variables;
    for (const Coordinate& at : indices) {
      if (at.variable) variables.Add(at.variable);
      if (!at.term) continue;
      variables.Add(terms_[at.term].free);
      variables.Add(terms_[at.ok].free);
    }
    return variables;
  }

  VariableId NewVariable(const Size& extent, const VariableSet& taken) {
    auto is_vast = [&](ops::SymbolId id) { return graph_.symbols[id].vast; };
    return terms_.NewVariable(extent, taken, std::ranges::any_of(extent.domain, is_vast));
  }

  TermId Arithmetic(Op op, TermId a, TermId b) { return terms_.Map(op, terms_[a].dtype, {a, b}); }
  TermId ValueOf(const Size& size) { return terms_.Position({{Index{.constant = 1}, size}}); }
  TermId ValueOf(const Coordinate& at) {
    return at.term ? at.term : terms_.Position({{at, Size()}});
  }

  TermId IsBelow(TermId index, const Size& extent) {
    // A check has made the same comparison.
    if (terms_[index].kind == TermKind::kCheck) index = terms_[index].operands[0];
    const TermId place = terms_.Cast(index, DType::kUInt64);
    return terms_.Map(Op::kLess, DType::kBool,
                      {place, terms_.Cast(ValueOf(extent), DType::kUInt64)});
  }

  TermId AreInRange(const Indices& indices) {
    TermId ok = terms_.True();
    for (const Coordinate& at : indices) {
      if (at.term) ok = Arithmetic(Op::kAnd, ok, at.ok);
    }
    return ok;
  }

  // An element is at the address of its plain indices, and then the offset of the computed ones.
  Address AddressOf(const Dims& shape, const Indices& indices) const {
    Address address;
    Size stride;
    for (size_t k = shape.size(); k-- > 0; stride = stride * SizeOf(shape[k])) {
      if (Index(indices[k]) != Index()) address.insert(address.begin(), {indices[k], stride});
    }
    return address;
  }

  TermId OffsetOf(const Dims& shape, const Indices& indices) {
    TermId offset = terms_.Integer(0);
    Size stride;
    for (size_t k = shape.size(); k-- > 0; stride = stride * SizeOf(shape[k])) {
      if (!indices[k].term) continue;
      offset =
          Arithmetic(Op::kAdd, offset, Arithmetic(Op::kMultiply, indices[k].term, ValueOf(stride)));
    }
    return offset;
  }

  TermId PositionOf(const Dims& shape, const Indices& indices) {
    const TermId plain = terms_.Position(AddressOf(shape, indices));
    return Arithmetic(Op::kAdd, plain, OffsetOf(shape, indices));
  }

  // Only an axis short enough to be written out meets constants, so that a reduction's order does
  // not depend on who asks for it.
  Coordinate At(TermId index, TermId ok, const Size& extent) {
    const Term& term = terms_[index];
    if (term.kind == TermKind::kConstant && extent.IsFixedAtMost(kMostUnrolled) &&
        term.literal.bits < static_cast<uint64_t>(extent.factor)) {
      return {{.constant = term.literal.AsInteger()}};
    }
    return {{}, index, ok};
  }

  // Jobs.

  // The loops over all elements of nodes of one shape, and the indices in each unrolled copy of
  // their body. They nest in the `order` of the axes, by default the nodes' own.
  std::pair<Variables, std::vector<Indices>> LoopsOver(absl::Span<const NodeId> nodes,
                                                       int64_t most_copies, AxisList order = {}) {
    if (order.empty()) order = AllAxes(graph_[nodes[0]]);
    std::vector<Group> groups;
    for (auto run = order.begin(); run != order.end();) {
      const auto last =
          std::adjacent_find(run, order.end(), [](int a, int b) { return b != a + 1; });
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

  std::optional<MatrixProduct> AsTiled(const Node& node) const {
    const std::optional<MatrixProduct> product = AsMatrixProduct(graph_, node);
    return tuning_.tiles && product && product->tiled ? product : std::nullopt;
  }

  // If a node is maps and permutations of a product that is for tiles: its axes, in the order of
  // the product's. Else none.
  AxisList OrderOfTiles(NodeId id) const {
    absl::flat_hash_set<NodeId> seen;
    auto find = [&](NodeId part, auto& self) -> AxisList {
      const Node& node = graph_[part];
      if (stored_.contains(part) || !seen.insert(part).second) return {};
      if (AsTiled(node)) return AllAxes(node);
      if (node.kind != NodeKind::kMap && !IsPermutation(graph_, node)) return {};
      for (NodeId operand : node.operands) {
        const AxisList inner = self(operand, self);
        if (inner.empty()) continue;
        if (node.kind == NodeKind::kMap) return inner;
        AxisList order;
        for (int axis : inner) {
          if (node.axes[axis] >= 0) order.push_back(node.axes[axis]);
        }
        return order;
      }
      return {};
    };
    return find(id, find);
  }

  void AddJobs(const Root& root) {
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
  BufferId AddTable(const Node& node, const Dims& shape, const Indices& indices,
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

  // Elements.

  TermId Element(NodeId id, const Indices& indices) {
    // Which way round a product lies depends on the loop that wants it.
    const std::tuple key(id, indices,
                         has_products_ && !reducing_.empty() ? reducing_.back() : VariableId());
    if (const auto found = elements_.find(key); found != elements_.end()) return found->second;
    TermId term = FromTable(id, indices);
    if (!term) term = MakeElement(id, indices);
    return elements_[key] = term;
  }

  TermId Load(BufferId buffer, const Dims& shape, const Indices& indices) {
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

  BufferId BufferOf(NodeId stored) {
    const Node& node = graph_[stored];
    BufferId& buffer = buffers_[stored];
    if (buffer) return buffer;
    return buffer = launch_.buffers.Add({Storage::kArray, node.dtype, SizeOf(node.shape),
                                         node.per_member, stored_.at(stored)});
  }

  TermId MakeElement(NodeId id, const Indices& indices) {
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
        return terms_.Add(
            {.kind = TermKind::kMemberIndex, .dtype = node.dtype, .per_member = true});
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

  TermId MappedElement(const Node& node, const Indices& indices) {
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

  TermId CheckedElement(const Node& node, const Indices& indices) {
    Term check{.kind = TermKind::kCheck, .dtype = node.dtype, .index = node.index};
    for (NodeId operand : node.operands) check.operands.push_back(Element(operand, indices));
    TermId& ok = check.operands[1];
    if (ok == terms_.True()) return check.operands[0];
    // An element that does not exist cannot be at fault.
    if (const TermId exists = AreInRange(indices); exists != terms_.True()) {
      ok = Arithmetic(Op::kOr, ok, Arithmetic(Op::kXor, exists, terms_.True()));
    }
    return terms_.Add(std::move(check));
  }

  TermId GatheredElement(const Node& node, const Indices& indices) {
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

  TermId ReshapedElement(const Node& node, const Indices& indices) {
    const Node& source = graph_[node.operands[0]];
    if (stored_.contains(node.operands[0]) && SizeOf(source.shape) == SizeOf(node.shape)) {
      return Load(BufferOf(node.operands[0]), node.shape, indices);
    }
    const TermId place = PositionOf(node.shape, indices);
    const TermId ok = node.index != 0 ? AreInRange(indices) : IsBelow(place, SizeOf(source.shape));
    return Element(node.operands[0], Unravelled(node.operands[0], source.shape.size(), place, ok));
  }

  // The indices at which a node's first `rank` axes have the position `rest`.
  Indices Unravelled(NodeId id, size_t rank, TermId rest, TermId ok) {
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
  bool IsSteady(TermId index) const {
    const Term& term = terms_[index];
    if (term.free.empty() || term.kind == TermKind::kPosition) return true;
    return term.kind == TermKind::kMap &&
           (term.op == Op::kAdd || term.op == Op::kSubtract || term.op == Op::kMultiply) &&
           IsSteady(term.operands[0]) && IsSteady(term.operands[1]);
  }

  // Pairs of elements come back to each many times, so a costly line of values is computed once.
  // None if this is no such line.
  TermId FromTable(NodeId id, const Indices& indices) {
    const Node& node = graph_[id];
    auto varies = [](const Coordinate& at) { return at.term || at.variable; };
    if (!IsComputed(indices) || std::ranges::count_if(indices, varies) != 1 || !node.per_member ||
        stored_.contains(id)) {
      return {};
    }
    Indices line = indices;
    const size_t axis = std::ranges::find_if(line, varies) - line.begin();
    const Size extent = SizeOf(node.shape[axis]);
    if (extent.IsFixedAtMost(kMostUnrolled)) return {};
    for (const Group& group : GroupAxes({id}, AllAxes(node))) {
      // The index may then be past the axis's own extent.
      if (group.last_axis == static_cast<int>(axis) && group.extent != extent) return {};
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

  // Reductions.

  // A reduction must be summed in one order whoever asks for it, so how it is computed depends on
  // the node alone, and not on the loops around it.
  TermId ReducedElement(NodeId id, const Indices& indices) {
    const Node& node = graph_[id];
    if (IsFew(node)) {
      const auto unknown = std::ranges::find_if(
          indices, [](const Coordinate& at) { return at.variable || at.term; });
      if (unknown != indices.end()) return Choose(id, indices, unknown - indices.begin());
    } else if (const BufferId columns = Columns(id)) {
      return Load(columns, node.shape, indices);
    } else if (IsComputed(indices) && HasLoops(node)) {
      return Load(AllReduced(id), node.shape, indices);
    }
    return Reduction(id, indices);
  }

  bool HasLoops(const Node& reduce) {
    return std::ranges::any_of(
        GroupAxes({reduce.operands[0]}, reduce.axes),
        [](const Group& group) { return !group.extent.IsFixedAtMost(kMostUnrolled); });
  }

  BufferId AllReduced(NodeId id) {
    if (const auto found = tables_.find({id, {}}); found != tables_.end()) return found->second;
    const auto [variables, copies] = LoopsOver({id}, 1);
    const TermId value = Reduction(id, copies[0]);
    return tables_[{id, {}}] = AddTable(graph_[id], graph_[id].shape, copies[0], variables, value);
  }

  // Picks among the elements along `axis` by comparing its index with each position.
  TermId Choose(NodeId id, Indices indices, size_t axis) {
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
  BufferId Columns(NodeId id) {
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

  TermId Reduction(NodeId id, const Indices& indices) {
    const Node& node = graph_[id];
    const std::vector<Group> groups = GroupAxes({node.operands[0]}, node.axes);
    Indices inner(graph_[node.operands[0]].shape.size());
    const AxisList kept = KeptAxes(node);
    for (size_t k = 0; k < kept.size(); ++k) inner[kept[k]] = indices[k];
    return terms_.Cast(ReduceGroups(node, groups, inner), node.dtype);
  }

  TermId ReduceGroups(const Node& node, absl::Span<const Group> groups, Indices indices) {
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

  // The sum down the last of `groups`, as tiles need it. None if it is not for them.
  TermId ForTiles(const Node& node, absl::Span<const Group> groups, Indices indices) {
    const std::optional<MatrixProduct> product = AsTiled(node);
    const Node& terms = graph_[node.operands[0]];
    if (!product || groups.size() > 1 || IsComputed(indices) ||
        (terms.op == Op::kMultiply && groups[0].extent.IsFixedAtMost(kMostUnrolled))) {
      return {};
    }
    const VariableId down = NewVariable(groups[0].extent, VariablesOf(indices));
    indices[groups[0].last_axis].variable = down;
    auto rounded = [&](TermId value) {
      if (!tuning_.bfloat16 || node.dtype != DType::kFloat32) return value;
      return terms_.Cast(terms_.Cast(value, DType::kBFloat16), node.dtype);
    };
    reducing_.push_back(down);
    const NodeId left = terms.operands[1 - product->b];
    const TermId flattened = Flattened(left, indices, down);
    TermId a = rounded(flattened ? flattened : Element(left, indices));
    TermId b = rounded(Element(terms.operands[product->b], indices));
    reducing_.pop_back();
    VariableId column = indices[product->column_axis].variable;
    // A product that is reduced down its rows is computed transposed, to the same bits.
    for (const VariableId outer : reducing_) {
      if (outer == down || terms_[a].free.Has(outer) == terms_[b].free.Has(outer)) continue;
      if (terms_[a].free.Has(outer) && (flattened || terms.op != Op::kMultiply)) return {};
      if (terms_[a].free.Has(outer)) std::swap(a, b);
      column = outer;
    }
    const TermId term = terms_.Map(terms.op, node.dtype, {a, b});
    if (!column || !terms_[a].free.Has(down) || terms_[a].free.Has(column) ||
        !terms_[b].free.Has(column) || terms_[term].scalar.Has(column) || terms_.IsVast(column) ||
        terms_.IsVast(down)) {
      return {};
    }
    return terms_.Add({.kind = TermKind::kReduce,
                       .dtype = node.dtype,
                       .operands = {term},
                       .variable = down,
                       .column = column,
                       .span = node.span});
  }

  // A view of a reshape that only joins its last axes, as a convolution's windows are, along which
  // `down` runs. A row of it is made by the source's own loops. None for any other node.
  TermId Flattened(NodeId id, const Indices& indices, VariableId down) {
    const Node& view = graph_[id];
    if (view.kind != NodeKind::kView || stored_.contains(id)) return {};
    const Node& node = graph_[view.operands[0]];
    if (node.kind != NodeKind::kReshape || node.index == 0 || node.shape.empty() ||
        stored_.contains(view.operands[0]) || stored_.contains(node.operands[0])) {
      return {};
    }
    const NodeId source = node.operands[0];
    const Dims rows(node.shape.begin(), node.shape.end() - 1);
    const Dims& shape = graph_[source].shape;
    Indices from;
    for (int axis : view.axes) from.push_back(axis < 0 ? Coordinate() : indices[axis]);
    if (shape.size() <= node.shape.size() || !std::equal(rows.begin(), rows.end(), shape.begin()) ||
        from.back().variable != down || SizeOf(node.shape.back()) != terms_.ExtentOf(down)) {
      return {};
    }
    from.pop_back();
    // One loop may stand for several of the rows' axes, though the source cannot join them.
    if (GroupAxes({source}, ops::InOrder(rows.size())).size() > 1)
      from = Unravelled(source, rows.size(), PositionOf(rows, from), terms_.True());
    from.resize(shape.size());
    AxisList joined = AllAxes(graph_[source]);
    joined.erase(joined.begin(), joined.begin() + std::ssize(rows));
    VariableSet taken = VariablesOf(indices);
    Address address;
    for (const Group& group : GroupAxes({source}, joined)) {
      const VariableId variable = from[group.last_axis].variable = NewVariable(group.extent, taken);
      taken.Add(variable);
      for (auto& [index, stride] : address) stride = stride * group.extent;
      address.emplace_back(Index{variable}, Size());
    }
    return terms_.Add({.kind = TermKind::kFlattened,
                       .dtype = node.dtype,
                       .operands = {Element(source, from)},
                       .address = address,
                       .variable = down});
  }

  // Lanes run along the reduction if it is alone, or if that is how its rows lie in memory.
  static Order OrderFor(const Term& body, VariableId variable) {
    if (body.scalar.Has(variable)) return Order::kSequential;
    const bool alone = VariableSet({variable}).Includes(body.free);
    const bool along_rows = body.fast.Has(variable) && !body.slow.Has(variable);
    return alone || along_rows ? Order::kLanes : Order::kSequential;
  }

  const ops::Graph& graph_;
  const StoredNodes& stored_;
  const Tuning tuning_;
  Launch& launch_;
  Terms& terms_;
  const bool has_products_ = std::ranges::any_of(graph_.nodes, &Node::IsProduct);
  std::vector<Job> jobs_;
  absl::flat_hash_map<std::tuple<NodeId, Indices, VariableId>, TermId> elements_;
  absl::flat_hash_map<NodeId, BufferId> buffers_;
  // Of one line of a node, or with no indices, of all of it.
  absl::flat_hash_map<std::pair<NodeId, Indices>, BufferId> tables_;
  // How many times unrolling repeats the term being made.
  int64_t copies_ = 1;
  // The variables of the reductions round the term being made, outermost first.
  Variables reducing_;
};

}  // namespace

std::vector<Job> Lower(const ops::Graph& graph, const Extents& extents, const StoredNodes& stored,
                       Tuning tuning, absl::Span<const Root> roots, Launch& launch) {
  return Lowerer(graph, extents, stored, tuning, launch).Run(roots);
}

}  // namespace tensorwise::jit
