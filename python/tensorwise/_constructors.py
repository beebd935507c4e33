"""Ways to make a nested tensor."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _checks, _core, _torch
from ._convert import foreign_nested
from ._function import eval
from ._nested import NestedTensor
from ._tensor import dtype_name, to_integers, to_tensor


def nested(
    members: Iterable[object],
    *,
    ragged: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
) -> NestedTensor:
    """Packs a copy of `members`: arrays of one dtype and rank, or Python's lists and numbers.

    The ragged axes are those on which the members differ; if none does, the first whose extent is
    not 1, or else the first. `ragged` names them instead, or with `()` names none. `dtype` casts
    arrays as a program would; Python's numbers must fit it.
    What is nested already, such as an Arrow list array or a jagged tensor, is not copied.
    """
    made = members._core if isinstance(members, NestedTensor) else foreign_nested(members)
    if isinstance(members, Mapping):
        raise TypeError("members are a sequence, not a mapping; pass its .values()")
    if made is None or ragged is not None:
        groups = [] if made is None else made.groups
        items = list(members if made is None else NestedTensor(made))
        axes = _checks.ragged_axes(ragged)
        made = _pack_arrays(items, axes) if dtype is None else None
        made = made or _core.Nested.from_list(_to_members(items, dtype), axes)
        made = made.with_groups(groups) if groups else made
    if dtype is None or made.values.dtype == (name := dtype_name(dtype)):
        return NestedTensor(made)
    cast: NestedTensor = eval(f"x.astype({name})", x=made)
    return cast


def from_offsets(values: object, offsets: object) -> NestedTensor:
    """Member i is `values[offsets[i]:offsets[i + 1]]`. The offsets are copied, the values not."""
    axis = _core.Axis.from_offsets(to_integers(offsets, "offsets"))
    return NestedTensor(_core.Nested.from_axis(to_tensor(values), axis))


def from_lengths(values: object, lengths: object) -> NestedTensor:
    """Member i is the next `lengths[i]` rows of `values`, which are not copied."""
    return NestedTensor(
        _core.Nested.from_lengths(to_tensor(values), to_integers(lengths, "lengths"))
    )


def from_group_ids(values: object, ids: object, members: int | None = None) -> NestedTensor:
    """Row r of `values`, not copied, is in member `ids[r]`. The ids are sorted, and `members`
    defaults to the last plus 1."""
    if members is not None:
        members = _checks.integer("members", members, bits=64)
    return NestedTensor(
        _core.Nested.from_group_ids(to_tensor(values), to_integers(ids, "ids"), members)
    )


def from_stacked(stacked: object) -> NestedTensor:
    """Member i is `stacked[i]`, not copied. No axis is ragged."""
    return NestedTensor(_core.Nested.from_stacked(to_tensor(stacked)))


def from_padded(padded: object, lengths: object) -> NestedTensor:
    """Member i is a copy of `padded[i, :lengths[i]]`."""
    return NestedTensor(
        _core.Nested.from_padded(to_tensor(padded), to_integers(lengths, "lengths"))
    )


def from_torch(tensor: object) -> NestedTensor:
    """A nested tensor of PyTorch's, or a `Packed` or a `Stacked` of `tw.torch`. A jagged one's
    values are not copied if they are packed and its ragged axis is the first; its offsets always
    are."""
    if not _torch.is_nested(tensor):
        raise TypeError(
            f"expected a nested torch.Tensor, not {'a dense ' * _torch.is_tensor(tensor)}"
            f"{type(tensor).__name__}; see tw.nested and tw.from_stacked"
        )
    return NestedTensor(_torch.take_nested(tensor))


def from_parts(parts: Iterable[NestedTensor]) -> NestedTensor:
    """A copy of the members of all `parts`, in order."""
    if isinstance(parts, NestedTensor):
        raise TypeError("expected a list of nested tensors, not one")
    return NestedTensor(_core.Nested.concatenate([nested(part)._core for part in parts]))


def _cast(tensor: _core.Tensor, dtype: str) -> _core.Tensor:
    """As a program would. Taken as members, its elements compile once for all shapes."""
    if tensor.dtype == dtype:
        return tensor
    elements = _core.Nested.from_stacked(tensor.reshape([math.prod(tensor.shape)]))
    cast: NestedTensor = eval(f"x.astype({dtype})", x=elements)
    return cast._core.values.reshape(tensor.shape)


def _pack_arrays(items: list[Any], ragged: list[int] | None) -> _core.Nested | None:
    """The short way, for members that are arrays already."""
    return _core.Nested.from_arrays(items, ragged) or _core.Nested.from_arrays(
        list(map(_torch.as_ndarray, items)), ragged
    )


def _to_members(items: list[Any], dtype: DTypeLike | None) -> list[_core.Tensor]:
    tensors: list[_core.Tensor] = []
    plain: dict[int, NDArray[Any]] = {}
    wanted = None if dtype is None or dtype_name(dtype) == "bfloat16" else dtype_name(dtype)
    try:
        for member, item in enumerate(items):
            if isinstance(item, list | tuple | range) or type(item) in (bool, int, float):
                item = plain[member] = np.asarray(item, wanted)
            tensors.append(to_tensor(item))
    except (TypeError, ValueError, OverflowError) as error:
        raise _checks.blaming(f"member {len(tensors)}", error) from None
    if wanted is not None and len({tensor.dtype for tensor in tensors}) > 1:
        tensors = [_cast(tensor, wanted) for tensor in tensors]
    if plain:
        _conform(tensors, plain, items, wanted)
    return tensors


def _conform(
    tensors: list[_core.Tensor],
    plain: dict[int, NDArray[Any]],
    items: list[Any],
    wanted: str | None,
) -> None:
    """Python's own values have no dtype, and `[]` no inner extents: they take the others'. `plain`
    has those members, as NumPy read them."""
    empty = {member for member, array in plain.items() if array.shape == (0,)}
    typed = next((t.dtype for member, t in enumerate(tensors) if member not in plain), None)
    found = {array.dtype for member, array in plain.items() if member not in empty}
    common = _common_dtype(found, typed, wanted)
    others = [tensor for member, tensor in enumerate(tensors) if member not in empty]
    inner = [set(extents) for extents in zip(*(t.shape[1:] for t in others), strict=False)]
    nothing = [0, *(extents.pop() if len(extents) == 1 else 0 for extents in inner)]
    for member, array in plain.items():
        if member in empty and typed == "bfloat16":
            tensors[member] = to_tensor(np.empty(nothing, np.uint16)).view(typed)
        elif member in empty:
            tensors[member] = to_tensor(np.empty(nothing, common))
        elif array.dtype != common:
            cast = _checks.converted(f"member {member}", np.asarray, items[member], common)
            tensors[member] = to_tensor(cast)


def _common_dtype(
    found: set[np.dtype[Any]], typed: str | None, wanted: str | None
) -> np.dtype[Any]:
    """For Python's values, in which NumPy has `found` these, beside arrays of the dtype `typed`."""
    # NumPy would promote those to float64.
    if found == {np.dtype(np.int64), np.dtype(np.uint64)}:
        return np.dtype(np.uint64)
    common = np.result_type(*found) if found else np.dtype(wanted)
    if typed not in (None, "bfloat16") and (not found or np.can_cast(common, typed, "same_kind")):
        return np.dtype(typed)
    return common
