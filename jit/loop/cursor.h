// Where a kernel stands, in members and in loop variables, and the memory that it reaches from
// there.
//
// At most one thing runs across the vector lanes: a loop variable, or the member. How far apart its
// elements lie decides whether an access is a scalar, a whole vector, whole rows that are then
// shuffled apart, or a gather.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tensorwise/jit/loop/builder.h"
#include "tensorwise/jit/plan/plan.h"

namespace tensorwise::jit {

// What runs across the lanes.
struct Across {
  // None for the member.
  VariableId variable;
  int lanes = 1;
  // How many lanes are in use, which may exceed `lanes`. None for all.
  Register active;
  // How far the variable goes from lane to lane, as int64. None for neighbours.
  Register apart;
};

class Cursor {
 public:
  Cursor(LoopBuilder& builder, const Launch& launch) : builder_(builder), launch_(launch) {}

  // These are the values in lane 0.
  void SetMember(Register member) { member_ = member; }
  void SetVariable(VariableId variable, Register value) { variables_[variable] = value; }
  void SetAcross(Across across) { across_ = across; }
  Register ValueOf(VariableId variable) const { return variables_.at(variable); }
  Register member() const { return member_; }
  const Across& across() const { return across_; }
  bool AcrossMembers() const { return across_.lanes > 1 && !across_.variable; }
  // None if all lanes are in use.
  Register Mask() { return builder_.FirstLanes(across_.active, across_.lanes); }
  // From now on the lanes are these members, which have the same lengths, and each buffer that they
  // own has a vector for each element.
  void SetCohort(Register members) { cohort_ = members; }
  void SetLength(const Domain& domain, Register length) { lengths_[domain] = length; }

  // Where `member` starts, among members of that size. Likewise for the `lanes` members from it,
  // or for a vector of members.
  Register Start(const Size& size, Register member, int lanes = 1, Register mask = {});

  // These are vectors if they differ across the lanes.
  Register Member();
  // How far each lane's variable is past that of lane 0.
  Register Ahead(DType dtype);
  Register Extent(const Size& size);
  Register Position(const Address& address);
  // If given, `picks` says how many steps along each lane is, in place of 0, 1, 2, ...
  Register Load(BufferId buffer, const Address& address, Register picks = {});
  // The element at `offset` in each lane's member, or merely some value where `ok` is false.
  Register Gather(BufferId buffer, Register offset, Register ok);

  // Stores take effect by the next Flush, which writes rows whole where it can.
  void Store(BufferId buffer, const Address& address, Register value);
  void Flush();
  // From now on, where `harmless` holds, rows are stored without their mask. None undoes it.
  void AllowOverrun(Register harmless) { overrun_ = harmless; }

  // From now on, the one element of `buffer` is `value`.
  void Hold(BufferId buffer, Register value) { held_[buffer] = value; }
  // From now on, `base` stands for the buffer's word in the frame. None undoes it.
  void Redirect(BufferId buffer, Register base) { bases_[buffer] = base; }
  // From now on, a buffer that has a table for each row stands for that of `row`. `bytes` gives how
  // far apart they are. None undoes it.
  void SetTableRow(Register row, std::function<Register(const Buffer&)> bytes = {}) {
    table_row_ = row;
    table_bytes_ = std::move(bytes);
  }

  Memory MemoryOf(BufferId buffer);
  // Makes later loads from `buffer` follow the stores so far.
  void Order(BufferId buffer) { fences_[buffer] = builder_.Fence(); }
  // Likewise for all the buffers that are `wanted`, with one fence.
  void OrderAll(absl::FunctionRef<bool(BufferId)> wanted);

 private:
  // Lane k is element `row + k * step + column`.
  struct Place {
    Register row;
    // None if all lanes have the same element.
    Register step;
    int64_t column = 0;
    // The step, if the lanes' rows are narrow and lie end to end. Else 0.
    int width = 0;
    // None if every lane is safe to touch.
    Register active;
  };
  struct PendingStore {
    BufferId buffer;
    Place place;
    Register value;
  };

  Place Locate(BufferId buffer, const Address& address);
  // An index for each lane. Lanes that are `apart` count from the first, so they share its address.
  std::pair<Memory, Register> Scattered(Memory memory, const Place& place, Register picks = {});
  Register RowMask(const Place& place);
  bool InCohort(const Buffer& buffer) const { return Exists(cohort_) && IsOwnedByMember(buffer); }

  LoopBuilder& builder_;
  const Launch& launch_;
  Register member_;
  absl::flat_hash_map<VariableId, Register> variables_;
  Across across_;
  Register cohort_;
  absl::flat_hash_map<Domain, Register> lengths_;
  Register overrun_;
  absl::flat_hash_map<BufferId, Register> fences_;
  absl::flat_hash_map<BufferId, Register> held_;
  absl::flat_hash_map<BufferId, Register> bases_;
  Register table_row_;
  std::function<Register(const Buffer&)> table_bytes_;
  std::vector<PendingStore> pending_;
};

}  // namespace tensorwise::jit
