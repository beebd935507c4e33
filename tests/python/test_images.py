"""Convolution, pooling and low-bit products. TENSORWISE_RANDOM_EXAMPLES asks for more seeds."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import images
import numpy as np
import pytest

import tensorwise as tw

SEEDS = range(int(os.environ.get("TENSORWISE_RANDOM_EXAMPLES", 20)))


@pytest.mark.parametrize("mode", images.MODES)
@pytest.mark.parametrize("number", range(len(images.SHAPES)))
def test_listed_convolutions_are_exact(number, mode):
    turn = number + list(images.MODES).index(mode)
    images.check_convolution(images.SHAPES[number], mode, "cpu", last=turn % 2, bound=turn % 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_convolutions_are_exact(seed):
    images.check_random_convolution(seed, "cpu")


@pytest.mark.parametrize("bound", [False, True])
def test_popcount_tiles_are_exact_too(bound):
    shape = (300, 5, 7, 20, (3, 3), 1, 1)
    images.check_convolution(shape, "tnn", "cpu", bound=bound, cpu_target="sse2")


@pytest.mark.parametrize("mode", ["tnn", "bnn"])
def test_quantised_products_are_exact(mode):
    images.check_products(mode, "cpu")


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_pooling(seed):
    images.check_pooling(seed, "cpu")


def test_counts_cannot_overflow_their_bytes():
    x, w = tw.nested([-np.ones((4096, 3, 3), np.float32)]), np.ones((16, 4096, 3, 3), np.float32)
    result = tw.eval("conv2d(binary(x, 0), ternary(w, 0.5))", x=x, w=w)
    assert result.tolist() == [[[[-4096 * 9]]] * 16]


def test_levels():
    x = np.array([-2, -1, -0.0, 1, 2, np.nan], np.float16)
    program = "ternary(x, uint8(1)), binary(x, 1), ternary(n, 0)"
    ternary, binary, of_integers = tw.eval(program, x=x, n=-3)
    np.testing.assert_array_equal(ternary, np.float16([-1, 0, 0, 0, 1, 0]), strict=True)
    np.testing.assert_array_equal(binary, np.float16([-1, -1, -1, 1, 1, 1]), strict=True)
    np.testing.assert_array_equal(of_integers, np.float64(-1), strict=True)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("conv2d(x, w[:, :2])", "the image has 3 channels but the filters have 2"),
        ("conv2d(c, w)", "member 1: c has length 2"),
        (
            "conv2d(x, w)",
            "member 1: the kernel's height of 3 is larger than the image's height of 2",
        ),
        ("conv2d(x, w, 1, (1, 0))", "member 2: the kernel's width of 3 .* width of 0"),
        ("conv2d(ternary(x, 0), binary(w, 0), 1, 1)", "member 2: .* with its padding of 1"),
        ("conv2d(w[0, :, :2], w)", "the kernel's height of 3 is larger"),
        ("max_pool2d(x, 3)", "member 1: the kernel's height of 3"),
        ("avg_pool2d(x, 3, 1, 2)", "a padding of 2 is more than half of a window of 3"),
        ("conv2d(x[0], w)", r"an image must have the axes \[channels, height, width\]"),
        ("conv2d(x, w[0])", r"filters must have the axes \[filters, channels, height, width\]"),
        ("conv2d(x, x[None])", "with a fixed height and width"),
        ("conv2d(x, w, 0)", "stride must be from 1 to 32768, not 0"),
        ("conv2d(x, w, 1, -1)", "padding must be from 0 to 32768, not -1"),
        ("conv2d(x, w, (1, 1, 1))", "stride must be an integer or a pair"),
        ("conv2d(x > 0, w > 0)", "conv2d needs numbers, not bools"),
    ],
)
def test_refusals(program, message):
    arguments = {
        "x": tw.nested([np.ones((3, 4, 4)), np.ones((3, 2, 4)), np.ones((3, 4, 0))]),
        "c": tw.nested([np.ones((3, 4, 4)), np.ones((2, 4, 4))]),
        "w": np.ones((2, 3, 3, 3)),
    }
    f = tw.compile(program)
    with pytest.raises(ValueError, match=message):
        f(**{name: arguments[name] for name in f.parameters})


def test_a_branch_may_leave_out_small_images():
    x = tw.nested([np.ones((1, 3, 4)), np.ones((1, 1, 1)), np.ones((1, 0, 4))])
    program = "sum(conv2d(x, w, 1, (1, 0))) if x.shape[1] > 2 else -1"
    assert tw.eval(program, x=x, w=np.ones((9, 1, 3, 3))).tolist() == [9 * 2 * 21, -1, -1]


def test_bound_filters_are_packed_once_and_no_windows_are_stored():
    x = tw.nested([np.ones((64, 9, 7), np.float32)], ragged=(1, 2))
    w = np.ones((16, 64, 3, 3), np.float32)
    f = tw.compile("relu(conv2d(ternary(x, 0.5), ternary(w, mean(abs(w)) / 2), 1, 1) * 2 + 1)")
    plan = f.bind(w=w).explain(x=x).plan
    assert "in the first call" in plan and "packed once" in plan and ", once:" not in plan
    # The padded image's words are all that is kept of a member between launches.
    assert set(re.findall(r"(\w+)\[(\d+)\*n\d+\*n\d+\] temporary", plan)) == {("uint64", "2")}
    assert "in the first call" not in f.explain(x=x, w=w).plan


def test_first_calls_may_race_and_a_failed_one_keeps_nothing():
    x, w = tw.nested([np.arange(3.0)]), np.arange(50_000.0)
    f = tw.compile("x * sum(w[k])")
    failing = f.bind(w=w, k=np.arange(50_001))
    for _ in range(2):
        with pytest.raises(ValueError, match="index 50000 is out of range"):
            failing(x=x)
    bound = f.bind(w=w, k=np.arange(50_000))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: bound(x=x).tolist(), range(16)))
    assert results == [[[0, w.sum(), 2 * w.sum()]]] * 16


def test_a_reshape_may_join_the_axes_of_a_costly_value():
    y, v = np.arange(24.0).reshape(2, 4, 3) / 24, np.array([[1.0, 2, 3], [4, 5, 6]])
    program = "einsum('hwc,fc->fhw', exp(y), v).reshape(-1)"
    result = tw.eval(program, y=tw.nested([y], ragged=(0, 1)), v=v)
    np.testing.assert_allclose(
        result[0], eval("np." + program, {"np": np, "exp": np.exp}, locals())
    )
    x = tw.nested([y.transpose(2, 0, 1)], ragged=(1, 2))
    result = tw.eval("conv2d(x, v[..., None, None]).reshape(-1)", x=x, v=v)
    np.testing.assert_allclose(result[0], np.einsum("hwc,fc->fhw", y, v).ravel())


@pytest.mark.parametrize(
    "program", ["softmax(where(m, q @ q.T, -inf)) @ q", "exp(q)[None, 1:4] @ w"]
)
def test_what_only_looks_like_an_image_is_not_stored(program):
    arguments = {
        "m": tw.nested([np.ones((5, 5), bool)], ragged=(0, 1)),
        "q": tw.nested([np.ones((5, 16))]),
        "w": np.ones((16, 16)),
    }
    f = tw.compile(program)
    plan = f.explain(**{name: arguments[name] for name in f.parameters}).plan
    assert not re.search(r"float64\[.*\] temporary", plan)
