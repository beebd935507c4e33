"""Making nested tensors, looking into them, and NumPy's memory on the way in and out."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import tensorwise as tw

DTYPES = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


def arrays(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


LAYOUTS = {
    "rows": (arrays((2, 3), (0, 3), (4, 3)), None, (None, 3)),
    "inner": (arrays((1, 2, 3), (1, 5, 3), (1, 1, 3)), None, (1, None, 3)),
    "two": (arrays((3, 2, 1), (3, 0, 4), (3, 2, 2)), None, (3, None, None)),
    "none": (arrays((2,), (2,), (2,)), (), (2,)),
    "scalars": (arrays((), (), ()), None, ()),
    "named": (arrays((2, 3), (2, 3), (2, 3)), 1, (2, None)),
}


def assert_members(nested, members):
    assert len(nested) == len(members)
    for got, wanted in zip(nested.unbind(), members, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(("members", "ragged", "shape"), LAYOUTS.values(), ids=LAYOUTS)
def test_is_a_sequence_of_its_members(members, ragged, shape):
    x = tw.nested(members, ragged=ragged)
    assert (x.member_shape, x.dtype, x.device) == (shape, np.float32, "cpu")
    assert x.shapes.tolist() == [list(member.shape) for member in members]
    assert x.tolist() == [member.tolist() for member in members]
    assert_members(x, members)
    np.testing.assert_array_equal(x[-1], members[-1], strict=True)
    assert_members(x[1:], members[1:])
    assert_members(x[2:1], [])
    assert_members(x[::-1], members[::-1])
    assert_members(x[[2, -3]], [members[2], members[0]])
    assert_members(x[np.array([False, True, True])], members[1:])
    assert_members(x[[]], [])
    assert_members(tw.from_parts([x[2:], x]), members[2:] + members)
    assert_members(x.with_values(-x.values)[1:], [-member for member in members[1:]])


@pytest.mark.parametrize(("members", "ragged", "shape"), LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles(members, ragged, shape, protocol):
    x = tw.nested(members, ragged=ragged)[1:].with_groups([0, 2], [0, 0, 2])
    back = pickle.loads(pickle.dumps(x, protocol))
    assert back.member_shape == shape
    assert [level.tolist() for level in back.groups] == [[0, 2], [0, 0, 2]]
    assert_members(back, members[1:])
    assert not np.shares_memory(copy.deepcopy(x).values, x.values)


def test_a_pickled_range_leaves_out_the_other_members():
    x = tw.from_lengths(np.zeros(100_000), [1, 99_999])
    assert len(pickle.dumps(x[:1])) < 1000


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_pass_both_ways_without_a_copy(dtype):
    values = np.arange(6).astype(dtype)
    x = tw.from_offsets(values, np.array([1, 3, 6], np.int32))
    assert x.values.ctypes.data == values.ctypes.data
    assert x.values.dtype.type is values.dtype.type
    assert np.shares_memory(x[1], values)
    assert x.offsets.tolist() == [1, 3, 6]
    assert_members(tw.eval("x[::-1]", x=x), [values[2:0:-1], values[:2:-1]])


@pytest.mark.parametrize(
    "values",
    [
        np.arange(24.0).reshape(6, 4)[:, ::2],
        np.arange(12.0).reshape(6, 2)[::-1],
        np.asfortranarray(np.arange(12.0).reshape(6, 2)),
        np.broadcast_to(np.arange(2.0), (6, 2)),
        np.arange(6, dtype=">i4"),
        np.arange(6, dtype=np.longlong),
        np.frombuffer(b"\0" + np.arange(6.0).tobytes(), np.float64, offset=1),
        np.ma.array(np.arange(6.0)),
    ],
    ids=[
        "gapped",
        "reversed",
        "fortran",
        "repeated",
        "swapped",
        "longlong",
        "misaligned",
        "masked",
    ],
)
def test_odd_layouts_are_read_rightly(values):
    assert tw.from_lengths(values, [2, 4]).tolist() == [values[:2].tolist(), values[2:].tolist()]
    assert tw.eval("w + 1", w=values).tolist() == (values + 1).tolist()


def test_bools_that_are_not_0_or_1_are_true():
    flags = np.array([2, 0, 255, 1] * 20, np.uint8).view(bool)
    x = tw.from_lengths(flags, [4, 76])
    assert tw.eval("sum(x)", x=x).tolist() == [3, 57]
    assert tw.eval("sum(~x)", x=x).tolist() == [1, 19]
    assert tw.eval("arange(len(x))[x]", x=x)[0].tolist() == [0, 2, 3]
    assert tw.eval("argsort(x)", x=x)[0].tolist() == [1, 0, 2, 3]
    assert tw.eval("cumsum(x)", x=x)[0].tolist() == [1, 1, 2, 3]


def test_read_only_memory_stays_so():
    values = np.arange(3.0)
    values.flags.writeable = False
    x = tw.from_lengths(values, [3])
    for view in (x.values, x[0], np.asarray(x), x.offsets):
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
    with pytest.raises(ValueError, match="result 0 is read-only"):
        tw.compile("y + 1").run_into(x, y=tw.nested([[1.0, 2.0, 3.0]]))


def test_offsets_are_copied():
    offsets = np.array([0, 1, 3])
    x = tw.from_offsets(np.arange(3), offsets)
    offsets[1] = 1000
    assert x.tolist() == [[0], [1, 2]]


def test_an_owner_lives_as_long_as_any_view():
    values = np.arange(4.0)
    alive = weakref.ref(values)
    member = tw.from_lengths(values, [1, 3])[1:][0]
    del values
    gc.collect()
    assert alive() is not None
    assert member.tolist() == [1, 2, 3]
    del member
    assert alive() is None


def test_other_constructors():
    values = np.arange(4)
    assert tw.from_group_ids(values, [0, 0, 2, 2], 4).tolist() == [[0, 1], [], [2, 3], []]
    assert tw.from_stacked(values.reshape(2, 2)).member_shape == (2,)
    padded = tw.from_lengths(values, [1, 3]).to_padded(-1)
    assert padded.tolist() == [[0, -1, -1], [1, 2, 3]]
    assert tw.from_padded(padded, [1, 3]).tolist() == [[0], [1, 2, 3]]
    assert tw.from_lengths(values[:0], []).tolist() == []


@pytest.mark.parametrize(
    ("members", "dtype", "shape"),
    [
        ([[1, 2], [], [1.5]], "float64", (None,)),
        ([[], [True]], "bool", (None,)),
        ([[], [[1, 2]]], "int64", (None, 2)),
        ([np.ones((1, 3), np.float32), [], [[1, 2, 3]]], "float32", (None, 3)),
        ([1, 2.5], "float64", ()),
        ([[2**63 + 1], [1]], "uint64", (None,)),
        ([[], []], "float64", (None,)),
        ([], "float64", (None,)),
    ],
)
def test_python_lists_take_one_dtype(members, dtype, shape):
    x = tw.nested(iter(members))
    assert (x.dtype, x.member_shape) == (dtype, shape)
    assert x.tolist() == [np.asarray(member).tolist() for member in members]


def test_dtype_casts():
    assert tw.nested([[1], np.ones(2)], dtype=np.float32).dtype == np.float32
    assert tw.nested([], dtype=int).dtype == np.int64
    assert tw.nested(tw.nested([[1.5]]), dtype="int8").tolist() == [[1]]
    assert tw.nested([np.array([300.0]), np.array([1])], dtype="int8").tolist() == [[127], [1]]


def test_bfloat16_comes_out_as_a_tensor():
    x = tw.nested([[1.0, 257.0], [3.0]], dtype="bfloat16")
    assert (x.dtype, x.tolist()) == ("bfloat16", [[1, 256], [3]])
    values = pickle.loads(pickle.dumps(x.values))
    assert (type(values), values.shape, values.dtype) == (tw.Tensor, (3,), "bfloat16")
    assert repr(values) == "Tensor(bfloat16[3]: [1.0, 256.0, 3.0])"
    np.testing.assert_array_equal(values, np.float32([1, 256, 3]), strict=True)
    assert tw.from_lengths(values, [3]).tolist() == [[1, 256, 3]]
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()
    assert tw.nested([x[1], []]).tolist() == [[3], []]
    assert float(tw.eval("batch_max(max(x))", x=x)) == 256


def test_is_an_array_if_the_shapes_agree():
    x = tw.nested([[0], [1, 2], [3, 4]])
    assert np.asarray(x[1:]).tolist() == [[1, 2], [3, 4]]
    assert np.shares_memory(np.asarray(x[1:]), x.values)
    assert not np.shares_memory(np.array(x[1:]), x.values)
    assert np.asarray(x[:0]).shape == (0, 0)
    with pytest.raises(ValueError, match=r"member 1 has shape \[2\] but member 0 has shape \[1\]"):
        np.asarray(x)


def test_groups_survive_a_call():
    text = tw.nested([[1, 2], [3], [4, 5]]).with_groups([0, 2, 2, 3])
    sums = tw.eval("sum(x)", x=text)
    assert sums.tolist() == [[3, 3], [], [9]]
    assert tw.nested(text, ragged=0).tolist() == text.tolist()
    assert tw.eval("sum(x)", x=sums.groups_as_members()).tolist() == [6, 0, 9]


def test_repr():
    assert repr(tw.nested([[1.0, 2.0], []])) == (
        "NestedTensor with 2 members of float64[*]:\n  0: [1.0, 2.0]\n  1: []"
    )
    assert len(repr(tw.from_lengths(np.zeros(10**6), [1000] * 1000))) < 500


PAIR = tw.nested([[1], [2, 3]])


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: tw.from_offsets(np.ones(5), [0, 5, 3]), ValueError, "member 1: offsets decrease"),
        (lambda: tw.from_offsets(np.ones(5), [0, 6]), ValueError, "member 0: offset 6 is past"),
        (lambda: tw.from_offsets(np.ones(5), [0.0, 5.0]), TypeError, "offsets must be integers"),
        (lambda: tw.from_offsets(np.ones(5), [[0, 5]]), ValueError, "offsets must have one axis"),
        (lambda: tw.from_offsets(np.ones(5), np.uint64([0, 2**63])), OverflowError, "fit in int64"),
        (lambda: tw.nested([np.ones(1), np.ones(1, "f")]), ValueError, "member 1: .*float32"),
        (lambda: tw.nested([np.ones(1), np.ones((1, 1))]), ValueError, "member 1: .*rank"),
        (lambda: tw.nested([[1], [[1], [2, 3]]]), ValueError, "member 1: .*inhomogeneous"),
        (lambda: tw.nested([[1], ["a"]]), TypeError, "member 1: expected an array of"),
        (lambda: tw.nested([[1], None]), TypeError, "member 1: .*not NoneType"),
        (lambda: tw.nested([[1], [300]], dtype="uint8"), OverflowError, "member 1: .*300"),
        (lambda: tw.nested([np.ones(1, "u1"), [-1]]), (OverflowError, ValueError), "member 1: "),
        (lambda: tw.nested([np.ones(1, "i1"), [300]]), OverflowError, "member 1: .*300"),
        (lambda: tw.nested([np.ones(1, complex)]), TypeError, "not dtype complex128"),
        (lambda: tw.nested([np.ones(1, np.longdouble)]), TypeError, "up to 64 bits"),
        (lambda: tw.nested([np.zeros(1, "M8[s]")]), TypeError, "not dtype datetime64"),
        (lambda: tw.nested([np.ma.array([1, 2], mask=[0, 1])]), ValueError, r"\[1\] is masked"),
        (lambda: tw.nested([np.ma.array([1], mask=[1])], dtype="f"), ValueError, "is masked"),
        (lambda: tw.NestedTensor([[1]]), TypeError, "tw.nested"),
        (lambda: PAIR[2], IndexError, "member 2 is out of range for 2 members"),
        (lambda: PAIR[[0, -3]], IndexError, "member -3 is out of range"),
        (lambda: PAIR[[True]], IndexError, "a mask of shape"),
        (lambda: PAIR[True], TypeError, "a bool for each member"),
        (lambda: PAIR == 1, TypeError, "compare in a program"),
        (lambda: PAIR != PAIR, TypeError, "compare in a program"),
        (lambda: bool(PAIR), TypeError, "neither true nor false"),
        (lambda: tw.nested({1: [2]}), TypeError, "not a mapping"),
        (lambda: PAIR[0, 0], TypeError, "an index picks members"),
        (lambda: PAIR[0.5], TypeError, "integer"),
        (lambda: PAIR.with_values(np.ones(4)), ValueError, "cannot replace"),
        (lambda: PAIR.to("tpu"), ValueError, "a device is 'cpu', 'cuda' or 'cuda:N', not 'tpu'"),
        (lambda: PAIR.to_padded("a"), TypeError, "the fill must be a number"),
    ],
)
def test_bad_input(action, error, message):
    with pytest.raises(error, match=message):
        action()
