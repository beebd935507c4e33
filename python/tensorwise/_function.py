"""Compiling a program and calling it."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _checks, _core
from ._checks import choice, converted
from ._convert import CoreArgument, as_columns, opened, to_argument, to_result
from ._nested import NestedTensor
from ._tensor import Tensor, through_dlpack

_Options = tuple[_core.CpuTarget, bool, str | None, _core.Products]
# The arguments; the cotangents, for `vjp`; and whether the results come first.
_Derivative = tuple[tuple[str, ...], tuple[str, ...] | None, bool]

_derived: weakref.WeakKeyDictionary[_core.Function, dict[_Derivative, _core.Function]]
_derived = weakref.WeakKeyDictionary()


class Function:
    """A program, written for one member, that runs over all of them.

    It is immutable, and safe to call from many threads. Arguments go by name, or by position if
    the program ends in a lambda. A nested one is mapped over; an array or a number is shared by
    all members. A table or a mapping, given by position, binds the parameters that are left to
    its columns.
    """

    def __init__(self, core: _core.Function) -> None:
        if not isinstance(core, _core.Function):
            raise TypeError("make a Function with tw.compile or @tw.tensorwise")
        self._core = core

    @property
    def source(self) -> str:
        return self._core.source

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that a call must bind."""
        return tuple(self._core.parameters)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """A `NestedTensor` for a result that depends on the member, and an array for any other. A
        tuple if there are several."""
        made = self._core.run(args, kwargs)
        if type(made) is _core.Nested:
            return NestedTensor(made)
        if made is None:
            made = self._core.run(*self._convert(args, kwargs))
            assert made is not None
        return tuple(map(to_result, made)) if isinstance(made, tuple) else to_result(made)

    def run_into(self, results: object, /, *args: object, **kwargs: object) -> None:
        """Writes into `results`, which are as a call would give them and overlap no argument."""
        into = [_writable(each) for each in (results if type(results) is tuple else [results])]
        self._core.run_into(*self._convert(args, kwargs), into)

    def bind(self, /, **kwargs: object) -> Function:
        """This function with some shared arguments fixed at a copy of their present values."""
        return Function(self._core.bind(*self._convert((), kwargs)))

    def grad(self, *names: str) -> Function:
        """The gradient of the sum of all elements of all results over all members. It has a result
        for each argument that is named, of that argument's type and shape."""
        return self._with_core(derived(self._core, (_checks.names(names), None, False)))

    def value_and_grad(self, *names: str) -> Function:
        """This function's results and then those of `grad`, computed together."""
        return self._with_core(derived(self._core, (_checks.names(names), None, True)))

    def vjp(self, *names: str, cotangents: str | Iterable[str]) -> Function:
        """As `grad`, but each result is first multiplied by a new last parameter, whose name is in
        `cotangents`. A result whose name is "" is left out, and need not be a float."""
        given = _checks.names(cotangents)
        return self._with_core(derived(self._core, (_checks.names(names), given, False)))

    def explain(self, /, *args: object, **kwargs: object) -> _core.Explanation:
        """How a call with such arguments would run. Runs nothing."""
        return self._core.explain(*self._convert(args, kwargs))

    def profile(self, /, *args: object, **kwargs: object) -> _core.ProfileReport:
        """Calls twice, and times the stages of the second call."""
        return self._core.profile(*self._convert(args, kwargs))

    def __repr__(self) -> str:
        text = repr(self.source)
        for names, cotangents, with_value in self._core.derivatives:
            method = "vjp" if cotangents else "value_and_grad" if with_value else "grad"
            text += f".{method}({', '.join(names)})"
        return f"<tensorwise.Function({', '.join(self.parameters)}): {text}>"

    def __reduce__(self) -> tuple[Any, ...]:
        core = self._core
        bound = {k: Tensor(v) if isinstance(v, _core.Tensor) else v for k, v in core.bound.items()}
        state = {key: value for key, value in vars(self).items() if key != "_core"}
        return _restore_function, (core.source, core.options, bound, core.derivatives), state

    def _with_core(self, core: _core.Function) -> Function:
        return Function(core)

    def _convert(
        self, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> tuple[tuple[CoreArgument, ...], dict[str, CoreArgument]]:
        by_position: list[CoreArgument] = []
        by_name = {name: converted(name, to_argument, value) for name, value in kwargs.items()}
        tables = []
        for value in map(opened, args):
            if (table := as_columns(value)) is not None:
                tables.append(table)
            else:
                by_position.append(converted(f"argument {len(by_position)}", to_argument, value))
        if tables:
            self._bind_columns(tables, len(by_position), by_name)
        return tuple(by_position), by_name

    def _bind_columns(
        self, tables: list[Mapping[str, object]], taken: int, by_name: dict[str, CoreArgument]
    ) -> None:
        required = self._core.parameters[taken:]
        for name in required + self._core.optional_parameters:
            if name in by_name:
                continue
            table = next((table for table in tables if name in table), None)
            if table is not None:
                by_name[name] = converted(name, to_argument, table[name])
            elif name in required:
                # Arguments that the program does not use only inform the error's suggestion.
                by_name.update({key: 0 for t in tables for key in t if key not in required})
                return
        if not any(isinstance(value, _core.Nested) for value in by_name.values()):
            by_name.update(_any_nested_column(tables[0]))


def compile(
    program: str,
    *,
    device: object = None,
    cpu_target: Literal["host", "avx512", "avx2", "sse2"] = "host",
    disk_cache: bool = True,
    products: Literal["float32", "bfloat16", "bfloat16_always"] = "float32",
) -> Function:
    """Parses `program`. Machine code is made by the first call with each set of types.

    Calls run where their arrays are, or must run on `device` if one is named. `cpu_target` limits
    the instructions used, and `disk_cache` keeps machine code for later processes. `products`
    lets matrix products round their operands to bfloat16: where the CPU has it, or always.
    """
    if not isinstance(program, str):
        raise TypeError(
            f"a program is a str, not {type(program).__name__}; for a function, use tw.tensorwise"
        )
    target = choice("cpu_target", _core.CpuTarget, cpu_target)
    where = None if device is None else str(device)
    options = target, bool(disk_cache), where, choice("products", _core.Products, products)
    return Function(_compile(program, options))


def eval(program: str, /, *args: object, **kwargs: object) -> Any:
    """Compiles and calls. The latest programs are remembered, so this is fine in a loop."""
    return compile(program)(*args, **kwargs)


@functools.lru_cache(maxsize=256)
def _compile(source: str, options: _Options) -> _core.Function:
    converted("the program", source.encode)
    return _core.compile(source, *options)


def derived(function: _core.Function, derivative: _Derivative) -> _core.Function:
    """It is kept for as long as `function`, and with it whatever its calls have compiled."""
    known = _derived.setdefault(function, {})
    if derivative not in known:
        known[derivative] = function.derive(*derivative)
    return known[derivative]


def _restore_function(
    source: str, options: _Options, bound: dict[str, object], derivatives: list[_Derivative]
) -> Function:
    function = Function(functools.reduce(derived, derivatives, _compile(source, options)))
    return function.bind(**bound) if bound else function


def _any_nested_column(table: Mapping[str, object]) -> dict[str, CoreArgument]:
    """Gives a table's members to a program that reads none of its columns."""
    for name in table:
        with contextlib.suppress(TypeError, ValueError):
            if isinstance(column := to_argument(table[name]), _core.Nested):
                return {f"column {name}": column}
    return {}


def _writable(result: object) -> _core.Nested | _core.Tensor:
    """A result given to a call, which must never be a copy."""
    if isinstance(result, NestedTensor | Tensor):
        return result._core
    if (borrowed := through_dlpack(result, must_share=True) or _core.Tensor.borrow(result)) is None:
        raise TypeError(
            "a result must be a NestedTensor, a Tensor, or a row-major and aligned array"
        )
    return borrowed
