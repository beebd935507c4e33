// The conventions, errors and costs of gradients, and what else a Function can do with them.
#include <cmath>
#include <limits>

#include "fmt/ranges.h"
#include "tensorwise/jit/stream.h"
#include "tensorwise/ops/scalar/op.h"
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

NestedTensor Members(const std::vector<std::vector<double>>& members,
                     DType dtype = DType::kFloat64) {
  std::vector<double> all;
  Ints lengths;
  for (const std::vector<double>& member : members) {
    all.insert(all.end(), member.begin(), member.end());
    lengths.push_back(std::ssize(member));
  }
  return MakeNested(dtype, {kRagged}, {lengths}, [next = all.data()]() mutable { return *next++; });
}

// The elements of each result, to four digits, with a `|` between members.
std::string Digits(const std::vector<Value>& results) {
  std::vector<std::string> shown;
  for (const Value& result : results) {
    std::vector<std::string> members;
    for (const Tensor& member : TensorsOf(result)) {
      std::vector<double> elements(member.size());
      for (int64_t i = 0; i < member.size(); ++i) {
        elements[i] = ops::Literal::Load(member.dtype(), member.data(), i).AsDouble() + 0.0;
      }
      members.push_back(fmt::format("{:.4g}", fmt::join(elements, " ")));
    }
    shown.push_back(fmt::format("{}", fmt::join(members, "|")));
  }
  return fmt::format("{}", fmt::join(shown, "; "));
}

std::string Digits(const absl::StatusOr<Function>& function, Arguments arguments) {
  return Digits(Must(RunThere(Must(function), arguments)));
}

struct Convention {
  const char* program;
  std::vector<std::vector<double>> x;
  // Of x, and of the number w, which is 2.
  const char* gradients;
  DType dtype = DType::kFloat64;
};

TEST(GradientTest, Conventions) {
  const Convention conventions[] = {
      // Ties and corners.
      {"max(x) + 3 * min(x)", {{1, 2, 2, 1, 2}}, "1.5 0.3333 0.3333 1.5 0.3333; 0"},
      {"batch_max(max(x))", {{3, 3}, {}, {1, 3}}, "0.25 0.25||0 0.5; 0"},
      {"maximum(x, w) + 10 * minimum(x, 1)", {{1, 2, 3}}, "5 0.5 1; 1.5"},
      {"relu(x) + 10 * maximum(x, 0) + 100 * abs(x)", {{-1, 0, 1}}, "-100 5 111; 0"},
      {"sum(relu(x[x < 1])) + sum(clip(x, 0, w))", {{0, 1, 2}}, "0 1 0; 1"},
      {"norm(x) + std(x) + hypot(x[0], x[1]) + arctan2(x[0], x[1])", {{0, 0}}, "0 0; 0"},
      {"x ** w + x ** (w - 2)", {{0}}, "0; 0"},
      {"cummax(x)", {{1, 1, 0}}, "1 2 0; 0"},
      {"prod(x)", {{2, 0, 3}, {0, 5, 0}}, "0 6 0|0 0 0; 0"},
      {"cumprod(x)", {{2, 0, 3}}, "1 8 0; 0"},
      // What is not chosen.
      {"where(x > 0, sqrt(x * w), 0)", {{-1, 0, 2, NAN}}, "0 0 0.5 0; 0.5"},
      {"sum(log(x)[x > 0]) + topk(sqrt(x), 1)", {{-0.0, 4}}, "0 0.5; 0"},
      {"log(x)[1:]", {{0, 2}}, "0 0.5; 0"},
      {"w / x[0] if len(x) > 0 and x[0] != 0 else w", {{}, {0}, {1}}, "|0|-2; 3"},
      {"keep(len(x) > 0 and x[0] > 0); w * log(x[1])", {{}, {0}, {1, 1}}, "|0|0 2; 0"},
      {"keep(sum(x) > 0); batch_sum(w * sum(x))", {{NAN}, {1, 2}}, "0|2 2; 3"},
      // Empty members.
      {"mean(x) * w + w", {{}, {1, 2}}, "|1 1; 2.5"},
      {"exp(max(x) * w) + sqrt(sum(x) * w)", {{}}, "; 0"},
      {"batch_mean((mean(x) * w - 1) ** 2)", {{}, {1}}, "|2; 1"},
      {"sum(x) + w, mean(x) * w", {{}}, "; 1"},
      {"x * w", {}, "; 0"},
      // Extremes.
      {"logsumexp(x) + softmax(x)[0]", {{1e30, -1e30, -kInf}, {800, 800}}, "1 0 0|0.75 0.25; 0"},
      {"log_softmax(x)[0]", {{-1e4, 1e4}}, "1 -1; 0", DType::kFloat32},
      {"sigmoid(x) + gelu(x) + tanh(x) + logaddexp(x, 0)",
       {{-kInf, -1e30, 1e30, kInf}},
       "0 0 2 2; 0",
       DType::kFloat32},
      {"var(x)", {{1e7, 1e7 + 2}}, "-1 1; 0", DType::kFloat32},
      // Narrow floats are rounded once.
      {"x * 2048 + x + x * w / 2", {{1}}, "2050; 0.5", DType::kFloat16},
      {"sum(x * w)", {{256, 1, 1}}, "2 2 2; 258", DType::kBFloat16},
      {"float16(x) * bfloat16(x) * float32(w)", {{3}}, "12; 9"},
  };
  for (const auto& [program, members, gradients, dtype] : conventions) {
    const std::string text = program;
    const size_t last = text.rfind("; ") + 1;
    const Function function =
        CompileThere(text.substr(0, last) + "lambda x, w: (" + text.substr(last) + ")");
    const std::vector<Value> results =
        Must(RunThere(Must(function.Grad({"x", "w"})), {Members(members, dtype), 2.0}));
    EXPECT_EQ(Digits(results), gradients) << program;
    EXPECT_EQ(results[0].dtype(), dtype) << program;
  }
}

TEST(GradientTest, AnEmptyMemberAddsNothingToWeightsOrTargets) {
  const Named batch = {{"x", MakeNested(DType::kFloat64, {kRagged, 2}, {{0, 1}}, [] { return 1; })},
                       {"W", MakeTensor(DType::kFloat64, {2, 2}, [] { return 1; })},
                       {"t", Must(NestedTensor::FromStacked(Tensor::Of(std::vector{1.0, 1.0})))}};
  EXPECT_EQ(Digits(CompileThere("(mean(x, 0) @ W - t) ** 2").Grad({"W", "t"}), ArgumentsOf(batch)),
            "2 2 2 2; 0|-4");
}

TEST(GradientTest, TheSecondDerivativeOfAProductSeesItsZeros) {
  const Function first = Must(CompileThere("prod(x)").Grad({"x"}));
  EXPECT_EQ(Digits(first.Grad({"x"}), {{"x", Members({{2, 0, 3}, {0, 5, 0}})}}), "3 5 2|5 0 5");
}

TEST(GradientTest, IsAnOrdinaryFunction) {
  const NestedTensor x = Members({{1, 2}, {}, {3}});
  const Function f = CompileThere("lambda x, w: (sum(x * x * w), len(x))");
  const Function product = Must(f.Vjp({"w", "x"}, {"g", ""}));
  EXPECT_THAT(product.parameters(), testing::ElementsAre("x", "w", "g"));
  EXPECT_EQ(Digits(product, {x, 2.0, 3}), "42; 12 24||36");
  EXPECT_EQ(Digits(product.Bind({{"w", 2.0}}), {x, 3}), "42; 12 24||36");
  EXPECT_EQ(Digits(Must(f.Bind({{"w", 2.0}})).Vjp({"w"}, {"g", ""}), {x, 3}), "42");
  const Function second = Must(product.ValueAndGrad({"g"}));
  EXPECT_EQ(Digits(second, {x, 2.0, 3.0}), "42; 12 24||36; 38");
  ASSERT_EQ(second.derivatives().size(), 2);
  EXPECT_THAT(second.derivatives()[0].cotangents, testing::ElementsAre("g", ""));
  EXPECT_TRUE(second.derivatives()[1].with_value);
}

TEST(GradientTest, KeptResultsAndTheirGradientsHaveDifferentMembers) {
  const Value x = Moved(Must(Members({{9}, {1, 2}, {3}, {}, {4, 5}}).Range(1, 5)), TestDevice());
  const Function f = CompileThere("keep(len(x) > 1); x[0] * x[1]");
  const Function both = Must(f.ValueAndGrad({"x"}));
  EXPECT_EQ(Digits(both, {{"x", x}}), "2|20; 2 1|0||5 4");

  auto scalars = [](std::vector<double> values) -> Value {
    return Moved(Must(NestedTensor::FromStacked(Tensor::Of(std::move(values)))), TestDevice());
  };
  const Value value = scalars({7, 7});
  const Value into = Moved(Must(Members({{7}, {7, 7}, {7}, {}, {7, 7}}).Range(1, 5)), TestDevice());
  EXPECT_EQ(both.RunInto({{"x", x}}, {value, into}), absl::OkStatus());
  EXPECT_EQ(Digits({Moved(value, Device()), Moved(into, Device())}), "2|20; 2 1|0||5 4");
  EXPECT_THAT(both.RunInto({{"x", x}}, {value, x}).ToString(), testing::HasSubstr("overlaps"));
  EXPECT_THAT(both.RunInto({{"x", x}}, {value, scalars({7, 7, 7, 7})}).ToString(),
              testing::HasSubstr("result 1 must be writable, and have the dtype, members"));

  const Function product = Must(f.Vjp({"x"}, {"g"}));
  const Value of_kept = scalars({1, 2});
  const Value of_all = scalars({1, NAN, NAN, 2});
  EXPECT_EQ(Digits(product, {{"x", x}, {"g", of_kept}}), "2 1|0||10 8");
  EXPECT_EQ(Digits(product, {{"x", x}, {"g", of_all}}), "2 1|0||10 8");
  const Function second = Must(product.Grad({"x", "g"}));
  EXPECT_EQ(Digits(second, {{"x", x}, {"g", of_kept}}), "1 1|0||2 2; 3|9");
  EXPECT_EQ(Digits(second, {{"x", x}, {"g", of_all}}), "1 1|0||2 2; 3|0|0|9");
  ExpectRefusals({{product.Run({{"x", x}, {"g", scalars({1, 2, 3})}}),
                   "the cotangent g has 3 members but its result has 2"}});
}

TEST(GradientTest, Refusals) {
  const Value x = Moved(Members({{1, 2}, {3}}), TestDevice());
  const Tensor three = Tensor::Of(std::vector{1.0, 2.0, 3.0});
  auto f = [](const char* source) { return Must(Compile(source)); };
  auto product = [&](const char* source, const Value& g) {
    return Must(f(source).Vjp({"x"}, {"g"})).Run({{"x", x}, {"g", Moved(g, TestDevice())}});
  };
  ExpectRefusals({
      {f("x * weight").Grad({"wieght"}), "no parameter 'wieght'; did you mean 'weight'?"},
      {f("x").Grad({"x", "x"}), "the gradient of 'x' is asked for twice"},
      {f("x").Grad({}), "needs the name of an argument"},
      {f("x").Vjp({"x"}, {}), "each result needs the name of its cotangent"},
      {f("x * pi").Vjp({"x"}, {"pi"}), "'pi' is taken"},
      {f("x, x").Vjp({"x"}, {"g", "g"}), "'g' is taken"},
      {f("x").Vjp({"x"}, {"a b"}), "'a b' is not a name"},
      {Must(f("x").Vjp({"x"}, {"g"})).Run({{"x", x}}), "no argument is given for 'g'"},
      {Must(f("x, argmax(x)").Grad({"x"})).Run({{"x", x}}), "result 1 is int64, and only floats"},
      {Must(f("x * k").Grad({"k"})).Run({{"x", x}, {"k", 2}}), "k is int64, and only floats"},
      {product("x, x", x), "the program has 2 results, but 1 cotangent is named"},
      {product("sum(x)", three), "the cotangent g has the shape [3], but result 0 has []"},
      {product("x[1:]", x), "member 0: g has length 2 but a slice has length 1"},
      {product("x", Members({{1, 2}})), "the cotangent g has 1 members but its result has 2"},
      {product("batch_sum(sum(x))", x), "the cotangent g is nested, but result 0 is shared"},
      {Must(f("x[1] ** 2").Grad({"x"})).Run({{"x", x}}), "member 1: index 1 is out of range"},
  });
}

TEST(GradientTest, StreamsFlowBackThroughTotals) {
  const NestedTensor x = Members({{1, 2}, {}, {3}, {4, 6}, {5}});
  const Value table = Moved(Tensor::Of(std::vector{1.0, 2.0, 3.0}), TestDevice());
  const Function f = CompileThere(
      "keep(len(x) > 0); batch_mean(sum(table[int8(x) % 3] * (x - batch_mean(max(x))) ** 2))");
  const Function both = Must(Must(f.ValueAndGrad({"table", "x"})).Bind({{"table", table}}));
  const Value batches[] = {Moved(Must(x.Range(0, 3)), TestDevice()),
                           Moved(Must(x.Range(3, 5)), TestDevice())};
  Stream stream = Must(Stream::Open(both, {{"x", batches[0]}}));
  std::vector<NestedTensor> parts;
  for (int pass = 0; pass < stream.passes(); ++pass) {
    for (const Value& batch : batches) {
      const Stream::Results results = Must(stream.Add({{"x", batch}}));
      if (results[2]) parts.push_back(Moved(*results[2], Device()).nested());
    }
    ASSERT_EQ(stream.EndPass(), absl::OkStatus());
  }
  const Stream::Results shared = Must(stream.Finish());
  EXPECT_EQ(Digits({Moved(*shared[0], Device()), Moved(*shared[1], Device()),
                    Must(NestedTensor::Concatenate(parts))}),
            Digits(both, {{"x", x}}));
  ExpectRefusals(
      {{Stream::Open(Must(CompileThere("batch_sum(x)").Grad({"x"})), {{"x", batches[0]}}),
        "a stream cannot differentiate a batch_ function of a ragged value"}});
}

TEST(GradientTest, HasTheSameBitsAtAnyThreads) {
  std::mt19937_64 random(3);
  Ints lengths = DrawLengths(random, TestDevice().is_cpu() ? 3'000 : 40, 0, 20);
  lengths[7] = 4'000;
  const Source source = Fractions(random, -1, 1);
  const Named batch = {
      {"x", MakeNested(DType::kFloat32, {kRagged, 12}, {lengths}, source)},
      {"i", MakeNested(DType::kInt32, {kRagged}, {lengths}, Fractions(random, 0, 9))},
      {"E", MakeTensor(DType::kFloat32, {10, 12}, source)},
      {"W", MakeTensor(DType::kFloat32, {12, 12}, source)}};
  const Function f = CompileThere("mean(tanh(x @ W + E[i]) ** 2)");
  ExpectSameBitsAtAnyThreads(Must(f.Grad({"x", "E", "W"})), batch);
}

TEST(GradientTest, IsFused) {
  auto nested = [](const Shape& shape) {
    return Moved(MakeNested(DType::kFloat32, shape, {{3, 2}}, [] { return 1; }), TestDevice());
  };
  auto explain = [&](const char* source, const Shape& shape) {
    return Must(Must(CompileThere(source).Grad({"x", "y"}))
                    .Explain({{"x", nested(shape)}, {"y", nested(shape)}}));
  };
  const Explanation mse = explain("mean((x - y) ** 2)", {kRagged});
  EXPECT_EQ(std::tuple(mse.launches, mse.sweeps, mse.temporaries), std::tuple(1, 1, 0));
  const Explanation slices = explain("sum(diff(x) * y[::-1][1:]) + x[0]", {kRagged});
  EXPECT_THAT(slices.graph, testing::Not(testing::HasSubstr("scatter")));
  // It would be too large if each path through the differences had its own terms.
  EXPECT_EQ(explain("diff(x + y, 16)", {kRagged}).sweeps, 1);
  // The maximum, the sum, and the gradient. Nothing counts the maximum's ties.
  EXPECT_EQ(explain("logsumexp(x + y)", {kRagged}).sweeps, 3);
  const Explanation product = explain("sin(x.T @ y)", {kRagged, 16});
  EXPECT_THAT(product.graph, testing::ContainsRegex("product.*product.*product"));
}

}  // namespace
}  // namespace tensorwise
