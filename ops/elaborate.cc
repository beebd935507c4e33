// Turns a syntax tree into a graph by running it: names, tuples and lambdas are worked out now, and
// arithmetic on arrays leaves nodes behind.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "tensorwise/nested/status.h"
#include "tensorwise/ops/deep_stack.h"
#include "tensorwise/ops/gradient.h"
#include "tensorwise/ops/layout.h"
#include "tensorwise/ops/limits.h"
#include "tensorwise/ops/op_table.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/ops/scope.h"
#include "tensorwise/ops/subscript.h"

namespace tensorwise::ops {
namespace {

// As in `x.reshape(2, 3)`.
bool TakesLooseExtents(const Expression& call) {
  const Expression& callee = call.parts[0];
  return callee.kind == ExpressionKind::kAttribute && !IsNumpyAttribute(callee) &&
         (callee.text == "reshape" || callee.text == "transpose");
}

void GatherIntoTuple(std::vector<Object>& values, size_t first) {
  if (values.size() < first) return;
  Tuple rest = MakeTuple({values.begin() + first, values.end()});
  values.resize(first);
  values.emplace_back(std::move(rest));
}

class Elaborator {
 public:
  explicit Elaborator(GraphBuilder& builder) : builder_(builder), scopes_(builder) {}

  std::vector<Output> Run(const Program& program) && {
    const Scope* scope = nullptr;
    for (int i = 0; i < std::ssize(builder_.graph().inputs); ++i) {
      const Input& input = builder_.graph().inputs[i];
      const bool weak = input.kind == InputKind::kNumber;
      const Array array = MakeArray(builder_, builder_.InputNode(i), input.dtype, weak);
      scope = scopes_.BindGlobal(input.name, array);
    }
    const Object result = RunStatements(program.statements, scope);
    std::vector<Output> outputs;
    At(program.statements.back().value.span, [&] {
      if (result.If<None>()) Refuse("the last statement must be the result");
      if (ItemsOf(result).size() > kMaxResults) {
        Refuse("a program can have {} results at most", kMaxResults);
      }
      for (const Object& item : ItemsOf(result)) {
        const Array& array = AsArray(item, "a result");
        outputs.push_back(
            {builder_.Cast(Coerce(builder_, array, array.dtype), array.dtype), array.per_member});
      }
      if (outputs.empty()) Refuse("the program has no result");
    });
    return outputs;
  }

  Object RunRule(const OpRow& row, absl::Span<const Object> operands,
                 absl::Span<const std::pair<std::string_view, Object>> others) && {
    ++row_depth_;
    const Scope* scope = nullptr;
    for (size_t i = 0; i < operands.size(); ++i) {
      scope = scopes_.Bind(scope, Parsed(row).lambda.parts[i].text, operands[i]);
    }
    for (const auto& [name, value] : others) scope = scopes_.Bind(scope, name, value);
    return RunStatements(Parsed(row).gradient, scope);
  }

 private:
  // Runs `work` for the text at `span`, which its nodes and its errors then point to. Inside a row
  // of the op table they keep pointing to the user's call.
  template <typename Work>
  std::invoke_result_t<Work> At(SourceSpan span, Work work) {
    if (row_depth_ > 0) return work();
    builder_.set_span(span);
    try {
      return work();
    } catch (ProgramError& error) {
      if (!error.span) error.span = span;
      throw;
    }
  }

  Object RunStatements(const Statements& statements, const Scope* scope) {
    Object value;
    for (const Statement& statement : statements) {
      if (row_depth_ == 0) bare_statement_ = statement.targets.empty() ? &statement.value : nullptr;
      value = Value(statement.value, scope);
      const Tuple* tuple = value.If<Tuple>();
      const size_t count = statement.targets.size();
      if (statement.unpacks && (!tuple || (*tuple)->size() != count)) {
        RefuseAt(statement.value.span, "this is not a tuple of {} values", count);
      }
      for (size_t i = 0; i < count; ++i) {
        const std::string& name = statement.targets[i];
        const Object& item = statement.unpacks ? (**tuple)[i] : value;
        scope = row_depth_ > 0 ? scopes_.Bind(scope, name, item) : scopes_.BindGlobal(name, item);
      }
    }
    return value;
  }

  Object Value(const Expression& expression, const Scope* scope) {
    builder_.Spend();
    if (++depth_ > kMaxExpressionDepth + kMaxNesting) {
      Refuse("calls are nested too deeply; a lambda cannot call itself");
    }
    Object value = expression.kind == ExpressionKind::kCall ? Call(expression, scope)
                                                            : NotCall(expression, scope);
    --depth_;
    return value;
  }

  Object NotCall(const Expression& expression, const Scope* scope) {
    if (expression.kind == ExpressionKind::kLambda) return Closure{&expression, scope};
    if (IsNumpyAttribute(expression)) return Builtin(expression.text);
    if (expression.kind == ExpressionKind::kName) {
      const Object* bound = scopes_.Find(scope, expression.text);
      return bound ? *bound : Builtin(expression.text);
    }
    if (expression.kind == ExpressionKind::kConditional) return Conditional(expression, scope);
    if (expression.kind == ExpressionKind::kOperator &&
        (expression.text == "and" || expression.text == "or")) {
      return ShortCircuit(expression, scope);
    }
    std::vector<Object> parts;
    parts.reserve(expression.parts.size());
    for (const Expression& part : expression.parts) parts.push_back(Value(part, scope));
    return At(expression.span, [&] { return Inherit(Combine(expression, parts), parts); });
  }

  Formula Condition(const Object& value, const Expression& text, std::string_view what) {
    return At(text.span, [&] { return AsCondition(builder_, value, what); });
  }

  // Runs `work` so that it can fail only where `condition` holds.
  template <typename Work>
  std::invoke_result_t<Work> Under(Formula condition, Work work) {
    const NodeId outer = builder_.guard();
    const Formula guard = outer ? condition & Formula{&builder_, outer} : condition;
    if (builder_.ConstantOf(guard) != Literal{DType::kBool, 1}) builder_.set_guard(guard);
    auto result = work();
    builder_.set_guard(outer);
    return result;
  }

  Object ShortCircuit(const Expression& expression, const Scope* scope) {
    const bool is_and = expression.text == "and";
    const Object left = Value(expression.parts[0], scope);
    const Formula a = Condition(left, expression.parts[0], expression.text);
    const Object right = Under(is_and ? a : !a, [&] { return Value(expression.parts[1], scope); });
    const Formula b = Condition(right, expression.parts[1], expression.text);
    return Inherit(MakeArray(builder_, is_and ? a & b : a | b, DType::kBool), {left, right});
  }

  Object Conditional(const Expression& expression, const Scope* scope) {
    const Object test = Value(expression.parts[1], scope);
    const Formula condition = Condition(test, expression.parts[1], "if");
    const Object a = Under(condition, [&] { return Value(expression.parts[0], scope); });
    const Object b = Under(!condition, [&] { return Value(expression.parts[2], scope); });
    auto choose = [&](const Object& taken, const Object& otherwise) {
      const Array arrays[] = {AsArray(taken, "a branch"), AsArray(otherwise, "a branch")};
      const DType dtype = CommonType(arrays);
      const NodeId x = Under(condition, [&] { return Coerce(builder_, arrays[0], dtype); });
      const NodeId y = Under(!condition, [&] { return Coerce(builder_, arrays[1], dtype); });
      const bool weak = arrays[0].weak && arrays[1].weak;
      return Inherit(MakeArray(builder_, Choose(builder_, condition, x, y), dtype, weak),
                     {test, taken, otherwise});
    };
    return At(expression.span, [&]() -> Object {
      if (!a.If<Tuple>() || !b.If<Tuple>()) return choose(a, b);
      std::vector<Object> items(ItemsOf(a).size());
      if (items.size() != ItemsOf(b).size()) Refuse("the branches are tuples of different lengths");
      builder_.Spend(4 * items.size());
      std::ranges::transform(ItemsOf(a), ItemsOf(b), items.begin(), choose);
      return MakeTuple(std::move(items));
    });
  }

  // A constant, a dtype or a function. ParseProgram has checked that it exists.
  Object Builtin(std::string_view name) {
    if (name == "inf") return WeakFloat(builder_, std::numeric_limits<double>::infinity());
    if (name == "nan") return WeakFloat(builder_, std::numeric_limits<double>::quiet_NaN());
    if (name == "pi") return WeakFloat(builder_, std::numbers::pi);
    if (name == "newaxis") return None();
    if (const auto dtype = DTypeFromName(name)) return *dtype;
    return FindOp(name);
  }

  // The value of `expression`, given those of its parts.
  Object Combine(const Expression& expression, const std::vector<Object>& parts) {
    const std::string& text = expression.text;
    switch (expression.kind) {
      case ExpressionKind::kNumber:
        return ParseNumber(builder_, text);
      case ExpressionKind::kString:
        return String{text, expression.span.begin + 1};
      case ExpressionKind::kKeyword:
        if (text == "None") return None();
        if (text == "...") return Ellipsis();
        return MakeArray(builder_, builder_.Constant({DType::kBool, text == "True"}), DType::kBool,
                         /*weak=*/true);
      case ExpressionKind::kOperator: {
        if (text == "not") {
          return MakeArray(builder_, !AsCondition(builder_, parts[0], text), DType::kBool,
                           AsArray(parts[0], "an operand").weak);
        }
        std::vector<Array> operands;
        operands.reserve(parts.size());
        for (const Object& part : parts) operands.push_back(AsArray(part, "an operand"));
        return ApplyOperator(builder_, text, operands);
      }
      case ExpressionKind::kTuple:
        return MakeTuple(parts, /*is_list=*/text == "[");
      case ExpressionKind::kAttribute:
        return Attribute(builder_, parts[0], text);
      case ExpressionKind::kSubscript:
        return Subscript(builder_, parts[0], parts[1]);
      case ExpressionKind::kSlice: {
        auto bound = [&](const Object& part) -> std::optional<Array> {
          if (part.If<None>()) return std::nullopt;
          return AsArray(part, "the bound of a slice");
        };
        return std::make_shared<const Bounds>(
            Bounds{bound(parts[0]), bound(parts[1]), bound(parts[2])});
      }
      default:
        TW_UNREACHABLE();
    }
  }

  // Marks `value` as depending on the member if any of `sources` does.
  static Object Inherit(Object value, absl::Span<const Object> sources) {
    if (auto* array = std::get_if<Array>(&value)) {
      for (const Object& source : sources) {
        array->per_member |= source.If<Array>() && source.If<Array>()->per_member;
      }
    }
    return value;
  }

  Object Call(const Expression& call, const Scope* scope) {
    CallArguments arguments;
    const Object callee = Callee(call.parts[0], scope, arguments);
    const Expression* dtype = DTypeArgument(call);
    for (const Expression& part : absl::MakeSpan(call.parts).subspan(1)) {
      const bool named = part.kind == ExpressionKind::kNamed;
      const Expression& given = named ? part.parts[0] : part;
      Object value = &given == dtype ? Builtin(given.text) : Value(given, scope);
      if (named) {
        arguments.named.emplace_back(part.text, std::move(value));
      } else {
        arguments.positional.push_back(std::move(value));
      }
    }
    return At(call.span, [&]() -> Object {
      if (const auto* row = callee.If<const OpRow*>()) {
        if ((*row)->name == "keep" && &call != bare_statement_) {
          Refuse("keep must be a statement of its own");
        }
        const bool loose = TakesLooseExtents(call) && arguments.positional.size() > 2;
        if (const auto first = loose ? 1 : Parsed(**row).gathers_from) {
          GatherIntoTuple(arguments.positional, *first);
        }
        return CallRow(**row, arguments);
      }
      if (const auto* type = callee.If<DType>())
        return CallRow(*FindOp(DTypeName(*type)), arguments);
      const Closure* closure = callee.If<Closure>();
      if (!closure) RefuseAt(call.parts[0].span, "this is not a function");
      std::vector<Object> values;
      return Value(closure->lambda->parts.back(),
                   BindParameters(*closure, "this function", arguments, values));
    });
  }

  // What is being called. The `x` of `x.sum()` goes into `arguments`.
  Object Callee(const Expression& callee, const Scope* scope, CallArguments& arguments) {
    if (callee.kind == ExpressionKind::kName) {
      const Object* bound = scopes_.Find(scope, callee.text);
      if (bound && (bound->If<Closure>() || bound->If<const OpRow*>() || bound->If<DType>())) {
        return *bound;
      }
      const OpRow* row = FindOp(callee.text, row_depth_ > 0);
      return row ? Object(row) : None();
    }
    if (callee.kind != ExpressionKind::kAttribute) return Value(callee, scope);
    if (!IsNumpyAttribute(callee)) arguments.positional.push_back(Value(callee.parts[0], scope));
    return FindOp(callee.text);
  }

  // Also lists the parameters' values in `values`.
  const Scope* BindParameters(Closure closure, std::string_view what,
                              const CallArguments& arguments, std::vector<Object>& values) {
    const Scope* scope = closure.scope;
    for (const auto [parameter, argument] : MatchParameters(*closure.lambda, what, arguments)) {
      values.push_back(argument ? *argument : Value(parameter->parts[0], closure.scope));
      scope = scopes_.Bind(scope, parameter->text, values.back());
    }
    return scope;
  }

  Object CallRow(const OpRow& row, const CallArguments& arguments) {
    const ParsedRow& parsed = Parsed(row);
    ++row_depth_;
    std::vector<Object> values;
    const Scope* scope = BindParameters({&parsed.lambda, nullptr}, row.name, arguments, values);
    Object result =
        row.build ? row.build({builder_, row, values}) : RunStatements(parsed.body, scope);
    --row_depth_;

    const bool all_weak = std::ranges::all_of(
        values, [](const Object& value) { return !value.If<Array>() || value.If<Array>()->weak; });
    if (!result.If<Array>()) return result;
    Array array = *result.If<Array>();
    if (row.group == OpGroup::kMap && !array.weak) {
      array = MakeArray(builder_, array.node, array.dtype, all_weak);
    }
    array.per_member |=
        row.group != OpGroup::kAcrossMembers && std::ranges::any_of(values, DependsOnMember);
    return array;
  }

  GraphBuilder& builder_;
  Scopes scopes_;
  // The statement being run, if it binds nothing.
  const Expression* bare_statement_ = nullptr;
  int row_depth_ = 0;
  int depth_ = 0;
};

}  // namespace

Object RunRule(GraphBuilder& builder, const OpRow& row, absl::Span<const Object> operands,
               absl::Span<const std::pair<std::string_view, Object>> others) {
  return Elaborator(builder).RunRule(row, operands, others);
}

absl::StatusOr<Graph> BuildGraph(const Program& program, const std::vector<Input>& inputs) {
  Graph graph;
  auto build = [&](int depth) {
    return OnDeepStack(depth, [&] {
      GraphBuilder builder(inputs, depth);
      std::vector<Output> outputs = Elaborator(builder).Run(program);
      for (const Derivative& each : program.derivatives) outputs = Reverse(builder, outputs, each);
      graph = std::move(builder).Finish(std::move(outputs));
      return absl::OkStatus();
    });
  };
  try {
    try {
      TW_RETURN_IF_ERROR(build(kShallow));
    } catch (const GraphBuilder::TooDeep&) {
      TW_RETURN_IF_ERROR(build(kMaxDepth));
    }
    return graph;
  } catch (const ProgramError& error) {
    return error.ToStatus(program.source);
  }
}

}  // namespace tensorwise::ops
