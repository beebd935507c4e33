"""Measurements as JSON records, and the ratios and Markdown tables made from them."""

import json
import math
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import TypedDict

OURS = "tensorwise"
# What a user can call without writing a kernel.
LIBRARIES = {
    "torch_loop",
    "torch_jagged",
    "torch_jagged_compiled",
    "torch_segment_reduce",
    "torch_padded",
    "torch_segments",
    "torch_embedding_bag",
    "numpy_reduceat",
    "awkward",
    "polars",
}
BEST_LIBRARY = "fastest library"
GEOMETRIC_MEAN = "geometric mean"
COMPILE = "compile/"
QUERY = "adl_"


class Record(TypedDict):
    suite: str
    case: str
    engine: str
    seconds: float


# By case, then by engine: seconds, and seconds over ours.
Times = dict[str, dict[str, float]]
Ratios = dict[str, dict[str, float]]


def to_json(records: list[Record]) -> str:
    return "[\n" + ",\n".join(f"  {json.dumps(record)}" for record in records) + "\n]"


def from_json(text: str) -> list[Record]:
    records = json.loads(text)
    try:
        return [
            Record(
                suite=r["suite"], case=r["case"], engine=r["engine"], seconds=float(r["seconds"])
            )
            for r in records
        ]
    except (KeyError, TypeError) as error:
        raise ValueError('expected an array of {"suite", "case", "engine", "seconds"}') from error


def suite_times(records: list[Record], suite: str) -> Times:
    times: Times = {}
    for record in records:
        if record["suite"] == suite:
            times.setdefault(record["case"], {})[record["engine"]] = record["seconds"]
    return times


def warm_times(records: list[Record]) -> Times:
    core = suite_times(records, "core")
    return {name: row for name, row in core.items() if not name.startswith(COMPILE)}


def ratios(times: Times) -> Ratios:
    rows: Ratios = {}
    for name, row in times.items():
        rows[name] = {engine: row[engine] / row[OURS] for engine in row if engine != OURS}
        if libraries := [rows[name][engine] for engine in row if engine in LIBRARIES]:
            rows[name][BEST_LIBRARY] = min(libraries)
    return rows


def engines_of(rows: Ratios) -> list[str]:
    """In the order of the fullest row, with the fastest library last."""
    fullest_first = sorted(rows.values(), key=len, reverse=True)
    engines = dict.fromkeys(engine for row in fullest_first for engine in row)
    return sorted(engines, key=lambda engine: engine == BEST_LIBRARY)


def with_geometric_mean(rows: Ratios) -> Ratios:
    """Adds a row with each engine's mean over the cases that it ran."""
    means = {
        engine: geometric_mean(row[engine] for row in rows.values() if engine in row)
        for engine in engines_of(rows)
    }
    return {**rows, GEOMETRIC_MEAN: means} if len(rows) > 1 else rows


def three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(rounded)))}f}"


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{three_digits(seconds / size)} {unit}"
    return f"{three_digits(seconds * 1e9)} ns"


def markdown(cells: list[list[str]]) -> str:
    """A table that also lines up in a terminal. The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in [cells[0], rule, *cells[1:]]
    )


def warm_table(times: Times, subject: str = "A warm call") -> str:
    rows = with_geometric_mean(ratios(times))
    engines = engines_of(rows)
    cells = [["case", OURS, *engines]]
    for name, row in rows.items():
        ours = format_seconds(times[name][OURS]) if name in times else ""
        theirs = [f"{three_digits(row[e])}x" if e in row else "-" for e in engines]
        cells.append([name, ours, *theirs])
    caption = f"{subject}: our median time, and each engine's over it. Above 1x, we are faster."
    if any("-" in row for row in cells):
        caption += "\nA dash is an engine that did not run; its mean is over the other cases."
    return f"{caption}\n\n{markdown(cells)}"


def compile_table(times: Times) -> str:
    engines = engines_of(times)
    cells = [["case", *engines]]
    verdicts = []
    for name, row in times.items():
        cells.append([name, *(format_seconds(row[e]) if e in row else "-" for e in engines)])
        if theirs := row.get("torch_compile"):
            verdicts.append(
                f"{name}: torch.compile takes {three_digits(theirs / row[OURS])} times our cold"
                f" compile, and {three_digits(theirs / row['disk_cache'])} times a disk-cache hit."
            )
    caption = "Compiling and a first call, in a new process."
    return "\n\n".join([caption, markdown(cells), *verdicts])


def report(records: list[Record]) -> str:
    """The tables of every suite. The ADL queries have their own mean."""
    warm = warm_times(records)
    compiles = {name: row for name, row in suite_times(records, "core").items() if name not in warm}
    structure = suite_times(records, "structure")
    queries = {name: row for name, row in structure.items() if name.startswith(QUERY)}
    lists = {name: row for name, row in structure.items() if name not in queries}
    tables: list[tuple[Callable[[Times], str], Times]] = [
        (warm_table, warm),
        (compile_table, compiles),
        (partial(warm_table, subject="The ADL queries"), queries),
        (partial(warm_table, subject="Programs on lists"), lists),
        (partial(warm_table, subject="A call from Python"), suite_times(records, "python")),
        (partial(warm_table, subject="Factorised layers"), suite_times(records, "tucker")),
        (partial(warm_table, subject="Encoders"), suite_times(records, "encoder")),
        (partial(warm_table, subject="Forward and backward"), suite_times(records, "gradient")),
        (partial(warm_table, subject="Low-bit layers"), suite_times(records, "lowbit")),
    ]
    return "\n\n".join(table(times) for table, times in tables if times)
