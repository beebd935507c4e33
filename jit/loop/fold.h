// Combines the lanes of a reduction, always in one order: a balanced tree over neighbours,
// `((0+1) + (2+3)) + ((4+5) + (6+7))` and so on.
//
// Folding the lanes of many members together costs about two shuffles a member, not four.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "tensorwise/jit/loop/builder.h"

namespace tensorwise::jit {

// Lanes in a quad: what a shuffle can reach cheaply on every target.
inline constexpr int kQuad = 4;

Register Combine(ops::Op op, Register a, Register b);

// All lanes of one vector.
Register FoldLanes(LoopBuilder& builder, ops::Op op, Register vector);

// Lane k of the result is the fold of `vector(k)`, for kLanes vectors of kLanes lanes.
Register FoldEach(LoopBuilder& builder, ops::Op op, absl::FunctionRef<Register(int)> vector);

// Lane `4 * q + k` of the result is lane `4 * q + place` of `vector(k)`, for four vectors: one
// vector of their transpose, quad by quad.
Register PickFromQuads(LoopBuilder& builder, absl::FunctionRef<Register(int)> vector, int place);

// Of a square whose side is a power of two.
void Transpose(LoopBuilder& builder, std::vector<Register>& rows);

}  // namespace tensorwise::jit
