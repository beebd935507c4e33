// What names stand for while a program is being turned into a graph. Throws ProgramError.
#pragma once

#include <deque>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorwise/ops/object.h"

namespace tensorwise::ops {

// One binding, and through `outer` those made before it.
struct Scope {
  std::string_view name;
  Object value;
  const Scope* outer;
  // How many global bindings come before it, or -1 if it is not one.
  int place = -1;
};

// Owns every Scope, since a closure may keep any of them.
class Scopes {
 public:
  explicit Scopes(GraphBuilder& builder) : builder_(builder) {}

  const Scope* Bind(const Scope* outer, std::string_view name, Object value);
  // For the program's own parameters and statements, which may be too many to search one by one.
  // Each lies inside the one before.
  const Scope* BindGlobal(std::string_view name, Object value);
  // Null if the name is not bound.
  const Object* Find(const Scope* scope, std::string_view name) const;

 private:
  GraphBuilder& builder_;
  std::deque<Scope> all_;
  const Scope* last_global_ = nullptr;
  absl::flat_hash_map<std::string_view, std::vector<const Scope*>> globals_;
};

struct CallArguments {
  std::vector<Object> positional;
  std::vector<std::pair<std::string_view, Object>> named;
};

struct MatchedParameter {
  const Expression* parameter;
  // Null if the parameter takes its default.
  const Object* argument;
};

// Matches arguments to the parameters of `lambda` as Python does. Errors call it `what`.
std::vector<MatchedParameter> MatchParameters(const Expression& lambda, std::string_view what,
                                              const CallArguments& arguments);

}  // namespace tensorwise::ops
