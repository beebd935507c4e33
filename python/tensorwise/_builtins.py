"""Every function of the language. Each name here without an underscore is a name of the package."""

# ruff: noqa: E501

import typing as _typing

from ._tracing.builtin import builtin as _builtin

_Any = _typing.Any


# fmt: off
# `scripts/build function_lists` writes these from ops/op_table.cc.
@_builtin
def len(x: _Any) -> _Any:
    """The extent of axis 0."""
@_builtin
def arange(start: _Any, stop: _Any = None, step: _Any = 1) -> _Any:
    """`arange(n)` is 0 to n - 1. The bounds may differ by member."""
@_builtin
def zeros_like(x: _Any) -> _Any:
    """Zeros of `x`'s shape and dtype."""
@_builtin
def ones_like(x: _Any) -> _Any:
    """Ones of `x`'s shape and dtype."""
@_builtin
def member_index() -> _Any:
    """The member's position, from 0."""
@_builtin
def abs(x: _Any) -> _Any:
    """Absolute value."""
@_builtin
def sign(x: _Any) -> _Any:
    """-1, 0, 1 or NaN."""
@_builtin
def square(x: _Any) -> _Any:
    """`x * x`."""
@_builtin
def floor(x: _Any) -> _Any:
    """Round down."""
@_builtin
def ceil(x: _Any) -> _Any:
    """Round up."""
@_builtin
def trunc(x: _Any) -> _Any:
    """Round towards zero."""
@_builtin
def round(x: _Any) -> _Any:
    """Round to nearest, ties to even."""
@_builtin
def sqrt(x: _Any) -> _Any:
    """Square root."""
@_builtin
def rsqrt(x: _Any) -> _Any:
    """`1 / sqrt(x)`."""
@_builtin
def cbrt(x: _Any) -> _Any:
    """Cube root."""
@_builtin
def exp(x: _Any) -> _Any:
    """e to the `x`."""
@_builtin
def exp2(x: _Any) -> _Any:
    """2 to the `x`."""
@_builtin
def expm1(x: _Any) -> _Any:
    """`exp(x) - 1`, accurate near 0."""
@_builtin
def log(x: _Any) -> _Any:
    """Natural logarithm."""
@_builtin
def log2(x: _Any) -> _Any:
    """Logarithm to base 2."""
@_builtin
def log10(x: _Any) -> _Any:
    """Logarithm to base 10."""
@_builtin
def log1p(x: _Any) -> _Any:
    """`log(1 + x)`, accurate near 0."""
@_builtin
def sin(x: _Any) -> _Any:
    """Sine."""
@_builtin
def cos(x: _Any) -> _Any:
    """Cosine."""
@_builtin
def tan(x: _Any) -> _Any:
    """Tangent."""
@_builtin
def arcsin(x: _Any) -> _Any:
    """Inverse sine."""
@_builtin
def arccos(x: _Any) -> _Any:
    """Inverse cosine."""
@_builtin
def arctan(x: _Any) -> _Any:
    """Inverse tangent."""
@_builtin
def arctan2(y: _Any, x: _Any) -> _Any:
    """The angle of the point (`x`, `y`)."""
@_builtin
def sinh(x: _Any) -> _Any:
    """Hyperbolic sine."""
@_builtin
def cosh(x: _Any) -> _Any:
    """Hyperbolic cosine."""
@_builtin
def tanh(x: _Any) -> _Any:
    """Hyperbolic tangent."""
@_builtin
def arcsinh(x: _Any) -> _Any:
    """Inverse hyperbolic sine."""
@_builtin
def hypot(x: _Any, y: _Any) -> _Any:
    """`sqrt(x*x + y*y)` without overflow."""
@_builtin
def copysign(x: _Any, y: _Any) -> _Any:
    """`x` with the sign of `y`."""
@_builtin
def logaddexp(x: _Any, y: _Any) -> _Any:
    """`log(exp(x) + exp(y))` without overflow."""
@_builtin
def erf(x: _Any) -> _Any:
    """The error function."""
@_builtin
def sigmoid(x: _Any) -> _Any:
    """`1 / (1 + exp(-x))`."""
@_builtin
def relu(x: _Any) -> _Any:
    """`maximum(x, 0)`."""
@_builtin
def gelu(x: _Any) -> _Any:
    """`x * (1 + erf(x / sqrt(2))) / 2`."""
@_builtin
def minimum(x: _Any, y: _Any) -> _Any:
    """The lesser; NaN propagates."""
@_builtin
def maximum(x: _Any, y: _Any) -> _Any:
    """The greater; NaN propagates."""
@_builtin
def clip(x: _Any, min: _Any = None, max: _Any = None) -> _Any:
    """`x` held between the bounds that are given."""
@_builtin
def isnan(x: _Any) -> _Any:
    """Whether `x` is NaN."""
@_builtin
def isinf(x: _Any) -> _Any:
    """Whether `x` is infinite."""
@_builtin
def isfinite(x: _Any) -> _Any:
    """Whether `x` is neither NaN nor infinite."""
@_builtin
def bitwise_count(x: _Any) -> _Any:
    """The 1 bits of `abs(x)`, as uint8."""
@_builtin
def where(condition: _Any, x: _Any, y: _Any) -> _Any:
    """`x` where `condition` holds, else `y`."""
@_builtin
def astype(x: _Any, dtype: _Any) -> _Any:
    """A cast. Each dtype is a function too: `float32(x)`."""
@_builtin
def bool(x: _Any) -> _Any:
    """A cast to bool, or that dtype."""
@_builtin
def int8(x: _Any) -> _Any:
    """A cast to int8, or that dtype."""
@_builtin
def int16(x: _Any) -> _Any:
    """A cast to int16, or that dtype."""
@_builtin
def int32(x: _Any) -> _Any:
    """A cast to int32, or that dtype."""
@_builtin
def int64(x: _Any) -> _Any:
    """A cast to int64, or that dtype."""
@_builtin
def uint8(x: _Any) -> _Any:
    """A cast to uint8, or that dtype."""
@_builtin
def uint16(x: _Any) -> _Any:
    """A cast to uint16, or that dtype."""
@_builtin
def uint32(x: _Any) -> _Any:
    """A cast to uint32, or that dtype."""
@_builtin
def uint64(x: _Any) -> _Any:
    """A cast to uint64, or that dtype."""
@_builtin
def float16(x: _Any) -> _Any:
    """A cast to float16, or that dtype."""
@_builtin
def bfloat16(x: _Any) -> _Any:
    """A cast to bfloat16, or that dtype."""
@_builtin
def float32(x: _Any) -> _Any:
    """A cast to float32, or that dtype."""
@_builtin
def float64(x: _Any) -> _Any:
    """A cast to float64, or that dtype."""
@_builtin
def sum(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Sum; integers and bools widen to 64 bits."""
@_builtin
def prod(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Product; integers and bools widen to 64 bits."""
@_builtin
def mean(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Mean; NaN of nothing."""
@_builtin
def var(x: _Any, axis: _Any = None, *, ddof: _Any = 0, keepdims: _Any = False) -> _Any:
    """Variance about the mean, over `n - ddof`; NaN of nothing."""
@_builtin
def std(x: _Any, axis: _Any = None, *, ddof: _Any = 0, keepdims: _Any = False) -> _Any:
    """`sqrt(var(x))`."""
@_builtin
def min(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Least; +inf or the highest integer of nothing."""
@_builtin
def max(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Greatest; -inf or the lowest integer of nothing."""
@_builtin
def argmin(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Where the first least value or NaN is; -1 of nothing."""
@_builtin
def argmax(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Where the first greatest value or NaN is; -1 of nothing."""
@_builtin
def any(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Whether any value is not zero."""
@_builtin
def all(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """Whether no value is zero."""
@_builtin
def count_nonzero(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """How many values are not zero."""
@_builtin
def norm(x: _Any, *, axis: _Any = None, keepdims: _Any = False) -> _Any:
    """The Euclidean norm."""
@_builtin
def logsumexp(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> _Any:
    """`log(sum(exp(x)))` without overflow."""
@_builtin
def softmax(x: _Any, axis: _Any = -1) -> _Any:
    """`exp(x) / sum(exp(x))`, shifted by the maximum."""
@_builtin
def log_softmax(x: _Any, axis: _Any = -1) -> _Any:
    """`log(softmax(x))` without underflow."""
@_builtin
def layer_norm(x: _Any, eps: _Any = 1e-5) -> _Any:
    """`(x - mean) / sqrt(var + eps)` over the last axis."""
@_builtin
def matmul(a: _Any, b: _Any) -> _Any:
    """`a @ b`: of vectors, matrices, or stacks of matrices that broadcast."""
@_builtin
def dot(a: _Any, b: _Any) -> _Any:
    """Sums the last axis of `a` with the last but one, or the only, axis of `b`; `a * b` if either is a scalar."""
@_builtin
def outer(a: _Any, b: _Any) -> _Any:
    """Each element of `a` times each of `b`, as a matrix."""
@_builtin
def einsum(subscripts: _Any, *operands: _Any, optimize: _Any = True) -> _Any:
    """A sum of products over labelled axes. `optimize` is ignored: the order is always searched."""
@_builtin
def conv2d(x: _Any, w: _Any, stride: _Any = 1, padding: _Any = 0) -> _Any:
    """Of an image `[C, H, W]` and filters `[F, C, h, w]`: `[F, H', W']`. The padding is zeros."""
@_builtin
def max_pool2d(x: _Any, k: _Any, stride: _Any = None, padding: _Any = 0) -> _Any:
    """The greatest of each `k` by `k` window. The stride is `k` unless given."""
@_builtin
def avg_pool2d(x: _Any, k: _Any, stride: _Any = None, padding: _Any = 0) -> _Any:
    """The mean of each window, counting the padding as zeros."""
@_builtin
def ternary(x: _Any, t: _Any) -> _Any:
    """1 above `t`, -1 below `-t`, else 0, in `x`'s float dtype."""
@_builtin
def binary(x: _Any, t: _Any) -> _Any:
    """-1 below `t`, else 1, in `x`'s float dtype."""
@_builtin
def transpose(x: _Any, axes: _Any = None) -> _Any:
    """The axes in that order, or reversed, as `x.T` is."""
@_builtin
def swapaxes(x: _Any, axis1: _Any, axis2: _Any) -> _Any:
    """Two axes exchanged."""
@_builtin
def reshape(x: _Any, shape: _Any) -> _Any:
    """The same elements in row-major order; one extent may be -1."""
@_builtin
def concatenate(arrays: _Any, axis: _Any = 0) -> _Any:
    """A list of arrays, end to end."""
@_builtin
def stack(arrays: _Any, axis: _Any = 0) -> _Any:
    """A list of arrays of one shape, along a new axis."""
@_builtin
def pad(x: _Any, pad_width: _Any, *, constant_values: _Any = 0) -> _Any:
    """A width, a pair `(before, after)`, or a pair for each axis."""
@_builtin
def window(x: _Any, k: _Any) -> _Any:
    """Each run of `k` rows, as `[len(x) - k + 1, k, ...]`; none if `len(x) < k`."""
@_builtin
def take_along_axis(x: _Any, indices: _Any, axis: _Any = -1) -> _Any:
    """For each place, the element of `axis` that `indices` names."""
@_builtin
def cumsum(x: _Any, axis: _Any = None) -> _Any:
    """Running sum; integers and bools widen to 64 bits."""
@_builtin
def cumprod(x: _Any, axis: _Any = None) -> _Any:
    """Running product; integers and bools widen to 64 bits."""
@_builtin
def cummin(x: _Any, axis: _Any = None) -> _Any:
    """Running least; NaN propagates."""
@_builtin
def cummax(x: _Any, axis: _Any = None) -> _Any:
    """Running greatest; NaN propagates."""
@_builtin
def diff(x: _Any, n: _Any = 1, axis: _Any = -1) -> _Any:
    """Each element less the one before, `n` times over."""
@_builtin
def linear_scan(a: _Any, b: _Any) -> _Any:
    """`h[0] = b[0]` and `h[t] = a[t] * h[t - 1] + b[t]`, along axis 0."""
@_builtin
def sort(x: _Any, axis: _Any = -1) -> _Any:
    """Ascending, with NaN last."""
@_builtin
def argsort(x: _Any, axis: _Any = -1) -> _Any:
    """The indices that sort `x`; equal values keep their order."""
@_builtin
def topk(x: _Any, k: _Any) -> _Any:
    """Up to `k` greatest of the last axis, descending, with NaN first."""
@_builtin
def median(x: _Any, axis: _Any = None) -> _Any:
    """The middle value, or the mean of two; NaN of nothing, or of any NaN."""
@_builtin
def quantile(x: _Any, q: _Any, axis: _Any = None) -> _Any:
    """Interpolated linearly. The axes of `q`, which may be a list, come first."""
@_builtin
def combinations(n: _Any, k: _Any) -> _Any:
    """A tuple of `k` index arrays: every choice of `k` from `n`, in lexicographic order."""
@_builtin
def keep(condition: _Any) -> _Any:
    """A statement: drops the member from every result unless `condition` holds."""
@_builtin
def batch_sum(x: _Any) -> _Any:
    """The sum over all members."""
@_builtin
def batch_mean(x: _Any) -> _Any:
    """The mean over all members."""
@_builtin
def batch_min(x: _Any) -> _Any:
    """The least over all members."""
@_builtin
def batch_max(x: _Any) -> _Any:
    """The greatest over all members."""
@_builtin
def batch_histogram(v: _Any, bins: _Any, lo: _Any, hi: _Any, weights: _Any = None) -> _Any:
    """Of all values of all members: underflow, `bins` half-open bins, and overflow with NaN. int64, or float64 with weights."""
# End of what it writes.
# fmt: on

_NAMES = [_name for _name in dir() if not _name.startswith("_")]
