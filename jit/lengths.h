// The values of a graph's symbols in one call, and the checks that they agree.
#pragma once

#include <cstdint>
#include <forward_list>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/batch.h"
#include "tensorwise/jit/plan/plan.h"
#include "tensorwise/nested/ragged_axis.h"

namespace tensorwise::jit {

class Lengths {
 public:
  Lengths(const ops::Graph& graph, Batch& batch, Device device)
      : graph_(graph),
        batch_(batch),
        members_(batch.members),
        device_(device),
        symbols_(graph.symbols.size()) {}

  // Learns a symbol's lengths if it is an input's axis, and gives whether it is.
  bool BindInput(const Binding& binding);
  // For any other. If they are needed, `compute` gives the address of its int64s on the device.
  absl::Status Bind(const Binding& binding,
                    absl::FunctionRef<absl::StatusOr<const void*>()> compute);
  // The error names the first member in which two extents disagree.
  absl::Status Check(absl::Span<const Binding> bindings);

  // The elements in all members of that shape, or in the one that they share. It saturates.
  absl::StatusOr<int64_t> Total(absl::Span<const ops::Dim> shape, bool per_member);
  // The runs of an array's rows along its axes from `first` to `end`, taken as one. They last as
  // long as this object.
  absl::StatusOr<Segments> SegmentsOf(const Array& array, size_t first, size_t end);

  // An axis that divides `rows` evenly. It lasts as long as this object.
  absl::StatusOr<const RaggedAxis*> EvenParts(int64_t rows, int64_t parts);

  // Of an extent that all members share.
  int64_t Shared(ops::Dim dim) const {
    return dim.symbol ? symbols_[dim.symbol.index].length : dim.fixed;
  }

  // The product of `symbols`, over the batch or, for a launch that runs once, over one member. It
  // lasts as long as this object.
  absl::StatusOr<const RaggedAxis*> AxisOf(absl::Span<const ops::SymbolId> symbols,
                                           bool per_member) {
    const RaggedAxis* axis = symbols_[symbols[0].index].axis;
    if (symbols.size() == 1 && per_member && axis != nullptr) return axis;
    return MakeAxis(symbols, per_member ? members_ : 1);
  }

 private:
  struct Known {
    // Null if all members share `length`.
    const RaggedAxis* axis;
    int64_t length;
  };

  const RaggedAxis* AxisOf(ops::Dim dim) const {
    return dim.symbol ? symbols_[dim.symbol.index].axis : nullptr;
  }
  // Null if no extent is ragged. `factor` receives the product of the others.
  absl::StatusOr<const RaggedAxis*> RaggedPart(absl::Span<const ops::Dim> shape, int64_t& factor);
  int64_t LengthIn(ops::Dim dim, int64_t member) const;
  int64_t FirstDifference(ops::Dim a, ops::Dim b) const;
  absl::StatusOr<const RaggedAxis*> MakeAxis(absl::Span<const ops::SymbolId> symbols,
                                             int64_t members);
  const RaggedAxis* Keep(RaggedAxis axis);

  const ops::Graph& graph_;
  Batch& batch_;
  const int64_t members_;
  const Device device_;
  absl::FixedArray<Known, 16> symbols_;
  // The axes made for this call. The first few need no allocation, and none ever moves.
  static constexpr size_t kInlineAxes = 8;
  absl::InlinedVector<RaggedAxis, kInlineAxes> first_axes_;
  std::forward_list<RaggedAxis> more_axes_;
};

}  // namespace tensorwise::jit
