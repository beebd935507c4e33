#include "tensorwise/bench/workload.h"

#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "fmt/format.h"
#include "tensorwise/bench/must.h"

namespace tensorwise::bench {
namespace {

template <typename Distribution>
std::vector<int64_t> Draw(int64_t members, Distribution distribution) {
  std::mt19937_64 random(1);
  std::vector<int64_t> lengths(members);
  for (int64_t& length : lengths) length = std::llround(distribution(random));
  return lengths;
}

std::vector<int64_t> SkewedLengths() {
  std::vector<int64_t> lengths = Draw(100'000, std::poisson_distribution<int64_t>(10));
  lengths.insert(lengths.begin() + std::ssize(lengths) / 3, 3'000'000);
  return lengths;
}

// Bell-shaped, with mean 0 and variance 1. Neighbours are kept apart: standardising two nearly
// equal values magnifies rounding until correct engines disagree.
template <typename T>
void FillRandomly(absl::Span<T> values, uint64_t seed) {
  std::mt19937_64 random(seed);
  double previous = 0;
  for (T& element : values) {
    double value = previous;
    while (std::abs(value - previous) < 1.0 / 64) {
      const uint64_t bits = random();
      constexpr uint64_t kThird = (1 << 21) - 1;
      const auto sum = static_cast<int64_t>((bits & kThird) + (bits >> 21 & kThird) + (bits >> 43));
      value = static_cast<double>(sum) * (2.0 / kThird) - 3;
    }
    element = static_cast<T>(value);
    previous = value;
  }
}

// Each argument gets its own axis, as arguments that were loaded separately have.
NestedTensor RandomArgument(const Program& program, const BatchShape& shape,
                            std::vector<int64_t> offsets, uint64_t seed) {
  const Tensor values = RandomTensor(program.dtype, {offsets.back() * program.width}, seed);
  Shape member_shape = {kRagged};
  if (program.width > 1) member_shape.push_back(program.width);
  if (program.any_rank && shape.points) {
    member_shape = {1, kRagged, 3};
    for (int64_t& offset : offsets) offset /= 3;
  }
  return Must(NestedTensor::Create(values, std::ssize(offsets) - 1, member_shape,
                                   {Must(RaggedAxis::FromOffsets(offsets))}));
}

}  // namespace

const Program kMse = {.name = "mse",
                      .source = "mean((x - y)**2)",
                      .kernel = &Kernels::mse,
                      .takes_y = true,
                      .any_rank = true};
const Program kSoftmax = {.name = "softmax", .source = "softmax(x)", .kernel = &Kernels::softmax};
const Program kStandardize = {.name = "standardize",
                              .source = "(x - mean(x)) / std(x)",
                              .kernel = &Kernels::standardize,
                              .cancels = true};
const Program kArgmax = {.name = "argmax", .source = "argmax(x)", .kernel = &Kernels::argmax};
const Program kPool = {.name = "pool",
                       .source = "mean(x, 0)",
                       .kernel = &Kernels::pool,
                       .width = kRowWidth,
                       .cancels = true};
const Program kLayerNorm = {.name = "layer_norm",
                            .source = "layer_norm(x)",
                            .kernel = &Kernels::layer_norm,
                            .width = kRowWidth,
                            .cancels = true};
const Program kDeviation = {.name = "deviation",
                            .source = "sum(abs(x - mean(x)))",
                            .kernel = &Kernels::deviation,
                            .dtype = DType::kFloat64,
                            .cancels = true};

const Program* FindProgram(std::string_view name) {
  for (const Program* program :
       {&kMse, &kSoftmax, &kStandardize, &kArgmax, &kPool, &kLayerNorm, &kDeviation}) {
    if (program->name == name) return program;
  }
  return nullptr;
}

BatchShape Equal(std::string name, int64_t members, int64_t length) {
  return {std::move(name), [=] { return std::vector<int64_t>(members, length); }};
}

BatchShape Poisson(std::string name, int64_t members, double mean) {
  return {std::move(name), [=] { return Draw(members, std::poisson_distribution<int64_t>(mean)); }};
}

BatchShape LogNormal(std::string name, int64_t members, double mu, double sigma) {
  return {std::move(name), [=] { return Draw(members, std::lognormal_distribution(mu, sigma)); }};
}

const BatchShape kUniform = {
    .name = "uniform", .lengths = [] { return std::vector<int64_t>(64, 15'000); }, .points = true};
const BatchShape kTiny = Poisson("tiny", 1'000'000, 3);
const BatchShape kShort = LogNormal("short", 150'000, 3, 0.7);
const BatchShape kMedium = LogNormal("medium", 16'000, 5, 1);
const BatchShape kSkew = {"skew", SkewedLengths};
const BatchShape kBig = LogNormal("big", 300'000, 5, 1);

Tensor RandomTensor(DType dtype, const Shape& shape, uint64_t seed) {
  Tensor values = Must(Tensor::Allocate(dtype, shape));
  if (dtype == DType::kFloat64) {
    FillRandomly(values.mutable_elements<double>(), seed);
  } else {
    FillRandomly(values.mutable_elements<float>(), seed);
  }
  return values;
}

std::vector<Argument> Workload::arguments() const {
  std::vector<Argument> arguments = {{"x", x}};
  if (y) arguments.emplace_back("y", *y);
  return arguments;
}

Workload Workload::To(Device device) const {
  Workload moved = {program, offsets, Must(x.To(device))};
  if (y) moved.y = Must(y->To(device));
  return moved;
}

Workload MakeWorkload(const Program& program, const BatchShape& shape) {
  const std::vector<int64_t> lengths = shape.lengths();
  std::vector<int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  Workload workload = {program, offsets, RandomArgument(program, shape, offsets, 2)};
  if (program.takes_y) workload.y = RandomArgument(program, shape, offsets, 3);
  return workload;
}

std::string CaseName(const Program& program, const BatchShape& shape) {
  return fmt::format("{}/{}", program.name, shape.name);
}

}  // namespace tensorwise::bench
