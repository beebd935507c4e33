#include "tensorwise/jit/run.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwise/jit/keep.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

// `kept` is how many members the results have.
[[gnu::noinline]] absl::Status CheckCotangents(const ops::Graph& graph, const Batch& all,
                                               int64_t kept) {
  for (int input : graph.cotangents) {
    const int64_t members = all.inputs[input]->nested()->members();
    if (members == kept || members == all.members) continue;
    return Invalid("the cotangent {} has {} members but its result has {}",
                   graph.inputs[input].name, members, kept);
  }
  return absl::OkStatus();
}

[[gnu::noinline]] absl::Status RunDropping(const Specialisation& code, Batch& all,
                                           const Results& results, Profiler* profiler) {
  KeptMembers kept(all, code.device);
  auto run = [&](const Pass& pass, const Results& into) {
    absl::Status status = Call(pass, kept.batch(), into, profiler).Run(all.inputs);
    all.at_fault = kept.batch().at_fault;
    return status;
  };
  for (size_t i = 1; i < code.passes.size(); ++i) {
    auto test = [&]() -> absl::StatusOr<Value> {
      std::optional<Value> mask;
      TW_RETURN_IF_ERROR(run(code.passes[i - 1], {.made = {&mask, 1}}));
      return *std::move(mask);
    };
    TW_RETURN_IF_ERROR(kept.Keep(code.passes[i - 1], code.passes[i].uses, profiler, test));
  }
  TW_RETURN_IF_ERROR(CheckCotangents(code.graph, all, kept.batch().members));
  const Pass& last = code.passes.back();
  const std::vector<ops::Output>& outputs = code.graph.outputs;
  auto is_gradient = [](const ops::Output& output) { return output.gradient_of >= 0; };
  if (kept.batch().members == all.members || std::ranges::none_of(outputs, is_gradient)) {
    return run(last, results);
  }
  std::vector<std::optional<Value>> own(outputs.size());
  const auto made = results.given.empty() ? results.made : absl::MakeSpan(own);
  TW_RETURN_IF_ERROR(run(last, {made, results.given}));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_gradient(outputs[i])) continue;
    const Value* given = results.given.empty() ? nullptr : &results.given[i];
    TW_ASSIGN_OR_RETURN(made[i], kept.Spread(last, i, made[i]->nested(), given));
  }
  return absl::OkStatus();
}

absl::Status RunOnce(const Specialisation& code, Batch& batch, const Results& results,
                     Profiler* profiler) {
  if (code.passes.size() > 1) return RunDropping(code, batch, results, profiler);
  if (!code.graph.cotangents.empty()) {
    TW_RETURN_IF_ERROR(CheckCotangents(code.graph, batch, batch.members));
  }
  return Call(code.passes[0], batch, results, profiler).Run(batch.inputs);
}

// Each step stops at its own first fault. So the members before that one go on without it, in case
// one of them fails later.
[[gnu::cold, gnu::noinline]] absl::Status FirstFault(const Specialisation& code,
                                                     const Batch& failed, absl::Status status) {
  if (!code.may_hide_faults || failed.at_fault <= 0) return status;
  std::deque<NestedTensor> tensors;
  std::deque<Argument> arguments;
  std::vector<const Argument*> inputs(failed.inputs.begin(), failed.inputs.end());
  for (const Argument*& input : inputs) {
    if (input->nested() == nullptr) continue;
    TW_ASSIGN_OR_RETURN(NestedTensor range, input->nested()->Range(0, failed.at_fault));
    input = &arguments.emplace_back(tensors.emplace_back(std::move(range)));
  }
  Batch before{.inputs = inputs, .members = failed.at_fault, .first = failed.first};
  std::vector<std::optional<Value>> results(code.graph.outputs.size());
  const absl::Status earlier = RunOnce(code, before, {.made = absl::MakeSpan(results)}, nullptr);
  return before.at_fault < 0 ? status : FirstFault(code, before, earlier);
}

// Never destroyed, since calls from static destructors may need it.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const absl::Status& kExhausted = *new absl::Status(absl::ResourceExhaustedError("out of memory"));

}  // namespace

absl::Status Exhausted() { return kExhausted; }

absl::Status RunPasses(const Specialisation& code, Batch& batch, const Results& results,
                       Profiler* profiler) {
  absl::Status status = RunOnce(code, batch, results, profiler);
  if (!status.ok()) [[unlikely]] {
    return FirstFault(code, batch, std::move(status));
  }
  return status;
}

}  // namespace tensorwise::jit
