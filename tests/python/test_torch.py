"""PyTorch's dense and nested tensors, in and out."""

import gc
import weakref

import numpy as np
import pyarrow as pa
import pytest
import torch

import tensorwise as tw

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")


def jagged(values, offsets, lengths=None, **options):
    lengths = lengths and torch.tensor(lengths)
    return torch.nested.nested_tensor_from_jagged(values, torch.tensor(offsets), lengths, **options)


def counting(*shape):
    return torch.arange(float(np.prod(shape))).reshape(shape)


def members(tensor):
    return [member.tolist() for member in tensor.unbind()]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.int8])
def test_jagged_tensors_are_shared_both_ways(dtype):
    theirs = jagged(counting(6, 2).to(dtype), [0, 2, 2, 6])
    x = tw.from_torch(theirs)
    assert (x.tolist(), x.member_shape) == (members(theirs), (None, 2))
    back = x.to_torch()
    assert (back.layout, back.dtype, members(back)) == (torch.jagged, dtype, members(theirs))
    assert back.values().data_ptr() == theirs.values().data_ptr()
    assert members(x[2:].to_torch()) == members(theirs)[2:]


def test_results_have_the_shape_of_their_arguments():
    x = jagged(counting(5), [0, 2, 5])
    centred = tw.eval("x - mean(x)", x=x).to_torch()
    assert members(x - centred) == [[0.5, 0.5], [3, 3, 3]]
    assert tw.eval("sum(x)", x=x).to_torch().tolist() == [1, 9]
    ours = tw.nested(x)
    x.offsets()[1] = 1
    assert members(ours.to_torch()) == [[0, 1], [2, 3, 4]]
    made = tw.nested([[1.0], [2.0, 3.0]])
    assert members(made.to_torch() + made.to_torch()) == [[2], [4, 6]]


@pytest.mark.parametrize(
    "offsets, lengths, shared",
    [
        ([0, 3, 4, 8], [2, 0, 3], False),
        ([5, 0, 1, 8], [2, 3, 3], False),
        ([1, 3, 3, 8], [2, 0, 3], True),
    ],
)
def test_gaps_are_closed(offsets, lengths, shared):
    values = counting(8, 2)
    x = tw.from_torch(jagged(values, offsets, lengths))
    assert x.tolist() == [
        values[o : o + n].tolist() for o, n in zip(offsets, lengths, strict=False)
    ]
    assert np.shares_memory(x.values, values.numpy()) == shared


def test_bad_offsets_and_lengths_are_refused():
    with pytest.raises(ValueError, match="member 1: 3 rows from offset 2 do not fit in the 4 rows"):
        tw.from_torch(jagged(counting(4), [0, 2, 4], [1, 3]))
    with pytest.raises(ValueError, match="member 1: offset 5 is past the end"):
        tw.from_torch(jagged(counting(4), [0, 2, 5]))
    with pytest.raises(TypeError, match="not a dense Tensor"):
        tw.from_torch(counting(4))
    with pytest.raises(ValueError, match="no groups"):
        tw.nested([[1], [2]]).with_groups([0, 2]).to_torch()


@pytest.mark.parametrize("shape, axis", [((5, 2, 3), 2), ((5, 2, 3), 3), ((5, 1, 3), 2)])
def test_the_ragged_axis_may_be_anywhere(shape, axis):
    theirs = jagged(counting(*shape), [0, 2, 2, 5]).transpose(1, axis)
    x = tw.from_torch(theirs)
    assert (x.tolist(), x.member_shape.index(None)) == (members(theirs), axis - 1)
    back = x.to_torch()
    assert (members(back), back.shape) == (members(theirs), theirs.shape)
    assert (back.values().data_ptr() == theirs.values().data_ptr()) == (shape[1] == 1)


def test_strided_nested_tensors():
    theirs = torch.nested.nested_tensor([counting(2, 3), counting(1, 4)])
    x = tw.nested(theirs)
    assert (x.tolist(), x.member_shape) == (members(theirs), (None, None))
    assert members(x.to_torch()) == members(theirs)


def test_dense_tensors_serve_as_arrays():
    parts = [counting(2, 3).T, counting(1, 2)]
    assert tw.nested(parts).tolist() == [part.tolist() for part in parts]
    negated = torch.tensor([1 + 2j]).conj().imag
    assert negated.is_neg() and tw.eval("k + 0", k=negated).tolist() == [-2]
    halves = tw.eval("k / 2", k=counting(3).bfloat16())
    assert isinstance(halves, tw.Tensor)
    assert torch.equal(torch.from_dlpack(halves), counting(3).bfloat16() / 2)
    out = torch.zeros(3)
    tw.compile("k * 2").run_into(out, k=counting(3))
    assert out.tolist() == [0, 2, 4]
    with pytest.raises(TypeError, match="negated"):
        tw.compile("k * 2").run_into(negated, k=counting(1))
    with pytest.raises(TypeError, match="k: this Tensor cannot be shared"):
        tw.eval("k", k=counting(3).to_sparse())


def test_a_gradient_is_never_dropped_silently():
    weights = torch.nn.Parameter(counting(3))
    for value, total in (weights, 3), (jagged(weights, [0, 3]), [3]):
        with pytest.raises(
            ValueError, match=r"x: .*requires grad.*tw\.torch\.function.*\.detach\(\)"
        ):
            tw.eval("sum(x)", x=value)
        with torch.no_grad():
            assert tw.eval("sum(x)", x=value).tolist() == total


def test_read_only_values_are_copied_for_torch():
    lists = pa.array([[1.0], [2.0]])
    tw.from_arrow(lists).to_torch().values().zero_()
    assert lists.to_pylist() == [[1], [2]]


def test_owners_live_as_long_as_their_last_user():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    user = tw.from_torch(jagged(torch.from_numpy(array), [0, 1, 4])).to_torch()
    del array
    gc.collect()
    assert alive() is not None and members(user) == [[0], [1, 2, 3]]
    del user
    gc.collect()
    assert alive() is None


def test_tracing_a_torch_function_says_what_to_write():
    with pytest.raises(TypeError, match="torch.mean cannot be traced; use NumPy's"):
        tw.tensorwise(lambda x: torch.mean(x))
