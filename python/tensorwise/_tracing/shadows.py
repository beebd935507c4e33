"""Stand-ins for what Python and NumPy do not let a traced value take over.

`len` must give an int, and `np.arange`, `np.float32` and a few more do not dispatch. So what is
traced is a copy of the user's function, in which their names mean these.
"""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .calls import call, cast
from .dispatch import translate
from .numpy_names import TRANSLATIONS
from .record import DTYPES
from .values import Symbol, holds_symbol


class _Shadow:
    """Acts as `original` until it is called with a traced value."""

    def __init__(self, original: Any, translation: Callable[..., Any]) -> None:
        self._original = original
        self._translation = translation
        if isinstance(original, type):
            self.dtype = np.dtype(original)  # NumPy takes whatever has this as a dtype.

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not holds_symbol([*arguments, *options.values()]):
            return self._original(*arguments, **options)
        return translate(f"np.{self._original.__name__}", self._translation, arguments, options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._original)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._original)

    def __eq__(self, other: object) -> Any:
        return self is other or self._original == other

    def __hash__(self) -> int:
        return hash(self._original)


class _NumPy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return _shadow(getattr(np, name))


_SHADOWS: dict[int, object] = {id(np): _NumPy("numpy")}
for _name in "arange array asanyarray asarray full ones take zeros".split():
    _original = getattr(np, _name)
    _SHADOWS[id(_original)] = _Shadow(_original, TRANSLATIONS[_original])
for _name in DTYPES - {"bfloat16"}:
    _type = np.dtype(_name).type
    _SHADOWS[id(_type)] = _Shadow(_type, functools.partial(cast, dtype=_name))


def _shadow(value: object) -> object:
    return _SHADOWS.get(id(value), value)


def _len(value: Any) -> Any:
    return call("len", value) if isinstance(value, Symbol) else len(value)


def _shadowed_cell(cell: CellType) -> CellType:
    try:
        contents = cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return cell
    return CellType(_shadow(contents)) if id(contents) in _SHADOWS else cell


def shadowed(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of `function` that sees the stand-ins. Functions defined inside it see them too."""
    if isinstance(function, MethodType):
        return MethodType(shadowed(function.__func__), function.__self__)
    if isinstance(function, functools.partial):
        return functools.partial(shadowed(function.func), *function.args, **function.keywords)
    if not isinstance(function, FunctionType):
        return function
    names = {name: _shadow(value) for name, value in function.__globals__.items()}
    names["__builtins__"] = {**vars(builtins), "len": _len}
    cells = tuple(map(_shadowed_cell, function.__closure__ or ()))
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
