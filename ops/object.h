// What an expression can stand for while a program is being turned into a graph.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "tensorwise/ops/array.h"
#include "tensorwise/ops/formula.h"
#include "tensorwise/ops/syntax.h"

namespace tensorwise::ops {

struct Object;
struct Scope;
struct OpRow;

struct None {};
struct Ellipsis {};
struct Bounds {
  std::optional<Array> start;
  std::optional<Array> stop;
  std::optional<Array> step;
};
// Held apart, since it would treble the size of every Object.
using Slice = std::shared_ptr<const Bounds>;
struct String {
  std::string_view text;
  // Where `text` is in the program.
  int32_t start;
};
struct Items : std::vector<Object> {
  // Whether it was written in square brackets, and so is one index rather than several.
  bool is_list = false;
  // Whether any item, at any depth, depends on the member.
  bool per_member = false;
  // 1 unless it holds tuples.
  int depth = 1;
};
// Shared, so that tuples of tuples cannot grow exponentially.
using Tuple = std::shared_ptr<const Items>;

struct Closure {
  const Expression* lambda;
  const Scope* scope;
};

struct Object
    : std::variant<None, Ellipsis, Slice, Array, DType, Tuple, Closure, const OpRow*, String> {
  using variant::variant;

  template <typename T>
  const T* If() const {
    return std::get_if<T>(this);
  }
};

Tuple MakeTuple(std::vector<Object> items, bool is_list = false);
// Of a tuple. Anything else is its own one item.
absl::Span<const Object> ItemsOf(const Object& object);
void ItemsOf(Object&&) = delete;
// Whether it is or holds an array that does.
bool DependsOnMember(const Object& object);

// These throw a ProgramError that calls the object `what` unless it is of the right kind.
const Array& AsArray(const Object& object, std::string_view what);
int64_t AsKnownInteger(const GraphBuilder& builder, const Object& object, std::string_view what);
// As int64.
Formula AsIntegerScalar(GraphBuilder& builder, const Object& object, std::string_view what);
// As a bool scalar. `what` is the construct that tests it.
Formula AsCondition(GraphBuilder& builder, const Object& object, std::string_view what);
int AsAxis(const GraphBuilder& builder, const Object& object, int rank);
// None for all `rank` axes, an integer, or a tuple of them. Ascending.
AxisList AsAxes(const GraphBuilder& builder, const Object& object, int rank);

// `object.name`.
Object Attribute(GraphBuilder& builder, const Object& object, std::string_view name);

// The number of elements that `axes` of `array` span, as a weak integer.
Array CountOver(GraphBuilder& builder, const Array& array, const AxisList& axes);

}  // namespace tensorwise::ops
