#include "tensorwise/jit/cpu/compiler.h"

#include <atomic>
#include <memory>
#include <utility>

#include "llvm/Config/llvm-config.h"
#include "llvm/ExecutionEngine/Orc/EPCDynamicLibrarySearchGenerator.h"
#include "llvm/ExecutionEngine/Orc/ExecutorProcessControl.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "tensorwise/jit/cpu/emitter.h"
#include "tensorwise/nested/fork.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu {
namespace {

namespace orc = llvm::orc;

absl::Status Failure(llvm::Error error) {
  return absl::InternalError("cannot load generated code: " + llvm::toString(std::move(error)));
}

// Links object files into this process, each as a library of its own.
class Linker {
 public:
  // Never destroyed, since functions in static storage may outlive it.
  static Linker& Get() {
    static Linker& linker = *new Linker;
    return linker;
  }

  CodeOrError Load(absl::Span<const Kernel> kernels, const std::string& object) {
    auto code = std::make_shared<Library>(
        session_.createBareJITDylib(fmt::format("kernels{}", next_library_++)));
    code->library.addToLinkOrder(runtime_);
    if (llvm::Error error =
            layer_.add(code->library, llvm::MemoryBuffer::getMemBufferCopy(object))) {
      return Failure(std::move(error));
    }
    for (const Kernel& kernel : kernels) {
      auto symbol = session_.lookup({&code->library}, kernel.name);
      if (!symbol) return Failure(symbol.takeError());
      code->functions.push_back(symbol->getAddress().toPtr<KernelFunction>());
    }
    return code;
  }

 private:
  struct Library : CpuCode {
    explicit Library(orc::JITDylib& owned) : library(owned) {}
    ~Library() override {
      const NoFork no_fork;
      llvm::consumeError(library.getExecutionSession().removeJITDylib(library));
    }
    orc::JITDylib& library;
  };

  Linker()
      : session_(llvm::cantFail(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer_(session_),
        runtime_(session_.createBareJITDylib("runtime")) {
    // A lookup that fails reports it too.
    session_.setErrorReporter(llvm::consumeError);
    llvm::cantFail(runtime_.define(orc::absoluteSymbols(
        {{session_.intern(kEvaluateLanesSymbol),
          {orc::ExecutorAddr::fromPtr(&EvaluateLanes), llvm::JITSymbolFlags::Exported}}})));
    // For what a target lacks an instruction for, such as `floorf` on SSE2.
    runtime_.addGenerator(
        llvm::cantFail(orc::EPCDynamicLibrarySearchGenerator::GetForTargetProcess(session_)));
  }

  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& runtime_;
  std::atomic<int64_t> next_library_ = 0;
};

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> MachineFor(const Target& target) {
  static const bool failed =
      llvm::InitializeNativeTarget() || llvm::InitializeNativeTargetAsmPrinter();
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(target.triple, error);
  if (failed || found == nullptr) {
    return absl::FailedPreconditionError("LLVM cannot compile for this machine: " + error);
  }
  // The default options fuse llvm.fmuladd, and nothing else.
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(target.triple, target.cpu, target.features, {}, llvm::Reloc::PIC_,
                                 llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
}

}  // namespace

std::string CompilerVersion() { return TENSORWISE_EMITTER_HASH " LLVM " LLVM_VERSION_STRING; }

absl::StatusOr<std::string> CompileKernels(absl::Span<const Kernel> kernels, const Target& target,
                                           Format format) {
  TW_ASSIGN_OR_RETURN(const std::unique_ptr<llvm::TargetMachine> machine, MachineFor(target));
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("tensorwise", context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine->createDataLayout());
  for (const Kernel& kernel : kernels) Emit(kernel, target, module);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  {
    llvm::legacy::PassManager passes;
    TW_CHECK(!machine->addPassesToEmitFile(passes, stream, nullptr,
                                           format == Format::kObject
                                               ? llvm::CodeGenFileType::ObjectFile
                                               : llvm::CodeGenFileType::AssemblyFile));
    passes.run(module);
  }
  return std::string(output.str());
}

CodeOrError LoadKernels(absl::Span<const Kernel> kernels, const std::string& object) {
  return Linker::Get().Load(kernels, object);
}

}  // namespace tensorwise::jit::cpu
