// Divides a graph into launches, and lists the passes that plan each one.

#include "tensorwise/jit/plan/plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/jit/plan/analyse.h"
#include "tensorwise/jit/plan/batch_products.h"
#include "tensorwise/jit/plan/extents.h"
#include "tensorwise/jit/plan/lower.h"
#include "tensorwise/jit/plan/nest.h"
#include "tensorwise/jit/plan/products.h"
#include "tensorwise/jit/plan/tiling.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/scatter.h"

namespace tensorwise::jit {
namespace {

using ops::Dim;
using ops::Node;
using ops::NodeId;
using ops::NodeKind;

// Remembered lengths have a launch each, so along a chain of slices each would repeat the
// arithmetic of all before it. Those of a greater Node::depth share a launch, and later ones read
// what it stored (compile_growth/stencil).
constexpr int kDeepestRemembered = 32;

class Planner {
 public:
  Planner(ops::Graph graph, Tuning tuning, bool crowded)
      : graph_(std::move(graph)),
        tuning_(tuning),
        batch_products_(FindBatchProducts(graph_)),
        extents_(graph_, {.blas = tuning.blas, .crowded = crowded}) {}

  Plan Run() && {
    for (NodeId id : graph_.nodes.ids()) {
      if (graph_[id].kind != NodeKind::kInput) continue;
      stored_[id] = NewArray(ArrayKind::kInput, graph_[id].index, id, graph_[id].per_member);
      plan_.arrays[stored_[id]].number =
          graph_.inputs[graph_[id].index].kind == ops::InputKind::kNumber;
    }
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const auto [node, per_member, gradient_of] = graph_.outputs[i];
      plan_.results.push_back(NewArray(ArrayKind::kResult, i, node, per_member));
      if (graph_[node].per_member != per_member) continue;
      if (RunsAsRoutine(graph_[node])) {
        stored_.emplace(node, plan_.results.back());
      } else if (graph_[node].CombinesMembers() || extents_.IsCut(node)) {
        temporaries_.emplace(node, plan_.results.back());
      }
    }
    for (ArrayId result : plan_.results) {
      const auto [node, per_member, gradient_of] = graph_.outputs[plan_.arrays[result].index];
      auto is_in = [&, node = node](const StoredNodes& nodes) {
        return nodes.contains(node) && nodes.at(node) == result;
      };
      const bool combines = is_in(temporaries_) && graph_[node].CombinesMembers();
      is_in(stored_) ? Need(node, per_member)
                     : AddRoot({node, result, combines}, per_member || combines);
    }
    for (const auto& [a, b] : graph_.equalities) {
      Need(a);
      Need(b);
    }
    for (size_t phase = 0; phase < roots_.size(); ++phase) AddLaunches(phase);
    return std::move(plan_);
  }

 private:
  Phase& PhaseAt(size_t index) {
    plan_.phases.resize(std::max(plan_.phases.size(), index + 1));
    return plan_.phases[index];
  }

  ArrayId NewArray(ArrayKind kind, int index, NodeId id, bool per_member) {
    const bool constant = kind != ArrayKind::kResult && !per_member && extents_.IsConstant(id);
    return plan_.arrays.Add(
        {kind, index, graph_[id].dtype, graph_[id].shape, per_member, false, constant});
  }

  ArrayId AddTemporary(NodeId id, bool per_member, bool combines = false) {
    const ArrayId array = NewArray(ArrayKind::kTemporary, -1, id, per_member && !combines);
    AddRoot({id, array, combines}, per_member);
    return array;
  }

  void AddRoot(Root root, bool per_member) {
    const Node& node = graph_[root.node];
    for (Dim dim : node.shape) Need(dim);
    if (extents_.IsCut(root.node) && node.per_member == per_member) {
      for (NodeId operand : node.operands) Need(operand, per_member);
    } else if (!root.combines) {
      Need(root.node, per_member);
    } else if (IsBatchProduct(root)) {
      for (NodeId operand : batch_products_.at(root.node).operands) OperandFor(node, operand);
    } else {
      for (NodeId operand : node.operands) Need(operand, per_member);
      if (!graph_.keeps.empty()) Need(root.mask = graph_.keeps[0].condition, per_member);
    }
    const size_t phase = extents_.PhaseOf(root.node) - (root.combines ? 1 : 0);
    roots_.resize(std::max(roots_.size(), phase + 1));
    roots_[phase][per_member].push_back(root);
  }

  void AddLaunches(size_t phase) {
    for (bool per_member : {false, true}) {
      std::vector<Root> roots;
      std::vector<Root> constants;
      for (const Root& root : roots_[phase][per_member]) {
        if (IsBatchProduct(root)) continue;
        if (tuning_.blas && SuitsBlas(graph_, graph_[root.node])) {
          PhaseAt(phase).launches.push_back(AddLaunch({root}, per_member));
          plan_.launches.back().for_blas = true;
        } else {
          (plan_.arrays[root.array].constant ? constants : roots).push_back(root);
        }
      }
      if (!constants.empty()) {
        PhaseAt(phase).launches.push_back(AddLaunch(constants, per_member));
        plan_.launches.back().constant = true;
      }
      if (!roots.empty()) PhaseAt(phase).launches.push_back(AddLaunch(roots, per_member));
    }
    for (const Root& root : roots_[phase][true]) {
      if (IsBatchProduct(root)) AddBatchProduct(root, phase);
    }
  }

  bool IsBatchProduct(const Root& root) const {
    return root.combines && batch_products_.contains(root.node);
  }

  void AddBatchProduct(const Root& root, size_t phase) {
    const Node& node = graph_[root.node];
    const BatchProduct& product = batch_products_.at(root.node);
    const size_t first = plan_.launches.size();
    PlanBatchProduct(product,
                     {OperandFor(node, product.operands[0]), OperandFor(node, product.operands[1])},
                     root.array, node.span, tuning_, plan_);
    for (size_t i = first; i < plan_.launches.size(); ++i) PhaseAt(phase).launches.push_back(i);
    stored_.emplace(root.node, root.array);
  }

  // The array in which a step that takes whole arrays finds an operand.
  ArrayId OperandFor(const Node& routine, NodeId operand) {
    const bool per_member = routine.per_member || routine.CombinesMembers();
    if (IsReadInPlace(graph_[operand], routine)) {
      Need(operand, per_member);
      return stored_.at(operand);
    }
    if (extents_.IsCut(operand) && graph_[operand].per_member == per_member) {
      Need(operand, per_member);
      return temporaries_.at(operand);
    }
    const std::pair key(operand, per_member);
    if (const auto found = copies_.find(key); found != copies_.end()) return found->second;
    const ArrayId copy = AddTemporary(operand, per_member);
    return copies_[key] = copy;
  }

  void AddRoutine(NodeId id) {
    const Node& node = graph_[id];
    RoutineStep step{.routine = node.routine, .op = node.op, .span = node.span};
    if (node.kind == NodeKind::kScatter) {
      const auto [rows, scales] = ops::RowsOf(graph_, node);
      step.routine = ops::Routine::kScatter;
      step.axis = static_cast<int>(node.shape.size() + graph_[node.operands[1]].shape.size() -
                                   graph_[node.operands[0]].shape.size());
      step.first = OperandFor(node, rows);
      if (scales) step.scales = OperandFor(node, scales);
    } else {
      step.axis = node.axes[0];
      step.first = OperandFor(node, node.operands.front());
    }
    step.second = OperandFor(node, node.operands.back());
    if (!stored_.contains(id))
      stored_[id] = NewArray(ArrayKind::kTemporary, -1, id, node.per_member);
    step.result = stored_[id];
    PhaseAt(extents_.PhaseOf(id)).routines.push_back(step);
  }

  // Arranges for whatever a launch must find ready in order to compute `id`.
  void Need(NodeId id, bool per_member) {
    const Node& node = graph_[id];
    const bool is_routine = RunsAsRoutine(node);
    if (!needed_.emplace(id, per_member || is_routine).second) return;
    for (Dim dim : node.shape) Need(dim);
    Need(Dim::Of(node.symbol));
    if (is_routine) return AddRoutine(id);
    const bool combines = node.CombinesMembers();
    // A reduction of shared values is computed once, not for each member.
    const bool once = per_member && node.kind == NodeKind::kReduce && !node.per_member;
    if (combines || once || extents_.IsCut(id)) {
      if (temporaries_.contains(id)) return;
      const ArrayId array = AddTemporary(id, combines || node.per_member, combines);
      temporaries_[id] = array;
      return;
    }
    for (NodeId operand : node.operands) Need(operand, per_member);
  }

  void Need(Dim dim) {
    if (!dim.symbol || !bound_.insert(dim.symbol).second) return;
    const ops::Symbol& symbol = graph_.symbols[dim.symbol];
    Binding binding{.symbol = dim.symbol,
                    .in_members = extents_.Resolve(dim, true),
                    .in_shared = extents_.Resolve(dim, false)};
    if (symbol.input >= 0) binding.axis = AxisOfSymbol(graph_, dim.symbol);
    const bool is_deep = symbol.node && graph_[symbol.node].depth > kDeepestRemembered;
    if (symbol.node && !is_deep) binding.formula = FindLengthFormula(graph_, symbol.node);
    if (binding.formula) {
      Need(symbol.node, true);
      binding.lengths = NewArray(ArrayKind::kTemporary, -1, symbol.node, true);
      binding.launch = AddLaunch({{symbol.node, binding.lengths}}, true);
    } else if (symbol.node) {
      binding.lengths = AddTemporary(symbol.node, symbol.per_member);
      if (is_deep && symbol.per_member == graph_[symbol.node].per_member)
        temporaries_.emplace(symbol.node, binding.lengths);
    }
    Need(Dim::Of(symbol.of));
    PhaseAt(extents_.PhaseOf(dim.symbol)).bindings.push_back(std::move(binding));
  }

  int AddLaunch(absl::Span<const Root> roots, bool per_member) {
    Launch& launch = plan_.launches.emplace_back(Launch{.per_member = per_member});
    BuildNests(Lower(graph_, extents_, stored_, tuning_, roots, launch), tuning_, launch);
    CheckTermCount(term_count_ += launch.terms.size());
    ChooseTiles(plan_.arrays, /*keeps_panels=*/!tuning_.blas, launch);
    Analyse(launch);
    for (const Root& root : roots) {
      launch.writes.push_back(root.array);
      const auto temporary = temporaries_.find(root.node);
      if (temporary != temporaries_.end() && temporary->second == root.array) {
        stored_.insert(*temporary);
      }
    }
    return static_cast<int>(plan_.launches.size()) - 1;
  }

  ops::Graph graph_;
  const Tuning tuning_;
  const absl::flat_hash_map<NodeId, BatchProduct> batch_products_;
  const Extents extents_;
  Plan plan_;
  int64_t term_count_ = 0;
  // By phase, and then shared or per member.
  std::vector<std::array<std::vector<Root>, 2>> roots_;
  absl::flat_hash_set<std::pair<NodeId, bool>> needed_;
  absl::flat_hash_set<ops::SymbolId> bound_;
  // Nodes that will be stored, and those that are by the launches planned so far.
  StoredNodes temporaries_;
  StoredNodes stored_;
  // The operands of routines, and whether each member has its own.
  absl::flat_hash_map<std::pair<NodeId, bool>, ArrayId> copies_;
};

void VisitBodies(const Body& body, std::vector<const Loop*>& nest,
                 absl::FunctionRef<void(const Body&, absl::Span<const Loop* const>)> visit) {
  visit(body, nest);
  for (const Loop& loop : body.loops) {
    nest.push_back(&loop);
    VisitBodies(loop.body, nest, visit);
    nest.pop_back();
  }
}

}  // namespace

int Launch::IndexOf(const Domain& domain) const {
  if (domain.empty()) return -1;
  const auto found = std::ranges::find(domains, domain);
  TW_CHECK(found != domains.end());
  return static_cast<int>(found - domains.begin());
}

std::vector<TermId> Body::Operands() const {
  std::vector<TermId> operands;
  for (const Action& action : actions) {
    for (TermId operand : action.Operands()) operands.push_back(operand);
  }
  return operands;
}

bool IsInRow(const Launch& launch, const Loop& sweep, BufferId buffer, const Address& address) {
  return !address.empty() && address[0].first.variable == sweep.variable &&
         address[0].second * launch.terms.ExtentOf(sweep.variable) == launch.buffers[buffer].size;
}

Plan MakePlan(const ops::Graph& graph, Tuning tuning) {
  Plan plan;
  try {
    plan = Planner(graph, tuning, /*crowded=*/false).Run();
  } catch (const Crowded&) {
    plan = Planner(graph, tuning, /*crowded=*/true).Run();
  }
  Verify(plan);
  return plan;
}

void ForEachBody(const Body& body,
                 absl::FunctionRef<void(const Body&, absl::Span<const Loop* const>)> visit) {
  std::vector<const Loop*> nest;
  VisitBodies(body, nest, visit);
}

void Verify(const Plan& plan) {
  for (const Launch& launch : plan.launches) {
    for (const Stage& stage : launch.stages) {
      TW_CHECK(stage.body.loops.size() + !stage.body.actions.empty() == 1);
      ForEachBody(stage.body, [&](const Body& body, absl::Span<const Loop* const> nest) {
        VariableSet bound;
        for (const Loop* loop : nest) bound.Add(loop->variable);
        TW_CHECK(bound.list().size() == nest.size());
        TW_CHECK(std::ranges::count_if(nest, [](const Loop* loop) { return loop->lanes > 1; }) < 2);
        launch.terms.Walk(body.Operands(), [&](TermId id) {
          TW_CHECK(launch.terms[id].kind != TermKind::kReduce);
          TW_CHECK(launch.terms[id].kind != TermKind::kFlattened);
          TW_CHECK(bound.Includes(launch.terms[id].free));
          return true;
        });
      });
    }
  }
}

}  // namespace tensorwise::jit
