"""Transformer encoders and factorised linear layers, for inference.

`options` are the keywords of `tw.compile`, such as `device`.
"""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from . import _core
from ._constructors import nested
from ._convert import blaming, to_result, to_value
from ._files import _Path
from ._function import _choose, compile
from ._nested import NestedTensor
from ._tensor import to_tensor

__all__ = ["Encoder", "FactorizedLinear"]

_Output: TypeAlias = Literal["tokens", "pooled", "logits"]
_Form: TypeAlias = Literal["factorized", "dense"]


class Encoder:
    """A BERT-style, ViT or AST model over a nested batch, with no padding.

    It is immutable, and safe to call from many threads.
    """

    def __init__(self, core: _core.Encoder) -> None:
        if not isinstance(core, _core.Encoder):
            raise TypeError("make an Encoder with Encoder.load")
        self._encoder = core

    @classmethod
    def load(cls, folder: _Path, **options: Any) -> Encoder:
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
        given = _weight("core", core), _weights("factor", factors), operator.index(output_modes)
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
        first = _weight("weights", weights)
        given = first, _weights("factor", factors), operator.index(output_modes)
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


def _with_options(options: dict[str, Any]) -> _core.Function:
    return compile("x", **options)._core


def _members(name: str, value: object) -> _core.Nested:
    try:
        if isinstance(value, str):
            raise TypeError("expected token ids, from a tokeniser, and not text")
        made = nested(value)._core if isinstance(value, list | tuple) else to_value(value)
        return made if isinstance(made, _core.Nested) else _core.Nested.from_stacked(made)
    except (TypeError, ValueError, OverflowError) as error:
        raise blaming(name, error) from None


def _encoder_arguments(
    inputs: object, output: str, token_types: object
) -> tuple[_core.Nested, _core.EncoderOutput, _core.Nested | None]:
    types = None if token_types is None else _members("token_types", token_types)
    return _members("inputs", inputs), _choose("output", _core.EncoderOutput, output), types


def _weight(name: str, value: object) -> _core.Tensor:
    try:
        return to_tensor(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise blaming(name, error) from None


def _weights(name: str, values: Iterable[object]) -> list[_core.Tensor]:
    return [_weight(f"{name} {i}", value) for i, value in enumerate(values)]


def _settings(
    bias: object, form: str | None, options: dict[str, Any]
) -> tuple[_core.Tensor | None, _core.LinearForm | None, _core.Function]:
    return (
        None if bias is None else _weight("bias", bias),
        None if form is None else _choose("form", _core.LinearForm, form),
        _with_options(options),
    )
