// Makes a Graph one node at a time: shares equal nodes, folds constants, and broadcasts shapes.
// Dtypes are taken as given. Throws ProgramError.
//
// graph_builder_extents.cc has what concerns symbols, and graph_builder_members.cc what concerns
// the batch.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "tensorwise/ops/graph.h"
#include "tensorwise/ops/limits.h"

namespace tensorwise::ops {

struct GatherIndex {
  NodeId node;
  bool in_range = false;
};

// As in "[ragged, 3]".
std::string ShapeForUser(const Dims& shape);

// Whether it is known now that they cannot be equal.
inline bool Differ(Dim a, Dim b) { return a != b && !a.symbol && !b.symbol; }

class GraphBuilder {
 public:
  // A chain longer than `depth` throws TooDeep, unless it is past the limit too.
  explicit GraphBuilder(std::vector<Input> inputs, int depth = kMaxDepth);
  struct TooDeep {};

  const Graph& graph() const { return graph_; }
  // Valid until the next node is made.
  const Node& operator[](NodeId id) const { return graph_[id]; }
  std::optional<Literal> ConstantOf(NodeId id) const;
  std::optional<int> InputIndex(std::string_view name) const;

  // Counts work towards kMaxSteps. Asking for a node is one step, whether or not it is new. Any
  // other loop whose length the program chooses spends a step for about 100 ns.
  void Spend(size_t steps = 1);

  // The text that nodes made from now on stand for.
  SourceSpan span() const { return span_; }
  void set_span(SourceSpan span) { span_ = span; }

  // A bool scalar, or none. Where it is false, what is made from now on raises no error, computed
  // extents are 0, and values are merely some value.
  NodeId guard() const { return guard_; }
  void set_guard(NodeId guard) { guard_ = guard; }

  NodeId InputNode(int index);
  NodeId Constant(Literal value);
  NodeId Iota(Dims shape);
  NodeId Extent(Dim dim);
  NodeId MemberIndex();
  NodeId MemberCount();
  NodeId View(NodeId operand, Dims shape, AxisList axes);
  // These two require whatever extents they combine to be equal. In the second, none broadcasts.
  Dims BroadcastShapes(const Dims& a, const Dims& b);
  Dim SameExtent(Dim a, Dim b);
  // One extent for all that must be equal to `dim`. It is fixed if any of them is.
  Dim Representative(Dim dim);
  // As NumPy's broadcast_to, for a shape that those gave.
  NodeId BroadcastTo(NodeId operand, const Dims& shape);
  // `indices` are broadcast to `shape`.
  NodeId Gather(NodeId source, Dims shape, AxisList axes, absl::Span<const GatherIndex> indices);
  // Unless it is known that `shape` `fits` the elements, some equality must say so.
  NodeId Reshape(NodeId operand, Dims shape, bool fits = true);
  // `extent` is the result's along `axis`.
  NodeId Apply(Routine routine, absl::Span<const NodeId> operands, int axis, Dim extent,
               Op op = Op::kAdd);
  // Map and Check broadcast their operands.
  NodeId Map(Op op, DType dtype, absl::Span<const NodeId> operands);
  NodeId Check(NodeId value, NodeId ok, NodeId culprit, const std::string& message);
  NodeId Cast(NodeId operand, DType dtype);
  NodeId Reduce(Op op, NodeId operand, AxisList axes);
  // The sum of `a * b` over its last `summed` axes, marked as a product. The two have one shape and
  // one dtype, which is not bool; or else they are words for kDotBits.
  NodeId Contract(NodeId a, NodeId b, size_t summed, Op op = Op::kMultiply);
  NodeId BatchReduce(Op op, NodeId operand);
  NodeId Histogram(NodeId weights, NodeId slots, int64_t size);
  // See scatter.h for the usual way to make one.
  NodeId Scatter(NodeId values, NodeId slots, Dims shape, bool over_members);
  void KeepIf(NodeId condition);
  // Adds to Graph::cotangents.
  void MarkCotangent(int input) { graph_.cotangents.push_back(input); }
  // The same value with another Node::rule.
  NodeId WithRule(NodeId id, int rule);

  // The extent that an int64 scalar gives; 0 where it is negative.
  Dim DimOf(NodeId length, std::string what, bool vast = false);
  // The extent that a mask of one axis leaves, and the reverse, which is none for any other.
  Dim FilteredBy(NodeId mask);
  NodeId MaskOf(Dim dim) const;

  // Records that each of `indices` is at least 0 and less than the scalar `length`.
  void PromiseInRange(NodeId indices, NodeId length) { ranges_.emplace(indices, length); }
  bool IsInRange(NodeId indices, NodeId length) const;

  Graph Finish(std::vector<Output> outputs) &&;

 private:
  NodeId Add(Node node);
  NodeId AddBroadcasting(Node node);
  Dim AddSymbol(Symbol symbol);
  NodeId Simplify(Op op, DType dtype, absl::Span<const NodeId> operands);
  void RequireEqual(Dim a, Dim b);
  void AddEquality(Dim a, Dim b);
  bool AreEqual(Dim a, Dim b) const;
  void StartCombiningMembers();
  // None if there is no input of that name.
  NodeId InputNamed(std::string_view name);
  // `total` is a node that combines the members, but for having their extents as its shape.
  NodeId AddTotal(Node total);

  Graph graph_;
  Interner<Node> nodes_;
  Interner<Symbol> symbols_;
  // These find what the graph's lists hold.
  absl::flat_hash_map<std::string, int> inputs_;
  absl::flat_hash_map<std::string, int> messages_;
  absl::flat_hash_map<NodeId, SymbolId> computed_;
  absl::flat_hash_set<std::pair<Dim, Dim>> equalities_;
  // A union-find forest of the equalities. A root has no entry.
  absl::flat_hash_map<Dim, Dim> parents_;
  size_t steps_ = 0;
  SourceSpan span_;
  int depth_;
  NodeId guard_;
  bool combines_members_ = false;
  absl::flat_hash_map<SymbolId, NodeId> masks_;
  absl::flat_hash_set<std::pair<NodeId, NodeId>> ranges_;
};

}  // namespace tensorwise::ops
