"""Calls of the language's functions: recorded during a trace, and run at any other time."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .._function import compile
from .record import Block, Node, Precedence, active, current_trace, dtype_name, record
from .values import Array, DType, holds_symbol, listed, operand, setting, strong, unpack

# Parameters that describe a layout. They are written into the program, and a list is not an array.
_SETTINGS = frozenset(
    "axis axis1 axis2 axes keepdims shape pad_width bins stride padding n k".split()
)
# Those of the same names that are values, so that a new one compiles nothing.
_VALUES = frozenset([("topk", "k"), ("combinations", "n")])
# NumPy's results of these may be views.
_VIEWS = frozenset("transpose swapaxes reshape window".split())


def _is_setting(name: str, parameter: str) -> bool:
    return parameter in _SETTINGS and (name, parameter) not in _VALUES


def call(name: str, /, *arguments: Any, **options: Any) -> Array:
    """Records a call. Only what is passed by name can be a setting, or None."""
    return _record(name, [operand(argument) for argument in arguments], options, arguments[:1])


def _record(name: str, nodes: list[Node], options: dict[str, Any], first: tuple[Any, ...]) -> Array:
    slots = ["{}"] * len(nodes) + [f"{key}={{}}" for key in options]
    nodes = nodes + [_argument(name, key, value) for key, value in options.items()]
    return Array(record(f"{name}({', '.join(slots)})", *nodes), *(first if name in _VIEWS else ()))


def _argument(name: str, parameter: str, value: Any) -> Node:
    if parameter == "arrays" and isinstance(value, (list, tuple, np.ndarray)):
        return listed([strong(item) for item in value], "[]")
    if parameter == "dtype":
        return value._use() if isinstance(value, DType) else Node(dtype_name(value))
    is_list = parameter == "q" and isinstance(value, (list, tuple))
    if value is None or is_list or _is_setting(name, parameter):
        return setting(value)
    return operand(value)


def cast(value: Any, dtype: Any) -> Array:
    if isinstance(dtype, DType):
        return call("astype", value, dtype)
    return call(dtype_name(dtype), value)


def _einsum_text(subscripts: Any, operands: list[str]) -> str:
    if not isinstance(subscripts, str):
        raise TypeError("einsum needs a string first, as in 'ij,jk->ik'")
    if stray := re.search(r"[^A-Za-z,.> -]", subscripts):
        raise ValueError(f"einsum names axes with letters, and not {stray[0]!r}: {subscripts!r}")
    return f"einsum({', '.join([repr(subscripts), *operands])})"


def einsum(subscripts: Any, /, *operands: Any, optimize: Any = None) -> Array:
    node = record(_einsum_text(subscripts, ["{}"] * len(operands)), *map(operand, operands))
    # Of one operand, NumPy's result may be a view.
    return Array(node, *(operands if len(operands) == 1 else ()))


def _run_einsum(subscripts: Any, /, *operands: Any) -> Any:
    passed = {f"operand_{k}": value for k, value in enumerate(operands)}
    return compile(_einsum_text(subscripts, list(passed)))(**passed)


def apply(name: str, arguments: dict[str, Any], by_position: int) -> Any:
    """Calls a function of the language. The first `by_position` arguments need no names."""
    is_traced = active.get() is not None or holds_symbol(list(arguments.values()))
    if name == "einsum":
        run = einsum if is_traced else _run_einsum
        return run(arguments["subscripts"], *arguments.get("operands", ()))
    if not is_traced:
        return _run(name, arguments)
    pairs = list(arguments.items())
    nodes = [_argument(name, *pair) for pair in pairs[:by_position]]
    result = _record(name, nodes, dict(pairs[by_position:]), tuple(arguments.values())[:1])
    if name == "combinations":
        if holds_symbol(arguments["k"]):
            raise TypeError("the k of combinations must be a Python integer")
        count = operator.index(arguments["k"])
        if not 1 <= count <= 8:
            raise ValueError(f"k must be from 1 to 8, not {count}")
        return unpack(result._node, count)
    if name == "keep":
        add_keep(result._node)
        return None
    return result


def add_keep(node: Node) -> None:
    trace = current_trace()
    if trace.block is not trace.top:
        raise TypeError("tw.keep cannot be in a branch of tw.cond; join the two conditions")
    trace.keeps.append(node)


def cond(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`if_true() if condition else if_false()`, where `condition` is a scalar for each member.

    The side not taken raises no error, such as one of an index. The two give arrays of one rank,
    or tuples of them.
    """
    if not (callable(if_true) and callable(if_false)):
        raise TypeError("the branches must be functions, as in tw.cond(c, lambda: x[0], lambda: 0)")
    if not holds_symbol(condition):
        if np.ndim(condition) != 0:
            raise TypeError("the condition must be a scalar; on elements, use tw.where")
        return if_true() if condition else if_false()
    trace = current_trace()
    test = operand(condition)
    values, sides = [], []
    for branch in (if_true, if_false):
        with trace.entered(block := Block()):
            values.append(branch())
            sides.append(results(values[-1], "a branch of tw.cond"))
            sides[-1].closes = block
    counts = {len(value) if isinstance(value, (tuple, list)) else None for value in values}
    if len(counts) > 1:
        raise TypeError("the branches of tw.cond must return the same number of values")
    node = record(
        "{:COMPARISON} if {:COMPARISON} else {}",
        sides[0],
        test,
        sides[1],
        precedence=Precedence.CONDITIONAL,
    )
    count = counts.pop()
    return Array(node, *values) if count is None else unpack(node, count, *values)


def results(value: Any, what: str) -> Node:
    """What a function or a branch has returned."""
    several = isinstance(value, (tuple, list))
    items = value if several else [value]
    for item in items or [value]:
        if item is None or isinstance(item, (tuple, list, dict)):
            raise TypeError(f"{what} must return an array, a number or a flat tuple of them")
    nodes = [operand(item) for item in items]
    inner = listed(nodes, "()") if several else nodes[0]
    result = record("{}", inner, precedence=inner.precedence)
    # It continues the line that made its last value, if nothing has come between.
    last = max(nodes, key=lambda node: node.serial).place
    if (
        last
        and result.place
        and (last.block, last.keeps) == (result.place.block, result.place.keeps)
    ):
        result.place = last
    return result


def _run(name: str, arguments: dict[str, Any]) -> Any:
    """Runs one function. Numbers are arguments where they can be, so new ones never compile."""
    if name == "keep":
        raise TypeError("tw.keep works only in a function decorated with @tw.tensorwise")
    passed: dict[str, Any] = {}

    def spell(parameter: str, value: Any, known: bool) -> str:
        if value is None:
            return "None"
        if known and isinstance(value, (int, range, np.integer, np.bool_, np.ndarray)):
            value = np.asarray(value).tolist()
            if isinstance(value, int):
                return repr(value)
        if isinstance(value, (list, tuple)) and (known or parameter in ("arrays", "q")):
            items = [spell(f"{parameter}_{k}", item, known) for k, item in enumerate(value)]
            return f"[{', '.join(items)}]"
        is_joined_number = parameter.startswith("arrays_") and isinstance(value, (int, float))
        passed[parameter] = np.asarray(value) if is_joined_number else value
        return parameter

    texts = [
        f"{key}={dtype_name(value)}"
        if key == "dtype"
        else f"{key}={spell(key, value, _is_setting(name, key))}"
        for key, value in arguments.items()
    ]
    return compile(f"{name}({', '.join(texts)})")(**passed)
