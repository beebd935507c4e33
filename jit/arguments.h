// Matches the arguments of a call to a program's parameters.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "tensorwise/jit/function.h"
#include "tensorwise/ops/graph.h"
#include "tensorwise/ops/program.h"

namespace tensorwise::jit {

// The names that a Function takes: its program's, less those that are bound.
struct Signature {
  Signature(const ops::Program& program, Arguments bound, std::optional<Device> device);

  Arguments bound_arguments;
  std::vector<std::string> parameters;
  std::vector<std::string> optional_parameters;
  // All the program's names, the optional ones last, and for each its bound argument or null.
  std::vector<std::string> names;
  std::vector<const Argument*> bound;
  // Indices into `names`.
  std::vector<int> positional;
  // How many names are not optional.
  size_t required;
  // Those of them from here on are cotangents, whose members only a run can check.
  size_t first_cotangent;
  // Where calls must run, if the options say.
  std::optional<Device> device;
};

// The arguments of one call. One that the program does not use is ignored, but its members and
// its device count.
class MatchedArguments {
 public:
  explicit MatchedArguments(const Signature& signature)
      : signature_(signature), given_(signature.names.size()) {}

  absl::Status Match(const ops::Program& program, Arguments arguments);

  // The graph's inputs: the signature's names in order, less optional ones that are not given.
  absl::Span<const Argument* const> inputs() const { return {given_.data(), inputs_}; }
  // 1 if no argument is nested.
  int64_t members() const { return members_; }
  Device device() const { return device_; }
  // Of the arguments that have any, which agree.
  absl::Span<const RaggedAxis> groups() const { return groups_; }

  std::vector<ops::Input> Types() const;
  bool HasTypes(absl::Span<const ops::Input> types) const;

 private:
  absl::Status FindDevice(Arguments arguments);
  // Of an optional input, which is never given by position.
  std::string_view NameOf(size_t input) const { return given_[input]->name(); }

  const Signature& signature_;
  absl::FixedArray<const Argument*, 16> given_;
  size_t inputs_ = 0;
  int64_t members_ = 1;
  Device device_;
  absl::Span<const RaggedAxis> groups_;
};

}  // namespace tensorwise::jit
