#include "tensorwise/jit/plan/nest.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tensorwise/jit/plan/scope.h"

namespace tensorwise::jit {
namespace {

// A value of this cost is kept out of a loop that it does not depend on.
constexpr int kWorthTabulating = 8;
// The least rows in a chunk, and the rows in one whose rows have a ragged length.
constexpr int64_t kLeastChunkRows = 16;
constexpr int64_t kRaggedChunkRows = 128;
// A loop around sequential reductions takes this many lanes or twice as many, to hide their latency
// (pool/short).
constexpr int kWideLanes = 4 * kLanes;

// What a term asks of the loop that computes it.
struct Needs {
  // As LoopKey::wait.
  int wait = 0;
  // Of the loops inside it.
  Size widest;

  void Add(const Needs& other) {
    wait = std::max(wait, other.wait);
    if (widest.IsFixed() && !other.widest.IsFixedAtMost(widest.factor)) widest = other.widest;
  }
};

// The `c` of a reduction that is `min(uint64(where(c, position, -1)))`, or none.
TermId SoughtBy(const Terms& terms, const Term& reduce) {
  const Term& cast = terms[reduce.operands[0]];
  if (reduce.op != Op::kMinimum || reduce.order != Order::kLanes || cast.kind != TermKind::kMap ||
      cast.op != Op::kCast || cast.dtype != DType::kUInt64) {
    return {};
  }
  const Term& choice = terms[cast.operands[0]];
  if (choice.kind != TermKind::kMap || choice.op != Op::kSelect) return {};
  const Term& position = terms[choice.operands[1]];
  const Term& otherwise = terms[choice.operands[2]];
  const bool finds = position.kind == TermKind::kPosition &&
                     position.address == Address{{Index{reduce.variable}, Size()}} &&
                     otherwise.kind == TermKind::kConstant &&
                     otherwise.literal == Literal::Integer(DType::kInt64, -1);
  return finds ? choice.operands[0] : TermId();
}

// The `c` of a reduction that is `sum(int64(c))` for a bool, or none. A chunk's count fits int32.
TermId CountedBy(const Terms& terms, const Term& reduce) {
  const Term& cast = terms[reduce.operands[0]];
  const bool counts = reduce.op == Op::kAdd && cast.kind == TermKind::kMap &&
                      cast.op == Op::kCast && cast.dtype == DType::kInt64 &&
                      terms[cast.operands[0]].dtype == DType::kBool;
  return counts ? cast.operands[0] : TermId();
}

// Plans what happens in a scope, and in the loops inside it.
class ScopePlanner : Scope {
 public:
  ScopePlanner(Nesting& nesting, const Variables& nest, int lanes) : Scope(nesting, nest, lanes) {}

  Body PlanBody(std::vector<Job> jobs) {
    Collect(std::move(jobs));
    Body body;
    for (size_t i = 0; i < loops_.size(); ++i) {
      StoreSharedValues(i);
      body.loops.push_back(PlanLoop(loops_[i]));
    }
    for (const Job& job : direct_) body.actions.push_back(job.action);
    return body;
  }

  void PlanStages(std::vector<Job> jobs) {
    Collect(std::move(jobs));
    for (size_t i = 0; i < loops_.size(); ++i) {
      StoreMemberValues(i);
      StoreSharedValues(i);
      const LoopKey& key = loops_[i].key;
      Stage stage{.extent = terms_.ExtentOf(key.chunked), .chunk_length = key.chunk_length};
      for (const Job& job : loops_[i].jobs) {
        if (job.action.kind == ActionKind::kReduce || terms_[job.action.value].chunked) {
          stage.combined.push_back(job.action.buffer);
        }
      }
      stage.body.loops.push_back(PlanLoop(loops_[i]));
      launch_.stages.push_back(std::move(stage));
    }
    if (direct_.empty()) return;
    Body& last = launch_.stages.emplace_back().body;
    for (const Job& job : direct_) last.actions.push_back(job.action);
  }

 private:
  void Collect(std::vector<Job> jobs) {
    for (Job& job : jobs) AddJob(std::move(job));
    std::ranges::stable_sort(loops_, {}, [](const FusedJobs& loop) { return loop.key.wait; });
  }

  // Files a job under its loop, after giving jobs of their own to the values that it waits for.
  void AddJob(Job job) {
    Replacements& extracted = extracted_[job.variables];
    Variables context = job.variables;
    Action& action = job.action;
    action.value = IsColumnLoop(job) ? ExtractFromProduct(action.value)
                                     : Extract(action.value, context, extracted);
    if (action.slot) action.slot = Extract(action.slot, context, extracted);
    if (job.variables.empty()) return direct_.push_back(std::move(job));

    const LoopKey key = KeyFor(job);
    if (action.result) ready_after_[action.result] = key.wait + 1;
    if (action.buffer) {
      filled_after_[action.buffer] = std::max(filled_after_[action.buffer], key.wait + 1);
    }
    auto loop = std::ranges::find(loops_, key, &FusedJobs::key);
    if (loop == loops_.end()) loop = loops_.insert(loop, {key, {}});
    loop->jobs.push_back(std::move(job));
  }

  // Whether all that a job does is to store a row of a product for tiles.
  bool IsColumnLoop(const Job& job) const {
    return lanes_ == 1 && job.action.kind == ActionKind::kStore &&
           job.variables == Variables{terms_[job.action.value].column};
  }

  // Tiles read each element of `a` many times, and so from memory.
  TermId ExtractFromProduct(TermId id) {
    const Term product = terms_[id];
    const Op op = terms_[product.operands[0]].op;
    const auto operands = terms_[product.operands[0]].operands;
    Replacements extracted;
    Variables context = {product.column, product.variable};
    TermId a = operands[0];
    if (tuning_.bfloat16 && product.dtype == DType::kFloat32) {
      a = terms_.Cast(Tabulate(terms_.Cast(a, DType::kBFloat16), {product.variable}),
                      product.dtype);
    } else if (terms_[a].kind != TermKind::kLoad) {
      a = Tabulate(a, {product.variable});
    }
    // With no reduction it is left whole, since a table here would be the row's own.
    bool reduces = false;
    terms_.Walk({operands[1]},
                [&](TermId part) { return !(reduces |= terms_[part].kind == TermKind::kReduce); });
    const TermId b = reduces ? Extract(operands[1], context, extracted) : operands[1];
    return terms_.WithOperands(id, [&](TermId) { return terms_.Map(op, product.dtype, {a, b}); });
  }

  // `id` with everything that must be ready before the loop over `context[0]` replaced by a
  // reference to it. `context` lists the loops between this scope and the term.
  TermId Extract(TermId id, Variables& context, Replacements& extracted) {
    if (const auto found = extracted.find(id); found != extracted.end()) return found->second;
    CountVisit();
    const Term& term = terms_[id];
    const bool is_reduce = term.kind == TermKind::kReduce;
    Variables unbound;
    for (VariableId variable : context) {
      if (term.free.Has(variable) && !std::ranges::count(unbound, variable)) {
        unbound.push_back(variable);
      }
    }
    const bool repeated = !unbound.empty() && unbound[0] != context[0];
    // Of tiles, or of their left operand.
    const bool is_row = term.kind == TermKind::kFlattened
                            ? unbound == Variables{term.variable}
                            : lanes_ == 1 && unbound == Variables{term.column};
    TermId result;
    if (is_reduce && unbound.empty()) {
      result = ReduceHere(id);
    } else if (is_row || (repeated && (is_reduce || (unbound.size() == 1 &&
                                                     term.CostsAtLeast(kWorthTabulating) &&
                                                     !terms_.IsVast(unbound[0]))))) {
      result = Tabulate(id, unbound);
    } else {
      const size_t outside = context.size();
      if (is_reduce) context.push_back(term.variable);
      if (term.kind == TermKind::kFlattened) {
        for (VariableId variable : VariablesIn(term.address)) context.push_back(variable);
      }
      result =
          terms_.WithOperands(id, [&](TermId part) { return Extract(part, context, extracted); });
      context.resize(outside);
    }
    return extracted[id] = result;
  }

  TermId ReduceHere(TermId id) {
    if (const auto found = made_.find(id); found != made_.end()) return found->second;
    const Term term = terms_[id];
    Action action{ActionKind::kReduce, term.operands[0], term.op};
    action.span = term.span;
    if (AtMember()) {
      if (const TermId condition = SoughtBy(terms_, term)) {
        action.value = condition;
        action.finds = true;
      } else if (const TermId counted = CountedBy(terms_, term)) {
        action.value = terms_.Cast(counted, DType::kInt32);
      }
      action.buffer = NewBuffer(term.dtype, Size(), term.op);
      action.result = Load(action);
    } else {
      action.result = terms_.Add({.kind = TermKind::kReduced,
                                  .dtype = term.dtype,
                                  .index = nesting_.reductions++,
                                  .free = term.free,
                                  .per_member = term.per_member});
    }
    origins_[action.result] = id;
    AddJob({{term.variable}, action});
    return made_[id] = action.result;
  }

  TermId Tabulate(TermId id, const Variables& variables) {
    if (const auto found = made_.find(id); found != made_.end()) return found->second;
    const Term term = terms_[id];
    const bool flattens =
        term.kind == TermKind::kFlattened && variables == Variables{term.variable};
    const Variables loops = flattens ? VariablesIn(term.address) : variables;
    Action store = StoreInScratch(flattens ? term.operands[0] : id, loops);
    AddJob({loops, store});
    if (flattens) store.address = {{Index{term.variable}, Size()}};
    return made_[id] = Load(store);
  }

  // Whether a sequential reduction may take the lanes that no loop round it has: any order gives
  // its result, and its elements are neighbours.
  bool TakesIdleLanes(const Term& reduce) const {
    const Term& body = terms_[reduce.operands[0]];
    const bool picks = reduce.op == Op::kMinimum || reduce.op == Op::kMaximum;
    return picks && lanes_ == 1 && !AtMember() && !reduce.chunked && body.scalar.empty() &&
           !body.slow.Has(reduce.variable) &&
           !terms_.ExtentOf(reduce.variable).IsFixedAtMost(kMostUnrolled);
  }

  // The jobs that a term reads from have all been filed by the time that this is first asked.
  Needs NeedsOf(TermId id) {
    if (const auto found = needs_.find(id); found != needs_.end()) return found->second;
    const Term& term = terms_[id];
    Needs needs;
    if (const auto found = ready_after_.find(id); found != ready_after_.end())
      needs.Add({found->second});
    if (const auto found = filled_after_.find(term.buffer); found != filled_after_.end())
      needs.Add({found->second});
    if (term.kind == TermKind::kReduce && !term.chunked)
      needs.Add({.widest = terms_.ExtentOf(term.variable)});
    for (TermId operand : term.operands) needs.Add(NeedsOf(operand));
    return needs_[id] = needs;
  }

  LoopKey KeyFor(const Job& job) {
    const Action& action = job.action;
    const Term& value = terms_[action.value];
    LoopKey key{.variable = job.variables[0]};
    // The reduction that this job is the loop of, if any.
    const auto origin = origins_.find(action.result);
    const Term* reduce = origin == origins_.end() ? nullptr : &terms_[origin->second];
    const bool scalar = std::ranges::any_of(
        action.Operands(), [&](TermId id) { return terms_[id].scalar.Has(key.variable); });
    key.vector = reduce ? reduce->order == Order::kLanes || TakesIdleLanes(*reduce)
                        : lanes_ == 1 && job.variables.size() == 1 && !scalar;
    if (IsColumnLoop(job)) key.product = {action.buffer, action.address};
    if (AtMember()) key.chunked = value.chunked ? value.variable : key.variable;
    if (reduce && reduce->chunked) key.chunked = key.variable;

    Needs needs;
    for (TermId id : action.Operands()) needs.Add(NeedsOf(id));
    key.wait = needs.wait;
    if (AtMember()) {
      Size widest = needs.widest;
      for (VariableId variable : job.variables) {
        if (variable != key.chunked) widest = widest * terms_.ExtentOf(variable);
      }
      key.chunk_length = widest.IsFixed()
                             ? std::max(kLeastChunkRows, tuning_.chunk_elements /
                                                             std::max<int64_t>(widest.factor, 1))
                             : kRaggedChunkRows;
    }
    return key;
  }

  Loop PlanLoop(const FusedJobs& fused) {
    const LoopKey& key = fused.key;
    Loop loop{key.variable, key.vector ? kLanes : 1, key.chunked == key.variable};
    if (key.product.first) {
      loop.tiling = Tiling::kColumns;
      loop.repeats = terms_[fused.jobs[0].action.value].repeats;
      loop.pairs = tuning_.bfloat16 && launch_.buffers[key.product.first].dtype == DType::kFloat32;
    }
    std::vector<Job> jobs = fused.jobs;
    bool reduces = false;
    bool has_loops = false;
    for (Job& job : jobs) {
      job.variables.erase(job.variables.begin());
      reduces |= job.action.kind == ActionKind::kReduce;
      has_loops |= terms_[job.action.value].kind == TermKind::kReduce;
    }
    const Size& extent = terms_.ExtentOf(key.variable);
    if (key.vector && has_loops && !reduces && extent.IsFixed() && extent.factor >= kWideLanes) {
      loop.lanes = extent.factor % (int64_t{2} * kWideLanes) == 0 ? 2 * kWideLanes : kWideLanes;
    }
    Variables nest = nest_;
    nest.push_back(key.variable);
    loop.body =
        ScopePlanner(nesting_, nest, std::max(lanes_, loop.lanes)).PlanBody(std::move(jobs));
    return loop;
  }

  // What Extract has made of each term, for the jobs of each list of loops.
  std::map<Variables, Replacements> extracted_;
  absl::flat_hash_map<TermId, Needs> needs_;
  // From a reduction or a tabulated value to the term that refers to it, and back for reductions.
  Replacements made_;
  Replacements origins_;
  absl::flat_hash_map<TermId, int> ready_after_;
  absl::flat_hash_map<BufferId, int> filled_after_;
};

}  // namespace

void BuildNests(std::vector<Job> jobs, Tuning tuning, Launch& launch) {
  Nesting nesting{tuning, launch};
  ScopePlanner(nesting, {}, 1).PlanStages(std::move(jobs));
}

}  // namespace tensorwise::jit
