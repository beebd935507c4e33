"""PyTorch's tensors: what DLPack leaves out of the dense ones, and the nested ones."""

from __future__ import annotations

import functools
import math
import sys
import weakref
from typing import Any, NamedTuple

import numpy as np

from . import _core, _dlpack

_RAGGED = -1

# PyTorch takes two jagged tensors to have the same shape only if they have the very same offsets.
# These are those that it has been given or has given, by the address of our copy.
_known_offsets: weakref.WeakValueDictionary[tuple[int, str], Any] = weakref.WeakValueDictionary()
# By the `id` of each live tensor of offsets that we have read: a weak reference to it, its version
# if that is believed, and our copy.
_seen_offsets: dict[int, tuple[object, object, _core.Axis]] = {}


class Packed(NamedTuple):
    """Member i is `values[offsets[i]:offsets[i + 1]]`. The offsets may stay on the CPU."""

    values: Any
    offsets: Any


class Stacked(NamedTuple):
    """Member i is `values[i]`. A plain tensor would be shared by all members."""

    values: Any


# Pickles hold this name, and users see it.
Packed.__module__ = Stacked.__module__ = "tensorwise.torch"


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_nested(value: Any) -> bool:
    if is_tensor(value):
        return _jagged_values(value) is not None or value.is_nested
    return isinstance(value, (Packed, Stacked))


def check_dense(value: Any, what: str) -> None:
    if not is_tensor(value) or value.is_nested:
        raise TypeError(f"{what} must be a dense torch.Tensor, not {type(value).__name__}")


def as_ndarray(value: Any) -> Any:
    """A NumPy view of a plain tensor on the CPU, which costs a fifth of DLPack's protocol and stops
    the tensor being resized under us. Anything else is given back as it is."""
    if type(value) is not getattr(sys.modules.get("torch"), "Tensor", None):
        return value
    try:
        return value.numpy()
    except (TypeError, RuntimeError):
        return value


def _jagged_values(tensor: Any) -> Any:
    """None unless it is jagged and keeps them where we expect. Its methods take tens of us."""
    return vars(tensor).get("_values") if "_ragged_idx" in vars(tensor) else None


def take_dense(tensor: Any, *, must_share: bool = False) -> _core.Tensor:
    array = as_ndarray(tensor)
    if array is not tensor and (borrowed := _core.Tensor.borrow(array)) is not None:
        return borrowed
    if tensor.is_nested:
        raise TypeError("expected a dense tensor, not a nested one")
    tensor = _without_gradient(tensor)
    # Its memory holds the values before they were negated.
    if tensor.is_neg():
        if must_share:
            raise TypeError("a result cannot be a negated view")
        tensor = tensor.resolve_neg()
    if not tensor.is_cuda:
        return _dlpack.take(tensor, must_share=must_share)
    cuda = sys.modules["torch"].cuda
    with cuda.device(tensor.device):
        core = _dlpack.take(tensor, must_share=must_share)
        theirs = cuda.current_stream()
    if (theirs.cuda_stream or _dlpack.DEFAULT_STREAM) == _core.stream_on(tensor.device.index):
        return core
    return _core.guarded(core, _Fence(cuda, theirs))


class _Fence:
    """When we drop a tensor, as at the end of a call, makes PyTorch's stream wait for ours. It
    could otherwise change the tensor before we have read it, or read it before we have written."""

    def __init__(self, cuda: Any, theirs: Any) -> None:
        self._cuda = cuda
        self._theirs = theirs

    def __del__(self) -> None:
        cuda, device = self._cuda, self._theirs.device
        ours = _core.stream_on(device.index)
        if ours == _dlpack.DEFAULT_STREAM:
            self._theirs.wait_stream(cuda.default_stream(device))
        else:
            self._theirs.wait_stream(cuda.ExternalStream(ours, device))


def take_nested(tensor: Any) -> _core.Nested:
    if isinstance(tensor, Packed):
        axis = checked_axis(*tensor)
        return _core.Nested.from_axis(take_dense(tensor.values), axis)
    if isinstance(tensor, Stacked):
        check_dense(tensor.values, "the values")
        return _core.Nested.from_stacked(take_dense(tensor.values))
    tensor = _without_gradient(tensor)
    if (rows := _jagged_values(tensor)) is None:
        if tensor.layout is not sys.modules["torch"].jagged:
            return _core.Nested.from_list([take_dense(member) for member in tensor.unbind()], None)
        rows = tensor.values()
    rows, axis, ragged = open_jagged(tensor, rows)
    made = _core.Nested.from_axis(take_dense(rows), axis)
    return _transposed(made, moving_first_to(ragged, rows.ndim)) if ragged else made


def open_jagged(tensor: Any, values: Any) -> tuple[Any, _core.Axis, int]:
    """Its values as packed rows, their axis, and which of a member's axes that is."""
    if (ragged := vars(tensor).get("_ragged_idx", 0) - 1) < 0:
        # The ragged extent is a symbol.
        ragged = next(k for k, extent in enumerate(tensor.shape[1:]) if not isinstance(extent, int))
    rows, offsets = values.movedim(ragged, 0) if ragged else values, tensor.offsets()
    if (lengths := tensor.lengths()) is None:
        return rows, axis_of(offsets, of_jagged=True), ragged
    axis = _core.Axis.from_lengths(take_dense(lengths.cpu().long()))
    return _close_gaps(rows, offsets.cpu().numpy()[:-1], np.asarray(axis.offsets)), axis, ragged


def checked_axis(values: Any, offsets: Any) -> _core.Axis:
    check_dense(values, "the values")
    check_dense(offsets, "the offsets")
    torch = sys.modules["torch"]
    if offsets.ndim != 1 or offsets.dtype not in (torch.int32, torch.int64):
        found = f"{offsets.dtype} of shape {list(offsets.shape)}"
        raise TypeError(f"the offsets must be int32 or int64 with one axis, not {found}")
    if not values.ndim:
        raise ValueError("packed values need an axis for the rows")
    return axis_of(offsets)


def axis_of(offsets: Any, *, of_jagged: bool = False) -> _core.Axis:
    """Offsets seen again, unchanged, give the same axis, with what calls have learnt of it.

    A tensor's version misses some writes, so its values are compared. Only on a GPU, where that
    would wait, is the version of a jagged tensor's offsets believed: PyTorch itself assumes that
    they never change.
    """
    key, believed = id(offsets), of_jagged and offsets.is_cuda and not offsets.is_inference()
    version = (offsets._version, offsets.data_ptr()) if believed else None
    _, seen_version, axis = _seen_offsets.get(key, (None, None, None))
    if axis is not None and believed and seen_version == version:
        return axis
    is_ready = offsets.is_cpu and offsets.dtype is sys.modules["torch"].int64
    integers = take_dense(offsets if is_ready else offsets.cpu().long())
    if axis is None or not axis.has_offsets(integers):
        axis = _core.Axis.from_offsets(integers)
        _known_offsets[_key(axis, offsets.device)] = offsets
    elif not believed:
        return axis
    forget = _seen_offsets.pop
    _seen_offsets[key] = weakref.ref(offsets, lambda _: forget(key, None)), version, axis
    return axis


def offsets_of(axis: _core.Axis, device: Any) -> Any:
    """As a tensor, from 0. It is the one that PyTorch has had for this axis, if any."""
    import torch

    ours = np.asarray(axis.offsets)
    offsets = torch.from_numpy(ours - ours[0]).to(device)
    known = _known_offsets.setdefault(_key(axis, device), offsets)
    # Either may have changed: theirs in place, and ours by being freed.
    if known is offsets or torch.equal(known.long(), offsets):
        return known
    _known_offsets[_key(axis, device)] = offsets
    return offsets


def moving_first_to(position: int, rank: int) -> list[int]:
    """An order of axes, as `transpose` takes."""
    return [*range(1, position + 1), 0, *range(position + 1, rank)]


def moving_to_first(position: int, rank: int) -> list[int]:
    return [position, *range(position), *range(position + 1, rank)]


def give_nested(nested: _core.Nested) -> Any:
    import torch

    shape = nested.member_shape
    if nested.groups:
        raise ValueError("PyTorch has no groups; drop them with .with_groups()")
    if not nested.axes:
        return _give_dense(nested.values)
    if len(nested.axes) > 1:
        members = [_give_dense(nested.member(member)) for member in range(nested.members)]
        dtype = getattr(torch, nested.values.dtype)
        return torch.nested.nested_tensor(members, dtype=dtype, device=nested.values.device)
    ragged = shape.index(_RAGGED)
    nested = _transposed(nested, moving_to_first(ragged, len(shape)))
    (axis,) = nested.axes
    # PyTorch's offsets must account for every row.
    ours = np.asarray(axis.offsets)
    values = _give_dense(nested.values.rows(int(ours[0]), int(ours[-1]))).movedim(0, ragged)
    offsets = offsets_of(axis, values.device)
    return torch.nested.nested_tensor_from_jagged(
        values, offsets, jagged_dim=ragged + 1, max_seqlen=axis.max_length
    )


def _without_gradient(tensor: Any) -> Any:
    if not tensor.requires_grad:
        return tensor
    if sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            "the tensor requires grad, and no gradient would flow back to it; "
            "call through tw.torch.function(f), or pass it with .detach()"
        )
    return tensor.detach()


def _give_dense(core: _core.Tensor) -> Any:
    from torch.utils.dlpack import from_dlpack

    from ._tensor import Tensor

    # PyTorch has no read-only tensors.
    return from_dlpack(Tensor(core if core.writable else core.clone()))


def _key(axis: _core.Axis, device: object) -> tuple[int, str]:
    return np.asarray(axis.offsets).__array_interface__["data"][0], str(device)


def _close_gaps(rows: Any, starts: np.ndarray, packed: np.ndarray) -> Any:
    """The rows of members that begin at `starts`, laid out at the offsets `packed`."""
    lengths = np.diff(packed)
    outside = np.flatnonzero((lengths > 0) & ((starts < 0) | (lengths > len(rows) - starts)))
    if outside.size:
        member = outside[0]
        raise ValueError(
            f"member {member}: {lengths[member]} rows from offset {starts[member]} do not fit in "
            f"the {len(rows)} rows of values"
        )
    shifts = starts - packed[:-1]
    if len(distinct := np.unique(shifts[lengths > 0])) <= 1:
        return rows.narrow(0, int(distinct.sum()), int(packed[-1]))
    picks = np.repeat(shifts, lengths) + np.arange(packed[-1])
    return rows[sys.modules["torch"].from_numpy(picks).to(rows.device)]


def _transposed(nested: _core.Nested, order: list[int]) -> _core.Nested:
    """Moves the one ragged axis. Moving it past extents of 1 needs no copy."""
    if order == sorted(order):
        return nested
    old = nested.member_shape
    new = [old[k] for k in order]
    if math.prod(old[: old.index(_RAGGED)]) == math.prod(new[: new.index(_RAGGED)]):
        return _core.Nested.create(nested.values, nested.members, new, nested.axes)
    made = transposer(tuple(order)).run((), {"x": nested})
    assert isinstance(made, _core.Nested)
    return made


@functools.cache
def transposer(order: tuple[int, ...]) -> _core.Function:
    return _core.compile(
        f"transpose(x, {order})", _core.CpuTarget.host, True, None, _core.Products.float32
    )
