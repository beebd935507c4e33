"""The operators that stand for a call, and for its backward pass, in `torch.compile`'s graphs.

An operator takes only tensors, numbers and strings. Its `signature` is a function's key, the count
of arguments by position, and then `kind:name` for each argument. `tensorwise::call` gives two
tensors for each result: its values, and its offsets if they are new. Otherwise the second is empty,
and its shape says what the result is, since shapes are what tracing can see.
"""

from __future__ import annotations

import functools
import hashlib
import pickle
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from . import _core, _torch
from ._autograd import Call, Layout, differentiable
from ._checks import converted
from ._function import Function
from ._nested import RAGGED
from ._tensor import to_tensor
from ._torch import Packed, Stacked, checked_axis
from ._torch_forms import is_jagged, packed_layout, stacked_layout

# The last extent of such an empty tensor. From _LIKE_PACKED up, it counts the packed arguments: the
# result has that one's offsets.
_UNTRACEABLE, _SHARED, _STACKED, _LIKE_PACKED = range(4)

_functions: weakref.WeakValueDictionary[str, _core.Function] = weakref.WeakValueDictionary()
# A graph may outlive whatever else held its functions.
_in_graphs: dict[str, _core.Function] = {}


def register(function: _core.Function) -> tuple[str, _core.Function]:
    """A key, and what to hold so that it stays good. PyTorch keeps graphs on disk, so a key means
    the same function in every process."""
    key = hashlib.sha256(pickle.dumps(Function(function))).hexdigest()[:32]
    return key, _functions.setdefault(key, function)


def trace(key: str, positional: int, arguments: dict[str, Any]) -> list[Any] | None:
    """The results, or None if the operator cannot stand for this call. Dynamo reads this."""
    words, tensors, offsets, numbers, jagged = [key, str(positional)], [], [], [], []
    for name, value in arguments.items():
        if isinstance(value, (bool, int, float, torch.SymInt, torch.SymFloat)):
            words.append("number:" + name)
            numbers.append(value)
            continue
        if is_jagged(value):
            if value.lengths() is not None or value._ragged_idx != 1:
                return None
            jagged.append(True)
            value = Packed(value.values(), value.offsets())
        elif isinstance(value, Packed):
            jagged.append(False)
        kind = "shared:"
        if isinstance(value, Packed):
            offsets.append(value.offsets)
            kind, value = "packed:", value.values
        elif isinstance(value, Stacked):
            kind, value = "stacked:", value.values
        if not isinstance(value, torch.Tensor) or value.is_nested:
            return None
        words.append(kind + name)
        tensors.append(value)
    if not tensors:
        return None

    made = torch.ops.tensorwise.call(" ".join(words), tensors, offsets, numbers)
    results = []
    for values, theirs in zip(made[::2], made[1::2]):  # noqa: B905
        if theirs.ndim == 2 and theirs.shape[1] == _UNTRACEABLE:
            return None
        if theirs.ndim == 2 and theirs.shape[1] < _LIKE_PACKED:
            results.append(values)
            continue
        if theirs.ndim == 2:
            theirs = offsets[theirs.shape[1] - _LIKE_PACKED]
        if jagged and jagged[0]:
            results.append(torch.nested.nested_tensor_from_jagged(values, theirs.to(values.device)))
        else:
            results.append(Packed(values, theirs))
    return results


class _Signature:
    def __init__(self, text: str) -> None:
        key, positional, *words = text.split(" ")
        if key not in _functions:
            raise RuntimeError("this graph calls a tw.torch.function that has not been made here")
        self.function = _in_graphs.setdefault(key, _functions[key])
        self.positional = int(positional)
        kinds = {name: kind for kind, _, name in (word.partition(":") for word in words)}
        self.numbers = [name for name, kind in kinds.items() if kind == "number"]
        self.tensors = {name: kind for name, kind in kinds.items() if kind != "number"}
        self.packed = [name for name, kind in kinds.items() if kind == "packed"]

    def call(self, tensors: Sequence[Any], offsets: Sequence[Any], numbers: Sequence[Any]) -> Call:
        layouts: dict[str, Layout | None] = {}
        rest = iter(offsets)
        for (name, kind), values in zip(self.tensors.items(), tensors, strict=True):
            layouts[name] = converted(name, _layout, kind, values, rest)
        given = dict(zip(self.numbers, numbers, strict=True))
        return Call(self.function, layouts, given, self.positional)

    def explain(self, tensors: Sequence[Any], numbers: Sequence[Any]) -> _core.Explanation:
        """Fixes, for the graph, each extent that is fixed for us."""
        types = tuple(
            (str(t.dtype), str(t.device), *map(int, t.shape[kind != "shared" :]))
            for kind, t in zip(self.tensors.values(), tensors, strict=True)
        )
        return _explain(self, types, tuple(map(_number_type, numbers)))

    def mark(self, result: _core.ResultType) -> int | None:
        """What stands for its offsets; None if it has its own."""
        if not result.nested:
            return _SHARED
        if RAGGED not in result.shape:
            return _STACKED
        if RAGGED in result.shape[1:]:
            return _UNTRACEABLE
        return _LIKE_PACKED + self.packed.index(result.lengths_of) if result.lengths_of else None


_signature = functools.cache(_Signature)


def _number_type(number: Any) -> type:
    if isinstance(number, bool):
        return bool
    return int if isinstance(number, int | torch.SymInt) else float


def _layout(kind: str, values: Any, offsets: Iterator[Any]) -> Layout | None:
    if kind != "packed":
        return stacked_layout(values) if kind == "stacked" else None
    axis = checked_axis(values, next(offsets))
    if axis.total != len(values):
        raise ValueError(
            f"under torch.compile, the offsets must cover all {len(values)} rows, not {axis.total}"
        )
    return packed_layout(values, axis)


@functools.lru_cache(maxsize=1024)
def _explain(signature: _Signature, types: Any, numbers: tuple[type, ...]) -> _core.Explanation:
    """Of a batch with no members."""
    by_name: dict[str, Any] = {
        k: kind() for k, kind in zip(signature.numbers, numbers, strict=True)
    }
    nothing = _core.Axis.from_offsets(to_tensor(np.zeros(1, np.int64)))
    for (name, kind), (dtype, device, *shape) in zip(signature.tensors.items(), types, strict=True):
        dtype = dtype.removeprefix("torch.")
        zeros = np.zeros([0] * (kind != "shared") + shape, dtype.replace("bfloat", "uint"))
        values = by_name[name] = to_tensor(zeros).view(dtype).to(device)
        if kind == "packed":
            by_name[name] = _core.Nested.from_axis(values, nothing)
        elif kind == "stacked":
            by_name[name] = _core.Nested.from_stacked(values)
    first = signature.function.parameters[: signature.positional]
    return signature.function.explain(tuple(map(by_name.pop, first)), by_name)


def _offsets_device(tensors: Sequence[Any], offsets: Sequence[Any]) -> Any:
    return (offsets or tensors)[0].device


def _marker(mark: int, device: Any) -> Any:
    return torch.empty(0, mark, dtype=torch.int64, device=device)


def _call(text: str, tensors: list[Any], offsets: list[Any], numbers: list[Any]) -> list[Any]:
    signature, device = _signature(text), _offsets_device(tensors, offsets)
    call = signature.call(tensors, offsets, numbers)
    results = call.run(tensors)
    types = signature.explain(tensors, numbers)._results
    made = []
    for values, layout, result in zip(results, call.results, types, strict=True):
        if (mark := signature.mark(result)) is not None:
            made += [values.new_empty(0) if mark == _UNTRACEABLE else values, _marker(mark, device)]
        else:
            assert layout is not None
            made += [values, torch.tensor(np.array(layout.axes[0].offsets), device=device)]
    return made


def _fake_call(text: str, tensors: list[Any], offsets: list[Any], numbers: list[Any]) -> list[Any]:
    signature, device = _signature(text), _offsets_device(tensors, offsets)
    explanation = signature.explain(tensors, numbers)
    by_name = dict(zip(signature.tensors, tensors, strict=True))

    def unknown() -> Any:
        return torch.library.get_ctx().new_dynamic_size()

    stacked = [by_name[name] for name, kind in signature.tensors.items() if kind == "stacked"]
    counts = [each.shape[0] - 1 for each in offsets] + [each.shape[0] for each in stacked]
    drops = explanation._drops_members and any(result.nested for result in explanation._results)
    members = unknown() if drops else counts[0] if counts else 1
    made = []
    for result in explanation._results:
        mark, shape = signature.mark(result), result.shape
        if mark is None:
            shape = [unknown(), *shape[1:]]
        elif mark >= _LIKE_PACKED:
            shape = [by_name[result.lengths_of].shape[0], *shape[1:]]
        elif mark == _SHARED:
            shape = [unknown() if extent == RAGGED else extent for extent in shape]
        else:
            shape = [members, *shape] if mark == _STACKED else [0]
        made.append(tensors[0].new_empty(shape, dtype=getattr(torch, result.dtype)))
        if mark is None:
            made.append(torch.empty(members + 1, dtype=torch.int64, device=device))
        else:
            made.append(_marker(mark, device))
    return made


def _vjp(
    text: str,
    tensors: list[Any],
    offsets: list[Any],
    numbers: list[Any],
    needs: list[bool],
    cotangents: list[Any],
    their_offsets: list[Any],
) -> list[Any]:
    signature = _signature(text)
    call = signature.call(tensors, offsets, numbers)
    results: list[Layout | None] = []
    types = signature.explain(tensors, numbers)._results
    for values, own, result in zip(cotangents, their_offsets, types, strict=True):
        if values is None or (mark := signature.mark(result)) == _SHARED:
            results.append(None)
        elif mark == _STACKED:
            results.append(stacked_layout(values))
        else:
            axis = _torch.axis_of(own if mark is None else offsets[mark - _LIKE_PACKED])
            results.append(packed_layout(values, axis))
    call.results = results
    wanted = [name for name, need in zip(signature.tensors, needs, strict=True) if need]
    backward = call.backward(wanted, [each is not None for each in cotangents])
    return backward.run([*tensors, *(each for each in cotangents if each is not None)])


def _fake_vjp(
    text: str, tensors: list[Any], offsets: Any, numbers: Any, needs: list[bool], *_: Any
) -> list[Any]:
    return [each.new_empty(each.shape) for each, need in zip(tensors, needs, strict=True) if need]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Any]) -> None:
    ctx.text, tensors, offsets, ctx.numbers = inputs
    ctx.needs, ctx.packed = [each.requires_grad for each in tensors], len(offsets)
    ctx.save_for_backward(*tensors, *offsets, *(each for each in output[1::2] if each.ndim == 1))
    ctx.has_offsets = [each.ndim == 1 for each in output[1::2]]
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, cotangents: list[Any]) -> tuple[Any, ...]:
    signature, saved = _signature(ctx.text), iter(ctx.saved_tensors)
    tensors, offsets = [next(saved) for _ in ctx.needs], [next(saved) for _ in range(ctx.packed)]
    theirs = [next(saved) if has else None for has in ctx.has_offsets]
    wanted = differentiable(signature.function, [*signature.tensors], ctx.needs)
    gradients: dict[str, Any] = {}
    if wanted and any(each is not None for each in cotangents):
        needs = [name in wanted for name in signature.tensors]
        made = torch.ops.tensorwise.vjp(
            ctx.text, tensors, offsets, ctx.numbers, needs, cotangents[::2], theirs
        )
        gradients.update(zip(wanted, made, strict=True))
    # A list counts as one of tensors, with a gradient for each, unless it has something else.
    numbers: Any = None if ctx.numbers else []
    return None, [gradients.get(k) for k in signature.tensors], [None] * ctx.packed, numbers


def _define(name: str, more: str, real: Any, fake: Any) -> Any:
    schema = f"(str signature, Tensor[] tensors, Tensor[] offsets, Scalar[] numbers{more})"
    # A call reads offsets on the host, and allocates for itself.
    tags = (torch.Tag.cudagraph_unsafe,)
    operator = torch.library.custom_op(
        f"tensorwise::{name}", real, mutates_args=(), schema=f"{schema} -> Tensor[]", tags=tags
    )
    operator.register_fake(fake)
    return operator


_define("call", "", _call, _fake_call).register_autograd(_backward, setup_context=_save)
_define("vjp", ", bool[] needs, Tensor?[] cotangents, Tensor?[] their_offsets", _vjp, _fake_vjp)
