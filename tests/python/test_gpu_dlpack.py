"""The streams that DLPack is given in Python. tests/cuda has what then waits for what."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tensorwise as tw


@pytest.fixture(scope="module")
def x(gpu):
    return tw.to_device(np.arange(4.0), "cuda")


class Producer:
    def __init__(self, tensor, log):
        self.tensor, self.log = tensor, log

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **options):
        self.log.append(options["stream"])
        return self.tensor.__dlpack__(**options)


def test_the_producer_is_given_our_stream_and_waits(x, stream):
    log = []
    # The emulator puts this off until something waits for it.
    queued = tw.eval("x * 2", x=Producer(x, log))
    with tw.cuda_stream(stream):
        assert tw.eval("x * 2", x=Producer(queued, log)).tolist() == [0, 4, 8, 12]
    assert log == [1, stream]


def test_export_options(x):
    assert x.__dlpack_device__() == (2, 0)
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="0 is no DLPack stream for CUDA"):
        x.__dlpack__(stream=0)
    with pytest.raises(ValueError, match="Arrow needs them on the CPU"):
        tw.from_stacked(x).__arrow_c_array__()


def test_pytorchs_own_stream_waits_for_a_call(x, stream, monkeypatch):
    """With a stand-in, since PyTorch refuses the emulator."""

    class Tensor(Producer):
        is_nested = requires_grad = False
        is_cuda, is_neg, device = True, lambda self: False, SimpleNamespace(index=0)

        def numpy(self):
            raise TypeError("it is on a GPU")

    log = []
    theirs = SimpleNamespace(cuda_stream=stream, device=Tensor.device, wait_stream=log.append)
    cuda = SimpleNamespace(
        device=contextlib.nullcontext,
        default_stream=lambda _: "ours",
        current_stream=lambda: theirs,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))
    result = tw.eval("x * 2", x=Tensor(x, log))
    assert log == [1, "ours"] and result.tolist() == [0, 2, 4, 6]
    with tw.cuda_stream(theirs):
        tw.eval("x * 2", x=Tensor(x, log))
    assert log[2:] == [stream]
