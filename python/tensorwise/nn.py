"""Transformer encoders, ResNet, and factorised and low-bit layers, for inference.

`options` are the keywords of `tw.compile`, such as `device`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from . import _core
from ._checks import FilePath, choice, converted, integer
from ._constructors import nested
from ._convert import to_result, to_value
from ._function import compile
from ._nested import NestedTensor
from ._tensor import to_tensor

__all__ = ["Encoder", "FactorizedLinear", "LowBitConv2d", "LowBitLinear", "ResNet"]

_Output: TypeAlias = Literal["tokens", "pooled", "logits"]
_Form: TypeAlias = Literal["factorized", "dense"]
_Mode: TypeAlias = Literal["tnn", "tbn", "btn", "bnn"]
_Layout: TypeAlias = Literal["nchw", "nhwc"]


def __dir__() -> list[str]:
    return __all__


class Encoder:
    """A BERT-style, ViT or AST model over a nested batch, with no padding.

    It is immutable, and safe to call from many threads.
    """

    def __init__(self, core: _core.Encoder) -> None:
        if not isinstance(core, _core.Encoder):
            raise TypeError("make an Encoder with Encoder.load")
        self._encoder = core

    @classmethod
    def load(cls, folder: FilePath, **options: Any) -> Encoder:
        """Reads a Hugging Face folder: config.json, and model.safetensors or its shards."""
        return cls(_core.Encoder.load(os.fsencode(folder), _with_options(options)))

    @property
    def device(self) -> str:
        return self._encoder.device

    @property
    def max_tokens(self) -> int:
        """The longest sequence that the model has positions for."""
        return self._encoder.max_tokens

    def __call__(
        self, inputs: object, output: _Output = "tokens", *, token_types: object = None
    ) -> NestedTensor:
        """A member of `inputs` is a sequence of token ids, an image [channels, height, width] or a
        spectrogram [frames, mels]. The items of a list and the rows of an array are members.

        For each, "tokens" gives the last hidden state, "pooled" one vector, and "logits" the
        classifier's. `token_types` has each token's segment, by default 0.
        """
        return NestedTensor(self._encoder.run(*_encoder_arguments(inputs, output, token_types)))

    def profile(
        self, inputs: object, output: _Output = "tokens", *, token_types: object = None
    ) -> _core.ProfileReport:
        """Times such a call, with a row for each operation, summed over the layers."""
        return self._encoder.profile(*_encoder_arguments(inputs, output, token_types))

    def __repr__(self) -> str:
        return f"<tensorwise.nn.Encoder of up to {self.max_tokens} tokens, on {self.device}>"


class FactorizedLinear:
    """`x @ W.T + bias`, from a copy of W's factors in tensorly-torch's layout.

    With `form="factorized"` each call applies the factors, and with "dense" W is rebuilt once. The
    default is whichever is estimated to be faster. It is immutable, and safe to call from many
    threads.
    """

    def __init__(self, core: _core.FactorizedLinear) -> None:
        if not isinstance(core, _core.FactorizedLinear):
            raise TypeError(
                "make a FactorizedLinear with from_tucker, from_cp or from_tensor_train"
            )
        self._layer = core

    @classmethod
    def from_tucker(
        cls,
        core: object,
        factors: Iterable[object],
        output_modes: int,
        bias: object = None,
        *,
        form: _Form | None = None,
        **options: Any,
    ) -> FactorizedLinear:
        """A factor is [size, rank], and `core` has an axis of each rank. The first `output_modes`
        factors are the output's."""
        given = _weight("core", core), *_modes(factors, output_modes)
        return cls(_core.FactorizedLinear.from_tucker(*given, *_settings(bias, form, options)))

    @classmethod
    def from_cp(
        cls,
        weights: object,
        factors: Iterable[object],
        output_modes: int,
        bias: object = None,
        *,
        form: _Form | None = None,
        **options: Any,
    ) -> FactorizedLinear:
        """A factor is [size, rank], and `weights` is [rank]. The first `output_modes` factors are
        the output's."""
        given = _weight("weights", weights), *_modes(factors, output_modes)
        return cls(_core.FactorizedLinear.from_cp(*given, *_settings(bias, form, options)))

    @classmethod
    def from_tensor_train(
        cls,
        cores: Iterable[object],
        bias: object = None,
        *,
        form: _Form | None = None,
        **options: Any,
    ) -> FactorizedLinear:
        """A core is [rank, output size, input size, next rank], as in tensorly-torch's BlockTT."""
        given = _weights("core", cores)
        return cls(_core.FactorizedLinear.from_tensor_train(given, *_settings(bias, form, options)))

    @property
    def form(self) -> _Form:
        return "dense" if self._layer.form is _core.LinearForm.dense else "factorized"

    @property
    def device(self) -> str:
        return self._layer.device

    @property
    def in_features(self) -> int:
        return self._layer.in_features

    @property
    def out_features(self) -> int:
        return self._layer.out_features

    def __call__(self, x: object) -> Any:
        """Takes the last axis of an array, or of each member of a nested tensor, from
        `in_features` to `out_features`."""
        made = self._layer.run(x._core if type(x) is NestedTensor else x)
        if type(made) is _core.Nested:
            return NestedTensor(made)
        if made is None:
            made = self._layer.run(to_value(x))
            assert made is not None
        return to_result(made)

    def profile(self, x: object) -> _core.ProfileReport:
        """Calls twice, and times the stages of the second call."""
        return self._layer.profile(to_value(x))

    def __repr__(self) -> str:
        sizes = f"{self.in_features} to {self.out_features}"
        return f"<tensorwise.nn.FactorizedLinear from {sizes}, {self.form}, on {self.device}>"


class _LowBitLayer:
    _layer: _core.LowBitConv2d | _core.LowBitLinear

    @property
    def device(self) -> str:
        return self._layer.device

    def __call__(self, x: object, thresholds: object) -> Any:
        """The inputs are the members of a nested tensor or the items of a list, which give a nested
        tensor, or lie along axis 0 of an array, which gives an array. `thresholds` has a value for
        each input, or one for all."""
        return to_result(self._layer.run(_batch("x", x), _thresholds(thresholds)))

    def profile(self, x: object, thresholds: object) -> _core.ProfileReport:
        """Calls twice, and times the stages of the second call."""
        return self._layer.profile(_batch("x", x), _thresholds(thresholds))

    def __repr__(self) -> str:
        return f"<tensorwise.nn.{type(self).__name__} on {self.device}>"


class LowBitConv2d(_LowBitLayer):
    """The exact convolution of ternary or binary images and filters, padded with zeros.

    `weights` is [filters, channels, height, width]. The first letter of `mode` is for the images,
    and the second for the filters unless it is "n". The sums are multiplied by `scale`, `bias` is
    added, and what is then below 0 is multiplied by `prelu`. Like `thresholds`, each has a value
    for each filter, or one for all. It is immutable, and safe to call from many threads.
    """

    def __init__(
        self,
        weights: object,
        thresholds: object,
        mode: _Mode,
        *,
        stride: int | tuple[int, int] = 1,
        padding: int | tuple[int, int] = 0,
        layout: _Layout = "nchw",
        scale: object = None,
        bias: object = None,
        prelu: object = None,
        **options: Any,
    ) -> None:
        self._layer = _core.LowBitConv2d.create(
            *_low_bit(weights, thresholds, mode, options, scale=scale, bias=bias, prelu=prelu),
            _sides("stride", stride),
            _sides("padding", padding),
            choice("layout", _core.ImageLayout, layout),
        )


class LowBitLinear(_LowBitLayer):
    """`x @ weights.T` of ternary or binary values, on the last axis of each input.

    `weights` is [out, in], and the other arguments are as for `LowBitConv2d`.
    """

    def __init__(
        self,
        weights: object,
        thresholds: object,
        mode: _Mode,
        *,
        scale: object = None,
        bias: object = None,
        prelu: object = None,
        **options: Any,
    ) -> None:
        self._layer = _core.LowBitLinear.create(
            *_low_bit(weights, thresholds, mode, options, scale=scale, bias=bias, prelu=prelu)
        )


class ResNet:
    """ResNet-18 over images of mixed sizes. It is immutable, and safe to call from many threads."""

    def __init__(self, core: _core.ResNet) -> None:
        if not isinstance(core, _core.ResNet):
            raise TypeError("make a ResNet with ResNet.load")
        self._model = core

    @classmethod
    def load(
        cls,
        folder: FilePath,
        mode: _Mode | None = None,
        *,
        layout: _Layout = "nchw",
        **options: Any,
    ) -> ResNet:
        """Reads a folder of timm's: config.json and model.safetensors.

        With a `mode`, as of `LowBitConv2d`, every convolution but the first is low-bit. A model
        that was not trained for that loses its accuracy.
        """
        kind = None if mode is None else choice("mode", _core.LowBitMode, mode)
        order = choice("layout", _core.ImageLayout, layout)
        return cls(_core.ResNet.load(os.fsencode(folder), kind, order, _with_options(options)))

    @property
    def device(self) -> str:
        return self._model.device

    @property
    def blocks(self) -> int:
        """How many residual blocks there are."""
        return self._model.blocks

    def __call__(self, images: object) -> Any:
        """The logits of each image: a nested tensor of a nested tensor or a list, and an array of
        an array."""
        return to_result(self._model.run(_batch("images", images)))

    def block(self, index: int, x: object) -> Any:
        """Runs one residual block. In either layout, `x` and the result have channels last."""
        return to_result(self._model.block(integer("index", index), _batch("x", x)))

    def profile(self, images: object) -> _core.ProfileReport:
        """Times a call, with a row for each operation of each block."""
        return self._model.profile(_batch("images", images))

    def __repr__(self) -> str:
        return f"<tensorwise.nn.ResNet of {self.blocks} blocks, on {self.device}>"


def _with_options(options: dict[str, Any]) -> _core.Function:
    return compile("x", **options)._core


def _batch(name: str, value: object) -> _core.Nested | _core.Tensor:
    if isinstance(value, list | tuple):
        return converted(name, nested, value)._core
    return converted(name, to_value, value)


def _thresholds(value: object) -> _core.Nested | _core.Tensor:
    return converted("thresholds", to_value, value)


def _members(name: str, value: object) -> _core.Nested:
    if isinstance(value, str):
        raise TypeError(f"{name}: expected token ids, from a tokeniser, and not text")
    made = _batch(name, value)
    if isinstance(made, _core.Nested):
        return made
    return converted(name, _core.Nested.from_stacked, made)


def _encoder_arguments(
    inputs: object, output: str, token_types: object
) -> tuple[_core.Nested, _core.EncoderOutput, _core.Nested | None]:
    types = None if token_types is None else _members("token_types", token_types)
    return _members("inputs", inputs), choice("output", _core.EncoderOutput, output), types


def _weight(name: str, value: object) -> _core.Tensor:
    return converted(name, to_tensor, value)


def _weights(name: str, values: Iterable[object]) -> list[_core.Tensor]:
    return [_weight(f"{name} {i}", value) for i, value in enumerate(values)]


def _modes(factors: Iterable[object], output_modes: int) -> tuple[list[_core.Tensor], int]:
    return _weights("factor", factors), integer("output_modes", output_modes)


def _settings(
    bias: object, form: str | None, options: dict[str, Any]
) -> tuple[_core.Tensor | None, _core.LinearForm | None, _core.Function]:
    return (
        None if bias is None else _weight("bias", bias),
        None if form is None else choice("form", _core.LinearForm, form),
        _with_options(options),
    )


def _low_bit(
    weights: object, thresholds: object, mode: str, options: dict[str, Any], **endings: object
) -> tuple[_core.Tensor, _core.Tensor, _core.LowBitMode, list[_core.Tensor | None], _core.Function]:
    return (
        _weight("weights", weights),
        _weight("thresholds", thresholds),
        choice("mode", _core.LowBitMode, mode),
        [None if value is None else _weight(name, value) for name, value in endings.items()],
        _with_options(options),
    )


def _sides(name: str, value: object) -> list[int]:
    sides = value if isinstance(value, list | tuple) else (value, value)
    if len(sides) != 2 or not all(hasattr(side, "__index__") for side in sides):
        raise TypeError(f"{name} must be an integer or a pair of them, not {value!r}")
    return [integer(name, side, bits=64) for side in sides]
