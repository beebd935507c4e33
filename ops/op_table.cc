#include "tensorwise/ops/op_table.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "tensorwise/ops/arrange.h"
#include "tensorwise/ops/builtins.h"
#include "tensorwise/ops/contraction.h"
#include "tensorwise/ops/einsum.h"
#include "tensorwise/ops/images.h"
#include "tensorwise/ops/sequences.h"

namespace tensorwise::ops {
namespace {

using enum OpGroup;
namespace b = builtins;

constexpr std::string_view kReducing = "x, axis=None, *, keepdims=False";
constexpr std::string_view kScanning = "x, axis=None";
constexpr std::string_view kPooling = "x, k, stride=None, padding=0";
constexpr std::string_view kSpread = "x, axis=None, *, ddof=0, keepdims=False";

constexpr std::string_view kToLatestRecord =
    "record = (x == z) | (x != x)\n"
    "where(record, _backwards(~record, g, axis), 0)";

constexpr OpRow FloatMap(std::string_view name, std::string_view parameters,
                         std::string_view meaning, Op op, std::string_view gradient) {
  return {kMap, name, parameters, meaning, {}, b::FloatMap, op, gradient};
}

constexpr OpRow Operator(std::string_view symbol, Op op, std::string_view gradient) {
  return {kHelper, symbol, "x, y", {}, {}, b::CommonMap, op, gradient};
}

constexpr OpRow Cast(std::string_view dtype) {
  return {kChoice, dtype, "x", {}, {}, b::CastByName};
}

// clang-format off
constexpr OpRow kRows[] = {
  {kShape, "len", "x", "The extent of axis 0", {}, b::Length},
  {kShape, "arange", "start, stop=None, step=1", "`arange(n)` is 0 to n - 1. The bounds may differ by member", {}, b::Range},
  {kShape, "zeros_like", "x", "Zeros of `x`'s shape and dtype", "_fill(x, 0)"},
  {kShape, "ones_like", "x", "Ones of `x`'s shape and dtype", "_fill(x, 1)"},
  {kShape, "member_index", "", "The member's position, from 0", {}, b::MemberIndex},

  {kMap, "abs", "x", "Absolute value", {}, b::CommonMap, Op::kAbs, "g * sign(x)"},
  {kMap, "sign", "x", "-1, 0, 1 or NaN", "where(x != x, x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype))"},
  {kMap, "square", "x", "`x * x`", "x ** 2"},
  {kMap, "floor", "x", "Round down", {}, b::RoundingMap, Op::kFloor, kFlat},
  {kMap, "ceil", "x", "Round up", {}, b::RoundingMap, Op::kCeil, kFlat},
  {kMap, "trunc", "x", "Round towards zero", {}, b::RoundingMap, Op::kTrunc, kFlat},
  {kMap, "round", "x", "Round to nearest, ties to even", {}, b::RoundingMap, Op::kRound, kFlat},
  FloatMap("sqrt", "x", "Square root", Op::kSqrt, "g / (2 * z)"),
  {kMap, "rsqrt", "x", "`1 / sqrt(x)`", "1 / sqrt(x)"},
  FloatMap("cbrt", "x", "Cube root", Op::kCbrt, "g / (3 * z * z)"),
  FloatMap("exp", "x", "e to the `x`", Op::kExp, "g * z"),
  FloatMap("exp2", "x", "2 to the `x`", Op::kExp2, "g * z * log(2)"),
  FloatMap("expm1", "x", "`exp(x) - 1`, accurate near 0", Op::kExpm1, "g * exp(x)"),
  FloatMap("log", "x", "Natural logarithm", Op::kLog, "g / x"),
  FloatMap("log2", "x", "Logarithm to base 2", Op::kLog2, "g / x * (1 / log(2))"),
  FloatMap("log10", "x", "Logarithm to base 10", Op::kLog10, "g / x * (1 / log(10))"),
  FloatMap("log1p", "x", "`log(1 + x)`, accurate near 0", Op::kLog1p, "g / (1 + x)"),
  FloatMap("sin", "x", "Sine", Op::kSin, "g * cos(x)"),
  FloatMap("cos", "x", "Cosine", Op::kCos, "-g * sin(x)"),
  FloatMap("tan", "x", "Tangent", Op::kTan, "g * (1 + z * z)"),
  FloatMap("arcsin", "x", "Inverse sine", Op::kArcsin, "g / sqrt((1 - x) * (1 + x))"),
  FloatMap("arccos", "x", "Inverse cosine", Op::kArccos, "-g / sqrt((1 - x) * (1 + x))"),
  FloatMap("arctan", "x", "Inverse tangent", Op::kArctan, "g / (1 + x * x)"),
  FloatMap("arctan2", "y, x", "The angle of the point (`x`, `y`)", Op::kArctan2,
   "h = hypot(x, y); g * _over(_over(x, h), h), -g * _over(_over(y, h), h)"),
  FloatMap("sinh", "x", "Hyperbolic sine", Op::kSinh, "g * cosh(x)"),
  FloatMap("cosh", "x", "Hyperbolic cosine", Op::kCosh, "g * sinh(x)"),
  FloatMap("tanh", "x", "Hyperbolic tangent", Op::kTanh, "g * (1 - z * z)"),
  FloatMap("arcsinh", "x", "Inverse hyperbolic sine", Op::kArcsinh, "g / hypot(x, 1)"),
  FloatMap("hypot", "x, y", "`sqrt(x*x + y*y)` without overflow", Op::kHypot, "g * _over(x, z), g * _over(y, z)"),
  FloatMap("copysign", "x, y", "`x` with the sign of `y`", Op::kCopySign, "g * sign(x) * copysign(1, y), None"),
  FloatMap("logaddexp", "x, y", "`log(exp(x) + exp(y))` without overflow", Op::kLogAddExp,
   "g * sigmoid(x - y), g * sigmoid(y - x)"),
  FloatMap("erf", "x", "The error function", Op::kErf, "g * exp(-x * x) * (2 / sqrt(pi))"),
  FloatMap("sigmoid", "x", "`1 / (1 + exp(-x))`", Op::kSigmoid, "g * z * (1 - z)"),
  {kMap, "relu", "x", "`maximum(x, 0)`", "_above(x, 0)"},
  FloatMap("gelu", "x", "`x * (1 + erf(x / sqrt(2))) / 2`", Op::kGelu,
   "g * (0.5 + 0.5 * erf(x * sqrt(0.5)) + clip(x, -40, 40) * exp(-0.5 * x * x) * rsqrt(2 * pi))"),
  {kMap, "minimum", "x, y", "The lesser; NaN propagates", {}, b::CommonMap, Op::kMinimum,
   "g = where(x == y, g * 0.5, g); where(x > y, 0, g), where(x < y, 0, g)"},
  {kMap, "maximum", "x, y", "The greater; NaN propagates", {}, b::CommonMap, Op::kMaximum,
   "g = where(x == y, g * 0.5, g); where(x < y, 0, g), where(x > y, 0, g)"},
  {kMap, "clip", "x, min=None, max=None", "`x` held between the bounds that are given", {}, b::Clip},
  {kMap, "isnan", "x", "Whether `x` is NaN", "x != x"},
  {kMap, "isinf", "x", "Whether `x` is infinite", "abs(x) == inf"},
  {kMap, "isfinite", "x", "Whether `x` is neither NaN nor infinite", "abs(x) < inf"},
  {kMap, "bitwise_count", "x", "The 1 bits of `abs(x)`, as uint8", "uint8(_pop_count(abs(x)))"},

  {kChoice, "where", "condition, x, y", "`x` where `condition` holds, else `y`", {}, b::Where},
  {kChoice, "astype", "x, dtype", "A cast. Each dtype is a function too: `float32(x)`", {}, b::AsType},
  Cast("bool"), Cast("int8"), Cast("int16"), Cast("int32"), Cast("int64"),
  Cast("uint8"), Cast("uint16"), Cast("uint32"), Cast("uint64"),
  Cast("float16"), Cast("bfloat16"), Cast("float32"), Cast("float64"),

  {kReduction, "sum", kReducing, "Sum; integers and bools widen to 64 bits", {}, b::Reduce, Op::kAdd, "g"},
  {kReduction, "prod", kReducing, "Product; integers and bools widen to 64 bits", {}, b::Reduce, Op::kMultiply,
   "g * _others(x, axis)"},
  {kReduction, "mean", kReducing, "Mean; NaN of nothing",
   "sum(_float(x), axis, keepdims=keepdims) / _count(x, axis)"},
  {kReduction, "var", kSpread, "Variance about the mean, over `n - ddof`; NaN of nothing",
   "d = x - mean(x, axis, keepdims=True)\n"
   "sum(d * d, axis, keepdims=keepdims) / maximum(_float(_count(x, axis)) - ddof, 0)"},
  {kReduction, "std", kSpread, "`sqrt(var(x))`", "_root(var(x, axis, ddof=ddof, keepdims=keepdims))"},
  {kReduction, "min", kReducing, "Least; +inf or the highest integer of nothing", {}, b::Reduce, Op::kMinimum,
   "where(x > z, 0, g / _ties(x, z, axis))"},
  {kReduction, "max", kReducing, "Greatest; -inf or the lowest integer of nothing", {}, b::Reduce, Op::kMaximum,
   "where(x < z, 0, g / _ties(x, z, axis))"},
  {kReduction, "argmin", kReducing, "Where the first least value or NaN is; -1 of nothing",
   "_first(x, min(x, axis, keepdims=True), axis, keepdims)"},
  {kReduction, "argmax", kReducing, "Where the first greatest value or NaN is; -1 of nothing",
   "_first(x, max(x, axis, keepdims=True), axis, keepdims)"},
  {kReduction, "any", kReducing, "Whether any value is not zero", "max(bool(x), axis, keepdims=keepdims)"},
  {kReduction, "all", kReducing, "Whether no value is zero", "min(bool(x), axis, keepdims=keepdims)"},
  {kReduction, "count_nonzero", kReducing, "How many values are not zero", "sum(bool(x), axis, keepdims=keepdims)"},
  {kReduction, "norm", "x, *, axis=None, keepdims=False", "The Euclidean norm",
   "_root(sum(_float(x) ** 2, axis, keepdims=keepdims))"},
  {kReduction, "logsumexp", kReducing, "`log(sum(exp(x)))` without overflow",
   "x = _float(x)\n"
   "finite = lambda top: where(isfinite(top), top, 0)\n"
   "total = sum(exp(x - finite(_shift(x, axis, keepdims=True))), axis, keepdims=keepdims)\n"
   "log(total) + finite(_shift(x, axis, keepdims=keepdims))"},

  {kNormaliser, "softmax", "x, axis=-1", "`exp(x) / sum(exp(x))`, shifted by the maximum",
   "e = exp(_float(x) - _shift(_float(x), axis, keepdims=True))\n"
   "e * (1 / sum(e, axis, keepdims=True))"},
  {kNormaliser, "log_softmax", "x, axis=-1", "`log(softmax(x))` without underflow",
   "s = _float(x) - _shift(_float(x), axis, keepdims=True)\n"
   "s - log(sum(exp(s), axis, keepdims=True))"},
  {kNormaliser, "layer_norm", "x, eps=1e-5", "`(x - mean) / sqrt(var + eps)` over the last axis",
   "(x - mean(x, -1, keepdims=True)) * rsqrt(var(x, -1, keepdims=True) + eps)"},

  {kContraction, "matmul", "a, b", "`a @ b`: of vectors, matrices, or stacks of matrices that broadcast", "a @ b"},
  {kContraction, "dot", "a, b", "Sums the last axis of `a` with the last but one, or the only, axis of `b`; `a * b` if either is a scalar", {}, b::Dot},
  {kContraction, "outer", "a, b", "Each element of `a` times each of `b`, as a matrix", "einsum('i,j', _last(a, None), _last(b, None))"},
  {kContraction, "einsum", "subscripts, *operands, optimize=True", "A sum of products over labelled axes. `optimize` is ignored: the order is always searched", {}, b::Einsum},

  {kImage, "conv2d", "x, w, stride=1, padding=0", "Of an image `[C, H, W]` and filters `[F, C, h, w]`: `[F, H', W']`. The padding is zeros", {}, b::Convolve},
  {kImage, "max_pool2d", kPooling, "The greatest of each `k` by `k` window. The stride is `k` unless given",
   "max(_windows_for_max(x, k, stride, padding), (3, 4))"},
  {kImage, "avg_pool2d", kPooling, "The mean of each window, counting the padding as zeros",
   "mean(_windows_for_sum(_float(x), k, stride, padding), (3, 4))"},
  {kImage, "ternary", "x, t", "1 above `t`, -1 below `-t`, else 0, in `x`'s float dtype",
   "level = lambda value: astype(value, _float(x).dtype)\n"
   "where(x > t, level(1), where(x < -1.0 * t, level(-1), level(0)))"},
  {kImage, "binary", "x, t", "-1 below `t`, else 1, in `x`'s float dtype",
   "level = lambda value: astype(value, _float(x).dtype)\n"
   "where(x < t, level(-1), level(1))"},

  {kLayout, "transpose", "x, axes=None", "The axes in that order, or reversed, as `x.T` is", {}, b::Transpose},
  {kLayout, "swapaxes", "x, axis1, axis2", "Two axes exchanged", {}, b::Swap},
  {kLayout, "reshape", "x, shape", "The same elements in row-major order; one extent may be -1", {}, b::Reshape},
  {kLayout, "concatenate", "arrays, axis=0", "A list of arrays, end to end", {}, b::Concatenate},
  {kLayout, "stack", "arrays, axis=0", "A list of arrays of one shape, along a new axis", {}, b::Stack},
  {kLayout, "pad", "x, pad_width, *, constant_values=0", "A width, a pair `(before, after)`, or a pair for each axis", {}, b::Pad},
  {kLayout, "window", "x, k", "Each run of `k` rows, as `[len(x) - k + 1, k, ...]`; none if `len(x) < k`", {}, b::Window},
  {kLayout, "take_along_axis", "x, indices, axis=-1", "For each place, the element of `axis` that `indices` names", {}, b::TakeAlongAxis},

  {kScan, "cumsum", kScanning, "Running sum; integers and bools widen to 64 bits", {}, b::Scan, Op::kAdd,
   "_flip(cumsum(_flip(g, axis), axis), axis)"},
  {kScan, "cumprod", kScanning, "Running product; integers and bools widen to 64 bits", {}, b::Scan, Op::kMultiply,
   "_backwards(x, g, axis) * _neighbour(z, axis, -1, 1)"},
  {kScan, "cummin", kScanning, "Running least; NaN propagates", {}, b::Scan, Op::kMinimum, kToLatestRecord},
  {kScan, "cummax", kScanning, "Running greatest; NaN propagates", {}, b::Scan, Op::kMaximum, kToLatestRecord},
  {kScan, "diff", "x, n=1, axis=-1", "Each element less the one before, `n` times over", {}, b::Difference},
  {kScan, "linear_scan", "a, b", "`h[0] = b[0]` and `h[t] = a[t] * h[t - 1] + b[t]`, along axis 0", {}, b::LinearScan, Op::kAdd,
   "g = _backwards(a, g, axis); g * _neighbour(z, axis, -1, 0), g"},

  {kOrder, "sort", "x, axis=-1", "Ascending, with NaN last", {}, b::Sort},
  {kOrder, "argsort", "x, axis=-1", "The indices that sort `x`; equal values keep their order", {}, b::Argsort},
  {kOrder, "topk", "x, k", "Up to `k` greatest of the last axis, descending, with NaN first", {}, b::Top},
  {kOrder, "median", "x, axis=None", "The middle value, or the mean of two; NaN of nothing, or of any NaN",
   "s = sort(_last(_float(x), axis))\n"
   "n = s.shape[-1]\n"
   "low, high = _at(s, (n - 1) >> 1), _at(s, n >> 1)\n"
   "where(_unordered(s), nan, where(n & 1, low, (low + high) / 2))"},
  {kOrder, "quantile", "x, q, axis=None", "Interpolated linearly. The axes of `q`, which may be a list, come first",
   "s, q = sort(_last(_float(x), axis)), _array(q)\n"
   "place = _fraction(q) * (s.shape[-1] - 1)\n"
   "low, high = _at(s, int64(place)), _at(s, minimum(int64(place) + 1, s.shape[-1] - 1))\n"
   "t = _leading((place - floor(place)).astype((sum(s) * q).dtype), low)\n"
   "between = where(t < 0.5, low + (high - low) * t, high - (high - low) * (1 - t))\n"
   "where(_unordered(s), nan, between)"},
  {kOrder, "combinations", "n, k", "A tuple of `k` index arrays: every choice of `k` from `n`, in lexicographic order", {}, b::Combinations},

  {kAcrossMembers, "keep", "condition", "A statement: drops the member from every result unless `condition` holds", {}, b::Keep},
  {kAcrossMembers, "batch_sum", "x", "The sum over all members", {}, b::BatchReduce, Op::kAdd, "g"},
  {kAcrossMembers, "batch_mean", "x", "The mean over all members", "batch_sum(_float(x)) / _members()"},
  {kAcrossMembers, "batch_min", "x", "The least over all members", {}, b::BatchReduce, Op::kMinimum,
   "where(x > z, 0, g / where(z == z, batch_sum(x == z), nan))"},
  {kAcrossMembers, "batch_max", "x", "The greatest over all members", {}, b::BatchReduce, Op::kMaximum,
   "where(x < z, 0, g / where(z == z, batch_sum(x == z), nan))"},
  {kAcrossMembers, "batch_histogram", "v, bins, lo, hi, weights=None",
   "Of all values of all members: underflow, `bins` half-open bins, and overflow with NaN. int64, or float64 with weights", {}, b::Histogram},

  {kHelper, "_float", "x", "`x` if it is a float, else as float64", {}, b::ToFloat},
  {kHelper, "_pop_count", "x", "The 1 bits of `x`", {}, b::IntegerMap, Op::kPopCount},
  {kHelper, "_fill", "x, value", "`value` with `x`'s shape and dtype", {}, b::Fill},
  {kHelper, "_count", "x, axis", "How many elements a reduction over `axis` combines", {}, b::Count},
  {kHelper, "_position", "x, axis", "Each element's index along `axis`, before any mask shortened it", {}, b::Position},
  {kHelper, "_renumber", "x, axis, position", "The index that such a position has now; -1 for -1", {}, b::Renumber},
  {kHelper, "_array", "x", "`x`, stacked if it is a list", {}, b::ToArray},
  {kHelper, "_last", "x, axis", "`x` with `axis` last, or flattened", {}, b::ToLast},
  {kHelper, "_at", "x, i", "Along the last axis, unchecked, with the axes of `i` first", {}, b::TakeLast},
  {kHelper, "_leading", "x, like", "`x` with axes of 1 after it, up to the rank of `like`", {}, b::ToLeading},
  {kHelper, "_fraction", "q", "`q` as float64, checked to lie from 0 to 1", {}, b::Fraction},
  {kHelper, "_unordered", "s", "Whether a sorted axis is empty or has NaN",
   "(s.shape[-1] == 0) | isnan(_at(s, s.shape[-1] - 1))"},
  {kHelper, "_windows_for_max", kPooling, "`[C, H', W', k, k]`, padded with what `max` ignores", {}, b::PoolWindows, Op::kMaximum},
  {kHelper, "_windows_for_sum", kPooling, "Likewise for `sum`", {}, b::PoolWindows, Op::kAdd},
  {kHelper, "_members", "", "The number of members", {}, b::MemberCount},
  // As uint64, -1 is greater than every position.
  {kHelper, "_first", "x, value, axis, keepdims", "Where `x` first is `value` or NaN; else -1",
   "found = where((x == value) | (x != x), _position(x, axis), -1)\n"
   "_renumber(x, axis, int64(min(uint64(found), axis, keepdims=keepdims)))"},

  // The operators are here for their gradients alone.
  Operator("+", Op::kAdd, "g, g"),
  Operator("-", Op::kSubtract, "g, -g"),
  Operator("prefix -", Op::kNegate, "-g"),
  Operator("*", Op::kMultiply, "g * y, g * x"),
  Operator("/", Op::kDivide, "g / y, -(g / y) * z"),
  Operator("//", Op::kFloorDivide, kFlat),
  Operator("%", Op::kModulo, "g, -g * (x // y)"),
  Operator("**", Op::kPower, "where(y == 0, 0, g * y * x ** (y - 1)), where((x == 0) & (y >= 0), 0, g * z * log(x))"),

  // The values of rows above, with other gradients.
  {kHelper, "_above", "x, y", "`maximum`, with all of a tie for `y`", {}, b::CommonMap, Op::kMaximum, "where(x <= y, 0, g), where(x <= y, g, 0)"},
  {kHelper, "_below", "x, y", "`minimum`, likewise", {}, b::CommonMap, Op::kMinimum, "where(x >= y, 0, g), where(x >= y, g, 0)"},
  {kHelper, "_root", "x", "`sqrt`, flat at 0", {}, b::FloatMap, Op::kSqrt, "_over(g, 2 * z)"},
  {kHelper, "_shift", kReducing, "`max`, for a result that is the same whatever this is", {}, b::Reduce, Op::kMaximum, kFlat},

  // For gradient rules.
  {kHelper, "_over", "x, y", "`x / y`, or 0 where `y` is", "where(y == 0, 0, x / y)"},
  {kHelper, "_ties", "x, z, axis", "How many of `x` are `z`; NaN if that is",
   "where(z == z, sum((x == z).astype(x.dtype), axis, keepdims=True), nan)"},
  // A lone zero among the others stays a factor, for the second derivative.
  {kHelper, "_others", "x, axis", "For each element, the product of the others",
   "rest, zero = where(x == 0, 1, x), where(x == 0, x, 0)\n"
   "zeros = sum(x == 0, axis, keepdims=True) - (x == 0)\n"
   "lone = where(zeros == 1, sum(zero, axis, keepdims=True) - zero, 0)\n"
   "prod(rest, axis, keepdims=True) / rest * where(zeros == 0, 1, lone)"},
  {kHelper, "_flip", "x, axis", "`x` reversed along `axis`", {}, b::Flip},
  {kHelper, "_neighbour", "x, axis, step, outside", "`x[t + step]` along `axis`, or `outside`", {}, b::Neighbour},
  {kHelper, "_linear_scan", "a, b, axis", "`linear_scan` along `axis`", {}, b::LinearScan},
  {kHelper, "_backwards", "a, g, axis", "`r[t] = g[t] + a[t + 1] * r[t + 1]` along `axis`",
   "_flip(_linear_scan(_flip(_neighbour(a, axis, 1, 0), axis), _flip(g, axis), axis), axis)"},
};
// clang-format on

ParsedRow ParseRow(const OpRow& row) {
  std::string parameters(row.parameters);
  std::optional<size_t> gathers_from;
  const size_t star = parameters.find('*');
  if (star != std::string::npos && parameters[star + 1] != ',') {
    gathers_from = std::ranges::count(row.parameters.substr(0, star), ',');
    parameters.erase(star, 1);
  }
  auto parse = [](std::string_view text) { return text.empty() ? Statements() : Parse(text); };
  return {std::move(Parse(fmt::format("lambda {}: None", parameters))[0].value), gathers_from,
          parse(row.body), parse(row.gradient)};
}

bool Makes(const OpRow& row, const Node& node) {
  if (row.gradient.empty() || row.op != node.op) return false;
  switch (node.kind) {
    case NodeKind::kMap:
      return row.build == b::CommonMap || row.build == b::FloatMap || row.build == b::RoundingMap;
    case NodeKind::kReduce:
      return row.build == b::Reduce;
    case NodeKind::kBatchReduce:
      return row.build == b::BatchReduce;
    case NodeKind::kRoutine:
      return node.routine == Routine::kScan
                 ? row.build == b::Scan
                 : node.routine == Routine::kLinearScan && row.build == b::LinearScan;
    default:
      return false;
  }
}

}  // namespace

absl::Span<const OpRow> OpTable() { return kRows; }

const ParsedRow& Parsed(const OpRow& row) {
  // Never freed, since a thread may still be compiling when the process exits.
  static struct {
    std::once_flag once;
    const ParsedRow* parsed;
  } entries[std::size(kRows)];
  auto& entry = entries[&row - kRows];
  std::call_once(entry.once, [&] { entry.parsed = new ParsedRow(ParseRow(row)); });
  return *entry.parsed;
}

const OpRow* FindOp(std::string_view name, bool helpers) {
  for (const OpRow& row : kRows) {
    if (row.name == name && (helpers || row.group != kHelper)) return &row;
  }
  return nullptr;
}

const OpRow* RuleOf(const Node& node) {
  if (node.rule >= 0) return &kRows[node.rule];
  const OpRow* row = std::ranges::find_if(kRows, [&](const OpRow& it) { return Makes(it, node); });
  return row == std::end(kRows) ? nullptr : row;
}

NodeId WithRuleOf(GraphBuilder& builder, NodeId node, const OpRow& row) {
  const bool differs = row.group == kHelper && IsFloat(builder[node].dtype);
  return differs ? builder.WithRule(node, static_cast<int>(&row - kRows)) : node;
}

void RefuseUnknownFunction(SourceSpan span, std::string_view name,
                           std::vector<std::string> others) {
  for (const OpRow& row : kRows) {
    if (row.group != kHelper) others.emplace_back(row.name);
  }
  RefuseAt(span, "there is no function '{}'{}", name, Suggestion(name, others));
}

}  // namespace tensorwise::ops
