#include "tensorwise/cuda/combine.h"

#include "tensorwise/jit/loop/fold.h"
#include "tensorwise/ops/graph.h"

namespace tensorwise::cuda {
namespace {

constexpr int kGroupShift = 5;

// Combines `count` slots from `first`, `1 << shift` apart, into the elements at `to`.
void CombineGroup(const Team& team, const Partials& partials, Register first, Register count,
                  Register shift, Register to) {
  LoopBuilder& builder = team.builder;
  const jit::Memory slots{partials.dtype, partials.slots, builder.Fence()};
  const DType wide = ops::TotalType(partials.op, partials.dtype);
  if (team.IsWarp() && builder.IntegerOf(partials.size) == 1) {
    const Register mine = Widen(team.rank);
    const Register value = builder.Load(slots, first + (mine << shift), 1, mine < count);
    const Register none = builder.Constant(ops::Identity(partials.op, wide));
    const Register total = team.Fold(partials.op, Select(mine < count, Convert(value, wide), none));
    return builder.If(team.rank == 0, [&] {
      builder.Store({partials.dtype, to}, builder.Integer(0), Convert(total, partials.dtype));
    });
  }
  team.Deal(builder.Integer(0), partials.size, [&](Register element) {
    const Register total = builder.Local(builder.Constant(ops::Identity(partials.op, wide)));
    builder.Loop(builder.Integer(0), count, 1, [&](Register k) {
      const Register value = builder.Load(slots, (first + (k << shift)) * partials.size + element);
      builder.Write(total, jit::Combine(partials.op, builder.Read(total), Convert(value, wide)));
    });
    builder.Store({partials.dtype, to}, element, Convert(builder.Read(total), partials.dtype));
  });
}

}  // namespace

Register CombinePartials(const Team& team, Register index, Register count, Register tickets,
                         absl::Span<const Partials> all) {
  LoopBuilder& builder = team.builder;
  const Register made_totals = builder.Local(builder.Constant({DType::kBool, 0}));
  builder.Loop(builder.Integer(0), builder.Integer(64), kGroupShift, [&](Register shift) {
    const Register apart = builder.Integer(1) << shift;
    const Register span = apart << kGroupShift;
    const Register first = index & -span;
    const Register group = AtMost(((count - first - 1) >> shift) + 1, 1 << kGroupShift);
    const Register is_top = count <= span;
    builder.If(group > 1, [&] {
      // No other group of any level has this team as its second.
      const Register last =
          builder.Call("IsLastToArrive", DType::kBool, {team.mask, tickets, first + apart, group});
      builder.If(last ^ 1, [&] { builder.Break(); });
      for (const Partials& partials : all) {
        const Register slot = partials.slots + first * partials.size * SizeOf(partials.dtype);
        CombineGroup(team, partials, first, group, shift, Select(is_top, partials.totals, slot));
      }
    });
    builder.If(is_top, [&] {
      team.Barrier();
      builder.Write(made_totals, is_top);
      builder.Break();
    });
  });
  return builder.Read(made_totals);
}

}  // namespace tensorwise::cuda
