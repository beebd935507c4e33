#include "tensorwise/cuda/module.h"

#include "tensorwise/cuda/compiler.h"

namespace tensorwise::cuda {

absl::StatusOr<std::shared_ptr<const Module>> Module::Find(const Context& context,
                                                           const std::string& source,
                                                           absl::Span<const std::string> kernels,
                                                           bool use_disk) {
  TW_ASSIGN_OR_RETURN(const std::string compiler, DescribeCompiler(context.architecture()));
  auto compile = [&] { return CompileCubin(source, context.architecture()); };
  auto load = [&](const std::string& cubin) -> jit::CodeOrError {
    auto module = std::make_shared<Module>(context);
    TW_RETURN_IF_ERROR(module->Load(cubin, kernels));
    return module;
  };
  const std::string key = fmt::format("{} {}\n{}", context.name(), compiler, source);
  TW_ASSIGN_OR_RETURN(const auto code, jit::FindCode(key, use_disk, compile, load));
  return std::static_pointer_cast<const Module>(code);
}

// Its kernels may still be queued.
Module::~Module() {
  if (module_ == nullptr) return;
  const absl::Status unloaded = context_.WhileCurrent([&]() -> absl::Status {
    TW_CUDA(context_.driver(), cuCtxSynchronize);
    TW_CUDA(context_.driver(), cuModuleUnload, module_);
    return absl::OkStatus();
  });
  unloaded.IgnoreError();
}

absl::Status Module::Load(const std::string& cubin, absl::Span<const std::string> kernels) {
  return context_.WhileCurrent([&]() -> absl::Status {
    TW_CUDA(context_.driver(), cuModuleLoadData, &module_, cubin.data());
    for (const std::string& name : kernels) {
      TW_CUDA(context_.driver(), cuModuleGetFunction, &functions_.emplace_back(), module_,
              name.c_str());
    }
    return absl::OkStatus();
  });
}

}  // namespace tensorwise::cuda
