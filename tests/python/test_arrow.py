"""Arrow data in and out: pyarrow, Polars, pandas and Awkward."""

import ctypes
import gc
import random
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorwise as tw
from tensorwise import _arrow

ROWS = [[1.0, 2.0], [], [3.0], [4.0, 5.0, 6.0]]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
EXAMPLES = Path(__file__).parents[3] / "shared/data/parquet-lists"


def address(array):
    return array.__array_interface__["data"][0]


def leaf_address(array):
    return array.buffers()[-1].address


def same_axis(x, y):
    return address(x.offsets) == address(y.offsets)


def lenient(source):
    return tw.from_arrow(source, null_lists="empty", fill=-1).tolist()


@pytest.mark.parametrize("kind", LISTS)
def test_lists_are_borrowed_and_read_only(kind):
    lists = pa.array(ROWS, kind(pa.float32()))
    x = tw.from_arrow(lists)
    assert (x.tolist(), x.dtype, address(x.values)) == (ROWS, np.float32, leaf_address(lists))
    with pytest.raises(ValueError, match="WRITEABLE"):
        x.values.flags.writeable = True
    with pytest.raises(ValueError, match="read-only|writable"):
        tw.compile("x * 2").run_into(x, x=tw.nested(ROWS, dtype="float32"))
    tail = tw.from_arrow(lists[2:])
    assert (tail.tolist(), address(tail.values)) == (ROWS[2:], leaf_address(lists) + 8)


@pytest.mark.parametrize("code", "?bhilBHILefd")
def test_every_dtype_goes_both_ways(code):
    x = tw.from_lengths((np.arange(21) % 3).astype(code), [3, 0, 18])
    lists = pa.array(x)
    assert lists.type == pa.large_list(pa.from_numpy_dtype(np.dtype(code)))
    assert lists.to_pylist() == x.tolist()
    back = tw.from_arrow(lists[1:])
    assert (back.dtype, back.tolist()) == (x.dtype, x[1:].tolist())
    assert (address(back.values) == address(x.values[3:])) == (code != "?")


def draw(rng, levels, nulls):
    if rng.random() < nulls:
        return None
    if not levels:
        return rng.randrange(100)
    if levels[0] == "struct":
        return {"a": draw(rng, levels[1:], nulls)}
    count = levels[0] if isinstance(levels[0], int) else rng.randrange(4)
    return [draw(rng, levels[1:], nulls) for _ in range(count)]


def build(rng, levels, items):
    """An array of `items`, sliced at every level, with other values and nulls under its nulls."""
    before = [draw(rng, levels, 0.3) for _ in range(rng.randrange(10))]
    padded = [*before, *items, draw(rng, levels, 0.3)]
    valid = pa.array([item is not None for item in padded]).buffers()[1]
    if not levels:
        whole = pa.array(padded, pa.int16())
        whole = whole.dictionary_encode() if rng.random() < 0.2 else whole
        return whole.slice(len(before), len(items))
    kind, inner = levels[0], levels[1:]
    padded = [item or draw(rng, levels, 0) if item != [] else item for item in padded]
    if kind == "struct":
        child = build(rng, inner, [item["a"] for item in padded])
        kind, buffers = pa.struct({"a": child.type}), []
    else:
        order = list(range(len(padded)))
        if kind in LISTS[2:] and rng.random() < 0.5:
            rng.shuffle(order)
        child = build(rng, inner, [value for i in order for value in padded[i]])
        width = np.int64 if kind in LISTS[1::2] else np.int32
        sizes = np.array([len(item) for item in padded], width)
        offsets = np.concatenate([[0], sizes[order].cumsum()]).astype(width)
        if isinstance(kind, int):
            kind, buffers = pa.list_(child.type, kind), []
        else:
            buffers = [offsets[np.argsort(order)], sizes] if kind in LISTS[2:] else [offsets]
            kind = kind(child.type)
    buffers = [valid, *map(pa.py_buffer, buffers)]
    whole = pa.Array.from_buffers(kind, len(padded), buffers, children=[child])
    return whole.slice(len(before), len(items))


def expect(levels, item, position, nulls):
    """What `item` becomes. Notes the position of each null."""
    if levels and levels[0] == "struct":
        return expect(levels[1:], item and item["a"], position, nulls)
    if item is None:
        nulls.append(position)
        if any(level in LISTS for level in levels):
            return []
        item = [None] * levels[0] if levels else -1
    if not levels:
        return item
    return [expect(levels[1:], each, [*position, i], nulls) for i, each in enumerate(item)]


@pytest.mark.parametrize("seed", range(4))
def test_random_layouts_agree_with_python(seed):
    rng = random.Random(seed)
    for _ in range(100):
        levels = rng.choices([*LISTS, 1, 2, "struct"], k=rng.randrange(4))
        rows = [draw(rng, levels, rng.choice([0, 0, 0.15])) for _ in range(rng.randrange(12))]
        array = build(rng, levels, rows)
        assert array.to_pylist() == rows
        cut = rng.randrange(len(rows) + 1)
        table = pa.table({"x": pa.chunked_array([array[:cut], array[cut:]])})
        nulls = []
        expected = [expect(levels, row, [i], nulls) for i, row in enumerate(rows)]
        (made,) = tw.columns(table, null_lists="empty", fill=-1).values()
        assert made.tolist() == pa.array(made).to_pylist() == expected
        if not nulls:
            assert [made.tolist() for made in tw.columns(table).values()] == [expected]
            continue
        row, *inner = nulls[0]
        with pytest.raises(ValueError) as error:
            list(tw.columns(table).values())
        item = ", item " + "".join(f"[{i}]" for i in inner) if inner else ""
        assert f": row {row}{item} is a null" in str(error.value)


def test_what_each_level_becomes():
    points = tw.from_arrow(pa.array([[[1, 2]], []], pa.list_(pa.list_(pa.int8(), 2))))
    assert (points.member_shape, points.groups) == ((None, 2), ())
    text = tw.from_arrow(pa.array([[[1], [2, 3]], [], [[]]]))
    assert (len(text), text.groups[0].tolist()) == (3, [0, 2, 2, 3])
    assert tw.from_arrow(pa.array([1.5, 2.5])).member_shape == ()
    nothing = tw.from_arrow(pa.array([[], []]))
    assert (nothing.tolist(), nothing.dtype) == ([[], []], np.float64)
    assert lenient(pa.array([None, None])) == [-1, -1]
    assert lenient(pl.Series([[None], None])) == [[-1], []]
    none = tw.from_arrow(pa.chunked_array([], pa.list_(pa.list_(pa.uint8(), 3))))
    assert (len(none), none.dtype, none.member_shape) == (0, np.uint8, (None, 3))


def test_fixed_shape_tensors():
    stacked = np.arange(48.0).reshape(2, 2, 3, 4)
    x = tw.from_arrow(pa.FixedShapeTensorArray.from_numpy_ndarray(stacked))
    assert (x.tolist(), address(x.values)) == (stacked.tolist(), address(stacked))
    kind = pa.fixed_shape_tensor(pa.float64(), [2, 3, 4], list("abc"), permutation=[2, 0, 1])
    storage = pa.FixedSizeListArray.from_arrays(stacked.ravel(), 24)
    turned = pa.ExtensionArray.from_storage(kind, storage)
    assert tw.from_arrow(turned).tolist() == stacked.transpose(0, 3, 1, 2).tolist()
    wrong = {
        "ARROW:extension:name": "arrow.fixed_shape_tensor",
        "ARROW:extension:metadata": '{"shape": [5, 5]}',
    }
    schema = pa.schema([pa.field("x", storage.type, metadata=wrong)])
    with pytest.raises(ValueError, match="does not describe a tensor of 24 values"):
        tw.columns(pa.table([storage], schema=schema))["x"]


def test_only_scattered_values_are_copied():
    lists = pa.array([[1.0], None, [2.0, 3.0]])
    assert address(tw.from_arrow(lists, null_lists="empty").values) == leaf_address(lists)
    alone = pa.chunked_array([lists[:0], lists[:1], lists[:0]])
    assert address(tw.from_arrow(alone).values) == leaf_address(lists)
    views = pa.ListViewArray.from_arrays([1, 0, 1], [2, 2, 1], pa.array([True, False, True]))
    assert tw.from_arrow(views).tolist() == [[False, True], [True, False], [False]]


def raw_lists(offsets, values, shift=0):
    def buffer(array):
        return pa.py_buffer(bytes(shift) + array.tobytes())[shift:]

    child = pa.Array.from_buffers(pa.float64(), len(values), [None, buffer(np.array(values))])
    buffers = [None, buffer(np.array(offsets, np.int32))]
    return pa.Array.from_buffers(pa.list_(child.type), len(offsets) - 1, buffers, children=[child])


def test_misaligned_buffers_are_copied():
    assert tw.from_arrow(raw_lists([0, 1, 3], [1.0, 2.0, 3.0], 1)).tolist() == [[1], [2, 3]]


@pytest.mark.parametrize(
    "source, options, words",
    [
        (raw_lists([0, 2, 1, 2], [1.0, 2.0]), {}, "malformed: row 1 has a negative"),
        (raw_lists([0, 1, 9, 2], [1.0, 2.0])[:2], {}, "refers past the end of 2 items"),
        (pa.array([["a"]]), {}, r"holds strings \(format 'u'\)"),
        (pa.array([1], pa.timestamp("s")), {}, "holds dates or times"),
        (pa.table({"a": [1], "b": [2]}), {}, "has fields, so take them as columns: a, b"),
        (pa.array([[1], None]), {"fill": 0}, "row 1 is a null list; set null_lists"),
        (pa.array([None, [None]]), {"null_lists": "empty"}, r"row 1, item \[0\] is a null value"),
        (pa.array([1, None]), {"fill": 0.5}, "fill value 0.5 does not fit int64"),
        (pa.array([1]), {"null_lists": "drop"}, "must be 'error' or 'empty'"),
    ],
    ids=range(9),
)
def test_refusals(source, options, words):
    with pytest.raises(ValueError, match=words):
        tw.from_arrow(source, **options)


def test_wrong_kinds_of_object():
    with pytest.raises(TypeError, match="__arrow_c_array__.*not list"):
        tw.from_arrow([[1]])
    with pytest.raises(TypeError, match="has no fields"):
        tw.columns(pa.array([1]))
    with pytest.raises(TypeError, match="fill must be a number"):
        tw.from_arrow(pa.array([1]), fill="0")
    with pytest.raises(ValueError, match="row 1 is a null value"):
        tw.from_lengths(pl.Series([1.0, None]), [2])


EVENTS = [
    {"name": "a", "met": 1.0, "Jet": [{"pt": 1.0, "eta": 2.0}, {"pt": 3.0, "eta": 4.0}]},
    {"name": "b", "met": 2.0, "Jet": []},
    {"name": "c", "met": 3.0, "Jet": [{"pt": 5.0, "eta": 6.0}]},
]
TABLES = {
    "table": lambda: pa.Table.from_pylist(EVENTS),
    "chunked": lambda: pa.Table.from_batches(pa.Table.from_pylist(EVENTS).to_batches(2)),
    "batch": lambda: pa.RecordBatch.from_pylist(EVENTS),
    "reader": lambda: pa.Table.from_pylist(EVENTS).to_reader(1),
    "struct": lambda: pa.array(EVENTS),
    "polars": lambda: pl.DataFrame(EVENTS),
    "pandas": lambda: pa.Table.from_pylist(EVENTS).to_pandas(types_mapper=pd.ArrowDtype),
    "awkward": lambda: ak.Array(EVENTS),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_fields_bind_by_name(make):
    assert tw.eval("sum(Jet_pt * Jet_eta) + met", make()).tolist() == [15, 2, 33]
    table = tw.columns(make())
    assert sorted(table) == ["Jet_eta", "Jet_pt", "met", "name"]
    assert same_axis(table["Jet_pt"], table["Jet_eta"])
    assert "name" in table and table.get("Jet") is None
    with pytest.raises(ValueError, match="column name: .*strings"):
        table["name"]


def test_separate_columns_share_an_axis_only_if_their_lengths_agree():
    table = tw.columns(pa.table({"a": [[1], []], "b": [[2.0], []], "c": [[], [3]]}))
    assert same_axis(table["a"], table["b"])
    assert table["c"].tolist() == [[], [3]]


@pytest.mark.parametrize("make", [pa.Table.from_pylist, ak.Array])
def test_an_ambiguous_name_is_refused(make):
    table = tw.columns(make([{"a": {"b": 1}, "a_b": 2, "c": 3}]))
    assert table["c"].tolist() == [3]
    with pytest.raises(ValueError, match="2 columns are named 'a_b'"):
        table["a_b"]


def test_pandas_keeps_nan_and_converts_only_what_is_used():
    frame = pd.DataFrame({"x": ROWS, "k": [1, 2, np.nan, 1], "mixed": [1, "a", None, object()]})
    np.testing.assert_equal(np.asarray(tw.eval("sum(x) * k", frame)), [3, 0, np.nan, 15])
    with pytest.raises(ValueError, match="column mixed: "):
        tw.eval("mixed", frame)
    assert lenient(pd.Series([1, None], dtype="Int64")) == [1, -1]


@pytest.mark.parametrize("make", [pa.array, pl.Series, ak.Array, pd.Series])
def test_lists_are_arguments(make):
    assert tw.nested(make(ROWS)).tolist() == ROWS
    assert tw.eval("sum(x)", x=make(ROWS)).tolist() == [3, 0, 3, 15]
    assert tw.eval("lambda x: sum(x)", make(ROWS)).tolist() == [3, 0, 3, 15]


def test_polars_and_awkward_share_memory_both_ways():
    x = tw.nested(ROWS)
    for theirs in pl.Series(x), ak.from_arrow(pa.array(x)):
        assert theirs.to_list() == ROWS
        assert address(tw.nested(theirs).values) == address(x.values)
    events = ak.Array(EVENTS)
    assert tw.eval("sum(pt)", events.Jet[[2, 0]]).tolist() == [5, 4]
    assert address(tw.columns(events.Jet)["pt"].values) == address(
        events.Jet.pt.layout.content.data
    )


@pytest.mark.parametrize(
    "shapes", [[(), ()], [(2, 3), (2, 3)], [(1, 2, 3), (1, 0, 3), (1, 4, 3)], [(1, 2), (3, 4)]]
)
def test_any_member_shape_is_exported(shapes):
    members = [np.arange(np.prod(shape)).reshape(shape) for shape in shapes]
    x = tw.nested(members)[1:]
    array = pa.array(x)
    array.validate(full=True)
    assert array.to_pylist() == pa.chunked_array(x).to_pylist() == x.tolist()
    assert pa.field(x).type == array.type
    assert leaf_address(array) == address(x.values[x.offsets[0] :])


def test_export_casts_for_a_requested_type_and_refuses_bfloat16():
    assert pa.array(tw.nested(ROWS), pa.list_(pa.float32())).to_pylist() == ROWS
    with pytest.raises(ValueError, match="Arrow has no bfloat16"):
        pa.array(tw.nested(ROWS, dtype="bfloat16"))


def test_owners_live_as_long_as_their_last_user():
    values = np.arange(6.0)
    alive = weakref.ref(values)
    holder = [pa.array(tw.from_arrow(pa.ListArray.from_arrays([0, 2, 6], values)))]
    unused = tw.from_lengths(values, [6]).__arrow_c_stream__()
    del values
    gc.collect()
    assert holder[0].to_pylist() == [[0, 1], [2, 3, 4, 5]]
    del unused
    assert alive() is not None
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()
    assert alive() is None


class Counted:
    """Counts the releases of an array's root."""

    Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

    def __init__(self, array):
        self.capsules, self.releases = array.__arrow_c_array__(), 0
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )(self.capsules[1], b"arrow_array")
        slot = ctypes.c_void_p.from_address(pointer + 64)
        self.theirs, self.ours = self.Release(slot.value), self.Release(self.release)
        slot.value = ctypes.cast(self.ours, ctypes.c_void_p).value

    def release(self, array):
        self.releases += 1
        self.theirs(array)

    def __arrow_c_array__(self, requested_schema=None):
        return self.capsules


def test_the_producer_is_released_once():
    source = Counted(pa.array(ROWS))
    member = tw.from_arrow(source)[3]
    with pytest.raises(ValueError, match="already been released"):
        tw.from_arrow(source)
    assert source.releases == 0
    del member, source.capsules
    assert source.releases == 1

    source = Counted(pa.array([[1], None]))
    with pytest.raises(ValueError, match="null list"):
        tw.from_arrow(source)
    del source.capsules
    assert source.releases == 1


def test_a_stream_is_read_a_batch_at_a_time():
    held = []

    def produce():
        for count in (2, 0, 3):
            values = np.ones(count)
            held.append(weakref.ref(values))
            yield pa.record_batch({"x": values})
            del values
        yield pa.record_batch({"x": [1.0, None]})
        raise OSError("the disk is gone")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), produce())
    batches = _arrow.batches(reader, first_row=100)
    assert (next(batches)["x"].tolist(), len(held)) == ([1, 1], 1)
    second = next(batches)
    assert (second.first_row, second.rows, held[0]()) == (102, 3, None)
    with pytest.raises(ValueError, match="column x: row 106 is a null value"):
        next(batches)["x"]
    with pytest.raises(RuntimeError, match="failed at row 107: .*the disk is gone"):
        next(batches)
    assert second["x"].tolist() == [1, 1, 1]
    (empty,) = _arrow.batches(pa.table({"x": ROWS})[:0])
    assert (empty.rows, empty["x"].member_shape) == (0, (None,))


@pytest.mark.skipif(not EXAMPLES.exists(), reason="the example Parquet files are absent")
def test_parquet_examples():
    def read(name, **options):
        return tw.columns(pq.read_table(EXAMPLES / f"{name}.parquet"), **options)

    with pytest.raises(ValueError, match=r"int64_list: row 1, item \[0\] is a null value"):
        read("list_columns")["int64_list"]
    assert read("null_list")["emptylist"].tolist() == [[]]
    assert read("nested_lists.snappy")["b"].tolist() == [1, 1, 1]
    table = read("nullable.impala", null_lists="empty", fill=0)
    assert table["int_map_value"].tolist() == [[1, 100], [2, 0], [], [], [], [], [0, 0]]
    assert table["nested_struct_C_d_E"].tolist() == [
        [[10, -10], [11]], [[0, 10, 0, -10, 0], [11, 0], [], []], [], [], [], [], [[], [0], []]
    ]  # fmt: skip


def test_libraries_are_optional_and_may_hold_our_memory_at_exit():
    script = """if True:
        import sys, numpy as np, tensorwise as tw
        tw.eval("lambda x, k: x * k", tw.nested([[1.0]]), [2.0])
        assert not {"pyarrow", "polars", "pandas", "awkward", "torch"} & set(sys.modules)
        import pyarrow as pa
        sys.kept = tw.from_arrow(pa.array(tw.from_lengths(np.ones(3), [3])))
        sys.capsules = sys.kept.__arrow_c_array__(), sys.kept.__arrow_c_stream__()
        class Theirs:
            __dlpack__, __dlpack_device__ = np.ones(3).__dlpack__, np.ones(3).__dlpack_device__
        sys.shared = np.from_dlpack(tw.Tensor(tw.from_stacked(Theirs())._core.values))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
