#include "tensorwise/jit/cpu/emitter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"
#include "tensorwise/jit/cpu/by_scalars.h"
#include "tensorwise/jit/cpu/vector_ops.h"
#include "tensorwise/nested/status.h"

namespace tensorwise::jit::cpu {
namespace {

using llvm::Value;
using ops::Op;
using Operands = llvm::ArrayRef<Value*>;

// LLVM selects and orders a basic block's instructions in time that grows with their square, and
// faster still with its stores (compile_growth/results).
constexpr int kLongestBasicBlock = 512;
constexpr int kLengthOfStore = 8;

// In registers a bool is one bit, and in memory a byte. The 16-bit floats are integers in both.
class Emitter {
 public:
  Emitter(const Kernel& kernel, const Target& target, llvm::Module& module)
      : kernel_(kernel),
        target_(target),
        module_(module),
        ir_(module.getContext()),
        values_(kernel.instructions.size()) {}

  void Run() {
    function_ =
        llvm::Function::Create(llvm::FunctionType::get(ir_.getVoidTy(), {ir_.getInt64Ty()}, false),
                               llvm::Function::ExternalLinkage, kernel_.name, module_);
    function_->addFnAttr(llvm::Attribute::NoUnwind);
    function_->addFnAttr("prefer-vector-width", "512");
    function_->addFnAttr("min-legal-vector-width", "512");
    ir_.SetInsertPoint(NewBlock());
    EmitBlock(kernel_.body);
    tallies_.Finish();
    ir_.CreateRetVoid();
    llvm::DominatorTree dominators(*function_);
    llvm::PromoteMemToReg(locals_, dominators);
  }

 private:
  llvm::BasicBlock* NewBlock() { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); }

  static llvm::Type* WithLanes(llvm::Type* element, int lanes) {
    return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
  }

  llvm::Type* StoredType(DType dtype, int lanes) {
    if (dtype == DType::kFloat32) return WithLanes(ir_.getFloatTy(), lanes);
    if (dtype == DType::kFloat64) return WithLanes(ir_.getDoubleTy(), lanes);
    return WithLanes(ir_.getIntNTy(8 * SizeOf(dtype)), lanes);
  }

  llvm::Type* TypeOf(DType dtype, int lanes) {
    return dtype == DType::kBool ? WithLanes(ir_.getInt1Ty(), lanes) : StoredType(dtype, lanes);
  }

  void MakeRoomFor(const Instruction& it) {
    if (filling_.first != ir_.GetInsertBlock()) filling_ = {ir_.GetInsertBlock(), 0};
    filling_.second += it.opcode == Opcode::kStore ? kLengthOfStore : 1;
    if (filling_.second <= kLongestBasicBlock) return;
    llvm::BasicBlock* next = NewBlock();
    next->moveAfter(ir_.GetInsertBlock());
    // LLVM would join the two again, if nothing had this one's address.
    llvm::BlockAddress::get(next);
    ir_.CreateBr(next);
    ir_.SetInsertPoint(next);
  }

  void EmitBlock(const Block& block) {
    for (InstructionId id : block) {
      MakeRoomFor(kernel_[id]);
      llvm::SmallVector<Value*, 4> operands;
      for (InstructionId operand : kernel_[id].operands) operands.push_back(values_[operand.index]);
      values_[id.index] = EmitInstruction(id, operands);
    }
  }

  Value* EmitInstruction(InstructionId id, Operands x) {
    const Instruction& it = kernel_[id];
    llvm::Type* type = TypeOf(it.dtype, it.lanes);
    switch (it.opcode) {
      case Opcode::kConstant:
        return ir_.CreateBitCast(ir_.getIntN(type->getScalarSizeInBits(), it.bits), type);
      case Opcode::kIota: {
        std::vector<llvm::Constant*> lanes(it.lanes);
        for (int i = 0; i < it.lanes; ++i) lanes[i] = ir_.getIntN(8 * SizeOf(it.dtype), i);
        return llvm::ConstantVector::get(lanes);
      }
      case Opcode::kFrame:
        return function_->getArg(0);
      case Opcode::kPrimitive:
        return Primitive(it, kernel_[it.operands.back()].dtype, x);
      case Opcode::kRarely:
        return Rarely(it, x);
      case Opcode::kSplat:
        return ir_.CreateVectorSplat(it.lanes, x[0]);
      case Opcode::kShuffle:
        return it.lanes == 1 ? ir_.CreateExtractElement(x[0], it.picks[0])
                             : ir_.CreateShuffleVector(x[0], x[1], it.picks);
      case Opcode::kRegroup:
        return ir_.CreateBitCast(x[0], type);
      case Opcode::kLookup:
        return vectors_.Lookup(x[0], x[1]);
      case Opcode::kLookUpBytes:
        return vectors_.LookUpBytes(x[0], x[1]);
      case Opcode::kAny:
        return vectors_.Any(x[0]);
      case Opcode::kDotPairs:
        return vectors_.DotPairs(x[0], x[1], x[2]);
      case Opcode::kLoad:
        return Load(it, x[0], x[1], x.size() > 2 ? x[2] : nullptr);
      case Opcode::kStore:
        return Store(it, x[0], Address(it, x[1], x[2]), x.size() > 3 ? x[3] : nullptr);
      case Opcode::kAddAt:
        tallies_.Add(x[0], x[1], x[2], x.size() > 3 ? x[3] : nullptr);
        return nullptr;
      case Opcode::kPrefetch:
        // For reading, with a locality of 3 for the first level, as data.
        return ir_.CreateIntrinsic(
            llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
            {Address(it, x[0], x[1]), ir_.getInt32(0), ir_.getInt32(4 - it.bits), ir_.getInt32(1)});
      case Opcode::kFence:
        return nullptr;
      case Opcode::kCall:
      case Opcode::kDo:
        break;  // The CPU's schedules make none.
      case Opcode::kLocal:
        ir_.CreateStore(x[0], locals_.emplace_back(OnStack(ir_, type)));
        return locals_.back();
      case Opcode::kRead:
        return ir_.CreateLoad(type, x[0]);
      case Opcode::kWrite:
        return ir_.CreateStore(x[1], x[0]);
      case Opcode::kLoop:
        Loop(id, x[0], x[1], x[2]);
        return nullptr;
      case Opcode::kBreak:
        ir_.CreateBr(loop_exit_);
        ir_.SetInsertPoint(NewBlock());
        return nullptr;
      case Opcode::kIf:
        If(x[0], nullptr, [&] { EmitBlock(it.body); });
        return nullptr;
    }
    TW_UNREACHABLE();
  }

  void If(Value* condition, llvm::MDNode* weights, llvm::function_ref<void()> body) {
    llvm::BasicBlock* inside = NewBlock();
    llvm::BasicBlock* after = NewBlock();
    ir_.CreateCondBr(condition, inside, after, weights);
    ir_.SetInsertPoint(inside);
    body();
    ir_.CreateBr(after);
    ir_.SetInsertPoint(after);
  }

  void Loop(InstructionId id, Value* begin, Value* end, Value* step) {
    If(ir_.CreateICmpSLT(begin, end), nullptr, [&] {
      llvm::BasicBlock* before = ir_.GetInsertBlock();
      llvm::BasicBlock* head = NewBlock();
      ir_.CreateBr(head);
      ir_.SetInsertPoint(head);
      llvm::PHINode* index = ir_.CreatePHI(begin->getType(), 2);
      values_[id.index] = index;
      llvm::BasicBlock* done = NewBlock();
      llvm::BasicBlock* outer = std::exchange(loop_exit_, done);
      EmitBlock(kernel_[id].body);
      loop_exit_ = outer;
      Value* next = ir_.CreateNSWAdd(index, step);
      index->addIncoming(begin, before);
      index->addIncoming(next, ir_.GetInsertBlock());
      done->moveAfter(ir_.GetInsertBlock());
      ir_.CreateCondBr(ir_.CreateICmpSLT(next, end), head, done);
      ir_.SetInsertPoint(done);
    });
  }

  Value* Address(const Instruction& it, Value* base, Value* index) {
    return ir_.CreateGEP(StoredType(it.dtype, 1), ir_.CreateIntToPtr(base, ir_.getPtrTy()), index);
  }

  Value* Load(const Instruction& it, Value* base, Value* index, Value* mask) {
    llvm::Type* type = StoredType(it.dtype, it.lanes);
    const llvm::Align align(SizeOf(it.dtype));
    Value* zero = llvm::Constant::getNullValue(type);
    Value* value = nullptr;
    if (index->getType()->isVectorTy()) {
      value = target_.avx512 && SizeOf(it.dtype) >= 4
                  ? ir_.CreateMaskedGather(type, Address(it, base, index), align, mask, zero)
                  : GatherByScalars(ir_, StoredType(it.dtype, 1), base, index, mask);
    } else if (mask != nullptr) {
      value = ir_.CreateMaskedLoad(type, Address(it, base, index), align, mask, zero);
    } else {
      value = ir_.CreateAlignedLoad(type, Address(it, base, index), align);
    }
    return it.dtype == DType::kBool ? ir_.CreateIsNotNull(value) : value;
  }

  Value* Store(const Instruction& it, Value* value, Value* address, Value* mask) {
    const llvm::Align align(SizeOf(it.dtype));
    if (it.dtype == DType::kBool) value = ir_.CreateZExt(value, StoredType(it.dtype, it.lanes));
    if (address->getType()->isVectorTy()) {
      return ir_.CreateMaskedScatter(value, address, align, mask);
    }
    if (mask != nullptr) return ir_.CreateMaskedStore(value, address, align, mask);
    return ir_.CreateAlignedStore(value, address, align);
  }

  Value* Rarely(const Instruction& it, Operands x) {
    llvm::Type* type = TypeOf(it.dtype, it.lanes);
    llvm::AllocaInst* result = locals_.emplace_back(OnStack(ir_, type));
    ir_.CreateStore(x[1], result);
    If(vectors_.Any(x[0]), llvm::MDBuilder(ir_.getContext()).createUnlikelyBranchWeights(), [&] {
      auto spill = [&](Value* value) -> Value* {
        Value* slot = OnStack(ir_, value->getType());
        ir_.CreateStore(value, slot);
        return slot;
      };
      Value* results = spill(x[1]);
      const std::vector<Value*> arguments = {
          ir_.getInt32(static_cast<int>(it.op)),
          ir_.getInt32(static_cast<int>(it.dtype)),
          ir_.getInt32(it.lanes),
          spill(ir_.CreateZExt(x[0], StoredType(DType::kBool, it.lanes))),
          results,
          spill(x[2]),
          x.size() > 3 ? spill(x[3]) : llvm::Constant::getNullValue(ir_.getPtrTy())};
      std::vector<llvm::Type*> types;
      types.reserve(arguments.size());
      for (Value* argument : arguments) types.push_back(argument->getType());
      ir_.CreateCall(
          module_.getOrInsertFunction(kEvaluateLanesSymbol,
                                      llvm::FunctionType::get(ir_.getVoidTy(), types, false)),
          arguments);
      ir_.CreateStore(ir_.CreateLoad(type, results), result);
    });
    return ir_.CreateLoad(type, result);
  }

  // `dtype` is that of the last operand.
  Value* Primitive(const Instruction& it, DType dtype, Operands x) {
    const bool real = IsFloat(dtype);
    const bool sign = IsSignedInteger(dtype);
    auto intrinsic = [&](llvm::Intrinsic::ID id) {
      return ir_.CreateIntrinsic(id, {x[0]->getType()}, x);
    };
    using P = llvm::CmpInst;
    auto compare = [&](P::Predicate floats, P::Predicate signeds, P::Predicate others) {
      return ir_.CreateCmp(real ? floats : sign ? signeds : others, x[0], x[1]);
    };
    switch (it.op) {
      case Op::kAdd:
        return real ? ir_.CreateFAdd(x[0], x[1]) : ir_.CreateAdd(x[0], x[1]);
      case Op::kSubtract:
        return real ? ir_.CreateFSub(x[0], x[1]) : ir_.CreateSub(x[0], x[1]);
      case Op::kMultiply:
        return real ? ir_.CreateFMul(x[0], x[1]) : ir_.CreateMul(x[0], x[1]);
      case Op::kNegate:
        return real ? ir_.CreateFNeg(x[0]) : ir_.CreateNeg(x[0]);
      case Op::kDivide:
        if (real) return ir_.CreateFDiv(x[0], x[1]);
        return sign ? ir_.CreateSDiv(x[0], x[1]) : ir_.CreateUDiv(x[0], x[1]);
      case Op::kFloatAbs:
        return intrinsic(llvm::Intrinsic::fabs);
      case Op::kSqrt:
        return intrinsic(llvm::Intrinsic::sqrt);
      case Op::kFloor:
        return intrinsic(llvm::Intrinsic::floor);
      case Op::kCeil:
        return intrinsic(llvm::Intrinsic::ceil);
      case Op::kTrunc:
        return intrinsic(llvm::Intrinsic::trunc);
      case Op::kRound:
        return intrinsic(llvm::Intrinsic::roundeven);
      case Op::kMulAdd:
        return intrinsic(llvm::Intrinsic::fmuladd);
      case Op::kScale:
        return vectors_.Scale(x[0], x[1]);
      case Op::kLess:
        return compare(P::FCMP_OLT, P::ICMP_SLT, P::ICMP_ULT);
      case Op::kLessEqual:
        return compare(P::FCMP_OLE, P::ICMP_SLE, P::ICMP_ULE);
      case Op::kEqual:
        return compare(P::FCMP_OEQ, P::ICMP_EQ, P::ICMP_EQ);
      case Op::kNotEqual:
        return compare(P::FCMP_UNE, P::ICMP_NE, P::ICMP_NE);
      case Op::kAnd:
        return ir_.CreateAnd(x[0], x[1]);
      case Op::kOr:
        return ir_.CreateOr(x[0], x[1]);
      case Op::kXor:
        return ir_.CreateXor(x[0], x[1]);
      case Op::kShiftLeftInRange:
        return Harmless(ir_.CreateShl(x[0], x[1]));
      case Op::kShiftRightInRange:
        return Harmless(sign ? ir_.CreateAShr(x[0], x[1]) : ir_.CreateLShr(x[0], x[1]));
      case Op::kPopCount:
        return intrinsic(llvm::Intrinsic::ctpop);
      case Op::kSelect:
        return ir_.CreateSelect(x[0], x[1], x[2]);
      case Op::kConvert:
        return Convert(x[0], dtype, it.dtype, it.lanes);
      case Op::kBitcast:
        return ir_.CreateBitCast(x[0], TypeOf(it.dtype, it.lanes));
      default:
        TW_UNREACHABLE();
    }
  }

  // Out of range, a primitive gives some value, where LLVM's instruction gives poison.
  Value* Harmless(Value* value) { return ir_.CreateFreeze(value); }

  Value* Convert(Value* x, DType from, DType to, int lanes) {
    llvm::Type* type = TypeOf(to, lanes);
    llvm::Type* half = WithLanes(ir_.getHalfTy(), lanes);
    if (from == DType::kFloat16) return ir_.CreateFPExt(ir_.CreateBitCast(x, half), type);
    if (to == DType::kFloat16) return ir_.CreateBitCast(ir_.CreateFPTrunc(x, half), type);
    Value* converted = ir_.CreateCast(
        llvm::CastInst::getCastOpcode(x, IsSignedInteger(from), type, IsSignedInteger(to)), x,
        type);
    return IsFloat(from) && !IsFloat(to) ? Harmless(converted) : converted;
  }

  const Kernel& kernel_;
  const Target& target_;
  llvm::Module& module_;
  llvm::IRBuilder<> ir_;
  VectorOps vectors_{ir_, target_};
  Tallies tallies_{ir_};
  llvm::Function* function_ = nullptr;
  llvm::BasicBlock* loop_exit_ = nullptr;
  // The latest basic block, and its length so far.
  std::pair<llvm::BasicBlock*, int> filling_;
  std::vector<Value*> values_;
  std::vector<llvm::AllocaInst*> locals_;
};

}  // namespace

void EvaluateLanes(int32_t op, int32_t dtype, int32_t lanes, const uint8_t* when, void* results,
                   const void* a, const void* b) {
  const auto type = static_cast<DType>(dtype);
  for (int lane = 0; lane < lanes; ++lane) {
    if (when[lane] == 0) continue;
    const ops::Literal operands[] = {ops::Literal::Load(type, a, lane),
                                     ops::Literal::Load(type, b != nullptr ? b : a, lane)};
    ops::Evaluate(static_cast<Op>(op), type, {operands, b != nullptr ? 2U : 1U})
        .Store(results, lane);
  }
}

void Emit(const Kernel& kernel, const Target& target, llvm::Module& module) {
  Emitter(kernel, target, module).Run();
}

}  // namespace tensorwise::jit::cpu
