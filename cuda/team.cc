#include "tensorwise/cuda/team.h"

#include "tensorwise/jit/loop/fold.h"

namespace tensorwise::cuda {

Register Team::Fold(ops::Op op, Register value) const {
  const Register total = builder.Local(value);
  auto step = [&](Register distance) {
    const Register mine = builder.Read(total);
    const Register theirs = builder.Call("Exchange", value.dtype, {mask, mine, distance});
    // Of two zeros the first wins, and both threads must agree which that is.
    const bool ordered =
        IsFloat(value.dtype) && (op == ops::Op::kMinimum || op == ops::Op::kMaximum);
    const Register first = ordered ? (rank & distance) == 0 : builder.Constant({DType::kBool, 1});
    const Register left = Select(first, mine, theirs);
    builder.Write(total, jit::Combine(op, left, Select(first, theirs, mine)));
  };
  if (const std::optional<int64_t> known = builder.IntegerOf(size)) {
    for (int64_t distance = *known / 2; distance > 0; distance /= 2) step(Like(size, distance));
  } else {
    builder.Loop(Like(shift, 0), shift, Like(shift, 1),
                 [&](Register done) { step(size >> (done + 1)); });
  }
  return builder.Read(total);
}

}  // namespace tensorwise::cuda
