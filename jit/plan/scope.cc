#include "tensorwise/jit/plan/scope.h"

#include <algorithm>
#include <iterator>

namespace tensorwise::jit {
namespace {

// A visit to a term takes about this share of the time that making one does.
constexpr int64_t kVisitsForTerm = 32;

std::vector<TermId> ValuesOf(const std::vector<Job>& jobs) {
  std::vector<TermId> values;
  for (const Job& job : jobs) {
    for (TermId operand : job.action.Operands()) values.push_back(operand);
  }
  return values;
}

}  // namespace

void Scope::CountVisit() { CheckTermCount(++nesting_.visits / kVisitsForTerm); }

BufferId Scope::NewBuffer(DType dtype, const Size& size, Op combine) {
  return launch_.buffers.Add({.storage = AtMember() ? Storage::kBlock : Storage::kLoop,
                              .dtype = dtype,
                              .size = size,
                              .per_member = AtMember(),
                              .combine = combine,
                              .lanes = lanes_});
}

Action Scope::StoreInScratch(TermId id, const Variables& variables) {
  Action store{.kind = ActionKind::kStore, .value = id, .span = terms_[id].span};
  Size size;
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    store.address.insert(store.address.begin(), {Index{*variable}, size});
    size = size * terms_.ExtentOf(*variable);
  }
  store.buffer = NewBuffer(terms_[id].dtype, size);
  return store;
}

TermId Scope::Load(const Action& action) {
  return terms_.Add({.kind = TermKind::kLoad,
                     .dtype = launch_.buffers[action.buffer].dtype,
                     .buffer = action.buffer,
                     .address = action.address,
                     .free = bound_,
                     .per_member = true});
}

// Rewrites the jobs of the loops from `first` on, and the actions after them.
void Scope::Replace(size_t first, Replacements replacements) {
  if (replacements.empty()) return;
  auto replace = [&](TermId id, auto& self) -> TermId {
    CountVisit();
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

void Scope::StoreMemberValues(size_t index) {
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

void Scope::StoreSharedValues(size_t index) {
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
  if (computed.empty()) return;
  std::vector<TermId> wanted;
  for (const FusedJobs& later : absl::MakeSpan(loops_).subspan(index + 1)) {
    if (later.key.variable != key.variable) continue;
    std::ranges::copy(ValuesOf(later.jobs), std::back_inserter(wanted));
  }
  Replacements replacements;
  terms_.Walk(wanted, [&](TermId id) {
    CountVisit();
    if (!computed.contains(id)) return true;
    const Action store = StoreForLater(id, index);
    loops_[index].jobs.push_back({{key.variable}, store});
    replacements[id] = Load(store);
    return false;
  });
  Replace(index + 1, std::move(replacements));
}

// Where loop `index` puts `id`. If the last loop to need it writes a result element by element,
// as softmax does, the value waits in that result and takes no memory of its own.
Action Scope::StoreForLater(TermId id, size_t index) {
  const VariableId variable = loops_[index].key.variable;
  size_t last = loops_.size() - 1;
  while (!Reads(loops_[last], id)) --last;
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

bool Scope::Reads(const FusedJobs& loop, TermId wanted) {
  bool found = false;
  terms_.Walk(ValuesOf(loop.jobs), [&](TermId id) {
    CountVisit();
    return !(found |= id == wanted) && id > wanted;
  });
  return found;
}

}  // namespace tensorwise::jit
