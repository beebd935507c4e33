// Works out when each value can first be computed, and which extents are the same.
//
// Extents that the program combines form a class. Each is checked against one representative as
// soon as it is known, so loops and buffers need only the representative.
#pragma once

#include <vector>

#include "tensorwise/jit/plan/cuts.h"
#include "tensorwise/jit/plan/term.h"
#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

inline bool RunsAsRoutine(const ops::Node& node) {
  return node.kind == ops::NodeKind::kRoutine || node.kind == ops::NodeKind::kScatter;
}

// Whether a routine finds its operand in memory, with no launch to put it there.
inline bool IsReadInPlace(const ops::Node& operand, const ops::Node& routine) {
  return (operand.kind == ops::NodeKind::kInput || RunsAsRoutine(operand)) &&
         operand.per_member == (routine.per_member || routine.CombinesMembers());
}

class Extents {
 public:
  // Throws ProgramError if an extent would have to equal two different fixed ones.
  Extents(const ops::Graph& graph, CutRules rules);

  bool has_products() const { return has_products_; }
  // See cuts.h.
  const CutRules& rules() const { return rules_; }
  bool IsCut(ops::NodeId node) const { return cuts_[node.index]; }
  // Whether a node follows from bound arguments alone, by launches.
  bool IsConstant(ops::NodeId node) const { return constants_[node.index]; }
  int PhaseOf(ops::NodeId node) const { return node_phases_[node.index]; }
  int PhaseOf(ops::SymbolId symbol) const { return symbol_phases_[symbol.index]; }

  // The representative for code that runs for each member, or for code that runs once. The latter
  // cannot rely on equalities that hold only through some member.
  ops::Dim Resolve(ops::Dim dim, bool per_member) const {
    return dim.symbol ? (per_member ? in_members_ : in_shared_)[dim.symbol.index] : dim;
  }

 private:
  int FindPhase(const ops::Graph& graph, ops::SymbolId id);
  std::vector<ops::Dim> Representatives(const ops::Graph& graph, bool per_member) const;

  bool has_products_;
  CutRules rules_;
  std::vector<bool> constants_;
  std::vector<bool> cuts_;
  std::vector<int> node_phases_;
  std::vector<int> symbol_phases_;
  std::vector<ops::Dim> in_members_;
  std::vector<ops::Dim> in_shared_;
};

}  // namespace tensorwise::jit
