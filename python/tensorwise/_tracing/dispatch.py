"""Sends NumPy's calls on a traced value, and its methods, to their translations."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from .._builtins import _NAMES
from .calls import call
from .numpy_names import TRANSLATIONS, Translation, refuse
from .record import Node, record
from .values import Array, Symbol, strong

_INSTEAD = {
    "histogram": "tw.batch_histogram",
    "bincount": "tw.batch_histogram",
    "sliding_window_view": "tw.window",
    "triu_indices": "tw.combinations",
    "nonzero": "np.flatnonzero or a mask",
    "squeeze": "an index, as in x[:, 0]",
    "moveaxis": "np.transpose or np.swapaxes",
    "hstack": "np.concatenate",
    "vstack": "np.concatenate or np.stack",
    "column_stack": "np.stack with axis=1",
    "partition": "np.sort or tw.topk",
    "roll": "np.concatenate of two slices",
    "average": "np.mean, or np.sum(w * x) / np.sum(w)",
    "inner": "np.einsum or `@`",
    "tensordot": "np.einsum",
    "reciprocal": "1 / x",
    "expit": "tw.sigmoid",
    "item": "the value itself",
    "tolist": "the value itself",
}


def _advice(name: str) -> str:
    if name in _NAMES or name in _INSTEAD:
        return f"use {_INSTEAD.get(name, f'tw.{name}')}"
    if name.startswith("nan"):
        return "select the numbers first, as in x[~np.isnan(x)]"
    return "write it with the functions that tensorwise has, such as tw.where and tw.sum"


def translate(label: str, translation: Translation, arguments: Any, options: dict[str, Any]) -> Any:
    signature = inspect.signature(translation)
    options = {key: value for key, value in options.items() if key != "out" or value is not None}
    if "out" in options:
        refuse(f"{label} with `out`", "use the result, as in `a = a + b` for `a += b`")
    for key in options.keys() - signature.parameters.keys():
        advice = {
            "where": "use a mask, as in x[m], or np.where",
            "dim": "write `axis`",
            "keepdim": "write `keepdims`",
        }.get(key, "leave it out")
        refuse(f"{label} with `{key}`", advice)
    try:
        given = signature.bind(*arguments, **options).arguments
    except TypeError as error:
        refuse(f"this call of {label}", str(error))
    if given.get("out") is not None:
        refuse(f"{label} with `out`", "use the result")
    return translation(*arguments, **options)


_FOLDS: dict[str, dict[object, str]] = {
    "reduce": {
        np.add: "sum",
        np.multiply: "prod",
        np.minimum: "min",
        np.maximum: "max",
        np.logical_and: "all",
        np.logical_or: "any",
        np.logaddexp: "logsumexp",
    },
    "accumulate": {
        np.add: "cumsum",
        np.multiply: "cumprod",
        np.minimum: "cummin",
        np.maximum: "cummax",
    },
}


def _outer(translation: Translation, a: Any, b: Any) -> Any:
    """`a` gains an axis for each of `b`'s, by an index that is chosen when compiling."""
    b = Array(strong(b))
    indices = ", ".join(f"(...,{' None,' * rank})" for rank in range(5))
    index = Node(f"({indices})[{{}}]", (b.ndim._use(),))
    return translation(Array(record("{:ATOM}[{}]", strong(a), index)), b)


def _ufunc_protocol(self: Array, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    name = ufunc.__name__
    label = name if getattr(np, name, None) is not ufunc else f"np.{name}"
    if ufunc not in TRANSLATIONS:
        refuse(label, _advice(name))
    translation = TRANSLATIONS[ufunc]
    if method != "__call__":
        label += f".{method}"
        fold = _FOLDS.get(method, {}).get(ufunc)
        if method == "outer":
            translation = functools.partial(_outer, translation)
        elif fold:

            def translation(a: Any, axis: Any = 0, keepdims: Any = False) -> Any:
                return call(fold, a, axis=axis, **({"keepdims": keepdims} if keepdims else {}))
        else:
            refuse(label, _advice(""))
    elif "dtype" in options:
        refuse(f"{label} with `dtype`", "cast the operands, as in x.astype(np.float32)")
    return translate(label, translation, inputs, options)


def _function_protocol(
    self: Symbol, function: Any, types: Any, arguments: Any, options: Any
) -> Any:
    label = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    if function not in TRANSLATIONS:
        refuse(label, _advice(function.__name__))
    return translate(label, TRANSLATIONS[function], arguments, options)


_METHODS = frozenset(
    "all any argmax argmin argsort astype clip copy cumprod cumsum dot flatten max mean min prod "
    "ravel reshape round std sum swapaxes take transpose var".split()
)


def _method(self: Array, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    if name not in _METHODS:
        raise AttributeError(f"a traced value has no attribute '{name}'; {_advice(name)}")

    def method(*arguments: Any, **options: Any) -> Any:
        if name in ("reshape", "transpose") and len(arguments) > 1:
            arguments = (arguments,)
        function = np.ravel if name == "flatten" else getattr(np, name)
        result = translate(f"x.{name}", TRANSLATIONS[function], (self, *arguments), options)
        return result.__copy__() if name == "flatten" else result

    return method


Array.__array_ufunc__ = _ufunc_protocol  # type: ignore[attr-defined]
Symbol.__array_function__ = _function_protocol  # type: ignore[attr-defined]
Array.__getattr__ = _method  # type: ignore[attr-defined]
