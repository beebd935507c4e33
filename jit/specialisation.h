// A program compiled for one device and one set of argument types.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/plan/plan.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/ops/graph.h"
#include "tensorwise/ops/program.h"

namespace tensorwise::jit {

// How much of an argument is read.
enum class Use : uint8_t { kNothing, kLengths, kValues };

// The temporaries that are the same in every call, once a call has made them.
struct Constants {
  Mutex mutex;
  std::map<ArrayId, Tensor> arrays;
};

// See plan/passes.h.
struct Pass {
  Device device;
  bool disk_cache;
  ops::Graph graph;
  Plan plan;
  std::unique_ptr<Executable> executable;
  // For each input. The last is for `member_index`.
  std::vector<Use> uses;
  // Of the condition on which it keeps members.
  std::optional<LengthFormula> formula;
  std::unique_ptr<Constants> constants = std::make_unique<Constants>();
};

struct Specialisation {
  Device device;
  ops::Graph graph;
  std::vector<Pass> passes;
  // Whether a member that fails at one step may come after one that would fail at a later step.
  bool may_hide_faults = false;
};

enum class Goal : uint8_t { kPlan, kExecutable };

// Takes a parsed program through every stage of the compiler, as far as `goal`. `edit` may change
// its graph on the way.
absl::StatusOr<std::unique_ptr<Specialisation>> Specialise(
    const ops::Program& program, const std::vector<ops::Input>& inputs, Device device,
    const CompileOptions& options, Goal goal, const std::function<void(ops::Graph&)>& edit = {});

// Neither LLVM nor Abseil's tables survive a failed allocation. So nothing is parsed or compiled
// unless there is room for far more than the usual program takes.
absl::Status CheckRoomToCompile();

// Runs `work`, which goes along the chains of `graph` or of what is made from it, on a stack with
// room for them. A ProgramError becomes its Status.
absl::Status WhileCompiling(const ops::Program& program, const ops::Graph& graph,
                            absl::FunctionRef<absl::Status()> work);

}  // namespace tensorwise::jit
