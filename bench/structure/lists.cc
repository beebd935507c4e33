#include "tensorwise/bench/structure/lists.h"

#include <cstdint>
#include <random>

#include "tensorwise/bench/must.h"
#include "tensorwise/bench/workload.h"

namespace tensorwise::bench {
namespace {

NamedValues ShortLists() {
  const RaggedAxis axis = Must(RaggedAxis::FromLengths(kShort.lengths()));
  return {
      {"x", Must(NestedTensor::FromAxis(RandomTensor(DType::kFloat32, {axis.total()}, 2), axis))}};
}

// About a million ids, spread evenly over a table that is past the caches.
NamedValues BagsAndTable() {
  constexpr int64_t kRows = 1'000'000;
  const RaggedAxis axis =
      Must(RaggedAxis::FromLengths(LogNormal("bags", 40'000, 3, 0.7).lengths()));
  const Tensor ids = Must(Tensor::Allocate(DType::kInt64, {axis.total()}));
  std::mt19937_64 random(2);
  std::uniform_int_distribution<int64_t> row(0, kRows - 1);
  for (int64_t& id : ids.mutable_elements<int64_t>()) id = row(random);
  return {{"ids", Must(NestedTensor::FromAxis(ids, axis))},
          {"E", RandomTensor(DType::kFloat32, {kRows, kEmbeddingWidth}, 3)}};
}

NestedTensor Clouds(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::uniform_int_distribution<int64_t> points(200, kMostPoints);
  std::vector<int64_t> lengths(64);
  for (int64_t& length : lengths) length = points(random);
  const RaggedAxis axis = Must(RaggedAxis::FromLengths(lengths));
  return Must(NestedTensor::FromAxis(RandomTensor(DType::kFloat32, {axis.total(), 3}, seed), axis));
}

NamedValues PairsOfClouds() { return {{"x", Clouds(2)}, {"y", Clouds(3)}}; }

}  // namespace

std::vector<ListProgram> ListPrograms() {
  return {
      {.name = "embedding_bag",
       .source = "sum(E[ids], 0)",
       .kernel = &ListKernels::embedding_bag,
       .inputs = BagsAndTable,
       .cancels = true},
      {.name = "chamfer",
       .source = "d = sum((x[:, None] - y)**2, -1); mean(min(d, 1)) + mean(min(d, 0))",
       .kernel = &ListKernels::chamfer,
       .inputs = PairsOfClouds},
      {.name = "filter",
       .source = "x[x > 0]",
       .kernel = &ListKernels::filter,
       .inputs = ShortLists,
       .exact = true},
      {.name = "cumsum",
       .source = "cumsum(x)",
       .kernel = &ListKernels::cumsum,
       .inputs = ShortLists,
       .cancels = true},
      {.name = "sort",
       .source = "sort(x)",
       .kernel = &ListKernels::sort,
       .inputs = ShortLists,
       .exact = true},
      {.name = "topk",
       .source = "topk(x, 5)",
       .kernel = &ListKernels::topk,
       .inputs = ShortLists,
       .exact = true},
  };
}

}  // namespace tensorwise::bench
