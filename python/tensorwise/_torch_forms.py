"""The forms that a batch can have in PyTorch, to and from a dense tensor and a layout. Autograd
sees every step that touches values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nested import nested_tensor_from_jagged

from . import _core, _torch
from ._autograd import Call, Layout
from ._nested import RAGGED
from ._torch import Packed, Stacked, check_dense, checked_axis


class _Jagged(torch.autograd.Function):  # type: ignore[misc]
    """`nested_tensor_from_jagged`, whose own backward pass cannot be differentiated."""

    @staticmethod
    def forward(context: Any, values: Any, offsets: Any, dimension: int, longest: int) -> Any:
        context.set_materialize_grads(False)
        # Autograd would forbid changing a view in place.
        return nested_tensor_from_jagged(values, offsets, None, dimension, None, longest).detach()

    @staticmethod
    def backward(_: Any, cotangent: Any) -> tuple[Any, ...]:
        return None if cotangent is None else cotangent.values(), None, None, None


def is_jagged(value: Any) -> bool:
    return bool(isinstance(value, torch.Tensor) and value.layout is torch.jagged)


def stacked_layout(values: Any) -> Layout:
    if not values.ndim:
        raise ValueError("stacked values need an axis for the members")
    return Layout(values.shape[0], [*values.shape[1:]], [])


def packed_layout(values: Any, axis: _core.Axis) -> Layout:
    return Layout(axis.members, [RAGGED, *values.shape[1:]], [axis])


class Forms:
    """Takes the batches of one call, and gives its results the form of the first ragged one."""

    def __init__(self) -> None:
        self._first: Any = None
        # Results with the same lengths get the same offsets, so that PyTorch can combine them.
        self._offsets: list[tuple[_core.Axis, Any]] = []

    def take(self, value: Any) -> tuple[Any, Layout | None]:
        if isinstance(value, Stacked):
            check_dense(value.values, "the values")
            return value.values, stacked_layout(value.values)
        if isinstance(value, Packed):
            made = self._take_rows(value.values, checked_axis(*value), value.offsets)
        elif isinstance(value, list | tuple):
            made = _take_list(value)
        elif not isinstance(value, torch.Tensor):
            raise TypeError(
                "expected a tensor, a list of them, a Packed, a Stacked or a number, "
                f"not {type(value).__name__}"
            )
        elif not value.is_nested:
            return value, None
        elif is_jagged(value):
            made = self._take_jagged(value)
        else:
            made = _take_list(value := value.unbind())
        if self._first is None:
            self._first = value
        return made

    def give(self, values: Any, layout: Layout | None) -> Any:
        if layout is None or not layout.axes:
            return values
        first, ragged = self._first, layout.shape.index(RAGGED)
        if len(layout.axes) == 1 and isinstance(first, torch.Tensor):
            if ragged:
                order = _torch.moving_to_first(ragged, len(layout.shape))
                values = _transposed(values, layout, order)[0].movedim(0, ragged)
            axis = layout.axes[0]
            offsets = self._offsets_of(axis, values.device)
            return _Jagged.apply(values, offsets, ragged + 1, axis.max_length)
        if RAGGED not in layout.shape[1:] and (first is None or isinstance(first, Packed)):
            device = (first.offsets if first else values).device
            return Packed(values, self._offsets_of(layout.axes[0], device))
        return _give_list(values, layout)

    def _take_jagged(self, tensor: Any) -> tuple[Any, Layout]:
        rows, axis, ragged = _torch.open_jagged(tensor, tensor.values())
        rows, layout = self._take_rows(
            rows, axis, tensor.offsets() if tensor.lengths() is None else None
        )
        if ragged:
            return _transposed(rows, layout, _torch.moving_first_to(ragged, rows.ndim))
        return rows, layout

    def _take_rows(self, rows: Any, axis: _core.Axis, offsets: Any) -> tuple[Any, Layout]:
        if axis.total != rows.shape[0]:
            ours = np.asarray(axis.offsets)
            if ours[-1] > len(rows):
                raise ValueError(f"the offsets end at {ours[-1]}, past the {len(rows)} rows")
            rows, offsets = rows[ours[0] : ours[-1]], None
            axis = _axis_of_lengths(np.diff(ours))
        if offsets is not None:
            self._offsets.append((axis, offsets))
        return rows, packed_layout(rows, axis)

    def _offsets_of(self, axis: _core.Axis, device: Any) -> Any:
        for known, offsets in self._offsets:
            if offsets.device == device and known.has_lengths_of(axis):
                return offsets
        self._offsets.append((axis, _torch.offsets_of(axis, device)))
        return self._offsets[-1][1]


def broadcast_single_rows(layouts: dict[str, Layout | None], lists: Sequence[str]) -> None:
    """In a list whose members all have one row, that axis may be a ragged one by chance, or be
    meant to broadcast. Beside a longer ragged axis, it is taken to broadcast."""
    if all(axis.max_length <= 1 for each in layouts.values() if each for axis in each.axes):
        return
    for name in lists:
        layout = layouts[name]
        if layout and RAGGED not in layout.shape[1:]:
            members, shape, axes = layout
            if axes and axes[0].max_length == 1 and axes[0].total == members:
                layouts[name] = Layout(members, [1, *shape[1:]], [])


def _axis_of_lengths(lengths: Any) -> _core.Axis:
    borrowed = _core.Tensor.borrow(np.ascontiguousarray(lengths, np.int64))
    assert borrowed is not None
    return _core.Axis.from_lengths(borrowed)


def _take_list(members: Sequence[Any]) -> tuple[Any, Layout]:
    if not members:
        raise ValueError("an empty list has no dtype or shape; a Packed can have no members")
    first = members[0]
    for index, member in enumerate(members):
        check_dense(member, f"member {index}")
        if member.dtype != first.dtype or member.ndim != first.ndim:
            raise ValueError(
                f"member {index} is {member.dtype} of rank {member.ndim}, "
                f"but member 0 is {first.dtype} of rank {first.ndim}"
            )
    if not first.ndim:
        return (values := torch.stack(members)), stacked_layout(values)
    shapes = np.array([member.shape for member in members])
    ragged = np.flatnonzero((shapes != shapes[0]).any(0)).tolist() or [0]
    shape = [RAGGED if axis in ragged else extent for axis, extent in enumerate(first.shape)]
    if len(ragged) == 1 and math.prod(shape[: ragged[0]]) == 1:
        values = torch.cat(members, ragged[0])
    else:
        values = torch.cat([member.reshape(-1) for member in members])
    return values, Layout(len(members), shape, [_axis_of_lengths(shapes[:, k]) for k in ragged])


def _give_list(values: Any, layout: Layout) -> list[Any]:
    lengths = iter(np.diff(np.asarray(axis.offsets)) for axis in layout.axes)
    if RAGGED not in layout.shape[1:]:
        return list(values.split(next(lengths).tolist()))
    extents = [next(lengths) if n == RAGGED else np.full(layout.members, n) for n in layout.shape]
    shapes = np.stack(extents, 1)
    parts = values.split(shapes.prod(1).tolist())
    return [part.view(shape) for part, shape in zip(parts, shapes.tolist(), strict=True)]


def _transposed(values: Any, layout: Layout, order: list[int]) -> tuple[Any, Layout]:
    call = Call(_torch.transposer(tuple(order)), {"x": layout}, {})
    (values,) = call([values])
    assert call.results[0] is not None
    return values, call.results[0]
