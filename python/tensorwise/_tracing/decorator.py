"""`@tw.tensorwise`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import _core
from .._convert import to_result
from .._function import Function, compile
from .._nested import NestedTensor
from .calls import add_keep, results
from .record import Block, Node, Place, Trace, active, current_trace
from .shadows import shadowed
from .text import Writer
from .values import Array, holds_symbol, operand

_NEVER_TABLES = frozenset([NestedTensor, np.ndarray, bool, int, float])


def tensorwise(function: Callable[..., Any], /) -> Function:
    """Makes a `Function` of a Python function that is written for one member.

    It may use operators, NumPy's functions and those of `tw`. It runs once, now, on stand-ins for
    its arguments, so whatever else it reads is fixed at its present value.
    """
    if isinstance(function, Function):
        return function
    if not callable(function):
        raise TypeError(
            f"expected a function, not {type(function).__name__}; for text, use tw.compile"
        )
    parameters = _parameters(function)
    defaults = {p.name: _default(p) for p in parameters if p.default is not p.empty}

    trace = Trace()
    trace.parameters = [Node(parameter.name) for parameter in parameters]
    with trace.entered(trace.top):
        stand_ins = {node.template: Array(node) for node in trace.parameters}
        args = [stand_ins.pop(p.name) for p in parameters if p.kind != p.KEYWORD_ONLY]
        returned = shadowed(function)(*args, **stand_ins)
        result = results(returned, "a traced function")
    writer = Writer(trace, result)

    traced = TracedFunction(compile(writer.source).bind(**writer.constants)._core, defaults)
    traced._graph = _Graph(
        writer.nodes,
        writer.arguments,
        trace.top,
        trace.keeps,
        result,
        isinstance(returned, (tuple, list)),
    )
    named = function.func if isinstance(function, functools.partial) else function
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(named, attribute):
            setattr(traced, attribute, getattr(named, attribute))
    traced.__wrapped__ = function
    return traced


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in fixed]
    for parameter in parameters:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(
                f"a traced function must name each parameter, and cannot have {parameter}"
            )
        if not parameter.name.isascii() or parameter.name in ("np", "numpy"):
            raise ValueError(
                f"rename the parameter '{parameter.name}': names are ASCII, and not np"
            )
    return parameters


def _default(parameter: inspect.Parameter) -> object:
    """A copy of the parameter's default, as `bind` would keep it."""
    try:
        return _bound(compile("default").bind(default=parameter.default))["default"]
    except (TypeError, ValueError):
        raise TypeError(
            f"a default must be a number or an array, so `{parameter}` cannot be a parameter; fix "
            f"it first, as in tw.tensorwise(functools.partial(f, {parameter.name}=...))"
        ) from None


def _bound(function: Function) -> dict[str, object]:
    bound = function._core.bound
    return {k: to_result(v) if isinstance(v, _core.Tensor) else v for k, v in bound.items()}


@dataclasses.dataclass
class _Graph:
    """What is kept of a trace, to be copied into others."""

    nodes: list[Node]  # Operands come before their users.
    arguments: dict[str, Node]
    top: Block
    keeps: list[Node]
    result: Node
    gives_tuple: bool

    def inline(self, arguments: Mapping[str, object]) -> Any:
        trace = current_trace()
        copies = {node: operand(arguments[name]) for name, node in self.arguments.items()}
        blocks = {self.top: trace.block}
        for node in self.nodes:
            if node in copies:
                continue
            place = node.place
            if place:
                block = blocks.setdefault(place.block, Block(closed=True))
                place = Place(place.line, block, len(trace.keeps))
            operands = tuple(copies[each] for each in node.operands)
            closes = node.closes and blocks[node.closes]
            copies[node] = Node(
                node.template, operands, node.precedence, place, node.name, (), closes
            )
            if node in self.keeps:
                add_keep(copies[node])
        for node in self.nodes:
            # An item that nothing reads still takes a name.
            copies[node].items += tuple(copies.get(item) or Node("") for item in node.items)
        (value,) = copies[self.result].operands
        return tuple(map(Array, value.operands)) if self.gives_tuple else Array(value)


class TracedFunction(Function):
    """Adds to a `Function` what text cannot say: defaults, and being called in another trace."""

    __wrapped__: Callable[..., Any]

    def __init__(self, core: _core.Function, defaults: dict[str, object]) -> None:
        super().__init__(core)
        self._defaults = defaults
        self._graph: _Graph | None = None
        self._order = self.parameters
        self._names = frozenset([*self._order, *core.bound])

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if active.get() is not None and holds_symbol([*args, *kwargs.values()]):
            return self._inline(args, kwargs)
        if not self._names.issuperset(kwargs):
            self._check_names(kwargs)
        if self._defaults:
            if _NEVER_TABLES.issuperset(map(type, args)):
                left = self._order[len(args) :]
                kwargs = {k: v for k, v in self._defaults.items() if k in left} | kwargs
            else:
                args, kwargs = self._convert(args, kwargs)
        return Function.__call__(self, *args, **kwargs)

    def bind(self, /, **kwargs: object) -> Function:
        defaults = {name: value for name, value in self._defaults.items() if name not in kwargs}
        bound = TracedFunction(Function(self._core).bind(**kwargs)._core, defaults)
        bound._graph = self._graph
        return bound

    def __reduce__(self) -> tuple[Any, ...]:
        state = {
            key: v
            for key, v in vars(self).items()
            if key not in ("_core", "_graph", "_names", "_order", "__wrapped__")
        }
        return _restore_traced, (Function(self._core),), state

    def _with_core(self, core: _core.Function) -> Function:
        return TracedFunction(core, self._defaults)

    def _check_names(self, kwargs: Mapping[str, object]) -> None:
        # Ignored, as text ignores it, a misspelt name would leave a default in its place.
        if unknown := kwargs.keys() - self._names:
            raise TypeError(
                f"there is no parameter '{min(unknown)}', only {', '.join(self.parameters)}"
            )

    def _convert(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Any:
        self._check_names(kwargs)
        # As the last table, the defaults bind whatever nothing else does.
        return super()._convert((*args, self._defaults) if self._defaults else args, kwargs)

    def _inline(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        if self._graph is None:
            what = "is a gradient" if self._core.derivatives else "has been pickled"
            raise TypeError(f"a function that {what} cannot be called on traced values")
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in self.parameters])
        given = self._defaults | signature.bind_partial(*args, **kwargs).arguments
        return self._graph.inline(signature.bind(**given).arguments | _bound(self))


def _restore_traced(function: Function) -> Function:
    return TracedFunction(function._core, {})
