"""The nested tensor."""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _torch
from ._tensor import (
    Array,
    Tensor,
    as_numpy,
    dtype_of,
    flatten,
    to_array,
    to_integers,
    to_numpy,
    to_tensor,
    unflatten,
)

RAGGED = -1


class NestedTensor:
    """A sequence of members of one dtype and rank, packed in one buffer.

    Make one with `tw.nested`, `tw.from_offsets` or their kin. `len` and indices count members,
    whatever their groups.
    """

    __slots__ = ("_core", "_offsets")
    _offsets: NDArray[np.int64]

    def __init__(self, core: _core.Nested) -> None:
        if type(core) is not _core.Nested:
            raise TypeError("make a NestedTensor with tw.nested or tw.from_offsets")
        self._core = core

    @property
    def values(self) -> Array:
        """The buffer, not a copy: `[rows, ...]` if only axis 0 is ragged, `[members, ...]` if none
        is, and otherwise flat."""
        return to_array(self._core.values)

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each member starts in `values`, and the last ends. The first need not be 0."""
        if not hasattr(self, "_offsets"):
            axes = self._core.axes
            if len(axes) == 1 and self._core.member_shape[0] == RAGGED:
                self._offsets = np.asarray(axes[0].offsets)
            else:
                self._offsets = np.asarray(self._core.offsets())
                self._offsets.flags.writeable = False
        return self._offsets

    @property
    def shapes(self) -> NDArray[np.int64]:
        """Every member's shape, as `[members, rank]`."""
        return np.asarray(self._core.shapes())

    @property
    def member_shape(self) -> tuple[int | None, ...]:
        """With None for each ragged axis."""
        return tuple(None if extent == RAGGED else extent for extent in self._core.member_shape)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's, or "bfloat16"."""
        return dtype_of(self._core.values)

    @property
    def device(self) -> str:
        """Such as "cpu" or "cuda:0"."""
        return self._core.values.device

    @property
    def groups(self) -> tuple[NDArray[np.int64], ...]:
        """The offsets of each level of groups, outermost first."""
        return tuple(np.asarray(level.offsets) for level in self._core.groups)

    def with_groups(self, *offsets: object) -> NestedTensor:
        """A view with these levels of groups in place of `groups`."""
        levels = [_core.Axis.from_offsets(to_integers(level, "offsets")) for level in offsets]
        return NestedTensor(self._core.with_groups(levels))

    def groups_as_members(self) -> NestedTensor:
        """A view whose members are the innermost groups. No axis may be ragged."""
        return NestedTensor(self._core.groups_as_members())

    def with_values(self, values: object) -> NestedTensor:
        """Other values, not copied, cut up as these are. The two share their offsets, which calls
        then need not compare. With only axis 0 ragged, or none, the rows may have another shape."""
        core, tensor = self._core, to_tensor(values)
        old, shape = core.values.shape, core.member_shape
        by_rows = RAGGED not in shape[1:]
        if tensor.shape[:1] != old[:1] or not (by_rows or tensor.shape == old):
            raise ValueError(f"values of shape {tensor.shape} cannot replace those of shape {old}")
        if by_rows:
            shape = [RAGGED] * len(core.axes) + tensor.shape[1:]
        made = _core.Nested.create(tensor, core.members, shape, core.axes)
        return NestedTensor(made.with_groups(core.groups))

    def to(self, device: object) -> NestedTensor:
        """These members on "cpu", "cuda" or "cuda:N": a copy, unless they are there."""
        return NestedTensor(self._core.to(str(device)))

    def to_padded(self, fill: float = 0) -> Array:
        """`[members, ...]`, each ragged axis as long as its longest, with `fill` in the gaps."""
        return to_array(self._core.to_padded(fill.item() if isinstance(fill, np.generic) else fill))

    def to_torch(self) -> Any:
        """A jagged tensor if one axis is ragged, a dense one if none is, and otherwise a strided
        nested one. The first two share the values, unless those are read-only or have to be
        transposed."""
        return _torch.give_nested(self._core)

    def unbind(self) -> list[Array]:
        """A view of each member."""
        return list(self)

    def tolist(self) -> list[Any]:
        """The members as Python's lists and numbers, in a list for each group."""
        here = self.to("cpu")
        if here.dtype == "bfloat16":
            here = here.with_values(to_numpy(here._core.values))
        items = [member.tolist() for member in here]
        for level in reversed(self.groups):
            items = [items[begin:end] for begin, end in itertools.pairwise(level.tolist())]
        return items

    def __len__(self) -> int:
        return self._core.members

    def __bool__(self) -> bool:
        raise TypeError("a NestedTensor is neither true nor false; use len(x), or np.asarray(x)")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, NestedTensor | np.ndarray | np.generic | int | float | list):
            raise TypeError("compare in a program, or through np.asarray(x) or x.tolist()")
        return NotImplemented

    def __hash__(self) -> int:
        return id(self)

    def __iter__(self) -> Iterator[Array]:
        values, shape = self.values, self._core.member_shape
        if not isinstance(values, np.ndarray) or RAGGED in shape[1:]:
            return (self[member] for member in range(len(self)))
        if RAGGED not in shape:
            return iter(values)
        return (values[begin:end] for begin, end in itertools.pairwise(self.offsets.tolist()))

    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> NestedTensor: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Array: ...
    def __getitem__(self, index: Any) -> Any:
        """A view of a member or of a range of them; for steps, indices or a mask, a copy. Neither
        has groups."""
        count = len(self)
        if isinstance(index, slice):
            begin, end, step = index.indices(count)
            if step == 1:
                return NestedTensor(self._core.range(begin, max(begin, end)))
            index = np.arange(begin, end, step)
        if isinstance(index, tuple):
            raise TypeError("an index picks members; to index inside them, use a program")
        if isinstance(index, bool | np.bool_):
            raise TypeError("a mask needs a bool for each member")
        if np.ndim(index) == 0:
            position = operator.index(index)
            if not -count <= position < count:
                raise IndexError(f"member {position} is out of range for {count} members")
            member = to_array(self._core.member(position % count))
            return member[()] if isinstance(member, np.ndarray) else member
        picks = np.asarray(index)
        if picks.dtype == np.bool_:
            if picks.shape != (count,):
                raise IndexError(f"a mask of shape {list(picks.shape)} is not for {count} members")
            picks = np.flatnonzero(picks)
        picks = np.asarray(to_integers(picks, "indices"))
        if (outside := picks[(picks < -count) | (picks >= count)]).size:
            raise IndexError(f"member {outside[0]} is out of range for {count} members")
        return NestedTensor(self._core.take(to_tensor(picks % max(count, 1))))

    def _stacked(self) -> _core.Tensor:
        """A view as `[members, ...]`."""
        core = self._core
        longest = iter(axis.max_length for axis in core.axes)
        shape = [next(longest) if extent == RAGGED else extent for extent in core.member_shape]
        if core.axes and (shapes := self.shapes).size:
            differ = np.flatnonzero((shapes != shapes[0]).any(axis=1))
            if differ.size:
                raise ValueError(
                    f"member {differ[0]} has shape {shapes[differ[0]].tolist()} but member 0 has "
                    f"shape {shapes[0].tolist()}; use .unbind(), .to_padded() or .values"
                )
        return core.elements().reshape([core.members, *shape])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return as_numpy(self._stacked(), dtype, copy)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        # Only pyarrow can cast. Without it, the protocol lets us leave that to the consumer.
        if requested_schema is not None and (pyarrow := sys.modules.get("pyarrow")) is not None:
            schema, array = pyarrow.array(self).__arrow_c_array__(requested_schema)
            return schema, array
        return _core.to_arrow_array(self._core)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _core.to_arrow_stream(self._core)

    def __arrow_c_schema__(self) -> object:
        return _core.to_arrow_array(self._core)[0]

    def __dlpack__(self, **options: Any) -> object:
        """As `[members, ...]`, if their shapes agree."""
        return Tensor(self._stacked()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return Tensor(self._core.values).__dlpack_device__()

    def __repr__(self) -> str:
        return f"NestedTensor with {self._core}"

    def __reduce__(self) -> tuple[Any, ...]:
        core = self._core
        lengths = [np.diff(np.asarray(axis.offsets)) for axis in core.axes]
        layout = core.members, core.member_shape, lengths, self.groups
        return _restore_nested, (flatten(core.elements()), *layout)


def _restore_nested(
    values: tuple[NDArray[Any], str, str],
    members: int,
    shape: list[int],
    lengths: list[NDArray[np.int64]],
    groups: tuple[NDArray[np.int64], ...],
) -> NestedTensor:
    axes = [_core.Axis.from_lengths(to_tensor(each)) for each in lengths]
    made = NestedTensor(_core.Nested.create(unflatten(*values), members, shape, axes))
    return made.with_groups(*groups)
