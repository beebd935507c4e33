"""`grad`, `value_and_grad` and `vjp`.

TENSORWISE_TEST_SEEDS=FIRST:COUNT asks for other random programs, and TENSORWISE_TEST_DEVICE=cuda
runs those on a GPU.
"""

import os
import pickle

import numpy as np
import pytest
import random_gradients

import tensorwise as tw

X = tw.nested([[1.0, 2.0], [], [3.0]])
FIRST, COUNT = map(int, os.environ.get("TENSORWISE_TEST_SEEDS", "0:20").split(":"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_programs_agree_with_autograd(seed):
    device = os.environ.get("TENSORWISE_TEST_DEVICE", "cpu")
    random_gradients.check(seed, device, twice=seed % 4 == 0)


def listed(results):
    return [result.tolist() for result in results]


@pytest.fixture(params=["text", "traced"])
def f(request):
    if request.param == "text":
        return tw.compile("lambda x, w: sum(x * x) * w")
    return tw.tensorwise(lambda x, w: np.sum(x * x) * w)


def test_each_kind_of_derivative(f):
    assert listed(f.grad("x", "w")(X, 0.5)) == [[[1, 2], [], [3]], 14]
    assert listed(f.value_and_grad("w")(X, 0.5)) == [[2.5, 0, 4.5], 14]
    back = f.vjp("x", cotangents=("g",))
    assert back.parameters == ("x", "w", "g")
    assert back(X, 0.5, tw.nested([2.0, 5.0, -1.0])).tolist() == [[2, 4], [], [-3]]
    assert f.vjp("w", cotangents="seed")(X, 0.5, seed=2) == 28
    assert f.grad("x").grad("w")(X, 0.5) == 12
    assert repr(back.grad("g")).endswith(".vjp(x).grad(g)>")


def test_binding_and_pickling_keep_derivatives(f):
    w = np.array(0.5)
    for function, expected in [
        (f.bind(w=w).grad("x"), [[1, 2], [], [3]]),
        (f.bind(w=w).grad("w"), 14),
        (f.grad("x").bind(w=w).grad("x"), [[1, 1], [], [1]]),
        (f.vjp("x", cotangents=["g"]).bind(g=3.0, w=w), [[3, 6], [], [9]]),
    ]:
        assert function(X).tolist() == pickle.loads(pickle.dumps(function))(X).tolist() == expected
    both = pickle.loads(pickle.dumps(f.value_and_grad("w")))
    assert listed(both(X, w)) == [[2.5, 0, 4.5], 14]


def test_a_traced_function_keeps_its_defaults_and_constants():
    scale = np.array([1.0, 10.0])
    slope = tw.tensorwise(lambda x, k=2.0: np.sum(x) * scale * k).grad("x")
    for function in slope, pickle.loads(pickle.dumps(slope)):
        assert function(X).tolist() == [[22, 22], [], [22]]
        assert function(X, k=1.0).tolist() == [[11, 11], [], [11]]
    with pytest.raises(TypeError, match="no parameter 'kk'"):
        slope(X, kk=1.0)
    with pytest.raises(TypeError, match="is a gradient cannot be called on traced values"):
        tw.tensorwise(lambda x: slope(x))


def test_mistakes_are_named(f):
    with pytest.raises(ValueError, match="no parameter 'y'"):
        f.grad("y")
    with pytest.raises(TypeError, match="a name is a str, not int"):
        f.grad(0)
    with pytest.raises(ValueError, match="int64"):
        f.grad("x")(tw.nested([[1, 2]]), 0.5)
    counted = tw.compile("sum(x), argmax(x)")
    with pytest.raises(ValueError, match="int64"):
        counted.grad("x")(x=X)
    assert counted.vjp("x", cotangents=["g", ""])(x=X, g=2).tolist() == [[2, 2], [], [2]]
