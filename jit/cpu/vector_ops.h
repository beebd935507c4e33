// Vector operations for which LLVM has no instruction, or misses the target's best one.
//
// x86's intrinsics are named here and nowhere else. Each is used only if the target has it.
#pragma once

#include "llvm/IR/IRBuilder.h"
#include "tensorwise/jit/cpu/target.h"

namespace tensorwise::jit::cpu {

class VectorOps {
 public:
  VectorOps(llvm::IRBuilder<>& ir, const Target& target) : ir_(ir), target_(target) {}

  // As the opcodes of these names, for any target.
  llvm::Value* Any(llvm::Value* bools);
  llvm::Value* Lookup(llvm::Value* table, llvm::Value* indices);
  llvm::Value* DotPairs(llvm::Value* totals, llvm::Value* pair, llvm::Value* pairs);

  // Only for a target with the features `byte_lookup` and `scale`.
  llvm::Value* LookUpBytes(llvm::Value* table, llvm::Value* indices);
  llvm::Value* Scale(llvm::Value* a, llvm::Value* b);

 private:
  // Lanes past the vector's end have no value.
  llvm::Value* Part(llvm::Value* vector, int first, int lanes);
  // The same as Part, but computed again from parts of what was compared.
  llvm::Value* PartOfCondition(llvm::Value* bools, int first, int lanes, int depth = 3);
  // Joins what `part` gives for the first of each `width` of the lanes.
  llvm::Value* InParts(int lanes, int width, llvm::function_ref<llvm::Value*(int)> part);

  llvm::IRBuilder<>& ir_;
  const Target& target_;
};

// 1 for a scalar.
inline int LanesOf(llvm::Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

}  // namespace tensorwise::jit::cpu
