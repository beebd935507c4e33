// The members that a pass runs on: the caller's, or those of them that have been kept.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/jit/plan/length_formula.h"
#include "tensorwise/nested/axis_cache.h"

namespace tensorwise::jit {

struct Batch {
  // Notes that `member` is at fault, and gives the number by which the caller knows it.
  int64_t Blame(int64_t member) {
    at_fault = numbers != nullptr ? numbers[member] : member;
    return first + at_fault;
  }

  const RaggedAxis& AxisOf(InputAxis axis) const {
    return inputs[axis.input]->nested()->ragged_axes()[axis.ragged_before];
  }

  // What `make` gives, or gave for this formula and these lengths.
  template <typename T>
  absl::StatusOr<std::shared_ptr<const T>> Remember(
      const std::optional<LengthFormula>& formula,
      absl::FunctionRef<absl::StatusOr<T>()> make) const {
    if (!formula) return AxisCache::Share(make());
    AxisCache::Key key = {formula->number,
                          reinterpret_cast<uintptr_t>(
                              inputs[formula->sources[0].input]->nested()->device().accelerator())};
    for (InputAxis source : formula->sources) key.push_back(AxisCache::IdOf(AxisOf(source)));
    return AxisCache::FindOfType(AxisOf(formula->sources[0]), std::move(key), make);
  }

  // One for each of the graph's inputs.
  absl::Span<const Argument* const> inputs;
  int64_t members;
  absl::Span<const RaggedAxis> groups;
  // How many members of a stream come before the caller's. The numbers below leave them out.
  int64_t first = 0;
  // Null if they are 0, 1, 2, ...
  const int64_t* numbers = nullptr;
  int64_t at_fault = -1;
};

}  // namespace tensorwise::jit
