#include "tensorwise/tests/random/bounded_program.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "fmt/ranges.h"

namespace tensorwise {
namespace {

// A shape has a letter for each axis. n and m are the arguments' ragged axes, capitals are ragged
// axes that `Derive` makes of those, and the rest are fixed. No axis is longer than this.
// clang-format off
constexpr std::pair<char, int64_t> kExtents[] = {
    {'n', kLongestN}, {'m', kLongestM}, {'1', 1}, {'3', 3}, {'5', 5}, {'c', 12}, {'w', 67},
    {'F', kLongestN}, {'D', kLongestN}, {'S', kLongestM}, {'T', kLongestM}, {'P', kLongestM + 3},
    {'C', kLongestN + kLongestM}, {'R', 3 * kLongestM}, {'M', 3 * kLongestM},
    {'I', kLongestM * kLongestM / 2}};
// clang-format on
constexpr std::string_view kDerived = "FFDDSTPCRMI";
constexpr std::string_view kFixed = "135cw";
constexpr int64_t kMostMembers = 100;
constexpr int64_t kLargestValue = 4;
// Bounds the interpreter's time.
constexpr int64_t kMostElements = 70'000;
// Several roundings of float32, or one of a maths function.
constexpr double kRounding = 1e-6;

struct Leaf {
  std::string_view name;
  std::string_view shape;
  DType dtype;
  bool nested = true;
};

constexpr Leaf kLeaves[] = {
    {"x", "n", DType::kFloat32},        {"y", "n", DType::kFloat64},
    {"i", "n", DType::kInt32},          {"h", "n", DType::kFloat16},
    {"z", "m", DType::kFloat32},        {"j", "m", DType::kInt64},
    {"p", "n3", DType::kFloat32},       {"q", "m3", DType::kFloat32},
    {"f", "n5", DType::kInt16},         {"r", "nc", DType::kFloat32},
    {"e", "mw", DType::kFloat32},       {"g", "nm", DType::kFloat32},
    {"t", "3n", DType::kFloat64},       {"u", "1n3", DType::kFloat32},
    {"o", "3mn", DType::kBFloat16},     {"s", "", DType::kFloat32},
    {"v", "3", DType::kFloat64},        {"a", "c", DType::kFloat32},
    {"b", "35", DType::kFloat32},       {"K", "", DType::kFloat32, false},
    {"A", "1", DType::kFloat32, false}, {"B", "3", DType::kFloat32, false},
    {"C", "5", DType::kInt8, false},    {"D", "c", DType::kFloat32, false},
    {"E", "w", DType::kFloat32, false}, {"F", "c3", DType::kFloat64, false}};

int64_t ExtentOf(char axis) {
  return std::ranges::find(kExtents, axis, &std::pair<char, int64_t>::first)->second;
}

int64_t SizeOf(std::string_view shape) {
  int64_t size = 1;
  for (char axis : shape) size *= ExtentOf(axis);
  return size;
}

// `text` with `index` on one axis.
std::string Indexed(std::string_view text, size_t axis, std::string_view index) {
  return fmt::format("{}[{}{}]", text, fmt::join(std::vector<std::string_view>(axis, ":,"), ""),
                     index);
}

// A float32 or float64 expression.
struct Expression {
  std::string text;
  // No element is larger, or further from its exact value.
  double size;
  double error = 0;

  // Whole numbers are exact while they fit float32.
  Expression Rounded() && {
    if (error > 0 || size >= 0x1p24) error += size * kRounding;
    return std::move(*this);
  }
  // The same elements in other places.
  Expression As(std::string moved) const { return {std::move(moved), size, error}; }
  Expression Beside(const Expression& other, std::string both) const {
    return {std::move(both), std::max(size, other.size), std::max(error, other.error)};
  }
  // It can then be neither in a branch nor before a keep.
  bool CombinesMembers() const { return text.find("batch_") != std::string::npos; }
};

class Generator {
 public:
  explicit Generator(std::mt19937_64& random)
      : random_(random), contracting_(std::mt19937_64(random)() % 4 == 0), structured_(!OneIn(3)) {}

  BoundedProgram Program() {
    std::string keeps;
    while (structured_ && OneIn(3)) {
      // One member always stays, so that `batch_min` is finite.
      const Expression test = Make("", 2);
      if (test.error > 0 || test.CombinesMembers()) continue;
      keeps += fmt::format("keep({} % 3 != 1 or member_index() == 0)\n", test.text);
    }
    std::vector<std::string> results;
    double error = 0;
    for (int64_t count = Draw(random_, 1, 3); count > 0; --count) {
      std::string shape;
      for (int64_t rank = Draw(random_, 0, 2); rank > 0; --rank) AddAxis(shape);
      const Expression result =
          Make(shape, static_cast<int>(Draw(random_, 1, structured_ ? 4 : 5)));
      results.push_back(result.text);
      error = std::max(error, result.error);
    }
    return {fmt::format("{}{}", keeps, fmt::join(results, ", ")), error};
  }

 private:
  bool OneIn(int64_t chances) { return Draw(random_, 1, chances) == 1; }
  std::string_view Pick(std::initializer_list<std::string_view> choices) {
    return choices.begin()[Draw(random_, 0, std::ssize(choices) - 1)];
  }
  char PickAxis(std::string_view axes) { return axes[Draw(random_, 0, std::ssize(axes) - 1)]; }

  // Gives its position, or -1 if the shape is too large for one more.
  int64_t AddAxis(std::string& shape) {
    const char axis = PickAxis(structured_ && OneIn(3) ? kDerived : "nnnnmm1335cw");
    if (shape.size() >= 4 || ExtentOf(axis) * SizeOf(shape) > kMostElements) return -1;
    const int64_t position = Draw(random_, 0, std::ssize(shape));
    shape.insert(position, 1, axis);
    return position;
  }

  Expression Make(const std::string& shape, int depth) {
    // Using a value again is what makes the planner choose between storing and recomputing.
    std::vector<Expression>& made = made_[shape];
    if (!made.empty() && OneIn(4)) return made[Draw(random_, 0, std::ssize(made) - 1)];
    Expression expression = MakeNew(shape, depth);
    if (expression.text.size() < 200) made_[shape].push_back(expression);
    return expression;
  }

  Expression MakeNew(const std::string& shape, int depth) {
    const size_t derived = shape.find_first_of(kDerived);
    if (derived != std::string::npos && (depth <= 0 || OneIn(2))) {
      return Derive(shape, derived, depth - 1);
    }
    if (depth <= 0) return MakeLeaf(shape);
    if (structured_ && OneIn(2)) return Structure(shape, depth - 1);
    if (contracting_ && OneIn(3)) return Contract(shape, depth - 1);
    switch (Draw(random_, 0, 9)) {
      case 0:
        return Map(Make(shape, depth - 1));
      case 1:
        return Normalise(shape, depth - 1);
      case 2:
        return Choose(shape, depth - 1);
      case 3:
        return AcrossMembers(shape, depth - 1);
      case 4:
      case 5:
      case 6:
        return Reduce(shape, depth - 1);
      default:
        const Expression a = Make(shape, depth - 1);
        return Binary(a, Broadcast(shape, depth - 1));
    }
  }

  Expression MakeLeaf(const std::string& shape) {
    std::vector<const Leaf*> fitting;
    for (const Leaf& leaf : kLeaves) {
      if (leaf.shape == shape) fitting.push_back(&leaf);
    }
    if (fitting.empty()) {
      const Expression rows = Expand(shape, ~uint64_t{1}, 0);
      return Binary(rows, Expand(shape, 1, 0));
    }
    const Leaf& leaf = *fitting[Draw(random_, 0, std::ssize(fitting) - 1)];
    if (shape.size() == 1 && OneIn(10)) {
      return {fmt::format("float32(arange(len({})))", leaf.name), 1.0 * ExtentOf(shape[0])};
    }
    if (shape.empty() && OneIn(3)) {
      return {fmt::format("float32({})", Pick({"len(x)", "q.size", "member_index()"})), kLongestN};
    }
    const bool wide = leaf.dtype == DType::kFloat32 || leaf.dtype == DType::kFloat64;
    return {fmt::format("{}({})", wide ? "" : "float32", leaf.name), kLargestValue};
  }

  // A value along the axes whose bits are set in `kept`, with None for the others.
  Expression Expand(const std::string& shape, uint64_t kept, int depth) {
    std::string part;
    std::vector<std::string_view> index;
    for (size_t k = 0; k < shape.size(); ++k) {
      index.emplace_back(kept >> k & 1 ? ":" : "None");
      if (kept >> k & 1) part += shape[k];
    }
    Expression expression = Make(part, depth);
    if (part != shape) expression.text += fmt::format("[{}]", fmt::join(index, ","));
    return expression;
  }

  Expression Broadcast(const std::string& shape, int depth) {
    return Expand(shape, random_(), depth);
  }

  Expression Map(const Expression& a) {
    if (OneIn(2)) return {fmt::format("{}({})", Pick({"abs", "relu"}), a.text), a.size, a.error};
    return {fmt::format("{}({})", Pick({"tanh", "sin", "sigmoid"}), a.text), 1,
            a.error + kRounding};
  }

  Expression Binary(const Expression& a, const Expression& b) {
    if (OneIn(4)) {
      return a.Beside(b, fmt::format("{}({}, {})", Pick({"minimum", "maximum"}), a.text, b.text));
    }
    if (OneIn(3) && a.size * b.size < 1e6) {
      return Expression{fmt::format("({} * {})", a.text, b.text), a.size * b.size,
                        a.error * b.size + b.error * (a.size + a.error)}
          .Rounded();
    }
    return Expression{fmt::format("({} {} {})", a.text, Pick({"+", "-"}), b.text), a.size + b.size,
                      a.error + b.error}
        .Rounded();
  }

  Expression Choose(const std::string& shape, int depth) {
    const Expression test = Broadcast(shape, depth);
    Expression a = Make(shape, depth);
    const Expression b = Broadcast(shape, depth);
    if (test.error > 0) return a;
    return a.Beside(b, fmt::format("where({} {}, {}, {})", test.text, Pick({"> 0", "% 3 == 1"}),
                                   a.text, b.text));
  }

  // Empty members would give infinities and NaN, which `clip` and `where` keep out of the bounds.
  Expression Reduce(const std::string& shape, int depth) {
    std::string whole = shape;
    int64_t axis = AddAxis(whole);
    if (axis < 0) return Make(shape, depth);
    double count = static_cast<double>(ExtentOf(whole[axis]));
    std::string axes = std::to_string(axis);
    if (const int64_t second = OneIn(4) ? AddAxis(whole) : -1; second >= 0) {
      count *= static_cast<double>(ExtentOf(whole[second]));
      axes = fmt::format("({}, {})", axis + (second <= axis ? 1 : 0), second);
    }
    const Expression a = Make(whole, depth);
    const int64_t kind = Draw(random_, 0, a.error > 0 ? 3 : 6);
    if (kind < 2) {
      return Expression{fmt::format("sum({}, {})", a.text, axes), a.size * count, a.error * count}
          .Rounded();
    }
    if (kind == 2) {
      return {
          fmt::format("clip({0}({1}, {2}), -{3}, {3})", Pick({"min", "max"}), a.text, axes, a.size),
          a.size, a.error + (a.size >= 0x1p24 ? a.size * kRounding : 0)};
    }
    if (kind == 3) {
      const std::string_view middle =
          structured_ && axes[0] != '('
              ? Pick({"mean({}, {})", "median({}, {})", "quantile({}, 0.3, {})"})
              : "mean({}, {})";
      return {"(lambda k: where(isnan(k), 0, k))(" +
                  fmt::format(fmt::runtime(middle), a.text, axes) + ")",
              a.size, a.error + 3 * a.size * kRounding};
    }
    if (kind < 6 && axes[0] != '(') {
      return {fmt::format("float32({}({}, {}))", Pick({"argmin", "argmax"}), a.text, axes), count};
    }
    return {
        fmt::format("float32({}({} > 1, {}))", Pick({"any", "all", "count_nonzero"}), a.text, axes),
        count};
  }

  // An einsum of two or three operands, or `@` where that says the same.
  Expression Contract(const std::string& shape, int depth) {
    std::string whole = shape;
    std::string labels = std::string("ijkl").substr(0, shape.size());
    const std::string result = labels;
    double count = 1;
    for (const char label : std::string_view(OneIn(4) ? "st" : "s")) {
      const int64_t axis = AddAxis(whole);
      if (axis < 0) return Make(shape, depth);
      labels.insert(axis, 1, label);
      count *= static_cast<double>(ExtentOf(whole[axis]));
    }
    std::vector<std::string> terms(OneIn(4) ? 3 : 2);
    const bool is_matmul =
        terms.size() == 2 && labels.size() <= 3 && result.size() + 1 == labels.size() && OneIn(2);
    if (is_matmul) {
      const int64_t rows = result.size() == 1 ? Draw(random_, 0, 1) : std::ssize(result) / 2;
      terms = {result.substr(0, rows) + "s", "s" + result.substr(rows)};
    } else {
      for (const char label : labels) {
        const int64_t owners = Draw(random_, 1, (1 << terms.size()) - 1);
        for (size_t k = 0; k < terms.size(); ++k) {
          if (owners >> k & 1) terms[k].insert(Draw(random_, 0, std::ssize(terms[k])), 1, label);
        }
      }
    }
    std::vector<std::string> texts;
    Expression product{"", count};
    for (std::string axes : terms) {
      for (char& axis : axes) axis = whole[labels.find(axis)];
      const Expression a = Make(axes, depth);
      texts.push_back(a.text);
      product = {"", product.size * a.size,
                 product.error * (a.size + a.error) + product.size * a.error};
    }
    if (product.size > 1e9) return Make(shape, depth);
    product.text = is_matmul ? fmt::format("({} @ {})", texts[0], texts[1])
                             : fmt::format("einsum('{}->{}', {})", fmt::join(terms, ","), result,
                                           fmt::join(texts, ", "));
    // Each term may add a rounding.
    if (product.error > 0 || product.size >= 0x1p24)
      product.error += product.size * count * 0x1p-24;
    return std::move(product).Rounded();
  }

  Expression Normalise(const std::string& shape, int depth) {
    Expression a = Make(shape, depth);
    if (shape.empty() || a.error > 1e-3) return a;
    const int64_t axis = Draw(random_, 0, std::ssize(shape) - 1);
    if (OneIn(2)) {
      return {fmt::format("softmax({}, {})", a.text, axis), 1, 5 * (a.error + kRounding)};
    }
    return {fmt::format("({0} - mean({0}, {1}, keepdims=True))", a.text, axis), 2 * a.size,
            2 * a.error + 5 * a.size * kRounding};
  }

  Expression AcrossMembers(const std::string& shape, int depth) {
    if (shape.find_first_not_of(kFixed) != std::string::npos) return Reduce(shape, depth);
    const Expression a = Make(shape, depth);
    if (OneIn(2)) {
      return {fmt::format("{}({})", Pick({"batch_min", "batch_max"}), a.text), a.size, a.error};
    }
    return Expression{fmt::format("batch_sum({})", a.text), a.size * kMostMembers,
                      a.error * kMostMembers}
        .Rounded();
  }

  // Makes `axis` by selecting from other axes or joining them. The ways to one axis give the same
  // lengths.
  Expression Derive(const std::string& shape, size_t axis, int depth) {
    auto from = [&](std::string_view axes) {
      return Make(std::string(shape).replace(axis, 1, axes), depth);
    };
    auto select = [&](std::string_view axes, std::string_view index) {
      const Expression a = from(axes);
      return a.As(Indexed(a.text, axis, index));
    };
    auto join = [&](std::string_view first, std::string_view second) {
      if (OneIn(2)) std::swap(first, second);
      const Expression a = from(first);
      const Expression b = from(second);
      return a.Beside(b, fmt::format("concatenate([{}, {}], {})", a.text, b.text, axis));
    };
    auto call = [&](std::string_view axes, std::string_view format) {
      const Expression a = from(axes);
      return a.As(fmt::format(fmt::runtime(format), a.text, axis));
    };
    switch (shape[axis]) {
      case 'F':
        return select("n", "x > 0");
      case 'M':
        return select("m3", "q > 0");
      case 'S':
        return select("m", "int64(s):len(x) % 7 - 3:int64(v[0]) | 1");
      case 'I':
        return select("m", Pick({"combinations(len(z), 2)[0]", "combinations(len(j), 2)[1]"}));
      case 'C':
        return join("n", "m");
      case 'T':
        return OneIn(2) ? select("m", Pick({":3", "-3:"}))
                        : call("m", "swapaxes(topk(swapaxes({0}, {1}, -1), 3), {1}, -1)");
      case 'P': {
        if (OneIn(3)) return join("m", "3");
        std::vector<std::string_view> widths(shape.size(), "(0, 0),");
        widths[axis] = Pick({"(1, 2),", "(len(x) % 4, 3 - len(x) % 4),"});
        return call("m", fmt::format("pad({{0}}, ({}))", fmt::join(widths, "")));
      }
      case 'R': {
        std::string extents;
        for (size_t k = 0; k < shape.size(); ++k) {
          extents += k == axis ? "-1," : fmt::format("k.shape[{}],", k + (k > axis ? 1 : 0));
        }
        return call(Pick({"m3", "3m"}), "(lambda k: reshape(k, (" + extents + ")))({0})");
      }
      default: {
        if (OneIn(2)) return select("n", Pick({"1:", ":-1", ":0:-1"}));
        const Expression two =
            call("n", Pick({"diff({0}, 1, {1})",
                            "swapaxes(sum(window(swapaxes({0}, 0, {1}), 2), 1), 0, {1})"}));
        return Expression{two.text, 2 * two.size, 2 * two.error}.Rounded();
      }
    }
  }

  Expression Structure(const std::string& shape, int depth) {
    if (shape.empty() || OneIn(5)) return OneIn(2) ? Branch(shape, depth) : Element(shape, depth);
    const auto axis = static_cast<size_t>(Draw(random_, 0, std::ssize(shape) - 1));
    if ((shape == "3" || shape == "5" || shape == "c") && OneIn(3)) return Histogram(shape, depth);
    if (shape[axis] == '3' && OneIn(2)) {
      const std::string part = std::string(shape).erase(axis, 1);
      const Expression a = Make(part, depth);
      const Expression b = Make(part, depth);
      return a.Beside(b, fmt::format("stack([{0}, {1}, -{0}], {2})", a.text, b.text, axis));
    }
    switch (Draw(random_, 0, 5)) {
      case 0: {
        const Expression a = Make({shape.rbegin(), shape.rend()}, depth);
        return a.As(fmt::format("transpose({})", a.text));
      }
      case 1:
        return Gather(shape, axis, depth);
      case 2:
      case 3:
        return Scan(shape, axis, depth);
      default:
        return Order(shape, axis, depth);
    }
  }

  Expression Branch(const std::string& shape, int depth) {
    const Expression test = Make("", depth);
    Expression a = Make(shape, depth);
    const Expression b = Make(shape, depth);
    if (test.error > 0 || a.CombinesMembers() || b.CombinesMembers()) return a;
    const std::string_view more =
        Pick({"", "and len(z) > 0 and z[-1] > 0", "or not len(x) or x[0] > 0"});
    return a.Beside(b, fmt::format("({} if {} > 0 {} else {})", a.text, test.text, more, b.text));
  }

  // An index that is out of range in the members that take the other branch.
  Expression Element(const std::string& shape, int depth) {
    std::string whole = shape;
    const int64_t axis = AddAxis(whole);
    Expression b = Make(shape, depth);
    if (axis < 0 || b.CombinesMembers()) return b;
    const Expression a = Make(whole, depth);
    const std::string element = Indexed("k", axis, Pick({"1", "-2", "member_index() % 2"}));
    return a.Beside(b, fmt::format("(lambda k: {} if k.shape[{}] > 1 else {})({})", element, axis,
                                   b.text, a.text));
  }

  // From an axis that is never empty.
  Expression Gather(const std::string& shape, size_t axis, int depth) {
    std::string source = shape;
    source[axis] = PickAxis("35cPP");
    const Expression places = Make({shape[axis]}, depth);
    if (places.error > 0 || SizeOf(source) > kMostElements) return Make(shape, depth);
    const Expression a = Make(source, depth);
    const std::string index =
        fmt::format("int64({0}) % (2 * k.shape[{1}]) - k.shape[{1}]", places.text, axis);
    return a.As(fmt::format("(lambda k: {})({})", Indexed("k", axis, index), a.text));
  }

  Expression Scan(const std::string& shape, size_t axis, int depth) {
    const Expression a = Make(shape, depth);
    const int64_t kind = Draw(random_, 0, a.error > 0 ? 2 : 4);
    auto call = [&](std::string_view format) {
      return fmt::format(fmt::runtime(format), a.text, axis);
    };
    if (kind < 2) return a.As(call(kind == 0 ? "cummax({}, {})" : "cummin({}, {})"));
    if (kind == 3) return {call("cumprod(sign({} + 0.5), {})"), 1};
    const auto count = static_cast<double>(ExtentOf(shape[kind == 2 ? axis : 0]));
    return Expression{call(kind == 2 ? "cumsum({}, {})" : "linear_scan(sign({0} + 3), {0})"),
                      a.size * count, a.error * count}
        .Rounded();
  }

  Expression Order(const std::string& shape, size_t axis, int depth) {
    const Expression a = Make(shape, depth);
    const int64_t kind = Draw(random_, 0, a.error > 0 ? 1 : 3);
    if (kind == 0) return a.As(Indexed(a.text, axis, "::-1"));
    if (kind == 1) return a.As(fmt::format("sort({}, {})", a.text, axis));
    const std::string order = fmt::format("argsort({}, {})", a.text, axis);
    if (kind == 2) return {"float32(" + order + ")", static_cast<double>(ExtentOf(shape[axis]))};
    const Expression b = Make(shape, depth);
    return b.As(fmt::format("take_along_axis({}, {}, {})", b.text, order, axis));
  }

  Expression Histogram(const std::string& shape, int depth) {
    std::string counted;
    for (int64_t rank = Draw(random_, 0, 2); rank > 0; --rank) AddAxis(counted);
    const Expression values = Make(counted, depth);
    if (values.error > 0) return Make(shape, depth);
    const Expression weights = OneIn(2) ? Expression{"None", 1} : Broadcast(counted, depth);
    const auto count = static_cast<double>(SizeOf(counted) * kMostMembers);
    return Expression{fmt::format("float64(batch_histogram({}, {}, -3, 4, {}))", values.text,
                                  ExtentOf(shape[0]) - 2, weights.text),
                      weights.size * count, weights.error * count}
        .Rounded();
  }

  std::mt19937_64& random_;
  // Whether it draws contractions too.
  const bool contracting_;
  // Whether it draws from selection, control, layout, scans and order too.
  const bool structured_;
  std::map<std::string, std::vector<Expression>> made_;
};

}  // namespace

BoundedProgram MakeBoundedProgram(std::mt19937_64& random) { return Generator(random).Program(); }

Named MakeBoundedArguments(std::mt19937_64& random, const Ints& n, const Ints& m) {
  const Source source = WholeNumbers(random, -kLargestValue, kLargestValue);
  Named named;
  for (const Leaf& leaf : kLeaves) {
    Shape shape;
    std::vector<Ints> lengths;
    for (char axis : leaf.shape) {
      shape.push_back(axis == 'n' || axis == 'm' ? kRagged : ExtentOf(axis));
      if (shape.back() == kRagged) lengths.push_back(axis == 'n' ? n : m);
    }
    if (!lengths.empty()) {
      named.emplace(leaf.name, MakeNested(leaf.dtype, shape, lengths, source));
    } else if (leaf.nested) {
      shape.insert(shape.begin(), std::ssize(n));
      named.emplace(leaf.name,
                    Must(NestedTensor::FromStacked(MakeTensor(leaf.dtype, shape, source))));
    } else {
      named.emplace(leaf.name, MakeTensor(leaf.dtype, shape, source));
    }
  }
  return named;
}

}  // namespace tensorwise
