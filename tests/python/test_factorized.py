"""Factorised linear layers against tensorly-torch."""

import numpy as np
import pytest
import tltorch
import torch

import tensorwise as tw

Layer = tw.nn.FactorizedLinear
ONES = np.ones
pytestmark = pytest.mark.usefixtures("one_thread_for_torch")


def pair(kind, inputs, outputs, rank, bias=True, **options):
    """Theirs and ours."""
    torch.manual_seed(0)
    theirs = tltorch.FactorizedLinear(inputs, outputs, bias, factorization=kind, rank=rank)
    weight = theirs.requires_grad_(False).weight
    if kind == "tucker":
        ours = Layer.from_tucker(weight.core, weight.factors, len(outputs), theirs.bias, **options)
    elif kind == "cp":
        weight.weights.data.uniform_(0.5, 2)
        ours = Layer.from_cp(weight.weights, weight.factors, len(outputs), theirs.bias, **options)
    else:
        ours = Layer.from_tensor_train(weight.factors, theirs.bias, **options)
    return theirs, ours


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-5 * theirs.abs().max().item(), strict=True)


@pytest.mark.parametrize("form", ["factorized", "dense"])
@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "rank", "bias"),
    [
        ("tucker", (5, 3, 17), (3, 4, 5), (2, 3, 4, 2, 3, 6), True),
        ("cp", (3, 4, 2), (5, 2), 7, False),
        # These two are cheaper from opposite ends.
        ("blocktt", (6, 3, 2), (2, 3, 5), (1, 3, 4, 1), True),
        ("blocktt", (2, 5), (4, 3), (1, 3, 1), False),
    ],
)
def test_both_forms_match(kind, inputs, outputs, rank, bias, form):
    theirs, ours = pair(kind, inputs, outputs, rank, bias, form=form)
    assert (ours.form, ours.out_features, ours.in_features) == (form, *theirs.weight_shape)
    x = torch.randn(5, ours.in_features)
    assert_close(ours(x), theirs(x))
    assert_close(ours(x), torch.nn.functional.linear(x, theirs.weight.to_matrix(), theirs.bias))


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "rank", "form"),
    [
        ("tucker", (4, 4), (10,), 0.1, "dense"),
        ("tucker", (4,) * 5, (2, 4, 4, 4, 4), 0.1, "factorized"),
        ("cp", (16, 16), (16, 16), 130, "dense"),
        ("cp", (16, 16), (16, 16), 8, "factorized"),
        ("blocktt", (4,) * 5, (2, 4, 4, 4, 4), 0.1, "dense"),
        ("blocktt", (16, 16), (16, 16), (1, 2, 1), "factorized"),
    ],
)
def test_the_cheaper_form_is_chosen(kind, inputs, outputs, rank, form):
    theirs, ours = pair(kind, inputs, outputs, rank)
    assert ours.form == form
    x = torch.randn(4, ours.in_features)
    assert_close(ours(x), torch.nn.functional.linear(x, theirs.weight.to_matrix(), theirs.bias))


def test_it_applies_to_the_last_axis_of_anything():
    theirs, ours = pair("tucker", (2, 3), (2, 2), (2, 2, 2, 2), form="factorized")
    for shape in [(6,), (2, 3, 6)]:
        x = torch.randn(shape)
        assert_close(ours(x), theirs(x))
    assert ours(np.ones((0, 6), np.float32)).shape == (0, 4)
    for shapes in [[(2, 6), (1, 6), (3, 6)], [(6,)] * 3, [(1, 2, 6), (2, 1, 6), (3, 3, 6)]]:
        members = [torch.randn(shape) for shape in shapes]
        result = ours(tw.nested(members)[1:].with_groups([0, 0, 2]))
        assert result.groups[0].tolist() == [0, 0, 2]
        for y, x in zip(result.unbind(), members[1:], strict=True):
            assert_close(y, theirs(x))
    assert sum(stage.flops for stage in ours.profile(torch.randn(3, 6)).stages) > 3 * 2 * 16

    with pytest.raises(ValueError, match="last axis of x has length 3, but the layer takes 6"):
        ours(ONES((2, 3)))
    with pytest.raises(ValueError, match="member 1: the last axis of x has length 12"):
        ours(tw.nested([ONES(6), ONES(12)]))
    with pytest.raises(ValueError, match="x has no axes"):
        ours(1.0)


def test_the_factors_are_copied():
    core = ONES((1, 2, 3, 1))
    layer = Layer.from_tensor_train([core], form="factorized")
    core[:] = 0
    assert layer(ONES(3)).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        ("tucker", (ONES((2, 3)), [ONES((4, 2))] * 2, 1), "factor 1 has rank 2, but axis 1 .* 3"),
        ("tucker", (ONES(2), [ONES((4, 2))] * 2, 1), "the core must be of 2 axes"),
        ("tucker", (ONES((2, 2)), [ONES((4, 2))] * 2, 2), "output_modes is 2"),
        ("tucker", (ONES((2, 2)), [ONES((0, 2))] * 2, 1), r"factor 0 must be \[size, rank\]"),
        ("cp", (ONES(3), [ONES((4, 2))] * 2, 1), "factor 0 has rank 2, but there are 3 weights"),
        ("cp", (ONES(2), [ONES((4, 2), int)] * 2, 1), "factor 0 must be floats, not int64"),
        ("cp", (ONES(2), [ONES((4, 2))] * 40, 20), r"over 2\^30 features"),
        ("cp", (ONES(2), [ONES((4, 2))] * 2, 1, ONES(3)), r"bias must be 4 floats, not float64\[3"),
        ("tensor_train", ([],), "at least one core"),
        ("tensor_train", ([ONES((1, 2, 2, 3))] * 2,), "core 1 must start with rank 3, not 1"),
        ("tensor_train", ([ONES((1, 2, 2, 3))],), "the last core must end with rank 1, not 3"),
    ],
)
def test_bad_factors_are_named(make, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(Layer, f"from_{make}")(*arguments)
