"""`tw.torch.function`. TENSORWISE_TEST_DEVICE=cuda runs it on a GPU, if PyTorch finds one."""

import copy
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck

import tensorwise as tw
from tensorwise._torch_forms import _Jagged
from tensorwise.torch import Packed, Stacked

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

DEVICE = os.environ.get("TENSORWISE_TEST_DEVICE", "cpu") if torch.cuda.is_available() else "cpu"
LENGTHS = [2, 0, 1, 4]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, device=DEVICE, requires_grad=True)


def offsets_of(lengths=LENGTHS):
    return torch.tensor([0, *lengths], device=DEVICE).cumsum(0)


def jagged(values, offsets=None, lengths=None):
    offsets = offsets_of() if offsets is None else offsets
    return torch.nested.nested_tensor_from_jagged(values, offsets, lengths)


FORMS = {
    "list": lambda values: list(values.split(LENGTHS)),
    "jagged": jagged,
    "packed": lambda values: Packed(values, offsets_of()),
}


def members(batch):
    if isinstance(batch, Packed):
        return batch.values.split(batch.offsets.diff().tolist())
    return batch if isinstance(batch, list) else batch.unbind()


def rows(batch):
    if isinstance(batch, list):
        return torch.cat(batch)
    return batch.values if isinstance(batch, Packed) else batch.values()


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(list(ours), list(theirs))
    seeds = [torch.randn_like(each) for each in theirs]
    expected = grad(list(theirs), inputs, seeds, retain_graph=True)
    torch.testing.assert_close(grad(list(ours), inputs, seeds), expected)


@tw.torch.function
def attend(x, w, k=2.0):
    weights = tw.softmax(x @ w * k)
    return weights @ x, weights, np.argmax(weights), tw.batch_sum(np.sum(x * x))


@pytest.mark.parametrize("form", FORMS)
def test_results_and_gradients_are_the_loops(form):
    values, w = normal(7, 3), torch.nn.Parameter(normal(3))
    x = FORMS[form](values)
    pooled, weights, best, total = attend(x, w)
    assert type(weights) is type(x) and not best.requires_grad

    looped = [(each @ w * 2).softmax(0) for each in values.split(LENGTHS)]
    assert best.tolist() == [int(each.argmax()) if len(each) else -1 for each in looped]
    assert [len(each) for each in members(weights)] == LENGTHS
    theirs = torch.stack([a @ b for a, b in zip(looped, values.split(LENGTHS), strict=True)])
    assert_same_with_gradients(
        [pooled, rows(weights), total],
        [theirs, torch.cat(looped), values.square().sum()],
        [values, w],
    )


@pytest.mark.parametrize("form", FORMS)
def test_it_is_differentiable_twice(form):
    f = tw.torch.function("sum(sin(x * w)) * s, (x * x)[1:]")

    def call(values, w, s):
        # PyTorch cannot go back twice through its own constructor.
        x = _Jagged.apply(values, offsets_of(), 1, 4) if form == "jagged" else FORMS[form](values)
        sums, tails = f(x=x, w=w, s=Stacked(s))
        return sums, rows(tails)

    inputs = normal(7, 2), normal(2), normal(4)
    assert gradcheck(call, inputs) and gradgradcheck(call, inputs)


def test_a_dropped_member_gets_zeros():
    f = tw.torch.function("keep(len(x) > 1); x[1] * x[0] * w, sin(x)")

    def call(values, w):
        products, sines = f(x=Packed(values, offsets_of()), w=w)
        assert sines.offsets.tolist() == [0, 2, 6]
        return products, sines.values

    inputs = normal(7), normal()
    assert gradcheck(call, inputs) and gradgradcheck(call, inputs)


def test_only_what_is_needed_is_computed(monkeypatch):
    asked, derived = [], tw._autograd.derived
    monkeypatch.setattr(
        tw._autograd, "derived", lambda f, how: asked.append(how[:2]) or derived(f, how)
    )
    x, w, unused = Packed(normal(7, 3).detach(), offsets_of()), normal(3), normal(2)
    _, second = tw.torch.function("x * w, sum(x @ w)")(x=x, w=w, unused=unused)
    second.sum().backward()
    assert asked == [(("w",), ("", "cotangent1"))] and unused.grad is None
    torch.testing.assert_close(w.grad, x.values.sum(0))
    with torch.no_grad():
        assert not attend(x, w)[0].requires_grad
    with torch.inference_mode():
        assert attend(jagged(torch.ones_like(x.values)), w)[0][0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("changed", ["packed", "jagged", "shared"])
def test_a_change_in_place_is_noticed(changed):
    x, w = FORMS.get(changed, FORMS["packed"])(normal(7, 3).detach()), normal(3)
    pooled = attend(x, w)[0]
    pooled += 1
    grad(pooled.sum(), w, retain_graph=True)
    with torch.no_grad():
        {"shared": w, "jagged": x, "packed": x.values}[changed].mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation|modified inplace"):
        grad(pooled.sum(), w)


def test_offsets_are_read_again_only_if_they_change():
    total, values, offsets = tw.torch.function("sum(x)"), normal(7), offsets_of()
    first = total(x=Packed(values, offsets))
    assert tw._torch.axis_of(offsets) is tw._torch.axis_of(offsets)
    # This leaves the version as it was.
    offsets.data[1:3] = 1
    assert total(x=Packed(values, offsets))[0] == values[0]
    assert grad(first[0], values)[0].tolist() == [1, 1, 0, 0, 0, 0, 0]
    key = id(offsets)
    del offsets
    assert key not in tw._torch._seen_offsets


def test_rows_outside_the_members_get_zeros():
    f, values = tw.torch.function("cumsum(x * x, 0)"), normal(7, 2)
    starts, lengths = offsets_of([4, 3]), torch.tensor([2, 1], device=DEVICE)
    for x, parts in [
        (Packed(values, starts.new_tensor([1, 3, 6]).int().cpu()), [values[1:3], values[3:6]]),
        (jagged(values, starts, lengths), [values[:2], values[4:5]]),
    ]:
        looped = torch.cat([(part * part).cumsum(0) for part in parts])
        assert_same_with_gradients([rows(f(x=x))], [looped], values)


def test_ragged_axes_may_be_anywhere():
    f, values = tw.torch.function("x * sum(x, 0)"), normal(7, 3)
    looped = [each.T * each.sum(1) for each in values.split(LENGTHS)]
    made = f(x=jagged(values).transpose(1, 2))
    assert made.shape[:2] == (4, 3)
    assert_same_with_gradients([made.values()], [torch.cat(looped, 1)], values)
    for shapes in [(1, 2, 3), (1, 4, 3)], [(2, 1), (2, 3)], [(2, 3), (1, 0), (3, 2)]:
        xs = [normal(*shape) for shape in shapes]
        assert_same_with_gradients(f(x=xs), [x * x.sum(0) for x in xs], xs)
    pairs = tw.torch.function("x @ x.T")(x=Packed(values, offsets_of()))
    assert_same_with_gradients(pairs, [x @ x.T for x in values.split(LENGTHS)], values)


def test_a_list_whose_members_happen_to_agree():
    xs, centres = [normal(1, 3), normal(1, 3)], [normal(1, 3), normal(1, 3)]
    pooled, weights, *_ = attend(xs, normal(3))
    assert pooled.shape == (2, 3) and isinstance(weights, list)
    xs[1] = normal(4, 3)
    made = tw.torch.function("x - c")(x=xs, c=centres)
    assert_same_with_gradients(
        made, [x - c for x, c in zip(xs, centres, strict=True)], xs + centres
    )


def test_jagged_results_combine_with_their_arguments():
    x = torch.nested.nested_tensor([normal(2).detach(), normal(3).detach()], layout=torch.jagged)
    x.requires_grad_()
    (slope,) = grad((x * tw.torch.function("x * 3")(x=x)).values().sum(), x, create_graph=True)
    torch.testing.assert_close(slope.values(), 6 * x.values())
    assert grad(slope.values().sum(), x)[0].values().tolist() == [6] * 5


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_table_with_any_strides(dtype):
    table, ids = normal(3, 5, dtype=dtype), torch.tensor([0, 4, 4, 1, 0, 4, 2], device=DEVICE)
    bags = tw.torch.function("sum(E[ids], 0)")(E=table.T, ids=Packed(ids, offsets_of()))
    # The cotangent of `sgn` has no memory.
    assert not grad(bags.sgn().sum(), table, retain_graph=True)[0].any()
    bags.sum().backward()
    assert table.grad.dtype == dtype and table.grad.tolist() == [[2, 1, 1, 0, 3]] * 3


def test_packed_and_stacked_are_batches_everywhere_and_not_pairs_of_members():
    ids = torch.arange(7, device=DEVICE)
    for batch, wanted in [
        (Packed(ids, offsets_of()), [[0, 1], [], [2], [3, 4, 5, 6]]),
        (Stacked(ids[:4].view(2, 2)), [[0, 1], [2, 3]]),
    ]:
        assert tw.nested(batch).tolist() == tw.from_torch(batch).tolist() == wanted
        assert tw.eval("sum(x)", x=batch).tolist() == list(map(sum, wanted))
        assert b"tensorwise.torch" in pickle.dumps(batch)
    with pytest.raises(ValueError, match="x: the tensor requires grad"):
        tw.eval("sum(x)", x=Packed(normal(7), offsets_of()))


def test_it_is_copied_with_its_module():
    x, w = FORMS["packed"](normal(7, 3)), normal(3)
    for again in copy.deepcopy(attend), pickle.loads(pickle.dumps(attend)):
        assert torch.equal(again(x, w)[0], attend(x, w, k=2.0)[0])


@pytest.mark.parametrize(
    "x, error, message",
    [
        (lambda: np.ones(3), TypeError, "x: expected a tensor, a list of them.*not ndarray"),
        (lambda: [], ValueError, "x: an empty list"),
        (lambda: [normal(2), 1.0], TypeError, "x: member 1 must be a dense torch.Tensor"),
        (lambda: [normal(2), normal(2).float()], ValueError, "x: member 1 is torch.float32"),
        (lambda: Packed(normal(6), offsets_of()), ValueError, "x: .* end at 7, past the 6 rows"),
        (lambda: Packed(normal(7), offsets_of().float()), TypeError, "x: .*int32 or int64"),
        (lambda: Packed(normal(7), offsets_of([3, -1])), ValueError, "x: member 1: offsets decr"),
        (lambda: Stacked(normal()), ValueError, "x: stacked values need an axis"),
    ],
)
def test_mistakes_are_named(x, error, message):
    with pytest.raises(error, match=message):
        tw.torch.function("sum(x)")(x=x())


def test_parameters_are_as_the_functions():
    with pytest.raises(TypeError, match="no parameter 'kk'"):
        attend([normal(2, 3)], normal(3), kk=1)
    with pytest.raises(ValueError, match="arguments need names"):
        tw.torch.function("sum(x)")([normal(2)])


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_other_modes_are_refused():
    f, w = tw.torch.function("sum(w * w)"), normal(3).detach()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        f(w=forward_ad.make_dual(w, w))
    loss = f(w=w.requires_grad_())
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        grad(loss, w, forward_ad.make_dual(loss.detach(), loss.detach()))
    with pytest.raises(NotImplementedError, match="torch.func cannot"):
        torch.func.grad(lambda w: f(w=w))(w)


@pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
def test_it_runs_on_the_current_stream():
    f, stream, offsets = tw.torch.function("sum(x * x)"), torch.cuda.Stream(), offsets_of().cpu()
    f(x=Packed(normal(7), offsets)).sum().backward()
    values = torch.zeros(7, dtype=torch.float64, device=DEVICE)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)
        sums = f(x=Packed(values.add_(3).requires_grad_(), offsets))
        sums.sum().backward()
        assert sums.tolist() == [18, 0, 9, 36] and values.grad.tolist() == [6] * 7


def test_importing_tensorwise_does_not_import_torch():
    program = "import sys, tensorwise; from tensorwise import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_example_learns_as_the_loop_does(monkeypatch, capsys):
    path = Path(__file__).parents[2] / "examples/attention_pooling.py"
    monkeypatch.setattr(sys, "argv", ["", "--steps=30", "--bags=64", f"--device={DEVICE}"])
    runpy.run_path(str(path), run_name="__main__")
    table, times = capsys.readouterr().out.split("\n\n")
    _, theirs, ours = np.loadtxt(table.splitlines()[1:]).T
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert ours[-1] < ours[0] / 2 and times.count("ms a step") == 2
