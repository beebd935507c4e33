#include "tensorwise/jit/cpu/vector_ops.h"

#include <algorithm>
#include <vector>

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu {

llvm::Value* VectorOps::Part(llvm::Value* vector, int first, int lanes) {
  const int present = std::min(lanes, LanesOf(vector) - first);
  return ir_.CreateShuffleVector(vector,
                                 llvm::createSequentialMask(first, present, lanes - present));
}

llvm::Value* VectorOps::PartOfCondition(llvm::Value* bools, int first, int lanes, int depth) {
  if (auto* compare = llvm::dyn_cast<llvm::CmpInst>(bools)) {
    llvm::Value* left = Part(compare->getOperand(0), first, lanes);
    return ir_.CreateCmp(compare->getPredicate(), left, Part(compare->getOperand(1), first, lanes));
  }
  auto* logic = llvm::dyn_cast<llvm::BinaryOperator>(bools);
  if (logic == nullptr || depth == 0) return Part(bools, first, lanes);
  llvm::Value* left = PartOfCondition(logic->getOperand(0), first, lanes, depth - 1);
  return ir_.CreateBinOp(logic->getOpcode(), left,
                         PartOfCondition(logic->getOperand(1), first, lanes, depth - 1));
}

llvm::Value* VectorOps::InParts(int lanes, int width, llvm::function_ref<llvm::Value*(int)> part) {
  std::vector<llvm::Value*> parts;
  for (int first = 0; first < lanes; first += width) parts.push_back(part(first));
  return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir_, parts);
}

llvm::Value* VectorOps::Any(llvm::Value* bools) {
  const int lanes = LanesOf(bools);
  if (lanes == 1) return bools;
  // Without mask registers, LLVM would narrow the lanes to bytes before it looks at them.
  if (!target_.avx512 && lanes == 16) {
    llvm::Value* low = PartOfCondition(bools, 0, lanes / 2);
    return Any(ir_.CreateOr(low, PartOfCondition(bools, lanes / 2, lanes / 2)));
  }
  return ir_.CreateIsNotNull(ir_.CreateBitCast(bools, ir_.getIntNTy(lanes)));
}

// LLVM finds the target's permute only in the simplest case.
llvm::Value* VectorOps::Lookup(llvm::Value* table, llvm::Value* indices) {
  constexpr int kHalf = 8;
  const int lanes = LanesOf(table);
  const unsigned bits = table->getType()->getScalarSizeInBits();
  if (lanes == 2 * kHalf && (target_.avx512 ? bits == 64 : target_.avx2 && bits == 32)) {
    llvm::Type* half = llvm::FixedVectorType::get(ir_.getIntNTy(bits), kHalf);
    llvm::Value* low = ir_.CreateBitCast(Part(table, 0, kHalf), half);
    llvm::Value* high = ir_.CreateBitCast(Part(table, kHalf, kHalf), half);
    auto look_up = [&](int first) -> llvm::Value* {
      llvm::Value* index = ir_.CreateZExt(Part(indices, first, kHalf), half);
      if (target_.avx512) {
        return ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_vpermi2var_q_512, {},
                                   {low, index, high});
      }
      auto from = [&](llvm::Value* part) {
        return ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx2_permd, {}, {part, index});
      };
      llvm::Value* in_high = ir_.CreateICmpSGT(index, llvm::ConstantInt::get(half, kHalf - 1));
      llvm::Value* from_high = from(high);
      return ir_.CreateSelect(in_high, from_high, from(low));
    };
    return ir_.CreateBitCast(InParts(lanes, kHalf, look_up), table->getType());
  }
  llvm::Value* result = llvm::PoisonValue::get(table->getType());
  for (uint64_t lane = 0; lane < static_cast<uint64_t>(lanes); ++lane) {
    result = ir_.CreateInsertElement(
        result, ir_.CreateExtractElement(table, ir_.CreateExtractElement(indices, lane)), lane);
  }
  return result;
}

llvm::Value* VectorOps::DotPairs(llvm::Value* totals, llvm::Value* pair, llvm::Value* pairs) {
  constexpr int kWidth = 16;
  const int lanes = LanesOf(totals);
  llvm::Value* word = ir_.CreateBitCast(pair, ir_.getInt32Ty());
  if (target_.bfloat16) {
    llvm::Type* halves = llvm::FixedVectorType::get(ir_.getBFloatTy(), 2 * kWidth);
    llvm::Value* repeated = ir_.CreateBitCast(ir_.CreateVectorSplat(kWidth, word), halves);
    return InParts(lanes, kWidth, [&](int first) {
      return ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512, {},
                                 {Part(totals, first, kWidth), repeated,
                                  ir_.CreateBitCast(Part(pairs, first, kWidth), halves)});
    });
  }
  // In the instruction's order.
  for (const bool high : {true, false}) {
    auto half = [&](llvm::Value* both) {
      return ir_.CreateBitCast(high ? ir_.CreateAnd(both, 0xffff0000) : ir_.CreateShl(both, 16),
                               totals->getType());
    };
    llvm::Value* repeated = half(ir_.CreateVectorSplat(lanes, word));
    totals = ir_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {totals->getType()},
                                 {repeated, half(pairs), totals});
  }
  return totals;
}

llvm::Value* VectorOps::LookUpBytes(llvm::Value* table, llvm::Value* indices) {
  TW_CHECK(target_.scalar.byte_lookup);
  const int lanes = LanesOf(indices);
  const int width = target_.avx512 && lanes % 64 == 0 ? 64 : 32;
  std::vector<int> picks(width);
  for (int lane = 0; lane < width; ++lane) picks[lane] = lane % 16;
  llvm::Value* repeated = ir_.CreateShuffleVector(table, picks);
  return InParts(lanes, width, [&](int first) {
    return ir_.CreateIntrinsic(
        width == 64 ? llvm::Intrinsic::x86_avx512_pshuf_b_512 : llvm::Intrinsic::x86_avx2_pshuf_b,
        {}, {repeated, Part(indices, first, width)});
  });
}

// AVX-512's instruction, on as many of its registers as the lanes need.
llvm::Value* VectorOps::Scale(llvm::Value* a, llvm::Value* b) {
  TW_CHECK(target_.scalar.scale);
  constexpr int kCurrentRounding = 4;
  const int lanes = LanesOf(a);
  const bool single = a->getType()->getScalarType()->isFloatTy();
  const int width = single ? 16 : 8;
  const auto id = single ? llvm::Intrinsic::x86_avx512_mask_scalef_ps_512
                         : llvm::Intrinsic::x86_avx512_mask_scalef_pd_512;
  llvm::Value* scaled = InParts(lanes, width, [&](int first) {
    auto part = [&](llvm::Value* value) {
      return lanes == 1 ? ir_.CreateVectorSplat(width, value) : Part(value, first, width);
    };
    llvm::Value* mantissa = part(a);
    return ir_.CreateIntrinsic(
        id, {},
        {mantissa, part(b), mantissa, llvm::Constant::getAllOnesValue(ir_.getIntNTy(width)),
         ir_.getInt32(kCurrentRounding)});
  });
  // A register may have more lanes than are wanted.
  if (lanes == 1) return ir_.CreateExtractElement(scaled, uint64_t{0});
  return LanesOf(scaled) == lanes ? scaled : Part(scaled, 0, lanes);
}

}  // namespace tensorwise::jit::cpu
