// What programs mean, on the interpreter, and how their mistakes are reported.
#include "tensorwise/ops/program.h"

#include "tensorwise/nested/format.h"
#include "tensorwise/ops/interpreter.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise::ops {
namespace {

using testing::HasSubstr;

absl::StatusOr<Graph> Build(const std::string& source) {
  const absl::StatusOr<Program> program = ParseProgram(source);
  if (!program.ok()) return program.status();
  return BuildGraph(*program, {{"x", InputKind::kNested, DType::kFloat32, {kRagged}},
                               {"i", InputKind::kNested, DType::kInt8, {kRagged}},
                               {"h", InputKind::kNested, DType::kFloat16, {kRagged}},
                               {"p", InputKind::kNested, DType::kFloat32, {kRagged, 3}},
                               {"w", InputKind::kTensor, DType::kFloat64, {4}},
                               {"k", InputKind::kNumber, DType::kInt64, {}}});
}

TEST(ProgramTest, NumbersFollowPython) {
  for (const auto& [source, value] : std::vector<std::pair<std::string, double>>{
           {"-2**2", -4},
           {"2**3**2", 512},
           {"10**-3", 0.001},
           {"-7 // 2 + -7 % 2 * 10", 6},
           {"1 << 2 + 1", 8},
           {"1 | 6 & 3 ^ 8", 11},
           {"2**70 / 2**68", 4},
           {"True + True", 2},
           {"(1 << 64) / (1 << 62)", 4},
           {"uint64(3) & ((1 << 64) - 1)", 3},
           {"clip(uint8(200), -1, 300) + clip(int8(-5), 0, 1000)", 200},
           {"len(arange(9 * 10**18, -9 * 10**18))", 0},
           {"len(arange(-9 * 10**18, 9 * 10**18, 4 * 10**18))", 5},
           {"len(arange(5, 0, -2)) + 10 * len(arange(0, 1, 0.3)) + len(arange(3, 3, -1))", 43},
           {"0x10 + 1_000 + .5e1", 1021},
           {"a = 1; a = a + 1  # again\n\na * (3 +\n 4)", 14},
           {"a, b = 5, 2; a - b", 3},
           {"a = 1; f = lambda b, c=10: a + b * c; a = 5; f(2) + f(c=1, b=a)", 27},
           {"a = 1; f = lambda: a; a = 2; g = lambda a: lambda: a; a = 4; f() + g(a * 2)()", 9},
           {"f = lambda: pi; pi = 3; int8(f() > pi)", 1},
           {"twice = lambda f, a: f(f(a)); twice(lambda a: a * 3, 2)", 18},
           {"1 if 2 > 3 else 2 if 0 else 3", 3},
           {"(not 0) + (2 and 0) * 2 + (0 or 5) * 4", 5},
           {"arange(3)[7] if False else -1", -1},
           {"sum(sort(arange(3)[5::0])) if False else 4", 4},
           {"a, b = (1, 2, 3, 4)[::-2]; a * 10 + b", 42},
           {"sum(arange(10)[-10**30:10**30:4])", 12},
           {"concatenate([arange(4).reshape(2, 2).T, 7], None)[1]", 2},
           {"a = arange(6).reshape(2, 3)[arange(2) > 5]; a.reshape(len(a), -1).shape[1]", 3},
           {"(float16(arange(2) + 300) * 300)[0] / 300", 300},
           {"np.sum(arange(5)) + arange(2, 9, 3).max()", 18},
       }) {
    const Graph graph = Must(BuildGraph(Must(ParseProgram(source)), {}));
    const Tensor result = Must(Interpret(graph, {}, 1))[0][0];
    EXPECT_EQ(Literal::Load(result.dtype(), result.data(), 0).AsDouble(), value) << source;
  }
}

TEST(ProgramTest, DTypesFollowNumPy) {
  for (const auto& [source, dtype] : std::vector<std::pair<std::string, std::string>>{
           {"x / sqrt(len(x))", "float32"},
           {"x * k", "float32"},
           {"x * sum(w)", "float64"},
           {"i + 1", "int8"},
           {"i + 0.5", "float64"},
           {"i + uint8(i)", "int16"},
           {"i + h", "float16"},
           {"uint64(i) + i", "float64"},
           {"sum(i)", "int64"},
           {"sum(uint8(i))", "uint64"},
           {"max(i)", "int8"},
           {"exp(i)", "float64"},
           {"mean(h)", "float16"},
           {"x * member_index()", "float64"},
           {"where(i, x, 0)", "float32"},
           {"(x > 0) + (x < 0)", "bool"},
           {"x[0] if k else 0", "float32"},
           {"i if k else h", "float16"},
           {"concatenate([i, uint8(i)])", "int16"},
           {"cumsum(i)", "int64"},
           {"cummax(i)", "int8"},
           {"diff(x > 0)", "bool"},
           {"median(i)", "float64"},
           {"quantile(x, 0.5)", "float32"},
           {"batch_histogram(x, 2, 0, 1)", "int64"},
           {"batch_histogram(x, 2, 0, 1, i)", "float64"},
       }) {
    const Graph graph = Must(Build(source));
    EXPECT_EQ(DTypeName(graph[graph.outputs[0].node].dtype), dtype) << source;
  }
}

TEST(ProgramTest, AMistakeShowsItsPlace) {
  EXPECT_THAT(std::string(Build("d = x * 2\nsum(d) + maen(d)").status().message()),
              testing::AllOf(HasSubstr("did you mean 'mean'?"), HasSubstr("sum(d) + maen(d)\n"),
                             HasSubstr("         ^")));
}

TEST(ProgramTest, RefusesMistakes) {
  ExpectRefusals({
      {Build(" # nothing"), "the program is empty"},
      {Build("x +"), "the statement ends"},
      {Build("(x"), "never closed"},
      {Build("(x]"), "does not close"},
      {Build("x $ 1"), "unexpected character '$'"},
      {Build("x \xe2\x88\x92 1"), "unexpected byte 0xE2"},
      {Build("x > 1 & x < 2"), "parentheses"},
      {Build("1x"), "not a"},
      {Build("a, b = x; a"), "not a tuple of 2"},
      {Build("sum(x, axes=0)"), "did you mean 'axis'?"},
      {Build("sum(x, 1)"), "axis 1 is out of range"},
      {Build("sum(p, (0, -2))"), "is repeated"},
      {Build("sum(x, k)"), "known when compiling"},
      {Build("norm(p, 1)"), "by position"},
      {Build("maximum(x)"), "needs 'y'"},
      {Build("p + w"), "[ragged, 3] and [4] do not broadcast"},
      {Build("x + w, x + p[0]"), "combined with the fixed extents 3 and 4"},
      {Build("keep(k < 0); x + w, i + p[0], x * i"), "combined with the fixed extents 3 and 4"},
      {Build("x[:, :]"), "too many indices"},
      {Build("i + 300"), "300"},
      {Build("x & 1"), "integers or bools"},
      {Build("i ** -1"), "negative power"},
      {Build("len(sum(x))"), "a scalar has no length"},
      {Build("1 << -1"), "negative count"},
      {Build("arange(inf)"), "cannot have inf elements"},
      {Build("arange(nan)"), "cannot have nan elements"},
      {Build("arange(-2**63, 2**63 - 1)"), "cannot have 18446744073709551615 elements"},
      {Build("arange(uint64(2**63), 5)"), "does not fit int64"},
      {Build("clip(i, 200, 300)"), "200 does not fit int8"},
      {Build("sum(x, dtype=float32)"), "sum has no parameter 'dtype'"},
      {Build("_float(x)"), "no function '_float'"},
  });
}

TEST(ProgramTest, RefusesMistakesOfStructure) {
  ExpectRefusals({
      {Build("p[:, 3]"), "index 3 is out of range for an axis of 3"},
      {Build("x[x]"), "must be an integer or a bool, not float32"},
      {Build("x[1.5:]"), "integer scalars"},
      {Build("x[::0]"), "step of a slice cannot be 0"},
      {Build("x[k > 0]"), "use 'if' on a scalar"},
      {Build("x[[]]"), "an index cannot be an empty list"},
      {Build("p[..., ...]"), "only one '...'"},
      {Build("p[:, w > 0]"), "the extents 3 and 4 differ"},
      {Build("p.shape[k:]"), "known when compiling"},
      {Build("x if x > 0 else -x"), "use any() or all()"},
      {Build("x if k else p"), "must have one rank"},
      {Build("batch_sum(k) if len(x) else 0"), "bind its value first"},
      {Build("keep(k)"), "the last statement must be the result"},
      {Build("a = keep(k); x"), "a statement of its own"},
      {Build("a = batch_sum(k); keep(k); a"), "before any batch_ function"},
      {Build("w.reshape(3, 2)"), "[4] cannot become [3, 2]"},
      {Build("w.reshape(-1, 3)"), "4 elements do not divide"},
      {Build("w.reshape(2**32, 2**32)"), "a shape cannot have"},
      {Build("concatenate([x, p])"), "arrays of one rank"},
      {Build("concatenate(x, h)"), "a list of arrays"},
      {Build("transpose(p, (0, 0))"), "each of the 2 axes once"},
      {Build("pad(x, -1)"), "cannot pad by -1"},
      {Build("window(x, k)"), "known when compiling"},
      {Build("cumsum(p)"), "needs an axis"},
      {Build("topk(x, -1)"), "cannot take -1 values"},
      {Build("quantile(x, 50)"), "from 0 to 1, not 50"},
      {Build("combinations(k, 9)"), "from 1 to 8"},
      {Build("batch_histogram(x, 0, 0, 1)"), "bins must be from 1"},
      {Build("batch_histogram(x, 4, 1, 1)"), "hi - lo must be positive"},
  });
}

}  // namespace
}  // namespace tensorwise::ops
