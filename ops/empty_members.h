// Keeps the mean or the maximum of nothing out of gradients.
//
// A member is *empty* if an argument has a ragged extent of 0 in it. What it sends to a gradient is
// taken as 0 if that is not finite, or if a result that it comes from is not. Otherwise it stays,
// since `sum(x) + b` depends on `b` whatever the length of `x`.
#pragma once

#include <vector>

#include "tensorwise/ops/cotangent.h"

namespace tensorwise::ops {

class EmptyMembers {
 public:
  // `results` are what each member gives to the sum that is being differentiated.
  EmptyMembers(GraphBuilder& builder, std::vector<NodeId> results);

  // `cotangent` comes by way of the node `from`. If that has all the ragged extents, it has no
  // elements in an empty member, and nothing need be done.
  Cotangent Excluded(const Cotangent& cotangent, NodeId from);

 private:
  // Whether a ragged extent that is not in `shape` is 0. None if there is no such extent.
  NodeId IsEmptyBeside(const Dims& shape);
  // Of the results that need `node`.
  Formula AreFinite(NodeId node);

  GraphBuilder& builder_;
  // Those that have no ragged axis.
  std::vector<NodeId> results_;
  // The ragged axes of the arguments, but not of cotangents.
  std::vector<SymbolId> axes_;
  // For each of the results, once it is asked for.
  std::vector<std::vector<bool>> needed_;
};

}  // namespace tensorwise::ops
