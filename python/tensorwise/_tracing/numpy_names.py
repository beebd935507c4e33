"""NumPy's functions and ufuncs, in terms of the language's.

A translation has the parameters of NumPy's function in NumPy's order, as far as it supports them.
So an argument that it lacks is refused, and never ignored.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from .._builtins import _NAMES
from .calls import call, cast, einsum
from .record import dtype_name
from .values import (
    OPERATORS,
    Array,
    DType,
    Shape,
    holds_symbol,
    infix,
    operand,
    prefix,
    strong,
)

Translation = Callable[..., Any]
_T = TypeVar("_T", bound=Translation)

# By the object itself, since another library's ufunc may have the name of one of NumPy's.
TRANSLATIONS: dict[object, Translation] = {}


def refuse(what: str, advice: str) -> NoReturn:
    raise TypeError(f"{what} is not supported in a traced function; {advice}")


def _find(name: str) -> object:
    return functools.reduce(lambda module, part: getattr(module, part), name.split("."), np)


def _family(names: str) -> Callable[[_T], _T]:
    """Adds a translation whose first argument is the name of the function."""

    def add(translation: _T) -> _T:
        for name in names.split():
            TRANSLATIONS[_find(name)] = functools.partial(translation, name)
        return translation

    return add


def _given(**options: Any) -> dict[str, Any]:
    """Those that differ from the defaults of None and False, which would only clutter the text."""
    return {key: v for key, v in options.items() if v is not None and v is not False}


def _in(dtype: Any, value: Any) -> Any:
    return value if dtype is None else cast(value, dtype)


def _array(value: Any) -> Array:
    return value if isinstance(value, Array) else Array(operand(value))


def _integer(value: Any, what: str) -> int:
    if not isinstance(value, (int, np.integer)):
        raise TypeError(f"{what} must be a Python integer in a traced function")
    return int(value)


def _along(axis: Any, item: object) -> tuple[object, ...]:
    """The index that has `item` at `axis`."""
    axis = _integer(axis, "this axis")
    whole = (slice(None),) * (axis if axis >= 0 else -1 - axis)
    return (*whole, item) if axis >= 0 else (..., item, *whole)


def _ravel(a: Any) -> Array:
    return call("reshape", a, shape=-1)


def _only(what: str, value: object, *supported: object) -> None:
    if not any(type(value) is type(one) and value == one for one in supported):
        refuse(f"{what}={value!r}", f"only {supported[0]!r} is")


# Reductions and scans.


@_family("sum prod")
def _total(
    name: str, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return _in(dtype, call(name, _in(dtype, a), **_given(axis=axis, keepdims=keepdims)))


@_family("mean")
def _mean(
    name: str, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return _spread(name, a, axis, dtype, out, None, keepdims)


@_family("var std")
def _spread(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = None,
    keepdims: Any = False,
    *,
    correction: Any = None,
) -> Any:
    if dtype is not None and (isinstance(dtype, DType) or "float" not in dtype_name(dtype)):
        refuse(f"np.{name} with this dtype", "cast the operand or the result instead")
    ddof = ddof if correction is None else correction
    return call(name, _in(dtype, a), **_given(axis=axis, ddof=ddof, keepdims=keepdims))


@_family("min max amin amax")
def _extreme(
    name: str, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None
) -> Any:
    result = call(name[-3:], a, **_given(axis=axis, keepdims=keepdims))
    if initial is None:
        return result
    return call(f"{name[-3:]}imum", result, cast(initial, result.dtype))


@_family("any all argmin argmax count_nonzero")
def _search(name: str, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return call(name, a, **_given(axis=axis, keepdims=keepdims))


@_family("linalg.norm")
def _norm(name: str, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    options = _given(axis=axis, keepdims=keepdims)
    if ord is None or (isinstance(ord, str) and ord == "fro"):
        return call("norm", x, **options)
    if not isinstance(axis, (int, np.integer)) or holds_symbol(ord) or ord not in (1, 2, math.inf):
        refuse(f"np.linalg.norm with ord={ord!r}", "1, 2 and inf are, along one named axis")
    if ord == 2:
        return call("norm", x, **options)
    sizes = abs(infix("*", x, 1.0))
    return (
        call("sum", sizes, **options) if ord == 1 else _extreme("max", sizes, initial=0, **options)
    )


@_family("cumsum cumprod")
def _scan(name: str, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    a = _in(dtype, a)
    return _in(dtype, call(name, _ravel(a)) if axis is None else call(name, a, axis=axis))


@_family("sort argsort")
def _sort(name: str, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return call(name, a, axis=axis)


@_family("quantile percentile")
def _quantile(name: str, a: Any, q: Any, axis: Any = None, *, method: str = "linear") -> Any:
    _only(f"np.{name} with method", method, "linear")
    if name == "percentile":
        q = np.divide(q, 100) if isinstance(q, (list, tuple)) else q / 100
    return call("quantile", a, q=q, **_given(axis=axis))


# Layout.


@_family("concatenate stack")
def _join(name: str, arrays: Any, axis: Any = 0) -> Any:
    return call(name, arrays=arrays, axis=axis)


@_family("reshape")
def _reshape(name: str, a: Any, shape: Any, order: str = "C") -> Any:
    _only("reshape with order", order, "C")
    return call(name, a, shape=shape)


@_family("pad")
def _pad(
    name: str, array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None
) -> Any:
    _only("np.pad with mode", mode, "constant")
    if isinstance(constant_values, (list, tuple)):
        refuse("np.pad with several constant_values", "pad each side by a call of its own")
    return call(name, array, pad_width=pad_width, **_given(constant_values=constant_values))


@_family("expand_dims")
def _expand_dims(name: str, a: Any, axis: Any) -> Any:
    axes = [_integer(k, "this axis") for k in (axis if isinstance(axis, (list, tuple)) else [axis])]
    if len(set(axes)) < len(axes) or len({k < 0 for k in axes}) > 1:
        refuse(f"np.expand_dims with axis={axis}", "index with None, as in x[None, ..., None]")
    return functools.reduce(lambda a, k: a[_along(k, None)], sorted(axes, key=abs), _array(a))


@_family("flip")
def _flip(name: str, m: Array, axis: Any = None) -> Any:
    if axis is None:
        return call("reshape", _ravel(m)[::-1], shape=m.shape)
    axes = axis if isinstance(axis, (list, tuple)) else [axis]
    return functools.reduce(lambda m, k: m[_along(k, slice(None, None, -1))], axes, m)


@_family("take")
def _take(name: str, a: Any, indices: Any, axis: Any = None) -> Any:
    # Adding 0 makes integers of bools, which here are not a mask.
    indices = infix("+", indices, 0)
    return (_ravel(a)[indices] if axis is None else _array(a)[_along(axis, indices)]).__copy__()


# Maps, and new arrays.


@_family("clip")
def _clip(
    name: str, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return call(name, a, min=min if a_min is None else a_min, max=max if a_max is None else a_max)


@_family("round around")
def _round(name: str, a: Any, decimals: Any = 0) -> Any:
    if holds_symbol(decimals) or decimals != 0:
        refuse("np.round with decimals", "scale instead, as in np.round(x * 100) / 100")
    return call("round", a)


@_family("where")
def _where(name: str, condition: Any, *sides: Any) -> Any:
    if len(sides) != 2:
        refuse("np.where without two values", "use np.flatnonzero, or a mask as in x[c]")
    return call(name, condition, *sides)


@_family("astype")
def _astype(name: str, x: Any, dtype: Any, *, copy: Any = True) -> Any:
    return cast(x, dtype) if copy is True else Array(cast(x, dtype)._node, x)


@_family("array asarray asanyarray")
def _as_array(name: str, a: Any, dtype: Any = None) -> Any:
    return Array(
        strong(a) if dtype is None else cast(a, dtype)._node, None if name == "array" else a
    )


@_family("zeros_like ones_like")
def _like(name: str, a: Any, dtype: Any = None) -> Any:
    return _in(dtype, call(name, a))


@_family("full_like")
def _full_like(name: str, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = cast(fill_value, a.dtype if dtype is None else dtype)
    return call("where", call("ones_like", a), value, value)


def _shaped(shape: Any) -> Any:
    """An array of that shape, with any values."""
    if isinstance(shape, Shape):
        if shape.owner is None:
            refuse("an array shaped by a slice of a shape", "list the extents, as in x.shape[1]")
        return shape.owner
    extents = shape if isinstance(shape, (list, tuple)) else [shape]
    size = functools.reduce(functools.partial(infix, "*"), extents or [1])
    return call("reshape", call("arange", size), shape=shape)


@_family("zeros ones")
def _filled(name: str, shape: Any, dtype: Any = None) -> Any:
    return _like(f"{name}_like", _shaped(shape), float if dtype is None else dtype)


@_family("full")
def _full(name: str, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    dtype = _array(fill_value).dtype if dtype is None else dtype
    return _full_like(name, _shaped(shape), fill_value, dtype)


@_family("arange")
def _arange(name: str, start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    return _in(dtype, call(name, start, **_given(stop=stop, step=step)))


def _ignoring_nan(name: str, a: Any, b: Any) -> Any:
    return call("where", call("isnan", a), b, call("where", call("isnan", b), a, call(name, a, b)))


def _logical(symbol: str, a: Any, b: Any) -> Any:
    return infix(symbol, cast(a, bool), cast(b, bool))


_ONE_LINERS: dict[str, Translation] = {
    "absolute": lambda x: call("abs", x),
    "append": lambda arr, values, axis=None: _join("concatenate", [arr, values], axis),
    "copy": lambda a: a.__copy__(),
    "deg2rad": lambda x: infix("*", x, math.pi / 180),
    "degrees": lambda x: infix("*", x, 180 / math.pi),
    "diff": lambda a, n=1, axis=-1: call("diff", a, n, axis=axis),
    "divmod": lambda a, b: (infix("//", a, b), infix("%", a, b)),
    "dot": lambda a, b: call("dot", a, b),
    "einsum": einsum,
    "fabs": lambda x: abs(infix("*", x, 1.0)),
    "flatnonzero": lambda a: call("arange", a.size)[cast(_ravel(a), bool)].__copy__(),
    "fmax": functools.partial(_ignoring_nan, "maximum"),
    "fmin": functools.partial(_ignoring_nan, "minimum"),
    "invert": functools.partial(prefix, "~"),
    "logical_and": functools.partial(_logical, "&"),
    "logical_not": lambda x: ~cast(x, bool),
    "logical_or": functools.partial(_logical, "|"),
    "logical_xor": functools.partial(_logical, "^"),
    "median": lambda a, axis=None: call("median", a, **_given(axis=axis)),
    "ndim": lambda a: a.ndim,
    "negative": functools.partial(prefix, "-"),
    "outer": lambda a, b: call("outer", a, b),
    "positive": functools.partial(prefix, "+"),
    "rad2deg": lambda x: infix("*", x, 180 / math.pi),
    "radians": lambda x: infix("*", x, math.pi / 180),
    "ravel": _ravel,
    "rint": lambda x: call("round", infix("*", x, 1.0)),
    "shape": lambda a: a.shape,
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
    "swapaxes": lambda a, axis1, axis2: call("swapaxes", a, axis1, axis2),
    "take_along_axis": lambda arr, indices, axis=-1: call(
        "take_along_axis", arr, indices, axis=axis
    ),
    "transpose": lambda a, axes=None: call("transpose", a, **_given(axes=axes)),
    "vdot": lambda a, b: call("dot", _ravel(a), _ravel(b)),
}
TRANSLATIONS |= {_find(name): translation for name, translation in _ONE_LINERS.items()}
TRANSLATIONS |= {_find(row[3]): functools.partial(infix, row[0]) for row in OPERATORS}


def _map(name: str, *operands: Any) -> Any:
    return call(name, *operands)


for _name in _NAMES:
    if isinstance(_ufunc := getattr(np, _name, None), np.ufunc):
        TRANSLATIONS[_ufunc] = functools.partial(_map, _name)
