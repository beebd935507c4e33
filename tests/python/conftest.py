"""Fixtures that several files ask for."""

import ctypes

import pytest

import tensorwise as tw


@pytest.fixture(scope="module")
def one_thread_for_torch():
    """Its threads spin, so beside other tests it takes a hundred times as long."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def gpu():
    try:
        tw.synchronize()
    except RuntimeError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def stream(gpu):
    """The handle of a new CUDA stream."""
    driver, context, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return handle.value
