// Hands a launch that is nothing but `x @ W` or `x @ W.T` to cuBLAS, as one product of all the
// packed rows. jit/plan/products.h says which products get such a launch.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "tensorwise/cuda/context.h"
#include "tensorwise/jit/backend.h"

struct cublasContext;  // NOLINT(readability-identifier-naming): the name is cuBLAS's.

namespace tensorwise::cuda {

// result[rows, width] = a[rows, depth] @ b[depth, width], or b[width, depth] if `transposed`.
struct Gemm {
  DType dtype;
  jit::ArrayId a;
  jit::ArrayId b;
  jit::ArrayId result;
  // Of a member.
  jit::Size rows;
  int64_t depth;
  int64_t width;
  bool transposed;
  // If so, `a` is a[depth, rows], and the depth is all the rows of the launch's parts.
  bool down_rows = false;
};

// Nothing if the launch is not meant for cuBLAS, or its operands do not lie as that needs.
std::optional<Gemm> AsGemm(const jit::Launch& launch);

// Opens the library, once. The error says why it cannot be used.
absl::Status OpenCublas();

// One GPU's cuBLAS. Safe to use from many threads.
class Cublas {
 public:
  explicit Cublas(const Context& context) : context_(context) {}

  // Queues the product on the caller's stream. OpenCublas must have succeeded.
  absl::Status Run(const Gemm& gemm, const jit::Launch& launch, const jit::LaunchCall& call) const;

 private:
  absl::Status Multiply(const Gemm& gemm, int64_t rows, const jit::LaunchCall& call,
                        Queue& queue) const;

  const Context& context_;
  // Held from when the handle is given a stream until the product is queued.
  mutable std::mutex mutex_;
  // Made when first needed, and kept: destroying one waits for the whole GPU.
  mutable cublasContext* handle_ = nullptr;
};

}  // namespace tensorwise::cuda
