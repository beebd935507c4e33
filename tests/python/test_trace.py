"""The decorator and the `tw.*` functions, against NumPy run on each member."""

import functools
import inspect
import math
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorwise as tw

RANDOM = np.random.default_rng(6)
VECTORS = [RANDOM.normal(size=n).astype(np.float32) for n in (3, 5, 19)]
MATRICES = [RANDOM.normal(size=(n, 3)).astype(np.float32) for n in (2, 4, 9)]
INTEGERS = [RANDOM.integers(-9, 9, n, np.int16) for n in (3, 5, 19)]
RAGGED = [np.array(member, float) for member in ([], [4], [1, 7], [2, 3, 9])]
WEIGHTS = np.array([0.5, -2, 3], np.float32)


def check(function, members):
    """Traced and run on all members, `function` gives what it does on each."""
    traced = tw.tensorwise(function)
    results = traced(tw.nested(members))
    for index, member in enumerate(members):
        expected = function(member.copy())
        if not isinstance(expected, tuple):
            expected = (expected,)
        actual = results if isinstance(results, tuple) else (results,)
        for k, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
            got = got[index] if isinstance(got, tw.NestedTensor) else got
            message = f"result {k} of member {index} of\n{traced.source}"
            np.testing.assert_allclose(got, wanted, 2e-5, 1e-6, err_msg=message, strict=True)
    return traced


def function_of(body):
    return eval(f"lambda x: ({body})", globals() | {"math": math, "arange": np.arange})


# Many results share a row, since a row costs a compilation.
ON_VECTORS = [
    "1 - x, 2 / x, 2**x, -(x**2), (-x) ** 2, x - (x - 1), x / (x * 3), +x, abs(x), (-2) ** len(x)",
    "x // 0.3, 5 % x, *divmod(x, 0.7), (x < 0) == (x > 1), 0 <= x, ~(x != x[0]) | (x >= 1)",
    "x * np.float64(0.1), np.float32(0.1) * x, np.int8(3) < x, x + np.array(2), x * True, x * -0.5",
    "np.minimum(x, math.inf), x - np.inf, x * np.nan, np.copysign(x, -0.0), x + np.float32('-inf')",
    "x[0], x[-1], x[1:], x[::-2], x[: len(x) // 2], x[None, ..., None], x[[0, 2]], x[x > 0], x[()]",
    "x.astype(int), x.astype('f8'), x.astype(np.dtype('int8')), (x > 0).astype(x.dtype)",
    "np.float64(x), np.arange(len(x)), arange(1, x.size, 2, dtype=np.int8), np.astype(x, bool)",
    "np.zeros(len(x)), np.ones((x.size, 2), np.int8), np.full(x.shape, x[0]), np.full_like(x, 2)",
    "np.array([x[0], 1.0]), np.stack([x, -x], 1), np.concatenate(([0], x)), np.append(x, x[0])",
    "np.absolute(x), np.power(x, 3), np.fabs(x), np.rint(x), x.round(), np.exp(x), np.atan2(x, 2)",
    "np.logical_and(x, x > 0), np.logical_or(x > 1, 0), np.logical_xor(x, x > 0)",
    "np.logical_not(x), np.full(len(x), 2), np.add.outer(x, 2), np.zeros((), x.dtype) + x",
    "np.array([x[0], len(x)]), np.asarray(len(x)) * x, np.asarray(x), np.append(x, x.size)",
    "np.clip(x, -1, None), x.clip(max=0.5), np.where(x > 0, x, 0), np.deg2rad(x), np.degrees(x)",
    "np.fmax(np.where(x > 0, np.nan, x), -1), np.fmin(0.5, np.where(x > 0, np.nan, x))",
    "np.sort(x), x.argsort(kind='stable'), np.median(x), np.percentile(x, 30), np.diff(x, 2)",
    "np.quantile(x, [0.1, 0.5]), np.percentile(x, [25, 75]), np.flatnonzero(x > 0)",
    "np.pad(x, (1, 2), constant_values=7), np.take(WEIGHTS, x > 0), x[x > 9].max(initial=-1)",
    "np.subtract.outer(x, x), np.add.outer(x, np.ones((2, 3))), np.multiply.outer(WEIGHTS, x[0])",
]
ON_MATRICES = [
    "x * WEIGHTS, WEIGHTS - x, x + [1, 2, 3], x.T, x[:, 0], x[1:, ::-1], x.shape[1] * x, x.ndim",
    "x.sum(), np.sum(x, 0), x.prod(1), np.amax(x, axis=1, keepdims=True), x.min((0, 1)), x.mean(0)",
    "x.var(ddof=1), np.std(x, 0, correction=1), x.sum(dtype=float), x.mean(dtype=np.float64)",
    "x.argmax(), np.argmin(x, 1), (x > 0).any(1), np.all(x > -1), np.count_nonzero(x > 0, axis=0)",
    "np.linalg.norm(x), *(np.linalg.norm(x, order, 1) for order in (None, 1, 2, np.inf))",
    "np.add.reduce(x), np.maximum.reduce(x, None), np.logical_or.reduce(x > 1, 1, keepdims=True)",
    "np.logaddexp.reduce(x), np.minimum.accumulate(x), x.cumsum(), np.cumprod(x, 1)",
    "x.reshape(-1), x.reshape(3, len(x)), x.ravel(), x.flatten(), x.transpose(1, 0), x.copy()",
    "np.swapaxes(x, 0, 1), np.flip(x), np.flip(x, -1), np.flip(x, (0, 1)), x.take([2, 0], axis=1)",
    "np.expand_dims(x, 1), np.expand_dims(x, -2), np.expand_dims(x, (2, 0)), np.size(x, 0)",
    "np.take_along_axis(x, x.argsort(1), 1), np.zeros_like(x, int), x.reshape(x.shape[::-1])",
    "x @ WEIGHTS, WEIGHTS @ x.T, np.matmul(x.T, x), x.dot(WEIGHTS), np.dot(2, x), np.vdot(x, x)",
    "np.outer(x, WEIGHTS), np.einsum('ij, j', x, WEIGHTS, optimize=True), np.einsum('i...', x)",
]
ON_INTEGERS = [
    "x & 3, 5 | x, x ^ x[0], x << 2, 1 << abs(x), x >> 1, (x | 1) & 6, x | (1 & x), ~x, x // 2",
    "x + np.int64(1), x / 2, x.sum(dtype=np.int8), np.cumsum(x, dtype=np.int16), np.mod(x, 4)",
]


@pytest.mark.parametrize(
    ("body", "members"),
    [(body, VECTORS) for body in ON_VECTORS]
    + [(body, MATRICES) for body in ON_MATRICES]
    + [(body, INTEGERS) for body in ON_INTEGERS],
)
def test_agrees_with_numpy(body, members):
    check(function_of(body), members)


@tw.tensorwise
def scaled_error(y, x, scale=2, *, shift=np.float32(1)):  # noqa: B008
    """The mean squared error, scaled."""
    d = x - y
    return np.mean(d * d) * scale + shift + WEIGHTS[0] * np.sum(WEIGHTS * d[0])


def test_is_a_function_with_the_same_name_and_parameters():
    assert isinstance(scaled_error, tw.Function)
    assert scaled_error.parameters == ("y", "x", "scale", "shift")
    assert scaled_error.__name__ == "scaled_error"
    assert scaled_error.__doc__ == "The mean squared error, scaled."
    assert tw.tensorwise(lambda unused, x: x).parameters == ("unused", "x")


def test_defaults_give_way_to_any_argument():
    x, y = tw.nested([[3.0, 1.0]]), tw.nested([[1.0, 1.0]])
    for f in (scaled_error, pickle.loads(pickle.dumps(scaled_error))):
        assert f(y, x).tolist() == [6.5]
        assert f(y, x, 3).tolist() == f(x=x, y=y, scale=3).tolist() == [8.5]
        assert f({"x": x, "y": y, "shift": 0}).tolist() == [5.5]
        assert f.bind(scale=0)(y, x).tolist() == [2.5]
        assert f.explain(y, x).launches > 0
        assert (f.__name__, f.__doc__) == (scaled_error.__name__, scaled_error.__doc__)
        with pytest.raises(ValueError, match="no argument is given for 'x'"):
            f(y)
        with pytest.raises(TypeError, match="no parameter 'scael'"):
            f(y, x, scael=3)


def test_pickles_from_main():
    script = (
        "import pickle, sys, tensorwise as tw\n"
        "@tw.tensorwise\n"
        "def f(x): return x.sum() / len(x)\n"
        "sys.stdout.buffer.write(pickle.dumps(f))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert pickle.loads(done.stdout)(tw.nested([[1, 2]])).tolist() == [1.5]


def test_text_reads_as_the_function_does():
    def spread(x):
        centred = x - x.mean()
        n, d = x.shape
        return np.sum(centred * centred) / (n * d)

    line = spread.__code__.co_firstlineno
    assert check(spread, MATRICES).source.splitlines() == [
        f"centred = x - mean(x)  # test_trace.py:{line + 1}",
        f"n, d = x.shape  # test_trace.py:{line + 2}",
        f"lambda x: sum(centred * centred) / (n * d)  # test_trace.py:{line + 3}",
    ]


def test_a_type_error_names_the_users_line():
    def f(x):
        y = np.sum(x, axis=5) + np.exp(x) * np.exp(x + 1) * np.exp(x + 2) * np.exp(x + 3) + 1234567
        return y * 2

    with pytest.raises(
        ValueError, match=f"(?s)axis 5.*test_trace.py:{f.__code__.co_firstlineno + 1}"
    ):
        tw.tensorwise(f)(tw.nested(VECTORS))


def test_names_that_the_language_uses_too():
    pi = np.ones(1)

    def f(inf):
        sum, let, float32, é = inf + pi, inf * 2, inf * 3, inf * 4
        in_place = np.sum(sum * sum + let * let + é * é)
        in_place += np.minimum(inf.astype(np.float32) * float32 * float32, np.inf).sum()
        return in_place

    check(f, VECTORS)


@pytest.mark.parametrize("in_branch", [False, True])
def test_text_is_linear(in_branch):
    def steps(x):
        for _ in range(40):
            x = x * x - x
        for _ in range(300):
            x = np.abs(x)
        return x

    f = (lambda x: tw.cond(x[0] > 0, lambda: steps(x), lambda: x)) if in_branch else steps
    assert len(check(f, [np.array([3, 2], np.int8), np.array([-1], np.int8)]).source) < 6000


def test_constants_are_fixed_when_traced():
    weights = WEIGHTS.copy()

    def f(x):
        before = x * weights
        weights[0] = 100
        return before + weights + weights

    traced = tw.tensorwise(f)
    weights[1] = 100
    assert traced.parameters == ("x",)
    assert "x * weights " in traced.source
    assert traced(tw.nested([np.ones((1, 3))])).tolist() == [[[200.5, -6, 9]]]


def test_methods_partials_and_closures_see_len_and_numpy():
    import numpy

    class Model:
        def apply(self, x, mode):
            assert isinstance(numpy.float32(1), numpy.float32) and len(mode) == 4
            assert WEIGHTS.dtype == numpy.float32 and numpy.finfo(numpy.float32).bits == 32
            assert numpy.issubdtype(WEIGHTS.dtype, numpy.float32)
            return numpy.arange(len(x)) * numpy.ones(1, numpy.float32)

    assert check(functools.partial(Model().apply, mode="fast"), VECTORS).parameters == ("x",)


def test_in_place_operators_keep_the_dtype_of_an_array_only():
    def f(x):
        array, scalar, count, total = x * 1, x.sum(), len(x), 0
        array += np.float64(0.1)
        array **= 2
        scalar *= np.float64(0.1)
        count /= 2
        total += x
        return array, scalar, count, total

    check(f, VECTORS)


@pytest.mark.parametrize(
    "alias",
    [
        "x",
        "x[1:]",
        "x.T",
        "x.reshape(-1)",
        "np.asarray(x)",
        "tw.cond(x[0], lambda x=x: x, lambda: 0)",
    ],
)
@pytest.mark.parametrize("changes_alias", [False, True])
def test_a_change_that_numpy_would_show_elsewhere_is_refused(alias, changes_alias):
    def f(x):
        view = eval(alias)
        changed, other = (view, x) if changes_alias else (x, view)
        changed += 1
        return other

    with pytest.raises(TypeError, match=r"in-place operator at test_trace.py:\d+ might change"):
        tw.tensorwise(f)


def test_a_branch_not_taken_raises_nothing():
    def f(x):
        def long():
            gap = x[1] - x[0]
            (n,) = x.shape
            return gap * gap / n, tw.cond(n > 2, lambda: x[2:] + gap, lambda: x)

        return tw.cond(len(x) > 1, long, lambda: (0.0, -x))

    check(f, RAGGED)


def test_what_comes_before_a_branch_or_a_keep_stays_before_it():
    def branches(x):
        return (lambda first: tw.cond(len(x) > 0, lambda: first, lambda: 0))(x[0])

    def keeps(x):
        return (tw.batch_sum(x.sum()), tw.keep(len(x) > 1))[0]

    with pytest.raises(ValueError, match="member 0: index 0 is out of range"):
        tw.tensorwise(branches)(tw.nested(RAGGED))
    with pytest.raises(ValueError, match="keep.*before"):
        tw.tensorwise(keeps)(tw.nested(RAGGED))


@tw.tensorwise
def widest_gap(x, scale=1):
    tw.keep(len(x) >= 2)
    i, j = tw.combinations(len(x), 2)
    gap = tw.max(x[j] - x[i]) * scale
    return tw.member_index(), tw.cond(gap > 6, lambda: x[2] * x[2], lambda: gap), tw.batch_sum(gap)


def test_keep_pairs_and_batch_functions():
    index, value, total = widest_gap(tw.nested(RAGGED))
    assert (index.tolist(), value.tolist(), total) == ([2, 3], [6, 81], 13)


def test_a_traced_function_inlines_as_it_was_traced():
    scalings = [tw.tensorwise(lambda x: x * k + WEIGHTS[:1]) for k in (2, 3)]  # noqa: B023

    @tw.tensorwise
    def f(x):
        index, value, _ = widest_gap.bind(scale=1)(x)
        return index, scalings[0](value)[0] + scalings[1](x=value)[0] + scaled_error(x, x)

    index, value = f(tw.nested(RAGGED))
    assert (index.tolist(), value.tolist()) == ([2, 3], [32, 407])


def helper_len(x):
    return len(x)


def helper_cast(x):
    return np.float32(x)


def helper_range(x):
    return np.arange(x.size)


def leak(x):
    held = []
    tw.cond(x[0], lambda: held.append(x + 1) or 0, lambda: 0)
    return held[0]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("x if x[0] > 0 else -x", "tw.cond"),
        ("x[0] and x[1]", "use &"),
        ("0 < x < 1", "use &"),
        ("max(x[0], 0)", "np.maximum"),
        ("sum(x)", r"np.sum\(x\)"),
        ("[v for v in x]", "cannot loop"),
        ("3 in x", "np.any"),
        ("int(x[0])", "astype"),
        ("math.sqrt(x[0])", "math module"),
        ("range(len(x))", "tw.arange"),
        ("WEIGHTS[x]", "make the array a parameter"),
        ("x.__setitem__(0, 1)", "np.where"),
        ("helper_len(x)", r"x.shape\[0\]"),
        ("helper_cast(x)", "astype"),
        ("helper_range(x)", "tw.arange"),
        ("x.dtype == np.float32", "cast instead"),
        ("np.float32 == x.dtype", "cast instead"),
        ("x.shape == (3,)", "use its extents"),
        ("tuple(x.shape)", "number of axes"),
        ("x * 1j", "complex128 is not supported"),
        ("x == None", "not NoneType"),
        ("x + tw.nested(VECTORS)", "make it a parameter"),
        ("x + np.ma.array([1])", "MaskedArray"),
        ("np.histogram(x)", "tw.batch_histogram"),
        ("np.nanmax(x)", "isnan"),
        ("np.arctanh(x)", "np.arctanh is not supported"),
        ("np.frompyfunc(math.exp, 1, 1)(x)", "is not supported"),
        ("np.subtract.reduce(x)", "np.subtract.reduce is not"),
        ("np.add(x, 1, out=WEIGHTS)", "`out`"),
        ("np.add(x, 1, dtype=int)", "cast the operands"),
        ("np.exp(x, where=x > 0)", "use a mask"),
        ("np.sum(x, None, None, WEIGHTS)", "`out`"),
        ("x.sum(initial=1)", "`initial`"),
        ("x.mean(dtype=int)", "this dtype"),
        ("x.reshape(-1, order='F')", "order='F'"),
        ("np.round(x, 2)", "scale instead"),
        ("np.pad(x, 1, 'edge')", "mode='edge'"),
        ("np.linalg.norm(x, 2)", "one named axis"),
        ("np.quantile(x, 0.5, method='lower')", "method='lower'"),
        ("np.where(x)", "flatnonzero"),
        ("tw.sum(x, 0, True)", "tw.sum: too many"),
        ("tw.cond(x[0], x, x)", "must be functions"),
        ("tw.cond(x[0], lambda: (x, x), lambda: x)", "same number"),
        ("tw.cond(x[0], lambda: tw.keep(x[1]), lambda: x)", "cannot be in a branch"),
        ("leak(x)", "outside its branch"),
        ("tw.tensorwise(lambda y: x + y)", "another function"),
        ("None", "must return"),
        ("x, (x, x)", "flat tuple"),
    ],
)
def test_says_what_to_write_instead(body, advice):
    with pytest.raises(TypeError, match=advice):
        tw.tensorwise(function_of(body))


def test_einsum_of_the_package_is_traced():
    gram = tw.tensorwise(lambda x: tw.einsum("i,i", x, x) + tw.dot(x, x))
    assert gram(tw.nested(RAGGED)).tolist() == [0, 32, 100, 188]


def test_refuses_what_cannot_be_a_function():
    with pytest.raises(AttributeError, match="use tw.sort"):
        tw.tensorwise(lambda x: x.sort())
    with pytest.raises(TypeError, match="tw.compile"):
        tw.tensorwise("x + 1")
    with pytest.raises(TypeError, match=r"cannot have \*xs"):
        tw.tensorwise(lambda *xs: xs[0])
    with pytest.raises(TypeError, match="functools.partial"):
        tw.tensorwise(lambda x, mask=None: x)
    held = []
    tw.tensorwise(lambda x: held.append(x) or x)
    with pytest.raises(TypeError, match="only while its function is being traced"):
        tw.sum(held[0])


def test_the_package_has_the_functions_of_the_language():
    page = (Path(__file__).parents[2] / "docs" / "language.md").read_text()
    table = page[page.index("## Functions") : page.index("## Where it differs")]
    rows = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \|", table, re.MULTILINE))
    dtypes = ["bool", "bfloat16", "float16", "float32", "float64"]
    dtypes += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    rows |= dict.fromkeys(dtypes, "x")
    assert sorted(name for name in vars(tw._builtins) if name[0] != "_") == sorted(rows)
    for name, parameters in rows.items():
        ours = inspect.signature(getattr(tw, name)).parameters.values()
        theirs = inspect.signature(eval(f"lambda {parameters}: 0")).parameters.values()
        assert [p.replace(annotation=p.empty) for p in ours] == list(theirs), name
        assert getattr(tw, name).__name__ == name


@pytest.mark.parametrize("wrap", [lambda f: f, tw.tensorwise], ids=["eager", "traced"])
def test_strides_and_windows_may_be_numbers_or_pairs(wrap):
    image = np.arange(16.0).reshape(1, 4, 4)
    x = tw.nested([image])
    assert wrap(lambda x: tw.max_pool2d(x, 2))(x).tolist() == [[[[5, 7], [13, 15]]]]
    pooled = wrap(lambda x: tw.avg_pool2d(x, (4, 1), stride=(1, 3)))(x)
    assert pooled.tolist() == [[[[6, 9]]]]
    ones = np.ones((1, 1, 1, 1))
    sampled = wrap(lambda x, w: tw.conv2d(x, w, stride=3, padding=(0, 1)))(x, ones)
    assert sampled.tolist() == [[[[0, 2], [0, 14]]]]


def test_functions_run_on_real_values():
    x = tw.nested(RAGGED)
    assert tw.sum(x).tolist() == [0, 4, 8, 14]
    assert tw.sum(tw.window(x, 2), axis=-1).tolist() == [[], [], [8], [5, 12]]
    assert tw.concatenate([x, [5]]).tolist()[:2] == [[5], [4, 5]]
    assert tw.quantile(x[2:3], [0, 0.5]).tolist() == [[1, 4]]
    assert tw.astype(x, "i1").dtype == tw.astype(x, tw.int8).dtype == tw.int8(x).dtype == np.int8
    assert tw.batch_histogram(x, 2, 0, 8).tolist() == [0, 3, 2, 1]
    assert [part.tolist() for part in tw.combinations(3, 2)] == [[0, 0, 1], [1, 2, 2]]
    np.testing.assert_array_equal(tw.clip(WEIGHTS, max=1), WEIGHTS.clip(max=1), strict=True)
    assert pickle.loads(pickle.dumps(tw.sum)) is tw.sum
    with pytest.raises(TypeError, match="only in a function decorated"):
        tw.keep(x)


def test_new_numbers_need_no_new_program():
    tw.maximum(WEIGHTS, 0)
    before = tw._function._compile.cache_info().misses
    assert [tw.maximum(WEIGHTS, k)[0] for k in (1, 2, 3)] == [1, 2, 3]
    assert tw._function._compile.cache_info().misses == before
