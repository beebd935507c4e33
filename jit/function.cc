#include "tensorwise/jit/function.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <optional>
#include <utility>

#include "tensorwise/jit/describe.h"
#include "tensorwise/jit/function_state.h"
#include "tensorwise/jit/run.h"

namespace tensorwise {
namespace {

using jit::Snapshot;
using jit::Specialisation;

absl::Status RunWhole(const Specialisation& code, const jit::MatchedArguments& matched,
                      const jit::Results& results, jit::Profiler* profiler = nullptr) {
  jit::Batch batch{matched.inputs(), matched.members(), matched.groups()};
  return jit::RunPasses(code, batch, results, profiler);
}

}  // namespace

Function::Function(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<std::string>& Function::parameters() const {
  return state_->signature.parameters;
}

const std::vector<std::string>& Function::optional_parameters() const {
  return state_->signature.optional_parameters;
}

const std::string& Function::source() const { return state_->program->source; }

const CompileOptions& Function::options() const { return state_->options; }

Arguments Function::bound_arguments() const { return state_->bound; }

std::vector<Derivative> Function::derivatives() const {
  std::vector<Derivative> all;
  for (const auto& [arguments, cotangents, with_value] : state_->program->derivatives) {
    all.push_back({arguments, cotangents, with_value});
  }
  return all;
}

absl::StatusOr<Value> Function::operator()(Arguments arguments) const try {
  jit::MatchedArguments matched(state_->signature);
  TW_ASSIGN_OR_RETURN(const Specialisation* code, state_->Prepare(arguments, matched));
  if (const size_t results = code->graph.outputs.size(); results != 1) {
    return Invalid("the program has {} results; call Run to get them all", results);
  }
  std::optional<Value> result;
  TW_RETURN_IF_ERROR(RunWhole(*code, matched, {.made = {&result, 1}}));
  return *std::move(result);
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<std::vector<Value>> Function::Run(Arguments arguments) const try {
  jit::MatchedArguments matched(state_->signature);
  TW_ASSIGN_OR_RETURN(const Specialisation* code, state_->Prepare(arguments, matched));
  std::vector<std::optional<Value>> made(code->graph.outputs.size());
  TW_RETURN_IF_ERROR(RunWhole(*code, matched, {.made = absl::MakeSpan(made)}));
  std::vector<Value> results;
  results.reserve(made.size());
  for (std::optional<Value>& result : made) results.push_back(*std::move(result));
  return results;
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

// With everything but its rare paths inlined, a small call takes a fifth less (small_call/mse).
[[gnu::flatten]] absl::Status Function::RunInto(Arguments arguments,
                                                absl::Span<const Value> results) const try {
  jit::MatchedArguments matched(state_->signature);
  TW_ASSIGN_OR_RETURN(const Specialisation* code, state_->Prepare(arguments, matched));
  if (const size_t wanted = code->graph.outputs.size(); results.size() != wanted) {
    return Invalid("the program has {} results but {} are given", wanted, results.size());
  }
  return RunWhole(*code, matched, {.given = results});
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Function> Function::Bind(Arguments arguments) const try {
  std::vector<Snapshot> snapshots = state_->snapshots;
  const std::vector<std::string>& names = state_->signature.names;
  for (const Argument& argument : arguments) {
    const std::string name(argument.name());
    if (name.empty()) return Invalid("the arguments of Bind need names");
    if (!std::ranges::count(names, name)) {
      return Invalid("the program has no parameter '{}'{}", name, ops::Suggestion(name, names));
    }
    if (std::ranges::count(snapshots, name, &Snapshot::name)) {
      return Invalid("'{}' is already bound", name);
    }
    if (argument.nested() != nullptr) {
      return Invalid("'{}' is nested, and only shared arguments can be bound", name);
    }
    if (argument.number() != nullptr) {
      snapshots.push_back({name, *argument.number()});
    } else {
      TW_ASSIGN_OR_RETURN(Tensor copy, argument.tensor()->Clone());
      // Calls may come on any stream.
      TW_RETURN_IF_ERROR(copy.device().Synchronize());
      snapshots.push_back({name, std::move(copy)});
    }
  }
  return Function(std::make_shared<State>(state_->program, state_->options, std::move(snapshots)));
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Function> Function::Grad(absl::Span<const std::string> arguments) const try {
  return state_->Derived({.arguments = {arguments.begin(), arguments.end()}});
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Function> Function::ValueAndGrad(absl::Span<const std::string> arguments) const try {
  return state_->Derived({.arguments = {arguments.begin(), arguments.end()}, .with_value = true});
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Function> Function::Vjp(absl::Span<const std::string> arguments,
                                       absl::Span<const std::string> cotangents) const try {
  if (cotangents.empty()) return Invalid("each result needs the name of its cotangent");
  return state_->Derived(
      {{arguments.begin(), arguments.end()}, {cotangents.begin(), cotangents.end()}});
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Explanation> Function::Explain(Arguments arguments) const try {
  jit::MatchedArguments matched(state_->signature);
  TW_RETURN_IF_ERROR(matched.Match(*state_->program, arguments));
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<Specialisation> code,
                      jit::Specialise(*state_->program, matched.Types(), matched.device(),
                                      state_->options, jit::Goal::kPlan));
  absl::StatusOr<Explanation> explanation;
  TW_RETURN_IF_ERROR(jit::WhileCompiling(*state_->program, code->graph, [&] {
    explanation = jit::Describe(*code, state_->options);
    return explanation.status();
  }));
  return explanation;
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<ProfileReport> Function::Profile(Arguments arguments) const try {
  // The first call compiles, and touches the memory that the timed one will reuse.
  TW_RETURN_IF_ERROR(Run(arguments).status());
  jit::MatchedArguments matched(state_->signature);
  TW_ASSIGN_OR_RETURN(const Specialisation* code, state_->Prepare(arguments, matched));
  TW_RETURN_IF_ERROR(code->device.Synchronize());
  ProfileReport report;
  const auto start = std::chrono::steady_clock::now();
  jit::Profiler profiler(state_->program->source, report.stages);
  std::vector<std::optional<Value>> results(code->graph.outputs.size());
  TW_RETURN_IF_ERROR(RunWhole(*code, matched, {.made = absl::MakeSpan(results)}, &profiler));
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

absl::StatusOr<Function> Compile(std::string_view source, const CompileOptions& options) try {
  TW_RETURN_IF_ERROR(jit::CheckRoomToCompile());
  TW_RETURN_IF_ERROR(jit::BackendOf(options.device.value_or(Device())).Check(options));
  TW_ASSIGN_OR_RETURN(ops::Program program, ops::ParseProgram(source));
  return Function(std::make_shared<Function::State>(
      std::make_shared<ops::Program>(std::move(program)), options, std::vector<Snapshot>()));
} catch (const std::bad_alloc&) {
  return jit::Exhausted();
}

}  // namespace tensorwise
