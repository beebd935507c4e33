// Which of a graph's products are matrix products, and which of those suit tiles or a BLAS.
#pragma once

#include <optional>

#include "tensorwise/ops/graph.h"

namespace tensorwise::jit {

// In `a @ b`, the elements of `b` run along the result's last axes, its *columns*, and those of `a`
// along its *rows*, which may be the members.
struct MatrixProduct {
  // Which operand of the multiplication is `b`.
  int b;
  // The last axis of the result whose extent is not 1.
  int column_axis;
  // Whether it is wide and deep enough for register tiles.
  bool tiled;
};

// Whether an operand of a multiplication has elements of its own along `axis`.
bool RunsAlong(const ops::Node& operand, int axis);

// Whether a node may be far larger than any argument.
bool IsVast(const ops::Graph& graph, const ops::Node& node);

// Whether it is a view that only puts the axes in another order.
bool IsPermutation(const ops::Graph& graph, const ops::Node& node);

// What an operand takes overlapping windows of, and so reads many times over. None if it does not.
ops::NodeId WindowedSource(const ops::Graph& graph, ops::NodeId id);

// Whether a shared matrix is worth a BLAS.
bool IsLargeForBlas(int64_t height, int64_t width);

// Nothing for any other node, such as a matrix times a vector.
std::optional<MatrixProduct> AsMatrixProduct(const ops::Graph& graph, const ops::Node& node);

// Whether a node is the members' rows times a large shared matrix of fixed extents.
bool SuitsBlas(const ops::Graph& graph, const ops::Node& node);

}  // namespace tensorwise::jit
