// Terms: the graph's arrays, seen one element at a time.
//
// A term is a scalar expression over loop variables, such as `x[i, 2] - sum(j: y[j])`. Its free
// variables say in which loops it must be computed. Terms are shared, and variables are named by
// their extent, so the same value in two loops is the same term.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

using ops::Id;
using ops::IdVector;
using ops::Literal;
using ops::Op;

// A product of ragged extents, in ascending order. Its prefix sums over the members locate them in
// every buffer whose size is a multiple of it. For the empty product they are 0, 1, 2, ...
using Domain = absl::InlinedVector<ops::SymbolId, 2>;

// A number of elements: `factor` times the domain's length in the member.
struct Size {
  int64_t factor = 1;
  Domain domain;

  static Size Of(ops::Dim dim) { return dim.symbol ? Size{1, {dim.symbol}} : Size{dim.fixed, {}}; }
  bool IsFixed() const { return domain.empty(); }
  bool IsFixedAtMost(int64_t limit) const { return IsFixed() && factor <= limit; }

  friend Size operator*(Size a, const Size& b);
  friend bool operator==(const Size&, const Size&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Size& size) {
    return H::combine(std::move(state), size.factor, size.domain);
  }
};

// A loop variable. `copy` tells nested loops of one extent apart.
struct Variable {
  Size extent;
  int copy = 0;
  // As a symbol may be.
  bool vast = false;

  auto Key() const { return std::tuple(extent, copy); }
};
using VariableId = Id<Variable>;
using Variables = absl::InlinedVector<VariableId, 4>;

class VariableSet {
 public:
  VariableSet() = default;
  explicit VariableSet(const Variables& variables) {
    for (VariableId variable : variables) Add(variable);
  }
  bool empty() const { return sorted_.empty(); }
  const Variables& list() const { return sorted_; }
  bool Has(VariableId variable) const { return std::ranges::count(sorted_, variable) > 0; }
  bool Includes(const VariableSet& other) const {
    return std::ranges::includes(sorted_, other.sorted_);
  }
  void Add(VariableId variable) {
    if (!Has(variable)) sorted_.insert(std::ranges::lower_bound(sorted_, variable), variable);
  }
  void Add(const VariableSet& other) {
    for (VariableId variable : other.sorted_) Add(variable);
  }
  void Remove(VariableId variable) {
    if (Has(variable)) sorted_.erase(std::ranges::find(sorted_, variable));
  }
  friend bool operator==(const VariableSet&, const VariableSet&) = default;

 private:
  Variables sorted_;
};

// A position along one axis: a variable, or else a constant.
struct Index {
  VariableId variable;
  int64_t constant = 0;

  friend bool operator==(const Index&, const Index&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Index& index) {
    return H::combine(std::move(state), index.variable, index.constant);
  }
};

// An element of a member: the sum of each index times its stride, outermost first.
using Address = absl::InlinedVector<std::pair<Index, Size>, 2>;

Variables VariablesIn(const Address& address);

struct Buffer;
using BufferId = Id<Buffer>;
struct Term;
using TermId = Id<Term>;

// In what order a reduction combines its elements. It is fixed when the term is made, so that every
// schedule, and every place that needs the value, gets the same bits. See docs/architecture.md.
enum class Order : uint8_t {
  kLanes,  // Element i goes to lane i mod kLanes, so the reduction's own loop is a vector loop.
  kSequential,  // One after another, which leaves the vector lanes to a loop around it.
};

enum class TermKind : uint8_t {
  kConstant,     // `literal`.
  kLoad,         // `buffer` at `address`.
  kGather,       // Of (offset, ok): likewise, `offset` elements further on. Where `ok` is false it
                 // touches no memory, and is merely some value.
  kPosition,     // The value of `address`.
  kMemberIndex,  //
  kMemberCount,  //
  kMap,          // `op` on the operands.
  kCheck,        // As the graph's node, with message number `index`.
  kReduce,       // Combines the operand with `op` over `variable`. Planning replaces it by a loop.
  kFlattened,    // The operand where `address` has the value of `variable`, as the address's own
                 // variables run through theirs. Planning replaces it by a table.
  kReduced,      // What the planned reduction number `index` gave.
};

// In the units of Term::cost.
inline constexpr int kGatherCost = 3;
// What it takes to check an index. It is left out of a gather's cost, and is no reason to store
// one.
inline constexpr int kIndexCost = 12;

struct Term {
  TermKind kind;
  DType dtype;
  absl::InlinedVector<TermId, 3> operands;
  Op op = Op::kAdd;
  Literal literal;
  BufferId buffer;
  Address address;
  VariableId variable;
  Order order = Order::kSequential;
  // A reduction that covers only the chunk that its stage is given.
  bool chunked = false;
  // Of a reduction of `a * b` that is meant for tiles: the variable that `b` has, and `a` lacks.
  VariableId column;
  // And how many times over `a` is the same steps.
  int repeats = 1;
  int index = -1;
  ops::SourceSpan span;

  // The rest is worked out by Terms::Add, which adds to any values given for the first two.
  VariableSet free;
  bool per_member = false;
  // Variables on which a kLanes reduction inside this term depends. Their loops must be scalar.
  VariableSet scalar;
  // Variables that come last, and that do not, in an address of several variables.
  VariableSet fast;
  VariableSet slow;
  // About how many instructions it takes, besides those that an outer loop can do.
  int cost = 0;

  bool CostsAtLeast(int limit) const { return cost >= limit + (IsFloat(dtype) ? 0 : kIndexCost); }

  auto Key() const {
    return std::tuple(kind, dtype, operands, op, literal.bits, buffer, address, variable, order,
                      chunked, column, repeats, index);
  }
};

// The terms and variables of one launch.
class Terms {
 public:
  // Valid until the next term is added.
  const Term& operator[](TermId id) const { return terms_[id]; }
  const Size& ExtentOf(VariableId id) const { return variables_[id].extent; }
  bool IsVast(VariableId id) const { return variables_[id].vast; }
  int32_t size() const { return terms_.size(); }

  TermId Add(Term term);
  TermId Constant(Literal value);
  TermId Integer(int64_t value) { return Constant(Literal::Integer(DType::kInt64, value)); }
  TermId True() { return Constant({DType::kBool, 1}); }
  // These two work out at once what known integers and bools decide.
  TermId Map(Op op, DType dtype, absl::Span<const TermId> operands);
  TermId Position(const Address& address);
  TermId Cast(TermId operand, DType dtype);

  // The first variable of that extent that is not `taken`.
  VariableId NewVariable(const Size& extent, const VariableSet& taken, bool vast);

  // `id` with each operand passed through `change`.
  TermId WithOperands(TermId id, absl::FunctionRef<TermId(TermId)> change);

  // Calls `visit` once on each term under `roots`, parents first, entering those for which it
  // returns true.
  void Walk(absl::Span<const TermId> roots, absl::FunctionRef<bool(TermId)> visit) const;
  bool Contains(TermId whole, TermId part) const;

 private:
  std::optional<int64_t> IntegerOf(TermId id) const;

  IdVector<Term> terms_;
  ops::Interner<Term> term_ids_;
  IdVector<Variable> variables_;
  ops::Interner<Variable> variable_ids_;
};

// Throws ProgramError if a plan may not have so many terms.
void CheckTermCount(int64_t count);

std::string ToString(const Size& size);

}  // namespace tensorwise::jit
