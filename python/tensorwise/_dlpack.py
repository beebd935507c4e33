"""DLPack's protocol, both ways, and the CUDA stream that it names."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from . import _core

# Kinds of device.
_CPU, _CUDA, _MANAGED = 1, 2, 13
# Stands for CUDA's legacy default stream.
DEFAULT_STREAM = 1


@contextlib.contextmanager
def cuda_stream(stream: Any) -> Iterator[None]:
    """Within the `with` block, this thread's work on a GPU goes on `stream`.

    That is a `cudaStream_t` as an integer, or an object such as `torch.cuda.Stream`. Outside any
    block, and on other devices than the stream's, work goes on the legacy default stream.
    """
    outer = _core.exchange_stream(_handle_of(stream))
    try:
        yield
    finally:
        _core.exchange_stream(outer)


def take(value: Any, *, must_share: bool = False) -> _core.Tensor:
    """The array of an object with `__dlpack__`."""
    kind, index = value.__dlpack_device__()
    stream = {"stream": _core.stream_on(index)} if kind in (_CUDA, _MANAGED) else {}
    try:
        try:
            capsule = value.__dlpack__(**stream, max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__(**stream)
    except BufferError as error:
        raise TypeError(f"this {type(value).__name__} cannot be shared: {error}") from None
    tensor, shared = _core.from_dlpack(capsule)
    if must_share and not shared:
        raise TypeError("a result must be row-major and aligned, and be shared by DLPack 1")
    return tensor


def device_of(tensor: _core.Tensor) -> tuple[int, int]:
    """The work of `__dlpack_device__`."""
    return (_CPU, 0) if tensor.device == "cpu" else (_CUDA, int(tensor.device.partition(":")[2]))


def give(
    tensor: _core.Tensor,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """The work of `__dlpack__`."""
    kind, index = device_of(tensor) if dl_device is None else dl_device
    moves = (kind, index) != device_of(tensor)
    if kind not in (_CPU, _CUDA):
        raise BufferError(f"the values cannot go to a DLPack device of type {int(kind)}")
    if moves and copy is False:
        raise BufferError(f"the values are on {tensor.device}, and cannot move without a copy")
    if stream not in (None, -1) and (kind == _CPU or operator.index(stream or 0) <= 0):
        raise ValueError(
            f"{stream} is no DLPack stream for {'the CPU' if kind == _CPU else 'CUDA'}"
        )
    # PyTorch ignores the flag, and would write to it.
    copy = copy or (copy is None and not tensor.writable)
    if moves:
        tensor = tensor.to("cpu" if kind == _CPU else f"cuda:{index}")
    elif copy:
        tensor = tensor.clone()
    versioned = max_version is not None and max_version[0] >= 1
    handle = None if stream == -1 else stream or DEFAULT_STREAM
    try:
        return _core.to_dlpack(tensor, versioned, handle, moves or bool(copy))
    except ValueError as error:
        raise BufferError(str(error)) from None


def _handle_of(stream: Any) -> int:
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        stream = (protocol() if callable(protocol) else protocol)[1]
    # PyTorch's and CuPy's names, from before that protocol.
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 1 << 64:
        raise TypeError(f"a CUDA stream is its handle, or has __cuda_stream__; {stream!r} is not")
    return handle
