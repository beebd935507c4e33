"""What the tucker and encoder suites share: checking a result, and the engines of a dense layer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

import tensorwise as tw
from comparison.case import Array, Form, Skip, first_difference


@dataclass
class Reference:
    expected: Array
    # As a share of the largest value.
    tolerance: float = field(default=1e-4, kw_only=True)
    device: str = field(default="cpu", kw_only=True)

    def disagreement(self, values: Any) -> str | None:
        actual = np.asarray(values)
        if actual.shape != self.expected.shape:
            return f"its shape is {actual.shape}, not {self.expected.shape}"
        allowed = self.tolerance * np.abs(self.expected).max()
        return first_difference(actual.reshape(-1), self.expected.reshape(-1), allowed)


@dataclass
class Product(Reference):
    """`x @ weight.T`."""

    x: torch.Tensor
    weight: torch.Tensor

    @classmethod
    def of(cls, x: torch.Tensor, weight: torch.Tensor) -> "Product":
        return cls((x.double() @ weight.double().T).numpy(), x, weight.contiguous())


class PackedLinear(torch.nn.Module):
    """oneDNN's product, with the weights packed once for about `rows` rows."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, rows: int) -> None:
        super().__init__()
        if not torch.backends.mkldnn.is_available():
            raise Skip("this PyTorch has no oneDNN")
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        self.offset = bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.offset, "none", [], "")


def dense(case: Product) -> list[Form]:
    """Our own, with the rows as an array, as one member, and as a member each."""
    f, rows = tw.compile("x @ w.T").bind(w=case.weight), case.x.numpy()
    whole, each = tw.from_lengths(rows, [len(rows)]), tw.from_stacked(rows)
    return [
        Form(lambda: f(x=rows)),
        Form(lambda: f(x=whole), lambda y: y.values),
        Form(lambda: f(x=each), lambda y: y.values),
    ]


def onednn(case: Product) -> list[Form]:
    x, packed = case.x, PackedLinear(case.weight, None, len(case.x)).packed
    linear = torch.ops.mkldnn._linear_pointwise.default
    return [Form(lambda: linear(x, packed, None, "none", [], ""))]


def torch_dense(case: Product) -> list[Form]:
    """PyTorch's default BLAS, with the weights in either order."""
    x, weight, transposed = case.x, case.weight, case.weight.T.contiguous()
    linear = torch.nn.functional.linear
    return [Form(lambda: linear(x, weight)), Form(lambda: torch.mm(x, transposed))]
