// The two ways to apply a factorised matrix, as programs.
//
// The steps are written out, and not left to one einsum, since the best order for many rows at once
// would contract the factors with each other again in every call.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tensorwise/nested/tensor.h"

namespace tensorwise::nn {

struct Factorization {
  int64_t in = 1;
  int64_t out = 1;
  // `f0`, `f1` and so on, in the two programs that are run once.
  std::vector<Tensor> factors;

  // Gives the matrix, [out, in].
  std::string rebuild;

  // Gives `w0`, `w1` and so on.
  std::string prepare;
  // Statements of those that take `y` from [rows, in] to rows of `out` elements in some shape, with
  // their number and their multiply-adds for a row.
  std::string apply;
  int steps = 0;
  double multiply_adds = 0;
};

// These check the arguments of FactorizedLinear's functions of the same names.
absl::StatusOr<Factorization> Tucker(const Tensor& core, absl::Span<const Tensor> factors,
                                     int output_modes);
absl::StatusOr<Factorization> Cp(const Tensor& weights, absl::Span<const Tensor> factors,
                                 int output_modes);
absl::StatusOr<Factorization> TensorTrain(absl::Span<const Tensor> cores);

}  // namespace tensorwise::nn
