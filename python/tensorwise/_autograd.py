"""A call on PyTorch's dense tensors that autograd can go back through.

Each value is one dense tensor, which autograd sees, and a layout, which cuts it into members. The
backward pass is another such call, of the function's vector-Jacobian product, and so it has a
backward pass too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from . import _core, _dlpack, _torch
from ._checks import blaming
from ._function import derived
from ._tensor import Tensor


class Layout(NamedTuple):
    """As `_core.Nested.create` takes them. The members use all of the values."""

    members: int
    shape: list[int]
    axes: list[_core.Axis]


@dataclasses.dataclass(slots=True)
class Call:
    """All that a call needs, but for the values of its tensors."""

    function: _core.Function
    # For each tensor, in order. None if it is shared.
    layouts: dict[str, Layout | None]
    numbers: dict[str, float]
    # How many of the parameters were given by position.
    positional: int = 0
    # If the results are gradients, of which tensors.
    gradients: Sequence[str] = ()
    # Set by `run`.
    results: Sequence[Layout | None] = ()

    def __call__(self, tensors: Sequence[Any]) -> Sequence[Any]:
        # Even if nothing requires a gradient, so that forward mode is refused and not ignored.
        made: Sequence[Any] = _Recorded.apply(self, *tensors)
        return made

    def run(self, tensors: Sequence[Any]) -> list[Any]:
        """Unseen by autograd, and on PyTorch's current stream."""
        device = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
        if device is None:
            return self._run(tensors, None)
        stream = torch.cuda.current_stream(device).cuda_stream
        outer = _core.exchange_stream(stream)
        try:
            return self._run(tensors, stream or _dlpack.DEFAULT_STREAM)
        finally:
            _core.exchange_stream(outer)

    def _run(self, tensors: Sequence[Any], stream: int | None) -> list[Any]:
        by_name: dict[str, Any] = dict(self.numbers)
        shapes = {}
        for (name, layout), tensor in zip(self.layouts.items(), tensors, strict=True):
            try:
                values = _take(tensor)
                by_name[name] = _core.Nested.create(values, *layout) if layout else values
            except (TypeError, ValueError) as error:
                raise blaming(name, error) from None
            shapes[name] = values
        first = self.function.parameters[: self.positional] if self.positional else ()
        made = self.function.run(tuple(map(by_name.pop, first)), by_name)
        assert made is not None
        results = made if isinstance(made, tuple) else (made,)
        arrays = [each.values if isinstance(each, _core.Nested) else each for each in results]
        if self.gradients:
            self.results = [self.layouts[name] for name in self.gradients]
            pairs = zip(arrays, self.gradients, strict=True)
            arrays = [array.reshape(shapes[name].shape) for array, name in pairs]
        else:
            self.results = [_layout_of(each) for each in results]
        return [give(array, stream) for array in arrays]

    def backward(self, wanted: Sequence[str], given: Sequence[bool]) -> Call:
        """The call for the gradients of `wanted`. It takes this call's tensors, and then the
        cotangents of the results for which one is `given`."""
        function = self.function
        taken = [*function.parameters, *function.bound, *self.layouts, *self.numbers]
        prefix = "cotangent"
        while any(name.startswith(prefix) for name in taken):
            prefix += "_"
        names = tuple(f"{prefix}{k}" if has else "" for k, has in enumerate(given))
        more = {name: layout for name, layout in zip(names, self.results, strict=True) if name}
        vjp = derived(function, (tuple(wanted), names, False))
        return Call(vjp, self.layouts | more, self.numbers, gradients=wanted)


def differentiable(
    function: _core.Function, names: Sequence[str], needs: Sequence[bool]
) -> list[str]:
    """Those that need a gradient, less any that the program ignores."""
    used = function.parameters + function.optional_parameters
    return [name for name, need in zip(names, needs, strict=True) if need and name in used]


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: Call, *tensors: Any) -> tuple[Any, ...]:
        context.call = call
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)
        return tuple(call.run(tensors))

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        call: Call = context.call
        wanted = differentiable(call.function, [*call.layouts], context.needs_input_grad[1:])
        given = [each for each in cotangents if each is not None]
        gradients: dict[str, Any] = {}
        if wanted and given:
            backward = call.backward(wanted, [each is not None for each in cotangents])
            gradients.update(zip(wanted, backward([*context.saved_tensors, *given]), strict=True))
        return None, *map(gradients.get, call.layouts)


def give(array: _core.Tensor, stream: int | None = None) -> Any:
    """`stream` is PyTorch's current one, if it is known."""
    if array.is_buffer:
        return torch.from_numpy(np.asarray(array))
    if stream is None:
        return from_dlpack(Tensor(array))
    return from_dlpack(_core.to_dlpack(array, False, stream, False))


def _take(tensor: Any) -> _core.Tensor:
    if tensor.is_cpu:
        try:
            # The cotangent of a sum, above all, is strided.
            if (borrowed := _core.Tensor.borrow(tensor.contiguous().numpy())) is not None:
                return borrowed
        except (TypeError, RuntimeError):
            pass
    # Autograd may give a cotangent of zeros that has no memory.
    if tensor._is_zerotensor():
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    tensor = tensor.detach()
    if tensor.layout is torch.strided:
        tensor = tensor.resolve_neg().contiguous()
        if tensor.is_cuda:
            # We are on its stream, so DLPack's protocol would have nothing to order.
            return _core.from_dlpack(to_dlpack(tensor))[0]
    return _torch.take_dense(tensor)


def _layout_of(result: _core.Nested | _core.Tensor) -> Layout | None:
    if isinstance(result, _core.Tensor):
        return None
    return Layout(result.members, result.member_shape, result.axes)
