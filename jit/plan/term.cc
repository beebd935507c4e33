#include "tensorwise/jit/plan/term.h"

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fmt/ranges.h"
#include "tensorwise/ops/limits.h"

namespace tensorwise::jit {
namespace {

// Dearer than anything that is worth computing twice.
constexpr int kGreatestCost = 1000;

void NoteAddress(Term& term) {
  Variables variables = VariablesIn(term.address);
  for (const auto& [index, stride] : term.address) term.per_member |= !stride.IsFixed();
  term.free.Add(VariableSet(variables));
  if (term.kind != TermKind::kLoad || variables.size() < 2) return;
  term.fast.Add(variables.back());
  variables.pop_back();
  term.slow = VariableSet(variables);
}

}  // namespace

Variables VariablesIn(const Address& address) {
  Variables variables;
  for (const auto& [index, stride] : address) {
    if (index.variable) variables.push_back(index.variable);
  }
  return variables;
}

Size operator*(Size a, const Size& b) {
  a.factor *= b.factor;
  a.domain.insert(a.domain.end(), b.domain.begin(), b.domain.end());
  std::ranges::sort(a.domain);
  return a;
}

TermId Terms::Add(Term term) {
  CheckTermCount(terms_.size());
  NoteAddress(term);
  for (TermId id : term.operands) {
    const Term& operand = terms_[id];
    term.per_member |= operand.per_member;
    for (auto set : {&Term::free, &Term::scalar, &Term::fast, &Term::slow}) {
      (term.*set).Add(operand.*set);
    }
  }
  term.cost = term.kind == TermKind::kMap ? ops::OpCost(term.op) : 0;
  for (auto id = term.operands.begin(); id != term.operands.end(); ++id) {
    const bool repeated = std::find(term.operands.begin(), id, *id) != id;
    if (!repeated && terms_[*id].free == term.free) term.cost += terms_[*id].cost;
  }
  // Its condition mostly shares the work of its value.
  if (term.kind == TermKind::kCheck)
    term.cost = std::min(term.cost, terms_[term.operands[0]].cost + 2);
  if (term.kind == TermKind::kGather) {
    const Term& offset = terms_[term.operands[0]];
    term.cost =
        kGatherCost + (offset.free == term.free ? std::max(offset.cost - kIndexCost, 0) : 0);
  }
  if (term.kind == TermKind::kFlattened) {
    for (auto set : {&Term::free, &Term::scalar, &Term::fast, &Term::slow}) {
      for (VariableId variable : VariablesIn(term.address)) (term.*set).Remove(variable);
    }
    term.free.Add(term.variable);
  }
  if (term.kind == TermKind::kReduce) {
    for (auto set : {&Term::free, &Term::scalar, &Term::fast, &Term::slow}) {
      (term.*set).Remove(term.variable);
    }
    if (term.order == Order::kLanes) term.scalar.Add(term.free);
    if (term.column) {
      // However its operands lie, its lanes run along the columns, and no other loop's can.
      term.scalar = term.free;
      term.scalar.Remove(term.column);
      term.slow = term.scalar;
      term.fast = VariableSet({term.column});
    }
    term.per_member |= !ExtentOf(term.variable).IsFixed();
    term.cost = kGreatestCost;
  }
  term.cost = std::min(term.cost, kGreatestCost);
  return term_ids_.Intern(terms_, std::move(term));
}

TermId Terms::Constant(Literal value) {
  return Add({.kind = TermKind::kConstant, .dtype = value.dtype, .literal = value});
}

std::optional<int64_t> Terms::IntegerOf(TermId id) const {
  const Term& term = terms_[id];
  if (term.kind != TermKind::kConstant || IsFloat(term.dtype)) return std::nullopt;
  return term.literal.AsInteger();
}

TermId Terms::Position(const Address& address) {
  int64_t known = 0;
  for (const auto& [index, stride] : address) {
    if (index.variable || !stride.IsFixed()) {
      return Add({.kind = TermKind::kPosition, .dtype = DType::kInt64, .address = address});
    }
    known += index.constant * stride.factor;
  }
  return Integer(known);
}

TermId Terms::Map(Op op, DType dtype, absl::Span<const TermId> operands) {
  const std::optional<int64_t> a = IntegerOf(operands.front());
  const std::optional<int64_t> b = IntegerOf(operands.back());
  if (op == Op::kSelect && a) return operands[*a ? 1 : 2];
  if (op != Op::kSelect && a && b && !IsFloat(dtype)) {
    absl::InlinedVector<Literal, 2> literals;
    for (TermId operand : operands) literals.push_back(terms_[operand].literal);
    return Constant(ops::Evaluate(op, dtype, literals));
  }
  // Shifts of an index that come to the same place, as in the reverse of `diff`, are one term.
  if (dtype == DType::kInt64 && b && op == Op::kSubtract) {
    return Map(Op::kAdd, dtype, {operands[0], Map(Op::kNegate, dtype, {operands[1]})});
  }
  if (dtype == DType::kInt64 && b && op == Op::kAdd) {
    const Term sum = terms_[operands[0]];
    if (sum.kind == TermKind::kMap && sum.op == op && IntegerOf(sum.operands[1])) {
      return Map(op, dtype, {sum.operands[0], Map(op, dtype, {sum.operands[1], operands[1]})});
    }
  }
  if (op == Op::kAdd || op == Op::kMultiply || (op == Op::kAnd && dtype == DType::kBool)) {
    const int64_t identity = op == Op::kAdd ? 0 : 1;
    if (a == identity || b == identity) return operands[a == identity ? 1 : 0];
    if (op == Op::kAnd && operands[0] == operands[1]) return operands[0];
  }
  return Add({.kind = TermKind::kMap,
              .dtype = dtype,
              .operands = {operands.begin(), operands.end()},
              .op = op});
}

TermId Terms::Cast(TermId operand, DType dtype) {
  const Term& term = terms_[operand];
  const bool undoes_widening = term.kind == TermKind::kMap && term.op == Op::kCast &&
                               term.dtype == DType::kFloat32 && dtype == DType::kBFloat16 &&
                               terms_[term.operands[0]].dtype == dtype;
  if (undoes_widening) return term.operands[0];
  return term.dtype == dtype ? operand : Map(Op::kCast, dtype, {operand});
}

VariableId Terms::NewVariable(const Size& extent, const VariableSet& taken, bool vast) {
  for (int copy = 0;; ++copy) {
    const VariableId id = variable_ids_.Intern(variables_, {extent, copy, vast});
    if (!taken.Has(id)) return id;
  }
}

TermId Terms::WithOperands(TermId id, absl::FunctionRef<TermId(TermId)> change) {
  auto operands = terms_[id].operands;
  for (TermId& operand : operands) operand = change(operand);
  if (operands == terms_[id].operands) return id;
  Term term = terms_[id];
  term.operands = std::move(operands);
  term.free = term.scalar = term.fast = term.slow = {};
  return Add(std::move(term));
}

void Terms::Walk(absl::Span<const TermId> roots, absl::FunctionRef<bool(TermId)> visit) const {
  absl::flat_hash_set<TermId> seen;
  std::vector<TermId> pending(roots.rbegin(), roots.rend());
  while (!pending.empty()) {
    const TermId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || !visit(id)) continue;
    pending.insert(pending.end(), terms_[id].operands.rbegin(), terms_[id].operands.rend());
  }
}

bool Terms::Contains(TermId whole, TermId part) const {
  bool found = false;
  Walk({whole}, [&](TermId id) { return !(found |= id == part) && id > part; });
  return found;
}

void CheckTermCount(int64_t count) {
  if (count <= ops::kMaxTerms) return;
  ops::Refuse(
      "the program is too large to compile: its plan takes more than {} operations on single "
      "elements; divide it into several",
      ops::kMaxTerms);
}

std::string ToString(const Size& size) {
  std::vector<std::string> factors;
  if (size.factor != 1 || size.IsFixed()) factors.push_back(std::to_string(size.factor));
  for (ops::SymbolId symbol : size.domain) factors.push_back(ToString(ops::Dim::Of(symbol)));
  return fmt::format("{}", fmt::join(factors, "*"));
}

}  // namespace tensorwise::jit
