// Finds a program's parameters, and the misspelt functions in it.

#include "tensorwise/ops/program.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "tensorwise/nested/status.h"
#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops {
namespace {

class NameFinder {
 public:
  explicit NameFinder(Program& program) : program_(program) {}

  void Run() {
    Expression& result = program_.statements.back().value;
    if (result.kind == ExpressionKind::kLambda) {
      Expression body = std::move(result.parts.back());
      result.parts.pop_back();
      for (const Expression& parameter : result.parts) {
        if (parameter.text == "*" || !parameter.parts.empty()) {
          RefuseAt(parameter.span, "the parameters of the final lambda must be plain names");
        }
        AddParameter(parameter);
      }
      program_.positional = static_cast<int>(result.parts.size());
      result = std::move(body);
    }
    for (const Statement& statement : program_.statements) {
      Visit(statement.value);
      for (const std::string& target : statement.targets) ++bound_[target];
    }
  }

 private:
  bool IsBound(const std::string& name) const {
    const auto found = bound_.find(name);
    return found != bound_.end() && found->second > 0;
  }

  void AddParameter(const Expression& name) {
    ++bound_[name.text];
    parameters_.insert(name.text);
    program_.parameters.push_back(name.text);
    program_.parameter_spans.emplace_back(name.span);
  }

  void VisitName(const Expression& name) {
    if (IsBound(name.text)) return;
    if (!IsConstantName(name.text)) return AddParameter(name);
    if (!std::ranges::count(program_.optional_parameters, name.text)) {
      program_.optional_parameters.push_back(name.text);
    }
  }

  void VisitCall(const Expression& call) {
    const Expression& callee = call.parts[0];
    if (callee.kind == ExpressionKind::kName) {
      if (!FindOp(callee.text) && !IsBound(callee.text)) {
        std::vector<std::string> names;
        for (const auto& [name, count] : bound_) {
          if (count > 0 && !parameters_.contains(name)) names.push_back(name);
        }
        std::ranges::sort(names);
        RefuseUnknownFunction(callee.span, callee.text, std::move(names));
      }
    } else {
      if (callee.kind == ExpressionKind::kAttribute && !FindOp(callee.text)) {
        RefuseUnknownFunction(callee.span, callee.text);
      }
      Visit(callee);
    }
    const size_t end = call.parts.size() - (DTypeArgument(call) ? 1 : 0);
    for (size_t i = 1; i < end; ++i) {
      const Expression& argument = call.parts[i];
      if (argument.kind == ExpressionKind::kNamed && argument.text == "dtype" &&
          callee.text != "astype" && FindOp(callee.text) && !IsBound(callee.text)) {
        RefuseAt(argument.span, "{} has no parameter 'dtype'; cast instead, as in float32(x)",
                 callee.text);
      }
      Visit(argument);
    }
  }

  void VisitLambda(const Expression& lambda) {
    const auto parameters = absl::MakeSpan(lambda.parts).first(lambda.parts.size() - 1);
    for (const Expression& parameter : parameters) Visit(parameter);
    for (const Expression& parameter : parameters) ++bound_[parameter.text];
    Visit(lambda.parts.back());
    for (const Expression& parameter : parameters) --bound_[parameter.text];
  }

  void Visit(const Expression& expression) {
    if (IsNumpyAttribute(expression)) {
      if (!IsConstantName(expression.text) && !FindOp(expression.text)) {
        RefuseUnknownFunction(expression.span, expression.text);
      }
      return;
    }
    if (expression.kind == ExpressionKind::kName) return VisitName(expression);
    if (expression.kind == ExpressionKind::kCall) return VisitCall(expression);
    if (expression.kind == ExpressionKind::kLambda) return VisitLambda(expression);
    for (const Expression& part : expression.parts) Visit(part);
  }

  Program& program_;
  // How many enclosing bindings each name has.
  absl::flat_hash_map<std::string, int> bound_;
  absl::flat_hash_set<std::string> parameters_;
};

}  // namespace

absl::StatusOr<Program> ParseProgram(std::string_view source) {
  try {
    Program program{.source = std::string(source), .statements = Parse(source)};
    NameFinder(program).Run();
    return program;
  } catch (const ProgramError& error) {
    return error.ToStatus(source);
  }
}

absl::StatusOr<Program> Derive(Program program, Derivative derivative) {
  std::vector<std::string>& parameters = program.parameters;
  if (derivative.arguments.empty()) return Invalid("a gradient needs the name of an argument");
  for (const std::string& name : derivative.arguments) {
    if (!std::ranges::count(parameters, name)) {
      return Invalid("the program has no parameter '{}'{}", name, Suggestion(name, parameters));
    }
    if (std::ranges::count(derivative.arguments, name) > 1) {
      return Invalid("the gradient of '{}' is asked for twice", name);
    }
  }
  for (const std::string& name : derivative.cotangents) {
    if (name.empty()) continue;
    if (std::ranges::count(parameters, name) ||
        std::ranges::count(program.optional_parameters, name)) {
      return Invalid("a cotangent needs a new name, and '{}' is taken", name);
    }
    auto is_in_word = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_' || c > 127; };
    if (!std::ranges::all_of(name, is_in_word)) return Invalid("'{}' is not a name", name);
    if (program.positional > 0 && program.positional == std::ssize(parameters)) {
      ++program.positional;
    }
    parameters.push_back(name);
    program.parameter_spans.emplace_back();
  }
  program.derivatives.push_back(std::move(derivative));
  return program;
}

bool IsConstantName(std::string_view name) {
  return name == "inf" || name == "nan" || name == "pi" || name == "newaxis";
}

bool IsNumpyAttribute(const Expression& expression) {
  if (expression.kind != ExpressionKind::kAttribute) return false;
  const Expression& module = expression.parts[0];
  return module.kind == ExpressionKind::kName && (module.text == "np" || module.text == "numpy");
}

const Expression* DTypeArgument(const Expression& call) {
  if (call.parts[0].text != "astype" || call.parts.size() < 2) return nullptr;
  const Expression* last = &call.parts.back();
  if (last->kind == ExpressionKind::kNamed) last = &last->parts[0];
  return last->kind == ExpressionKind::kName && DTypeFromName(last->text) ? last : nullptr;
}

}  // namespace tensorwise::ops
