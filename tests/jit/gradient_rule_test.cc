// Gradients against finite differences of the interpreter, in float64.
#include <cmath>
#include <numeric>
#include <utility>

#include "fmt/ranges.h"
#include "tensorwise/ops/interpreter.h"
#include "tensorwise/ops/op_table.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/jit/harness.h"
#include "tensorwise/tests/ops/rows.h"

namespace tensorwise {
namespace {

using Names = std::vector<std::string>;

// A program and arguments to differentiate it at.
struct Point {
  ops::Program program;
  Named arguments;
  Names names = {"x", "y", "w"};
};

const double* ElementsOf(const Value& value) { return value.values().elements<double>().data(); }

ops::Graph GraphAt(const Point& point) {
  std::vector<ops::Input> inputs;
  for (const std::string& name : point.program.parameters) {
    const Value& value = point.arguments.at(name);
    inputs.push_back({name, value.is_nested() ? ops::InputKind::kNested : ops::InputKind::kTensor,
                      value.dtype(),
                      value.is_nested() ? value.nested().member_shape() : value.tensor().shape()});
  }
  return Must(ops::BuildGraph(point.program, inputs));
}

Value Packed(const ops::Graph& graph, const ops::Output& output, const std::vector<Tensor>& parts) {
  if (!output.per_member) return parts[0];
  Shape shape;
  NestedTensor::Axes axes;
  for (const ops::Dim dim : graph[output.node].shape) {
    Ints lengths;
    for (const Tensor& part : parts) lengths.push_back(part.shape()[shape.size()]);
    if (dim.symbol) axes.push_back(Axis(lengths));
    shape.push_back(dim.symbol ? kRagged : dim.fixed);
  }
  std::vector<double> all;
  for (const Tensor& part : parts) {
    all.insert(all.end(), part.elements<double>().begin(), part.elements<double>().end());
  }
  return Must(NestedTensor::Create(Tensor::Of(std::move(all)), std::ssize(parts), shape, axes));
}

std::vector<Value> Interpreted(const ops::Graph& graph, const Named& arguments) {
  std::vector<Value> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ops::Input& input : graph.inputs) inputs.push_back(arguments.at(input.name));
  const auto parts = Must(ops::Interpret(graph, inputs, arguments.at("x").nested().members()));
  std::vector<Value> results;
  for (const ops::Output& output : graph.outputs) {
    EXPECT_EQ(graph[output.node].dtype, DType::kFloat64);
    results.push_back(Packed(graph, output, parts[results.size()]));
  }
  return results;
}

Value Like(const Value& value, const Source& source) {
  const Tensor values = MakeTensor(DType::kFloat64, value.values().shape(), source);
  if (!value.is_nested()) return values;
  const NestedTensor& nested = value.nested();
  return Must(
      NestedTensor::Create(values, nested.members(), nested.member_shape(), nested.ragged_axes()));
}

// Of the results times their `weights`, along the `directions` of some arguments. What is not
// finite, as the mean of nothing is, adds nothing.
double CentralDifference(const ops::Graph& graph, const Named& centre, const Named& directions,
                         const std::vector<Value>& weights) {
  constexpr double kStep = 1e-7;
  auto results_at = [&](double step) {
    Named moved = centre;
    for (const auto& [name, direction] : directions) {
      const double* from = ElementsOf(centre.at(name));
      const double* along = ElementsOf(direction);
      moved.at(name) = Like(direction, [&] { return *from++ + step * *along++; });
    }
    return Interpreted(graph, moved);
  };
  const std::vector<Value> above = results_at(kStep);
  const std::vector<Value> below = results_at(-kStep);
  double sum = 0;
  for (size_t k = 0; k < above.size(); ++k) {
    const double* const high = ElementsOf(above[k]);
    const double* const low = ElementsOf(below[k]);
    const double* const weight = ElementsOf(weights[k]);
    for (int64_t i = 0, size = above[k].values().size(); i < size; ++i) {
      if (std::isfinite(high[i])) sum += (high[i] - low[i]) * weight[i];
    }
  }
  return sum / (2 * kStep);
}

// Checks the vector-Jacobian product with random cotangents, along a random direction of each
// argument, or of all at once if they are `many`. Gives it, to be differentiated in turn. It runs
// in the interpreter, unless there is a function to `compile`.
Point ExpectDerivative(const Point& point, const Function* compile = nullptr, bool many = false) {
  std::mt19937_64 random(5);
  const Source source = Fractions(random, -1, 1);
  const ops::Graph graph = GraphAt(point);
  Point product = point;
  Names added;
  std::vector<Value> weights;
  for (const Value& result : Interpreted(graph, point.arguments)) {
    added.push_back(fmt::format("g{}", product.arguments.size()));
    product.arguments.emplace(added.back(), weights.emplace_back(Like(result, source)));
  }
  product.program = Must(ops::Derive(point.program, {point.names, added}));
  product.names.push_back(added[0]);
  const std::vector<Value> gradients =
      compile != nullptr
          ? Must(RunThere(Must(compile->Vjp(point.names, added)), ArgumentsOf(product.arguments)))
          : Interpreted(GraphAt(product), product.arguments);
  Named directions;
  double slope = 0;
  for (size_t k = 0; k < gradients.size(); ++k) {
    const Value direction = Like(point.arguments.at(point.names[k]), source);
    const int64_t size = direction.values().size();
    if (gradients[k].values().size() != size) throw std::length_error(point.names[k]);
    const double* const along = ElementsOf(direction);
    slope = std::inner_product(along, along + size, ElementsOf(gradients[k]), slope);
    directions.emplace(point.names[k], direction);
    if (many && k + 1 < gradients.size()) continue;
    const double wanted = CentralDifference(graph, point.arguments, directions, weights);
    EXPECT_NEAR(slope, wanted, 1e-6 * (1 + std::abs(wanted))) << "along " << point.names[k];
    directions.clear();
    slope = 0;
  }
  return product;
}

// Rows this wide are loops, which compile several times faster than rows that are written out.
constexpr int64_t kWidth = 9;
const Ints kTiny = {0, 1, 2, 5, 0, 3};
// With a member of more than one chunk.
const Ints kSplit = {1, 3'700, 0, 2};

// x and y are [ragged, width] and w is a shared [width], all between -1 and 1.
Point PointOf(const std::string& source, const Ints& lengths, int64_t width = kWidth) {
  std::mt19937_64 random(11);
  const Source values = Fractions(random, -0.9, 0.9);
  return {Must(ops::ParseProgram(source)),
          {{"x", MakeNested(DType::kFloat64, {kRagged, width}, {lengths}, values)},
           {"y", MakeNested(DType::kFloat64, {kRagged, width}, {lengths}, values)},
           {"w", MakeTensor(DType::kFloat64, {width}, values)}}};
}

std::string SourceFor(const std::string& results) {
  return "u = x * w; lambda x, y, w: (" + results + ")";
}

void ExpectTwoDerivatives(const std::string& results) {
  SCOPED_TRACE(results);
  const Point first = ExpectDerivative(PointOf(SourceFor(results), kTiny));
  SCOPED_TRACE("the second derivative");
  ExpectDerivative(first);
}

void ExpectOnDevice(const std::string& results, bool splits, int64_t width = kWidth) {
  SCOPED_TRACE(results);
  const Function function = CompileThere(SourceFor(results));
  ExpectDerivative(PointOf(function.source(), kTiny, width), &function);
  if (splits) ExpectDerivative(PointOf(function.source(), kSplit, width), &function, /*many=*/true);
}

// The rows that need other arguments than `u, y, x`. Steps take `x`, since a change of `w`
// would cross some.
const std::map<std::string_view, std::string_view> kCases = {
    {"len", "len(x) * u"},
    {"arange", "arange(w[0], 3, w[1] + 2) * sum(x[:2])"},
    {"member_index", "member_index() * u"},
    {"sign", "sign(x) * y"},
    {"floor", "floor(x) * y"},
    {"ceil", "ceil(x) * y"},
    {"trunc", "trunc(3 * x) * y"},
    {"round", "round(x) * y"},
    {"sqrt", "sqrt(u + 1)"},
    {"rsqrt", "rsqrt(u + 1)"},
    {"cbrt", "cbrt(u - 1)"},
    {"log", "log(u + 1)"},
    {"log2", "log2(u + 1)"},
    {"log10", "log10(u + 1)"},
    {"clip", "clip(u, -0.2, 0.3) + clip(y, x, w)"},
    {"isnan", "isnan(u) + y"},
    {"isinf", "isinf(u) + y"},
    {"isfinite", "isfinite(u) * y"},
    {"bitwise_count", "bitwise_count(int32(9 * x)) * y"},
    {"where", "where(y > 0, sin(u), x * y)"},
    {"astype", "astype(u, float64) * astype(3 * y, int32)"},
    {"float64", "float64(u)"},
    {"prod", "prod(1 + u / len(x), 0), prod(u, 1)"},
    {"argmin", "argmin(x) * w"},
    {"argmax", "argmax(x, 1) * y[:, 0]"},
    {"any", "any(x > 0) * y"},
    {"all", "all(x > 0, 0) * y"},
    {"count_nonzero", "count_nonzero(x > 0) * y / len(y)"},
    {"norm", "norm(u), norm(y, axis=1)"},
    {"softmax", "softmax(u, 0) * len(u), softmax(y)"},
    {"layer_norm", "layer_norm(u.T, 0.1)"},
    {"matmul", "matmul(u.T, y), matmul(x, w)"},
    {"dot", "dot(u, y[:3].T)"},
    {"outer", "outer(u[:, 0], w)"},
    {"einsum", "einsum('ij,ik,k->j', u, y, w), einsum('ii', x.T @ y)"},
    {"conv2d", "conv2d(stack([u, y]), outer(w[:4], w[3:]).reshape(2, 2, 2, 3), (2, 1), 1)"},
    {"max_pool2d", "max_pool2d(pad(x, 1)[None], 3, 2, 1) * w[0]"},
    {"avg_pool2d", "avg_pool2d(u[None], 2, 1, 1)"},
    {"ternary", "ternary(x, 0.3) * y, ternary(x, 0.3) @ binary(y[:2], 0).T * w[0]"},
    {"binary", "binary(x, 0) * y"},
    {"swapaxes", "swapaxes(u, 0, 1)"},
    {"reshape", "reshape(u, (3, -1))"},
    {"concatenate", "concatenate([u, y[1:], w[None]])"},
    {"stack", "stack([u, y], 1)"},
    {"pad", "pad(u, ((1, 2), (0, 1)), constant_values=w[0])"},
    {"window", "window(u, 3)"},
    {"take_along_axis", "take_along_axis(u, int8(y > 0) - 1)"},
    {"cumprod", "cumprod(1 + u / len(x), 0)"},
    {"diff", "diff(u, 2, 0)"},
    {"linear_scan", "linear_scan(u, y)"},
    // Of many close values, a step would make some change places.
    {"sort", "sort(u, 1), sort(y / 9 + (arange(len(y)) * 1237 % 4001)[:, None] / 4, 0)"},
    {"argsort", "y[argsort(x[:9, 0])]"},
    {"topk", "topk(u.T, 3)"},
    {"median", "median(u, 0)"},
    {"quantile", "quantile(u, [0.25, 1], 0), quantile(y[:9], w[0] ** 2)"},
    {"combinations", "u[combinations(minimum(len(u), 9), 2)[0]]"},
    {"batch_histogram", "batch_histogram(y, 3, -0.5, 0.5, u)"},
    {"+", "u + y"},
    {"-", "u - y"},
    {"prefix -", "-u"},
    {"*", "u * y"},
    {"/", "u / (y + 2)"},
    {"//", "x // 0.3 * y"},
    {"%", "(3 * x) % (y + 1)"},
    {"**", "(u + 1) ** y + x ** 5 + 2 ** w"},
};

// Empty for a row that is checked through others.
std::string CaseOf(const ops::OpRow& row) {
  using enum ops::OpGroup;
  if (const auto found = kCases.find(row.name); found != kCases.end()) {
    return std::string(found->second);
  }
  if (row.name.starts_with('_') || row.name == "keep") return "";
  // Finite differences cannot see through a narrower float; see GradientTest.
  if (DTypeFromName(row.name)) return fmt::format("{}(floor(3 * x + 3)) * y", row.name);
  auto call = [&](absl::Span<const std::string_view> arrays, std::string_view axis = "") {
    return fmt::format("{}({}{})", row.name, RequiredArguments(row, arrays), axis);
  };
  if (row.group == kReduction) return call({"u", "y", "x"}, ", 0") + ", " + call({"y", "u", "x"});
  if (row.group == kAcrossMembers) return call({"sum(u, 0) + w", "sum(y, 0)"});
  const bool takes_axis = row.group == kNormaliser || row.group == kScan || row.group == kOrder;
  return call({"u", "y", "x"}, takes_axis ? ", 0" : "");
}

Names AllCases() {
  Names cases;
  for (const ops::OpRow& row : ops::OpTable()) {
    if (const std::string text = CaseOf(row); !text.empty()) cases.push_back(text);
  }
  return cases;
}

const Names kMixtures = {
    // Filters.
    "log(u)[u > 0], sqrt(u[:, 0])[u[:, 0] > 0], sum(log(y)[y > 0]), w[sum(x, 0) > 0]",
    "log(y)[y[:, 1] > 0, 1], sin(u[y[:, 0] > 0] @ (x.T @ y)), sum(softmax(u[y > 0]) ** 2)",
    // Indices.
    "u[::-2], y[len(y) // 2::len(y) + 1], w[int8(x > 0)], u[:, [1, 1, 0]], w[:len(x)]",
    "x[arange(len(x)), int8(y[:, 0] > 0)], sin(y)[arange(2 * len(y)) % len(y)]",
    // What is not chosen.
    "log(x[1] ** 2) * w if len(x) > 1 else w ** 2, u[1:] if len(x) > 2 else y",
    "sum(u[1:] * y[:2]) if len(x) == 3 else 0, u.reshape(3, 9) if len(x) == 3 else y",
    "where(x > 0, sqrt(x), 0), where(len(x) > 0, sum(u) / len(x), 0)",
    "where(len(x) > 9, x * log(w), y), where(x[:, :1] > 0, log(x[:, :1]) @ w[None], 0)",
    "where(cummin(x, 0) > 0, cumprod(sqrt(x), 0), 0), where(y[:, :1] > 0, sqrt(y[:, :1]), 0)[::-1]",
    "where((x < 2) & (w > 0), y @ log(w * w[:, None] ** 2), 0), sum(sqrt(y)[y[:, 0] > 2] @ w)",
    // Shared values, and two ragged axes.
    "(u - batch_mean(sum(u, 0))) * batch_max(max(y)), batch_sum(w), w * w",
    "mean(min(sum((u[:, None] - y[1:]) ** 2, -1), 0)), softmax(u @ y.T) @ x",
};

TEST(GradientRuleTest, EveryRowHasTwoDerivatives) {
  for (const std::string& results : AllCases()) ExpectTwoDerivatives(results);
  for (const std::string& results : kMixtures) ExpectTwoDerivatives(results);
}

// Each result has its own random cotangent, so many can share a program.
TEST(CompiledGradientTest, EveryRow) {
  constexpr size_t kTogether = 10;
  const Names cases = AllCases();
  for (size_t first = 0; first < cases.size(); first += kTogether) {
    const auto some = absl::MakeSpan(cases).subspan(first, kTogether);
    ExpectOnDevice(fmt::format("{}", fmt::join(some, ", ")), /*splits=*/true);
  }
}

TEST(CompiledGradientTest, Mixtures) {
  for (const std::string& results : kMixtures) ExpectOnDevice(results, /*splits=*/false);
  ExpectOnDevice("max(u[1:], 0), logsumexp(y)", /*splits=*/false, /*width=*/2);
}

// A keep that only batch_ functions follow may be a mask.
TEST(CompiledGradientTest, CheapKeep) {
  const Function function = CompileThere(
      "t = sum(concatenate([x[:, 0], w])); keep(t > 0); lambda x, y, w: batch_sum(t * t)");
  Point point = PointOf(function.source(), kTiny);
  point.names = {"w"};
  ExpectDerivative(point, &function);
}

TEST(CompiledGradientTest, Keep) {
  const Function function =
      CompileThere("keep(len(x) > 1); d = x[1] * w; keep(len(x) != 5); d * y, batch_sum(sin(d))");
  for (const Ints& lengths : {kTiny, kSplit, Ints{1, 0}, Ints{2, 3}}) {
    ExpectDerivative(PointOf(function.source(), lengths), &function, /*many=*/true);
  }
}

}  // namespace
}  // namespace tensorwise
