"""What a trace records: a graph whose nodes are pieces of program text.

A trace knows no dtypes and no shapes. The compiler checks those, at the first call.
"""

from __future__ import annotations

import contextlib
import contextvars
import enum
import itertools
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

DTYPES = frozenset(
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 bfloat16 float32 float64".split()
)


class Precedence(enum.IntEnum):
    """Python's, from the loosest to the tightest."""

    CONDITIONAL = 0
    COMPARISON = 1
    OR = 2
    XOR = 3
    AND = 4
    SHIFT = 5
    SUM = 6
    PRODUCT = 7
    UNARY = POWER = 8  # Their operands need the same brackets.
    NUMBER = 9  # `2.ndim` does not parse.
    ATOM = 10


@dataclass(eq=False)
class Block:
    """The whole function, or one branch of a `cond`."""

    closed: bool = False


@dataclass(frozen=True)
class Place:
    """Where a node was made. Only nodes of one place may share a statement."""

    line: str  # As in "model.py:12".
    block: Block
    keeps: int  # The calls of `keep` before it.


_serials = itertools.count()


@dataclass(eq=False)
class Node:
    # Each `{}` stands for an operand, and `{:SUM}` for one that needs at least that precedence.
    template: str
    operands: tuple[Node, ...] = ()
    precedence: Precedence = Precedence.ATOM
    # None for a literal, a slice or the like, which is part of its user and is never bound.
    place: Place | None = None
    name: str | None = None  # The variable that held it.
    items: tuple[Node, ...] = ()  # What it was unpacked into.
    closes: Block | None = None  # The branch whose value it is.
    serial: int = field(default_factory=_serials.__next__)


def user_frame() -> FrameType:
    """The innermost frame that is neither ours nor NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (
        "tensorwise",
        "numpy",
    ):
        frame = frame.f_back
    return frame


def variable_holding(value: object, scope: dict[str, Any]) -> str | None:
    names = (name for name, held in scope.items() if held is value)
    return next((name for name in names if name.isidentifier() and name.isascii()), None)


class Trace:
    """The record of one run of a function."""

    def __init__(self) -> None:
        self.top = self.block = Block()
        self.parameters: list[Node] = []
        self.keeps: list[Node] = []
        self.constants: dict[Node, Any] = {}
        self._constant_nodes: dict[object, Node] = {}

    @contextlib.contextmanager
    def entered(self, block: Block) -> Iterator[None]:
        """Records into `block`, whose values cannot be used afterwards."""
        outer, self.block = self.block, block
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)
            self.block = outer
            block.closed = True

    def place(self) -> Place:
        frame = user_frame()
        file = os.path.basename(frame.f_code.co_filename)
        file = "".join(c if c.isprintable() else "?" for c in file)
        return Place(f"{file}:{frame.f_lineno}", self.block, len(self.keeps))

    def constant(self, array: Any, original: object) -> Node:
        """A shared argument that is to be bound to `array`, which the user knows as `original`."""
        key: object = id(array)
        if isinstance(array, np.ndarray):
            # The function may yet change the array, and use it again.
            contents = array.tobytes()
            key = (array.dtype, array.shape, contents)
            array = np.frombuffer(contents, array.dtype).reshape(array.shape)
        if key not in self._constant_nodes:
            frame = user_frame()
            name = variable_holding(original, {**frame.f_globals, **frame.f_locals})
            node = self._constant_nodes[key] = Node("", name=name or "constant")
            self.constants[node] = array
        return self._constant_nodes[key]


active: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


def current_trace() -> Trace:
    trace = active.get()
    if trace is None:
        raise TypeError(
            "a traced value can be used only while its function is being traced, and on that "
            "thread; return it from the function instead"
        )
    return trace


def record(template: str, *operands: Node, precedence: Precedence = Precedence.ATOM) -> Node:
    return Node(template, operands, precedence, current_trace().place())


def literal(number: bool | int | float) -> Node:
    """A Python number, which is weak."""
    text = repr(number)
    if isinstance(number, float) and not math.isfinite(number):
        # A parameter may be named `inf` or `nan`.
        text = ("-np." if math.copysign(1, number) < 0 else "np.") + repr(abs(number))
    return Node(text, precedence=Precedence.UNARY if text[0] == "-" else Precedence.NUMBER)


def typed_literal(scalar: np.generic) -> Node:
    """A NumPy scalar, which keeps its dtype."""
    name = dtype_name(scalar.dtype)
    number: Any = scalar.item()
    if scalar.dtype.kind == "f" and scalar.dtype.type(short := float(str(scalar))) == scalar:
        number = short
    return Node(name + "({})", (literal(number),))


def dtype_name(dtype: Any) -> str:
    """The language's name for any of NumPy's spellings, or for `tw.float32` and its kind."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", None)
    if name not in DTYPES:
        name = np.dtype(dtype).name
    if name not in DTYPES:
        raise TypeError(f"the dtype {np.dtype(dtype)} is not supported; use bool, int or float")
    return str(name)
