"""Calls, streams and partitions on a GPU."""

import pickle

import dask
import numpy as np
import pytest

import tensorwise as tw

X = tw.nested([[1.0, 2.0], [], [3.0], [4.0, 8.0]])
CENTRE = "x - batch_mean(sum(x)), batch_max(sum(x) + member_index())"


@pytest.fixture(scope="module")
def x(gpu):
    return X.to("cuda")


def listed(results):
    return [result.tolist() for result in results]


def test_a_call_runs_where_its_arguments_are(x):
    f = tw.tensorwise(lambda x, w: np.sum(x) * w).bind(w=tw.to_device([1.0, 10.0], "cuda"))
    result = pickle.loads(pickle.dumps(f))(pickle.loads(pickle.dumps(x[2:])))
    assert (result.device, type(result.values)) == ("cuda:0", tw.Tensor)
    assert result.tolist() == [[3, 30], [12, 120]]
    with pytest.raises(TypeError, match="the values are on cuda:0"):
        np.asarray(result)
    with pytest.raises(ValueError, match="w is on cuda:0 but x is on cpu"):
        f(X)


def test_a_stream_moves_each_batch(x):
    results = tw.stream(CENTRE, [X[:1], X[1:]], device="cuda").result()
    assert [result.device for result in results] == ["cuda:0"] * 2
    assert listed(results) == listed(tw.eval(CENTRE, x=X))


def test_so_do_partitions(x):
    with dask.config.set(scheduler="sync"):
        parts, most = dask.compute(*tw.dask.apply(CENTRE, [X[:1], X[1:]], device="cuda"))
    assert listed([tw.from_parts(parts), most]) == listed(tw.eval(CENTRE, x=X))
