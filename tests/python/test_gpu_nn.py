"""Models and layers agree between the CPU and a GPU."""

import low_bit
import numpy as np
import pytest
from bert import write_bert

import tensorwise as tw

pytestmark = pytest.mark.usefixtures("gpu")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_an_encoder(tmp_path):
    write_bert(tmp_path)
    cpu, gpu = (tw.nn.Encoder.load(tmp_path, device=device) for device in ("cpu", "cuda"))
    ids = tw.nested([[3], list(range(19)), [29, 0, 4]])
    for output in ("tokens", "pooled"):
        result = gpu(ids.to("cuda"), output)
        assert result.device == gpu.device == "cuda:0"
        np.testing.assert_allclose(result.to("cpu").values, cpu(ids, output).values, atol=1e-5)
    with pytest.raises(ValueError, match="member 1: the token id at 0 is 30"):
        gpu(tw.nested([[3], [30]]).to("cuda"))
    with pytest.raises(ValueError, match="the inputs are on cpu but the model is on cuda:0"):
        gpu(ids)


def test_a_factorised_layer():
    given = normal(2, 3), [normal(5, 2), normal(6, 3)], 1, normal(5)
    cpu = tw.nn.FactorizedLinear.from_tucker(*given, form="dense")
    gpu = tw.nn.FactorizedLinear.from_tucker(*given, form="factorized", device="cuda")
    x = normal(3, 6)
    np.testing.assert_allclose(gpu(tw.to_device(x, "cuda")).to("cpu"), cpu(x), atol=1e-5)
    with pytest.raises(ValueError, match="x is on cpu but the layer is on cuda:0"):
        gpu(x)


def test_low_bit_layers():
    shape = 35, 3, 4, 5, (3, 2), 1, (2, 1)
    low_bit.check_convolution("tnn", "nchw", shape, "cuda", **low_bit.endings_for(5))
    low_bit.check_linear("bnn", "cuda")
    with pytest.raises(ValueError, match="x is on cpu but the layer is on cuda:0"):
        tw.nn.LowBitLinear(normal(2, 3), 0, "tbn", device="cuda")(normal(1, 3), 0)


def test_a_resnet(tmp_path):
    theirs = low_bit.seeded_resnet(tmp_path, (4, 4, 4, 4))
    ours = tw.nn.ResNet.load(tmp_path, device="cuda")
    mixed = [normal(3, 9, 20), normal(3, 12, 5)]
    low_bit.assert_members(ours(tw.nested(mixed).to("cuda")), map(theirs, mixed), atol=1e-4)
    with pytest.raises(ValueError, match="the images are on cpu but the model is on cuda:0"):
        ours(mixed)
    ours = tw.nn.ResNet.load(tmp_path, "tbn", device="cuda")
    low_bit.check_block(ours, theirs.in_mode("tbn"), 2, [(5, 4)])
