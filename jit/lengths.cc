#include "tensorwise/jit/lengths.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tensorwise/jit/scratch.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

using ops::Dim;

absl::StatusOr<RaggedAxis> UniformAxis(int64_t members, int64_t length) {
  TW_ASSIGN_OR_RETURN(const Tensor lengths, Tensor::Allocate(DType::kInt64, {members}));
  std::ranges::fill(lengths.mutable_elements<int64_t>(), length);
  return RaggedAxis::FromLengths(lengths.elements<int64_t>());
}

}  // namespace

const RaggedAxis* Lengths::Keep(RaggedAxis axis) {
  if (first_axes_.size() < kInlineAxes) return &first_axes_.emplace_back(std::move(axis));
  return &more_axes_.emplace_front(std::move(axis));
}

bool Lengths::BindInput(const Binding& binding) {
  if (binding.axis.input < 0) return false;
  symbols_[binding.symbol.index] = {&batch_.AxisOf(binding.axis)};
  return true;
}

absl::Status Lengths::Bind(const Binding& binding,
                           absl::FunctionRef<absl::StatusOr<const void*>()> compute) {
  const ops::Symbol& symbol = graph_.symbols[binding.symbol];
  Known& known = symbols_[binding.symbol.index];
  known = {};
  if (symbol.kind == ops::SymbolKind::kCommon) {
    known.length = members_ == 0 ? 0 : LengthIn(Dim::Of(symbol.of), 0);
    return absl::OkStatus();
  }
  auto fetch = [&]() -> absl::StatusOr<Tensor> {
    TW_ASSIGN_OR_RETURN(const void* data, compute());
    TW_ASSIGN_OR_RETURN(
        const Tensor lengths,
        Tensor::Borrow(DType::kInt64, {symbol.per_member ? members_ : 1}, data, {}, device_));
    return lengths.To(Device());
  };
  if (!symbol.per_member) {
    TW_ASSIGN_OR_RETURN(const Tensor length, fetch());
    known.length = length.elements<int64_t>()[0];
    return absl::OkStatus();
  }
  auto make = [&]() -> absl::StatusOr<RaggedAxis> {
    TW_ASSIGN_OR_RETURN(const Tensor lengths, fetch());
    return RaggedAxis::FromLengths(lengths.elements<int64_t>());
  };
  TW_ASSIGN_OR_RETURN(const auto axis, batch_.Remember<RaggedAxis>(binding.formula, make));
  known.axis = Keep(*axis);
  return absl::OkStatus();
}

absl::StatusOr<const RaggedAxis*> Lengths::EvenParts(int64_t rows, int64_t parts) {
  std::vector<int64_t> lengths(parts, rows / parts);
  std::fill_n(lengths.begin(), rows % parts, rows / parts + 1);
  TW_ASSIGN_OR_RETURN(RaggedAxis axis, RaggedAxis::FromLengths(lengths));
  return Keep(std::move(axis));
}

absl::StatusOr<const RaggedAxis*> Lengths::RaggedPart(absl::Span<const Dim> shape,
                                                      int64_t& factor) {
  Domain ragged;
  factor = 1;
  for (Dim dim : shape) {
    if (AxisOf(dim) != nullptr) {
      ragged.push_back(dim.symbol);
    } else {
      factor = SaturatingProduct(factor, Shared(dim));
    }
  }
  if (ragged.empty()) return nullptr;
  return AxisOf(ragged, true);
}

absl::StatusOr<int64_t> Lengths::Total(absl::Span<const Dim> shape, bool per_member) {
  int64_t factor = 0;
  TW_ASSIGN_OR_RETURN(const RaggedAxis* axis, RaggedPart(shape, factor));
  return SaturatingProduct(factor, axis != nullptr ? axis->total() : per_member ? members_ : 1);
}

absl::StatusOr<Segments> Lengths::SegmentsOf(const Array& array, size_t first, size_t end) {
  const absl::Span<const Dim> shape = array.shape;
  TW_ASSIGN_OR_RETURN(const int64_t count, Total(shape.first(first), array.per_member));
  int64_t length = 0;
  TW_ASSIGN_OR_RETURN(const RaggedAxis* along,
                      RaggedPart(shape.subspan(first, end - first), length));
  if (along == nullptr) return Segments{count, nullptr, length};
  int64_t factor = 0;
  TW_ASSIGN_OR_RETURN(const RaggedAxis* repeats, RaggedPart(shape.first(first), factor));
  if (repeats == nullptr && factor == 1 && length == 1) return Segments{count, along};
  TW_ASSIGN_OR_RETURN(const Tensor lengths, Tensor::Allocate(DType::kInt64, {count}));
  int64_t* next = lengths.mutable_elements<int64_t>().data();
  for (int64_t member = 0; member < members_; ++member) {
    next = std::fill_n(next, factor * (repeats != nullptr ? repeats->length(member) : 1),
                       along->length(member) * length);
  }
  TW_ASSIGN_OR_RETURN(RaggedAxis repeated, RaggedAxis::FromLengths(lengths.elements<int64_t>()));
  return Segments{count, Keep(std::move(repeated))};
}

int64_t Lengths::LengthIn(Dim dim, int64_t member) const {
  return AxisOf(dim) != nullptr ? AxisOf(dim)->length(member) : Shared(dim);
}

// `members_` if there is none.
int64_t Lengths::FirstDifference(Dim a, Dim b) const {
  if (a == b) return members_;
  if (AxisOf(a) == nullptr) std::swap(a, b);
  if (AxisOf(a) == nullptr) return Shared(a) == Shared(b) ? members_ : 0;
  const RaggedAxis& axis = *AxisOf(a);
  if (AxisOf(b) != nullptr) {
    return axis.FirstDifference(*AxisOf(b)).value_or(members_);
  }
  const int64_t length = Shared(b);
  if (members_ == 0 || (axis.max_length() == length && axis.total() / members_ == length)) {
    return members_;
  }
  int64_t member = 0;
  while (axis.length(member) == length) ++member;
  return member;
}

absl::Status Lengths::Check(absl::Span<const Binding> bindings) {
  int64_t first = members_;
  const Binding* culprit = nullptr;
  for (const Binding& binding : bindings) {
    const Dim dim = Dim::Of(binding.symbol);
    if (binding.in_members.symbol == dim.symbol && binding.in_shared.symbol == dim.symbol) continue;
    if (binding.in_shared != dim && Shared(binding.in_shared) != Shared(dim)) {
      return ops::LengthError(graph_, -1, binding.in_shared, Shared(binding.in_shared), dim,
                              Shared(dim));
    }
    if (const int64_t member = FirstDifference(binding.in_members, dim); member < first) {
      first = member;
      culprit = &binding;
    }
  }
  if (culprit == nullptr) return absl::OkStatus();
  const Dim dim = Dim::Of(culprit->symbol);
  return ops::LengthError(graph_, batch_.Blame(first), culprit->in_members,
                          LengthIn(culprit->in_members, first), dim, LengthIn(dim, first));
}

[[gnu::noinline]] absl::StatusOr<const RaggedAxis*> Lengths::MakeAxis(
    absl::Span<const ops::SymbolId> symbols, int64_t members) {
  std::optional<RaggedAxis> product;
  for (ops::SymbolId symbol : symbols) {
    const Known& known = symbols_[symbol.index];
    TW_ASSIGN_OR_RETURN(const RaggedAxis axis,
                        known.axis != nullptr ? *known.axis : UniformAxis(members, known.length));
    TW_ASSIGN_OR_RETURN(product, product ? ProductAxis(*product, axis) : axis);
  }
  return Keep(*std::move(product));
}

}  // namespace tensorwise::jit
