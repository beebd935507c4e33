"""Between what users hold and what `_core` takes and gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _arrow, _core, _torch
from ._nested import NestedTensor
from ._tensor import to_array, to_tensor

CoreArgument: TypeAlias = _core.Nested | _core.Tensor | bool | int | float


def foreign_nested(value: object) -> _core.Nested | None:
    """`value` if it is another library's nested tensor."""
    if _torch.is_nested(value):
        return _torch.take_nested(value)
    return _arrow.from_arrow(value)._core if _arrow.is_arrow(value) else None


def opened(value: object) -> object:
    """Arrow data as its columns, or with no fields as a nested tensor; anything else as it is. A
    stream may be good for only one reading."""
    if not _arrow.is_arrow(value):
        return value
    columns = _arrow.load(value)
    return columns[""] if list(columns) == [""] else columns


def as_columns(value: object) -> Mapping[str, object] | None:
    """`value` if it is a table, whose columns are bound by name."""
    value = opened(value)
    return value if isinstance(value, Mapping) else None


def to_argument(value: object) -> CoreArgument:
    if isinstance(value, NestedTensor):
        return value._core
    if isinstance(value, _core.Nested):
        return value
    if type(value := _torch.as_ndarray(value)) is np.ndarray:
        return to_tensor(value)
    # NumPy's float64 is a float too, but is not weak.
    if not isinstance(value, np.generic):
        for number in (bool, int, float):
            if isinstance(value, number):
                return number(value)
    if (made := foreign_nested(value)) is not None:
        return made
    if isinstance(value, list | tuple) and not all(np.isscalar(item) for item in value):
        raise TypeError(
            "a list of arrays could mean two things: "
            "tw.nested(it) maps over its items, and np.asarray(it) is shared by all members"
        )
    return to_tensor(value)


def to_value(value: object) -> _core.Nested | _core.Tensor:
    made = to_argument(value)
    return made if isinstance(made, _core.Nested | _core.Tensor) else to_tensor(made)


def to_result(value: _core.Nested | _core.Tensor) -> Any:
    return NestedTensor(value) if isinstance(value, _core.Nested) else to_array(value)
