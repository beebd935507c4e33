// The programs and the shapes that cases are made of, and their data.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwise/bench/baselines/kernels.h"
#include "tensorwise/tensorwise.h"

namespace tensorwise::bench {

struct Program {
  std::string_view name;
  std::string_view source;
  MemberKernel Kernels::* kernel;
  DType dtype = DType::kFloat32;
  // Members are [n], or with a width above 1, [n, width].
  int64_t width = 1;
  bool takes_y = false;
  // Whether it means the same on a member's values in any arrangement.
  bool any_rank = false;
  // Whether a result can be far smaller than the terms that made it, which are about 1.
  bool cancels = false;
};

extern const Program kMse, kSoftmax, kStandardize, kArgmax, kPool, kLayerNorm, kDeviation;

// The program of that name, or null.
const Program* FindProgram(std::string_view name);

// A batch's lengths, which are the same on every call.
struct BatchShape {
  std::string name;
  std::function<std::vector<int64_t>()> lengths;
  // Whether a program of any rank sees a member as points, [1, length / 3, 3].
  bool points = false;
};

BatchShape Equal(std::string name, int64_t members, int64_t length);
BatchShape Poisson(std::string name, int64_t members, double mean);
BatchShape LogNormal(std::string name, int64_t members, double mu, double sigma);

extern const BatchShape kUniform, kTiny, kShort, kMedium, kSkew, kBig;

// Float32 or float64 values with mean 0 and variance 1.
Tensor RandomTensor(DType dtype, const Shape& shape, uint64_t seed);

// A program with its arguments.
struct Workload {
  const Program& program;
  // In rows of the program's width.
  std::vector<int64_t> offsets;
  NestedTensor x;
  std::optional<NestedTensor> y;

  int64_t members() const { return x.members(); }
  // They refer to this workload.
  std::vector<Argument> arguments() const;
  Workload To(Device device) const;
};

Workload MakeWorkload(const Program& program, const BatchShape& shape);

// "program/shape".
std::string CaseName(const Program& program, const BatchShape& shape);

}  // namespace tensorwise::bench
