#include "tensorwise/jit/function_state.h"

#include <algorithm>
#include <utility>

namespace tensorwise {

std::vector<Argument> jit::ArgumentsOf(const std::vector<Snapshot>& snapshots) {
  std::vector<Argument> arguments;
  for (const Snapshot& snapshot : snapshots) {
    std::visit([&](const auto& value) { arguments.emplace_back(snapshot.name, value); },
               snapshot.value);
  }
  return arguments;
}

Function::State::State(std::shared_ptr<const ops::Program> program, const CompileOptions& options,
                       std::vector<jit::Snapshot> snapshots)
    : program(std::move(program)),
      options(options),
      snapshots(std::move(snapshots)),
      bound(jit::ArgumentsOf(this->snapshots)),
      signature(*this->program, bound, options.device) {}

absl::StatusOr<Function> Function::State::Derived(ops::Derivative derivative) const {
  TW_ASSIGN_OR_RETURN(ops::Program derived, ops::Derive(*program, std::move(derivative)));
  return Function(std::make_shared<State>(std::make_shared<ops::Program>(std::move(derived)),
                                          options, snapshots));
}

// Here and below, threads that race may each compile, but only one result is kept.
absl::StatusOr<const jit::Specialisation*> Function::State::Add(
    const jit::MatchedArguments& matched) const {
  TW_ASSIGN_OR_RETURN(std::unique_ptr<jit::Specialisation> code,
                      jit::Specialise(*program, matched.Types(), matched.device(), options,
                                      jit::Goal::kExecutable));
  const std::lock_guard lock(mutex_);
  if (const jit::Specialisation* known = Find(matched)) return known;
  entries_.push_back({std::move(code), newest_.load()});
  newest_.store(&entries_.back(), std::memory_order_release);
  return entries_.back().code.get();
}

absl::StatusOr<const jit::StreamCode*> Function::State::PrepareCut(jit::Cut cut,
                                                                   std::vector<ops::Input> types,
                                                                   Device device) const {
  auto find = [&]() -> const jit::StreamCode* {
    for (const jit::StreamCode& each : cuts_) {
      if (each.cut == cut && each.code->device == device && each.code->graph.inputs == types) {
        return &each;
      }
    }
    return nullptr;
  };
  std::unique_lock lock(mutex_);
  if (const jit::StreamCode* known = find()) return known;
  lock.unlock();

  jit::StreamCode made{cut};
  const bool derived = !program->derivatives.empty();
  const auto totals = derived
                          ? std::ranges::find(types, ops::kFirstMemberInput, &ops::Input::name) + 1
                          : types.end();
  auto edit = [&](ops::Graph& graph) {
    if (derived) ops::AssumeTotals(graph, std::vector(totals, types.end()));
    for (const ops::Output& output : graph.outputs) made.per_member.push_back(output.per_member);
    if (cut == jit::Cut::kShared) return ops::CutToShared(graph);
    made.step = ops::CutToBatch(graph);
  };
  TW_ASSIGN_OR_RETURN(made.code, jit::Specialise(*program, {types.begin(), totals}, device, options,
                                                 jit::Goal::kExecutable, edit));
  lock.lock();
  if (const jit::StreamCode* known = find()) return known;
  return &cuts_.emplace_back(std::move(made));
}

}  // namespace tensorwise
