"""Partitions on a real cluster of worker processes."""

import json
import os
import signal
import weakref
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import tensorwise as tw

ROWS = 2000
PROGRAM = tw.compile(
    "keep(len(x) > 0); m = batch_mean(len(x))\n"
    "member_index() + (len(x) > m), batch_histogram(x * w, 5, 0, 20), m"
).bind(w=np.int64(2))


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 3, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    return pa.table({"x": [random.integers(0, 10, n) for n in random.poisson(2, ROWS)]})


def assert_as_in_memory(lazy, table):
    parts, histogram, mean = dask.compute(*lazy)
    wanted = [result.tolist() for result in PROGRAM(table)]
    assert [tw.from_parts(parts).tolist(), histogram.tolist(), mean.tolist()] == wanted
    return parts


def test_futures(client, table):
    # More than are merged at once, and the first has no rows.
    futures = client.scatter([table[:0], *table.to_batches(100)])
    assert len(assert_as_in_memory(tw.dask.apply(PROGRAM, futures), table)) == 21


def test_parquet_is_split_by_row_groups(client, table, tmp_path, monkeypatch):
    pq.write_table(table[:1500], tmp_path / "0.parquet", row_group_size=250)
    pq.write_table(table[1500:], tmp_path / "1.parquet")
    monkeypatch.setattr(tw.dask, "_PARTITION_ROWS", 500)
    assert len(assert_as_in_memory(tw.dask.apply(PROGRAM, tmp_path), table)) == 4


def test_a_data_frame(table, tmp_path):
    pq.write_to_dataset(table, tmp_path, max_rows_per_file=700, row_group_size=700)
    with dask.config.set(scheduler="threads"):
        frame = dd.read_parquet(tmp_path, dtype_backend="pyarrow")
        assert len(assert_as_in_memory(tw.dask.apply(PROGRAM, frame), table)) == 3


def test_a_worker_is_killed_mid_run(client, table, tmp_path):
    victim = tmp_path / "victim"

    def load(index):
        # A partition that is a function is called by the task that reads it.
        def batches():
            for number, batch in enumerate(table[index * 200 : index * 200 + 200].to_batches(50)):
                if (index, number) == (9, 2) and not victim.exists():
                    victim.write_text(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)
                yield batch

        return batches

    workers = set(client.run(os.getpid).values())
    assert_as_in_memory(tw.dask.apply(PROGRAM, [load(index) for index in range(10)]), table)
    assert int(victim.read_text()) in workers


def test_partitions_do_not_wait_in_memory_for_a_second_pass():
    alive, most = [], [0]

    def load(index):
        alive.append(weakref.ref(values := np.full(3, float(index))))
        most[0] = max(most[0], sum(ref() is not None for ref in alive))
        return tw.from_lengths(values, [3])

    parts = [dask.delayed(load)(index) for index in range(40)]
    with dask.config.set(scheduler="sync"):
        assert tw.dask.apply("batch_sum(sum(x) > batch_mean(sum(x)))", parts).compute() == 20
    assert most[0] < 10


def test_columns_and_defaults_travel(client, table):
    f = tw.tensorwise(lambda x, k=2: tw.batch_sum(tw.sum(x) * k))
    parts = [tw.columns(table), dask.delayed(tw.columns)(table)]
    assert tw.dask.apply(f, parts).compute() == 2 * f(table)


def test_errors_count_from_the_start(client):
    kind = pa.list_(pa.list_(pa.int64()))
    parts = [pa.array([[[1], [2]]] * 10, kind), pa.array([[[1], []], None], kind)]
    with pytest.raises(ValueError, match=r"row 11"):
        dask.compute(tw.dask.apply("sum(x)", parts))
    with pytest.raises(ValueError, match=r"^member 21: index 0 is out of"):
        tw.dask.apply("batch_sum(x[0])", parts, null_lists="empty").compute()


def test_bad_partitions(table):
    with dask.config.set(scheduler="sync"):
        for partitions, error, message in [
            (table, TypeError, "a Dask collection or a list, not Table"),
            ([table.to_reader()], TypeError, "read more than once"),
            ([[table.to_reader()]], TypeError, "read more than once"),
            ([], ValueError, "no batches"),
        ]:
            with pytest.raises(error, match=message):
                tw.dask.apply("x", partitions)


def test_a_physics_query_gives_one_histogram_all_three_ways(client, tmp_path):
    folder = Path(__file__).parents[3] / "shared/data/cms"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    query = tw.compile((folder / "queries/q6.tw").read_text())
    events = pq.read_table(folder / "events.parquet")
    for index in range(5):
        pq.write_table(events, tmp_path / f"{index}.parquet", row_group_size=300)
    once = np.array(json.loads((folder / "histograms.json").read_text())["q6"])
    in_memory = np.array(query(pq.read_table(tmp_path)))
    np.testing.assert_array_equal(tw.stream(query, tmp_path).result(), in_memory)
    np.testing.assert_array_equal(dask.compute(*tw.dask.apply(query, tmp_path)), in_memory)
    np.testing.assert_array_equal(in_memory, 5 * once)
