#include "tensorwise/jit/specialisation.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "tensorwise/jit/plan/passes.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/memory.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/deep_stack.h"

namespace tensorwise::jit {
namespace {

void FindUses(Pass& pass) {
  std::vector<Use>& uses = pass.uses;
  auto read = [&](ArrayId id) {
    if (!id || pass.plan.arrays[id].kind != ArrayKind::kInput) return;
    uses[pass.plan.arrays[id].index] = Use::kValues;
  };
  for (const Launch& launch : pass.plan.launches) {
    for (const Buffer& buffer : launch.buffers) read(buffer.array);
  }
  for (const Phase& phase : pass.plan.phases) {
    for (const RoutineStep& step : phase.routines) {
      read(step.first);
      read(step.second);
      read(step.scales);
    }
    for (const Binding& binding : phase.bindings) {
      const int input = binding.axis.input;
      if (input >= 0) uses[input] = std::max(uses[input], Use::kLengths);
    }
  }
}

// Once members have been combined, fewer of them would not fail in the same way.
bool MayHideFaults(const ops::Graph& graph) {
  auto feeds_back = [](const ops::Node& node) { return node.per_member && node.after_batch; };
  auto is_computed = [](const ops::Symbol& symbol) { return bool{symbol.node}; };
  // Nor can the cotangents of the kept members be cut short with the arguments.
  if (!graph.keeps.empty() && !graph.cotangents.empty()) return false;
  return std::ranges::none_of(graph.nodes, feeds_back) &&
         (!graph.messages.empty() || !graph.keeps.empty() ||
          std::ranges::any_of(graph.symbols, is_computed));
}

}  // namespace

absl::Status CheckRoomToCompile() {
  constexpr size_t kRoom = size_t{128} << 20;
  auto has_room = [] {
    void* room = mmap(nullptr, kRoom, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return room != MAP_FAILED && munmap(room, kRoom) == 0;
  };
  if (has_room()) return absl::OkStatus();
  ReleasePooledMemory();
  if (has_room()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("out of memory: compiling needs {} MiB to spare", kRoom >> 20));
}

absl::Status WhileCompiling(const ops::Program& program, const ops::Graph& graph,
                            absl::FunctionRef<absl::Status()> work) try {
  int depth = 0;
  for (const ops::Node& node : graph.nodes) depth = std::max(depth, node.depth);
  // The compilers have locks of their own.
  const NoFork no_fork;
  return ops::OnDeepStack(depth, work);
} catch (const ops::ProgramError& error) {
  return error.ToStatus(program.source);
}

absl::StatusOr<std::unique_ptr<Specialisation>> Specialise(
    const ops::Program& program, const std::vector<ops::Input>& inputs, Device device,
    const CompileOptions& options, Goal goal, const std::function<void(ops::Graph&)>& edit) {
  TW_RETURN_IF_ERROR(CheckRoomToCompile());
  // The op table is parsed under a lock.
  const NoFork no_fork;
  const Backend& backend = BackendOf(device);
  auto made = std::make_unique<Specialisation>();
  made->device = device;
  TW_ASSIGN_OR_RETURN(made->graph, ops::BuildGraph(program, inputs));
  Tuning tuning = backend.tuning();
  tuning.bfloat16 =
      options.products == Products::kBFloat16Always ||
      (options.products == Products::kBFloat16 && backend.MultipliesBFloat16(options));
  TW_RETURN_IF_ERROR(WhileCompiling(program, made->graph, [&]() -> absl::Status {
    if (edit) edit(made->graph);
    for (ops::Graph& graph : SplitIntoPasses(made->graph)) {
      Plan plan = MakePlan(graph, tuning);
      Pass& pass = made->passes.emplace_back(
          Pass{device, options.disk_cache, std::move(graph), std::move(plan)});
      pass.uses.resize(made->graph.inputs.size() + 1);
      FindUses(pass);
    }
    for (Pass& pass : made->passes) {
      if (&pass != &made->passes.back())
        pass.formula = FindLengthFormula(pass.graph, pass.graph.outputs[0].node);
      if (goal != Goal::kExecutable) continue;
      TW_ASSIGN_OR_RETURN(pass.executable, backend.Compile(pass.plan, options));
    }
    return absl::OkStatus();
  }));
  made->may_hide_faults = MayHideFaults(made->graph);
  return made;
}

}  // namespace tensorwise::jit
