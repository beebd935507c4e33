// A stand-in for libcublas, on the stand-in driver's streams. Besides what cuBLAS refuses, it dies
// of what would there be a race, or a loss of precision.

#include <cublas_v2.h>
#include <cuda.h>

#include <algorithm>
#include <cstring>

#include "tensorwise/tests/cuda/emulator/controls.h"
#include "tensorwise/tests/cuda/emulator/support.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name):
// the names and signatures are cuBLAS's.

using namespace tensorwise::emulator;

struct cublasContext {
  CUcontext context;
  cudaStream_t stream = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

namespace {

CUcontext CurrentContext() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  if (context == nullptr) Die("cuBLAS is called with no current context");
  return context;
}

// Column-major, with `lead` elements from one column to the next.
template <typename T>
T* MatrixOnHost(const T* start, int64_t rows, int64_t columns, int64_t lead) {
  if (rows == 0 || columns == 0) return nullptr;
  return static_cast<T*>(OnHost(start, ((columns - 1) * lead + rows) * sizeof(T)));
}

template <typename T>
cublasStatus_t Gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                    int64_t m, int64_t n, int64_t k, T alpha, const T* a, int64_t lda, const T* b,
                    int64_t ldb, T beta, T* c, int64_t ldc) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const bool plain_a = op_a == CUBLAS_OP_N;
  const bool plain_b = op_b == CUBLAS_OP_N;
  if (std::min({m, n, k}) < 0 || std::max(op_a, op_b) > CUBLAS_OP_C ||
      lda < std::max<int64_t>(1, plain_a ? m : k) || ldb < std::max<int64_t>(1, plain_b ? k : n) ||
      ldc < std::max<int64_t>(1, m)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (handle->context != CurrentContext()) Die("a cuBLAS handle is used in another context");
  if (handle->mode != CUBLAS_PEDANTIC_MATH) Die("cuBLAS may choose its own precision");
  if (handle->workspace == nullptr) Die("cuBLAS is left to share a workspace between streams");
  if (emulator_controls.cublas_runs_out) return CUBLAS_STATUS_ALLOC_FAILED;
  ++emulator_controls.products;
  Enqueue(handle->stream, [=, state = *handle] {
    std::memset(OnHost(state.workspace, state.workspace_bytes), 0xff, state.workspace_bytes);
    const T* left = MatrixOnHost(a, plain_a ? m : k, plain_a ? k : m, lda);
    const T* right = MatrixOnHost(b, plain_b ? k : n, plain_b ? n : k, ldb);
    T* result = MatrixOnHost(c, m, n, ldc);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < m; ++i) {
        T total = 0;
        for (int64_t l = 0; l < k; ++l)
          total += left[plain_a ? i + l * lda : l + i * lda] *
                   right[plain_b ? l + j * ldb : j + l * ldb];
        result[i + j * ldc] = alpha * total + (beta == 0 ? 0 : beta * result[i + j * ldc]);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t) { return "refused by the emulator"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{CurrentContext()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              int64_t m, int64_t n, int64_t k, const float* alpha, const float* a,
                              int64_t lda, const float* b, int64_t ldb, const float* beta, float* c,
                              int64_t ldc) {
  return Gemm(handle, op_a, op_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              int64_t m, int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* b, int64_t ldb, const double* beta,
                              double* c, int64_t ldc) {
  return Gemm(handle, op_a, op_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
