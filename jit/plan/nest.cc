#include "tensorwise/jit/plan/nest.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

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

using Replacements = absl::flat_hash_map<TermId, TermId>;

// What jobs must agree on to share a loop.
struct LoopKey {
  // How many loops must run, one after another, before this one.
  int wait = 0;
  VariableId variable;
  bool vector = false;
  // Only for sweeps.
  VariableId chunked;
  int64_t chunk_length = 0;
  // A product for tiles has its loop to itself.
  std::pair<BufferId, Address> product;

  friend bool operator==(const LoopKey&, const LoopKey&) = default;
};

struct FusedJobs {
  LoopKey key;
  std::vector<Job> jobs;
};

std::vector<TermId> ValuesOf(const std::vector<Job>& jobs) {
  std::vector<TermId> values;
  for (const Job& job : jobs) {
    for (TermId operand : job.action.Operands()) values.push_back(operand);
  }
  return values;
}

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

// Plans what happens inside the loops of `nest`, which is empty at the level of the member.
class ScopePlanner {
 public:
  ScopePlanner(Tuning tuning, Launch& launch, int& reductions, const Variables& nest, int lanes)
      : tuning_(tuning),
        launch_(launch),
        terms_(launch.terms),
        reductions_(reductions),
        nest_(nest),
        bound_(nest),
        lanes_(lanes) {}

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
  bool AtMember() const { return nest_.empty(); }

  void Collect(std::vector<Job> jobs) {
    for (Job& job : jobs) AddJob(std::move(job));
    std::ranges::stable_sort(loops_, {}, [](const FusedJobs& loop) { return loop.key.wait; });
  }

  // Files a job under its loop, after giving jobs of their own to the values that it waits for.
  void AddJob(Job job) {
    Replacements extracted;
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
                                  .index = reductions_++,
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

  BufferId NewBuffer(DType dtype, const Size& size, Op combine = Op::kAdd) {
    return launch_.buffers.Add({.storage = AtMember() ? Storage::kBlock : Storage::kLoop,
                                .dtype = dtype,
                                .size = size,
                                .per_member = AtMember(),
                                .combine = combine,
                                .lanes = lanes_});
  }

  Action StoreInScratch(TermId id, const Variables& variables) {
    Action store{.kind = ActionKind::kStore, .value = id, .span = terms_[id].span};
    Size size;
    for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
      store.address.insert(store.address.begin(), {Index{*variable}, size});
      size = size * terms_.ExtentOf(*variable);
    }
    store.buffer = NewBuffer(terms_[id].dtype, size);
    return store;
  }

  // What `action` left in its buffer.
  TermId Load(const Action& action) {
    return terms_.Add({.kind = TermKind::kLoad,
                       .dtype = launch_.buffers[action.buffer].dtype,
                       .buffer = action.buffer,
                       .address = action.address,
                       .free = bound_,
                       .per_member = true});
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

  LoopKey KeyFor(const Job& job) const {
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

    Size widest;  // Of the loops inside.
    terms_.Walk(action.Operands(), [&](TermId id) {
      const Term& term = terms_[id];
      if (const auto found = ready_after_.find(id); found != ready_after_.end()) {
        key.wait = std::max(key.wait, found->second);
      }
      if (const auto found = filled_after_.find(term.buffer); found != filled_after_.end()) {
        key.wait = std::max(key.wait, found->second);
      }
      if (term.kind == TermKind::kReduce && !term.chunked) {
        const Size& extent = terms_.ExtentOf(term.variable);
        if (widest.IsFixed() && !extent.IsFixedAtMost(widest.factor)) widest = extent;
      }
      return true;
    });
    if (AtMember()) {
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

  // Rewrites the jobs of the loops from `first` on, and the actions after them.
  void Replace(size_t first, Replacements replacements) {
    if (replacements.empty()) return;
    auto replace = [&](TermId id, auto& self) -> TermId {
      if (const auto found = replacements.find(id); found != replacements.end()) {
        return found->second;
      }
      const TermId result = terms_.WithOperands(id, [&](TermId part) { return self(part, self); });
      return replacements[id] = result;
    };
    for (size_t i = first; i <= loops_.size(); ++i) {
      for (Job& job : i < loops_.size() ? loops_[i].jobs : direct_) {
        job.action.value = replace(job.action.value, replace);
        if (job.action.slot) job.action.slot = replace(job.action.slot, replace);
      }
    }
  }

  // Moves the scalars that sweep `index` needs into a stage before it, which computes them for many
  // members at once.
  void StoreMemberValues(size_t index) {
    Stage stage;
    Replacements replacements;
    terms_.Walk(ValuesOf(loops_[index].jobs), [&](TermId id) {
      const Term& term = terms_[id];
      if (!term.free.empty()) return true;
      if (term.per_member && term.kind != TermKind::kLoad) {
        Action& store = stage.body.actions.emplace_back(StoreInScratch(id, {}));
        store.span = loops_[index].jobs[0].action.span;
        replacements[id] = Load(store);
      }
      return false;
    });
    if (!replacements.empty()) launch_.stages.push_back(std::move(stage));
    Replace(index, std::move(replacements));
  }

  // Makes loop `index` store the costly values that later loops over its variable need too.
  void StoreSharedValues(size_t index) {
    const LoopKey key = loops_[index].key;
    if ((AtMember() && key.chunked != key.variable) || terms_.IsVast(key.variable) ||
        key.product.first)
      return;
    VariableSet here = bound_;
    here.Add(key.variable);
    absl::flat_hash_set<TermId> computed;
    terms_.Walk(ValuesOf(loops_[index].jobs), [&](TermId id) {
      if (terms_[id].free == here && terms_[id].CostsAtLeast(tuning_.worth_storing))
        computed.insert(id);
      return true;
    });
    Replacements replacements;
    for (size_t later = index + 1; later < loops_.size() && !computed.empty(); ++later) {
      if (loops_[later].key.variable != key.variable) continue;
      terms_.Walk(ValuesOf(loops_[later].jobs), [&](TermId id) {
        if (!computed.contains(id)) return true;
        if (replacements.contains(id)) return false;
        const Action store = StoreForLater(id, index);
        loops_[index].jobs.push_back({{key.variable}, store});
        replacements[id] = Load(store);
        return false;
      });
    }
    Replace(index + 1, std::move(replacements));
  }

  // Where loop `index` puts `id`. If the last loop to need it writes a result element by element,
  // as softmax does, the value waits in that result and takes no memory of its own.
  Action StoreForLater(TermId id, size_t index) {
    const VariableId variable = loops_[index].key.variable;
    size_t last = loops_.size() - 1;
    while (!Needs(loops_[last], id)) --last;
    for (const Job& job : loops_[last].jobs) {
      Action store = job.action;
      if (store.kind != ActionKind::kStore || job.variables != Variables{variable}) continue;
      const Buffer& buffer = launch_.buffers[store.buffer];
      if (buffer.storage == Storage::kArray && buffer.dtype == terms_[id].dtype &&
          store.address.back() == std::pair(Index{variable}, Size()) &&
          lent_.emplace(store.buffer, store.address).second) {
        if (AtMember() && buffer.size == terms_.ExtentOf(variable)) {
          const Action scratch = StoreInScratch(id, {variable});
          launch_.buffers[scratch.buffer].home = store.buffer;
          return scratch;
        }
        store.value = id;
        store.span = {};
        return store;
      }
    }
    return StoreInScratch(id, {variable});
  }

  bool Needs(const FusedJobs& loop, TermId wanted) const {
    bool found = false;
    terms_.Walk(ValuesOf(loop.jobs), [&](TermId id) { return !(found |= id == wanted); });
    return found;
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
    loop.body = ScopePlanner(tuning_, launch_, reductions_, nest, std::max(lanes_, loop.lanes))
                    .PlanBody(std::move(jobs));
    return loop;
  }

  const Tuning tuning_;
  Launch& launch_;
  Terms& terms_;
  int& reductions_;
  const Variables nest_;
  const VariableSet bound_;
  // Of the vector loop around this scope, if there is one.
  const int lanes_;

  std::vector<FusedJobs> loops_;
  // Jobs that need no further loop.
  std::vector<Job> direct_;
  // From a reduction or a tabulated value to the term that refers to it, and back for reductions.
  Replacements made_;
  Replacements origins_;
  absl::flat_hash_map<TermId, int> ready_after_;
  absl::flat_hash_map<BufferId, int> filled_after_;
  // Parts of results that hold a value for the time being.
  absl::flat_hash_set<std::pair<BufferId, Address>> lent_;
};

}  // namespace

void BuildNests(std::vector<Job> jobs, Tuning tuning, Launch& launch) {
  int reductions = 0;
  ScopePlanner(tuning, launch, reductions, {}, 1).PlanStages(std::move(jobs));
}

}  // namespace tensorwise::jit
