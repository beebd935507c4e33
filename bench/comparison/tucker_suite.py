"""Factorised linear layers, beside the dense layers that they compress and tensorly-torch."""

from collections.abc import Iterator

import tensorly.plugins
import tltorch
import torch

import tensorwise as tw
from comparison.case import Form
from comparison.products import Product, dense, onednn, torch_dense
from comparison.race import Outcome, enter, race

BATCH = 4
# The input's modes and the output's.
SMALL = (4, 4), (2, 5)
LARGE = (4, 4, 4, 4, 4), (2, 4, 4, 4, 4)
CASES = {
    "small": ("tucker", SMALL),
    "large": ("tucker", LARGE),
    "large_cp": ("cp", LARGE),
    "large_train": ("blocktt", LARGE),
}


def converted(kind: str, theirs: tltorch.FactorizedLinear) -> tw.nn.FactorizedLinear:
    weight, modes = theirs.weight, len(theirs.out_tensorized_features)
    if kind == "tucker":
        return tw.nn.FactorizedLinear.from_tucker(weight.core, weight.factors, modes)
    if kind == "cp":
        return tw.nn.FactorizedLinear.from_cp(weight.weights, weight.factors, modes)
    return tw.nn.FactorizedLinear.from_tensor_train(weight.factors)


@torch.no_grad()
def measure_layer(kind: str, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> Outcome:
    torch.manual_seed(0)
    theirs = tltorch.FactorizedLinear(inputs, outputs, False, factorization=kind, rank=0.1)
    case = Product.of(torch.randn(BATCH, theirs.in_features), theirs.weight.to_matrix())
    ours, rows = converted(kind, theirs), case.x.numpy()

    def tensorly_torch(case: Product) -> list[Form]:
        def call(implementation: str) -> torch.Tensor:
            theirs.implementation = implementation
            return theirs(case.x)

        return [Form(lambda: call("factorized")), Form(lambda: call("reconstructed"))]

    peers = {"dense": dense, "onednn": onednn, "torch_dense": torch_dense}
    # As for `dense`. Giving the result to NumPy takes a microsecond.
    each = tw.from_stacked(rows)
    forms = [Form(lambda: ours(rows)), Form(lambda: ours(each), lambda y: y.values)]
    sample = enter(lambda _: forms, case)[0]
    return race(case, peers | {"tltorch": tensorly_torch}, sample)


def measure(part: str, threads: int) -> Iterator[tuple[str, Outcome]]:
    tw.set_num_threads(threads)
    # Finds each contraction's best order, once.
    tensorly.plugins.use_opt_einsum("dp")
    for name, (kind, modes) in CASES.items():
        if part in name:
            yield name, measure_layer(kind, *modes)
