// The loop IR: structured loops over explicit vectors. It is all that a back end compiles.
//
// An instruction is also the register that holds its result: `lanes` elements of `dtype`. It may be
// used later in its own block and in the blocks inside that. Addresses are int64.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "tensorwise/ops/id.h"
#include "tensorwise/ops/scalar/op.h"

namespace tensorwise::jit {

struct Instruction;
using InstructionId = ops::Id<Instruction>;

enum class Opcode : uint8_t {
  kConstant,     // `bits`.
  kIota,         // 0, 1, 2, ... across the lanes.
  kFrame,        // The address of the kernel's arguments.
  kPrimitive,    // `op`, lane by lane.
  kRarely,       // (when, usual, operands...), as ScalarBuilder::Rarely.
  kSplat,        // (scalar) in every lane.
  kShuffle,      // (a, b): the lanes that `picks` names, of the two laid end to end.
  kRegroup,      // (vector): the same bytes, as lanes of another size.
  kLookup,       // (table, indices): likewise, by int32 indices below the number of lanes.
  kLookUpBytes,  // (table, indices): likewise for any number of bytes, and a table of 16.
  kAny,          // (bools): whether any lane holds.
  kDotPairs,  // (totals, pair, pairs): adds to each float32 lane the products of two bfloat16 with
              // the two in that lane's uint32. It may take subnormals for 0.
  kLoad,      // (base, index, [mask]): elements from base[index] on, or a gather if the index is a
              // vector. Lanes that the mask leaves out touch no memory, and read as 0.
              // `bits` is 1 if the kernel may have written them.
  kStore,     // (value, base, index, [mask]), likewise. Of lanes that collide, the last wins.
  kAddAt,     // (values, base, int32 indices, [mask]): by the kernel's end, adds each lane to
              // base[its index]. Integers are 0 or 1, and threads may share their memory.
  kPrefetch,  // (base, index): brings base[index], or any address, into cache level `bits`.
  kFence,     // Does nothing. Marks a place that some loads must follow.
  kCall,      // (scalars...): the back end's own function `callee`, which may have effects.
  kDo,        // Likewise, for one that gives nothing.
  kLocal,     // (initial): a variable.
  kRead,      // (local)
  kWrite,     // (local, value)
  kLoop,      // (begin, end, step): runs `body` while this register, from `begin`, is below `end`.
  kBreak,     // Leaves the innermost loop. It ends its block.
  kIf,        // (condition): runs `body`.
};

using Block = std::vector<InstructionId>;

struct Instruction {
  Opcode opcode;
  DType dtype = DType::kInt64;
  int lanes = 1;
  absl::InlinedVector<InstructionId, 4> operands;
  ops::Op op = ops::Op::kAdd;
  uint64_t bits = 0;
  std::vector<int> picks;
  std::string_view callee;
  Block body;

  auto Key() const { return std::tuple(opcode, dtype, lanes, operands, op, bits, picks); }
};

// A function of one argument, the frame.
struct Kernel {
  std::string name;
  ops::IdVector<Instruction> instructions;
  Block body;

  const Instruction& operator[](InstructionId id) const { return instructions[id]; }
};

// Says everything about the kernel, so equal texts compile to equal code.
std::string ToString(const Kernel& kernel);

// Aborts unless every operand is in scope and has the lanes that it should.
void Verify(const Kernel& kernel);

}  // namespace tensorwise::jit
