"""Polars, on a list for each member and on a row for each value, whichever is faster."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from comparison.case import LAYER_NORM_EPSILON, Array, Case, Form
from comparison.structure_case import TOP_COUNT, Lists, StructureCase


def packed(result: pl.DataFrame) -> Array:
    column = result.to_series()
    if isinstance(column.dtype, pl.List):
        column = column.explode().drop_nulls()
    # An empty member gives null, which NumPy shows as NaN.
    return (column.cast(pl.Int64).fill_null(-1) if column.dtype.is_integer() else column).to_numpy()


def long_frame(case: Case) -> pl.DataFrame:
    return pl.DataFrame({"member": case.member_ids, "x": case.x, "y": case.y}).set_sorted("member")


def as_lists(rows: pl.DataFrame, members: int) -> pl.LazyFrame:
    """A list for each member, in each column but `member`."""
    everyone = pl.DataFrame({"member": np.arange(members, dtype=np.int32)})
    lists = rows.group_by("member").agg(pl.all())
    frame = everyone.join(lists, on="member", how="left", maintain_order="left")
    return frame.select(pl.exclude("member").fill_null([])).rechunk().lazy()


def on_lists(case: Case) -> Form:
    frame = as_lists(long_frame(case), len(case.lengths))
    x, y = pl.col("x"), pl.col("y")
    if case.program == "mse":
        query = frame.select(x - y).select((x * x).list.mean())
    elif case.program == "softmax":
        query = frame.select((x - x.list.max()).list.eval(pl.element().exp()))
        query = query.select(x / x.list.sum())
    elif case.program == "standardize":
        query = frame.select((x - x.list.mean()) / x.list.std(ddof=0))
    else:
        query = frame.select(x.list.arg_max())
    return Form(query.collect, packed)


def on_rows(case: Case) -> Form:
    frame = long_frame(case).lazy()
    x, y = pl.col("x"), pl.col("y")
    if case.program == "softmax":
        query = frame.with_columns((x - x.max().over("member")).exp())
        return Form(query.select(x / x.sum().over("member")).collect, packed)
    if case.program == "standardize":
        query = frame.select((x - x.mean().over("member")) / x.std(ddof=0).over("member"))
        return Form(query.collect, packed)
    if case.program == "mse":
        query = frame.select("member", (x - y) ** 2).group_by("member").agg(x.mean())
        return Form(query.collect, by_member(case, np.nan))
    return Form(frame.group_by("member").agg(x.arg_max()).collect, by_member(case, -1))


def by_member(case: Case, if_empty: float) -> Callable[[pl.DataFrame], Array]:
    """Groups come in any order, and an empty member has none."""

    def values(groups: pl.DataFrame) -> Array:
        result = np.full((len(case.lengths), groups.width - 1), if_empty, case.expected.dtype)
        result[groups["member"].to_numpy()] = groups.drop("member").to_numpy()
        return result

    return values


def columns(case: Case) -> list[Form]:
    if case.program == "pool":
        wide = pl.DataFrame(case.x).with_columns(member=case.member_ids).set_sorted("member")
        return [Form(wide.lazy().group_by("member").mean().collect, by_member(case, np.nan))]
    if case.program == "layer_norm":
        x = pl.col("x")
        normalized = (x - x.arr.mean()) / (x.arr.var(ddof=0) + LAYER_NORM_EPSILON).sqrt()
        return [Form(pl.DataFrame({"x": case.x}).lazy().select(normalized).collect, packed)]
    return [on_lists(case), on_rows(case)]


def list_functions(case: StructureCase) -> list[Form]:
    """Each way to spell the program, under each of Polars' engines."""
    offsets, values = case.lists("x")
    members = np.arange(len(offsets) - 1, dtype=np.int32)
    rows = pl.DataFrame({"member": members.repeat(np.diff(offsets)), "x": values})
    frame = as_lists(rows.set_sorted("member"), len(members))

    x, element = pl.col("x").list, pl.element()
    spellings = {
        "filter": [x.filter(element > 0), x.eval(element.filter(element > 0))],
        "cumsum": [x.eval(element.cum_sum())],
        "sort": [x.sort(), x.eval(element.sort())],
        "topk": [
            x.sort(descending=True).list.head(TOP_COUNT),
            x.eval(element.sort(descending=True).head(TOP_COUNT)),
            # `top_k` promises no order.
            x.eval(element.top_k(TOP_COUNT)).list.sort(descending=True),
        ],
    }

    def lists(result: pl.DataFrame) -> Lists:
        lengths = result.to_series().list.len().to_numpy()
        return Lists(np.append(0, lengths.cumsum(dtype=np.int64)), packed(result))

    return [
        Form(partial(frame.select(spelling).collect, engine=engine), lists)
        for spelling in spellings[case.program]
        for engine in ("in-memory", "streaming")
    ]
