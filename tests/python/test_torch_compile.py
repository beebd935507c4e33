"""`tw.torch.function` inside `torch.compile`."""

import pytest
import torch
from test_autograd import (
    DEVICE,
    LENGTHS,
    assert_same_with_gradients,
    attend,
    jagged,
    normal,
    offsets_of,
)
from torch._dynamo.testing import CompileCounterWithBackend

import tensorwise as tw
from tensorwise.torch import Packed, Stacked


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def model(values, offsets, w, k):
    pooled, weights, best, _ = attend(Packed(values * 2, offsets), w, k)
    return pooled.sin() * best[:, None], weights.values * values[:, 0]


def test_new_lengths_need_no_new_graph():
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for lengths in LENGTHS, [5, 3, 0, 0, 9, 1], [2, 2]:
        inputs = normal(sum(lengths), 3), offsets_of(lengths), normal(3), 2
        assert_same_with_gradients(compiled(*inputs), model(*inputs), inputs[::2])
    assert backend.frame_count == 1
    inputs = normal(4, 5), offsets_of([2, 2]), normal(5), 0.5
    assert_same_with_gradients(compiled(*inputs), model(*inputs), inputs[::2])
    with pytest.raises(ValueError, match="x: .*must cover all 5 rows, not 4"):
        compiled(normal(5, 5), *inputs[1:])


FILTER = tw.torch.function("keep(len(x) > 1); x[x > 0] * s, sum(x)")
OUTER = tw.torch.function("outer(x, x)")
TOTAL = tw.torch.function("sum(x)")


def filtered(values, offsets, s):
    positive, sums = FILTER(x=Packed(values, offsets), s=Stacked(s))
    return TOTAL(x=positive) * sums, positive.values * 2


def on_jagged(x, w):
    pooled, weights, *_ = attend(x, w)
    return pooled, (weights.unsqueeze(-1) * x).values()


def test_lengths_that_depend_on_values():
    inputs = normal(7), offsets_of(), normal(4)
    compiled = torch.compile(filtered, backend="aot_eager", fullgraph=True)
    assert_same_with_gradients(compiled(*inputs), filtered(*inputs), inputs[::2])


def test_jagged_tensors():
    values, w = normal(7, 3), normal(3)
    compiled = torch.compile(on_jagged, backend="aot_eager", fullgraph=True)
    assert_same_with_gradients(
        compiled(jagged(values), w), on_jagged(jagged(values), w), [values, w]
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda values, _: [TOTAL(x=(values * 2).split(LENGTHS)).sin()],
        lambda values, offsets: [each + 1 for each in OUTER(x=Packed(values * 2, offsets))],
    ],
)
def test_lists_break_the_graph_and_still_work(function):
    inputs = normal(7), offsets_of()
    compiled = torch.compile(function, backend="aot_eager")
    assert_same_with_gradients(compiled(*inputs), function(*inputs), inputs[0])


def test_the_default_back_end():
    """On the CPU it has no kernel to make, which would take longer than all the other tests."""

    def pooled(values, offsets, w, k):
        return attend(Packed(values, offsets), w, k)[:1]

    function = pooled if DEVICE == "cpu" else model
    inputs = normal(7, 3), offsets_of(), normal(3), 0.5
    compiled = torch.compile(function, fullgraph=True)
    assert_same_with_gradients(compiled(*inputs), function(*inputs), inputs[::2])
