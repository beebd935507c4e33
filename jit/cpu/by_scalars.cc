#include "tensorwise/jit/cpu/by_scalars.h"

#include <bit>

#include "llvm/IR/Module.h"
#include "tensorwise/jit/cpu/vector_ops.h"

namespace tensorwise::jit::cpu {
namespace {

constexpr int kQueuedVectors = 4;

llvm::Value* ElementAt(llvm::IRBuilder<>& ir, llvm::Type* type, llvm::Value* base,
                       llvm::Value* index) {
  if (!base->getType()->isPointerTy()) base = ir.CreateIntToPtr(base, ir.getPtrTy());
  return ir.CreateGEP(type, base, index);
}

}  // namespace

llvm::AllocaInst* OnStack(llvm::IRBuilder<>& ir, llvm::Type* type) {
  llvm::BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::Value* GatherByScalars(llvm::IRBuilder<>& ir, llvm::Type* element, llvm::Value* base,
                             llvm::Value* indices, llvm::Value* mask) {
  const int lanes = LanesOf(indices);
  // LLVM would test the mask with a branch for each lane. Here those left out read a zero.
  if (mask != nullptr) {
    llvm::Module& module = *ir.GetInsertBlock()->getModule();
    llvm::Constant* zero = module.getOrInsertGlobal("zero", ir.getInt64Ty(), [&] {
      return new llvm::GlobalVariable(module, ir.getInt64Ty(), /*isConstant=*/true,
                                      llvm::GlobalValue::PrivateLinkage, ir.getInt64(0), "zero");
    });
    llvm::Value* bytes = ir.CreateSub(ir.CreatePtrToInt(zero, base->getType()), base);
    llvm::Value* away = ir.CreateVectorSplat(
        lanes, ir.CreateAShr(bytes, std::countr_zero(element->getScalarSizeInBits() / 8)));
    indices = ir.CreateSelect(mask, ir.CreateSExt(indices, away->getType()), away);
  }
  // Loading an index costs less than extracting it, and volatile loads keep their order.
  llvm::Type* index_type = indices->getType()->getScalarType();
  llvm::Value* slot = OnStack(ir, indices->getType());
  ir.CreateStore(indices, slot, /*isVolatile=*/true);
  llvm::Value* result = llvm::PoisonValue::get(llvm::FixedVectorType::get(element, lanes));
  for (int lane = 0; lane < lanes; ++lane) {
    llvm::Value* index = ir.CreateLoad(
        index_type, ElementAt(ir, index_type, slot, ir.getInt64(lane)), /*isVolatile=*/true);
    llvm::Value* value =
        ir.CreateLoad(element, ElementAt(ir, element, base, index), /*isVolatile=*/true);
    result = ir.CreateInsertElement(result, value, lane);
  }
  return result;
}

void Tallies::AddOne(llvm::Value* value, llvm::Value* base, llvm::Value* index) {
  llvm::Value* address = ElementAt(ir_, value->getType(), base, index);
  llvm::Value* before = ir_.CreateLoad(value->getType(), address);
  ir_.CreateStore(value->getType()->isFloatingPointTy() ? ir_.CreateFAdd(before, value)
                                                        : ir_.CreateAdd(before, value),
                  address);
}

void Tallies::Add(llvm::Value* values, llvm::Value* base, llvm::Value* indices, llvm::Value* mask) {
  if (!values->getType()->isVectorTy()) return AddOne(values, base, indices);
  const int lanes = LanesOf(values);
  llvm::Type* total = values->getType()->getScalarType();
  llvm::Type* value = total->isIntegerTy() ? ir_.getInt32Ty() : total;
  values = ir_.CreateTruncOrBitCast(values, llvm::FixedVectorType::get(value, lanes));
  if (mask != nullptr) {
    values = ir_.CreateSelect(mask, values, llvm::Constant::getNullValue(values->getType()));
    indices = ir_.CreateSelect(mask, indices, llvm::Constant::getNullValue(indices->getType()));
  }
  auto* constant = llvm::dyn_cast<llvm::Constant>(values);
  llvm::AllocaInst* count_slot = OnStack(ir_, ir_.getInt64Ty());
  llvm::IRBuilder<>(count_slot->getNextNode()).CreateStore(ir_.getInt64(0), count_slot);
  const Queue& queue = queues_.emplace_back(
      Queue{lanes, total, value, constant != nullptr ? constant->getSplatValue() : nullptr,
            OnStack(ir_, base->getType()), count_slot,
            OnStack(ir_, llvm::ArrayType::get(values->getType(), kQueuedVectors)),
            OnStack(ir_, llvm::ArrayType::get(indices->getType(), kQueuedVectors))});

  llvm::Value* count = ir_.CreateLoad(ir_.getInt64Ty(), queue.count);
  llvm::Value* place = ir_.CreateAnd(count, kQueuedVectors * lanes - 1);
  llvm::Value* is_full = ir_.CreateICmpSGE(count, ir_.getInt64(int64_t{kQueuedVectors} * lanes));
  Drain(queue, base, place,
        ir_.CreateSelect(is_full, ir_.CreateAdd(place, ir_.getInt64(lanes)), place), lanes);
  ir_.CreateStore(base, queue.base);
  if (queue.constant == nullptr)
    ir_.CreateStore(values, ElementAt(ir_, value, queue.values, place));
  ir_.CreateStore(indices, ElementAt(ir_, ir_.getInt32Ty(), queue.indices, place));
  ir_.CreateStore(ir_.CreateAdd(count, ir_.getInt64(lanes)), queue.count);
}

void Tallies::Drain(const Queue& queue, llvm::Value* base, llvm::Value* begin, llvm::Value* end,
                    int step) {
  llvm::BasicBlock* before = ir_.GetInsertBlock();
  auto* turn = llvm::BasicBlock::Create(ir_.getContext(), "", before->getParent());
  auto* after = llvm::BasicBlock::Create(ir_.getContext(), "", before->getParent());
  ir_.CreateCondBr(ir_.CreateICmpSLT(begin, end), turn, after);

  ir_.SetInsertPoint(turn);
  llvm::PHINode* first = ir_.CreatePHI(ir_.getInt64Ty(), 2);
  for (int i = 0; i < step; ++i) {
    auto entry = [&](llvm::Type* type, llvm::Value* list) {
      return ir_.CreateLoad(type, ElementAt(ir_, type, list, ir_.CreateAdd(first, ir_.getInt64(i))),
                            /*isVolatile=*/true);
    };
    llvm::Value* value = queue.constant;
    if (value == nullptr) value = entry(queue.value, queue.values);
    AddOne(ir_.CreateZExtOrBitCast(value, queue.total), base,
           entry(ir_.getInt32Ty(), queue.indices));
  }
  llvm::Value* next = ir_.CreateAdd(first, ir_.getInt64(step));
  first->addIncoming(begin, before);
  first->addIncoming(next, turn);
  ir_.CreateCondBr(ir_.CreateICmpSLT(next, end), turn, after);
  ir_.SetInsertPoint(after);
}

void Tallies::Finish() {
  for (const Queue& queue : queues_) {
    llvm::Value* count = ir_.CreateBinaryIntrinsic(
        llvm::Intrinsic::smin, ir_.CreateLoad(ir_.getInt64Ty(), queue.count),
        ir_.getInt64(int64_t{kQueuedVectors} * queue.lanes));
    Drain(queue, ir_.CreateLoad(ir_.getInt64Ty(), queue.base), ir_.getInt64(0), count, 4);
  }
}

}  // namespace tensorwise::jit::cpu
