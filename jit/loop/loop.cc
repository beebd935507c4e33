#include "tensorwise/jit/loop/loop.h"

#include <iterator>
#include <string_view>

#include "fmt/ranges.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

constexpr std::string_view kOpcodeNames[] = {
    "constant", "iota",     "frame",         "primitive", "rarely",    "splat", "shuffle",
    "regroup",  "lookup",   "look_up_bytes", "any",       "dot_pairs", "load",  "store",
    "add_at",   "prefetch", "fence",         "call",      "do",        "local", "read",
    "write",    "for",      "break",         "if"};
static_assert(std::size(kOpcodeNames) == static_cast<size_t>(Opcode::kIf) + 1);

void Print(const Kernel& kernel, const Block& block, int depth, std::string& text) {
  auto out = std::back_inserter(text);
  for (InstructionId id : block) {
    const Instruction& it = kernel[id];
    if (it.opcode == Opcode::kFence) continue;
    fmt::format_to(out, "{:{}}%{}: {}", "", 2 * depth, id.index, DTypeName(it.dtype));
    if (it.lanes > 1) fmt::format_to(out, "x{}", it.lanes);
    text += " = ";
    text += it.opcode == Opcode::kPrimitive ? ops::OpName(it.op)
                                            : kOpcodeNames[static_cast<size_t>(it.opcode)];
    if (it.opcode == Opcode::kRarely) fmt::format_to(out, " {}", ops::OpName(it.op));
    if (!it.callee.empty()) fmt::format_to(out, " {}", it.callee);
    if (it.opcode == Opcode::kPrefetch) fmt::format_to(out, " L{}", it.bits);
    if (it.opcode == Opcode::kConstant) {
      fmt::format_to(out, " {}", ops::Literal{it.dtype, it.bits}.ToString());
      if (IsFloat(it.dtype)) fmt::format_to(out, " ({:#x})", it.bits);
    }
    for (InstructionId operand : it.operands) fmt::format_to(out, " %{}", operand.index);
    if (!it.picks.empty()) fmt::format_to(out, " [{}]", fmt::join(it.picks, " "));
    text += '\n';
    Print(kernel, it.body, depth + 1, text);
  }
}

void VerifyLanes(const Kernel& kernel, const Instruction& it) {
  for (InstructionId id : it.operands) {
    const int lanes = kernel[id].lanes;
    switch (it.opcode) {
      case Opcode::kShuffle:
        TW_CHECK(lanes == kernel[it.operands[0]].lanes && std::ssize(it.picks) == it.lanes);
        break;
      case Opcode::kDotPairs:
        TW_CHECK(lanes == (kernel[id].dtype == DType::kBFloat16 ? 2 : it.lanes));
        break;
      case Opcode::kRegroup:
        TW_CHECK(lanes * SizeOf(kernel[id].dtype) == it.lanes * SizeOf(it.dtype));
        break;
      case Opcode::kLookUpBytes:
        TW_CHECK(kernel[id].dtype == DType::kUInt8 && (lanes == 16 || lanes == it.lanes));
        break;
      case Opcode::kAny:
        TW_CHECK(kernel[id].dtype == DType::kBool);
        break;
      case Opcode::kLoad:
      case Opcode::kStore:
      case Opcode::kAddAt:
        TW_CHECK(lanes == 1 || lanes == it.lanes);
        break;
      default:
        TW_CHECK(lanes == (it.opcode == Opcode::kSplat ? 1 : it.lanes));
    }
  }
}

void Verify(const Kernel& kernel, const Block& block, std::vector<bool>& in_scope) {
  for (InstructionId id : block) {
    const Instruction& it = kernel[id];
    for (InstructionId operand : it.operands) TW_CHECK(in_scope[operand.index]);
    VerifyLanes(kernel, it);
    in_scope[id.index] = true;
    Verify(kernel, it.body, in_scope);
    in_scope[id.index] = it.opcode != Opcode::kLoop;
  }
  for (InstructionId id : block) in_scope[id.index] = false;
}

}  // namespace

std::string ToString(const Kernel& kernel) {
  std::string text = fmt::format("{}:\n", kernel.name);
  Print(kernel, kernel.body, 1, text);
  return text;
}

void Verify(const Kernel& kernel) {
  std::vector<bool> in_scope(kernel.instructions.size());
  Verify(kernel, kernel.body, in_scope);
}

}  // namespace tensorwise::jit
