// What the copies of a Function share: its program, its bound arguments and its machine code.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tensorwise/jit/arguments.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/jit/specialisation.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/stream.h"

namespace tensorwise {
namespace jit {

// An argument that owns its name and its value.
struct Snapshot {
  std::string name;
  std::variant<NestedTensor, Tensor, Number> value;
};

std::vector<Argument> ArgumentsOf(const std::vector<Snapshot>& snapshots);

// A part of the program, as ops/stream.h cuts it.
enum class Cut : uint8_t { kBatch, kShared };

struct StreamCode {
  Cut cut;
  std::unique_ptr<Specialisation> code;
  // Of the whole program's results.
  std::vector<bool> per_member;
  ops::BatchStep step;
};

}  // namespace jit

class Function::State {
 public:
  State(std::shared_ptr<const ops::Program> program, const CompileOptions& options,
        std::vector<jit::Snapshot> snapshots);

  // Matches `arguments`, and finds the code for their types.
  absl::StatusOr<const jit::Specialisation*> Prepare(Arguments arguments,
                                                     jit::MatchedArguments& matched) const {
    TW_RETURN_IF_ERROR(matched.Match(*program, arguments));
    if (const jit::Specialisation* known = Find(matched)) [[likely]] {
      return known;
    }
    return Add(matched);
  }

  absl::StatusOr<const jit::StreamCode*> PrepareCut(jit::Cut cut, std::vector<ops::Input> types,
                                                    Device device) const;

  absl::StatusOr<Function> Derived(ops::Derivative derivative) const;

  const std::shared_ptr<const ops::Program> program;
  const CompileOptions options;
  const std::vector<jit::Snapshot> snapshots;
  const std::vector<Argument> bound;
  const jit::Signature signature;

 private:
  struct Entry {
    std::unique_ptr<jit::Specialisation> code;
    const Entry* older;
  };

  const jit::Specialisation* Find(const jit::MatchedArguments& matched) const {
    for (const Entry* entry = newest_.load(std::memory_order_acquire); entry != nullptr;
         entry = entry->older) {
      const jit::Specialisation& code = *entry->code;
      if (code.device == matched.device() && matched.HasTypes(code.graph.inputs)) return &code;
    }
    return nullptr;
  }

  absl::StatusOr<const jit::Specialisation*> Add(const jit::MatchedArguments& matched) const;

  // Calls read the entries through `newest_`, under no lock.
  mutable std::atomic<const Entry*> newest_ = nullptr;
  mutable Mutex mutex_;
  mutable std::list<Entry> entries_;
  mutable std::list<jit::StreamCode> cuts_;
};

}  // namespace tensorwise
