#include "tensorwise/ops/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tensorwise/ops/limits.h"

namespace tensorwise::ops {
namespace {

// Longer symbols come before their prefixes.
constexpr std::string_view kSymbols[] = {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+",
                                         "-",   "*",  "/",  "%",  "@",  "&",  "|",  "^",  "~",  "<",
                                         ">",   "=",  "(",  ")",  "[",  "]",  ",",  ":",  "."};
constexpr std::string_view kKeywords[] = {"lambda", "if",   "else", "and",  "or",
                                          "not",    "None", "True", "False"};
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsNamePart(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Takes in trailing letters too, so that the parser refuses `1x` whole.
size_t NumberLength(std::string_view text) {
  const bool decimal = !text.starts_with("0x") && !text.starts_with("0X");
  size_t length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool exponent_sign =
        decimal && (c == '+' || c == '-') && absl::ascii_tolower(text[length - 1]) == 'e';
    if (!IsNamePart(c) && c != '.' && !exponent_sign) break;
  }
  return length;
}

bool IsQuote(char c) { return c == '\'' || c == '"'; }

// The kind and text of the token that `rest` starts with; empty text if there is none.
std::pair<TokenKind, std::string_view> Scan(std::string_view rest) {
  if (rest[0] == '\n' || rest[0] == ';') return {TokenKind::kEndOfStatement, rest.substr(0, 1)};
  if (absl::ascii_isdigit(rest[0]) ||
      (rest[0] == '.' && rest.size() > 1 && absl::ascii_isdigit(rest[1]))) {
    return {TokenKind::kNumber, rest.substr(0, NumberLength(rest))};
  }
  if (IsQuote(rest[0])) {
    const char ends[] = {rest[0], '\n', '\0'};
    const size_t end = rest.find_first_of(ends, 1);
    const bool closed = end != std::string_view::npos && rest[end] == rest[0];
    return {TokenKind::kString, rest.substr(0, closed ? end + 1 : 0)};
  }
  if (IsNamePart(rest[0])) {
    const auto word = rest.substr(0, std::ranges::find_if_not(rest, IsNamePart) - rest.begin());
    return {std::ranges::count(kKeywords, word) ? TokenKind::kSymbol : TokenKind::kName, word};
  }
  for (std::string_view symbol : kSymbols) {
    if (rest.starts_with(symbol)) return {TokenKind::kSymbol, symbol};
  }
  return {TokenKind::kSymbol, {}};
}

// The length of the space, comment or joined line that `rest` starts with.
size_t BlankLength(std::string_view rest, bool in_brackets) {
  if (rest[0] == '#') return std::min(rest.find('\n'), rest.size());
  if (rest.starts_with("\\\n")) return 2;
  if (rest.starts_with("\\\r\n")) return 3;
  return absl::ascii_isspace(rest[0]) && (in_brackets || rest[0] != '\n') ? 1 : 0;
}

void MatchBracket(const Token& token, std::vector<Token>& open) {
  if (token.text == "(" || token.text == "[") {
    if (open.size() == kMaxNesting) {
      RefuseAt(token.span, "brackets are nested more than {} deep", kMaxNesting);
    }
    open.push_back(token);
  } else if (token.text == ")" || token.text == "]") {
    if (open.empty()) RefuseAt(token.span, "'{}' closes nothing", token.text);
    if ((token.text == ")") != (open.back().text == "(")) {
      RefuseAt(token.span, "'{}' does not close '{}'", token.text, open.back().text);
    }
    open.pop_back();
  }
}

}  // namespace

std::vector<Token> Tokenize(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    Refuse("the program has {} bytes, and the limit is {}", source.size(), kMaxSourceBytes);
  }
  std::vector<Token> tokens;
  std::vector<Token> open;
  size_t at = source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  while (at < source.size()) {
    const std::string_view rest = source.substr(at);
    if (const size_t blank = BlankLength(rest, !open.empty())) {
      at += blank;
      continue;
    }
    const auto [kind, text] = Scan(rest);
    const SourceSpan span{static_cast<int32_t>(at), static_cast<int32_t>(at + text.size())};
    if (text.empty()) {
      if (kind == TokenKind::kString) RefuseAt(span, "this string is never closed");
      if (absl::ascii_isgraph(rest[0])) RefuseAt(span, "unexpected character '{}'", rest[0]);
      RefuseAt(span, "unexpected byte 0x{:02X}; outside comments a program is plain ASCII",
               static_cast<uint8_t>(rest[0]));
    }
    if (kind != TokenKind::kString && text.size() > kMaxWordBytes) {
      RefuseAt(span, "a name or a number can have {} characters at most", kMaxWordBytes);
    }
    tokens.push_back({kind, text, span});
    MatchBracket(tokens.back(), open);
    at += text.size();
  }
  if (!open.empty()) RefuseAt(open.back().span, "'{}' is never closed", open.back().text);
  const int32_t end = tokens.empty() ? 0 : tokens.back().span.end;
  tokens.push_back({TokenKind::kEndOfProgram, {}, {end, end}});
  return tokens;
}

}  // namespace tensorwise::ops
