// Programs that between them reach every part of a call that allocates, locks or remembers.
#pragma once

#include <random>
#include <string>

#include "tensorwise/tests/jit/harness.h"

namespace tensorwise {

inline constexpr const char* kStressPrograms[] = {
    "mean((x - y)**2)",
    "softmax(x), x - batch_mean(sum(y))",
    "keep(len(x) > 1); keep(x[0] > 0); sum(x[1:] * y[:-1]), member_index()",
    "sort(x[x > 0]), cumsum(y), argsort(y)",
    "i, j = combinations(len(x[:4]), 2); batch_histogram(x[i] + y[j], 8, -4, 4)",
    "sum(r @ W, 0), sum(W[int64(x)], 0)",
};

// `members` short ones, and one of `longest`. Whole numbers, whose sums are exact.
inline Named StressBatch(int seed, int64_t members, int64_t longest) {
  std::mt19937_64 random(seed);
  Ints lengths = DrawLengths(random, members, 0, 6);
  lengths[members / 2] = longest;
  const Source source = WholeNumbers(random, -4, 4);
  return {{"x", MakeNested(DType::kFloat32, {kRagged}, {lengths}, source)},
          {"y", MakeNested(DType::kFloat32, {kRagged}, {lengths}, source)},
          {"r", MakeNested(DType::kFloat32, {kRagged, 12}, {lengths}, source)},
          {"W", MakeTensor(DType::kFloat32, {12, 16}, source)}};
}

// The same values on new axes, which remember nothing.
inline Named OnNewAxes(Named batch) {
  for (auto& [name, value] : batch) {
    if (!value.is_nested()) continue;
    value = Must(NestedTensor::FromOffsets(value.values(), value.nested().offsets()));
  }
  return batch;
}

inline std::string BytesOf(const std::vector<Value>& results) {
  std::string bytes;
  for (const Value& result : results) bytes += BytesOf(result.values());
  return bytes;
}

}  // namespace tensorwise
