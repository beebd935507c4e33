#include "tensorwise/cuda/exchange.h"

#include <algorithm>
#include <utility>

#include "tensorwise/cuda/context.h"
#include "tensorwise/cuda/emitter.h"
#include "tensorwise/cuda/module.h"

namespace tensorwise::cuda {
namespace {

constexpr int kGatherThreads = 256;
constexpr int64_t kMostGatherBlocks = 1 << 16;

// An element that is not aligned moves as bytes, along one more axis.
struct Gather {
  const void* from;
  void* to;
  int64_t words;
  int64_t rank;
  int64_t threads;
  int64_t shape[kMaxRank + 1];
  int64_t strides[kMaxRank + 1];
};

constexpr std::string_view kGatherSource = R"(
struct Gather {
  i64 from, to, words, rank, threads, shape[kAxes], strides[kAxes];
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) gather(const Gather call) {
  for (i64 i = blockIdx.x * kThreads + threadIdx.x; i < call.words; i += call.threads) {
    i64 rest = i;
    i64 address = call.from;
    for (i64 k = call.rank - 1; k >= 0; --k) {
      address += rest % call.shape[k] * call.strides[k];
      rest /= call.shape[k];
    }
    *At<Word>(call.to, i) = *At<Word>(address, 0);
  }
}
)";

const Context& ContextOf(Device gpu) { return *static_cast<const Context*>(gpu.accelerator()); }

absl::Status CheckReach(const Context& context, const StridedArray& array, const Shape& strides) {
  int64_t low = 0;
  int64_t high = SizeOf(array.dtype);
  int64_t bytes = high;
  for (size_t k = 0; k < strides.size(); ++k) {
    int64_t& end = strides[k] < 0 ? low : high;
    if (int64_t reach = 0; __builtin_mul_overflow(strides[k], array.shape[k] - 1, &reach) ||
                           __builtin_add_overflow(end, reach, &end) ||
                           __builtin_sub_overflow(high, low, &bytes)) {
      return Invalid("the strides overflow int64");
    }
  }
  return context.CheckBorrowed(static_cast<const char*>(array.data) + low, bytes);
}

absl::Status CopyStrided(const Context& context, const StridedArray& array, const Tensor& copy) {
  const Shape strides = StridesOf(array);
  TW_RETURN_IF_ERROR(CheckReach(context, array, strides));
  const int size = SizeOf(array.dtype);
  const int word = AddressOf(array.data) % size == 0 ? size : 1;
  Gather call = {array.data, copy.mutable_data(), copy.byte_size() / word, copy.rank()};
  *std::ranges::copy(array.shape, call.shape).out = size;
  *std::ranges::copy(strides, call.strides).out = 1;
  if (word != size) ++call.rank;
  const int64_t blocks = std::min((call.words - 1) / kGatherThreads + 1, kMostGatherBlocks);
  call.threads = blocks * kGatherThreads;

  const std::string source =
      fmt::format("{}using Word = u{};\nconstexpr int kAxes = {}, kThreads = {};\n{}", Prelude(),
                  8 * word, std::size(call.shape), kGatherThreads, kGatherSource);
  TW_ASSIGN_OR_RETURN(const auto module, Module::Find(context, source, {"gather"}, true));
  return context.Submit([&](const Queue& queue) -> absl::Status {
    void* parameter = &call;
    TW_CUDA(context.driver(), cuLaunchKernel, module->function(0), blocks, 1, 1, kGatherThreads, 1,
            1, 0, queue.stream, &parameter, nullptr);
    return absl::OkStatus();
  });
}

}  // namespace

int IndexOf(Device gpu) { return ContextOf(gpu).index(); }

absl::StatusOr<void*> StreamOf(Device gpu) {
  void* stream = nullptr;
  TW_RETURN_IF_ERROR(ContextOf(gpu).Submit([&](const Queue& queue) {
    stream = queue.stream;
    return absl::OkStatus();
  }));
  return stream;
}

absl::StatusOr<Tensor> FromStridedOn(Device gpu, StridedArray array) {
  array.owner = ContextOf(gpu).Hold(std::move(array.owner));
  if (CanBorrow(array)) return BorrowStrided(array, gpu);
  TW_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(array.dtype, array.shape, gpu));
  if (copy.size() > 0) TW_RETURN_IF_ERROR(CopyStrided(ContextOf(gpu), array, copy));
  return copy;
}

absl::StatusOr<std::shared_ptr<const void>> Lend(const Tensor& tensor,
                                                 std::optional<void*> stream) {
  const Context& context = ContextOf(tensor.device());
  if (stream) {
    auto* const consumer = *stream != nullptr ? static_cast<CUstream>(*stream) : CU_STREAM_LEGACY;
    TW_RETURN_IF_ERROR(context.HandOver(tensor.data(), consumer));
    if (consumer == CU_STREAM_LEGACY) return std::make_shared<Tensor>(tensor);
  }
  // By then the consumer's stream may be gone with work still queued, so no event can follow that.
  return std::shared_ptr<const Tensor>(new Tensor(tensor), [&context](const Tensor* lent) {
    const absl::Status waited = context.WhileCurrent([&]() -> absl::Status {
      TW_CUDA(context.driver(), cuCtxSynchronize);
      return absl::OkStatus();
    });
    waited.IgnoreError();
    delete lent;
  });
}

}  // namespace tensorwise::cuda
