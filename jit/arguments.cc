#include "tensorwise/jit/arguments.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

using ops::InputKind;

std::tuple<InputKind, DType, absl::Span<const int64_t>> TypeOf(const Argument& argument) {
  if (const NestedTensor* nested = argument.nested()) {
    return {InputKind::kNested, nested->dtype(), nested->member_shape()};
  }
  if (const Tensor* tensor = argument.tensor()) {
    return {InputKind::kTensor, tensor->dtype(), tensor->shape()};
  }
  return {InputKind::kNumber, argument.number()->dtype(), {}};
}

// Null for a number.
const Tensor* ValuesOf(const Argument& argument) {
  return argument.nested() != nullptr ? &argument.nested()->values() : argument.tensor();
}

// For a few items, which this compares before memcmp would have begun.
bool Same(auto a, auto b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

[[gnu::cold, gnu::noinline]] absl::Status Repeated(const Signature& signature, size_t index) {
  return Invalid("'{}' is {}", signature.names[index],
                 signature.bound[index] != nullptr ? "already bound" : "given twice");
}

[[gnu::cold, gnu::noinline]] absl::Status MembersDiffer(std::string_view a, int64_t in_a,
                                                        std::string_view b, int64_t in_b) {
  return Invalid("{} has {} members but {} has {}", a, in_a, b, in_b);
}

[[gnu::noinline]] absl::Status CompareGroups(std::string_view a, absl::Span<const RaggedAxis> in_a,
                                             std::string_view b,
                                             absl::Span<const RaggedAxis> in_b) {
  if (in_a.size() != in_b.size()) {
    return Invalid("{} has {} levels of groups but {} has {}", a, in_a.size(), b, in_b.size());
  }
  for (size_t level = 0; level < in_a.size(); ++level) {
    const RaggedAxis& x = in_a[level];
    const RaggedAxis& y = in_b[level];
    if (x.members() != y.members()) {
      return Invalid("{} has {} groups but {} has {}", a, x.members(), b, y.members());
    }
    if (const std::optional<int64_t> group = x.FirstDifference(y)) {
      return Invalid("group {}{}: {} has length {} but {} has length {}", *group,
                     in_a.size() > 1 ? fmt::format(" of level {}", level) : "", a, x.length(*group),
                     b, y.length(*group));
    }
  }
  return absl::OkStatus();
}

// `first` is the argument that decided `device`, or null if the options did.
[[gnu::cold, gnu::noinline]] absl::Status DevicesDiffer(const Signature& signature,
                                                        absl::Span<const Argument* const> given,
                                                        const Argument* first, Device device,
                                                        const Argument& other) {
  auto name_of = [&](const Argument& argument) -> std::string_view {
    if (!argument.name().empty()) return argument.name();
    return signature.names[std::ranges::find(given, &argument) - given.begin()];
  };
  return Invalid("{} on {} but {} is on {}; move it with To",
                 first != nullptr ? fmt::format("{} is", name_of(*first)) : "the function runs",
                 device.name(), name_of(other), ValuesOf(other)->device().name());
}

[[gnu::cold, gnu::noinline]] absl::Status Missing(const ops::Program& program, size_t index,
                                                  Arguments arguments) {
  std::vector<std::string> unused;
  for (const Argument& argument : arguments) {
    if (!std::ranges::count(program.parameters, argument.name())) {
      unused.emplace_back(argument.name());
    }
  }
  const std::string& name = program.parameters[index];
  return ops::ProgramError{
      fmt::format("no argument is given for '{}'{}", name, ops::Suggestion(name, unused)),
      program.parameter_spans[index]}
      .ToStatus(program.source);
}

[[gnu::cold, gnu::noinline]] absl::Status TooManyByPosition(const Signature& signature) {
  if (signature.positional.empty()) {
    return Invalid("arguments need names, unless the program ends in a lambda that orders them");
  }
  return Invalid("the program takes only {} arguments by position", signature.positional.size());
}

}  // namespace

Signature::Signature(const ops::Program& program, Arguments bound_arguments,
                     std::optional<Device> device)
    : bound_arguments(bound_arguments),
      required(program.parameters.size()),
      first_cotangent(std::ranges::find(program.parameter_spans, std::optional<ops::SourceSpan>()) -
                      program.parameter_spans.begin()),
      device(device) {
  auto add = [&](const std::string& name, std::vector<std::string>& unbound) {
    const auto* found = std::ranges::find(bound_arguments, name, &Argument::name);
    bound.push_back(found == bound_arguments.end() ? nullptr : found);
    if (bound.back() == nullptr) {
      unbound.push_back(name);
      if (std::ssize(names) < program.positional)
        positional.push_back(static_cast<int>(names.size()));
    }
    names.push_back(name);
  };
  for (const std::string& name : program.parameters) add(name, parameters);
  for (const std::string& name : program.optional_parameters) add(name, optional_parameters);
}

std::vector<ops::Input> MatchedArguments::Types() const {
  std::vector<ops::Input> types;
  for (size_t i = 0; i < inputs_; ++i) {
    const auto [kind, dtype, shape] = TypeOf(*given_[i]);
    types.push_back({i < signature_.required ? signature_.names[i] : std::string(NameOf(i)), kind,
                     dtype, Shape(shape.begin(), shape.end()),
                     std::ranges::count(signature_.bound, given_[i]) > 0});
  }
  return types;
}

bool MatchedArguments::HasTypes(absl::Span<const ops::Input> types) const {
  if (types.size() != inputs_) return false;
  for (size_t i = 0; i < inputs_; ++i) {
    const auto [kind, dtype, shape] = TypeOf(*given_[i]);
    const ops::Input& type = types[i];
    if (type.kind != kind || type.dtype != dtype || !Same(absl::MakeConstSpan(type.shape), shape) ||
        (i >= signature_.required && type.name != NameOf(i))) {
      return false;
    }
  }
  return true;
}

absl::Status MatchedArguments::FindDevice(Arguments arguments) {
  device_ = signature_.device.value_or(Device());
  const Argument* first = nullptr;
  for (const Arguments some : {signature_.bound_arguments, arguments}) {
    for (const Argument& argument : some) {
      const Tensor* values = ValuesOf(argument);
      if (values == nullptr) continue;
      if (first == nullptr && !signature_.device) {
        first = &argument;
        device_ = values->device();
      } else if (values->device() != device_) {
        return DevicesDiffer(signature_, given_, first, device_, argument);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status MatchedArguments::Match(const ops::Program& program, Arguments arguments) {
  const absl::Span<const std::string> names = signature_.names;
  const Argument** const given = given_.data();
  size_t position = 0;
  std::string_view first_nested;
  std::string_view first_grouped;
  for (size_t i = 0; i < names.size(); ++i) given[i] = signature_.bound[i];
  for (const Argument& argument : arguments) {
    std::string_view name = argument.name();
    size_t index = 0;
    if (name.empty()) {
      if (position == signature_.positional.size()) return TooManyByPosition(signature_);
      index = signature_.positional[position++];
      name = names[index];
    } else {
      while (index < names.size() && !Same(std::string_view(names[index]), name)) ++index;
    }
    if (index < names.size()) {
      if (given[index] != nullptr) return Repeated(signature_, index);
      given[index] = &argument;
    }
    const NestedTensor* nested = argument.nested();
    if (nested == nullptr) continue;
    if (index >= signature_.first_cotangent && index < signature_.required) continue;
    if (first_nested.empty()) {
      first_nested = name;
      members_ = nested->members();
    } else if (nested->members() != members_) {
      return MembersDiffer(first_nested, members_, name, nested->members());
    }
    if (nested->groups().empty()) continue;
    if (groups_.empty()) {
      first_grouped = name;
      groups_ = nested->groups();
    }
    TW_RETURN_IF_ERROR(CompareGroups(first_grouped, groups_, name, nested->groups()));
  }
  TW_RETURN_IF_ERROR(FindDevice(arguments));
  for (size_t i = 0; i < names.size(); ++i) {
    if (given[i] != nullptr) {
      given[inputs_++] = given[i];
    } else if (i < signature_.required) {
      return Missing(program, i, arguments);
    }
  }
  return absl::OkStatus();
}

}  // namespace tensorwise::jit
