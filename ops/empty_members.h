// Keeps the mean or the maximum of nothing out of gradients.
//
// A member is *empty* if an argument has a ragged extent of 0 in it. What it sends to a gradient is
// taken as 0 if that is not finite, or if one of the member's results is not. Otherwise it stays,
// since `sum(x) + b` depends on `b` whatever the length of `x`.
#pragma once

#include <vector>

#include "tensorwise/ops/cotangent.h"

namespace tensorwise::ops {

class EmptyMembers {
 public:
  // `results` are what each member gives to the sum that is being differentiated. `cotangents` are
  // the inputs whose extents do not count.
  EmptyMembers(GraphBuilder& builder, std::vector<NodeId> results, std::vector<int> cotangents);

  // `cotangent` comes of an array of `shape`. If all the ragged extents are in that, an empty
  // member has no elements there, and nothing need be done.
  Cotangent Excluded(const Cotangent& cotangent, const Dims& shape);

 private:
  // Whether a ragged extent that is not in `shape` is 0. None if there is no such extent.
  NodeId IsEmptyBeside(Dims shape);
  Formula HasFiniteResults();

  GraphBuilder& builder_;
  const std::vector<NodeId> results_;
  const std::vector<int> cotangents_;
};

}  // namespace tensorwise::ops
