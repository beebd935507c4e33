// Recursive descent, with precedence climbing for the operators.

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/ops/lexer.h"
#include "tensorwise/ops/limits.h"
#include "tensorwise/ops/syntax.h"

namespace tensorwise::ops {
namespace {

// Python's, from the loosest to the tightest.
enum Precedence : uint8_t {
  kNone,
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kUnary,
  kPower,
};

Precedence InfixPrecedence(const Token& token) {
  static constexpr std::pair<std::string_view, Precedence> kInfix[] = {
      {"or", kOr},        {"and", kAnd},       {"<", kComparison},  {"<=", kComparison},
      {">", kComparison}, {">=", kComparison}, {"==", kComparison}, {"!=", kComparison},
      {"|", kBitOr},      {"^", kBitXor},      {"&", kBitAnd},      {"<<", kShift},
      {">>", kShift},     {"+", kSum},         {"-", kSum},         {"*", kProduct},
      {"/", kProduct},    {"//", kProduct},    {"%", kProduct},     {"@", kProduct},
      {"**", kPower}};
  for (const auto& [text, precedence] : kInfix) {
    if (token.text == text) return precedence;
  }
  return kNone;
}

template <typename... Parts>
std::vector<Expression> List(Parts&&... parts) {
  std::vector<Expression> list;
  (list.push_back(std::forward<Parts>(parts)), ...);
  return list;
}

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(Tokenize(source)) {}

  Statements Program() {
    Statements statements;
    while (Peek().kind != TokenKind::kEndOfProgram) {
      if (Peek().kind == TokenKind::kEndOfStatement) {
        ++next_;
        continue;
      }
      statements.push_back(ParseStatement());
      if (!AtEndOfStatement()) Expected("an operator or the end of the statement");
    }
    if (statements.empty()) Refuse("the program is empty");
    if (!statements.back().targets.empty()) {
      RefuseAt(statements.back().value.span,
               "the last statement is the result, so it cannot be a binding");
    }
    return statements;
  }

 private:
  // Counts one level of the parser's own recursion.
  class Descent {
   public:
    explicit Descent(Parser& parser) : depth_(++parser.recursion_) {
      if (depth_ > 4 * kMaxNesting) RefuseAt(parser.Peek().span, "this is nested too deeply");
    }
    ~Descent() { --depth_; }

   private:
    int& depth_;
  };

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  bool At(std::string_view symbol) const { return Peek().text == symbol; }
  bool AtEndOfStatement() const { return Peek().kind >= TokenKind::kEndOfStatement; }
  bool Accept(std::string_view symbol) {
    if (!At(symbol)) return false;
    ++next_;
    return true;
  }
  void Expect(std::string_view symbol) {
    if (!Accept(symbol)) Expected(fmt::format("'{}'", symbol));
  }
  std::string_view ExpectName() {
    if (Peek().kind != TokenKind::kName) Expected("a name");
    return tokens_[next_++].text;
  }
  [[noreturn]] void Expected(std::string_view what) const {
    if (AtEndOfStatement()) RefuseAt(Peek().span, "expected {}, but the statement ends", what);
    RefuseAt(Peek().span, "expected {}, but found '{}'", what, Peek().text);
  }

  // The expression that runs from token `first` to the last one taken.
  Expression Make(ExpressionKind kind, size_t first, std::string_view text,
                  std::vector<Expression> parts = {}) const {
    Expression made{kind,
                    std::string(text),
                    std::move(parts),
                    {tokens_[first].span.begin, tokens_[next_ - 1].span.end}};
    for (const Expression& part : made.parts) made.depth = std::max(made.depth, part.depth + 1);
    if (made.depth > kMaxExpressionDepth) {
      RefuseAt(tokens_[next_ - 1].span, "more than {} operations are chained in one expression",
               kMaxExpressionDepth);
    }
    return made;
  }

  Statement ParseStatement() {
    Expression first = Commas(&Parser::ParseExpression);
    if (!Accept("=")) return {.value = std::move(first)};
    Statement statement{.unpacks = first.kind == ExpressionKind::kTuple};
    for (const Expression& target : statement.unpacks ? first.parts : List(first)) {
      if (target.kind != ExpressionKind::kName) RefuseAt(target.span, "only a name can be bound");
      statement.targets.push_back(target.text);
    }
    if (statement.targets.empty()) RefuseAt(first.span, "only a name can be bound");
    statement.value = Commas(&Parser::ParseExpression);
    return statement;
  }

  // One item, or a tuple if a comma follows it.
  Expression Commas(Expression (Parser::*item)()) {
    const size_t first = next_;
    Expression head = (this->*item)();
    if (!At(",")) return head;
    std::vector<Expression> items = List(std::move(head));
    while (Accept(",") && !At(")") && !At("]") && !At("=") && !AtEndOfStatement()) {
      items.push_back((this->*item)());
    }
    return Make(ExpressionKind::kTuple, first, {}, std::move(items));
  }

  Expression ParseExpression() {
    const Descent descent(*this);
    const size_t first = next_;
    if (At("lambda")) return Lambda();
    Expression value = Operators(kOr);
    if (!Accept("if")) return value;
    Expression condition = Operators(kOr);
    Expect("else");
    Expression otherwise = ParseExpression();
    return Make(ExpressionKind::kConditional, first, {},
                List(std::move(value), std::move(condition), std::move(otherwise)));
  }

  Expression Lambda() {
    const size_t first = next_++;
    std::vector<Expression> parts;
    absl::flat_hash_set<std::string_view> names;
    while (!At(":")) {
      const size_t start = next_;
      const std::string_view name = Accept("*") ? "*" : ExpectName();
      if (!names.insert(name).second) {
        RefuseAt(tokens_[start].span, "the parameter '{}' is repeated", name);
      }
      std::vector<Expression> value;
      if (name != "*" && Accept("=")) value.push_back(ParseExpression());
      parts.push_back(Make(ExpressionKind::kNamed, start, name, std::move(value)));
      if (!Accept(",")) break;
    }
    Expect(":");
    parts.push_back(ParseExpression());
    return Make(ExpressionKind::kLambda, first, {}, std::move(parts));
  }

  // Operators that bind at least as tightly as `loosest`.
  Expression Operators(int loosest) {
    const Descent descent(*this);
    const size_t first = next_;
    Expression left = Prefixed(loosest);
    bool compared = false;
    for (Precedence precedence; (precedence = InfixPrecedence(Peek())) >= loosest;) {
      const Token& symbol = tokens_[next_++];
      if (precedence == kComparison && std::exchange(compared, true)) {
        RefuseAt(symbol.span,
                 "comparisons cannot be chained; add parentheses, as in (a > 1) & (b > 2)");
      }
      Expression right = Operators(precedence == kPower ? kUnary : precedence + 1);
      left = Make(ExpressionKind::kOperator, first, symbol.text,
                  List(std::move(left), std::move(right)));
    }
    return left;
  }

  Expression Prefixed(int loosest) {
    const size_t first = next_;
    const bool negation = loosest <= kNot && At("not");
    if (!negation && !At("-") && !At("+") && !At("~")) return Postfixed();
    ++next_;
    Expression operand = Operators(negation ? kNot : kUnary);
    return Make(ExpressionKind::kOperator, first, tokens_[first].text, List(std::move(operand)));
  }

  Expression Postfixed() {
    const size_t first = next_;
    Expression value = Atom();
    while (true) {
      if (Accept(".")) {
        const std::string_view name = ExpectName();
        value = Make(ExpressionKind::kAttribute, first, name, List(std::move(value)));
      } else if (Accept("[")) {
        Expression index = Commas(&Parser::Index);
        Expect("]");
        value =
            Make(ExpressionKind::kSubscript, first, {}, List(std::move(value), std::move(index)));
      } else if (Accept("(")) {
        std::vector<Expression> parts = List(std::move(value));
        AppendArguments(parts);
        value = Make(ExpressionKind::kCall, first, {}, std::move(parts));
      } else {
        return value;
      }
    }
  }

  void AppendArguments(std::vector<Expression>& parts) {
    while (!At(")")) {
      const size_t start = next_;
      if (Peek().kind == TokenKind::kName && Peek(1).text == "=") {
        next_ += 2;
        Expression value = ParseExpression();
        parts.push_back(
            Make(ExpressionKind::kNamed, start, tokens_[start].text, List(std::move(value))));
      } else if (parts.back().kind == ExpressionKind::kNamed) {
        RefuseAt(Peek().span, "an argument by position cannot follow one by name");
      } else {
        parts.push_back(ParseExpression());
      }
      if (!Accept(",")) break;
    }
    Expect(")");
  }

  Expression Index() {
    const size_t first = next_;
    auto none = [&] { return Make(ExpressionKind::kKeyword, first, "None"); };
    std::vector<Expression> bounds = List(At(":") ? none() : ParseExpression());
    if (!At(":")) return std::move(bounds[0]);
    while (bounds.size() < 3) {
      const bool given = Accept(":") && !At(":") && !At(",") && !At("]");
      bounds.push_back(given ? ParseExpression() : none());
    }
    return Make(ExpressionKind::kSlice, first, {}, std::move(bounds));
  }

  Expression Atom() {
    const size_t first = next_;
    const Token& token = Peek();
    if (token.kind == TokenKind::kName) return Make(ExpressionKind::kName, first, ExpectName());
    if (token.kind == TokenKind::kNumber) {
      ++next_;
      std::string digits(token.text);
      std::erase(digits, '_');
      return Make(ExpressionKind::kNumber, first, digits);
    }
    if (token.kind == TokenKind::kString) {
      ++next_;
      return Make(ExpressionKind::kString, first, token.text.substr(1, token.text.size() - 2));
    }
    if (Accept("None") || Accept("True") || Accept("False") || Accept("...")) {
      return Make(ExpressionKind::kKeyword, first, token.text);
    }
    if (Accept("(")) {
      if (Accept(")")) return Make(ExpressionKind::kTuple, first, {});
      Expression inner = Commas(&Parser::ParseExpression);
      Expect(")");
      return inner;
    }
    if (!Accept("[")) Expected("a value");
    std::vector<Expression> items;
    while (!At("]")) {
      items.push_back(ParseExpression());
      if (!Accept(",")) break;
    }
    Expect("]");
    return Make(ExpressionKind::kTuple, first, "[", std::move(items));
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int recursion_ = 0;
};

}  // namespace

Statements Parse(std::string_view source) { return Parser(source).Program(); }

}  // namespace tensorwise::ops
