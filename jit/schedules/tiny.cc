// The two schedules for members no longer than a vector. Both reduce with one member a lane: column
// c is a vector of element c of each.

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/jit/loop/frame.h"
#include "tensorwise/jit/schedules/kernels.h"

namespace tensorwise::jit {
namespace {

// A column of the cursor's members, from `rows`, which is indexed by the batch's rows.
Register Column(KernelWriter& w, const Memory& rows, int column) {
  auto start = [&](int lane) { return w.Start(w.cursor.member() + lane); };
  return LoadColumn(w.builder, rows, start, column);
}

// Reduces the cursor's members and stores the totals. `values` gives what one column adds to each
// reduction. Columns that no member reaches are mostly skipped: they would add the identity.
void ReduceColumns(KernelWriter& w, absl::FunctionRef<std::vector<Register>(int)> values) {
  using Registers = std::vector<Register>;
  LoopBuilder& builder = w.builder;
  const std::vector<const Action*> reductions = w.reductions();
  const Register lengths = w.Lengths();
  auto each = [&](auto make) {
    Registers all;
    for (size_t i = 0; i < reductions.size(); ++i) all.push_back(make(i));
    return all;
  };
  auto combine = [&](const Registers& a, const Registers& b) {
    return each([&](size_t i) { return Combine(reductions[i]->op, a[i], b[i]); });
  };
  const Registers identities = each([&](size_t i) { return w.Identity(*reductions[i]); });
  auto tree = [&](int first, int count, auto& self) -> Registers {
    if (count == 1) {
      const Registers column = values(first);
      return each([&](size_t i) { return Select(first < lengths, column[i], identities[i]); });
    }
    const Registers low = self(first, count / 2, self);
    if (first + count / 2 < kLanes / 2 || count == kQuad || count == 2) {
      return combine(low, self(first + count / 2, count / 2, self));
    }
    const Registers total = each([&](size_t i) { return builder.Local(low[i]); });
    builder.If(builder.Any(first + count / 2 < lengths), [&] {
      // Through a copy of the member, these columns load its offsets again. Keeping all of those
      // for a rare branch would spill them.
      const Register member = w.cursor.member();
      w.cursor.SetMember(builder.Read(builder.Local(member)));
      const Registers both = combine(low, self(first + count / 2, count / 2, self));
      w.cursor.SetMember(member);
      for (size_t i = 0; i < total.size(); ++i) builder.Write(total[i], both[i]);
    });
    return each([&](size_t i) { return builder.Read(total[i]); });
  };
  Registers totals = tree(0, kLanes, tree);
  for (size_t i = 0; i < totals.size(); ++i) {
    const Action& reduction = *reductions[i];
    // Other schedules start each lane from 0, and so never give -0.
    if (reduction.op == Op::kAdd) totals[i] = identities[i] + totals[i];
    w.nest.Substitute(reduction.result, w.StoreTotals(reduction, totals[i]));
  }
}

// Gives the vector of rows from `row` their members' scalars, and their places in their members.
// Mostly those members are near each other, and one load has the values of them all.
void SpreadMemberValues(KernelWriter& w, Register row) {
  LoopBuilder& builder = w.builder;
  const Memory list{DType::kUInt8, builder.Word(kRowMembersWord)};
  const Register members = Narrow(builder.Load(list, row, kLanes));
  const Register window = AtMost(Widen(builder.Load(list, row)), w.count - kLanes);
  const Register apart = window + (kLanes - 1) < Widen(builder.Load(list, row + (kLanes - 1)));

  // `read` gives the values of the kLanes members from the cursor's, or of those that it is given.
  auto spread = [&](absl::FunctionRef<Register(Register)> read) {
    w.cursor.SetMember(w.first + window);
    const Register near = read({});
    const Register value =
        builder.Local(builder.Lookup(near, (members - Narrow(window)) & (kLanes - 1)));
    builder.If(apart, [&] {
      w.cursor.SetMember(w.first);
      builder.Write(value, read(Widen(members)));
    });
    return builder.Read(value);
  };
  w.cursor.SetAcross({{}, kLanes});
  for (TermId id : w.stage().member_values) {
    const Term& load = w.launch.terms[id];
    auto read = [&](Register picks) { return w.cursor.Load(load.buffer, load.address, picks); };
    w.nest.Substitute(id, spread(read));
  }
  if (w.stage().counts_rows) {
    const Register starts = spread([&](Register picks) {
      return Narrow(w.cursor.Start(w.extent(), w.first + (Exists(picks) ? picks : window), kLanes));
    });
    const Register rows = Narrow(w.Start(w.first) + row) + builder.Iota(DType::kInt32, kLanes);
    w.nest.SetPlaceInMember(rows - starts);
  }
  w.cursor.SetAcross({});
}

void RunSweepInColumns(KernelWriter& w) {
  const Body& body = w.stage().sweep().body;
  std::vector<TermId> loads;
  for (const Action& action : body.actions) {
    w.launch.terms.Walk({action.value}, [&](TermId id) {
      const Term& term = w.launch.terms[id];
      if (term.kind == TermKind::kLoad && !term.free.empty()) loads.push_back(id);
      return true;
    });
  }
  ReduceColumns(w, [&](int column) {
    for (TermId id : loads) {
      w.nest.Substitute(id, Column(w, w.cursor.MemoryOf(w.launch.terms[id].buffer), column));
    }
    w.nest.SetPlaceInMember(Narrow(w.builder.Integer(column)));
    return w.nest.RunBody(body);
  });
  w.nest.SetPlaceInMember({});
}

}  // namespace

Register LoadColumn(LoopBuilder& builder, const Memory& rows,
                    absl::FunctionRef<Register(int)> start, int column) {
  auto quads = [&](int k) {
    std::vector<Register> parts;
    for (int lane = k; lane < kLanes; lane += kQuad) {
      parts.push_back(builder.Load(rows, start(lane) + (column - column % kQuad), kQuad));
    }
    return builder.Concatenate(parts);
  };
  return PickFromQuads(builder, quads, column % kQuad);
}

// Each member writes a whole vector, and the next overwrites the excess. The last member also has
// the vector past the end.
void WriteListOfRowMembers(KernelWriter& w) {
  LoopBuilder& builder = w.builder;
  const Memory list = w.ByBatchRow({DType::kUInt8, builder.Word(kRowMembersWord)});
  const Register next = builder.Local(builder.Splat(builder.Constant({DType::kUInt8}), kLanes));
  w.ForGroups(/*whole=*/true, [&](Register group) {
    Register member = builder.Read(next);
    for (int k = 0; k < kLanes; ++k, member = member + 1) {
      builder.Store(list, w.Start(w.first + group + k), member);
    }
    builder.Write(next, member);
  });
  builder.Store(list, w.Start(w.first + w.count), builder.Read(next) - 1);
}

void WriteFlat(KernelWriter& w) {
  const std::vector<Memory> terms = w.NewSlots();
  auto turn = [&](Register row, Register active) {
    SpreadMemberValues(w, row);
    w.cursor.SetMember(w.first);
    const std::vector<Register> values = w.nest.RunTurn(w.stage().sweep(), row, active, kLanes);
    for (size_t i = 0; i < terms.size(); ++i) {
      w.builder.Store(terms[i], row, w.builder.Splat(values[i], kLanes));
    }
  };
  w.nest.ForVectors(w.builder.Integer(0), w.RowOf(w.first + w.count), kLanes, 1,
                    w.nest.BytesOfTurn(w.stage().sweep()), turn);
  if (terms.empty()) return;
  w.ForGroups(/*whole=*/true, [&](Register) {
    ReduceColumns(w, [&](int column) {
      std::vector<Register> values;
      values.reserve(terms.size());
      for (const Memory& rows : terms) values.push_back(Column(w, w.ByBatchRow(rows), column));
      return values;
    });
  });
}

void WriteColumns(KernelWriter& w, absl::Span<const Stage> stages) {
  w.ForGroups(/*whole=*/true, [&](Register) {
    for (const Stage& stage : stages) {
      w.nest.SetStage(stage);
      if (stage.IsSweep()) {
        RunSweepInColumns(w);
      } else {
        w.nest.RunScalarsOnce();
      }
    }
  });
}

}  // namespace tensorwise::jit
