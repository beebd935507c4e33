"""Streams, against one call on all their members."""

import contextlib
import fcntl
import os
import pty
import struct
import termios
import weakref

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import tensorwise as tw

ROWS = 1000
ONE_PASS = "keep(len(x) > 1); x * k + member_index(), batch_histogram(x, 4, 0, 9), batch_mean(k)"
TWO_PASSES = "m = batch_max(max(x)); sum(x) - m, batch_sum(sum(x == m))"


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    x = [random.integers(0, 10, n) for n in random.poisson(2, ROWS)]
    return pa.table({"name": ["text"] * ROWS, "x": x, "k": random.integers(0, 8, ROWS) / 4})


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for index, (begin, end) in enumerate([(0, 0), (0, 450), (450, ROWS)]):
        pq.write_table(table[begin:end], folder / f"{index}.parquet", row_group_size=100)
    return folder


def listed(results):
    return [result.tolist() for result in results]


def mappings(table):
    return [{"x": tw.from_arrow(b["x"]), "k": b["k"]} for b in table.to_batches(300)]


SOURCES = {
    "path": lambda table, folder: folder,
    "paths": lambda table, folder: sorted(map(str, folder.iterdir())),
    "dataset": lambda table, folder: ds.dataset(folder),
    "filtered": lambda table, folder: ds.dataset(folder).filter(ds.field("k") >= 0),
    "chunked table": lambda table, folder: pa.Table.from_batches(table.to_batches(300)),
    "record batches": lambda table, folder: table.to_batches(300),
    "scanner": lambda table, folder: ds.dataset(folder).scanner(),
    "polars": lambda table, folder: pl.from_arrow(table),
    "pandas": lambda table, folder: [batch.to_pandas() for batch in table.to_batches(300)],
    "mappings": lambda table, folder: mappings(table),
    "function": lambda table, folder: lambda: table.to_reader(300),
    "function of a path": lambda table, folder: lambda: folder,
}


@pytest.mark.parametrize("program", [ONE_PASS, TWO_PASSES])
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_gives_what_one_call_gives(program, source, table, folder):
    streamed = tw.stream(program, source(table, folder), batch_rows=64).result()
    assert listed(streamed) == listed(tw.eval(program, table))


def test_iterating_gives_each_batch_and_holds_none(table):
    alive = []

    def batches():
        for batch in table.to_batches(100):
            values = batch["x"].flatten().to_numpy().copy()
            alive.append(weakref.ref(values))
            yield tw.from_lengths(values, batch["x"].value_lengths().to_numpy())

    stream = tw.stream("member_index(), batch_sum(sum(x))", batches())
    for index, (numbers, total) in enumerate(stream):
        assert (numbers.tolist(), total) == (list(range(100 * index, 100 * index + 100)), None)
        assert [i for i, ref in enumerate(alive) if ref() is not None] == [index]
    numbers, total = stream.result()
    assert (len(numbers), total) == (0, table["x"].combine_chunks().flatten().sum().as_py())


def test_files_give_only_the_columns_that_are_needed(tmp_path):
    jets = [[{"pt": 1.0}, {"pt": 2.0}], [], [{"pt": 4.0}]]
    path = tmp_path / "run=7" / "events.parquet"
    path.parent.mkdir()
    pq.write_table(pa.table({"damaged": [1, 2, 3], "Jet": jets}), path, use_dictionary=False)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(0).data_page_offset)
        file.write(b"\xff" * 16)
    assert tw.stream("sum(Jet_pt) + run", tmp_path).result().tolist() == [10, 7, 11]
    with pytest.raises(OSError, match="page header"):
        tw.stream("damaged", tmp_path).result()


def test_shared_arguments_are_bound_or_default(table):
    @tw.tensorwise
    def scaled(x, scale=2, shift=0):
        return tw.batch_sum(tw.sum(x) * scale + shift)

    total = tw.eval("batch_sum(sum(x))", table)
    assert tw.stream(scaled.bind(shift=1), table["x"]).result() == 2 * total + ROWS


def test_groups_and_batches_of_unknown_type():
    words = [tw.nested([]), tw.nested([[1], [2, 3]]), tw.nested([]), tw.nested([[], []])]
    assert tw.stream("sum(x) + member_index()", words).result().tolist() == [1, 6, 2, 3]
    texts = pa.chunked_array([[[[1], [2, 3]]], [[], []], [[[4]]]], pa.list_(pa.list_(pa.int8())))
    assert tw.stream("member_index() + len(x)", texts).result().tolist() == [[1, 3], [], [], [3]]


def test_a_folder_is_read_in_natural_order_and_its_files_must_agree(tmp_path):
    for index in range(12):
        pq.write_table(pa.table({"a": np.float32([index])}), tmp_path / f"part.{index}.parquet")
    stream = tw.stream("a", tmp_path)
    assert stream.result().tolist() == stream.result().tolist() == list(range(12))
    for table, message in [({"a": [1e300]}, "a is double, but float"), ({"b": [1]}, "no column a")]:
        pq.write_table(pa.table(table), tmp_path / "part.5.parquet")
        with pytest.raises(ValueError, match=f"part.5.parquet.*{message}"):
            tw.stream("a", tmp_path).result()


def test_no_members(table):
    sums, least = tw.stream("sum(x), batch_min(k)", table[:0]).result()
    assert (len(sums), sums.dtype, least) == (0, np.int64, np.inf)


def test_errors_count_from_the_start(tmp_path):
    lists = [[1]] * 250 + [[], None, [None]]
    pq.write_table(pa.table({"x": lists}), tmp_path / "a.parquet", row_group_size=100)
    with pytest.raises(ValueError, match="251"):
        tw.stream("sum(x)", tmp_path).result()
    stream = tw.stream("x[0]", tmp_path, null_lists="empty", fill=5)
    with pytest.raises(ValueError, match=r"^member 250: index 0 is out of"):
        stream.result()
    with pytest.raises(RuntimeError, match="the stream has failed"):
        stream.result()
    sums = tw.stream("sum(x)", tmp_path, null_lists="empty", fill=5).result()
    assert sums[249:].tolist() == [1, 0, 0, 5]


def test_bad_streams(table, folder):
    once = iter(table.to_batches(300))
    ints, floats = tw.nested([[1]]), tw.nested([[1.5]])
    for program, source, error, message in [
        (TWO_PASSES, table.to_reader(), ValueError, "read the data 2 times.*RecordBatchReader"),
        (TWO_PASSES, iter(table.to_batches()), ValueError, "can be read only once"),
        (TWO_PASSES, lambda: once, ValueError, "had 1000 members when it was first read"),
        ("x", [ints, floats], ValueError, r"from member 1: x is float64\[\*\] but was"),
        ("x + nmae", folder, ValueError, "no argument is given for 'nmae'.*'name'"),
        ("x", [], ValueError, "no batches"),
        ("x", [{"x": np.ones(2)}], TypeError, "x is dense.*from_stacked"),
        ("x * k", [{"x": ints, "k": 2}], TypeError, "k is dense.*bind"),
        ("x", [np.ones(2)], TypeError, "a batch is a table, a mapping or a nested tensor"),
        ("x", 3, TypeError, "cannot read batches from int"),
        ("x", folder / "absent", FileNotFoundError, "absent"),
    ]:
        with pytest.raises(error, match=message):
            tw.stream(program, source).result()


def test_a_progress_bar_shows_on_a_terminal_only(folder, capsys):
    tw.stream(TWO_PASSES, folder).result()
    assert capsys.readouterr().err == ""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with open(theirs, "w") as terminal, contextlib.redirect_stderr(terminal):
        tw.stream(TWO_PASSES, folder).result()
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"pass 2 of 2: 100%" in shown
    assert b"1.00k/1.00k" in shown
