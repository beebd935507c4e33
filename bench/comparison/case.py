"""What a peer is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

LAYER_NORM_EPSILON = 1e-5


class Skip(Exception):
    """Why a peer cannot run a case."""


@dataclass
class Form:
    """One way for a peer to compute a case, with its data already in the peer's own layout."""

    call: Callable[[], Any]
    # Gives a result's values, packed as ours are. Not timed.
    values: Callable[[Any], Any] = np.asarray


def tolerances(lengths: Array) -> Array:
    """The relative error that bench/agreement.cc allows members of these lengths."""
    return (np.finfo(np.float32).eps * (1000 + lengths / 8)).astype(np.float32)


def first_difference(actual: Array, expected: Array, allowed: Array | float) -> str | None:
    agree = np.abs(actual - expected) <= allowed
    agree |= np.isnan(actual) & np.isnan(expected)
    if agree.all():
        return None
    first = agree.argmin()
    return f"value {first} is {actual[first]}, but ours is {expected[first]}"


@dataclass
class Case:
    """A core case's data. Peers may prepare what depends on the offsets alone, untimed."""

    program: str
    # In rows.
    offsets: Array
    # [rows] or [rows, width]. Programs of one argument get `x` twice.
    x: Array
    y: Array
    # Our result, flat.
    expected: Array
    # Where peers run. The arrays above are always on the CPU.
    device: str

    @classmethod
    def of(cls, name: str, arrays: dict[str, Array], device: str) -> "Case":
        """From the arrays that bench/serve.h describes."""
        offsets, x = arrays["offsets"], arrays["x"]
        x = x if x.size == offsets[-1] else x.reshape(offsets[-1], -1)
        program = name.partition("/")[0]
        return cls(program, offsets, x, arrays.get("y", x), arrays["expected"], device)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def member_ids(self) -> Array:
        """The member that each row belongs to."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @property
    def keeps_shape(self) -> bool:
        return self.program in ("softmax", "standardize", "layer_norm")

    def disagreement(self, values: ArrayLike) -> str | None:
        """How `values` differ from ours, by the measure of bench/agreement.cc."""
        actual = np.asarray(values).reshape(-1)
        if actual.size != self.expected.size:
            return f"it gives {actual.size} values, not {self.expected.size}"
        if self.expected.dtype.kind == "i":
            return first_difference(actual, self.expected, 0)
        rows = self.lengths if self.keeps_shape else 1
        allowed = np.abs(self.expected) + (self.program not in ("mse", "softmax"))
        allowed *= np.repeat(tolerances(self.lengths), rows * self.x[0].size)
        return first_difference(actual, self.expected, allowed)


class Checkable(Protocol):
    """A case of any suite."""

    device: str

    def disagreement(self, values: Any, /) -> str | None: ...


AnyCase = TypeVar("AnyCase", bound=Checkable)

# Gives a peer's forms for a case, of which the fastest is measured, or raises Skip.
Peer = Callable[[AnyCase], list[Form]]
