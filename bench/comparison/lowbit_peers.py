"""PyTorch's forms of a convolution and of ResNet-18, and its quantised values for checking ours."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional

ONE = [1, 1]
# Given an input and perhaps a residual, a convolution and whatever follows it.
Layer = Callable[..., Tensor]


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def quantised(letter: str, x: Tensor, threshold: Tensor) -> Tensor:
    if letter == "t":
        return (x > threshold).to(x.dtype) - (x < -threshold).to(x.dtype)
    return 1 - 2 * (x < threshold).to(x.dtype)


def letters(mode: str) -> tuple[str, str]:
    """Of the activations, and of the weights."""
    return mode[0], mode[0 if mode[1] == "n" else 1]


@dataclass
class Convolution:
    weight: Tensor
    bias: Tensor | None = None
    stride: int = 1
    relu: bool = False

    @property
    def geometry(self) -> tuple[list[int], list[int]]:
        """The stride and the padding."""
        return [self.stride] * 2, [self.weight.shape[2] // 2] * 2

    def eager(self, arrange: Callable[[Tensor], Tensor] = channels_last) -> Layer:
        weight = arrange(self.weight)

        def call(x: Tensor, residual: Tensor | None = None) -> Tensor:
            y = functional.conv2d(x, weight, self.bias, *self.geometry)
            y = y if residual is None else y.add_(residual)
            return y.relu_() if self.relu else y

        return call

    def packed(self) -> Layer:
        """As torch.compile has it: oneDNN, with the weights packed once and the rest fused."""
        stride, padding = self.geometry
        ops = torch.ops.mkldnn

        # Packed for another shape, they would be packed again in every call.
        @cache
        def settings(shape: torch.Size) -> tuple[object, ...]:
            geometry = padding, stride, ONE, 1
            weight = ops._reorder_convolution_weight(channels_last(self.weight), *geometry, shape)
            return weight, self.bias, *geometry

        def call(x: Tensor, residual: Tensor | None = None) -> Tensor:
            given = settings(x.shape)
            if residual is None:
                return ops._convolution_pointwise(
                    x, *given, "relu" if self.relu else "none", [], ""
                )
            return ops._convolution_pointwise_.binary(residual, x, *given, "add", 1, "relu", [], "")

        return call

    def int8(self, x: Tensor, largest_result: float) -> dict[str, Callable[[], Tensor]]:
        """Quantise, convolve and dequantise, with scales that were found beforehand."""
        # Quantised tensors are deprecated, and so far the fastest way to quantise.
        warnings.filterwarnings("ignore", "torch.quantize_per_tensor")
        # Activations have 7 bits, as by default on x86, where 8 can saturate the sums.
        scale, scales = x.abs().max().item() / 63, self.weight.abs().amax((1, 2, 3)) / 127
        zeros = torch.zeros(len(scales), dtype=torch.int64)
        weight = torch.quantize_per_channel(self.weight, scales, zeros, 0, torch.qint8)
        quantise = partial(torch.quantize_per_tensor, x, scale, 64, torch.quint8)
        geometry = *self.geometry, ONE, 1

        def by_engine(packed: object) -> Tensor:
            y = torch.ops.quantized.conv2d(quantise(), packed, largest_result / 127, 128)
            return y.dequantize()

        forms: dict[str, Callable[[], Tensor]] = {}
        for engine in ("fbgemm", "onednn"):
            if engine in torch.backends.quantized.supported_engines:
                torch.backends.quantized.engine = engine
                packed = torch.ops.quantized.conv2d_prepack(weight, None, *geometry)
                forms[engine] = partial(by_engine, packed)

        ops = torch.ops.onednn
        fused = ops.qconv_prepack(weight.int_repr(), scales, scale, 64, *geometry, x.shape)
        rest: tuple[object, ...]
        rest = fused, scales, zeros, None, *geometry, 1.0, 0, torch.float32, "none", [], ""
        forms["fused oneDNN"] = lambda: ops.qconv_pointwise(quantise().int_repr(), scale, 64, *rest)
        return forms


def levels(letter: str, x: Tensor, binary_share: float) -> Tensor:
    """Each image or filter as ResNet's modes have it, times its scale."""
    mean = x.abs().mean((1, 2, 3), keepdim=True)
    if letter == "b":
        return quantised(letter, x, binary_share * mean) * mean
    q = quantised(letter, x, 0.7 * mean)
    return q * (q * x).sum((1, 2, 3), keepdim=True) / q.abs().sum((1, 2, 3), keepdim=True).clamp(1)


class ResNet:
    """With batch norm folded. `make` gives each convolution's form; a `mode` is for checking."""

    def __init__(
        self, tensors: dict[str, Tensor], make: Callable[[Convolution], Layer], mode: str = ""
    ) -> None:
        def layer(conv: str, norm: str, stride: int, relu: bool = True, mode: str = mode) -> Layer:
            gain = tensors[f"{norm}.weight"] / (tensors[f"{norm}.running_var"] + 1e-5).sqrt()
            bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
            weight = tensors[f"{conv}.weight"]
            if mode:
                weight = levels(letters(mode)[1], weight.double(), 0).float()
            call = make(Convolution(weight * gain.view(-1, 1, 1, 1), bias, stride, relu))
            return (lambda x, *rest: call(levels(mode[0], x, 1), *rest)) if mode else call

        self.first = layer("conv1", "bn1", 2, False, "")
        self.blocks: list[tuple[Layer, Layer, Layer]] = []
        for name in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
            down = f"{name}.downsample"
            halves = f"{down}.0.weight" in tensors
            first = layer(f"{name}.conv1", f"{name}.bn1", 1 + halves)
            shortcut = layer(f"{down}.0", f"{down}.1", 2, False) if halves else lambda x: x
            self.blocks.append((first, layer(f"{name}.conv2", f"{name}.bn2", 1), shortcut))
        self.head = tensors["fc.weight"], tensors["fc.bias"]

    def stem(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(self.first(x), 3, 2, 1).relu_()

    def block(self, index: int, x: Tensor) -> Tensor:
        first, second, shortcut = self.blocks[index]
        return second(first(x), shortcut(x))

    def __call__(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for index in range(len(self.blocks)):
            x = self.block(index, x)
        return functional.linear(x.mean((2, 3)), *self.head)


def resnet_forms(tensors: dict[str, Tensor], x: Tensor) -> dict[str, Callable[[], Tensor]]:
    last = channels_last(x)
    return {
        "channels_last": partial(ResNet(tensors, Convolution.eager), last),
        "packed oneDNN": partial(ResNet(tensors, Convolution.packed), last),
    }
