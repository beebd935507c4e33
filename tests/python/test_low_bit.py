"""Low-bit layers and ResNet-18 against PyTorch.

TENSORWISE_TEST_MODELS=1 also downloads the real ResNet-18, and needs timm.
"""

import json
import shutil

import images
import low_bit
import numpy as np
import pytest
import torch
from low_bit import MODES, arranged, assert_members, normal
from marks import full_size

import tensorwise as tw

SIZES = [(37, 50), (1, 1), (64, 33)]
pytestmark = pytest.mark.usefixtures("one_thread_for_torch")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("mode", MODES)
def test_a_convolution_is_exact(mode, layout):
    shape = 35, 6, 9, 21, (3, 2), (1, 2), (2, 1)
    plain = (MODES.index(mode) + (layout == "nchw")) % 2
    low_bit.check_convolution(mode, layout, shape, **{} if plain else low_bit.endings_for(21))


@full_size
@pytest.mark.parametrize("shape", images.SHAPES)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("mode", MODES)
def test_larger_convolutions_are_exact(mode, layout, shape):
    low_bit.check_convolution(mode, layout, shape, **low_bit.endings_for(shape[3]))


@pytest.mark.parametrize("mode", MODES)
def test_a_linear_layer_is_exact(mode):
    low_bit.check_linear(
        mode, **{"tnn": low_bit.endings_for(19), "bnn": {"prelu": 0}}.get(mode, {})
    )


def test_forms_of_the_arguments():
    w = np.array([1, -1, 0], np.int8).reshape(3, 1, 1, 1)
    layer = tw.nn.LowBitConv2d(w, 0, "tnn", scale=2)
    x = np.array([[[[1, -3]]], [[[5, 0]]]], np.float32)
    wanted = np.array([[0, -2], [2, 0]], np.float32).reshape(2, 1, 1, 2) * w.reshape(3, 1, 1)
    for same in (x, x.astype(np.float16), x.astype(np.int32), torch.from_numpy(x)):
        np.testing.assert_array_equal(layer(same, 2), wanted, strict=True)
    members = tw.nested([x[1, :, :, :1], *x], ragged=(0, 1, 2))[1:]
    for same in (list(x), tw.from_stacked(x), members):
        for thresholds in ([2, 4], tw.eval("mean(abs(x))", x=members)):
            assert_members(layer(same, thresholds), wanted)
    assert len(layer(x[:0], 2)) == 0
    assert layer.profile(x, 2).seconds > 0


def test_groups_are_kept():
    x = tw.from_stacked(normal(3, 2, 2, 2)).with_groups([0, 1, 3])
    for layer in (tw.nn.LowBitConv2d(x.values, 0, "bnn"), tw.nn.LowBitLinear([[1, 1]], 0, "bnn")):
        assert layer(x, [0, 1, 2]).groups[0].tolist() == [0, 1, 3]


def test_mistakes_with_a_layer_are_named():
    def refused(message, call, *arguments, kind=ValueError, **keywords):
        with pytest.raises(kind, match=message):
            call(*arguments, **keywords)

    conv, w = tw.nn.LowBitConv2d, normal(4, 3, 3, 3)
    refused("mode must be one of tnn, tbn, btn, bnn, not 'ttn'", conv, w, 0, "ttn")
    refused("layout must be one of nchw, nhwc", conv, w, 0, "tnn", layout="chw")
    refused(
        r"\[filters, channels, height, width\], not the shape \[3, 3, 3\]", conv, w[0], 0, "tnn"
    )
    refused("the weights are empty", conv, w[:0], 0, "tnn")
    refused(r"thresholds must .* each of the 4 filters, .* \[2\]", conv, w, [1, 2], "tnn")
    refused(r"bias must .* \[4, 1\]", conv, w, 0, "tnn", bias=normal(4, 1))
    refused("a stride must be 1 or more", conv, w, 0, "tnn", stride=(1, 0))
    refused("padding must be an integer or a pair", conv, w, 0, "tnn", padding=0.5, kind=TypeError)
    layer = conv(w, 0, "tnn")
    refused(r"\[images, channels, height, width\], not the shape \[3, 3, 3\]", layer, w[0], 0)
    refused(r"image 1 has the shape \[2, 3, 3\], .* 3 channels", layer, [w[0], w[0, :2]], 0)
    refused("member 1: the kernel's width of 3 is larger", layer, [w[0], w[0, :, :, :2]], 0)
    refused(r"each of the 4 inputs, .* \[3\]", layer, w, [1, 2, 3])
    refused("a member of the thresholds must be a scalar", layer, w, tw.nested([[1], [2, 3, 4]]))
    refused(r"the axes \[out, in\]", tw.nn.LowBitLinear, w, 0, "bnn")
    layer = tw.nn.LowBitLinear(normal(4, 5), 0, "bnn")
    refused("has length 3, but the layer takes 5 features", layer, w, 0)
    refused(r"\[batch, \.\.\., features\]", layer, normal(5), 0)


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnet")
    return folder, low_bit.seeded_resnet(folder, (8, 40, 40, 40))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_float_resnet(seeded, layout):
    ours, theirs = tw.nn.ResNet.load(seeded[0], layout=layout), seeded[1].in_mode(None)
    mixed, dense = [normal(3, *size) for size in SIZES], normal(2, 3, 40, 35)
    assert_members(ours([arranged(x, layout) for x in mixed]), map(theirs, mixed), atol=1e-4)
    wanted = np.stack(list(map(theirs, dense)))
    np.testing.assert_allclose(ours(arranged(dense, layout)), wanted, atol=1e-4, strict=True)
    assert ours(arranged(dense[:0], layout)).shape == (0, 7)
    assert "layer4.1" in str(ours.profile(arranged(dense, layout)))


@pytest.mark.parametrize("mode", MODES)
def test_a_low_bit_resnet(seeded, mode):
    ours, theirs = tw.nn.ResNet.load(seeded[0], mode), seeded[1].in_mode(mode)
    for index in range(ours.blocks):
        low_bit.check_block(ours, theirs, index, [(7, 10), (1, 1), (4, 3)])
    mixed = [normal(3, *size) for size in SIZES]
    assert_members(ours(mixed), map(theirs, mixed), atol=1e-4)


def test_mistakes_with_a_resnet_are_named(seeded, tmp_path):
    def refused(message, call, *arguments):
        with pytest.raises(ValueError, match=message):
            call(*arguments)

    model, load = tw.nn.ResNet.load(seeded[0]), tw.nn.ResNet.load
    refused(r"image 0 has the shape \[9, 9, 3\], .* 3 channels", model, normal(1, 9, 9, 3))
    refused("takes floats, .* not uint8", model, np.zeros((1, 3, 9, 9), np.uint8))
    refused("member 1: the kernel's height", model, [normal(3, 2, 2), normal(3, 0, 2)])
    refused("from 0 to 7, not 8", model.block, 8, normal(1, 2, 2, 8))
    refused("with 40 channels", model.block, 3, normal(1, 2, 2, 8))

    shutil.copytree(seeded[0], tmp_path, dirs_exist_ok=True)
    tensors = dict(tw.load(seeded[0] / "model.safetensors"))
    for name, message in [
        ("fc.weight", r"'fc.weight' cannot have the shape \[0\]"),
        ("layer2.0.bn1.bias", r"'layer2.0.bn1.bias' has the shape \[0\], but .* \[40\]"),
    ]:
        tw.save(tmp_path / "model.safetensors", tensors | {name: normal(0)})
        refused(message, load, tmp_path)
    for key, value in [("architecture", "resnet50"), ("global_pool", "max"), ("model_args", {})]:
        (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnet18", key: value}))
        refused(f"config.json: '{key}' is", load, tmp_path)


@full_size
@pytest.mark.parametrize("mode", [None, *MODES])
def test_the_real_resnet(mode):
    import timm
    from huggingface_hub import snapshot_download

    folder = snapshot_download("timm/resnet18.a1_in1k", allow_patterns=["*.json", "*.safetensors"])
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().requires_grad_(False)
    ours, theirs = tw.nn.ResNet.load(folder, mode), low_bit.ResNet((64, 128, 256, 512), 1000)
    theirs.in_mode(mode).load_state_dict(model.state_dict())
    for index in range(ours.blocks):
        low_bit.check_block(ours, theirs, index, [(14, 14), (9, 5)])
    if mode is None:
        mixed = [normal(3, *size) for size in [(224, 224), (288, 199), *SIZES]]
        wanted = [model(torch.from_numpy(x)[None])[0].numpy() for x in mixed]
        assert_members(ours(mixed), wanted, atol=1e-3)
