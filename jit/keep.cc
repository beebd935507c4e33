#include "tensorwise/jit/keep.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <utility>

#include "tensorwise/nested/accelerator.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

absl::StatusOr<KeptPlaces> PlacesOf(const NestedTensor& mask, bool recur) {
  TW_ASSIGN_OR_RETURN(const Tensor bools, mask.values().To(Device()));
  const auto* holds = static_cast<const uint8_t*>(bools.data());
  const int64_t members = mask.members();
  const int64_t kept = std::accumulate(holds, holds + members, int64_t{0});
  TW_ASSIGN_OR_RETURN(const Tensor places, Tensor::Allocate(DType::kInt64, {kept}));
  int64_t* const list = places.mutable_elements<int64_t>().data();
  for (int64_t member = 0, count = 0; count < kept; ++member) {
    list[count] = member;
    count += holds[member];
  }
  TW_ASSIGN_OR_RETURN(Tensor on_device, places.To(mask.device()));
  static std::atomic<uint64_t> next_id = 1;
  return KeptPlaces{places, std::move(on_device), recur ? next_id++ : 0};
}

// How many of the members at `places` each group has.
absl::StatusOr<RaggedAxis> CountInGroups(absl::Span<const int64_t> places,
                                         const RaggedAxis& groups) {
  TW_ASSIGN_OR_RETURN(const Tensor offsets,
                      Tensor::Allocate(DType::kInt64, {groups.members() + 1}));
  size_t before = 0;
  std::ranges::transform(groups.offsets(), offsets.mutable_elements<int64_t>().begin(),
                         [&](int64_t start) {
                           while (before < places.size() && places[before] < start) ++before;
                           return before;
                         });
  return RaggedAxis::FromOffsets(offsets.elements<int64_t>());
}

// The first of its members' elements.
std::byte* FirstByteOf(const NestedTensor& nested) {
  return static_cast<std::byte*>(const_cast<void*>(nested.values().data())) +
         nested.ElementOffset(0) * SizeOf(nested.dtype());
}

// Copies the members at some places. Tensors that had the same lengths get the same axis.
class Taker {
 public:
  Taker(const KeptPlaces& places, bool disk_cache)
      : places_(places.on_cpu.elements<int64_t>()),
        on_device_(places.on_device),
        id_(places.id),
        disk_cache_(disk_cache) {}

  absl::StatusOr<NestedTensor> Take(const NestedTensor& from, Use use) {
    NestedTensor::Axes axes;
    std::optional<RaggedAxis> product;
    for (const RaggedAxis& axis : from.ragged_axes()) {
      TW_ASSIGN_OR_RETURN(const TakenAxis* taken, Take(axis));
      axes.push_back(taken->to);
      TW_ASSIGN_OR_RETURN(product, product ? ProductAxis(*product, axis) : axis);
    }
    TW_ASSIGN_OR_RETURN(NestedTensor to, NestedTensor::Allocate(from.dtype(), std::ssize(places_),
                                                                from.member_shape(),
                                                                std::move(axes), from.device()));
    if (use != Use::kValues || to.values().size() == 0) return to;
    // Each row is a segment to start from.
    RoutineCall call{.routine = ops::Routine::kTake,
                     .dtype = from.dtype(),
                     .from = {product ? product->total() : from.members(), nullptr, 1},
                     .to = {to.members(), nullptr, 1},
                     .first = FirstByteOf(from),
                     .second = on_device_.data(),
                     .result = to.values().mutable_data(),
                     .disk_cache = disk_cache_};
    if (product) {
      TW_ASSIGN_OR_RETURN(const TakenAxis* rows, Take(*product));
      call.to.axis = &rows->to;
      call.second = rows->starts.data();
    }
    call.width = to.values().size() / call.to.rows();
    TW_RETURN_IF_ERROR(BackendOf(from.device()).Run(call));
    return to;
  }

 private:
  struct TakenAxis {
    RaggedAxis to;
    // Where each member was, on the device.
    Tensor starts;
  };

  absl::StatusOr<const TakenAxis*> Take(const RaggedAxis& axis) {
    for (const auto& [from, taken] : axes_) {
      if (!axis.FirstDifference(from)) return taken.get();
    }
    auto make = [&] { return MakeTaken(axis); };
    TW_ASSIGN_OR_RETURN(auto taken, id_ != 0 ? AxisCache::FindOfType<TakenAxis>(axis, {id_}, make)
                                             : AxisCache::Share(make()));
    return axes_.emplace_back(axis, std::move(taken)).second.get();
  }

  absl::StatusOr<TakenAxis> MakeTaken(const RaggedAxis& axis) const {
    TW_ASSIGN_OR_RETURN(Tensor starts, Tensor::Allocate(DType::kInt64, {std::ssize(places_)}));
    TW_ASSIGN_OR_RETURN(const Tensor lengths,
                        Tensor::Allocate(DType::kInt64, {std::ssize(places_)}));
    const int64_t* const offsets = axis.offsets().data();
    int64_t* start = starts.mutable_elements<int64_t>().data();
    int64_t* length = lengths.mutable_elements<int64_t>().data();
    for (const int64_t first = offsets[0]; const int64_t member : places_) {
      *start++ = offsets[member] - first;
      *length++ = offsets[member + 1] - offsets[member];
    }
    TW_ASSIGN_OR_RETURN(RaggedAxis to, RaggedAxis::FromLengths(lengths.elements<int64_t>()));
    TW_ASSIGN_OR_RETURN(starts, starts.To(on_device_.device()));
    return TakenAxis{std::move(to), std::move(starts)};
  }

  const absl::Span<const int64_t> places_;
  const Tensor& on_device_;
  const uint64_t id_;
  const bool disk_cache_;
  std::vector<std::pair<RaggedAxis, std::shared_ptr<const TakenAxis>>> axes_;
};

bool CanHoldGradient(const Value& given, const NestedTensor& argument) {
  if (!given.is_nested()) return false;
  const NestedTensor& result = given.nested();
  auto same = [](const RaggedAxis& a, const RaggedAxis& b) { return !a.FirstDifference(b); };
  return result.dtype() == argument.dtype() && result.members() == argument.members() &&
         result.member_shape() == argument.member_shape() && result.values().writable() &&
         result.device() == argument.device() &&
         std::ranges::equal(result.ragged_axes(), argument.ragged_axes(), same);
}

// Fills `to` with the members of `from`, at the ascending `places`, and with zeros elsewhere. A
// kTake does it, from a copy of `from` that ends in enough zeros for any member.
absl::Status SpreadInto(const NestedTensor& to, const NestedTensor& from,
                        absl::Span<const int64_t> places, bool disk_cache) {
  TW_ASSIGN_OR_RETURN(const Tensor starts, Tensor::Allocate(DType::kInt64, {to.members()}));
  TW_ASSIGN_OR_RETURN(const Tensor sizes, Tensor::Allocate(DType::kInt64, {to.members()}));
  int64_t* const start = starts.mutable_elements<int64_t>().data();
  int64_t* const size = sizes.mutable_elements<int64_t>().data();
  const int64_t held = from.values().size();
  int64_t zeros = 0;
  for (int64_t member = 0, kept = 0; member < to.members(); ++member) {
    size[member] = to.ElementOffset(member + 1) - to.ElementOffset(member);
    const bool is_kept = kept < std::ssize(places) && places[kept] == member;
    start[member] = is_kept ? from.ElementOffset(kept++) : held;
    if (!is_kept) zeros = std::max(zeros, size[member]);
  }
  if (held + zeros == 0) return absl::OkStatus();
  const Device device = to.device();
  TW_ASSIGN_OR_RETURN(const Tensor source, Tensor::Allocate(to.dtype(), {held + zeros}, device));
  TW_ASSIGN_OR_RETURN(const Tensor blank, Tensor::Allocate(to.dtype(), {zeros}));
  auto* const bytes = static_cast<std::byte*>(source.mutable_data());
  std::fill_n(static_cast<std::byte*>(blank.mutable_data()), blank.byte_size(), std::byte{});
  const int64_t held_bytes = from.values().byte_size();
  TW_RETURN_IF_ERROR(CopyBytes(device, bytes, device, from.values().data(), held_bytes));
  TW_RETURN_IF_ERROR(
      CopyBytes(device, bytes + held_bytes, Device(), blank.data(), blank.byte_size()));
  TW_ASSIGN_OR_RETURN(const RaggedAxis axis, RaggedAxis::FromLengths(sizes.elements<int64_t>()));
  TW_ASSIGN_OR_RETURN(const Tensor starts_there, starts.To(device));
  return BackendOf(device).Run({.routine = ops::Routine::kTake,
                                .dtype = to.dtype(),
                                .from = {held + zeros, nullptr, 1},
                                .to = {to.members(), &axis},
                                .first = bytes,
                                .second = starts_there.data(),
                                .result = FirstByteOf(to),
                                .disk_cache = disk_cache});
}

}  // namespace

KeptMembers::KeptMembers(const Batch& all, Device device)
    : all_(all),
      device_(device),
      inputs_(all.inputs.size() + 1),
      tensors_(inputs_.size()),
      arguments_(inputs_.size()),
      groups_(all.groups.begin(), all.groups.end()),
      batch_{inputs_, all.members, groups_, all.first} {
  std::ranges::copy(all.inputs, inputs_.begin());
}

void KeptMembers::Replace(size_t input, NestedTensor tensor) {
  inputs_[input] = &arguments_[input].emplace(tensors_[input].emplace(std::move(tensor)));
}

absl::Status KeptMembers::Keep(const Pass& pass, absl::Span<const Use> uses, Profiler* profiler,
                               absl::FunctionRef<absl::StatusOr<Value>()> run) {
  std::optional<Value> mask;
  if (!pass.formula || !pass.graph.equalities.empty()) {
    TW_ASSIGN_OR_RETURN(mask, run());
  }
  auto find = [&]() -> absl::StatusOr<KeptPlaces> {
    TW_ASSIGN_OR_RETURN(mask, mask ? *mask : run());
    return PlacesOf(mask->nested(), pass.formula.has_value());
  };
  auto drop = [&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(const auto places, batch_.Remember<KeptPlaces>(pass.formula, find));
    if (!groups_.empty()) {
      TW_ASSIGN_OR_RETURN(groups_.back(),
                          CountInGroups(places->on_cpu.elements<int64_t>(), groups_.back()));
    }
    if (batch_.numbers == nullptr) return Take(*places, pass, uses);
    TW_ASSIGN_OR_RETURN(const Tensor numbers, places->on_cpu.Clone());
    for (int64_t& place : numbers.mutable_elements<int64_t>()) place = batch_.numbers[place];
    TW_ASSIGN_OR_RETURN(Tensor on_device, numbers.To(device_));
    return Take({numbers, std::move(on_device)}, pass, uses);
  };
  return profiler != nullptr ? profiler->Time(device_, {}, "keep", 0, drop) : drop();
}

absl::Status KeptMembers::Take(const KeptPlaces& places, const Pass& pass,
                               absl::Span<const Use> uses) {
  batch_.members = places.on_cpu.size();
  batch_.numbers = numbers_.emplace(places.on_cpu).elements<int64_t>().data();
  std::ranges::copy(all_.inputs, inputs_.begin());
  std::ranges::fill(tensors_, std::nullopt);
  Taker taker(places, pass.disk_cache);
  for (size_t i = 0; i < all_.inputs.size() && batch_.members < all_.members; ++i) {
    if (uses[i] == Use::kNothing || inputs_[i]->nested() == nullptr) continue;
    // A cotangent may have only the members that are kept in the end.
    if (inputs_[i]->nested()->members() != all_.members) continue;
    TW_ASSIGN_OR_RETURN(NestedTensor taken, taker.Take(*inputs_[i]->nested(), uses[i]));
    Replace(i, std::move(taken));
  }
  TW_ASSIGN_OR_RETURN(NestedTensor member_index, NestedTensor::FromStacked(places.on_device));
  Replace(inputs_.size() - 1, std::move(member_index));
  return absl::OkStatus();
}

absl::StatusOr<Value> KeptMembers::Spread(const Pass& pass, size_t index, const NestedTensor& kept,
                                          const Value* given) const {
  const int input = pass.graph.outputs[index].gradient_of;
  const NestedTensor& argument = *all_.inputs[input]->nested();
  if (given != nullptr && !CanHoldGradient(*given, argument)) {
    return Invalid(
        "result {} must be writable, and have the dtype, members, lengths and device of {}", index,
        pass.graph.inputs[input].name);
  }
  // The argument may be a cotangent that lacks the dropped members.
  if (argument.members() == kept.members()) {
    if (given == nullptr) return kept;
    TW_RETURN_IF_ERROR(CopyBytes(device_, FirstByteOf(given->nested()), device_,
                                 kept.values().data(), kept.values().byte_size()));
    return *given;
  }
  TW_ASSIGN_OR_RETURN(NestedTensor all, given != nullptr ? given->nested()
                                                         : NestedTensor::Allocate(
                                                               argument.dtype(), argument.members(),
                                                               argument.member_shape(),
                                                               argument.ragged_axes(), device_));
  TW_RETURN_IF_ERROR(SpreadInto(all, kept, numbers_->elements<int64_t>(), pass.disk_cache));
  if (all_.groups.empty()) return all;
  return all.WithGroups(all_.groups);
}

}  // namespace tensorwise::jit
