// Gathers and scatters that take a vector's lanes one at a time.
#pragma once

#include <vector>

#include "llvm/IR/IRBuilder.h"

namespace tensorwise::jit::cpu {

// A place in the function's frame.
llvm::AllocaInst* OnStack(llvm::IRBuilder<>& ir, llvm::Type* type);

// Lane k is the `element` at `base[indices[k]]`, or 0 if `mask`, which may be null, leaves it out.
llvm::Value* GatherByScalars(llvm::IRBuilder<>& ir, llvm::Type* element, llvm::Value* base,
                             llvm::Value* indices, llvm::Value* mask);

// The kAddAts of one function. Each adds the vector that it was given a few turns before, since
// loads that wait for the vector just computed would keep the next from starting.
class Tallies {
 public:
  explicit Tallies(llvm::IRBuilder<>& ir) : ir_(ir) {}

  // `base` is an integer, and the same each time that this runs.
  void Add(llvm::Value* values, llvm::Value* base, llvm::Value* indices, llvm::Value* mask);
  // Ends the function.
  void Finish();

 private:
  struct Queue {
    int lanes;
    // Of an element in memory, and of one in the queue.
    llvm::Type* total;
    llvm::Type* value;
    // If not null, every value is this.
    llvm::Constant* constant;
    // These are on the stack.
    llvm::Value* base;
    llvm::Value* count;
    llvm::Value* values;
    llvm::Value* indices;
  };

  void AddOne(llvm::Value* value, llvm::Value* base, llvm::Value* index);
  // Adds the entries in [begin, end), `step` at a time.
  void Drain(const Queue& queue, llvm::Value* base, llvm::Value* begin, llvm::Value* end, int step);

  llvm::IRBuilder<>& ir_;
  std::vector<Queue> queues_;
};

}  // namespace tensorwise::jit::cpu
