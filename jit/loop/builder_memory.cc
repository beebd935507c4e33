// The members of LoopBuilder that reach memory, and the arithmetic of their addresses.

#include <algorithm>
#include <cstdlib>
#include <map>

#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

using ops::Op;

// Elements further apart are gathered.
constexpr int kWidestStep = 4;

}  // namespace

// A base and an index for the same element, with the parts of the sum that an outer block can
// compute moved into the base.
std::pair<Register, Register> LoopBuilder::Locate(const Memory& memory, Register index) {
  if (LanesOf(index) > 1) return {memory.base, index};
  std::map<int32_t, int64_t> parts;
  int64_t constant = 0;
  auto add = [&](Register r, int64_t scale, auto& self) -> void {
    const Instruction& it = At(r);
    auto operand = [&](int i) { return Register{this, it.operands[i].index, DType::kInt64}; };
    const bool open = it.opcode == Opcode::kPrimitive && depths_[r.id] == depths_[index.id];
    if (const std::optional<int64_t> known = IntegerOf(r)) {
      constant += *known * scale;
    } else if (open && (it.op == Op::kAdd || it.op == Op::kSubtract)) {
      self(operand(0), scale, self);
      self(operand(1), it.op == Op::kAdd ? scale : -scale, self);
    } else if (open && it.op == Op::kMultiply && IntegerOf(operand(1))) {
      self(operand(0), scale * *IntegerOf(operand(1)), self);
    } else {
      parts[r.id] += scale;
    }
  };
  add(index, 1, add);
  std::erase_if(parts, [](const auto& part) { return part.second == 0; });
  int deepest = 0;
  for (const auto& [id, scale] : parts) deepest = std::max(deepest, depths_[id]);
  Register outer = Integer(0);
  Register inner = outer;
  for (const auto& [id, scale] : parts) {
    Register& sum = depths_[id] == deepest ? inner : outer;
    sum = sum + Register{this, id, DType::kInt64} * scale;
  }
  return {memory.base + outer * SizeOf(memory.dtype), inner + constant};
}

Register LoopBuilder::Load(const Memory& memory, Register index, int lanes, Register mask) {
  const auto [base, rest] = Locate(memory, index);
  Instruction instruction = Make(Opcode::kLoad, memory.dtype, lanes, {base, rest, mask});
  instruction.bits = Exists(memory.after) ? 1 : 0;
  return AddPure(std::move(instruction), memory.after);
}

void LoopBuilder::Store(const Memory& memory, Register index, Register value, Register mask) {
  TW_CHECK(value.dtype == memory.dtype);
  const auto [base, rest] = Locate(memory, index);
  AddHere(Make(Opcode::kStore, value.dtype, LanesOf(value), {value, base, rest, mask}));
}

std::optional<std::pair<Register, int>> LoopBuilder::Spacing(Register indices) {
  if (LanesOf(indices) == 1) return std::pair(indices, 0);
  const Instruction it = At(indices);
  auto operand = [&](int i) { return Register{this, it.operands[i].index, indices.dtype}; };
  if (it.opcode == Opcode::kSplat) return std::pair(operand(0), 0);
  if (it.opcode == Opcode::kIota) return std::pair(Constant({it.dtype}), 1);
  if (it.opcode != Opcode::kPrimitive ||
      (it.op != Op::kAdd && it.op != Op::kSubtract && it.op != Op::kMultiply)) {
    return std::nullopt;
  }
  const auto a = Spacing(operand(0));
  const auto b = a ? Spacing(operand(1)) : std::nullopt;
  if (!a || !b) return std::nullopt;
  int64_t step = it.op == Op::kAdd ? a->second + b->second : a->second - b->second;
  if (it.op == Op::kMultiply) {
    if (b->second != 0) return std::nullopt;
    const int64_t factor = IntegerOf(b->first).value_or(INT64_MAX);
    step = a->second * std::clamp<int64_t>(factor, -kWidestStep - 1, kWidestStep + 1);
  }
  if (std::abs(step) > kWidestStep) return std::nullopt;
  return std::pair(Primitive(it.op, it.dtype, {a->first, b->first}), static_cast<int>(step));
}

Register LoopBuilder::Gather(const Memory& memory, Register indices, Register mask) {
  const int lanes = LanesOf(indices);
  const auto spacing = Spacing(indices);
  if (lanes == 1 || !spacing || spacing->second == 0) return Load(memory, indices, lanes, mask);
  const auto [first, step] = *spacing;
  if (step == 1) return Load(memory, first, lanes, mask);
  // One wider load has them all. It touches nothing between them.
  const int apart = std::abs(step);
  auto turned = [&, step = step](int lane) { return step > 0 ? lane : lanes - 1 - lane; };
  const Register none = Splat(Constant({DType::kBool, 0}), lanes);
  if (!Exists(mask) && apart > 1) mask = Splat(Constant({DType::kBool, 1}), lanes);
  if (Exists(mask)) {
    mask = Shuffle(mask, none, lanes * apart,
                   [&](int lane) { return lane % apart == 0 ? turned(lane / apart) : lanes; });
  }
  const Register wide = Load(memory, first + turned(0) * step, lanes * apart, mask);
  return Shuffle(wide, wide, lanes, [&](int lane) { return turned(lane) * apart; });
}

void LoopBuilder::AddAt(const Memory& memory, Register indices, Register values, Register mask) {
  AddHere(
      Make(Opcode::kAddAt, values.dtype, LanesOf(values), {values, memory.base, indices, mask}));
}

void LoopBuilder::Prefetch(const Memory& memory, Register index, bool soon) {
  const auto [base, rest] = Locate(memory, index);
  Instruction instruction = Make(Opcode::kPrefetch, memory.dtype, 1, {base, rest});
  instruction.bits = soon ? 1 : 2;
  AddHere(std::move(instruction));
}

Register LoopBuilder::Fence() { return AddHere({Opcode::kFence}); }

}  // namespace tensorwise::jit
