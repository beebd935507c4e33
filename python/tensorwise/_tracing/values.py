"""The values that a traced function computes with, and how others become operands."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .._nested import NestedTensor
from .._tensor import Tensor
from .record import (
    Node,
    Precedence,
    current_trace,
    dtype_name,
    literal,
    record,
    typed_literal,
    user_frame,
    variable_holding,
)

# Each has a ufunc of the same meaning: (symbol, precedence, method, ufunc).
OPERATORS = [
    ("+", Precedence.SUM, "add", "add"),
    ("-", Precedence.SUM, "sub", "subtract"),
    ("*", Precedence.PRODUCT, "mul", "multiply"),
    ("/", Precedence.PRODUCT, "truediv", "divide"),
    ("//", Precedence.PRODUCT, "floordiv", "floor_divide"),
    ("%", Precedence.PRODUCT, "mod", "remainder"),
    ("@", Precedence.PRODUCT, "matmul", "matmul"),
    ("**", Precedence.POWER, "pow", "power"),
    ("&", Precedence.AND, "and", "bitwise_and"),
    ("|", Precedence.OR, "or", "bitwise_or"),
    ("^", Precedence.XOR, "xor", "bitwise_xor"),
    ("<<", Precedence.SHIFT, "lshift", "left_shift"),
    (">>", Precedence.SHIFT, "rshift", "right_shift"),
    ("<", Precedence.COMPARISON, "lt", "less"),
    ("<=", Precedence.COMPARISON, "le", "less_equal"),
    (">", Precedence.COMPARISON, "gt", "greater"),
    (">=", Precedence.COMPARISON, "ge", "greater_equal"),
    ("==", Precedence.COMPARISON, "eq", "equal"),
    ("!=", Precedence.COMPARISON, "ne", "not_equal"),
]
_PRECEDENCES = {symbol: precedence for symbol, precedence, _, _ in OPERATORS}


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise TypeError(message)

    return refuse


@dataclass(eq=False)
class Memory:
    """What NumPy would keep an array's elements in."""

    changed_at: str | None = None


class Symbol:
    """Stands for something that is not known while tracing."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._trace = current_trace()

    def _use(self) -> Node:
        node = self._node
        if current_trace() is not self._trace:
            raise TypeError("this value was traced in another function; pass it as an argument")
        if node.place and node.place.block.closed:
            raise TypeError(
                f"the value from {node.place.line} cannot be used outside its branch of tw.cond; "
                "return it from the branch"
            )
        return node

    def __repr__(self) -> str:
        return f"<traced {type(self).__name__.lower()}>"

    __bool__ = _refusal(
        "a traced value is neither true nor false, so Python cannot branch on it. For `if` and "
        "`while`, use tw.cond(c, lambda: a, lambda: b), np.where(c, a, b) or tw.keep(c); for "
        "`and`, `or`, `not` and `a < x < b`, use &, | and ~; for Python's max and min, use "
        "np.maximum and np.minimum"
    )
    __len__ = _refusal(
        "len() of a traced value works only in the decorated function itself; write x.shape[0], "
        "or x.ndim for len(x.shape)"
    )
    __array__ = _refusal(
        "a traced value cannot become a NumPy array. Leave out np.asarray; for np.array([a, b]), "
        "np.arange(n) and np.float32(x), write np.stack([a, b]), tw.arange(n) and "
        "x.astype(np.float32). To index an array by a traced value, make the array a parameter"
    )


class DType(Symbol):
    __eq__ = __ne__ = _refusal(
        "a dtype is not known while tracing, so it cannot be compared; cast instead, as in "
        "x.astype(np.float32) or y.astype(x.dtype)"
    )


class Shape(Symbol):
    def __init__(self, node: Node, owner: Array | None = None) -> None:
        super().__init__(node)
        self.owner = owner  # The array whose whole shape this is.

    def __getitem__(self, index: Any) -> Any:
        node = record("{:ATOM}[{}]", self._use(), _index_item(index))
        return Shape(node) if isinstance(index, slice) else Array(node)

    def __iter__(self) -> Iterator[Array]:
        # Only the instruction that unpacks a shape says how many extents it has.
        frame = sys._getframe(1)
        code, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        if code != dis.opmap["UNPACK_SEQUENCE"]:
            raise TypeError(
                "the number of axes is not known while tracing; write `n, d = x.shape`, x.shape[0] "
                "or x.size"
            )
        return iter(unpack(record("{}", self._use()), count))

    __eq__ = __ne__ = __add__ = __radd__ = _refusal(
        "a shape is not known while tracing, so it cannot be compared or joined; use its extents, "
        "as in x.shape[0]"
    )


class Array(Symbol):
    """An array or a scalar. `dispatch` adds NumPy's protocols and methods."""

    def __init__(self, node: Node, *viewed: object) -> None:
        """In NumPy, this might be a view of `viewed`."""
        super().__init__(node)
        shared = [array._memories for array in viewed if isinstance(array, Array)]
        self._memories: frozenset[Memory] = frozenset().union(*shared) or frozenset([Memory()])

    def _use(self) -> Node:
        for memory in self._memories:
            if memory.changed_at:
                raise TypeError(
                    f"the in-place operator at {memory.changed_at} might change this value too, "
                    "through another name or a view; write `a = a + b` there instead of `a += b`"
                )
        node = super()._use()
        if node.place and not node.name:
            node.name = variable_holding(self, user_frame().f_locals)
        return node

    @classmethod
    def __torch_function__(cls, function: Any, *arguments: object, **options: object) -> NoReturn:
        raise TypeError(
            f"torch.{function.__name__} cannot be traced; use NumPy's function, or that of tw"
        )

    def _attribute(self, name: str) -> Node:
        return record("{:ATOM}." + name, self._use())

    @property
    def T(self) -> Array:
        return Array(self._attribute("T"), self)

    @property
    def shape(self) -> Shape:
        return Shape(self._attribute("shape"), self)

    @property
    def size(self) -> Array:
        return Array(self._attribute("size"))

    @property
    def ndim(self) -> Array:
        return Array(self._attribute("ndim"))

    @property
    def dtype(self) -> DType:
        return DType(self._attribute("dtype"))

    def __getitem__(self, index: Any) -> Array:
        if not isinstance(index, tuple):
            key = _index_item(index)
        else:
            key = listed([_index_item(item) for item in index], "" if index else "()")
        return Array(record("{:ATOM}[{}]", self._use(), key), self)

    def __neg__(self) -> Array:
        return prefix("-", self)

    def __pos__(self) -> Array:
        return prefix("+", self)

    def __invert__(self) -> Array:
        return prefix("~", self)

    def __abs__(self) -> Array:
        return Array(record("abs({})", self._use()))

    def __divmod__(self, other: object) -> tuple[Array, Array]:
        return infix("//", self, other), infix("%", self, other)

    def __rdivmod__(self, other: object) -> tuple[Array, Array]:
        return infix("//", other, self), infix("%", other, self)

    def __copy__(self, memo: object = None) -> Array:
        return Array(self._use())

    __deepcopy__ = __copy__
    __hash__ = None  # type: ignore[assignment]
    __iter__ = __reversed__ = __contains__ = _refusal(
        "Python cannot loop over a traced value or unpack it. Use whole arrays: np.sum(x) and "
        "np.max(x) for Python's sum and max, np.any(x == v) for `in`, x[0] and x[:, 0] for parts, "
        "or np.cumsum and tw.linear_scan for a running value"
    )
    __setitem__ = __delitem__ = _refusal(
        "the elements of a traced value cannot be assigned to; make a new value, as in "
        "np.where(mask, new, x) or np.concatenate([new, x[1:]])"
    )
    __index__ = _refusal(
        "a traced value cannot become a Python integer. For range(n), use tw.arange(n) and whole "
        "arrays; to index or slice an array by a traced value, make the array a parameter"
    )
    __int__ = __float__ = __complex__ = __round__ = __trunc__ = _refusal(
        "a traced value cannot become a Python number. For int() and float(), write "
        "x.astype(np.int64) and x.astype(np.float64); for round() and the math module, NumPy's "
        "functions"
    )


def _add_operator(symbol: str, method: str) -> None:
    def in_place(self: Array, other: object) -> Array:
        new = infix(symbol, self, other)
        result = Array(record("$in_place({}, {})", self._use(), new._use()))
        for memory in self._memories:
            memory.changed_at = current_trace().place().line
        return result

    setattr(Array, f"__{method}__", lambda self, other: infix(symbol, self, other))
    if _PRECEDENCES[symbol] != Precedence.COMPARISON:
        setattr(Array, f"__r{method}__", lambda self, other: infix(symbol, other, self))
        setattr(Array, f"__i{method}__", in_place)


for _row in OPERATORS:
    _add_operator(_row[0], _row[2])


def infix(symbol: str, left: object, right: object) -> Array:
    own = _PRECEDENCES[symbol]
    tighter = Precedence(own + 1)
    before = tighter if own in (Precedence.POWER, Precedence.COMPARISON) else own
    after = own if own == Precedence.POWER else tighter
    template = f"{{:{before.name}}} {symbol} {{:{after.name}}}"
    return Array(record(template, operand(left), operand(right), precedence=own))


def prefix(symbol: str, value: object) -> Array:
    return Array(record(symbol + "{:UNARY}", operand(value), precedence=Precedence.UNARY))


def unpack(node: Node, count: int, *viewed: tuple[object, ...]) -> tuple[Array, ...]:
    """The items of a tuple, each of which might be a view of the same item of `viewed`."""
    node.items = tuple(record(f"{{:ATOM}}[{k}]", node) for k in range(count))
    return tuple(Array(item, *(side[k] for side in viewed)) for k, item in enumerate(node.items))


def listed(items: list[Node], brackets: str) -> Node:
    text = ", ".join("{}" for _ in items) + ("," if len(items) == 1 and brackets != "[]" else "")
    return Node(brackets[:1] + text + brackets[1:], tuple(items))


def holds_symbol(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(holds_symbol, value))
    return isinstance(value, Symbol)


def operand(value: Any) -> Node:
    """`value` as NumPy takes an operand: a Python number is weak, and a list is an array."""
    if isinstance(value, Symbol):
        return value._use()
    if type(value) in (bool, int, float):
        return literal(value)
    if holds_symbol(value):
        return record("stack({})", listed([strong(item) for item in value], "[]"))
    if isinstance(value, NestedTensor):
        raise TypeError("a nested tensor cannot be a constant of a function; make it a parameter")
    if isinstance(value, (np.ma.MaskedArray, np.matrix)):
        raise TypeError(f"a {type(value).__name__} is not supported; use a plain array")
    if isinstance(value, Tensor) or (
        hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    ):
        return current_trace().constant(value, value)
    array: Any = np.asarray(value)
    if array.dtype.kind in "OSU":
        raise TypeError(f"expected an array or a number, not {type(value).__name__}")
    dtype_name(array.dtype)
    return current_trace().constant(array, value) if array.ndim else typed_literal(array[()])


def strong(value: Any) -> Node:
    """`value` as np.asarray gives it, where a number has a dtype of its own."""
    if isinstance(value, Array):
        return record("$asarray({})", value._use())
    return operand(np.asarray(value) if type(value) in (bool, int, float) else value)


def setting(value: Any) -> Node:
    """`value` as an axis, a shape or the like, where a list stays a list."""
    if value is None:
        return Node("None")
    if isinstance(value, (np.ndarray, np.integer, np.bool_, range)):
        value = np.asarray(value).tolist()
    if isinstance(value, (list, tuple)):
        return listed([setting(item) for item in value], "[]" if isinstance(value, list) else "()")
    return operand(value)


def _index_item(item: Any) -> Node:
    if item is None or item is Ellipsis:
        return Node("None" if item is None else "...")
    if isinstance(item, slice):
        bounds = [item.start, item.stop, item.step][: 2 if item.step is None else 3]
        template = ":".join("" if bound is None else "{}" for bound in bounds)
        return Node(template, tuple(setting(bound) for bound in bounds if bound is not None))
    return operand(item)
