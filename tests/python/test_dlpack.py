"""DLPack in and out, against NumPy. tests/cuda has the rules for streams."""

import ctypes
import gc
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import tensorwise as tw
from tensorwise import _core, _tensor


class Foreign:
    """Hides all of an array but the protocol. `edit` changes the struct at the address it gets."""

    def __init__(self, array, edit=None):
        self.array, self.edit = array, edit

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        if self.edit:
            self.edit(struct_in(capsule))
        return capsule


class Legacy(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def struct_in(capsule):
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor_versioned")


def setting(offset, kind, value):
    return lambda struct: setattr(kind.from_address(struct + offset), "value", value)


def taken(value):
    return tw.to_device(value, "cpu")


def ours(array):
    return tw.Tensor(_tensor.to_tensor(array))


@pytest.mark.parametrize("code", "?bhilBHILefd")
@pytest.mark.parametrize("form", [Foreign, Legacy])
def test_every_dtype_is_shared_both_ways(code, form):
    array = np.arange(6).reshape(2, 1, 3).astype(code)
    for result in taken(form(array)), np.from_dlpack(form(ours(array))):
        np.testing.assert_array_equal(result, array, strict=True)
        assert result.ctypes.data == array.ctypes.data


def test_other_layouts_are_copied():
    array = np.arange(24.0).reshape(2, 3, 4)
    misaligned = np.frombuffer(b"." + array.tobytes(), offset=1)
    repeated = np.broadcast_to(array[0, 0], (5, 4))
    for view in (
        array.T,
        array[::-1, :, ::2],
        repeated,
        misaligned,
        array[:, :0],
        array[1, 2, 3, ...],
    ):
        np.testing.assert_array_equal(taken(Foreign(view)), view, strict=True)


def test_byte_offset_and_pinned_memory():
    array = np.arange(4.0)
    assert taken(Foreign(array[:3], setting(72, ctypes.c_uint64, 8))).tolist() == [1, 2, 3]
    assert taken(Foreign(array, setting(40, ctypes.c_int32, 3))).ctypes.data == array.ctypes.data


@pytest.mark.parametrize(
    "offset, kind, value, words",
    [
        (0, ctypes.c_uint32, 2, r"DLPack 2\.\d+ cannot be read"),
        (40, ctypes.c_int32, 8, "type 8 is neither the CPU nor a CUDA device"),
        (48, ctypes.c_int32, -1, "rank -1"),
        (52, ctypes.c_uint8, 5, "a complex"),
        (54, ctypes.c_uint16, 4, "4 lanes"),
    ],
)
def test_what_is_refused_is_still_deleted_once(offset, kind, value, words):
    array = np.arange(4.0)
    before = sys.getrefcount(array)
    with pytest.raises(ValueError, match=words):
        taken(Foreign(array, setting(offset, kind, value)))
    gc.collect()
    assert sys.getrefcount(array) == before


def test_read_only_stays_so():
    array = np.arange(3.0)
    assert taken(Foreign(array)).flags.writeable and np.from_dlpack(ours(array)).flags.writeable
    assert not taken(Legacy(array)).flags.writeable
    array.flags.writeable = False
    assert not taken(Foreign(array)).flags.writeable
    assert not np.from_dlpack(ours(array), copy=False).flags.writeable
    assert not np.shares_memory(np.from_dlpack(ours(array)), array)
    with pytest.raises(BufferError, match="read-only"):
        ours(array).__dlpack__(copy=False)


def test_export_options():
    array = np.arange(3.0)
    assert not np.shares_memory(np.from_dlpack(ours(array), copy=True), array)
    capsule = ours(array).__dlpack__(max_version=(1, 0), copy=True)
    assert ctypes.c_uint64.from_address(struct_in(capsule) + 24).value == 2
    with pytest.raises(BufferError, match="without a copy"):
        ours(array).__dlpack__(dl_device=(2, 0), copy=False)
    with pytest.raises(BufferError, match="type 8"):
        ours(array).__dlpack__(dl_device=(8, 0))
    with pytest.raises(ValueError, match="no DLPack stream for the CPU"):
        ours(array).__dlpack__(stream=1)


def test_it_serves_wherever_an_array_does():
    x = tw.from_offsets(Foreign(np.arange(3.0)), Legacy(np.array([0, 1, 3], np.int32)))
    assert tw.eval("sum(x) * k", x=x, k=Foreign(np.array(2.0))).tolist() == [0, 6]
    twice, out = tw.compile("k * 2"), np.zeros(4)
    twice.run_into(Foreign(out[:2]), k=np.ones(2))
    assert out.tolist() == [2, 2, 0, 0]
    with pytest.raises(TypeError, match="must be row-major"):
        twice.run_into(Foreign(out[::2]), k=np.ones(2))


@pytest.mark.parametrize("form", [Foreign, Legacy])
def test_owners_live_as_long_as_their_last_user(form):
    array = np.arange(3.0)
    alive = weakref.ref(array)
    imported = ours(form(array))
    users = [np.from_dlpack(Foreign(imported)), imported.__dlpack__(max_version=(1, 0), copy=False)]
    del array, imported
    users.pop(0)
    assert alive() is not None
    thread = threading.Thread(target=users.clear)
    thread.start()
    thread.join()
    assert alive() is None


def test_a_deleter_needs_no_gil():
    array = np.arange(3.0)
    alive = weakref.ref(array)
    capsule = ours(array).__dlpack__(max_version=(1, 0))
    struct, used = struct_in(capsule), b"used_dltensor_versioned"
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), used)
    del array, capsule
    assert alive() is not None
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ctypes.c_void_p.from_address(struct + 16).value)(struct)
    assert alive() is None


def test_stream_blocks_nest_and_belong_to_their_thread():
    def current():
        _core.exchange_stream(handle := _core.exchange_stream(0))
        return handle

    seen = []
    with tw.cuda_stream(SimpleNamespace(__cuda_stream__=lambda: (0, 16))):
        with pytest.raises(KeyError), tw.cuda_stream(SimpleNamespace(cuda_stream=32)):
            seen.append(current())
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(current()))
        thread.start()
        thread.join()
        seen.append(current())
    assert [*seen, current()] == [32, 0, 16, 0]
    with pytest.raises(TypeError, match="__cuda_stream__"), tw.cuda_stream("fast"):
        pass
