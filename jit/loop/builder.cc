#include "tensorwise/jit/loop/builder.h"

#include <algorithm>
#include <bit>

#include "tensorwise/nested/status.h"
#include "tensorwise/ops/limits.h"
#include "tensorwise/ops/source.h"

namespace tensorwise::jit {
namespace {

using ops::Literal;
using ops::Op;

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

LoopBuilder::LoopBuilder(std::string name, ops::ScalarFeatures features, int64_t& count)
    : features_(features), count_(count), kernel_{std::move(name)}, open_(1) {}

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
  if (++count_ > ops::kMaxInstructions) {
    ops::Refuse(
        "the program is too large to compile: it takes more than {} instructions; divide it into "
        "several",
        ops::kMaxInstructions);
  }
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
