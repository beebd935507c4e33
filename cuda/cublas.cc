#include "tensorwise/cuda/cublas.h"

#include "tensorwise/cuda/library.h"
#include "tensorwise/jit/plan/tiling.h"

// A toolkit can be installed without it.
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#endif

namespace tensorwise::cuda {

std::optional<Gemm> AsGemm(const jit::Launch& launch) {
  if (launch.for_blas && launch.parts) {
    return Gemm{.dtype = launch.buffers[{0}].dtype,
                .a = launch.parts->a,
                .b = launch.parts->b,
                .result = launch.writes[0],
                .rows = {launch.parts->a_width},
                .width = launch.parts->b_width,
                .down_rows = true};
  }
  if (!launch.for_blas || launch.stages.size() != 1 || !launch.stages[0].IsSweep()) return {};
  const jit::Terms& terms = launch.terms;
  const jit::Loop& sweep = launch.stages[0].sweep();
  // If not, the members are the rows.
  const bool has_rows = sweep.tiling == jit::Tiling::kRows;
  if (has_rows && (sweep.body.loops.size() != 1 || !sweep.body.actions.empty())) return {};
  const jit::Loop& columns = has_rows ? sweep.body.loops[0] : sweep;
  if (columns.tiling != jit::Tiling::kColumns) return {};

  const jit::ProductNest product = NestOf(launch, columns);
  const jit::Term& a = terms[product.a];
  const jit::Term& b = terms[product.b];
  const jit::VariableId row = has_rows ? sweep.variable : jit::VariableId();
  const jit::VariableId down = product.depth.variable;
  const jit::Size rows = has_rows ? terms.ExtentOf(row) : jit::Size();
  // Whether an access runs through a whole array, as a matrix with those two indices.
  auto is_matrix = [&](jit::BufferId id, const jit::Address& address, bool per_member,
                       jit::VariableId slow, jit::VariableId fast) {
    const jit::Size& line = terms.ExtentOf(fast);
    jit::Address wanted = {{{fast}, jit::Size()}};
    if (slow) wanted.insert(wanted.begin(), {{slow}, line});
    const jit::Buffer& buffer = launch.buffers[id];
    return buffer.storage == jit::Storage::kArray && buffer.per_member == per_member &&
           line.IsFixed() && address == wanted &&
           buffer.size == (slow ? terms.ExtentOf(slow) * line : line);
  };
  if (a.kind != jit::TermKind::kLoad || b.kind != jit::TermKind::kLoad) return {};
  const bool transposed = is_matrix(b.buffer, b.address, false, columns.variable, down);
  if (!(transposed || is_matrix(b.buffer, b.address, false, down, columns.variable)) ||
      !is_matrix(a.buffer, a.address, true, row, down) ||
      !is_matrix(product.store.buffer, product.store.address, true, row, columns.variable)) {
    return {};
  }
  return Gemm{.dtype = b.dtype,
              .a = launch.buffers[a.buffer].array,
              .b = launch.buffers[b.buffer].array,
              .result = launch.buffers[product.store.buffer].array,
              .rows = rows,
              .depth = terms.ExtentOf(down).factor,
              .width = terms.ExtentOf(columns.variable).factor,
              .transposed = transposed};
}

absl::Status Cublas::Run(const Gemm& gemm, const jit::Launch& launch,
                         const jit::LaunchCall& call) const {
  const int domain = launch.IndexOf(gemm.rows.domain);
  const int64_t rows =
      gemm.rows.factor * (domain < 0 ? call.members : call.domains[domain]->total());
  if (rows == 0) return absl::OkStatus();
  return context_.Submit([&](Queue& queue) { return Multiply(gemm, rows, call, queue); });
}

#ifdef CUBLAS_VER_MAJOR

namespace {

// The least that cuBLAS's manual recommends. Its choice of kernel may depend on this.
constexpr int64_t kWorkspaceBytes = int64_t{4} << 20;

struct CublasLibrary : Library {
  using Library::Library;

  absl::Status ToStatus(cublasStatus_t result, std::string_view call) const {
    if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return {result == CUBLAS_STATUS_ALLOC_FAILED ? absl::StatusCode::kResourceExhausted
                                                 : absl::StatusCode::kInternal,
            fmt::format("{} failed: {}", call, cublasGetStatusString(result))};
  }

  TW_IMPORT(cublasGetStatusString);
  TW_IMPORT(cublasCreate);
  TW_IMPORT(cublasSetMathMode);
  TW_IMPORT(cublasSetStream);
  TW_IMPORT(cublasSetWorkspace);
  TW_IMPORT(cublasSgemm_64);
  TW_IMPORT(cublasDgemm_64);
};

const absl::StatusOr<const CublasLibrary*>& GetCublas() {
  static const auto& library = *new absl::StatusOr<const CublasLibrary*>(
      OpenInToolkit<CublasLibrary>(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR)));
  return library;
}

}  // namespace

absl::Status OpenCublas() { return GetCublas().status(); }

absl::Status Cublas::Multiply(const Gemm& gemm, int64_t rows, const jit::LaunchCall& call,
                              Queue& queue) const {
  const CublasLibrary& library = **GetCublas();
  const std::scoped_lock lock(queue.mutex, mutex_);
  // Each stream has its own, so products on two streams can overlap.
  if (queue.scratch.bytes < kWorkspaceBytes) {
    TW_ASSIGN_OR_RETURN(Buffer scratch, context_.Allocate(kWorkspaceBytes));
    queue.scratch = {std::move(scratch), kWorkspaceBytes};
  }
  auto use = [&](const void* data) {
    context_.Use(queue, data);
    return const_cast<void*>(data);
  };
  if (handle_ == nullptr) {
    cublasHandle_t made = nullptr;
    TW_CUDA(library, cublasCreate, &made);
    handle_ = made;
  }
  // This rules out TF32, and emulation by narrower types.
  TW_CUDA(library, cublasSetMathMode, handle_, CUBLAS_PEDANTIC_MATH);
  // In this order, since setting the stream drops the workspace.
  TW_CUDA(library, cublasSetStream, handle_, queue.stream);
  TW_CUDA(library, cublasSetWorkspace, handle_, use(queue.scratch.buffer.get()), kWorkspaceBytes);

  // cuBLAS is column-major, so it computes the transpose: `b.T @ a.T`.
  auto multiply = [&]<typename T>(auto function, T one) {
    const T zero = 0;
    auto array = [&](jit::ArrayId id) { return static_cast<T*>(use(call.arrays[id.index].data)); };
    const int64_t depth = gemm.down_rows ? call.domains[0]->total() : gemm.depth;
    return function(handle_, gemm.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                    gemm.down_rows ? CUBLAS_OP_T : CUBLAS_OP_N, gemm.width, rows, depth, &one,
                    array(gemm.b), gemm.transposed ? depth : gemm.width, array(gemm.a),
                    gemm.down_rows ? rows : depth, &zero, array(gemm.result), gemm.width);
  };
  return gemm.dtype == DType::kFloat32
             ? library.ToStatus(multiply(library.cublasSgemm_64, 1.0F), "cublasSgemm")
             : library.ToStatus(multiply(library.cublasDgemm_64, 1.0), "cublasDgemm");
}

#else

absl::Status OpenCublas() { return absl::UnavailableError("this build had no cublas_v2.h"); }

absl::Status Cublas::Multiply(const Gemm&, int64_t, const jit::LaunchCall&, Queue&) const {
  return OpenCublas();
}

#endif

}  // namespace tensorwise::cuda
