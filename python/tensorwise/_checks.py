"""Checks of what users pass, so that an error names it and says nothing of `_core`."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_T = TypeVar("_T")


def converted(culprit: str, convert: Callable[..., _T], *values: object) -> _T:
    """`convert(*values)`, with `culprit` before the message of any refusal."""
    try:
        return convert(*values)
    except (TypeError, ValueError, OverflowError) as error:
        raise blaming(culprit, error) from None


def blaming(culprit: str, error: Exception) -> Exception:
    """`error` again, as its plain built-in type, with `culprit` before its message."""
    kind = next(k for k in (TypeError, OverflowError, ValueError) if isinstance(error, k))
    return kind(f"{culprit}: {error}")


def integer(what: str, value: Any, *, bits: int = 32) -> int:
    """One that C++ can hold in that many. A bool is a mistake: `ragged=True` is not axis 1."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {type(value).__name__}")
    if abs(index := operator.index(value)) >> (bits - 1):
        raise ValueError(f"{what} is out of range: {index}")
    return index


def ragged_axes(ragged: object) -> list[int] | None:
    if ragged is None:
        return None
    axes = ragged if isinstance(ragged, Iterable) else [ragged]
    return [integer("a ragged axis", axis) for axis in axes]


def names(values: Any) -> tuple[str, ...]:
    """One name, or several."""
    is_one = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    made = (values,) if is_one else tuple(values)
    for name in made:
        if not isinstance(name, str):
            raise TypeError(f"a name is a str, not {type(name).__name__}")
        # A lone surrogate, as from a file name in another encoding, has no UTF-8.
        converted(ascii(name), name.encode)
    return made


def choice(option: str, choices: type[enum.Enum], name: object) -> Any:
    if not isinstance(name, str) or name not in choices.__members__:
        raise ValueError(f"{option} must be one of {', '.join(choices.__members__)}, not {name!r}")
    return choices[name]
