// Kernels that are loaded on a GPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "tensorwise/cuda/context.h"
#include "tensorwise/jit/kernel_cache.h"

namespace tensorwise::cuda {

class Module final : public jit::LoadedCode {
 public:
  // Through the kernel cache. `kernels` are the names of those in `source`.
  static absl::StatusOr<std::shared_ptr<const Module>> Find(const Context& context,
                                                            const std::string& source,
                                                            absl::Span<const std::string> kernels,
                                                            bool use_disk);

  explicit Module(const Context& context) : context_(context) {}
  Module(const Module&) = delete;
  ~Module() override;

  CUfunction function(int kernel) const { return functions_[kernel]; }

 private:
  absl::Status Load(const std::string& cubin, absl::Span<const std::string> kernels);

  const Context& context_;
  CUmodule module_ = nullptr;
  std::vector<CUfunction> functions_;
};

}  // namespace tensorwise::cuda
