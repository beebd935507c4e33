// The typed graph: what a program computes for one member, given the types of its arguments.
//
// Library functions, broadcasting and promotion are gone by now. What is left is a few kinds of
// node, each after its operands, and no two alike.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tensorwise/nested/tensor.h"
#include "tensorwise/ops/id.h"
#include "tensorwise/ops/routine.h"
#include "tensorwise/ops/scalar/op.h"
#include "tensorwise/ops/source.h"

namespace tensorwise::ops {

struct Node;
struct Symbol;
using NodeId = Id<Node>;
using SymbolId = Id<Symbol>;

enum class InputKind : uint8_t { kNested, kTensor, kNumber };

// All that compiled code may assume about an argument.
struct Input {
  std::string name;
  InputKind kind;
  DType dtype;
  // Of one member, with kRagged for its ragged axes.
  Shape shape;
  // Whether it has the same value in every call, as a bound argument has.
  bool constant = false;

  friend bool operator==(const Input&, const Input&) = default;
};

// The extent of an axis: fixed, or a symbol.
struct Dim {
  int64_t fixed = 0;
  SymbolId symbol;

  static Dim Fixed(int64_t extent) { return {extent, {}}; }
  static Dim Of(SymbolId symbol) { return {0, symbol}; }
  bool IsOne() const { return fixed == 1; }

  friend auto operator<=>(const Dim&, const Dim&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Dim& dim) {
    return H::combine(std::move(state), dim.fixed, dim.symbol);
  }
};

using Dims = absl::InlinedVector<Dim, 4>;
using AxisList = absl::InlinedVector<int, 4>;

// 0, 1, 2, ...
AxisList InOrder(size_t rank);
// Where `axis` first is among `axes`, or else their number.
int PlaceOf(const AxisList& axes, int axis);
// The axes below `rank` that are not among `axes`.
AxisList OtherAxes(size_t rank, const AxisList& axes);

enum class SymbolKind : uint8_t {
  kInputAxis,  // The length of `axis` of `input`.
  kComputed,   // The value of `node`, an int64 scalar that is not negative.
  kCommon,     // The length that `of` has in every member, or 0 if there are none.
};

// An extent known only at run time.
struct Symbol {
  SymbolKind kind;
  bool per_member = true;
  int input = -1;
  int axis = -1;
  NodeId node;
  SymbolId of;
  // For errors: what first had this computed extent, such as "a slice".
  std::string what;
  // Whether it may be far longer than any argument, so that nothing of its length should be stored.
  bool vast = false;

  auto Key() const { return std::tuple(kind, input, axis, node, of); }
};

enum class NodeKind : uint8_t {
  kInput,        // Input number `index`.
  kConstant,     // `literal`.
  kIota,         // Each element's position in row-major order.
  kExtent,       // The value of `symbol`.
  kMemberIndex,  //
  kMemberCount,  //
  kMap,          // `op` on operands of this node's shape.
  kView,         // Axis k of the operand runs along `axes[k]`, or has extent 1 if that is -1. The
                 // operand is repeated along the other axes.
  kGather,       // Of (source, indices...). As kView, but each -1 stands for the next of the int64
                 // indices, which have this node's shape. Bit k of `index` promises that the k-th
                 // is in range. Out of range, the result is merely some value.
  kReshape,      // The operand's elements in row-major order. Past their end, merely some value;
                 // an `index` of 1 promises that there are enough.
  kRoutine,      // `routine` along `axes[0]`. The axes after that are fixed, and make a row.
  kReduce,       // Combines with `op` over `axes`, which ascend and are dropped. An `index` of 1
                 // marks a product; see Node::IsProduct.
  kBatchReduce,  // Combines with `op` over the members.
  kHistogram,    // Of (weights, slots): element k sums, over all members, the weights whose int32
                 // slot is k. Every slot is in range.
  kScatter,      // Of (values, slots): the values have the int64 slots' axes and then fixed ones,
                 // which make a row. Row k of the result, in row-major order, sums the rows whose
                 // slot is k; other slots are ignored. An `index` of 1 sums over all members too.
  kCheck,        // Of (value, ok, culprit): the value, but an error where `ok` is false, with the
                 // culprit put into message number `index`.
};

struct Node {
  NodeKind kind;
  DType dtype;
  Dims shape;
  absl::InlinedVector<NodeId, 3> operands;
  Op op = Op::kAdd;
  Routine routine = Routine::kScan;
  AxisList axes;
  Literal literal;
  int index = -1;
  SymbolId symbol;
  // The row of the op table whose gradient rule it has, or -1 for the usual one of its `op`.
  int rule = -1;

  // These follow from the rest, but for `span`, which is the first text that asked for the node.
  bool per_member = false;
  // Whether it is or needs a value that combines the members.
  bool after_batch = false;
  int depth = 0;
  SourceSpan span;

  // Whether it is a step of a contraction: the sum, over the last axes, of a kMap that multiplies
  // or is kDotBits. Its terms may be added in any order, and with fused multiply-adds.
  bool IsProduct() const { return kind == NodeKind::kReduce && index == 1; }
  // Likewise, but with nothing to sum.
  bool IsOuterProduct() const { return kind == NodeKind::kMap && index == 1; }
  bool CombinesMembers() const {
    return kind == NodeKind::kBatchReduce || kind == NodeKind::kHistogram ||
           (kind == NodeKind::kScatter && index == 1);
  }
  auto Key() const {
    return std::tuple(kind, dtype, shape, operands, op, routine, axes, literal.bits, index, symbol,
                      rule);
  }
};

struct Output {
  NodeId node;
  // May hold even if the node is shared, as for `x.ndim`.
  bool per_member;
  // If it is the gradient of a nested input, that input. It then has the input's members, with
  // zeros for those that are dropped.
  int gradient_of = -1;
};

// Drops the members for which a bool scalar is false.
struct Keep {
  NodeId condition;
  // How many of the graph's equalities come before it, and so hold for the dropped members too.
  size_t equalities;
};

// A value that combines all members; see stream.h.
struct Total {
  // None if it is known, and so an input.
  NodeId node;
  // In a stream, if the total takes its shape from the members: the number of the first of them.
  NodeId first_member;
};

struct Graph {
  std::vector<Input> inputs;
  IdVector<Symbol> symbols;
  IdVector<Node> nodes;
  // Extents that the program combines, and that must agree in every member.
  std::vector<std::pair<Dim, Dim>> equalities;
  // Format strings with one `{}`.
  std::vector<std::string> messages;
  // In order. The outputs are of the members that pass them all.
  std::vector<Keep> keeps;
  // In the order in which the program asks for them.
  std::vector<Total> totals;
  std::vector<Output> outputs;
  // The nested inputs that hold cotangents. Like their results, they may lack the dropped members.
  std::vector<int> cotangents;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  bool IsPerMember(Dim dim) const { return dim.symbol && symbols[dim.symbol].per_member; }
  // None unless the extent is computed.
  NodeId LengthOf(Dim dim) const { return dim.symbol ? symbols[dim.symbol].node : NodeId(); }
};

// For each node, whether `roots` need it, for their values or their extents.
std::vector<bool> NeededBy(const Graph& graph, absl::Span<const NodeId> roots);

// What a reduction with `op` gives for no elements.
Literal Identity(Op op, DType dtype);

// The dtype in which partial results of a reduction are combined.
inline DType TotalType(Op op, DType dtype) {
  return op == Op::kAdd && IsFloat(dtype) ? DType::kFloat64 : dtype;
}

// The errors that data can cause. `member` is -1 if the fault lies in shared values.
absl::Status LengthError(const Graph& graph, int64_t member, Dim a, int64_t length_a, Dim b,
                         int64_t length_b);
absl::Status CheckError(const Graph& graph, int64_t member, int message, Literal culprit);

std::string ToString(Dim dim);
std::string ToString(const Graph& graph);

// Aborts unless the graph is well formed.
void Verify(const Graph& graph);

}  // namespace tensorwise::ops
