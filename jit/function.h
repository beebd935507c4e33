// Compiling a program and calling it.
//
//   absl::StatusOr<Function> mse = Compile("mean((x - y)**2)");
//   absl::StatusOr<Value> losses = (*mse)({{"x", x}, {"y", y}});
#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/jit/options.h"
#include "tensorwise/jit/report.h"
#include "tensorwise/nested/number.h"
#include "tensorwise/nested/value.h"

namespace tensorwise {

// One argument of a call: `{"x", x}` by name, or `x` by position. A NestedTensor is mapped over; a
// Tensor or a number is shared by all members. Like a string_view, an Argument only refers to its
// name and its tensor, which must outlive it.
class Argument {
 public:
  Argument(std::string_view name, const NestedTensor& nested) : name_(name), value_(&nested) {}
  Argument(std::string_view name, const Tensor& tensor) : name_(name), value_(&tensor) {}
  Argument(std::string_view name, Number number) : name_(name), value_(number) {}
  Argument(std::string_view name, const Value& value)
      : Argument(value.is_nested() ? Argument(name, value.nested())
                                   : Argument(name, value.tensor())) {}
  template <typename T>
    requires std::same_as<T, NestedTensor> || std::same_as<T, Tensor> || std::same_as<T, Value> ||
             std::convertible_to<T, Number>
  Argument(const T& value) : Argument(std::string_view(), value) {}

  // Empty for an argument by position.
  std::string_view name() const { return name_; }

  // Two of these three are null.
  const NestedTensor* nested() const { return Get<NestedTensor>(); }
  const Tensor* tensor() const { return Get<Tensor>(); }
  const Number* number() const { return std::get_if<Number>(&value_); }

 private:
  template <typename T>
  const T* Get() const {
    const T* const* held = std::get_if<const T*>(&value_);
    return held ? *held : nullptr;
  }

  std::string_view name_;
  std::variant<const NestedTensor*, const Tensor*, Number> value_;
};

using Arguments = absl::Span<const Argument>;

// One call of Function::Grad, ValueAndGrad or Vjp.
struct Derivative {
  std::vector<std::string> arguments;
  // Empty unless it was Vjp.
  std::vector<std::string> cotangents;
  // Whether it was ValueAndGrad.
  bool with_value = false;
};

// A program, written for one member, that runs over all of them. Immutable, cheap to copy and safe
// to call from many threads.
//
// The first call with new dtypes, ranks, fixed extents or ragged axes generates machine code. New
// lengths, member counts and numbers never do. A failed call leaves its arguments untouched.
//
// A call runs on the device that holds all its tensors, and its results are there too.
class Function {
 public:
  // The names that a call must bind: those of a final `lambda`, in its order, and otherwise the
  // free names in order of first use. Only the former can be given by position.
  const std::vector<std::string>& parameters() const;

  // Names that the program uses as constants, such as `pi`, and that an argument may shadow.
  const std::vector<std::string>& optional_parameters() const;

  // What it was made from: enough to make it again in another process.
  const std::string& source() const;
  const CompileOptions& options() const;
  Arguments bound_arguments() const;
  // Of the source, in the order in which they were taken.
  std::vector<Derivative> derivatives() const;

  // Calls a program that has one result.
  absl::StatusOr<Value> operator()(Arguments arguments) const;

  // Calls a program that has any number of results.
  absl::StatusOr<std::vector<Value>> Run(Arguments arguments) const;

  // Writes into `results`, which must be writable, have the dtypes and shapes that `Run` would
  // give, and overlap neither an argument nor each other. A warm call of maps and reductions
  // allocates nothing. After an error their values are unspecified.
  absl::Status RunInto(Arguments arguments, absl::Span<const Value> results) const;

  // This function with some shared arguments fixed, by name, at a copy of their present values.
  absl::StatusOr<Function> Bind(Arguments arguments) const;

  // The gradient of the sum of all elements of all results over all members: one result for each of
  // `arguments`, with that argument's dtype, shape and members. They may be bound, before or after.
  // They and the results must be floats, which the first call checks. See docs/gradients.md.
  absl::StatusOr<Function> Grad(absl::Span<const std::string> arguments) const;

  // This function's results and then those of Grad, computed together.
  absl::StatusOr<Function> ValueAndGrad(absl::Span<const std::string> arguments) const;

  // As Grad, but each result is first multiplied by its cotangent. That is a new last parameter,
  // named in `cotangents`, which must broadcast to the result. A result whose name is empty is left
  // out, and need not be a float.
  absl::StatusOr<Function> Vjp(absl::Span<const std::string> arguments,
                               absl::Span<const std::string> cotangents) const;

  // How a call with such arguments would run. Runs nothing.
  absl::StatusOr<Explanation> Explain(Arguments arguments) const;

  // Runs a call and times its stages.
  absl::StatusOr<ProfileReport> Profile(Arguments arguments) const;

 private:
  class State;
  friend class Stream;
  friend absl::StatusOr<Function> Compile(std::string_view source, const CompileOptions& options);
  explicit Function(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

// Parses `source` and checks its names. Mistakes that depend on dtypes and shapes are found by the
// first call.
absl::StatusOr<Function> Compile(std::string_view source, const CompileOptions& options = {});

}  // namespace tensorwise
