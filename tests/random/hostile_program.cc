#include "tensorwise/tests/random/hostile_program.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_split.h"
#include "fmt/ranges.h"
#include "tensorwise/ops/interpreter.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/random/forms.h"
#include "tensorwise/tests/random/hostile_data.h"

namespace tensorwise {
namespace {

constexpr std::string_view kNestedShapes =
    "n;n;n;n;n;n;m;n3;n3;m3;n1;n2;nc;nw;mc;nm;nn;3n;cn;1n3;n23;3nm;n0;;;3;c;23";
constexpr std::string_view kSharedShapes = ";;1;3;c;0;3c;c3;cc";
constexpr std::string_view kLiterals =
    "0;1;2;3;(-1);7;64;300;0.5;(-2.5);1e30;1e-40;(-0.0);inf;nan;True;9223372036854775807";
// Either side of where a vector, a schedule or a chunk ends.
constexpr int64_t kEdges[] = {0, 1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 255, 256, 257};
constexpr int64_t kChunkEdges[] = {2049, 4097, 32'767, 32'768, 32'769, 65'537};
// The elements of one value in one batch, which bound the interpreter's time.
constexpr double kUsualElements = 4000;
constexpr double kMostElements = 150'000;

// The power of the members' length that an integer, or an extent, may reach.
int Degree(const ops::Graph& graph, ops::NodeId id);

int Degree(const ops::Graph& graph, ops::Dim dim) {
  if (!dim.symbol) return 0;
  const ops::Symbol& symbol = graph.symbols[dim.symbol];
  return symbol.node ? Degree(graph, symbol.node) : 1;
}

int Degree(const ops::Graph& graph, ops::NodeId id) {
  const ops::Node& node = graph[id];
  if (node.kind == ops::NodeKind::kExtent) return Degree(graph, ops::Dim::Of(node.symbol));
  int degree = 0;
  if (node.kind == ops::NodeKind::kReduce) {
    for (const int axis : node.axes) degree += Degree(graph, graph[node.operands[0]].shape[axis]);
  } else if (node.shape.empty()) {
    for (const ops::NodeId operand : node.operands) {
      const int own = Degree(graph, operand);
      degree = node.op == ops::Op::kMultiply ? degree + own : std::max(degree, own);
    }
  }
  return degree;
}

// Roughly the size of the largest value of a member of `length`.
double ElementsOf(const ops::Graph& graph, int64_t length) {
  std::map<ops::Dim, double> extents;
  double most = 1;
  for (const ops::Node& node : graph.nodes) {
    double size = 1;
    for (const ops::Dim dim : node.shape) {
      const auto [extent, is_new] = extents.emplace(dim, std::max<int64_t>(dim.fixed, 1));
      if (is_new && dim.symbol) extent->second = std::pow(length, std::max(1, Degree(graph, dim)));
      size *= extent->second;
    }
    most = std::max(most, size);
  }
  return most;
}

struct Variable {
  std::string name;
  DType dtype;
  int rank;
  // Whether its finite values are whole, and from -8 to 8.
  bool small;
  bool exact;
  bool is_argument = false;
};

class Grower {
 public:
  explicit Grower(uint64_t seed) : random_(seed), shortest_(Between(0, 2) == 0 ? 3 : 0) {}

  HostileProgram Program() {
    // Most are short, since compiling takes nearly all the time.
    const int64_t count = Between(0, 7) == 0 ? Between(3, 6) : Between(1, 2);
    while (std::ssize(values_) < count && !may_fail_) {
      const Form& form = kForms[random_() % std::size(kForms)];
      for (int tries = 0; tries < 12 && !Try(form); ++tries) {
      }
    }
    HostileProgram program;
    std::vector<std::string> results;
    std::vector<std::string> earlier = {"0"};
    for (const Variable& value : values_) {
      const bool is_last = &value == &values_.back();
      if (!is_last) earlier.push_back(value.name);
      if (!is_last && !std::ranges::count(unread_, value.name) && Between(0, 5) != 0) continue;
      results.push_back(value.name);
      if (value.exact) continue;
      program.tolerance.relative = std::max(program.tolerance.relative, ToleranceOf(value.dtype));
    }
    program.tolerance.absolute = program.tolerance.relative;
    program.source = fmt::format("{}{}", statements_, fmt::join(results, ", "));
    program.earlier_values = fmt::format("{}{}", statements_, fmt::join(earlier, ", "));
    program.batches = Batches();
    return program;
  }

 private:
  // What one attempt at a statement has drawn.
  struct Draft {
    std::vector<Parameter> parameters;
    std::map<char, Variable> operands;
    std::map<char, std::string> texts;
    bool fits = true;
  };

  static double ToleranceOf(DType dtype) {
    if (dtype == DType::kFloat64) return 1e-13;
    return dtype == DType::kFloat32 ? 4e-6 : dtype == DType::kFloat16 ? 1e-3 : 8e-3;
  }

  int64_t Between(int64_t low, int64_t high) { return Draw(random_, low, high); }
  std::string Either(std::string_view choices) {
    const std::vector<std::string> each = absl::StrSplit(std::string(choices), ';');
    return each[random_() % each.size()];
  }
  DType AnyDType() {
    const uint64_t index = random_() % (2 * std::size(kAllDTypes));
    return index < std::size(kAllDTypes) ? kAllDTypes[index]
           : index % 3 == 0              ? DType::kFloat64
                                         : DType::kFloat32;
  }

  static Variable VariableOf(const Parameter& parameter) {
    return {parameter.name,
            parameter.dtype,
            static_cast<int>(parameter.shape.size()),
            parameter.values <= Values::kSmallOrNaN,
            true,
            true};
  }

  Variable NewArgument(Draft& draft, std::string shape, bool nested, Values most) {
    draft.parameters.push_back({fmt::format("x{}", draft.parameters.size()), std::move(shape),
                                AnyDType(), static_cast<Values>(Between(0, static_cast<int>(most))),
                                nested});
    return VariableOf(draft.parameters.back());
  }

  Variable DrawOperand(Draft& draft, bool is_first) {
    if (is_first && !values_.empty() && Between(0, 3) != 0) return values_.back();
    if (!is_first && Between(0, 3) == 0) {
      return {Either(kLiterals), DType::kFloat64, 0, false, true, true};
    }
    const int64_t known = std::ssize(values_) + std::ssize(draft.parameters);
    const int64_t index = Between(0, known + known / 3);
    if (index < std::ssize(values_)) return values_[index];
    if (index < known) return VariableOf(draft.parameters[index - values_.size()]);
    const bool nested = is_first || Between(0, 2) != 0;
    return NewArgument(draft, Either(nested ? kNestedShapes : kSharedShapes), nested,
                       Values::kMostlyOdd);
  }

  const Variable& Operand(Draft& draft, char letter) {
    if (const auto found = draft.operands.find(letter); found != draft.operands.end()) {
      return found->second;
    }
    Variable operand = DrawOperand(draft, letter == 'a');
    if (!operand.exact) {
      // No simple number lies near one of these steps.
      operand.name = fmt::format("floor(clip({}, -3, 3) * 2.30277 + 0.41421)", operand.name);
      operand.small = true;
    }
    return draft.operands[letter] = operand;
  }

  static std::string Small(const Variable& operand) {
    if (operand.small || operand.dtype == DType::kBool) return operand.name;
    if (IsInteger(operand.dtype)) return fmt::format("({} % 8)", operand.name);
    return fmt::format("where(isfinite({0}), clip(round({0}), -8, 8), {0})", operand.name);
  }

  static std::string WithKnownZeros(const Variable& operand) {
    if (operand.is_argument || !IsFloat(operand.dtype)) return operand.name;
    return fmt::format("where({0} == 0, 0, {0})", operand.name);
  }

  std::string AnyInteger(Draft& draft) {
    const Variable other = DrawOperand(draft, false);
    if (!other.exact || Between(0, 2) == 0) return fmt::format("({})", Between(-3, 3));
    return fmt::format(fmt::runtime(Either("({0}.size % 5 - 1);(member_index() % 4 - 1);"
                                           "(int64(max({0})) % 7 - 3)")),
                       other.name);
  }

  // The text for a placeholder of forms.h.
  std::string Fill(Draft& draft, char letter) {
    const Variable a = Operand(draft, 'a');
    switch (letter) {
      case 'a':
      case 'b':
      case 'c':
        return Operand(draft, letter).name;
      case 's':
      case 't':
        return Small(Operand(draft, letter == 's' ? 'a' : 'b'));
      case 'y':
      case 'z':
        return WithKnownZeros(Operand(draft, letter == 'y' ? 'a' : 'b'));
      case 'w':
        draft.fits &= !IsFloat(a.dtype);
        return a.name;
      case 'd':
      case 'e':
        draft.fits &= a.rank > 0;
        return std::to_string(Between(-a.rank, std::max(a.rank - 1, 0)));
      case 'D':
        return Expand(draft, "{;, $d;, $d;, ($d, $e)}{;;, keepdims=True}");
      case ':': {
        const int axis = std::stoi(Expand(draft, "$d"));
        const std::vector<std::string_view> colons(axis < 0 ? axis + a.rank : axis, ":, ");
        return fmt::format("{}", fmt::join(colons, ""));
      }
      case 'n':
      case 'p':
        return std::to_string(Between(letter == 'p' ? 1 : 0, 3));
      case 'T':
        return std::string(DTypeName(AnyDType()));
      default:
        return AnyInteger(draft);
    }
  }

  std::string Expand(Draft& draft, std::string text) {
    for (size_t close = text.find('}'); close != std::string::npos; close = text.find('}')) {
      const size_t open = text.rfind('{', close);
      text.replace(open, close - open + 1, Either(text.substr(open + 1, close - open - 1)));
    }
    for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$')) {
      const char letter = text[at + 1];
      if (letter == '\'') {
        const std::string shape = text.substr(at + 2, text.find('\'', at + 2) - at - 2);
        const bool nested = shape.find_first_of("nm") != std::string::npos;
        text.replace(at, shape.size() + 3,
                     NewArgument(draft, shape, nested, Values::kSmallOrNaN).name);
        continue;
      }
      if (!draft.texts.contains(letter)) draft.texts[letter] = Fill(draft, letter);
      text.replace(at, 2, draft.texts[letter]);
    }
    return text;
  }

  // Adds a statement of this form, if the one drawn is well typed and not too large.
  bool Try(const Form& form) {
    Draft draft{parameters_};
    const std::string text = Expand(draft, std::string(form.text));
    if (!draft.fits) return false;
    const bool has_value = form.rounding != Rounding::kNoValue;
    const std::string name = has_value ? fmt::format("v{}", values_.size()) : "0";
    const std::string statements = statements_ + (has_value ? name + " = " : "") + text + "\n";
    std::vector<ops::Input> inputs;
    inputs.reserve(draft.parameters.size());
    for (const Parameter& parameter : draft.parameters) inputs.push_back(parameter.Type());
    const absl::StatusOr<ops::Program> program = ops::ParseProgram(statements + name);
    if (!program.ok()) return false;
    absl::StatusOr<ops::Graph> graph = ops::BuildGraph(*program, inputs);
    if (!graph.ok() || ElementsOf(*graph, 5) > kUsualElements) return false;

    // A statement that fails on ordinary members is rare, and the last.
    const Named probe = MakeHostileBatch(random_, draft.parameters, {3, shortest_, 4}, {4, 5, 3});
    std::vector<Value> values;
    for (const ops::Input& input : graph->inputs) values.push_back(probe.at(input.name));
    if (!ops::Interpret(*graph, values, 3).ok()) {
      if (!has_value || Between(0, 15) != 0) return false;
      may_fail_ = true;
    }

    bool small = form.rounding == Rounding::kMoves;
    for (const auto& [letter, operand] : draft.operands) small &= operand.small;
    std::erase_if(unread_, [&](const auto& value) { return text.find(value) != text.npos; });
    if (has_value) {
      const ops::Node& node = (*graph)[graph->outputs[0].node];
      values_.push_back({name, node.dtype, static_cast<int>(node.shape.size()), small,
                         form.rounding != Rounding::kInexact || !IsFloat(node.dtype)});
      unread_.push_back(name);
    }
    statements_ = statements;
    parameters_ = std::move(draft.parameters);
    graphs_.push_back(*std::move(graph));
    return true;
  }

  // Cuts the lengths down until the interpreter has at most `elements` in a value.
  Named BatchOf(Ints n, double elements) {
    auto size = [&](int64_t length) {
      double most = 0;
      for (const ops::Graph& graph : graphs_) most = std::max(most, ElementsOf(graph, length));
      return most;
    };
    Ints m;
    for (size_t k = 0; k < n.size(); ++k) {
      while (n[k] > 4 && size(n[k]) > elements) n[k] /= 2;
      n[k] = std::max(n[k], shortest_);
      m.push_back(Between(0, 3) == 0 ? n[k] : Between(shortest_, n[k]));
      elements -= size(n[k]);
      if (elements < 0) n.resize(k + 1);
    }
    return MakeHostileBatch(random_, parameters_, n, m);
  }

  std::vector<Named> Batches() {
    Ints edges(Between(1, 20));
    const int64_t last_edge = Between(8, std::ssize(kEdges) - 1);
    for (int64_t& length : edges) length = kEdges[Between(0, last_edge)];
    std::vector<Named> batches = {BatchOf(DrawLengths(random_, 70, 0, 4), kUsualElements),
                                  BatchOf(edges, kUsualElements),
                                  BatchOf(Ints(Between(0, 2), 0), kUsualElements)};
    if (Between(0, 24) == 0) {
      const int64_t longest = kChunkEdges[random_() % std::size(kChunkEdges)];
      batches.push_back(BatchOf({2, longest, 0, 17}, kMostElements));
    }
    return batches;
  }

  std::mt19937_64 random_;
  // No member is shorter.
  const int64_t shortest_;
  std::vector<Parameter> parameters_;
  std::vector<Variable> values_;
  std::vector<std::string> unread_;
  std::string statements_;
  // Of each statement.
  std::vector<ops::Graph> graphs_;
  bool may_fail_ = false;
};

}  // namespace

HostileProgram MakeHostileProgram(uint64_t seed) { return Grower(seed).Program(); }

}  // namespace tensorwise
