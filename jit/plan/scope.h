// The state behind nest.h: the loops of one scope, and the scratch in which one of them leaves a
// value for those that follow.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tensorwise/jit/plan/lower.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

using Replacements = absl::flat_hash_map<TermId, TermId>;

// What jobs must agree on to share a loop.
struct LoopKey {
  // How many loops must run, one after another, before this one.
  int wait = 0;
  VariableId variable;
  bool vector = false;
  // Only for sweeps.
  VariableId chunked;
  int64_t chunk_length = 0;
  // A product for tiles has its loop to itself.
  std::pair<BufferId, Address> product;

  friend bool operator==(const LoopKey&, const LoopKey&) = default;
};

struct FusedJobs {
  LoopKey key;
  std::vector<Job> jobs;
};

// What all the scopes of a launch share.
struct Nesting {
  Tuning tuning;
  Launch& launch;
  int reductions = 0;
  int64_t visits = 0;
};

// What is inside the loops of `nest`, which is empty at the level of the member.
class Scope {
 protected:
  Scope(Nesting& nesting, const Variables& nest, int lanes)
      : nesting_(nesting),
        tuning_(nesting.tuning),
        launch_(nesting.launch),
        terms_(launch_.terms),
        nest_(nest),
        bound_(nest),
        lanes_(lanes) {}

  bool AtMember() const { return nest_.empty(); }
  // Each loop may go over the terms of all that follow it, so those visits count towards the limit.
  void CountVisit();

  BufferId NewBuffer(DType dtype, const Size& size, Op combine = Op::kAdd);
  Action StoreInScratch(TermId id, const Variables& variables);
  // What `action` left in its buffer.
  TermId Load(const Action& action);

  // Moves the scalars that sweep `index` needs into a stage before it, which computes them for many
  // members at once.
  void StoreMemberValues(size_t index);
  // Makes loop `index` store the costly values that later loops over its variable need too.
  void StoreSharedValues(size_t index);

  Nesting& nesting_;
  const Tuning tuning_;
  Launch& launch_;
  Terms& terms_;
  const Variables nest_;
  const VariableSet bound_;
  // Of the vector loop around this scope, if there is one.
  const int lanes_;

  std::vector<FusedJobs> loops_;
  // Jobs that need no further loop.
  std::vector<Job> direct_;

 private:
  void Replace(size_t first, Replacements replacements);
  Action StoreForLater(TermId id, size_t index);
  bool Reads(const FusedJobs& loop, TermId wanted);

  // Parts of results that hold a value for the time being.
  absl::flat_hash_set<std::pair<BufferId, Address>> lent_;
};

}  // namespace tensorwise::jit
