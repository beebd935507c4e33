"""Loading and saving .safetensors, .npz, .npy, .json and .jsonl."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from . import _checks, _core
from ._checks import FilePath
from ._convert import as_columns, to_result, to_value
from ._tensor import dtype_name


def save(path: FilePath, value: object) -> None:
    """Writes a nested tensor, an array, or a dict or a table of them, as the extension says.

    Only .safetensors keeps everything. The file is replaced whole or not at all.
    """
    columns = as_columns(value)
    if columns is None:
        return _core.save(os.fsencode(path), to_value(value))
    named = {
        name: _checks.converted(name, lambda key: to_value(columns[key]), name)
        for name in _checks.names(columns)
    }
    _core.save_named(os.fsencode(path), named)


def load(
    path: FilePath,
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
    options = (
        None if dtype is None else dtype_name(dtype),
        _checks.ragged_axes(ragged),
        None if groups is None else _checks.integer("groups", groups),
        None if nested is None else bool(nested),
    )
    if names is None and not file.names:
        return to_result(file.load(None, *options))
    wanted = file.names if names is None else list(_checks.names(names))
    loaded = {name: to_result(value) for name, value in file.load(wanted, *options).items()}
    return loaded[names] if isinstance(names, str) else loaded


def list_names(path: FilePath) -> list[str]:
    """The names of a file's values, without loading them. Empty if it has one, with no name."""
    return _core.DataFile.open(os.fsencode(path)).names
