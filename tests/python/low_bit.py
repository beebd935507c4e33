"""Low-bit layers and ResNet-18 in PyTorch, for tests on either device."""

import json

import numpy as np
import torch
from images import MODES as KINDS
from images import quantised
from torch import nn
from torch.nn import functional

import tensorwise as tw

MODES = ["tnn", "tbn", "btn", "bnn"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def uniform(count):
    return np.random.default_rng(count).random(count, np.float32)


def arranged(image, layout):
    return np.moveaxis(image, -3, -1) if layout == "nhwc" else image


def assert_members(result, wanted, **tolerance):
    for got, expected in zip(result.to("cpu").unbind(), wanted, strict=True):
        np.testing.assert_allclose(got, expected, **{"rtol": 0} | tolerance, strict=True)


def endings_for(count):
    """Quarters, so that they round nothing."""
    return dict(zip(("scale", "bias", "prelu"), np.round(normal(3, count) * 4) / 4, strict=True))


def ended(y, scale=1, bias=0, prelu=1):
    y = y * scale + bias
    return np.where(y < 0, y * prelu, y)


def check_convolution(mode, layout, shape, device="cpu", **endings):
    channels, height, width, filters, kernel, padding, stride = shape
    w, u, t = normal(filters, channels, *kernel), uniform(filters), uniform(3) + 0.125
    layer = tw.nn.LowBitConv2d(
        w, u, mode, stride=stride, padding=padding, layout=layout, device=device, **endings
    )
    left, right = KINDS[mode]

    def expected(image, threshold):
        operands = quantised(left, image, threshold), quantised(right, w, u[:, None, None, None])
        y = functional.conv2d(*map(torch.from_numpy, operands), None, stride, padding).numpy()
        return arranged(np.moveaxis(ended(np.moveaxis(y, 0, -1), **endings), -1, 0), layout)

    mixed = [normal(channels, height + more, width + 2 * (more % 2)) for more in (0, 3, 2)]
    x = tw.nested([arranged(image, layout) for image in mixed]).to(device)
    assert_members(layer(x, t), map(expected, mixed, t))
    dense = normal(3, channels, height, width)
    y = layer(tw.to_device(arranged(dense, layout), device), tw.to_device(t, device))
    wanted = np.stack(list(map(expected, dense, t)))
    np.testing.assert_array_equal(tw.to_device(y, "cpu"), wanted, strict=True)


def check_linear(mode, device="cpu", **endings):
    w, u, t = normal(19, 70), uniform(19), uniform(3)
    layer = tw.nn.LowBitLinear(w, u, mode, device=device, **endings)
    left, right = KINDS[mode]

    def expected(rows, threshold):
        operands = quantised(left, rows, threshold), quantised(right, w, u[:, None])
        return ended(functional.linear(*map(torch.from_numpy, operands)).numpy(), **endings)

    for shapes in ([(5,), (0,), (33,)], [(2, 3), (1, 4), (2, 1)], [()] * 3):
        mixed = [normal(*shape, 70) for shape in shapes]
        assert_members(layer(tw.nested(mixed).to(device), t), map(expected, mixed, t))
    for dense in (normal(3, 70), normal(3, 2, 4, 70)):
        y = tw.to_device(layer(tw.to_device(dense, device), t), "cpu")
        np.testing.assert_array_equal(y, np.stack(list(map(expected, dense, t))), strict=True)


def levels(kind, x, is_filter):
    """One image or filter, quantised and scaled as the manual says."""
    size = x.abs()
    if kind == "binary":
        return torch.where(x < (0 if is_filter else size.mean()), -1, 1) * size.mean()
    kept = size > 0.7 * size.mean()
    return x.sign() * kept * (size[kept].mean() if kept.any() else 0)


class Conv(nn.Conv2d):
    mode = None

    def __init__(self, channels, filters, side, stride):
        super().__init__(channels, filters, side, stride, side // 2, bias=False)

    def forward(self, x):
        w = self.weight
        if self.mode:
            left, right = KINDS[self.mode]
            x = torch.stack([levels(left, image, False) for image in x])
            w = torch.stack([levels(right, one, True) for one in w])
        return functional.conv2d(x, w, None, self.stride, self.padding)


class Block(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.conv1, self.bn1 = Conv(channels, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = Conv(width, width, 3, 1), nn.BatchNorm2d(width)
        projection = Conv(channels, width, 1, stride), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*projection) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(y)) + self.downsample(x)).relu()


class ResNet(nn.Module):
    """With timm's names, in float64, for one image [channels, height, width] at a time."""

    def __init__(self, widths, classes):
        super().__init__()
        self.conv1, self.bn1 = Conv(3, widths[0], 7, 2), nn.BatchNorm2d(widths[0])
        self.blocks = []
        for stage, width in enumerate(widths):
            first = Block(widths[max(stage - 1, 0)], width, 2 if stage else 1)
            self.blocks += [first, Block(width, width, 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*self.blocks[-2:]))
        self.fc = nn.Linear(widths[-1], classes)
        self.double().eval().requires_grad_(False)

    def in_mode(self, mode):
        for block in self.blocks:
            for module in block.modules():
                module.mode = mode
        return self

    def block(self, index, x):
        return self.blocks[index](torch.from_numpy(x)[None].double())[0].float().numpy()

    def forward(self, image):
        x = self.bn1(self.conv1(torch.from_numpy(image)[None].double())).relu()
        x = nn.Sequential(*self.blocks)(functional.max_pool2d(x, 3, 2, 1))
        return self.fc(x.mean((2, 3)))[0].float().numpy()


def seeded_resnet(folder, widths):
    torch.manual_seed(0)
    model = ResNet(widths, 7)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            for values in (module.weight, module.bias, module.running_mean):
                values.normal_(std=0.7)
            module.running_var.uniform_(0.1, 1)
    tensors = model.float().state_dict()
    tw.save(folder / "model.safetensors", {name: x.numpy() for name, x in tensors.items()})
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18"}))
    return model.double()


def check_block(ours, theirs, index, sizes):
    """The last image is all zeros, so nothing is above its threshold."""
    channels = theirs.blocks[index].conv1.in_channels
    images = [np.maximum(normal(channels, *size), 0) * (1 + i) for i, size in enumerate(sizes)]
    images.append(np.zeros((channels, 2, 1), np.float32))
    x = tw.nested([arranged(image, "nhwc") for image in images]).to(ours.device)
    wanted = [arranged(theirs.block(index, image), "nhwc") for image in images]
    assert_members(ours.block(index, x), wanted, atol=1e-4, rtol=1e-5)
