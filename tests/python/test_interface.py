"""The names that are promised, and errors that speak only of those."""

import numpy as np
import pytest

import tensorwise as tw

X = tw.nested([[1.0, 2.0], [3.0, 4.0]])
W = np.ones((2, 1))


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        ("nn", "Encoder FactorizedLinear LowBitConv2d LowBitLinear ResNet"),
        ("dask", "apply"),
        ("torch", "Function Packed Stacked function"),
        ("Function", "bind explain grad parameters profile run_into source value_and_grad vjp"),
        ("Stream", "close result"),
        ("Tensor", "device dtype item shape to tolist"),
        ("Explanation", "code graph launches loops plan sweeps temporaries"),
        (
            "NestedTensor",
            "device dtype groups groups_as_members member_shape offsets shapes to to_padded "
            "to_torch tolist unbind values with_groups with_values",
        ),
    ],
)
def test_only_these_are_public(owner, names):
    assert [name for name in dir(getattr(tw, owner)) if name[0] != "_"] == names.split()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: tw.nested([W], ragged=True), TypeError, "a ragged axis must be an integer, not b"),
        (lambda: tw.nested([W], ragged=[0.5]), TypeError, "a ragged axis must be an integer"),
        (lambda: tw.nested([W], ragged=2**40), ValueError, "a ragged axis is out of range"),
        (lambda: tw.from_group_ids(W, [0, 1], 2.5), TypeError, "members must be an integer"),
        (lambda: tw.from_group_ids(W, [0, 1], 2**70), ValueError, "members is out of range"),
        (lambda: tw.from_parts(X), TypeError, "expected a list of nested tensors, not one"),
        (lambda: tw.set_num_threads(None), TypeError, "the number of threads must be an integer"),
        (lambda: X.to_padded(None), TypeError, "the fill must be a number"),
        (lambda: tw.load("w.npz", groups=1.5), TypeError, "groups must be an integer, not float"),
        (lambda: tw.load("w.npz", [1]), TypeError, "a name is a str, not int"),
        (lambda: tw.load("w.npz", "\udcff"), ValueError, ".*surrogates"),
        (lambda: tw.compile("\udcff"), ValueError, "the program: .*surrogates"),
        (lambda: tw.compile("x", cpu_target=[]), ValueError, "cpu_target must be one of host"),
        (lambda: tw.compile("x").run_into(None, x=X), TypeError, "a result must be a NestedTensor"),
        (lambda: tw.compile("x").vjp("x", cotangents=None), TypeError, "a name is a str, not None"),
        (lambda: tw.Stream(tw.compile("x"), [X]), TypeError, "make a Stream with tw.stream"),
        (lambda: tw.stream("x", [X], batch_rows=1.5), TypeError, "batch_rows must be an integer"),
        (lambda: tw.stream("x", [X], null_lists="no"), ValueError, "null_lists must be 'error'"),
        (
            lambda: tw.nn.FactorizedLinear.from_cp([1.0], [W, W], 2**40),
            ValueError,
            "output_modes is out of range",
        ),
        (
            lambda: tw.nn.LowBitConv2d(W[None, None], 0, "tnn", stride=2**70),
            ValueError,
            "stride is out of range",
        ),
    ],
)
def test_a_bad_option_is_named(mistake, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tw.save("w.npz", {"w": W})
    with pytest.raises(error, match=f"^{message}"):
        mistake()


def test_numpys_integers_are_integers():
    assert tw.nested([W], ragged=np.int64(1)).member_shape == (2, None)


def test_a_nested_tensor_stays_one_on_another_device():
    moved = tw.to_device(X, "cpu")
    assert type(moved) is tw.NestedTensor and moved.member_shape == (None,)
