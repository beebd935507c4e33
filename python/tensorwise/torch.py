"""Functions that PyTorch's autograd and `torch.compile` can go through.

loss = tw.torch.function("mean((x - y)**2)")
loss(x=xs, y=ys).mean().backward()
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import _function, _torch_ops
from ._autograd import Call, Layout, give
from ._checks import converted
from ._tensor import to_tensor
from ._torch import Packed, Stacked
from ._torch_forms import Forms, broadcast_single_rows
from ._tracing.decorator import TracedFunction, tensorwise

__all__ = ["Function", "Packed", "Stacked", "function"]

_NUMBERS = (bool, int, float)


def __dir__() -> list[str]:
    return __all__


def function(f: _function.Function | str | Callable[..., Any], /) -> Function:
    """Makes `f` take and give PyTorch's tensors, and be differentiable under autograd.

    Text is compiled first, and a Python function is traced, so this can be a decorator.
    """
    if isinstance(f, Function):
        return f
    return Function(_function.compile(f) if isinstance(f, str) else tensorwise(f))


class Function:
    """A `tw.Function` on PyTorch's tensors. Make one with `tw.torch.function`.

    A list of tensors, a jagged tensor, a `Packed` or a `Stacked` is mapped over. A dense tensor or
    a number is shared by all members. A result with a ragged axis has the form of the first ragged
    argument, or is a list if that form cannot hold it. Any other result is a dense tensor.
    """

    def __init__(self, function: _function.Function) -> None:
        if not isinstance(function, _function.Function):
            raise TypeError("make a tw.torch.Function with tw.torch.function")
        self._function = function
        self._key, self._core = _torch_ops.register(function._core)
        self._parameters = function.parameters
        self._is_traced = isinstance(function, TracedFunction)
        self._defaults = {
            name: value if type(value) in _NUMBERS else give(to_tensor(value).clone())
            for name, value in getattr(function, "_defaults", {}).items()
        }

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        arguments = self._by_name(args, kwargs)
        if torch.compiler.is_compiling():
            results = _torch_ops.trace(self._key, len(args), arguments)
            if results is None:
                results = torch.compiler.disable(self._run)(len(args), arguments)
        else:
            results = self._run(len(args), arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        return f"tensorwise.torch.function({self._function!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return function, (self._function,)

    def _by_name(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, Any]:
        parameters = self._parameters
        if len(args) > len(parameters):
            raise TypeError(f"{len(args)} arguments are given for {len(parameters)} parameters")
        arguments = {parameters[position]: value for position, value in enumerate(args)}
        for name, value in kwargs.items():
            if name in arguments:
                raise TypeError(f"'{name}' is given both by position and by name")
            if self._is_traced and name not in parameters:
                raise TypeError(f"there is no parameter '{name}', only {', '.join(parameters)}")
            arguments[name] = value
        for name, value in self._defaults.items():
            if name not in arguments:
                arguments[name] = value
        return arguments

    def _run(self, positional: int, arguments: dict[str, Any]) -> list[Any]:
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError("torch.func cannot transform a call; use torch.autograd")
        forms, tensors, lists = Forms(), [], []
        layouts: dict[str, Layout | None] = {}
        numbers = {}
        for name, value in arguments.items():
            if type(value) in _NUMBERS:
                numbers[name] = value
                continue
            values, layouts[name] = converted(name, forms.take, value)
            tensors.append(values)
            if type(value) in (list, tuple):
                lists.append(name)
        if lists:
            broadcast_single_rows(layouts, lists)
        call = Call(self._core, layouts, numbers, positional)
        results = call(tensors)
        return list(map(forms.give, results, call.results))
