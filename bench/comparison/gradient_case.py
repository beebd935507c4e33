"""A case of the gradient suite: a loss for each member, and the gradients of their sum."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

# Of a value's size plus the typical size in its array.
TOLERANCE = 1e-3
# In float32, a point may take either of two neighbours that are almost equally near.
STRAY_NEIGHBOURS = 1e-3


@dataclasses.dataclass
class GradientCase:
    program: str
    # The arguments whose gradients are taken.
    wanted: list[str]
    # Every argument. One that has no offsets and is not shared has a row for each member.
    values: dict[str, Any]
    offsets: dict[str, Any]
    shared: list[str]
    device: str
    # The losses, and then the gradients.
    expected: list[Any] = dataclasses.field(default_factory=list)

    @property
    def count(self) -> int:
        return len(next(iter(self.offsets.values()))) - 1

    def members(self, name: str, count: int) -> list[Any]:
        """A tensor for each of the first members, or the one that they share."""
        values = self.values[name]
        if name in self.shared:
            return [values.detach()]
        if name not in self.offsets:
            return list(values[:count])
        offsets = self.offsets[name][: count + 1]
        return [each.detach() for each in values[: offsets[-1]].split(offsets.diff().tolist())]

    def in_float64(self) -> "GradientCase":
        values = {k: v.double() if v.is_floating_point() else v for k, v in self.values.items()}
        return dataclasses.replace(self, values=values)

    def step(self, loss: Callable[..., Any], arguments: dict[str, Any]) -> Callable[[], Any]:
        """Forward and backward under autograd."""
        leaves = {k: v.detach().requires_grad_(k in self.wanted) for k, v in arguments.items()}
        wanted = [leaves[name] for name in self.wanted]

        def call() -> Any:
            losses = loss(**leaves)
            return losses, *torch.autograd.grad(losses.sum(), wanted)

        return call

    def disagreement(self, values: list[Any]) -> str | None:
        names = ["the loss", *(f"the gradient of {name}" for name in self.wanted)]
        for name, actual, expected in zip(names, values, self.expected, strict=True):
            if actual.shape != expected.shape:
                return f"{name} has the shape {list(actual.shape)}, not {list(expected.shape)}"
            actual, expected = actual.detach().ravel(), expected.ravel()
            allowed = expected.abs()
            allowed.add_(allowed.mean()).mul_(TOLERANCE)
            wrong = ((actual - expected).abs_() <= allowed).logical_not_().nonzero()
            may_stray = self.program == "chamfer" and name != names[0]
            if len(wrong) > may_stray * STRAY_NEIGHBOURS * len(expected):
                first = int(wrong[0])
                return f"value {first} of {name} is {actual[first]}, not {expected[first]}"
        return None
