// Compiles for targets that the machine may be unable to run, and looks at what comes out.
#include <map>
#include <set>
#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/TargetSelect.h"
#include "tensorwise/jit/backend.h"
#include "tensorwise/jit/cpu/compiler.h"
#include "tensorwise/jit/cpu/emitter.h"
#include "tensorwise/jit/plan/passes.h"
#include "tensorwise/jit/schedules/schedule.h"
#include "tensorwise/nested/nested_tensor.h"
#include "tensorwise/ops/program.h"
#include "tensorwise/tests/nested/helpers.h"

namespace tensorwise::jit {
namespace {

struct CrossCase {
  const char* source;
  // Part of the name of a kernel that it must have.
  const char* kernel;
  bool bfloat16 = false;
};

constexpr CrossCase kCrossCases[] = {
    {"mean((x - y)**2)", "pieces"},
    {"var(d)", "columns"},
    {"softmax(x)", "flat"},
    {"(d - mean(d)) / len(d), argmax(d)", "list_row_members"},
    {"i, j = combinations(len(x), 2); max(x[i] * x[j])", "cohorts"},
    {"x[1:] - x[:-1], x[::-2]", "members"},
    {"p / norm(p, axis=1, keepdims=True)", "rows"},
    {"layer_norm(m) - mean(m, 0)", "members"},
    {"sum(W[k], 0), d[k], h[k], b[k]", "members"},
    {"exp(x), log(x), sin(x), tanh(x), erf(x), x**y, arctan2(x, y), cbrt(x)", "rows"},
    {"expm1(d), log1p(d), cos(d), arcsin(d), hypot(d, 2), sqrt(d)", "rows"},
    {"floor(x), ceil(d), round(x), trunc(d), x % y, d // 3, int8(x), uint64(d), float32(k)",
     "rows"},
    {"k // (k + 1), k % 7, k >> k, k**3, bitwise_count(k), b * b, uint8(b) // 3", "rows"},
    {"h * 2, float16(d), bfloat16(h), g + g, float64(g), int32(h), float16(k)", "rows"},
    {"sum(h), max(g), any(b > 0), count_nonzero(x), min(k)", "fold"},
    {"float16(sum(x)), h[0], exp(sum(d)), len(x) % 3", "scalars"},
    {"batch_histogram(x, 16, 0, 1), batch_histogram(x, 1000, 0, 1, y), batch_sum(sum(d))",
     "members"},
    {"keep(len(x) > 2); cumsum(x[x > 0])", "scalars"},
    {"gelu(m @ W.T)", "constants"},
    {"exp(m @ exp(W).T).T", "members"},
    {"u @ W", "tiles"},
    {"m @ W", "rows", /*bfloat16=*/true},
    {"softmax(m @ m.T) @ m", "members"},
    {"batch_sum(m.T @ m)", "members"},
    {"ternary(m, 0.5) @ binary(W, 0)", "constants"},
    {"max_pool2d(conv2d(image, F, padding=1), 2)", "members"},
};

ops::Input CrossInput(const std::string& name) {
  const std::map<std::string, std::pair<DType, Shape>> types = {
      {"x", {DType::kFloat32, {kRagged}}},
      {"y", {DType::kFloat32, {kRagged}}},
      {"d", {DType::kFloat64, {kRagged}}},
      {"h", {DType::kFloat16, {kRagged}}},
      {"g", {DType::kBFloat16, {kRagged}}},
      {"k", {DType::kInt64, {kRagged}}},
      {"b", {DType::kInt8, {kRagged}}},
      {"p", {DType::kFloat32, {kRagged, 3}}},
      {"m", {DType::kFloat32, {kRagged, 64}}},
      {"u", {DType::kFloat32, {64}}},
      {"image", {DType::kFloat32, {3, kRagged, kRagged}}},
      {"W", {DType::kFloat32, {64, 64}}},
      {"F", {DType::kFloat32, {16, 3, 3, 3}}}};
  const auto& [dtype, shape] = types.at(name);
  const bool bound = name == "W" || name == "F";
  return {name, bound ? ops::InputKind::kTensor : ops::InputKind::kNested, dtype, shape, bound};
}

// For each pass.
std::vector<std::vector<Kernel>> KernelsOf(const CrossCase& given, const cpu::Target& target) {
  const ops::Program program = Must(ops::ParseProgram(given.source));
  std::vector<ops::Input> inputs;
  inputs.reserve(program.parameters.size());
  for (const std::string& name : program.parameters) inputs.push_back(CrossInput(name));
  Tuning tuning = CpuBackend().tuning();
  tuning.bfloat16 = given.bfloat16;
  std::vector<std::vector<Kernel>> all;
  for (const ops::Graph& pass : SplitIntoPasses(Must(ops::BuildGraph(program, inputs)))) {
    all.push_back(MakeSchedules(MakePlan(pass, tuning), target.scalar).kernels);
  }
  return all;
}

// The library starts only the machine's own target.
cpu::Target Aarch64() {
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  return cpu::BaselineTarget("aarch64-linux-gnu");
}

struct ObjectSummary {
  llvm::Triple::ArchType architecture;
  std::set<std::string> defined;
  std::set<std::string> undefined;
  int neon_instructions = 0;
};

ObjectSummary Summarise(const std::string& bytes) {
  const auto object =
      llvm::cantFail(llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(bytes, "")));
  ObjectSummary summary{object->getArch()};
  for (const llvm::object::SymbolRef& symbol : object->symbols()) {
    const bool undefined =
        (llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) != 0;
    (undefined ? summary.undefined : summary.defined)
        .insert(llvm::cantFail(symbol.getName()).str());
  }
  for (const llvm::object::SectionRef& section : object->sections()) {
    const llvm::StringRef code = section.isText() ? llvm::cantFail(section.getContents()) : "";
    for (size_t i = 0; i < code.size(); i += 4) {
      // Advanced SIMD's operations on 128 bits have the form 01x01110 in their highest byte.
      if ((llvm::support::endian::read32le(code.data() + i) >> 24 & 0xdf) == 0x4e)
        ++summary.neon_instructions;
    }
  }
  return summary;
}

TEST(CrossTest, ProgramsCompileForAarch64) {
  const cpu::Target target = Aarch64();
  // The linker would also find the rest of the C library, but a call for each lane would be slow.
  const std::set<std::string> provided = {cpu::kEvaluateLanesSymbol, "memcpy", "memset"};
  for (const CrossCase& given : kCrossCases) {
    SCOPED_TRACE(given.source);
    std::vector<std::string> names;
    int neon_instructions = 0;
    for (const std::vector<Kernel>& kernels : KernelsOf(given, target)) {
      const ObjectSummary object =
          Summarise(Must(cpu::CompileKernels(kernels, target, cpu::Format::kObject)));
      EXPECT_EQ(object.architecture, llvm::Triple::aarch64);
      EXPECT_THAT(object.undefined, testing::IsSubsetOf(provided));
      for (const Kernel& kernel : kernels) {
        EXPECT_THAT(object.defined, testing::Contains(names.emplace_back(kernel.name)));
      }
      neon_instructions += object.neon_instructions;
    }
    EXPECT_THAT(names, testing::Contains(testing::HasSubstr(given.kernel)));
    EXPECT_GT(neon_instructions, 0);
  }
}

TEST(CrossTest, Aarch64HasFusedMultiplyAddsAndConvertsHalves) {
  const cpu::Target target = Aarch64();
  auto code = [&](const char* source) {
    return Must(
        cpu::CompileKernels(KernelsOf({source}, target)[0], target, cpu::Format::kAssembly));
  };
  EXPECT_THAT(code("m @ W"), testing::ContainsRegex("fmla\tv[0-9]+\\.4s"));
  EXPECT_THAT(code("h * 2"), testing::ContainsRegex("fcvtl\tv[0-9]+\\.4s"));
}

// The library does not run LLVM's verifier, and a release of LLVM has no assertions.
TEST(CrossTest, EveryTargetIsGivenValidCode) {
  const cpu::Target targets[] = {
      Aarch64(),
      cpu::BaselineTarget("x86_64-linux-gnu"),
      {.cpu = "x86-64-v3",
       .avx2 = true,
       .scalar = {.fused_multiply_add = true, .half_conversion = true, .byte_lookup = true}},
      {.cpu = "x86-64-v4",
       .avx2 = true,
       .avx512 = true,
       .scalar = {true, true, true, true, false, true}},
      {.cpu = "znver4",
       .avx2 = true,
       .avx512 = true,
       .scalar = {true, true, true, true, true, true},
       .bfloat16 = true}};
  for (const cpu::Target& target : targets) {
    for (const CrossCase& given : kCrossCases) {
      for (const std::vector<Kernel>& kernels : KernelsOf(given, target)) {
        llvm::LLVMContext context;
        llvm::Module module("", context);
        for (const Kernel& kernel : kernels) cpu::Emit(kernel, target, module);
        std::string faults;
        llvm::raw_string_ostream stream(faults);
        EXPECT_FALSE(llvm::verifyModule(module, &stream))
            << given.source << " for " << target.triple << " " << target.cpu << ": " << faults;
      }
    }
  }
}

}  // namespace
}  // namespace tensorwise::jit
