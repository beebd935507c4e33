"""Calls through the Python package, beside PyTorch in the same process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import tensorwise as tw
from comparison.case import Array, Form, Peer, first_difference, tolerances
from comparison.race import Outcome, enter, race

LOSS = "mean((x - y)**2)"


@dataclass
class LossCase:
    xs: list[torch.Tensor]
    ys: list[torch.Tensor]
    device: str = "cpu"

    @classmethod
    def of(cls, members: int, *shape: int) -> "LossCase":
        random = torch.Generator().manual_seed(0)
        xs, ys = ([torch.randn(shape, generator=random) for _ in range(members)] for _ in "xy")
        return cls(xs, ys)

    def disagreement(self, values: Any) -> str | None:
        # Stands for a baseline that does only part of the work.
        if values is None:
            return None
        pairs = zip(self.xs, self.ys, strict=True)
        wanted = np.array([((x.double() - y) ** 2).mean().item() for x, y in pairs])
        allowed: Array = wanted * tolerances(np.array(self.xs[0].numel()))
        return first_difference(np.asarray(values), wanted, allowed)


def compiled(case: LossCase) -> list[Form]:
    f, x, y = tw.compile(LOSS), tw.nested(case.xs), tw.nested(case.ys)
    return [Form(lambda: f(x=x, y=y))]


def traced(case: LossCase) -> list[Form]:
    f = tw.tensorwise(lambda x, y: np.mean((x - y) ** 2))
    x, y = tw.nested(case.xs), tw.nested(case.ys)
    return [Form(lambda: f(x, y))]


def packing_too(case: LossCase) -> list[Form]:
    f = tw.compile(LOSS)
    return [Form(lambda: f(x=tw.nested(case.xs), y=tw.nested(case.ys)))]


def torch_loop(case: LossCase) -> list[Form]:
    def loop(loss: Callable[[Any, Any], Any]) -> Form:
        return Form(lambda: torch.stack([loss(x, y) for x, y in pairs]))

    pairs = list(zip(case.xs, case.ys, strict=True))
    return [loop(lambda x, y: torch.mean((x - y) ** 2)), loop(torch.nn.functional.mse_loss)]


def two_torch_operations(case: LossCase) -> list[Form]:
    """About the cheapest that there are, on one member."""
    x, y = case.xs[0], case.ys[0]
    return [Form(lambda: (x - y) * y, lambda _: None)]


def measure(part: str, threads: int) -> Iterator[tuple[str, Outcome]]:
    tw.set_num_threads(threads)
    peers: dict[str, Peer[LossCase]] = {"torch_loop": torch_loop, "ours_traced": traced}
    for name, case, more in [
        ("mse/uniform", LossCase.of(64, 1, 5000, 3), {"ours_packing_too": packing_too}),
        ("mse/small_call", LossCase.of(4, 8), {"two_torch_operations": two_torch_operations}),
    ]:
        if part in name:
            yield name, race(case, {**peers, **more}, enter(compiled, case)[0])
