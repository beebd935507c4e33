// Contractions against the interpreter, on the test device. The data are whole numbers, so that
// every order of summing gives the same result.
#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {
namespace {

// `x`, `v` and `w` have the lengths `n`, and `y` has others.
Named Matrices(std::mt19937_64& random, const Ints& n, Guard guard) {
  const Source whole = WholeNumbers(random, -3, 3);
  const Ints m = DrawLengths(random, std::ssize(n), 0, 6);
  return {{"x", MakeNested(DType::kFloat32, {kRagged, 5}, {n}, whole, guard)},
          {"v", MakeNested(DType::kFloat32, {kRagged, 2, 3}, {n}, whole, guard)},
          {"w", MakeNested(DType::kFloat32, {kRagged}, {n}, whole, guard)},
          {"y", MakeNested(DType::kFloat32, {kRagged, 5}, {m}, whole, guard)},
          {"W", MakeTensor(DType::kFloat32, {5, 19}, whole, guard)},
          {"S", MakeTensor(DType::kFloat32, {2, 3, 3}, whole, guard)}};
}

// A row costs a compilation.
constexpr const char* kContractions[] = {
    "relu(x @ W + W[0]), x @ y.T, x.T @ x, batch_sum(y.T @ y)",
    "w @ x, x @ W[:, 0], dot(w, w), outer(w, y), v @ S[:, None], dot(v, S)",
    "einsum('ihd,jhd->hij', v, v), einsum('ia,ab,cb,jc', x, W, W, y), einsum('hdd,ihe', S, v)",
    "einsum('ii->i', x @ x.T), einsum('ii', outer(w, x[:, 0])), einsum('i,ia->a', W[0, :1], x)",
    "int8(x * 40) @ int8(W * 9), (x > 0) @ (y.T > 1), float16(x) @ bfloat16(W), float64(x).T @ w",
    // Masks.
    "m = w > 0; x[m] @ W, x[m].T @ x[m], w[m] @ x[m], sum(x[m] @ W, 0), argmax(x[m] @ W, 0)",
    // What a mask drops, or a branch does not take, stays out of the sum.
    "m = abs(w) == 1; r = x / w[:, None]; w[m] @ r[m], r[m].T @ r[m], r[m] @ W",
    "x.T @ y if len(x) == len(y) else W[:, :5], w @ W if len(w) == 5 else W[0]",
    "einsum('ii', x @ y.T) if len(x) == len(y) else 0, w @ W[:1] if len(w) == 1 else W[0]",
};

TEST(ContractionRunTest, AgreesWithTheInterpreter) {
  std::mt19937_64 random(1);
  for (const char* source : kContractions) {
    for (const Guard guard : {Guard::kAfter, Guard::kBefore}) {
      const Ints n = guard == Guard::kAfter ? DrawLengths(random, 37, 0, 6) : Ints{70, 0, 17};
      EXPECT_TRUE(ExpectAgrees(source, Matrices(random, n, guard), {}, CpuTarget::kHost, guard));
    }
  }
}

TEST(ContractionRunTest, ARaggedInnerExtentIsCheckedAndNeverBroadcasts) {
  std::mt19937_64 random(2);
  EXPECT_TRUE(ExpectAgrees("w @ W", Matrices(random, {5, 5}, Guard::kAfter)));
  EXPECT_FALSE(ExpectAgrees("w @ W", Matrices(random, {5, 1}, Guard::kAfter)));
  const char* const against_one = "w @ W[:1], einsum('ii,ia', w[:, None], W), stack([w, W[0, :1]])";
  EXPECT_TRUE(ExpectAgrees(against_one, Matrices(random, Ints(70, 1), Guard::kAfter)));
  EXPECT_FALSE(ExpectAgrees(against_one, Matrices(random, {1, 0}, Guard::kAfter)));
}

}  // namespace
}  // namespace tensorwise
