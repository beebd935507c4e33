// The schedule for tiny members whose work is not row by row: pairs, slices, loops inside loops.
//
// The members of a cohort have the same lengths, and each takes a lane. So every extent, loop
// variable and index made from them is one scalar, and no lane idles. The cohort's arguments are
// transposed into scratch, where each element is a vector, and it goes through all the stages
// there.

#include <algorithm>
#include <cstddef>

#include "absl/container/flat_hash_set.h"
#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/kernels.h"
#include "tensorwise/jit/schedules/schedule.h"

namespace tensorwise::jit {
namespace {

// Bounds the scratch.
constexpr int64_t kLongestInCohorts = 1024;
// In the units of Term::cost.
constexpr int kWorthATable = 6;

Register LayoutOfCohorts(LoopBuilder& builder, int index) {
  return builder.Load({DType::kInt64, builder.Word(kCohortLayoutWord)}, builder.Integer(index));
}

class CohortNest final : public NestEmitter {
 public:
  CohortNest(LoopBuilder& builder, const Launch& launch)
      : NestEmitter(builder, launch, launch.stages[0]) {}

  // Gives the scratch that it needs.
  Polynomial Run(Register cohort) && {
    cohort_ = cohort;
    const Register size = SizeIn(RowOf({}));
    is_first_ = 0 < (size & kFirstOfItsLengths);
    cursor_.SetAcross({{}, kLanes, size & (kFirstOfItsLengths - 1)});
    const Register members = builder_.Load(RowOf({}), builder_.Integer(0), kLanes);
    cursor_.SetCohort(builder_.Word(kFirstWord) + Widen(members));
    for (const Domain& domain : launch_.domains) cursor_.SetLength(domain, SizeIn(RowOf(domain)));

    scratch_ = builder_.Word(kScratchWord);
    const std::vector<Register> wanted = FindWanted();
    for (BufferId id : launch_.buffers.ids()) {
      const Buffer& buffer = launch_.buffers[id];
      if (!IsOwnedByMember(buffer)) continue;
      cursor_.Redirect(id, TakeScratch(buffer.dtype, buffer.size).base);
      if (buffer.array && !IsWritten(buffer))
        builder_.If(read_[id.index], [&] { TransposeIn(id); });
    }
    for (const Stage& stage : launch_.stages) {
      cursor_.OrderAll([&](BufferId id) { return IsOwnedByMember(launch_.buffers[id]); });
      SetStage(stage);
      builder_.If(wanted[&stage - launch_.stages.data()], [&] { AddToBatch(RunBody(stage.body)); });
    }
    for (BufferId id : launch_.buffers.ids()) {
      if (launch_.buffers[id].per_member && IsWritten(launch_.buffers[id])) TransposeOut(id);
    }
    return std::move(bytes_);
  }

 private:
  // A term's value on each turn of a loop.
  struct Table {
    TermId term;
    Memory memory;
    int lanes;
  };

  // The block's part of a buffer's array, and its scratch, as plain bits.
  struct Forms {
    Memory rows;
    Memory columns;
  };

  Memory RowOf(const Domain& domain) {
    if (domain.empty()) return {DType::kUInt16, cohort_};
    return {DType::kUInt16, cohort_ + LayoutOfCohorts(builder_, 1 + launch_.IndexOf(domain))};
  }

  Register SizeIn(const Memory& row) {
    return Widen(
        builder_.Load(row, builder_.Integer(offsetof(CohortRow, size) / sizeof(uint16_t))));
  }

  // Where a lane's member starts among the block's.
  Register StartOf(int lane, const Size& size, Register after) {
    Memory row = RowOf(size.domain);
    row.after = after;
    return Widen(builder_.Load(row, builder_.Integer(lane))) * size.factor;
  }

  bool IsWritten(const Buffer& buffer) const {
    return std::ranges::count(launch_.writes, buffer.array) > 0;
  }

  // With room for a quad more.
  Memory TakeScratch(DType dtype, const Size& size, int lanes = kLanes) {
    const int each = std::max(lanes * SizeOf(dtype), 8);
    bytes_.emplace_back(size.domain, size.factor * each);
    bytes_.emplace_back(Domain(), kQuad * each);
    return {dtype, std::exchange(scratch_, scratch_ + (cursor_.Extent(size) + kQuad) * each)};
  }

  // Works out which buffers are read, since a loop with no turns reads nothing. Gives for each
  // stage whether it does more than fill scratch that is not.
  std::vector<Register> FindWanted() {
    const Register no = builder_.Constant({DType::kBool, 0});
    const Register yes = builder_.Constant({DType::kBool, 1});
    read_.assign(launch_.buffers.size(), no);
    std::vector<Register> wanted(launch_.stages.size(), no);
    for (size_t i = wanted.size(); i-- > 0;) {
      const Stage& stage = launch_.stages[i];
      if (!stage.IsSweep() || !stage.sweep().body.loops.empty()) wanted[i] = yes;
      for (const Action& action :
           stage.IsSweep() ? stage.sweep().body.actions : stage.body.actions) {
        const bool fills = action.kind == ActionKind::kStore &&
                           launch_.buffers[action.buffer].storage == Storage::kBlock;
        wanted[i] = fills ? wanted[i] | read_[action.buffer.index] : yes;
      }
      ForEachBody(stage.body, [&](const Body& body, absl::Span<const Loop* const> nest) {
        launch_.terms.Walk(body.Operands(), [&](TermId id) {
          const Term& term = launch_.terms[id];
          if (!term.buffer) return true;
          // The load moves out of the loops that it does not depend on.
          Register runs = wanted[i];
          Register reached = runs;
          for (const Loop* loop : nest) {
            reached = reached & (0 < cursor_.Extent(launch_.terms.ExtentOf(loop->variable)));
            if (term.free.Has(loop->variable)) runs = reached;
          }
          read_[term.buffer.index] = read_[term.buffer.index] | runs;
          return true;
        });
      });
    }
    return wanted;
  }

  Forms FormsOf(BufferId id) {
    const DType given = launch_.buffers[id].dtype;
    const DType dtype = given == DType::kBool ? DType::kUInt8 : given;
    const Register before = cursor_.Start(launch_.buffers[id].size, builder_.Word(kFirstWord));
    return {{dtype, builder_.Word(BufferWord(launch_, id)) + before * SizeOf(dtype)},
            {dtype, cursor_.MemoryOf(id).base, builder_.Fence()}};
  }

  void TransposeIn(BufferId id) {
    const Size& size = launch_.buffers[id].size;
    const Forms forms = FormsOf(id);
    builder_.Loop(builder_.Integer(0), cursor_.Extent(size), kQuad, [&](Register quad) {
      // Kept from turn to turn, the members' starts would be spilled, and most loops turn once.
      const Register here = builder_.Fence();
      const Memory rows{forms.rows.dtype, forms.rows.base + quad * SizeOf(forms.rows.dtype), here};
      auto start = [&](int lane) { return StartOf(lane, size, here); };
      for (int k = 0; k < (size.IsFixedAtMost(kQuad) ? size.factor : kQuad); ++k) {
        builder_.Store(forms.columns, (quad + k) * kLanes, LoadColumn(builder_, rows, start, k));
      }
    });
  }

  // The lanes that are not in use repeat a member, and store what it does.
  void TransposeOut(BufferId id) {
    const Size& size = launch_.buffers[id].size;
    const Forms forms = FormsOf(id);
    builder_.Loop(builder_.Integer(0), cursor_.Extent(size), 1, [&](Register i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const Register value = builder_.Load(forms.columns, i * kLanes + lane);
        builder_.Store(forms.rows, StartOf(lane, size, {}) + i, value);
      }
    });
  }

  void AddToBatch(const std::vector<Register>& values) {
    const std::vector<const Action*> actions = ActionsOf(stage_->body, ActionKind::kAccumulate);
    for (size_t i = 0; i < actions.size(); ++i) {
      const Op op = actions[i]->op;
      const Register lanes = Select(cursor_.Mask(), values[i], Identity(op, values[i].dtype, 1));
      NestEmitter::Perform(*actions[i], FoldLanes(builder_, op, lanes), {});
    }
  }

  // A member's scalars stay in registers, and so stay scalars if they follow from its lengths.
  void Perform(const Action& action, Register value, Register slot) override {
    const Buffer& buffer = launch_.buffers[action.buffer];
    if (!stage_->IsSweep() && buffer.storage == Storage::kBlock) {
      if (IsUniform(action.value)) uniform_.insert(action.buffer);
      return cursor_.Hold(action.buffer, value);
    }
    NestEmitter::Perform(action, value, slot);
  }

  std::vector<Register> RunInnerLoop(const Loop& loop) override {
    const Register extent = cursor_.Extent(launch_.terms.ExtentOf(loop.variable));
    std::vector<Register> totals =
        loop.lanes == 1 ? Reduce(loop, builder_.Integer(0), extent) : ReduceInLanes(loop, extent);
    const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] = Conclude(*reductions[i], totals[i]);
    return totals;
  }

  // Floats take the order of a vector loop, with a place in scratch for each of its lanes.
  std::vector<Register> ReduceInLanes(const Loop& loop, Register extent) {
    const Register zero = builder_.Integer(0);
    const std::vector<Table> saved = PrepareTables(loop, extent);
    const std::vector<const Action*> reductions = ActionsOf(loop.body, ActionKind::kReduce);
    std::vector<Register> totals;
    std::vector<Memory> places;
    for (const Action* action : reductions) {
      const DType dtype = LanesType(*action);
      totals.push_back(builder_.Local(Identity(action->op, dtype, kLanes)));
      places.push_back(IsFloat(dtype) ? TakeScratch(dtype, {kLanes}) : Memory{dtype});
    }
    builder_.Loop(zero, extent, 1, [&](Register index) {
      const std::vector<Register> values = RunTurnWithTables(loop, index, saved);
      for (size_t i = 0; i < values.size(); ++i) {
        const Op op = reductions[i]->op;
        if (!Exists(places[i].base)) {
          builder_.Write(totals[i], Combine(op, builder_.Read(totals[i]), values[i]));
          continue;
        }
        const Register place = (index & (kLanes - 1)) * kLanes;
        builder_.If(index < kLanes,
                    [&] { builder_.Store(places[i], place, builder_.Read(totals[i])); });
        places[i].after = builder_.Fence();
        builder_.Store(places[i], place,
                       Combine(op, builder_.Load(places[i], place, kLanes), values[i]));
      }
    });
    for (size_t i = 0; i < totals.size(); ++i) {
      if (Exists(places[i].base)) FoldPlaces(reductions[i]->op, places[i], extent, totals[i]);
      totals[i] = builder_.Read(totals[i]);
    }
    return totals;
  }

  // Whether a term is the same in all lanes, and so in all cohorts of these lengths.
  bool IsUniform(TermId id) {
    bool uniform = true;
    launch_.terms.Walk({id}, [&](TermId part) {
      const Term& term = launch_.terms[part];
      return uniform &= term.kind == TermKind::kLoad
                            ? uniform_.contains(term.buffer)
                            : !term.buffer && term.kind != TermKind::kMemberIndex &&
                                  term.kind != TermKind::kReduced;
    });
    return uniform;
  }

  // The plan stores nothing as long as a list of pairs, but here all is short. So a sweep's uniform
  // terms, such as the indices of pairs, are worked out by the first cohort of their lengths. Gives
  // the terms that this sweep should save for a later one.
  std::vector<Table> PrepareTables(const Loop& loop, Register extent) {
    std::vector<Table> saved;
    if (&loop != &stage_->sweep() || !loop.body.loops.empty()) return saved;
    absl::flat_hash_set<TermId> later;
    for (const Stage* stage = stage_ + 1; stage != launch_.stages.data() + launch_.stages.size();
         ++stage) {
      if (!stage->IsSweep() || stage->sweep().variable != loop.variable) continue;
      launch_.terms.Walk(stage->sweep().body.Operands(),
                         [&](TermId id) { return later.insert(id).second; });
    }
    // A sweep that only stores may be skipped.
    const bool is_sure = !ActionsOf(loop.body, ActionKind::kReduce).empty();
    std::vector<Table>& known = tables_[loop.variable];
    const size_t before = known.size();
    launch_.terms.Walk(loop.body.Operands(), [&](TermId id) {
      const Term& term = launch_.terms[id];
      if (term.free.empty() || !is_sure || std::ranges::count(known, id, &Table::term))
        return false;
      const bool uniform = term.cost >= kWorthATable && IsUniform(id);
      auto is_inside = [&](const Table& table) { return launch_.terms.Contains(table.term, id); };
      if (uniform || (term.cost >= kWorthATable && later.contains(id) &&
                      std::ranges::none_of(saved, is_inside))) {
        const int lanes = uniform ? 1 : kLanes;
        (uniform ? known : saved)
            .push_back(
                {id, TakeScratch(term.dtype, launch_.terms.ExtentOf(loop.variable), lanes), lanes});
      }
      return !uniform;
    });
    builder_.If(is_first_, [&] {
      builder_.Loop(builder_.Integer(0), extent, 1, [&](Register index) {
        cursor_.SetVariable(loop.variable, index);
        for (const Table& table : absl::MakeSpan(known).subspan(before)) {
          builder_.Store(table.memory, index, Evaluate(table.term));
        }
        Forget();
      });
    });
    for (Table& table : known) table.memory.after = builder_.Fence();
    return saved;
  }

  std::vector<Register> RunTurnWithTables(const Loop& loop, Register index,
                                          const std::vector<Table>& saved) {
    if (&loop != &stage_->sweep() || !loop.body.loops.empty()) return RunTurn(loop, index, {}, 1);
    std::vector<Table>& known = tables_[loop.variable];
    for (const auto& [term, memory, lanes] : known)
      Substitute(term, builder_.Load(memory, index * lanes, lanes));
    cursor_.SetVariable(loop.variable, index);
    for (const Table& table : saved) {
      const Register value = Evaluate(table.term);
      builder_.Store(table.memory, index * kLanes, builder_.Splat(value, kLanes));
      Substitute(table.term, value);
      known.push_back(table);
    }
    std::vector<Register> values = RunTurn(loop, index, {}, 1);
    for (const Table& table : known) Substitute(table.term, {});
    return values;
  }

  // As FoldLanes, less the steps that would combine with the identity.
  void FoldPlaces(Op op, Memory places, Register extent, Register total) {
    const Register zero = builder_.Integer(0);
    const Register end = AtMost(extent, kLanes) * kLanes;
    builder_.If(zero < end, [&] {
      for (int apart = kLanes; apart < kLanes * kLanes; apart *= 2) {
        builder_.Loop(builder_.Integer(apart), end, 2 * int64_t{apart}, [&](Register right) {
          places.after = builder_.Fence();
          const Register left = builder_.Load(places, right - apart, kLanes);
          builder_.Store(places, right - apart,
                         Combine(op, left, builder_.Load(places, right, kLanes)));
        });
      }
      places.after = builder_.Fence();
      builder_.Write(total, builder_.Load(places, zero, kLanes));
    });
  }

  void ForTurns(const Loop& /*loop*/, Register begin, Register end, Turn turn) override {
    builder_.Loop(begin, end, 1, [&](Register index) { turn(index, {}); });
  }

  Register ChunkBegin() override { return builder_.Integer(0); }

  // The block then runs again a member at a time, which finds the culprit.
  void Fail(TermId check, Register /*failed*/, Register /*culprit*/) override {
    builder_.Store({DType::kInt64, builder_.Frame()}, builder_.Integer(kFaultWord),
                   builder_.Integer(check.index + 1));
  }

  Register cohort_;
  Register is_first_;
  // Where the free scratch starts, and how much has been taken.
  Register scratch_;
  Polynomial bytes_;
  // For each buffer.
  std::vector<Register> read_;
  absl::flat_hash_set<BufferId> uniform_;
  absl::flat_hash_map<VariableId, std::vector<Table>> tables_;
};

}  // namespace

std::vector<int64_t> LongestInCohorts(const Launch& launch) {
  std::vector<int64_t> limits(launch.domains.size(), kLongestInCohorts);
  bool fits = launch.per_member;
  auto limit = [&](const Size& size, int64_t most) {
    if (size.IsFixed()) return void(fits &= size.factor <= kLanes);
    int64_t& longest = limits[launch.IndexOf(size.domain)];
    longest = std::min(longest, most / std::max<int64_t>(size.factor, 1));
    fits &= size.factor <= kLanes;
  };
  for (const Buffer& buffer : launch.buffers) {
    if (IsOwnedByMember(buffer)) limit(buffer.size, kLongestInCohorts);
  }
  for (const Stage& stage : launch.stages) {
    ForEachBody(stage.body, [&](const Body& body, absl::Span<const Loop* const> nest) {
      if (nest.empty()) return;
      const Loop& loop = *nest.back();
      const Size& extent = launch.terms.ExtentOf(loop.variable);
      limit(extent, loop.chunked ? stage.chunk_length : kLongestInCohorts);
      for (const Action& action : body.actions) {
        fits &= action.kind != ActionKind::kAccumulate;
        const DType dtype = launch.terms[action.value].dtype;
        if (action.kind != ActionKind::kReduce || loop.lanes == 1 || !IsFloat(dtype)) continue;
        if (action.op == Op::kAdd) limit(extent, int64_t{kLanes} * kRunLength);
      }
    });
  }
  return fits ? limits : std::vector<int64_t>();
}

Polynomial WriteCohorts(KernelWriter& w) {
  Polynomial bytes;
  w.builder.Loop(w.builder.Word(kListWord), w.builder.Word(kListEndWord),
                 LayoutOfCohorts(w.builder, 0),
                 [&](Register cohort) { bytes = CohortNest(w.builder, w.launch).Run(cohort); });
  return bytes;
}

}  // namespace tensorwise::jit
