// Bounds on a program, far above real use, that keep a hostile one from exhausting the stack, the
// memory or the user's patience. docs/language.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorwise::ops {

inline constexpr size_t kMaxSourceBytes = 1 << 20;
// Of a name or a number.
inline constexpr size_t kMaxWordBytes = 1000;
// Brackets inside brackets, and tuples inside tuples.
inline constexpr int kMaxNesting = 100;
// Of the syntax tree of one expression.
inline constexpr int kMaxExpressionDepth = 1000;
// The longest chain of operations that each need the one before.
inline constexpr int kMaxDepth = 5000;
// Operations, once lambdas are inlined.
inline constexpr int kMaxOperations = 100'000;
// All the work of making a graph, its gradients included; see GraphBuilder::Spend. Operations alone
// do not bound it, since a program can ask for the same one, or for none, any number of times.
inline constexpr size_t kMaxSteps = 2'000'000;
inline constexpr size_t kMaxResults = 1000;
// What those may become. A plan's terms are operations on single elements, with indices handed down
// and small axes written out. Instructions are those of all a pass's kernels.
inline constexpr int64_t kMaxTerms = 200'000;
inline constexpr int64_t kMaxInstructions = 250'000;
// Calls of `keep`, each of which may take a pass over the members.
inline constexpr size_t kMaxKeeps = 64;
// Of one einsum. The search for their order takes the cube of their number.
inline constexpr size_t kMaxEinsumOperands = 256;
// The product of a value's fixed extents.
inline constexpr int64_t kMaxFixedSize = int64_t{1} << 48;

}  // namespace tensorwise::ops
