#include "tensorwise/ops/scope.h"

#include <algorithm>
#include <iterator>
#include <string>

namespace tensorwise::ops {
namespace {

void MatchByName(std::vector<MatchedParameter>& matched, std::string_view what,
                 const CallArguments& arguments) {
  absl::flat_hash_map<std::string_view, const Object**> slots;
  for (auto& [parameter, argument] : matched) slots.emplace(parameter->text, &argument);
  for (const auto& [name, value] : arguments.named) {
    const auto found = slots.find(name);
    if (found == slots.end()) {
      std::vector<std::string> names;
      names.reserve(matched.size());
      for (const MatchedParameter& each : matched) names.push_back(each.parameter->text);
      Refuse("{} has no parameter '{}'{}", what, name, Suggestion(name, names));
    }
    if (std::exchange(*found->second, &value)) Refuse("{} got '{}' twice", what, name);
  }
}

}  // namespace

const Scope* Scopes::Bind(const Scope* outer, std::string_view name, Object value) {
  builder_.Spend();
  return &all_.emplace_back(Scope{name, std::move(value), outer});
}

const Scope* Scopes::BindGlobal(std::string_view name, Object value) {
  const Scope* scope = Bind(last_global_, name, std::move(value));
  all_.back().place = last_global_ ? last_global_->place + 1 : 0;
  globals_[name].push_back(scope);
  return last_global_ = scope;
}

const Object* Scopes::Find(const Scope* scope, std::string_view name) const {
  size_t passed = 0;
  for (; scope && scope->place < 0 && scope->name != name; scope = scope->outer) ++passed;
  builder_.Spend(passed * (1 + name.size() / 64) / 16);
  if (!scope) return nullptr;
  if (scope->place < 0) return &scope->value;
  const auto found = globals_.find(name);
  if (found == globals_.end()) return nullptr;
  const auto later = std::ranges::upper_bound(found->second, scope->place, {}, &Scope::place);
  return later == found->second.begin() ? nullptr : &(*std::prev(later))->value;
}

std::vector<MatchedParameter> MatchParameters(const Expression& lambda, std::string_view what,
                                              const CallArguments& arguments) {
  std::vector<MatchedParameter> matched;
  size_t by_position = lambda.parts.size() - 1;
  for (const Expression& part : absl::MakeSpan(lambda.parts).first(by_position)) {
    if (part.text == "*") {
      by_position = matched.size();
    } else {
      matched.push_back({&part, nullptr});
    }
  }
  if (arguments.positional.size() > by_position) {
    Refuse("{} takes at most {} by position, but got {}{}", what,
           by_position == 1 ? "1 argument" : fmt::format("{} arguments", by_position),
           arguments.positional.size(),
           by_position < matched.size()
               ? fmt::format("; write {}=...", matched[by_position].parameter->text)
               : "");
  }
  for (size_t i = 0; i < arguments.positional.size(); ++i) {
    matched[i].argument = &arguments.positional[i];
  }
  if (!arguments.named.empty()) MatchByName(matched, what, arguments);
  for (const auto& [parameter, argument] : matched) {
    if (!argument && parameter->parts.empty()) Refuse("{} needs '{}'", what, parameter->text);
  }
  return matched;
}

}  // namespace tensorwise::ops
