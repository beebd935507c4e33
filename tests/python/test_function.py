"""Compiling and calling."""

import doctest
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorwise as tw

X = tw.nested([[1.0, 2.0], [], [3.0]], dtype="float32")


def test_the_example_in_the_docstring():
    assert doctest.testmod(tw) == (0, 3)


def test_the_loss_equals_the_loop():
    random = np.random.default_rng(0)
    xs, ys = ([random.random((1, n, 3), np.float32) for n in (5, 700, 1)] for _ in range(2))
    losses = tw.compile("mean((x - y)**2)")(x=tw.nested(xs), y=tw.nested(ys))
    wanted = np.array([np.mean((x - y) ** 2) for x, y in zip(xs, ys, strict=True)])
    np.testing.assert_allclose(losses, wanted, rtol=2e-6, strict=True)


def test_results_are_nested_or_arrays():
    each, total = tw.eval("sum(x), batch_sum(sum(x))", x=X)
    assert (type(each), each.tolist()) == (tw.NestedTensor, [3, 0, 3])
    np.testing.assert_array_equal(total, np.float32(6), strict=True)
    assert tw.eval("w * 2", w=[1, 2]).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("k", "dtype"),
    [(2, "f4"), (2.0, "f4"), (True, "f4"), (np.float64(2), "f8"), (np.int64(2), "f8")],
)
def test_only_python_numbers_are_weak(k, dtype):
    result = tw.eval("x * k", x=X, k=k)
    np.testing.assert_array_equal(result.values, X.values * k, strict=True)
    assert result.dtype == dtype


def test_arguments_go_by_name_position_or_mapping():
    f = tw.compile("lambda x, self: sum(x) * self + 0 * pi")
    assert f.parameters == ("x", "self")
    for result in (
        f(X, 2),
        f(X, self=2),
        f({"x": X, "self": 2, "unused": "text"}),
        f({"x": X, "self": 5}, self=2),
        f(X, {"x": None, "self": 2}),
        f({"x": X}, {"self": 2}),
    ):
        assert result.tolist() == [6, 0, 6]
    assert tw.eval("program + pi", {"pi": 3}, program=1) == 4


def test_a_mapping_gives_its_members_to_a_program_that_reads_none():
    assert tw.eval("member_index()", {"x": X}).tolist() == [0, 1, 2]


def test_bind_takes_a_snapshot():
    weights = np.float32([1, 10])
    f = tw.compile("sum(x) * w + k").bind(w=weights, k=1)
    weights[:] = 0
    assert f.parameters == ("x",)
    assert f(x=X).tolist() == [[4, 31], [1, 1], [4, 31]]


def test_functions_pickle():
    f = tw.compile("sum(x) * w + k", cpu_target="sse2").bind(w=np.float32([1, 10]), k=2**63)
    back = pickle.loads(pickle.dumps(f))
    assert (back.source, back.parameters) == (f.source, ("x",))
    np.testing.assert_array_equal(back(x=X), f(x=X), strict=True)
    assert back.explain(x=X).code == f.explain(x=X).code


def test_run_into():
    f = tw.compile("x * 2, batch_sum(len(x))")
    doubled, count = X.with_values(np.empty(3, np.float32)), np.empty((), np.int64)
    f.run_into((doubled, count), x=X)
    assert (doubled.tolist(), count) == ([[2, 4], [], [6]], 3)
    with pytest.raises(TypeError, match="row-major and aligned"):
        tw.compile("w + 1").run_into(np.empty(4)[::2], w=np.ones(2))


def test_reports():
    f = tw.compile("x - max(x)")
    explanation = f.explain(x=X)
    assert (explanation.launches, explanation.sweeps) == (1, 2)
    assert explanation.plan in str(explanation)
    assert f.profile(x=X).stages[0].source.startswith("max(x)")
    assert repr(f) == "<tensorwise.Function(x): 'x - max(x)'>"


def test_a_call_releases_the_gil():
    f = tw.compile("sum(sin(x[:, None] - x))")
    x = tw.nested([np.ones(3000)])
    f(x=x)
    inside, seen, go = [False], [], threading.Event()
    watcher = threading.Thread(target=lambda: go.wait() and seen.append(inside[0]))
    watcher.start()
    # With no forced switches, the watcher can run only if a call lets it.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        inside[0] = True
        for _ in range(500):
            if not seen:
                f(x=x)
        inside[0] = False
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    assert seen == [True]


def test_threads_share_a_function():
    f = tw.compile("sum(x) + k")
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda k: f(x=X, k=np.array(k)).tolist(), range(200))
    assert list(results) == [[3 + k, k, 3 + k] for k in range(200)]


def test_the_number_of_threads_changes_no_bit():
    x = tw.from_lengths(np.random.default_rng(0).random(10**6, np.float32), [10**6])
    sums = set()
    try:
        for threads in (1, 3):
            tw.set_num_threads(threads)
            assert tw.get_num_threads() == threads
            sums.add(tw.eval("sum(x)", x=x)[0])
    finally:
        tw.set_num_threads(0)
    assert len(sums) == 1


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: tw.compile("maen(x)"), ValueError, r"(?s)mean.*maen\(x\)\n *\^"),
        (lambda: tw.eval("x + y", x=X, y=X[::-1]), ValueError, "^member 0: x has length 2 but y"),
        (lambda: tw.eval("x[0]", x=X), ValueError, "^member 1: index 0 is out of"),
        (lambda: tw.eval("length", lenght=1), ValueError, "no argument .* 'length'.*'lenght'"),
        (lambda: tw.eval("length", {"lenght": X}), ValueError, "'length'.*'lenght'"),
        (lambda: tw.eval("x", X), ValueError, "arguments need names"),
        (lambda: tw.eval("x", x=None), TypeError, "^x: .*not NoneType"),
        (lambda: tw.eval("x", x="text"), TypeError, "^x: .*not str"),
        (lambda: tw.eval("x", x=[np.ones(1)]), TypeError, r"^x: .*tw\.nested"),
        (lambda: tw.eval("x", x=2**64), OverflowError, "does not fit in 64 bits"),
        (lambda: tw.eval("x", x=np.ma.array([1], mask=[1])), ValueError, "^x: .*masked"),
        (lambda: tw.eval("x", **{"": 1}), ValueError, "name of an argument is empty"),
        (lambda: tw.eval("x", x=tw.compile("1")), TypeError, "not Function"),
        (lambda: tw.eval("arange(n)", n=2**50), MemoryError, "memory"),
        (lambda: tw.compile("x").bind(x=X), ValueError, "only shared arguments can be bound"),
        (lambda: tw.compile(lambda x: x), TypeError, "use tw.tensorwise"),
        (lambda: tw.compile("x", cpu_target="z80"), ValueError, "cpu_target must be one of"),
        (lambda: tw.set_num_threads(-1), ValueError, "the number of threads must be"),
    ],
)
def test_errors_are_ordinary_exceptions(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_a_number_that_is_stacked_is_not_weak():
    assert tw.eval("stack([sum(x), 1.0])", x=X).dtype == np.stack([X[0].sum(), 1.0]).dtype
