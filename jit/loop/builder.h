// Builds a kernel, optimising as it goes, so that a back end needs no passes of its own.
//
// An instruction without side effects is placed in the outermost block that has its operands,
// though never outside an `If`, and is made only once. Arithmetic on known integers is done at
// once, and a loop known to turn once or never is no loop. A scalar that meets a vector is repeated
// to match.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tensorwise/jit/loop/loop.h"
#include "tensorwise/ops/scalar/arithmetic.h"

namespace tensorwise::jit {

// The result of an instruction: one element, or a vector of them. A default one stands for none.
using Register = ops::Scalar;
inline bool Exists(Register r) { return r.builder != nullptr; }

// NOLINTBEGIN(misc-unused-using-decls)
using ops::scalar::operator+;
using ops::scalar::operator-;
using ops::scalar::operator*;
using ops::scalar::operator&;
using ops::scalar::operator<;
using ops::scalar::operator==;
using ops::scalar::operator|;
using ops::scalar::operator^;
using ops::scalar::operator>>;
using ops::scalar::AtMost;
using ops::scalar::Convert;
using ops::scalar::Select;
// NOLINTEND(misc-unused-using-decls)

// Elements at an address.
struct Memory {
  DType dtype;
  Register base;
  // A fence after the stores that a load must see. None if the kernel has made none.
  Register after;
};

class LoopBuilder final : public ops::ScalarBuilder {
 public:
  // `count` is of the instructions of all a plan's kernels. Past their limit, adding one throws
  // ProgramError.
  LoopBuilder(std::string name, ops::ScalarFeatures features, int64_t& count);
  LoopBuilder(const LoopBuilder&) = delete;

  Kernel Finish() &&;

  ops::ScalarFeatures features() const override { return features_; }
  Register Constant(ops::Literal value) override;
  Register Primitive(ops::Op op, DType result, absl::Span<const Register> operands) override;
  Register Rarely(Register when, ops::Op op, absl::Span<const Register> operands,
                  Register usual) override;

  int LanesOf(Register r) const { return At(r).lanes; }
  std::optional<int64_t> IntegerOf(Register r) const;

  // About how many machine instructions the innermost open block has so far, less those of its
  // loops.
  int64_t WorkInBlock() const;

  Register Integer(int64_t value) { return Constant(ops::Literal::Integer(DType::kInt64, value)); }
  Register Iota(DType dtype, int lanes);
  // Word `index` of the frame.
  Register Word(int index);
  Register Frame();

  Register Splat(Register r, int lanes);
  Register Shuffle(Register a, Register b, int lanes, absl::FunctionRef<int(int)> pick);
  // Of vectors of one type, laid end to end and padded to a power of two of them.
  Register Concatenate(absl::Span<const Register> parts);
  Register Regroup(Register vector, DType dtype);
  Register Any(Register bools);
  Register DotPairs(Register totals, Register pair, Register pairs);
  // A mask of the first `count` lanes. The count fits int32. None gives none.
  Register FirstLanes(Register count, int lanes);

  Register Load(const Memory& memory, Register index, int lanes = 1, Register mask = {});
  void Store(const Memory& memory, Register index, Register value, Register mask = {});
  // Lane k is the element at `indices[k]`, but where `mask`, if given, leaves it out. Indices that
  // are known to be evenly and closely spaced need no gather.
  Register Gather(const Memory& memory, Register indices, Register mask);
  // For such indices: that of lane 0, and the step.
  std::optional<std::pair<Register, int>> Spacing(Register indices);
  void AddAt(const Memory& memory, Register indices, Register values, Register mask);
  // Lane k is `table[indices[k]]`, for int32 indices below its lanes.
  Register Lookup(Register table, Register indices);
  // Only if the target has `byte_lookup`, and for a multiple of 32 lanes.
  Register LookUpBytes(Register table, Register indices);
  void Prefetch(const Memory& memory, Register index, bool soon);
  Register Fence();
  // `callee` must outlive the kernel.
  Register Call(std::string_view callee, DType result, absl::Span<const Register> operands);
  void Do(std::string_view callee, absl::Span<const Register> operands);

  Register Local(Register initial);
  Register Read(Register local);
  void Write(Register local, Register value);

  void Loop(Register begin, Register end, int64_t step, absl::FunctionRef<void(Register)> body);
  // For a positive step, of the same integer dtype as the other two.
  void Loop(Register begin, Register end, Register step, absl::FunctionRef<void(Register)> body);
  void Break();
  void If(Register condition, absl::FunctionRef<void()> body);

 private:
  struct OpenBlock {
    Block instructions;
    // The outermost block to which instructions may move from this one.
    int floor = 0;
  };
  static constexpr int kClosed = -1;

  const Instruction& At(Register r) const { return kernel_.instructions[{r.id}]; }
  Instruction Make(Opcode opcode, DType dtype, int lanes, absl::Span<const Register> operands);
  Register Add(Instruction instruction, int depth);
  Register AddHere(Instruction instruction);
  Register AddPure(Instruction instruction, Register after = {});
  void Nest(Instruction instruction, absl::FunctionRef<void(Register)> body);
  std::pair<Register, Register> Locate(const Memory& memory, Register index);
  Register Simplify(ops::Op op, DType result, absl::Span<const Register> operands);

  const ops::ScalarFeatures features_;
  int64_t& count_;
  Kernel kernel_;
  std::vector<OpenBlock> open_;
  // Whether the innermost loop turned out to be no loop.
  bool single_turn_ = false;
  // For each instruction, which of the open blocks it is in.
  std::vector<int> depths_;
  absl::flat_hash_map<std::pair<decltype(Instruction().Key()), int32_t>, Register> made_;
};

}  // namespace tensorwise::jit
