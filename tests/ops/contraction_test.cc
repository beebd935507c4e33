// The graphs that contractions make, their order, and their mistakes.
#include <algorithm>
#include <limits>
#include <random>

#include "fmt/ranges.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/ops/einsum_string.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise::ops {
namespace {

using testing::ElementsAre;

// Of float32 arguments named a, b, c and so on. Those with a ragged axis are nested, as are the
// first `nested`.
absl::StatusOr<Graph> GraphOn(const std::string& source, const std::vector<Shape>& shapes,
                              size_t nested = 0) {
  std::vector<Input> inputs;
  for (const Shape& shape : shapes) {
    const bool is_nested = inputs.size() < nested || std::ranges::count(shape, kRagged) > 0;
    inputs.push_back({std::string(1, static_cast<char>('a' + inputs.size())),
                      is_nested ? InputKind::kNested : InputKind::kTensor, DType::kFloat32, shape});
  }
  const absl::StatusOr<Program> program = ParseProgram(source);
  if (!program.ok()) return program.status();
  return BuildGraph(*program, inputs);
}

std::string EinsumOf(std::string_view subscripts) {
  std::string source = fmt::format("einsum('{}'", subscripts);
  for (int k = 0; k <= std::ranges::count(subscripts, ','); ++k) {
    source += fmt::format(", {:c}", 'a' + k);
  }
  return source + ")";
}

// Of fixed shapes.
int64_t MultiplyAdds(const Graph& graph) {
  int64_t total = 0;
  for (NodeId id : graph.nodes.ids()) {
    if (graph[id].kind != NodeKind::kMap) continue;
    int64_t size = 1;
    for (Dim dim : graph[id].shape) size *= dim.fixed;
    total += size;
  }
  return total;
}

// The result axes and then the summed axes of each product, with * for a ragged one.
std::vector<std::string> Products(const absl::StatusOr<Graph>& built) {
  const Graph graph = Must(absl::StatusOr<Graph>(built));
  std::vector<std::string> products;
  for (NodeId id : graph.nodes.ids()) {
    if (!graph[id].IsProduct()) continue;
    std::vector<std::string> words;
    for (Dim dim : graph[graph[id].operands[0]].shape) {
      if (words.size() == graph[id].shape.size()) words.emplace_back("/");
      words.push_back(dim.symbol ? "*" : ToString(dim));
    }
    products.push_back(fmt::format("{}", fmt::join(words, " ")));
  }
  return products;
}

TEST(ContractionTest, StepsAreProductsInTheLayoutOfTheMember) {
  const Graph graph = Must(GraphOn("einsum('ij,kj->ki', a, b)", {{kRagged, 3}, {4, 3}}));
  EXPECT_TRUE(graph[graph.outputs[0].node].IsProduct());
  EXPECT_THAT(ToString(graph), testing::HasSubstr("float32[4,n0] = product[2]"));
  EXPECT_THAT(Products(GraphOn(EinsumOf("xyz,Yy,Zz->ZYx"), {{kRagged, 9, 8}, {2, 9}, {7, 8}})),
              ElementsAre("* 2 8 / 9", "7 2 * / 8"));
  EXPECT_THAT(Products(GraphOn(EinsumOf("ij,jk->k"), {{kRagged, 3}, {3, 4}})),
              ElementsAre("4 / 3"));
  EXPECT_THAT(Products(GraphOn("outer(a, a), sum(a * a)", {{kRagged}})), ElementsAre());
}

TEST(ContractionTest, AMaskIsReadThroughOnlyBesideAVector) {
  EXPECT_THAT(Products(GraphOn("m = b > 0; a[m].T @ a[m], sum(a[m] @ c), b[m] @ a[m]",
                               {{kRagged, 3}, {kRagged}, {3, 4}})),
              ElementsAre("3 3 / *", "* 4 / 3"));
}

TEST(ContractionOrderTest, SuitsRaggedAxesAndSharedOperands) {
  const std::vector<Shape> shapes = {{8, 8}, {8, 16}, {16, 16}};
  EXPECT_THAT(Products(GraphOn(EinsumOf("ij,jk,kl"), shapes)),
              ElementsAre("8 16 / 8", "8 16 / 16"));
  EXPECT_THAT(Products(GraphOn(EinsumOf("ij,jk,kl"), shapes, 1)),
              ElementsAre("8 16 / 16", "8 16 / 8"));
  EXPECT_THAT(Products(GraphOn("a @ b @ c", shapes, 1)), ElementsAre("8 16 / 8", "8 16 / 16"));
  // The scores would take a little less at the length that is assumed, but not at 2,000.
  const Shape rows = {kRagged, 304};
  EXPECT_THAT(Products(GraphOn(EinsumOf("id,jd,je->ie"), {rows, rows, rows})),
              ElementsAre("304 304 / *", "* 304 / 304"));
}

TEST(ContractionOrderTest, FindsTheBestForATuckerLayer) {
  std::vector<Shape> shapes = {{4, 4, 4, 4, 4, 4}, {2, 3, 3, 3, 3, 3, 3, 3, 3, 3}, {2, 2}};
  shapes.resize(12, {4, 3});
  const std::string source = EinsumOf("zfghij,ABCDEFGHIJ,aA,bB,cC,dD,eE,fF,gG,hH,iI,jJ->zabcde");
  EXPECT_EQ(MultiplyAdds(Must(GraphOn(source, shapes))), 213'048);
  EXPECT_EQ(MultiplyAdds(Must(GraphOn(source, shapes, 1))), 213'048);
}

// Tries every order. Bit k of a set stands for a label of extent k + 2.
int64_t FewestMultiplyAdds(const std::vector<unsigned>& sets, unsigned result) {
  int64_t fewest = sets.size() == 1 ? 0 : std::numeric_limits<int64_t>::max();
  for (size_t j = 0; j < sets.size(); ++j) {
    for (size_t i = 0; i < j; ++i) {
      std::vector<unsigned> rest = sets;
      rest.erase(rest.begin() + j);
      rest[i] = result;
      for (unsigned set : rest) rest[i] |= set;
      rest[i] &= sets[i] | sets[j];
      int64_t cost = 1;
      for (int k = 0; k < 8; ++k) cost *= (sets[i] | sets[j]) >> k & 1 ? k + 2 : 1;
      fewest = std::min(fewest, cost + FewestMultiplyAdds(rest, result));
    }
  }
  return fewest;
}

TEST(ContractionOrderTest, MatchesATrialOfEveryOrder) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<unsigned> sets(Draw(random, 3, 6));
    std::vector<std::string> terms(sets.size());
    std::vector<Shape> shapes(sets.size());
    unsigned result = 0;
    std::string kept;
    for (int k = 0; k < 8; ++k) {
      int uses = 0;
      for (size_t i = 0; i < sets.size(); ++i) {
        if (Draw(random, 0, 2) != 0) continue;
        sets[i] |= 1U << k;
        terms[i] += static_cast<char>('i' + k);
        shapes[i].push_back(k + 2);
        ++uses;
      }
      if (uses == 0 || (uses > 1 && Draw(random, 0, 3) != 0)) continue;
      result |= 1U << k;
      kept += static_cast<char>('i' + k);
    }
    const std::string source = EinsumOf(fmt::format("{}->{}", fmt::join(terms, ","), kept));
    EXPECT_EQ(MultiplyAdds(Must(GraphOn(source, shapes))), FewestMultiplyAdds(sets, result))
        << source;
  }
}

TEST(ContractionOrderTest, TakesALongChainFromItsVector) {
  std::string subscripts;
  for (char label = 'A'; label < 'T'; ++label)
    subscripts += fmt::format("{}{:c},", label, label + 1);
  std::vector<Shape> shapes(19, {5, 5});
  shapes.push_back({5});
  EXPECT_EQ(MultiplyAdds(Must(GraphOn(EinsumOf(subscripts + "T"), shapes))), 19 * 25);
}

TEST(EinsumStringTest, InfersTheResult) {
  const EinsumString parsed = ParseEinsumString("b ...j, jZ,a,");
  EXPECT_THAT(parsed.operands, ElementsAre("b.j", "jZ", "a", ""));
  EXPECT_EQ(parsed.result, ".Zab");
}

TEST(ContractionTest, RefusesMistakes) {
  auto build = [](const std::string& source) {
    return GraphOn(source, {{kRagged, 3}, {4}, {2, 3, 3}, {4, 3, 1}});
  };
  std::string many = "einsum('" + std::string(256, ',') + "'";
  for (int k = 0; k <= 256; ++k) many += ", 1";
  ExpectRefusals({
      {build("a @ b"), "[ragged, 3] and [4] cannot be multiplied: the extents 3 and 4 differ"},
      {build("dot(d, b)"), "the extents 1 and 4 differ"},
      {build("a @ 2"), "use '*' with a scalar"},
      {build("c @ d"), "[2, 3, 3] and [4, 3, 1] cannot be multiplied: the shapes [2] and [4]"},
      {build("einsum('ij,j', a, b)"),
       "'j' has extent 3 in operand 0, of shape [ragged, 3], but 4 in operand 1, of shape [4]"},
      {build("einsum('...,...', a, b)"), "axis -1 of '...' has extent 3"},
      {build("einsum('ijj', d)"), "'j' has the extents 3 and 1 in operand 0"},
      {build("einsum('i', a)"), "1 label for operand 0, of shape [ragged, 3]"},
      {build("einsum('i...j', b)"), "2 labels for operand 0"},
      {build("einsum('i...->i', a)"), "needs '...'"},
      {build("einsum('ij,j', a)"), "subscripts for 2 operands, but got 1"},
      {build("einsum('i')"), "subscripts for 1 operand, but got 0"},
      {build("einsum()"), "needs 'subscripts'"},
      {build("einsum(b, b)"), "needs a string first"},
      {build("einsum('i', 'i')"), "not a string"},
      {build("einsum('i->ii', b)"), "the label 'i' twice"},
      {build("einsum('i->i,', b)"), "',' cannot follow"},
      {build("einsum('i->i->', b)"), "only one '->'"},
      {build("einsum('......', b)"), "only one '...'"},
      {build("einsum('i..', b)"), "but found '.'"},
      {build("einsum('i\xff', b)"), "but found '\\xff'"},
      {build("einsum('i\n', b)"), "string is never closed"},
      {build(many + ")"), "256 operands at most"},
  });
  EXPECT_THAT(std::string(build("s = \"i->j\"\neinsum(s, b)").status().message()),
              testing::EndsWith("no operand has the label 'j'\n  s = \"i->j\"\n          ^"));
}

}  // namespace
}  // namespace tensorwise::ops
