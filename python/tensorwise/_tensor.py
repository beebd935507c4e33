"""Dense arrays: NumPy's where NumPy can hold them, and otherwise `Tensor`."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core, _dlpack, _torch

# A NumPy array, or a `Tensor`. Which one depends on the values, so type checkers cannot say.
Array: TypeAlias = Any


class Tensor:
    """A dense array that NumPy cannot hold: one on a GPU, or of bfloat16.

    It can be an argument, or go to another library without a copy, as in `torch.from_dlpack(t)`.
    """

    __slots__ = ("_core",)

    def __init__(self, core: _core.Tensor) -> None:
        if not isinstance(core, _core.Tensor):
            raise TypeError("a Tensor comes from a call, or from tw.to_device")
        self._core = core

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._core.shape)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's, or "bfloat16"."""
        return dtype_of(self._core)

    @property
    def device(self) -> str:
        """Such as "cpu" or "cuda:0"."""
        return self._core.device

    def to(self, device: object) -> Array:
        """These values on `device`: a copy, unless they are there."""
        return to_array(self._core.to(str(device)))

    def tolist(self) -> Any:
        return to_numpy(self._core.to("cpu")).tolist()

    def item(self) -> Any:
        return to_numpy(self._core.to("cpu")).item()

    def __float__(self) -> float:
        return float(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return as_numpy(self._core, dtype, copy)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return _dlpack.give(self._core, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._core)

    def __repr__(self) -> str:
        return f"Tensor({self._core})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_tensor, flatten(self._core)


def to_device(array: Any, device: object) -> Array:
    """An array or a `NestedTensor` on "cpu", "cuda" or "cuda:N": a copy, unless it is there."""
    if _is_nested(array):
        return array.to(device)
    return to_array(to_tensor(array).to(str(device)))


def dtype_of(core: _core.Tensor) -> np.dtype[Any] | str:
    return core.dtype if core.dtype == "bfloat16" else np.dtype(core.dtype)


def dtype_name(dtype: Any) -> str:
    """Ours, for NumPy's or PyTorch's."""
    # PyTorch's print as "torch.float32".
    text = str(dtype).removeprefix("torch.")
    name = text if text == "bfloat16" else np.dtype(text if text != str(dtype) else dtype).name
    if name != "bfloat16":
        to_tensor(np.empty(0, name))
    return name


def to_array(core: _core.Tensor) -> Array:
    """What a user gets for a dense value. Never a copy."""
    return np.asarray(core) if core.is_buffer else Tensor(core)


def to_numpy(core: _core.Tensor) -> NDArray[Any]:
    """Values on the CPU, with bfloat16 widened to float32."""
    if core.is_buffer:
        return np.asarray(core)
    widened = np.asarray(core.view("uint16")).astype(np.uint32)
    widened <<= 16
    return widened.view(np.float32)


def as_numpy(core: _core.Tensor, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """The work of `__array__`."""
    if core.device != "cpu":
        raise TypeError(f"the values are on {core.device}; bring them back with .to('cpu')")
    if copy is False and not core.is_buffer:
        raise ValueError("NumPy has no bfloat16, so the values must be copied into float32")
    return np.array(to_numpy(core), dtype=dtype, copy=copy)


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional library, which this never imports."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def has_arrow(value: object) -> bool:
    """Whether another library's object exports Arrow data."""
    kind = type(value)
    exports = hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__")
    return exports and not _is_nested(value)


def _is_nested(value: object) -> bool:
    return isinstance(getattr(value, "_core", None), _core.Nested)


def through_dlpack(value: object, *, must_share: bool = False) -> _core.Tensor | None:
    """`value` if it has `__dlpack__`. NumPy's arrays have a shorter way."""
    if isinstance(value, np.ndarray | np.generic) or not hasattr(value, "__dlpack__"):
        return None
    take = _torch.take_dense if _torch.is_tensor(value) else _dlpack.take
    return take(value, must_share=must_share)


def to_tensor(value: object) -> _core.Tensor:
    """Any dense array, copied only if it is strided, misaligned or in the other byte order."""
    if type(value) is np.ndarray and (borrowed := _core.Tensor.borrow(value)) is not None:
        return borrowed
    if isinstance(value, Tensor):
        return value._core
    if isinstance(value, _core.Tensor):
        return value
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        first = np.argwhere(np.ma.getmaskarray(value))[0].tolist()
        raise ValueError(f"the element at {first} is masked; say what it is with .filled(value)")
    # NumPy would take a null for NaN.
    if has_arrow(value) and not type(value).__module__.startswith("pandas"):
        arrow = _core.ArrowColumns.of(value, _core.ArrowOptions(False, None, 0))
        if arrow.names == [""] and not (column := arrow.get("")).axes:
            return column.values
    if (shared := through_dlpack(value)) is not None:
        return shared
    array = np.asarray(value)
    if (borrowed := _core.Tensor.borrow(array)) is not None:
        return borrowed
    if array.dtype.name == "bfloat16":
        return to_tensor(array.view(np.uint16)).view("bfloat16")
    if array.dtype.kind in "biuf":
        native = np.array(array, dtype=array.dtype.name, order="C")
        if (borrowed := _core.Tensor.borrow(native)) is not None:
            return borrowed
    what = f"dtype {array.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise TypeError(f"expected an array of bools, integers or floats of up to 64 bits, not {what}")


def to_integers(value: object, what: str) -> _core.Tensor:
    """A list of integers, from any device, as int64 on the CPU."""
    array = to_numpy(to_tensor(value).to("cpu"))
    if array.ndim != 1:
        raise ValueError(f"{what} must have one axis, not the shape {list(array.shape)}")
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers, not {array.dtype}")
    if array.dtype == np.uint64 and array.max(initial=0) >> 63:
        raise OverflowError(f"{what} must fit in int64, and {array.max()} does not")
    return to_tensor(array.astype(np.int64, copy=False))


def flatten(core: _core.Tensor) -> tuple[NDArray[Any], str, str]:
    """A tensor as things that pickle, for `unflatten`."""
    here = core.to("cpu")
    return np.asarray(here if here.is_buffer else here.view("uint16")), core.dtype, core.device


def unflatten(bits: NDArray[Any], dtype: str, device: str) -> _core.Tensor:
    return to_tensor(bits).view(dtype).to(device)


def _restore_tensor(bits: NDArray[Any], dtype: str, device: str) -> Tensor:
    return Tensor(unflatten(bits, dtype, device))
