// The plan: which loops run, in what order, and what is stored between them.
//
// A *launch* is one pass over all the members; a program needs several only when one member's
// result depends on the others, on a computed extent or on a routine, or when it is too long to
// compile as one. A launch takes the members a
// *block* at a time, small enough to stay in the cache, through its *stages*. A stage either
// computes scalars for each member, or is a *sweep*: one loop over each member's values, with
// whatever loops nest inside it. A long sweep is cut into *chunks*, which may run on different
// threads.
//
// The plan says nothing of how members are laid over vector lanes. That is left to the schedules.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensorwise/jit/plan/length_formula.h"
#include "tensorwise/jit/plan/term.h"
#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

// The lanes of a kLanes reduction. Part of the order of summation, so the same on every target.
inline constexpr int kLanes = 16;
// A float32 sum moves into float64 after this many additions, which keeps its error under 2e-6.
inline constexpr int kRunLength = 16;
// Loops of a fixed extent up to this are written out, so that `[n,3]` vectorises along `n`.
inline constexpr int kMostUnrolled = 8;
// A launch has no more streams than this.
inline constexpr size_t kMostStreams = 4;

// The most rows that go through a product's tiles together, and the most columns in a tile.
inline constexpr int64_t kMostTileRows = 144;
inline constexpr int64_t kWidestPanel = 64;

// The choices that depend on the device.
struct Tuning {
  // About how many elements make a chunk.
  int64_t chunk_elements;
  // A value of this Term::cost is stored rather than computed in two loops.
  int worth_storing;
  // Copies of a small histogram, so that neighbouring values in one bin need not wait for each
  // other.
  int histogram_copies = 1;
  // Whether large matrix products are left for a BLAS, as cuts.h says. No panels are then kept.
  bool blas = false;
  // Whether those of float32 round their operands to bfloat16.
  bool bfloat16 = false;
};

enum class ArrayKind : uint8_t { kInput, kResult, kTemporary };

// Memory that lasts for the whole call.
struct Array {
  ArrayKind kind;
  // Which input or result.
  int index = -1;
  DType dtype;
  ops::Dims shape;
  bool per_member = false;
  // An input that is a number, and so is in no device's memory.
  bool number = false;
  // An input or a temporary that is the same in every call.
  bool constant = false;
};
using ArrayId = Id<Array>;

enum class Storage : uint8_t {
  kArray,     // `array`.
  kPartial,   // One task's share of `array`. The shares are combined in order.
  kBlock,     // Scratch that lasts while a block goes through the stages.
  kLoop,      // Scratch that lasts for one turn of a loop.
  kConstant,  // Filled before the first call, and kept.
};

// Memory as one launch sees it.
struct Buffer {
  Storage storage;
  DType dtype;
  Size size;
  // Whether each member has `size` elements of its own, one after another.
  bool per_member = false;
  ArrayId array;
  // How partial values of a kPartial buffer, or those from the chunks of a sweep, are combined.
  Op combine = Op::kAdd;
  // A kLoop buffer inside a vector loop holds a vector for each element. A histogram has this many
  // copies, one after another, which the lanes take in turn.
  int lanes = 1;
  // Whether kScatter is what writes it.
  bool scattered = false;
  // A result of the same size and dtype, written last, whose memory a kBlock buffer may use.
  BufferId home;
  // A kLoop buffer of which each row in a block of tiles has its own.
  bool for_each_row = false;
};

// Whether its elements differ from member to member.
inline bool IsOwnedByMember(const Buffer& buffer) {
  return buffer.per_member || buffer.storage == Storage::kLoop;
}

enum class ActionKind : uint8_t {
  kStore,       // buffer[address] = value
  kAccumulate,  // buffer[address] = op(buffer[address], value)
  kScatter,     // buffer[slot] += value
  kReduce,      // Combines the values of all turns of the loop. The outermost loop leaves the total
                // in `buffer`, which may be wider, and any other in the term `result`. In a
                // block of rows, that waits in `buffer`.
};

struct Action {
  ActionKind kind;
  TermId value;
  Op op = Op::kAdd;
  BufferId buffer;
  Address address;
  TermId result;
  ops::SourceSpan span;
  // Makes a kReduce give, as uint64, the first turn on which its value holds, or all ones. Counting
  // from the start of the chunk takes lanes only half as wide.
  bool finds = false;
  // An int32.
  TermId slot;

  absl::InlinedVector<TermId, 2> Operands() const {
    return slot ? absl::InlinedVector<TermId, 2>{value, slot}
                : absl::InlinedVector<TermId, 2>{value};
  }
};

struct Loop;

// What one turn of a loop does: first its inner loops, then its actions.
struct Body {
  std::vector<Loop> loops;
  std::vector<Action> actions;

  // Of all the actions.
  std::vector<TermId> Operands() const;
};

// See tiling.h.
enum class Tiling : uint8_t { kNone, kRows, kColumns };

struct Loop {
  VariableId variable;
  // At most one loop in a nest has more than one.
  int lanes = 1;
  // Whether this is the loop of its stage that is cut into chunks.
  bool chunked = false;
  Body body;
  Tiling tiling = Tiling::kNone;
  // Of a column loop whose `b` is constant: all of it, packed.
  BufferId panels;
  // Whether it may multiply bfloat16 two steps at a time. Its `a` is then a cast of a row of them.
  bool pairs = false;
  // Its `a` is the same steps this many times over.
  int repeats = 1;
  // Whether it runs only over the share of the columns that its thread is given.
  bool shared_out = false;
};

// An estimate: the sum of `amount` times each domain's length.
using Polynomial = std::vector<std::pair<Domain, double>>;

struct Stage {
  // Actions on a member's scalars, or else one loop.
  Body body;

  // The extent of the chunked loop, and how much of it makes a chunk.
  Size extent;
  int64_t chunk_length = 0;
  // If not 0, threads may each take some of this many columns, of the same rows.
  int64_t columns = 0;
  // Buffers for which each chunk gives partial values.
  std::vector<BufferId> combined;

  // Whether the sweep can run over the packed rows of several members as one loop, if it is given
  // for each row its member's `member_values` and, with `counts_rows`, its place in the member.
  bool flat = false;
  std::vector<TermId> member_values;
  bool counts_rows = false;
  // Whether it is flat and needs to know nothing of members at all.
  bool blind = false;

  // For each of the launch's streams, whether this stage reads or writes it.
  std::bitset<kMostStreams> streams;

  // For each member: instructions, floating-point operations, and bytes of arrays touched.
  Polynomial cost;
  Polynomial flops;
  Polynomial bytes;

  bool IsSweep() const { return !body.loops.empty(); }
  const Loop& sweep() const { return body.loops[0]; }
};

// An array to prefetch. It has `pace` bytes for each byte of the launch's first stream.
struct Stream {
  BufferId buffer;
  int64_t pace;
};

// The packed rows of `a` and `b`, in `most` even parts or fewer. See batch_products.h.
struct PackedParts {
  ArrayId a;
  ArrayId b;
  // Of their rows.
  int64_t a_width;
  int64_t b_width;
  int64_t most;
};

struct Launch {
  // If not, the launch computes shared values, as though for a single member.
  bool per_member = true;
  Terms terms;
  IdVector<Buffer> buffers;
  // Every domain whose offsets the stages or the executor need.
  std::vector<Domain> domains;
  std::vector<ArrayId> writes;
  std::vector<Stage> stages;
  // The arrays of the domain that has the most bytes, narrowest first.
  std::vector<Stream> streams;
  // Whether a later sweep comes back to what an earlier one brought into the cache.
  bool revisits = false;
  bool has_tiles = false;
  // Whether all that it does is a product that is meant for a BLAS.
  bool for_blas = false;
  // Whether it writes only constants, and so runs in the first call alone.
  bool constant = false;
  // What it takes for the members, if not the batch's. Their lengths are then its only domain.
  std::optional<PackedParts> parts;

  // -1 for the empty domain.
  int IndexOf(const Domain& domain) const;
};

// How a symbol gets its lengths, and what they are then checked against.
struct Binding {
  ops::SymbolId symbol;
  InputAxis axis = {.input = -1};
  // The values of a computed symbol.
  ArrayId lengths;
  // What it must equal in every member, and what it must equal even if there are no members.
  ops::Dim in_members;
  ops::Dim in_shared;
  // Lengths that can be remembered have a launch to themselves, which runs only if they are not.
  std::optional<LengthFormula> formula;
  int launch = -1;
};

// A routine of ops/routine.h, run on whole arrays.
struct RoutineStep {
  ops::Routine routine;
  Op op;
  int axis;
  ArrayId first;
  ArrayId second;
  ArrayId result;
  ops::SourceSpan span;
  // Of a kScatter, whose `axis` is the first of the result that is part of a row. May be none.
  ArrayId scales;
};

// What can be done, in this order, once the phases before it are.
struct Phase {
  std::vector<Binding> bindings;
  std::vector<RoutineStep> routines;
  // Indices into Plan::launches.
  std::vector<int> launches;
};

struct Plan {
  // The inputs come first.
  IdVector<Array> arrays;
  std::vector<ArrayId> results;
  std::vector<Launch> launches;
  std::vector<Phase> phases;
};

// Throws ProgramError if the program is too large, or can never run. The graph is one of
// passes.h: if it has a keep, that only leaves members out of its batch_ functions.
Plan MakePlan(const ops::Graph& graph, Tuning tuning);

std::string ToString(const Plan& plan);

// Aborts unless every term is in the scope of its variables, and no reduction is left unplanned.
void Verify(const Plan& plan);

// Whether `address` is in the row of `buffer` that a turn of `sweep` stands on.
bool IsInRow(const Launch& launch, const Loop& sweep, BufferId buffer, const Address& address);

// Calls `visit` on `body` and on each body inside it, with the loops that enclose it.
void ForEachBody(const Body& body,
                 absl::FunctionRef<void(const Body&, absl::Span<const Loop* const>)> visit);

}  // namespace tensorwise::jit
