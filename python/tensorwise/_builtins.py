"""Every function of the language. Each name here without an underscore is a name of the package."""

import functools as _functools
import inspect as _inspect
import typing as _typing

from ._tracing.calls import apply as _apply

_Any = _typing.Any
_P = _typing.ParamSpec("_P")
_NAMES: list[str] = []


def _define(name: str, like: _typing.Callable[_P, _Any], doc: str) -> _typing.Callable[_P, _Any]:
    """The function `name`, which has the parameters of `like`."""
    signature = _inspect.signature(like)

    @_functools.wraps(like)
    def function(*args: _P.args, **kwargs: _P.kwargs) -> _Any:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"tw.{name}: {error}") from None
        return _apply(name, arguments, args.__len__())  # `len` is defined below.

    function.__module__ = "tensorwise"
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    _NAMES.append(name)
    return function


def _unary(x: _Any) -> None: ...
def _binary(x: _Any, y: _Any) -> None: ...
def _reduction(x: _Any, axis: _Any = None, *, keepdims: _Any = False) -> None: ...
def _spread(x: _Any, axis: _Any = None, *, ddof: _Any = 0, keepdims: _Any = False) -> None: ...
def _any_axis(x: _Any, axis: _Any = None) -> None: ...
def _last_axis(x: _Any, axis: _Any = -1) -> None: ...
def _pooling(x: _Any, k: _Any, stride: _Any = None, padding: _Any = 0) -> None: ...


# Shape
len = _define("len", _unary, "The extent of axis 0.")
arange = _define(
    "arange", lambda start, stop=None, step=1: ..., "A range, whose bounds may differ by member."
)
zeros_like = _define("zeros_like", _unary, "Zeros of `x`'s shape and dtype.")
ones_like = _define("ones_like", _unary, "Ones of `x`'s shape and dtype.")
member_index = _define("member_index", lambda: ..., "The member's position, from 0.")

# Maps
abs = _define("abs", _unary, "Absolute value.")
sign = _define("sign", _unary, "-1, 0, 1 or NaN.")
square = _define("square", _unary, "`x * x`.")
floor = _define("floor", _unary, "Round down.")
ceil = _define("ceil", _unary, "Round up.")
trunc = _define("trunc", _unary, "Round towards zero.")
round = _define("round", _unary, "Round to nearest, ties to even.")
sqrt = _define("sqrt", _unary, "Square root.")
rsqrt = _define("rsqrt", _unary, "`1 / sqrt(x)`.")
cbrt = _define("cbrt", _unary, "Cube root.")
exp = _define("exp", _unary, "e to the `x`.")
exp2 = _define("exp2", _unary, "2 to the `x`.")
expm1 = _define("expm1", _unary, "`exp(x) - 1`, accurate near 0.")
log = _define("log", _unary, "Natural logarithm.")
log2 = _define("log2", _unary, "Logarithm to base 2.")
log10 = _define("log10", _unary, "Logarithm to base 10.")
log1p = _define("log1p", _unary, "`log(1 + x)`, accurate near 0.")
sin = _define("sin", _unary, "Sine.")
cos = _define("cos", _unary, "Cosine.")
tan = _define("tan", _unary, "Tangent.")
arcsin = _define("arcsin", _unary, "Inverse sine.")
arccos = _define("arccos", _unary, "Inverse cosine.")
arctan = _define("arctan", _unary, "Inverse tangent.")
arctan2 = _define("arctan2", lambda y, x: ..., "The angle of the point (`x`, `y`).")
sinh = _define("sinh", _unary, "Hyperbolic sine.")
cosh = _define("cosh", _unary, "Hyperbolic cosine.")
tanh = _define("tanh", _unary, "Hyperbolic tangent.")
arcsinh = _define("arcsinh", _unary, "Inverse hyperbolic sine.")
hypot = _define("hypot", _binary, "`sqrt(x*x + y*y)` without overflow.")
copysign = _define("copysign", _binary, "`x` with the sign of `y`.")
logaddexp = _define("logaddexp", _binary, "`log(exp(x) + exp(y))` without overflow.")
erf = _define("erf", _unary, "The error function.")
sigmoid = _define("sigmoid", _unary, "`1 / (1 + exp(-x))`.")
relu = _define("relu", _unary, "`maximum(x, 0)`.")
gelu = _define("gelu", _unary, "`x * (1 + erf(x / sqrt(2))) / 2`.")
minimum = _define("minimum", _binary, "The lesser; NaN propagates.")
maximum = _define("maximum", _binary, "The greater; NaN propagates.")
clip = _define("clip", lambda x, min=None, max=None: ..., "`x` held between the bounds.")
isnan = _define("isnan", _unary, "Whether `x` is NaN.")
isinf = _define("isinf", _unary, "Whether `x` is infinite.")
isfinite = _define("isfinite", _unary, "Whether `x` is neither.")
bitwise_count = _define("bitwise_count", _unary, "The 1 bits of `abs(x)`, as uint8.")

# Choices and casts
where = _define("where", lambda condition, x, y: ..., "`x` if `condition`, else `y`.")
astype = _define("astype", lambda x, dtype: ..., "A cast.")
bool = _define("bool", _unary, "A cast to bool, or that dtype.")
int8 = _define("int8", _unary, "A cast to int8, or that dtype.")
int16 = _define("int16", _unary, "A cast to int16, or that dtype.")
int32 = _define("int32", _unary, "A cast to int32, or that dtype.")
int64 = _define("int64", _unary, "A cast to int64, or that dtype.")
uint8 = _define("uint8", _unary, "A cast to uint8, or that dtype.")
uint16 = _define("uint16", _unary, "A cast to uint16, or that dtype.")
uint32 = _define("uint32", _unary, "A cast to uint32, or that dtype.")
uint64 = _define("uint64", _unary, "A cast to uint64, or that dtype.")
float16 = _define("float16", _unary, "A cast to float16, or that dtype.")
bfloat16 = _define("bfloat16", _unary, "A cast to bfloat16, or that dtype.")
float32 = _define("float32", _unary, "A cast to float32, or that dtype.")
float64 = _define("float64", _unary, "A cast to float64, or that dtype.")

# Reductions
sum = _define("sum", _reduction, "Sum; integers and bools widen to 64 bits.")
prod = _define("prod", _reduction, "Product; widens likewise.")
mean = _define("mean", _reduction, "Mean; NaN of nothing.")
var = _define("var", _spread, "Variance about the mean, over `n - ddof`; NaN of nothing.")
std = _define("std", _spread, "`sqrt(var(x))`.")
min = _define("min", _reduction, "Least; +inf or the highest integer of nothing.")
max = _define("max", _reduction, "Greatest; -inf or the lowest integer of nothing.")
argmin = _define("argmin", _reduction, "Where the first least value or NaN is; -1 of nothing.")
argmax = _define("argmax", _reduction, "Where the first greatest value or NaN is; -1 of nothing.")
any = _define("any", _reduction, "Whether any value is not zero.")
all = _define("all", _reduction, "Whether no value is zero.")
count_nonzero = _define("count_nonzero", _reduction, "How many values are not zero.")
norm = _define("norm", lambda x, *, axis=None, keepdims=False: ..., "The Euclidean norm.")
logsumexp = _define("logsumexp", _reduction, "`log(sum(exp(x)))` without overflow.")

# Normalisers
softmax = _define("softmax", _last_axis, "`exp(x) / sum(exp(x))`, shifted by the maximum.")
log_softmax = _define("log_softmax", _last_axis, "`log(softmax(x))` without underflow.")
layer_norm = _define("layer_norm", lambda x, eps=1e-5: ..., "Standardised over the last axis.")

# Contractions
matmul = _define("matmul", lambda a, b: ..., "`a @ b`.")
dot = _define("dot", lambda a, b: ..., "NumPy's `dot`.")
outer = _define("outer", lambda a, b: ..., "Each element of `a` times each of `b`, as a matrix.")
einsum = _define(
    "einsum",
    lambda subscripts, *operands, optimize=True: ...,
    "A sum of products over labelled axes. `optimize` is ignored: the order is always searched.",
)

# Images and low bits
conv2d = _define(
    "conv2d",
    lambda x, w, stride=1, padding=0: ...,
    "Of an image `[C, H, W]` and filters `[F, C, h, w]`, as in PyTorch.",
)
max_pool2d = _define("max_pool2d", _pooling, "The greatest of each window of an image.")
avg_pool2d = _define("avg_pool2d", _pooling, "The mean of each window, counting the padding.")
ternary = _define("ternary", lambda x, t: ..., "1 above `t`, -1 below `-t`, else 0.")
binary = _define("binary", lambda x, t: ..., "-1 below `t`, else 1.")

# Layout
transpose = _define("transpose", lambda x, axes=None: ..., "The axes in that order, or reversed.")
swapaxes = _define("swapaxes", lambda x, axis1, axis2: ..., "Two axes exchanged.")
reshape = _define("reshape", lambda x, shape: ..., "The same elements; one extent may be -1.")
concatenate = _define("concatenate", lambda arrays, axis=0: ..., "Arrays end to end.")
stack = _define("stack", lambda arrays, axis=0: ..., "Arrays of one shape, along a new axis.")
pad = _define(
    "pad", lambda x, pad_width, *, constant_values=0: ..., "With a constant before and after."
)
window = _define("window", lambda x, k: ..., "Each run of `k` rows.")
take_along_axis = _define(
    "take_along_axis", lambda x, indices, axis=-1: ..., "The elements that `indices` names."
)

# Scans
cumsum = _define("cumsum", _any_axis, "Running sum; integers and bools widen to 64 bits.")
cumprod = _define("cumprod", _any_axis, "Running product; widens likewise.")
cummin = _define("cummin", _any_axis, "Running least; NaN propagates.")
cummax = _define("cummax", _any_axis, "Running greatest; NaN propagates.")
diff = _define("diff", lambda x, n=1, axis=-1: ..., "Each element less the one before.")
linear_scan = _define(
    "linear_scan", lambda a, b: ..., "`h[t] = a[t] * h[t - 1] + b[t]`, on axis 0."
)

# Order and pairs
sort = _define("sort", _last_axis, "Ascending, with NaN last.")
argsort = _define("argsort", _last_axis, "The indices that sort `x`, stably.")
topk = _define("topk", lambda x, k: ..., "Up to `k` greatest of the last axis, descending.")
median = _define("median", _any_axis, "The middle value, or the mean of two.")
quantile = _define("quantile", lambda x, q, axis=None: ..., "Interpolated linearly.")
combinations = _define(
    "combinations", lambda n, k: ..., "`k` index arrays: each choice of `k` from `n`."
)

# Across members
keep = _define("keep", lambda condition: ..., "Drops the member from every result unless true.")
batch_sum = _define("batch_sum", _unary, "The sum over all members.")
batch_mean = _define("batch_mean", _unary, "The mean over all members.")
batch_min = _define("batch_min", _unary, "The least over all members.")
batch_max = _define("batch_max", _unary, "The greatest over all members.")
batch_histogram = _define(
    "batch_histogram",
    lambda v, bins, lo, hi, weights=None: ...,
    "Over all members: underflow, `bins` bins, overflow.",
)
