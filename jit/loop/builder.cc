#include "tensorwise/jit/loop/builder.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>

#include "tensorwise/nested/status.h"

namespace tensorwise::jit {
namespace {

using ops::Literal;
using ops::Op;

// Elements further apart are gathered.
constexpr int kWidestStep = 4;

// Drops the instructions that nothing needs. Uses follow definitions, so one backward pass will do.
void RemoveDead(Kernel& kernel, Block& block, std::vector<bool>& needed) {
  for (auto id = block.rbegin(); id != block.rend(); ++id) {
    Instruction& it = kernel.instructions[*id];
    RemoveDead(kernel, it.body, needed);
    const bool acts = it.opcode == Opcode::kStore || it.opcode == Opcode::kAddAt ||
                      it.opcode == Opcode::kPrefetch || it.opcode == Opcode::kWrite ||
                      it.opcode == Opcode::kBreak || !it.callee.empty() || !it.body.empty();
    if (acts) needed[id->index] = true;
    if (!needed[id->index]) continue;
    for (InstructionId operand : it.operands) needed[operand.index] = true;
  }
  std::erase_if(block, [&](InstructionId id) { return !needed[id.index]; });
}

}  // namespace

LoopBuilder::LoopBuilder(std::string name, ops::ScalarFeatures features)
    : features_(features), kernel_{std::move(name)}, open_(1) {}

Kernel LoopBuilder::Finish() && {
  kernel_.body = std::move(open_[0].instructions);
  std::vector<bool> needed(depths_.size());
  RemoveDead(kernel_, kernel_.body, needed);
  Verify(kernel_);
  return std::move(kernel_);
}

Instruction LoopBuilder::Make(Opcode opcode, DType dtype, int lanes,
                              absl::Span<const Register> operands) {
  Instruction instruction{opcode, dtype, lanes};
  for (Register operand : operands) {
    if (!Exists(operand)) continue;
    TW_CHECK(depths_[operand.id] != kClosed);
    instruction.operands.push_back({operand.id});
  }
  return instruction;
}

Register LoopBuilder::Add(Instruction instruction, int depth) {
  const DType dtype = instruction.dtype;
  const InstructionId id = kernel_.instructions.Add(std::move(instruction));
  open_[depth].instructions.push_back(id);
  depths_.push_back(depth);
  return {this, id.index, dtype};
}

Register LoopBuilder::AddHere(Instruction instruction) {
  return Add(std::move(instruction), static_cast<int>(open_.size()) - 1);
}

Register LoopBuilder::AddPure(Instruction instruction, Register after) {
  if (Exists(after) && depths_[after.id] == kClosed) return AddHere(std::move(instruction));
  Register& made = made_[{instruction.Key(), after.id}];
  if (Exists(made) && depths_[made.id] != kClosed) return made;
  int depth = instruction.operands.empty() ? 0 : open_.back().floor;
  for (InstructionId id : instruction.operands) depth = std::max(depth, depths_[id.index]);
  if (Exists(after)) depth = std::max(depth, depths_[after.id]);
  return made = Add(std::move(instruction), depth);
}

Register LoopBuilder::Constant(Literal value) {
  return AddPure({.opcode = Opcode::kConstant, .dtype = value.dtype, .bits = value.bits});
}

std::optional<int64_t> LoopBuilder::IntegerOf(Register r) const {
  if (At(r).opcode != Opcode::kConstant || IsFloat(r.dtype)) return std::nullopt;
  return Literal{r.dtype, At(r).bits}.AsInteger();
}

int64_t LoopBuilder::WorkInBlock() const {
  constexpr int kVectorBytes = 64;
  // A loop of unknown length ends in a mispredicted branch.
  constexpr int kLoopWork = 30;
  int64_t work = 1;
  for (InstructionId id : open_.back().instructions) {
    const Instruction& it = kernel_[id];
    const int each = it.opcode == Opcode::kLoop        ? kLoopWork
                     : it.opcode == Opcode::kPrimitive ? ops::OpCost(it.op)
                                                       : 1;
    work += int64_t{each} * std::max(1, it.lanes * SizeOf(it.dtype) / kVectorBytes);
  }
  return work;
}

Register LoopBuilder::Simplify(Op op, DType result, absl::Span<const Register> operands) {
  const std::optional<int64_t> a = IntegerOf(operands.front());
  const std::optional<int64_t> b = IntegerOf(operands.back());
  switch (op) {
    case Op::kSelect:
      return a ? operands[*a ? 1 : 2] : Register();
    case Op::kMultiply:
      if (a == 1 || b == 0) return operands[1];
      if (b == 1 || a == 0) return operands[0];
      break;
    case Op::kAdd:
      if (a == 0) return operands[1];
      [[fallthrough]];
    case Op::kSubtract:
      if (b == 0) return operands[0];
      break;
    case Op::kAnd:
      if (b == (result == DType::kBool ? 1 : -1)) return operands[0];
      if (result == DType::kBool && a == 1) return operands[1];
      break;
    case Op::kOr:
      if (result == DType::kBool && (a || b)) return operands[a == 0 || b == 1 ? 1 : 0];
      break;
    case Op::kLess:
      if (operands[0].id == operands[1].id && LanesOf(operands[0]) == 1) return Constant({});
      break;
    case Op::kConvert:
    case Op::kXor:
      break;
    default:
      return {};
  }
  if (!a || !b) return {};
  std::vector<Literal> literals;
  for (Register operand : operands) literals.push_back({operand.dtype, At(operand).bits});
  return Constant(ops::Evaluate(op, result, literals));
}

Register LoopBuilder::Primitive(Op op, DType result, absl::Span<const Register> operands) {
  if (const Register simpler = Simplify(op, result, operands); Exists(simpler)) return simpler;
  int lanes = 1;
  for (Register operand : operands) lanes = std::max(lanes, LanesOf(operand));
  absl::InlinedVector<Register, 3> matched;
  for (Register operand : operands) matched.push_back(Splat(operand, lanes));
  Instruction instruction = Make(Opcode::kPrimitive, result, lanes, matched);
  instruction.op = op;
  return AddPure(std::move(instruction));
}

Register LoopBuilder::Rarely(Register when, Op op, absl::Span<const Register> operands,
                             Register usual) {
  std::vector<Register> all = {when, usual};
  all.insert(all.end(), operands.begin(), operands.end());
  int lanes = 1;
  for (Register operand : all) lanes = std::max(lanes, LanesOf(operand));
  for (Register& operand : all) operand = Splat(operand, lanes);
  Instruction instruction = Make(Opcode::kRarely, usual.dtype, lanes, all);
  instruction.op = op;
  return AddPure(std::move(instruction));
}

Register LoopBuilder::Iota(DType dtype, int lanes) {
  return AddPure({Opcode::kIota, dtype, lanes});
}

Register LoopBuilder::Frame() { return AddPure({Opcode::kFrame}); }

Register LoopBuilder::Word(int index) { return Load({DType::kInt64, Frame()}, Integer(index)); }

Register LoopBuilder::Splat(Register r, int lanes) {
  if (LanesOf(r) == lanes) return r;
  return AddPure(Make(Opcode::kSplat, r.dtype, lanes, {r}));
}

Register LoopBuilder::Shuffle(Register a, Register b, int lanes, absl::FunctionRef<int(int)> pick) {
  Instruction instruction = Make(Opcode::kShuffle, a.dtype, lanes, {a, b});
  for (int lane = 0; lane < lanes; ++lane) instruction.picks.push_back(pick(lane));
  return AddPure(std::move(instruction));
}

Register LoopBuilder::Concatenate(absl::Span<const Register> parts) {
  std::vector<Register> joined(parts.begin(), parts.end());
  joined.resize(std::bit_ceil(parts.size()), parts.back());
  for (size_t count = joined.size() / 2; count > 0; count /= 2) {
    for (size_t i = 0; i < count; ++i) {
      joined[i] = Shuffle(joined[2 * i], joined[2 * i + 1], 2 * LanesOf(joined[2 * i]),
                          [](int lane) { return lane; });
    }
  }
  return joined[0];
}

Register LoopBuilder::Regroup(Register vector, DType dtype) {
  const int lanes = LanesOf(vector) * SizeOf(vector.dtype) / SizeOf(dtype);
  return AddPure(Make(Opcode::kRegroup, dtype, lanes, {vector}));
}

Register LoopBuilder::Any(Register bools) {
  return LanesOf(bools) == 1 ? bools : AddPure(Make(Opcode::kAny, DType::kBool, 1, {bools}));
}

Register LoopBuilder::DotPairs(Register totals, Register pair, Register pairs) {
  return AddPure(Make(Opcode::kDotPairs, totals.dtype, LanesOf(totals), {totals, pair, pairs}));
}

Register LoopBuilder::FirstLanes(Register count, int lanes) {
  if (!Exists(count)) return {};
  if (count.dtype == DType::kUInt8 && features_.masking) return Iota(count.dtype, lanes) < count;
  return Iota(DType::kInt32, lanes) < Convert(count, DType::kInt32);
}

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

Register LoopBuilder::Lookup(Register table, Register indices) {
  // Targets permute nothing narrower.
  if (table.dtype == DType::kBool) return Lookup(Convert(table, DType::kInt32), indices) == 1;
  if (SizeOf(table.dtype) < 4 && IsInteger(table.dtype)) {
    return Convert(Lookup(Convert(table, DType::kInt32), indices), table.dtype);
  }
  return AddPure(Make(Opcode::kLookup, table.dtype, LanesOf(table), {table, indices}));
}

Register LoopBuilder::LookUpBytes(Register table, Register indices) {
  return AddPure(Make(Opcode::kLookUpBytes, table.dtype, LanesOf(indices), {table, indices}));
}

void LoopBuilder::Prefetch(const Memory& memory, Register index, bool soon) {
  const auto [base, rest] = Locate(memory, index);
  Instruction instruction = Make(Opcode::kPrefetch, memory.dtype, 1, {base, rest});
  instruction.bits = soon ? 1 : 2;
  AddHere(std::move(instruction));
}

Register LoopBuilder::Fence() { return AddHere({Opcode::kFence}); }

Register LoopBuilder::Call(std::string_view callee, DType result,
                           absl::Span<const Register> operands) {
  Instruction instruction = Make(Opcode::kCall, result, 1, operands);
  instruction.callee = callee;
  return AddHere(std::move(instruction));
}

void LoopBuilder::Do(std::string_view callee, absl::Span<const Register> operands) {
  Instruction instruction = Make(Opcode::kDo, DType::kBool, 1, operands);
  instruction.callee = callee;
  AddHere(std::move(instruction));
}

Register LoopBuilder::Local(Register initial) {
  return AddHere(Make(Opcode::kLocal, initial.dtype, LanesOf(initial), {initial}));
}

Register LoopBuilder::Read(Register local) {
  return AddHere(Make(Opcode::kRead, local.dtype, LanesOf(local), {local}));
}

void LoopBuilder::Write(Register local, Register value) {
  AddHere(Make(Opcode::kWrite, local.dtype, LanesOf(local), {local, Splat(value, LanesOf(local))}));
}

// The instruction joins its block last, after whatever has moved out of its body.
void LoopBuilder::Nest(Instruction instruction, absl::FunctionRef<void(Register)> body) {
  const int depth = static_cast<int>(open_.size());
  open_.push_back({.floor = instruction.opcode == Opcode::kIf ? depth : open_.back().floor});
  const DType dtype = instruction.dtype;
  const InstructionId id = kernel_.instructions.Add(std::move(instruction));
  depths_.push_back(depth);
  body({this, id.index, dtype});
  depths_[id.index] = kClosed;
  for (InstructionId inner : open_.back().instructions) depths_[inner.index] = kClosed;
  kernel_.instructions[id].body = std::move(open_.back().instructions);
  open_.pop_back();
  open_.back().instructions.push_back(id);
}

void LoopBuilder::Loop(Register begin, Register end, int64_t step,
                       absl::FunctionRef<void(Register)> body) {
  const std::optional<int64_t> from = IntegerOf(begin);
  const std::optional<int64_t> to = IntegerOf(end);
  const bool outer = std::exchange(single_turn_, from && to && *to - *from <= step);
  if (!single_turn_) {
    Nest(Make(Opcode::kLoop, DType::kInt64, 1, {begin, end, Integer(step)}), body);
  } else if (*from < *to) {
    body(begin);
  }
  single_turn_ = outer;
}

void LoopBuilder::Loop(Register begin, Register end, Register step,
                       absl::FunctionRef<void(Register)> body) {
  const bool outer = std::exchange(single_turn_, false);
  Nest(Make(Opcode::kLoop, begin.dtype, 1, {begin, end, step}), body);
  single_turn_ = outer;
}

void LoopBuilder::Break() {
  if (!single_turn_) AddHere({Opcode::kBreak});
}

void LoopBuilder::If(Register condition, absl::FunctionRef<void()> body) {
  if (const std::optional<int64_t> known = IntegerOf(condition)) {
    if (*known) body();
    return;
  }
  Nest(Make(Opcode::kIf, DType::kBool, 1, {condition}), [&](Register) { body(); });
}

}  // namespace tensorwise::jit
