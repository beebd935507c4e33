// Hostile programs. One that escaped its limit would crash, or would not end.
#include "tensorwise/ops/limits.h"

#include "absl/strings/str_cat.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/ops/deep_stack.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/nested/helpers.h"
#include "tensorwise/tests/ops/small_stack.h"

namespace tensorwise::ops {
namespace {

absl::StatusOr<Graph> Expanded(const std::string& source, int derivatives = 0) {
  absl::StatusOr<Program> program = ParseProgram(source);
  while (program.ok() && derivatives-- > 0) program = Derive(*std::move(program), {{"x"}});
  if (!program.ok()) return program.status();
  return BuildGraph(*program, {{"x", InputKind::kNested, DType::kFloat32, {kRagged}},
                               {"w", InputKind::kTensor, DType::kFloat32, {4, 4}}});
}

// With the number of each repetition in the place of any `{}`.
std::string Repeated(std::string_view text, int times) {
  std::string all;
  for (int k = 0; k < times; ++k) all += fmt::format(fmt::runtime(text), k);
  return all;
}

// Runs `body` 2**40 times, though it is never deep and makes nothing new.
std::string Endlessly(const std::string& body) {
  return "f = lambda a: " + body + "\ntwice = lambda g: lambda a: (g(a), g(a))[0]\n" +
         Repeated("f = twice(f)\n", 40) + "f(x)";
}

TEST(LimitsTest, RefusesWhatIsTooLarge) {
  ExpectRefusals({
      {Expanded(std::string(2 << 20, ' ') + "x"), "the limit is"},
      {Expanded(std::string(1001, 'x')), "1000 characters at most"},
      {Expanded(std::string(1001, '1')), "1000 characters at most"},
      {Expanded(Repeated("x, ", 1001)), "1000 results at most"},
      {Expanded(Repeated("keep(len(x))\n", 65) + "x"), "64 keeps at most"},
      {Expanded("x[" + Repeated("None, ", 20) + ":]"), "more than 16 axes"},
      {Expanded("x.reshape(" + Repeated("1, ", 20) + "-1)"), "more than 16 axes"},
      {Expanded("arange(2**40)[:, None] + arange(2**40)"), "too large"},
      {Expanded(Repeated("x * {}.5\n", 40'000)), "more than 100000 operations"},
      {Expanded("sum(sin(x) * exp(x) / softmax(x))", 30), "more than 100000 operations"},
      {Expanded(Repeated("x = sin(x)\n", kMaxDepth - 9) + "x", 1), "in the gradient: more than"},
  });
}

TEST(LimitsTest, RefusesWhatIsTooDeep) {
  OnSmallStack([] {
    ExpectRefusals({
        {Expanded(Repeated("(", 5000) + "x" + Repeated(")", 5000)), "nested"},
        {Expanded(Repeated("-", 50'000) + "x"), "nested"},
        {Expanded(Repeated("x if 1 else ", 5000) + "x"), "nested"},
        {Expanded(Repeated("lambda: ", 5000) + "x"), "nested"},
        {Expanded("x" + Repeated(" + x", 50'000)), "chained"},
        {Expanded("x" + Repeated(".T", 50'000)), "chained"},
        {Expanded("x" + Repeated("[:]", 50'000)), "chained"},
        {Expanded(Repeated("x = x + 1\n", kMaxDepth + 1) + "x"), "chained"},
        {Expanded("concatenate([" + Repeated("x, ", 5000) + "])"), "chained"},
        {Expanded("f = lambda g: g(g); f(f)"), "cannot call itself"},
        {Expanded("f = lambda g: (lambda a=g(g): a)(); f(f)"), "cannot call itself"},
        {Expanded("f = lambda g: 1 and (g(g) if 1 else 0); f(f)"), "cannot call itself"},
        {Expanded(Repeated("x = [x]\n", 50'000) + "stack(x)"), "tuples are nested"},
    });
  });
}

TEST(LimitsTest, TheLongestChainsNeedNoLargeStack) {
  OnSmallStack([] {
    const std::string steps = Repeated("s = sin(s)\n", kMaxDepth - 20);
    for (const auto& [source, derivatives] : std::vector<std::pair<std::string, int>>{
             {"x" + Repeated(" + x", kMaxExpressionDepth - 1), 0},
             {Repeated("-", 390) + "x", 1},
             {Repeated("abs(", kMaxNesting) + "x" + Repeated(")", kMaxNesting), 1},
             {"s = x[x > 0]\n" + steps + "sum(s)", 0},
             {"s = binary(x, 0)\n" + Repeated("s = where(x > {}, s, 1)\n", 400) + "s @ s", 0},
         }) {
      EXPECT_EQ(Expanded(source, derivatives).status(), absl::OkStatus()) << source.substr(0, 40);
    }
  });
}

TEST(LimitsTest, WhatIsThrownOnADeepStackReachesTheCaller) {
  OnSmallStack([] {
    EXPECT_THROW(OnDeepStack(1, []() -> absl::Status { throw std::bad_alloc(); }).IgnoreError(),
                 std::bad_alloc);
  });
}

TEST(LimitsTest, CountsWorkThatMakesNoOperation) {
  const std::string tuple = "t = " + Repeated("x, ", 10'000) + "\n";
  const std::string lambda = "k = lambda " + Repeated("p{}=0, ", 10'000) + ": ";
  const std::string ring = "'ab,bc,cd,de,ef,fg,gh,hi,ij,jk,kl,la', " + Repeated("w, ", 12);
  for (const std::string& source : {
           Endlessly("a"),
           Endlessly("diff(a, 16)"),
           Endlessly("1e308 // 3e-308"),
           Endlessly("0." + std::string(990, '1')),
           tuple + Endlessly("t[:]"),
           tuple + Endlessly("t if 1 else t"),
           lambda + "p0\n" + Endlessly("k(" + Repeated("p{}=a, ", 10'000) + ")"),
           lambda + "(" + Repeated("x, ", 100'000) + ")\n" + Endlessly("k()"),
           Endlessly("einsum('" + std::string(500'000, ' ') + "i', a)"),
           Endlessly("einsum(" + ring + ")"),
           Repeated("x = [" + Repeated("x, ", 100) + "]\n", 6) + "stack(x)",
           "s = cumsum(x[x > 0])\n" + Repeated("s = sin(s)\n", 900) + Endlessly("sum(s)"),
           "s = binary(x, 0)\n" + Repeated("s = where(x > {}, s, 1)\n", 400) + Endlessly("s @ s"),
       }) {
    SCOPED_TRACE(source.substr(0, 60));
    ExpectRefusals({{Expanded(source), "steps to expand"}});
  }
  ExpectRefusals({{Expanded(Repeated("x * {}.5\n", 1000) + "sum(x)", 1000), "steps to expand"}});
}

TEST(LimitsTest, ALongProgramCanReachTheLimitOnOperations) {
  constexpr int kTerms = 1500;
  const std::string source = absl::StrCat(Repeated("a{0} = sum(tanh(x[{0}:] * {0}.5))\n", kTerms),
                                          "sum(stack([", Repeated("a{}, ", kTerms), "]))");
  EXPECT_GT(Must(Expanded(source, 1)).nodes.size(), kMaxOperations / 2);
  EXPECT_TRUE(Expanded(Repeated("a{}=x\n", 100'000) + "a0").ok());
  EXPECT_TRUE(
      Expanded("einsum('" + Repeated("ij,", 255) + "ij', " + Repeated("w, ", 256) + ")").ok());
}

TEST(LimitsTest, FindsANearNameAmongMany) {
  ExpectRefusals(
      {{Expanded(Repeated("a{}=x\n", 90'000) + "mine = abs; mien(x)"), "did you mean 'mine'?"}});
}

}  // namespace
}  // namespace tensorwise::ops
