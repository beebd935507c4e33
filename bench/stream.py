#!/usr/bin/env python3
"""Runs a program over repeated Parquet data: in memory, as a stream, and on a Dask cluster.

The program's results must be counts, such as histograms, so that repeating the data multiplies
them. Each way runs in a new process, which reports its time, reading included, and its peak memory.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from comparison import environment, results
from comparison.memory import megabytes

ROW_GROUP = 100_000


def listed(counts: Any) -> list[list[int]]:
    return [each.tolist() for each in (counts if isinstance(counts, tuple) else [counts])]


def in_memory(program: str, path: Path) -> tuple[Any, float]:
    import pyarrow.parquet

    import tensorwise as tw

    begun = time.perf_counter()
    return tw.eval(program, pyarrow.parquet.read_table(path)), time.perf_counter() - begun


def streamed(program: str, path: Path) -> tuple[Any, float]:
    import pyarrow.dataset

    import tensorwise as tw

    begun = time.perf_counter()
    return tw.stream(program, pyarrow.dataset.dataset(path)).result(), time.perf_counter() - begun


def on_dask(program: str, path: Path) -> tuple[Any, float]:
    import dask
    from distributed import Client, LocalCluster

    import tensorwise as tw

    settings = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    workers = max(2, len(os.sched_getaffinity(0)))
    with LocalCluster(n_workers=workers, **settings) as cluster, Client(cluster) as client:
        client.run(tw.set_num_threads, 1)
        begun = time.perf_counter()
        return dask.compute(tw.dask.apply(program, path))[0], time.perf_counter() - begun


def observe(way: Callable[[str, Path], Any], program: str, path: Path) -> tuple[Any, float, float]:
    counts, seconds = way(program, path)
    # Unlike getrusage's, this peak is not inherited from the parent.
    return listed(counts), seconds, megabytes("VmHWM")


def write_repeated(table: Any, times: int, path: Path) -> None:
    import pyarrow.parquet

    step = max(1, ROW_GROUP // len(table))
    with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
        for done in range(0, times, step):
            writer.write_table(pyarrow.concat_tables([table] * min(step, times - done)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a file that holds the program")
    parser.add_argument("data", type=Path, help="a Parquet file")
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7], metavar="N")
    arguments = parser.parse_args()
    environment.require("tensorwise", "pyarrow", "distributed")
    import pyarrow.parquet

    import tensorwise as tw

    program = arguments.program.read_text()
    table = pyarrow.parquet.read_table(arguments.data, columns=[*tw.compile(program).parameters])
    once = listed(tw.eval(program, table))
    cells = [["rows", "way", "time", "peak memory", "counts"]]
    for rows in arguments.rows:
        times = max(1, rows // len(table))
        with tempfile.TemporaryDirectory() as folder:
            write_repeated(table, times, path := Path(folder) / "repeated.parquet")
            for way in (in_memory, streamed, on_dask):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    counts, seconds, peak = process.submit(observe, way, program, path).result()
                right = counts == [[times * count for count in each] for each in once]
                memory = "-" if way is on_dask else f"{peak:,.0f} MB"
                shown = results.format_seconds(seconds), memory, "right" if right else "WRONG"
                cells.append([f"{times * len(table):,}", way.__name__, *shown])
    print(results.markdown(cells))
    return int(any(row[-1] == "WRONG" for row in cells))


if __name__ == "__main__":
    sys.exit(main())
