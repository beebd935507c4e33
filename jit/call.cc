#include "tensorwise/jit/call.h"

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <utility>

#include "tensorwise/nested/buffer.h"
#include "tensorwise/nested/shape.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

// So that storing a part's product, and adding it, cost little beside computing it.
constexpr int64_t kFewestRowsInPart = 512;

ArrayData DataOf(const Tensor& tensor) { return {tensor.data(), tensor.byte_size()}; }

ArrayData DataOf(const NestedTensor& nested) {
  const int64_t size = SizeOf(nested.dtype());
  const int64_t first = nested.ElementOffset(0);
  return {static_cast<const std::byte*>(nested.values().data()) + first * size,
          (nested.ElementOffset(nested.members()) - first) * size};
}

ArrayData DataOf(const Value& value) {
  return value.is_nested() ? DataOf(value.nested()) : DataOf(value.tensor());
}

ArrayData DataOf(const Argument& argument) {
  if (argument.nested() != nullptr) return DataOf(*argument.nested());
  if (argument.tensor() != nullptr) return DataOf(*argument.tensor());
  return {&argument.number()->bits(), 0};
}

bool Overlap(ArrayData a, ArrayData b) {
  const auto a_begin = reinterpret_cast<uintptr_t>(a.data);
  const auto b_begin = reinterpret_cast<uintptr_t>(b.data);
  return std::max(a_begin, b_begin) < std::min(a_begin + a.bytes, b_begin + b.bytes);
}

[[gnu::cold, gnu::noinline]] absl::Status OverlapError(const ops::Graph& graph, const Array& result,
                                                       const Array& other) {
  if (other.kind == ArrayKind::kResult) {
    return Invalid("result {} overlaps result {}", result.index, other.index);
  }
  return Invalid("result {} overlaps the argument {}", result.index,
                 graph.inputs[other.index].name);
}

// A nested result's symbols are ragged axes. A shared one's are just extents.
int64_t ExtentOf(const Array& array, ops::Dim dim, const Lengths& lengths) {
  return dim.symbol && array.per_member ? kRagged : lengths.Shared(dim);
}

Shape ShapeOf(const Array& array, const Lengths& lengths) {
  Shape shape;
  for (ops::Dim dim : array.shape) shape.push_back(ExtentOf(array, dim, lengths));
  return shape;
}

const Shape& ShapeOf(const Value& value) {
  return value.is_nested() ? value.nested().member_shape() : value.tensor().shape();
}

[[gnu::cold, gnu::noinline]] std::string Describe(bool nested, int64_t members, DType dtype,
                                                  const Shape& shape) {
  const std::string type = fmt::format("{}{}", DTypeName(dtype), MemberShapeText(shape));
  return nested ? fmt::format("{} members of {}", members, type) : "a shared " + type;
}

}  // namespace

Call::Call(const Pass& code, Batch& batch, const Results& results, Profiler* profiler)
    : code_(code),
      batch_(batch),
      members_(batch.members),
      made_(results.made),
      given_(results.given),
      profiler_(profiler),
      lengths_(code.graph, batch, code.device),
      arrays_(code.plan.arrays.size()) {
  ArrayData* data = arrays_.data();
  for (const Array& array : code.plan.arrays) {
    *data++ = array.kind == ArrayKind::kInput ? DataOf(*batch.inputs[array.index]) : ArrayData{};
  }
}

absl::Status Call::TakeResults(absl::Span<const Argument* const> arguments) {
  const IdVector<Array>& arrays = code_.plan.arrays;
  const bool are_copies = arguments.data() != batch_.inputs.data();
  for (ArrayId id : code_.plan.results) {
    const ArrayData result = DataOf(given_[arrays[id].index]);
    for (int32_t other = 0; other < id.index; ++other) {
      const Array& array = arrays[{other}];
      const bool is_copy =
          are_copies && array.kind == ArrayKind::kInput && array.index < std::ssize(arguments);
      if (Overlap(result, is_copy ? DataOf(*arguments[array.index]) : arrays_[other])) {
        return OverlapError(code_.graph, arrays[id], array);
      }
    }
    arrays_[id.index] = result;
  }
  return absl::OkStatus();
}

absl::Status Call::Run(absl::Span<const Argument* const> arguments) {
  if (!given_.empty()) TW_RETURN_IF_ERROR(TakeResults(arguments));
  for (const Phase& phase : code_.plan.phases) {
    for (const Binding& binding : phase.bindings) {
      if (!lengths_.BindInput(binding)) TW_RETURN_IF_ERROR(Bind(binding));
    }
    TW_RETURN_IF_ERROR(lengths_.Check(phase.bindings));
    for (const RoutineStep& step : phase.routines) TW_RETURN_IF_ERROR(RunRoutine(step));
    for (int launch : phase.launches) TW_RETURN_IF_ERROR(Launch(launch));
  }
  return absl::OkStatus();
}

[[gnu::noinline]] absl::Status Call::Bind(const Binding& binding) {
  return lengths_.Bind(binding, [&]() -> absl::StatusOr<const void*> {
    if (binding.launch >= 0) TW_RETURN_IF_ERROR(Launch(binding.launch));
    return arrays_[binding.lengths.index].data;
  });
}

absl::Status Call::Provide(ArrayId id) {
  const Array& array = code_.plan.arrays[id];
  if (array.kind == ArrayKind::kTemporary) return AllocateTemporary(id);
  const bool is_made =
      !made_.empty() && (given_.empty() || code_.graph.outputs[array.index].gradient_of >= 0);
  return is_made ? AllocateResult(id) : CheckResult(array);
}

absl::Status Call::Divide(const RoutineStep& step, RoutineCall& call) {
  const Array& first = code_.plan.arrays[step.first];
  const Array& made = code_.plan.arrays[step.result];
  const bool scatters = step.routine == ops::Routine::kScatter;
  const size_t row = step.axis + (scatters ? 0 : 1);
  for (size_t k = row; k < made.shape.size(); ++k) call.width *= made.shape[k].fixed;
  if (!scatters) {
    TW_ASSIGN_OR_RETURN(call.from, lengths_.SegmentsOf(first, step.axis, row));
    TW_ASSIGN_OR_RETURN(
        call.to, made.shape == first.shape ? call.from : lengths_.SegmentsOf(made, step.axis, row));
    return absl::OkStatus();
  }
  const Array& slots = code_.plan.arrays[step.second];
  const size_t rank = slots.shape.size();
  const size_t leading = first.shape.size() - (made.shape.size() - row);
  TW_ASSIGN_OR_RETURN(call.runs, lengths_.SegmentsOf(slots, leading, rank));
  TW_ASSIGN_OR_RETURN(call.to, lengths_.SegmentsOf(made, 0, row));
  TW_ASSIGN_OR_RETURN(call.from, made.per_member ? lengths_.SegmentsOf(slots, 0, rank)
                                                 : Segments({1, nullptr, call.runs.rows()}));
  return absl::OkStatus();
}

[[gnu::noinline]] absl::Status Call::RunRoutine(const RoutineStep& step) {
  TW_RETURN_IF_ERROR(Provide(step.result));
  const Array& first = code_.plan.arrays[step.first];
  const ArrayData result = arrays_[step.result.index];
  if (result.bytes == 0) return absl::OkStatus();
  RoutineCall call{.routine = step.routine,
                   .dtype = first.dtype,
                   .op = step.op,
                   .first = arrays_[step.first.index].data,
                   .second = arrays_[step.second.index].data,
                   .result = const_cast<void*>(result.data),
                   .scales = step.scales ? arrays_[step.scales.index].data : nullptr,
                   .disk_cache = code_.disk_cache};
  TW_RETURN_IF_ERROR(Divide(step, call));
  auto run = [&] { return BackendOf(code_.device).Run(call); };
  if (profiler_ == nullptr) return run();
  return profiler_->Time(code_.device, step.span, RoutineName(step.routine),
                         arrays_[step.first.index].bytes + result.bytes, run);
}

absl::Status Call::Launch(int index) {
  const jit::Launch& launch = code_.plan.launches[index];
  if (launch.constant) [[unlikely]] {
    return LaunchOnce(index);
  }
  for (ArrayId id : launch.writes) TW_RETURN_IF_ERROR(Provide(id));
  return Start(index);
}

// First calls that race each run it, since a thread that waited for a lock might be needed by the
// one that held it.
[[gnu::noinline]] absl::Status Call::LaunchOnce(int index) {
  const std::vector<ArrayId>& writes = code_.plan.launches[index].writes;
  Constants& kept = *code_.constants;
  std::unique_lock lock(kept.mutex);
  if (!kept.arrays.contains(writes[0])) {
    lock.unlock();
    std::map<ArrayId, Tensor> made;
    for (ArrayId id : writes) {
      const Array& array = code_.plan.arrays[id];
      TW_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::Allocate(array.dtype, ShapeOf(array, lengths_), code_.device));
      arrays_[id.index] = DataOf(made.emplace(id, std::move(tensor)).first->second);
    }
    TW_RETURN_IF_ERROR(Start(index));
    // Later calls may be on other streams.
    TW_RETURN_IF_ERROR(code_.device.Synchronize());
    lock.lock();
    kept.arrays.merge(made);
  }
  for (ArrayId id : writes) arrays_[id.index] = DataOf(kept.arrays.at(id));
  return absl::OkStatus();
}

absl::Status Call::Start(int index) {
  const jit::Launch& launch = code_.plan.launches[index];
  absl::FixedArray<const RaggedAxis*, 16> domains(launch.domains.size());
  LaunchCall call{index, launch.per_member ? members_ : 1, members_, domains, arrays_};
  if (launch.parts) [[unlikely]] {
    const ArrayId a = launch.parts->a;
    const int64_t rows =
        arrays_[a.index].bytes / SizeOf(code_.plan.arrays[a].dtype) / launch.parts->a_width;
    call.members = std::clamp<int64_t>(rows / kFewestRowsInPart, 1, launch.parts->most);
    for (const RaggedAxis*& domain : domains) {
      TW_ASSIGN_OR_RETURN(domain, lengths_.EvenParts(rows, call.members));
    }
  } else {
    for (size_t i = 0; i < domains.size(); ++i) {
      TW_ASSIGN_OR_RETURN(domains[i], lengths_.AxisOf(launch.domains[i], launch.per_member));
    }
  }
  TW_RETURN_IF_ERROR(profiler_ != nullptr ? profiler_->Time(*code_.executable, launch, call)
                                          : code_.executable->Run(call));
  if (!call.fault) return absl::OkStatus();
  const Term& check = launch.terms[call.fault->check];
  return ops::CheckError(code_.graph, launch.per_member ? batch_.Blame(call.fault->member) : -1,
                         check.index,
                         {launch.terms[check.operands[2]].dtype, call.fault->culprit_bits});
}

[[gnu::noinline]] absl::Status Call::AllocateTemporary(ArrayId id) {
  const Array& array = code_.plan.arrays[id];
  TW_ASSIGN_OR_RETURN(const int64_t size, lengths_.Total(array.shape, array.per_member));
  const int64_t bytes = SaturatingProduct(size, SizeOf(array.dtype));
  if (!code_.device.is_cpu()) [[unlikely]] {
    TW_ASSIGN_OR_RETURN(device_scratch_.emplace_back(), AllocateOn(code_.device, bytes));
    arrays_[id.index] = {device_scratch_.back().get(), bytes};
    return absl::OkStatus();
  }
  arrays_[id.index] = {scratch_.Take(bytes), bytes};
  return arrays_[id.index].data != nullptr ? absl::OkStatus() : OutOfMemory(bytes);
}

[[gnu::noinline]] absl::Status Call::AllocateResult(ArrayId id) {
  const Array& array = code_.plan.arrays[id];
  auto keep = [&](auto made) {
    if (!made.ok()) return made.status();
    arrays_[id.index] = DataOf(*made);
    made_[array.index].emplace(*std::move(made));
    return absl::OkStatus();
  };
  if (!array.per_member)
    return keep(Tensor::Allocate(array.dtype, ShapeOf(array, lengths_), code_.device));
  NestedTensor::Axes axes;
  for (ops::Dim dim : array.shape) {
    if (!dim.symbol) continue;
    TW_ASSIGN_OR_RETURN(const RaggedAxis* axis, lengths_.AxisOf({dim.symbol}, true));
    axes.push_back(*axis);
  }
  absl::StatusOr<NestedTensor> made = NestedTensor::Allocate(
      array.dtype, members_, ShapeOf(array, lengths_), std::move(axes), code_.device);
  if (made.ok() && !batch_.groups.empty()) return keep(made->WithGroups(batch_.groups));
  return keep(std::move(made));
}

absl::Status Call::CheckResult(const Array& array) {
  const Value& result = given_[array.index];
  const Shape& shape = ShapeOf(result);
  bool fits = result.is_nested() == array.per_member && result.dtype() == array.dtype &&
              shape.size() == array.shape.size() && result.values().writable() &&
              result.device() == code_.device &&
              (!array.per_member || result.nested().members() == members_);
  for (size_t k = 0; fits && k < shape.size(); ++k) {
    fits = shape[k] == ExtentOf(array, array.shape[k], lengths_);
  }
  if (!fits) return WrongResult(array);
  if (!array.per_member) return absl::OkStatus();
  const RaggedAxis* given = result.nested().ragged_axes().data();
  for (ops::Dim dim : array.shape) {
    if (!dim.symbol) continue;
    TW_ASSIGN_OR_RETURN(const RaggedAxis* axis, lengths_.AxisOf({dim.symbol}, true));
    if (const std::optional<int64_t> member = axis->FirstDifference(*given)) {
      return Invalid("member {}: result {} has length {} but must have length {}",
                     batch_.numbers != nullptr ? batch_.numbers[*member] : *member, array.index,
                     given->length(*member), axis->length(*member));
    }
    ++given;
  }
  return absl::OkStatus();
}

[[gnu::cold, gnu::noinline]] absl::Status Call::WrongResult(const Array& array) const {
  const Value& result = given_[array.index];
  if (!result.values().writable()) return Invalid("result {} is read-only", array.index);
  if (result.device() != code_.device) {
    return Invalid("result {} is on {} but the call runs on {}", array.index,
                   result.device().name(), code_.device.name());
  }
  const bool nested = result.is_nested();
  return Invalid(
      "result {} is {} but must be {}", array.index,
      Describe(nested, nested ? result.nested().members() : 0, result.dtype(), ShapeOf(result)),
      Describe(array.per_member, members_, array.dtype, ShapeOf(array, lengths_)));
}

}  // namespace tensorwise::jit
