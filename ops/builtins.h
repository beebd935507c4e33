// The op table's rows for shapes, maps and reductions that cannot be written in the language.
#pragma once

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops::builtins {

// Shape.
Object Length(const OpCall& call);
Object Range(const OpCall& call);
Object Fill(const OpCall& call);
Object MemberIndex(const OpCall& call);

// Maps. The first four apply the row's `op`: in the operands' common type; in that if it is a
// float and else in float64; in that if it is an integer, with bool as int8; and to floats only,
// leaving other values as they are.
Object CommonMap(const OpCall& call);
Object FloatMap(const OpCall& call);
Object IntegerMap(const OpCall& call);
Object RoundingMap(const OpCall& call);
Object ToFloat(const OpCall& call);
Object Clip(const OpCall& call);
Object Where(const OpCall& call);
Object CastByName(const OpCall& call);
Object AsType(const OpCall& call);

// Reductions with the row's `op`, and what the other reductions are made from.
Object Reduce(const OpCall& call);
Object BatchReduce(const OpCall& call);
Object Count(const OpCall& call);
Object Position(const OpCall& call);
Object Renumber(const OpCall& call);
Object MemberCount(const OpCall& call);
Object Histogram(const OpCall& call);

Object Keep(const OpCall& call);

}  // namespace tensorwise::ops::builtins
