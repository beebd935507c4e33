#include "tensorwise/ops/images.h"

#include <array>
#include <string_view>
#include <vector>

#include "tensorwise/ops/bits.h"
#include "tensorwise/ops/layout.h"

namespace tensorwise::ops {
namespace {

// Far beyond any image, and safe to multiply by an extent.
constexpr int64_t kMostImageStep = 1 << 15;

// For the height, and for the width.
using Pair = std::array<int64_t, 2>;

Pair AsPair(const GraphBuilder& builder, const Object& object, std::string_view what,
            int64_t least) {
  const absl::Span<const Object> items = ItemsOf(object);
  if (items.size() != 1 && items.size() != 2) Refuse("{} must be an integer or a pair", what);
  const Pair pair = {AsKnownInteger(builder, items.front(), what),
                     AsKnownInteger(builder, items.back(), what)};
  for (const int64_t value : pair) {
    if (value < least || value > kMostImageStep)
      Refuse("{} must be from {} to {}, not {}", what, least, kMostImageStep, value);
  }
  return pair;
}

NodeId AsImage(GraphBuilder& builder, const Array& image, DType dtype) {
  if (builder[image.node].shape.size() != 3) {
    Refuse("an image must have the axes [channels, height, width], not the shape {}",
           ShapeForUser(builder[image.node].shape));
  }
  return Coerce(builder, image, dtype);
}

struct Sliding {
  // How many places the kernel takes along the height, for `side` 0, or the width.
  Dim Places(GraphBuilder& builder, Dim extent, int side) const {
    const Formula length = ExtentOf(builder, extent);
    const int64_t least = kernel[side] - 2 * padding[side];
    // Checking an extent of its own works on an image with no elements too.
    if (least > 0) {
      const std::string message = fmt::format(
          "the kernel's {0} of {1} is larger than the image's {0} of {{}} with its padding of {2}",
          side == 0 ? "height" : "width", kernel[side], padding[side]);
      builder.SameExtent(
          extent, builder.DimOf(Checked(length, length >= least, length, message), "an image"));
    }
    if (least == 1 && stride[side] == 1 && !builder.guard()) return extent;
    return builder.DimOf((length - least) / stride[side] + 1, "an image's windows");
  }

  // Of [height, width, channels]: [rows, columns, kernel's height, kernel's width, channels].
  NodeId Windows(GraphBuilder& builder, NodeId image, Literal outside) const {
    const Dims from = builder[image].shape;
    const Dims shape = {Places(builder, from[0], 0), Places(builder, from[1], 1),
                        Dim::Fixed(kernel[0]), Dim::Fixed(kernel[1]), from[2]};
    std::vector<std::pair<Formula, Formula>> widths;
    for (const int64_t width : {padding[0], padding[1], int64_t{0}})
      widths.emplace_back(ExtentOf(builder, Dim::Fixed(width)),
                          ExtentOf(builder, Dim::Fixed(width)));
    const NodeId padded = Padded(builder, image, widths, builder.Constant(outside));
    std::vector<GatherIndex> indices;
    for (const int side : {0, 1}) {
      const Formula first = PositionsAlong(builder, shape, side) * stride[side];
      indices.push_back({first + PositionsAlong(builder, shape, 2 + side), true});
    }
    return builder.Gather(padded, shape, {-1, -1, 4}, indices);
  }

  Pair kernel;
  Pair stride;
  Pair padding;
};

// [rows, columns, filters], of windows [rows, columns, k] and filters [filters, k].
NodeId Filtered(GraphBuilder& builder, NodeId windows, NodeId filters, Op op) {
  Dims all = builder[windows].shape;
  all.insert(all.begin() + 2, builder[filters].shape[0]);
  const NodeId a = builder.View(windows, all, {0, 1, 3});
  return builder.Contract(a, builder.View(filters, all, {2, 3}), 1, op);
}

NodeId FilteredNumbers(GraphBuilder& builder, const Sliding& sliding, NodeId image,
                       NodeId filters) {
  const NodeId windows = sliding.Windows(builder, image, {builder[image].dtype});
  const NodeId left = JoinAxes(builder, windows, 2, 3);
  return Filtered(builder, left, JoinAxes(builder, filters, 1, 3), Op::kMultiply);
}

NodeId FilteredBits(GraphBuilder& builder, const Sliding& sliding, NodeId image, NodeId filters) {
  const NodeId words = RightWords(builder, filters, 3);
  const Dim halves = builder[words].shape[0];
  const NodeId windows = sliding.Windows(builder, LeftWords(builder, image, 2), {DType::kUInt64});
  const NodeId left = JoinWords(builder, windows, halves, {0, 1}, {2, 3, 4});
  const NodeId right = JoinWords(builder, words, halves, {0}, {1, 2, 3});
  const NodeId sums = Filtered(builder, left, right, Op::kDotBits);
  return FromDotBits(builder, sums, halves, builder[image].dtype);
}

}  // namespace

namespace builtins {

Object Convolve(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array& x = AsArray(call.arguments[0], "an image");
  const Array& w = AsArray(call.arguments[1], "the filters");
  const DType dtype = CommonType({x, w});
  if (dtype == DType::kBool) Refuse("conv2d needs numbers, not bools");
  NodeId image = AsImage(builder, x, dtype);
  Dims from = builder[image].shape;
  Dims shape = builder[w.node].shape;
  if (shape.size() != 4 || shape[2].fixed < 1 || shape[3].fixed < 1) {
    Refuse(
        "filters must have the axes [filters, channels, height, width], with a fixed height and "
        "width of 1 or more, not the shape {}",
        ShapeForUser(shape));
  }
  if (Differ(from[0], shape[1])) {
    Refuse("the image has {} channels but the filters have {}", from[0].fixed, shape[1].fixed);
  }
  from[0] = shape[1] = builder.SameExtent(from[0], shape[1]);
  image = Permute(builder, builder.BroadcastTo(image, from), {1, 2, 0});
  const NodeId filters =
      Permute(builder, builder.BroadcastTo(Coerce(builder, w, dtype), shape), {0, 2, 3, 1});
  const Sliding sliding = {{shape[2].fixed, shape[3].fixed},
                           AsPair(builder, call.arguments[2], "stride", 1),
                           AsPair(builder, call.arguments[3], "padding", 0)};
  const NodeId sums = IsQuantised(builder, image) && IsQuantised(builder, filters)
                          ? FilteredBits(builder, sliding, image, filters)
                          : FilteredNumbers(builder, sliding, image, filters);
  return MakeArray(builder, Permute(builder, sums, {2, 0, 1}), dtype);
}

Object PoolWindows(const OpCall& call) {
  GraphBuilder& builder = call.builder;
  const Array& x = AsArray(call.arguments[0], "an image");
  const Pair kernel = AsPair(builder, call.arguments[1], "k", 1);
  const Sliding sliding = {
      kernel,
      call.arguments[2].If<None>() ? kernel : AsPair(builder, call.arguments[2], "stride", 1),
      AsPair(builder, call.arguments[3], "padding", 0)};
  for (const int side : {0, 1}) {
    if (2 * sliding.padding[side] <= kernel[side]) continue;
    Refuse("a padding of {} is more than half of a window of {}", sliding.padding[side],
           kernel[side]);
  }
  const NodeId image = Permute(builder, AsImage(builder, x, x.dtype), {1, 2, 0});
  const NodeId windows =
      sliding.Windows(builder, image, Identity(call.row.op, ComputeType(x.dtype)));
  return MakeArray(builder, Permute(builder, windows, {4, 0, 1, 2, 3}), x.dtype);
}

}  // namespace builtins
}  // namespace tensorwise::ops
