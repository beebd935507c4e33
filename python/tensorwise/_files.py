"""Loading and saving .safetensors, .npz, .npy, .json and .jsonl."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from numpy.typing import DTypeLike

from . import _core
from ._constructors import _dtype_name
from ._convert import as_columns, blaming, to_result, to_value

_Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def save(path: _Path, value: object) -> None:
    """Writes a nested tensor, an array, or a dict or a table of them, as the extension says.

    Only .safetensors keeps everything. The file is replaced whole or not at all.
    """
    columns = as_columns(value)
    if columns is None:
        return _core.save(os.fsencode(path), to_value(value))
    named = {}
    for name in columns:
        if not isinstance(name, str):
            raise TypeError(f"a name is a str, not {type(name).__name__}")
        try:
            name.encode()
            named[name] = to_value(columns[name])
        except (TypeError, ValueError, OverflowError) as error:
            raise blaming(name, error) from None
    _core.save_named(os.fsencode(path), named)


def load(
    path: _Path,
    names: str | Iterable[str] | None = None,
    *,
    dtype: DTypeLike | None = None,
    ragged: int | Sequence[int] | None = None,
    groups: int | None = None,
    nested: bool | None = None,
) -> Any:
    """What was saved: one value, or a dict if the file names its values. JSON holds members.

    One name gives that value, and several a dict; nothing else is then read. `dtype` converts
    values that fit. `nested=True` makes an array's rows members, and `nested=False` stacks members
    into an array. `ragged` names the ragged axes, and `groups` counts the levels of groups.

    Values from .safetensors are read-only views of the mapped file.
    """
    file = _core.DataFile.open(os.fsencode(path))
    axes = [ragged] if isinstance(ragged, int) else None if ragged is None else list(ragged)
    options = None if dtype is None else _dtype_name(dtype), axes, groups, nested
    if isinstance(names, str):
        return to_result(file.load([names], *options)[names])
    if names is None and not file.names:
        return to_result(file.load(None, *options))
    loaded = file.load(file.names if names is None else list(names), *options)
    return {name: to_result(value) for name, value in loaded.items()}


def list_names(path: _Path) -> list[str]:
    """The names of a file's values, without loading them. Empty if it has one, with no name."""
    return _core.DataFile.open(os.fsencode(path)).names
