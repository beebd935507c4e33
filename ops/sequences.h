// The rows of the op table that depend on the order of elements: scans, sorts and pairs.
#pragma once

#include "tensorwise/ops/op_table.h"

namespace tensorwise::ops::builtins {

// With the row's `op`.
Object Scan(const OpCall& call);
Object LinearScan(const OpCall& call);
Object Flip(const OpCall& call);
Object Neighbour(const OpCall& call);
Object Difference(const OpCall& call);

Object Sort(const OpCall& call);
Object Argsort(const OpCall& call);
Object Top(const OpCall& call);
Object Fraction(const OpCall& call);

Object Combinations(const OpCall& call);

}  // namespace tensorwise::ops::builtins
