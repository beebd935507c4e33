// The state behind lower.h, which its three source files share.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "tensorwise/jit/plan/lower.h"
#include "tensorwise/jit/plan/products.h"

namespace tensorwise::jit {

using ops::AxisList;
using ops::Dims;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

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

inline bool IsComputed(const Indices& indices) {
  return std::ranges::any_of(indices, [](const Coordinate& at) { return bool{at.term}; });
}

class Lowerer : Grouping {
 public:
  Lowerer(const ops::Graph& graph, const Extents& extents, const StoredNodes& stored, Tuning tuning,
          Launch& launch)
      : Grouping(graph, extents, stored, launch.per_member),
        graph_(graph),
        extents_(extents),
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
  VariableSet VariablesOf(absl::Span<const Coordinate> indices) const;
  VariableId NewVariable(const Size& extent, const VariableSet& taken);
  TermId Arithmetic(Op op, TermId a, TermId b);
  TermId ValueOf(const Size& size);
  TermId ValueOf(const Coordinate& at);
  TermId IsBelow(TermId index, const Size& extent);
  TermId AreInRange(const Indices& indices);
  TermId HasElements(const Dims& shape, const VariableSet& variables);
  Address AddressOf(const Dims& shape, const Indices& indices) const;
  TermId OffsetOf(const Dims& shape, const Indices& indices);
  TermId PositionOf(const Dims& shape, const Indices& indices);
  Coordinate At(TermId index, TermId ok, const Size& extent);

  // Jobs.
  std::pair<Variables, std::vector<Indices>> LoopsOver(absl::Span<const NodeId> nodes,
                                                       int64_t most_copies, AxisList order = {});
  void AddJobs(const Root& root);
  BufferId AddTable(const Node& node, const Dims& shape, const Indices& indices,
                    const Variables& variables, TermId value);

  // Elements.
  TermId Element(NodeId id, const Indices& indices);
  void CountPlace(NodeId id, const Indices& indices);
  TermId Load(BufferId buffer, const Dims& shape, const Indices& indices);
  BufferId BufferOf(NodeId stored);
  TermId MakeElement(NodeId id, const Indices& indices);
  TermId MappedElement(const Node& node, const Indices& indices);
  TermId CheckedElement(const Node& node, const Indices& indices);
  TermId GatheredElement(const Node& node, const Indices& indices);
  TermId ReshapedElement(const Node& node, const Indices& indices);
  Indices Unravelled(NodeId id, size_t rank, TermId rest, TermId ok);
  bool IsSteady(TermId index) const;
  TermId FromTable(NodeId id, const Indices& indices);

  // Reductions, in lower_reductions.cc.
  TermId ReducedElement(NodeId id, const Indices& indices);
  bool HasLoops(const Node& reduce);
  BufferId AllReduced(NodeId id);
  TermId Choose(NodeId id, Indices indices, size_t axis);
  BufferId Columns(NodeId id);
  TermId Reduction(NodeId id, const Indices& indices);
  TermId ReduceGroups(const Node& node, absl::Span<const Group> groups, Indices indices);
  static Order OrderFor(const Term& body, VariableId variable);

  // Products for tiles, in lower_products.cc.
  std::optional<MatrixProduct> AsTiled(const Node& node) const;
  AxisList OrderOfTiles(NodeId id) const;
  TermId ForTiles(const Node& node, absl::Span<const Group> groups, Indices indices);
  TermId Flattened(NodeId id, const Indices& indices, VariableId down);

  const ops::Graph& graph_;
  const Extents& extents_;
  const StoredNodes& stored_;
  const Tuning tuning_;
  Launch& launch_;
  Terms& terms_;
  std::vector<Job> jobs_;
  absl::flat_hash_map<std::tuple<NodeId, Indices, VariableId>, TermId> elements_;
  // At how many computed indices each node has been written out.
  absl::flat_hash_map<NodeId, int> places_;
  absl::flat_hash_map<NodeId, BufferId> buffers_;
  // Of one line of a node, or with no indices, of all of it.
  absl::flat_hash_map<std::pair<NodeId, Indices>, BufferId> tables_;
  // How many times unrolling repeats the term being made.
  int64_t copies_ = 1;
  // The variables of the reductions round the term being made, outermost first.
  Variables reducing_;
};

}  // namespace tensorwise::jit
