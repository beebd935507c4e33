"""Running a function over partitions on many machines. Dask does all the scheduling."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from . import _core, _sources
from ._arrow import Columns, NullLists
from ._convert import to_argument
from ._function import Function
from ._nested import NestedTensor
from ._sources import BATCH_ROWS, Scan
from ._stream import Arguments, Job, count_rows, first_types, join
from ._tensor import Array, Tensor, flatten, is_instance, to_array, unflatten

__all__ = ["apply"]

# Parquet's row groups make partitions of at least this many rows, which dwarf a task's own cost.
_PARTITION_ROWS = 1 << 19
_MERGED_AT_ONCE = 16

# What `_core.Stream.save` gives, in a form that pickles. None for a stream that is just opened.
_State: TypeAlias = dict[str, tuple[Any, str, str]] | None
# Rows, by which nulls are placed, and members, which are more where they are in groups.
_Count: TypeAlias = tuple[int, int]


def __dir__() -> list[str]:
    return __all__


def apply(
    function: Function | str,
    partitions: Any,
    *,
    null_lists: NullLists = "error",
    fill: float | None = None,
    batch_rows: int = BATCH_ROWS,
    device: object = None,
) -> Any:
    """`tw.stream` over partitions, as Dask's delayed values, for `dask.compute`.

    `partitions` is the path of Parquet data, a pyarrow data set, a Dask collection such as a data
    frame, or a list of anything that `tw.stream` reads, which may be delayed or futures.

    A shared result is one delayed array. A per-member result is a list of delayed nested tensors,
    one for each partition. The first partition is computed at once, to learn the types.
    """
    job = Job.of(function, null_lists, fill, batch_rows, device)
    parts = _split(partitions, job)
    found = _find_types(job, parts)
    graph = _Graph(parts)
    work = graph.add_value(found)
    keys = [part.key for part in parts]

    starts = [graph.add_value((0, 0))]
    for key in keys[:-1]:
        starts.append(graph.add(_add_counts, starts[-1], graph.add(_count, work, key)))
    state = None
    for _ in range(found.passes):
        again = keys if state is None else graph.repeat_after(state)
        runs = [graph.add(_run, work, state, *each) for each in zip(starts, again, strict=True)]
        forks = [graph.add(operator.itemgetter(0), run) for run in runs]
        while len(forks) > 1:
            some = range(0, len(forks), _MERGED_AT_ONCE)
            forks = [graph.add(_merge, work, *forks[i : i + _MERGED_AT_ONCE]) for i in some]
        state = graph.add(_end_pass, work, forks[0])
    shared = graph.add(_finish, work, state)
    results = tuple(
        [graph.result(operator.itemgetter(1 + index), run) for run in runs]
        if per_member
        else graph.result(operator.itemgetter(index), shared)
        for index, per_member in enumerate(found.per_member)
    )
    return results[0] if len(results) == 1 else results


class _Graph:
    """One dict of tasks. A chain of delayed calls would copy its graph at every link."""

    def __init__(self, parts: list[Any]) -> None:
        from dask.highlevelgraph import HighLevelGraph

        self._suffix = os.urandom(16).hex()
        self._keys = [part.key for part in parts]
        self._loading: dict[Any, Any] = {}
        for graph in {id(part.dask): part.dask for part in parts}.values():
            self._loading.update(graph)
        self._tasks = dict(self._loading)
        self._whole = HighLevelGraph({self._suffix: self._tasks}, {self._suffix: set()})

    def add(self, function: Callable[..., Any], *keys: object) -> str:
        name = getattr(function, "__name__", "result").strip("_")
        key = f"tensorwise-{name}-{len(self._tasks)}{self._suffix}"
        self._tasks[key] = (function, *keys)
        return key

    def add_value(self, value: object) -> str:
        return self.add(functools.partial(_identity, value))

    def result(self, function: Callable[..., Any], *keys: object) -> Any:
        from dask.delayed import Delayed

        return Delayed(self.add(function, *keys), self._whole, layer=self._suffix)

    def repeat_after(self, key: str) -> list[Any]:
        """The partitions, made again once `key` is done, so that none waits in memory for it."""
        from dask.base import clone_key
        from dask.delayed import Delayed
        from dask.graph_manipulation import bind

        last = f"{key}-partitions"
        loading = Delayed(last, {**self._loading, last: (_identity, self._keys)})
        # A stand-in for `key`, whose own tasks are here already.
        made = dict(bind(loading, Delayed(key, {key: None}), seed=key).dask)
        self._tasks.update({name: task for name, task in made.items() if name != key})
        return [clone_key(part, key) if part in self._loading else part for part in self._keys]


def _identity(value: object) -> object:
    return value


class _Work:
    """What every task needs."""

    def __init__(self, job: Job, like: Arguments, is_empty: bool) -> None:
        stream = job.open(like)
        self.job = job
        self.passes = stream.passes
        self.per_member = stream.per_member
        self.is_empty = is_empty
        self.is_grouped = any(isinstance(v, _core.Nested) and v.groups for v in like.values())
        self._like = {name: _wrapped(value) for name, value in like.items()}

    @property
    def like(self) -> Arguments:
        return {name: to_argument(value) for name, value in self._like.items()}

    def open(self, state: _State, beside: _core.Stream | None = None) -> _core.Stream:
        stream = self.job.open(self.like) if beside is None else beside.fork(0)
        if state is not None:
            stream.restore({name: unflatten(*flat) for name, flat in state.items()})
        return stream


def _wrapped(value: object) -> object:
    if isinstance(value, _core.Nested):
        return NestedTensor(value)
    return Tensor(value) if isinstance(value, _core.Tensor) else value


def _save(stream: _core.Stream) -> _State:
    return {name: flatten(tensor.to("cpu")) for name, tensor in stream.save().items()}


def _split(partitions: Any, job: Job) -> list[Any]:
    from dask.base import is_dask_collection
    from dask.delayed import Delayed, delayed

    if (scan := _sources.as_scan(partitions)) is not None:
        partitions = list(_split_files(scan)) or [scan]
    elif is_instance(partitions, "dask.dataframe", "DataFrame"):
        fields = _sources.read(partitions._meta, job.reading)
        wanted = _sources.columns_for(job.reading.names, next(fields), map(str, partitions.columns))
        partitions = partitions[[name for name in partitions.columns if str(name) in wanted]]
    if isinstance(partitions, Delayed):
        partitions = [partitions]
    elif hasattr(partitions, "to_delayed"):
        partitions = list(partitions.to_delayed())
    if not isinstance(partitions, list | tuple):
        raise TypeError(
            "partitions are Parquet data, a Dask collection or a list, "
            f"not {type(partitions).__name__}"
        )
    return [
        part if is_dask_collection(part) else delayed(part, traverse=False) for part in partitions
    ]


def _split_files(scan: Scan) -> Iterator[Scan]:
    for fragment in scan.files.get_fragments():
        if not hasattr(fragment, "row_groups"):
            yield dataclasses.replace(scan, files=fragment)
            continue
        rows = itertools.accumulate((group.num_rows for group in fragment.row_groups), initial=0)
        places = zip(
            (start // _PARTITION_ROWS for start in rows), fragment.row_groups, strict=False
        )
        for _, run in itertools.groupby(places, operator.itemgetter(0)):
            some = fragment.subset(row_group_ids=[group.id for _, group in run])
            yield dataclasses.replace(scan, files=some)


def _find_types(job: Job, parts: list[Any]) -> _Work:
    from dask.delayed import delayed

    work: _Work | None = None
    for part in parts:
        work = delayed(_probe)(delayed(job, traverse=False), part).compute() or work
        if work is not None and not work.is_empty:
            break
    if work is None:
        raise ValueError("the partitions have no batches, so their types are unknown")
    return work


# The tasks. Each depends on its arguments alone, so Dask may run it again when a worker is lost.


def _read(job: Job, part: object, first_row: int = 0) -> Iterator[Any]:
    if _sources.is_used_up_by_reading(part):
        raise TypeError(
            f"a partition is read more than once, which a {type(part).__name__} cannot be"
        )
    return _sources.read(part, job.reading, first_row)


def _probe(job: Job, part: object) -> _Work | None:
    like, batches = first_types(job, _read(job, part))
    return None if like is None else _Work(job, like, is_empty=next(batches, None) is None)


def _count(work: _Work, part: object) -> _Count:
    if not work.is_grouped and (known := _sources.count_rows(part)) is not None:
        return known, known
    # Nulls are for `_run` to refuse, which knows their positions.
    reading = dataclasses.replace(work.job.reading, null_lists="empty", fill=0)
    job = dataclasses.replace(work.job, reading=reading)
    total = 0, 0
    for batch in _read(job, part):
        if isinstance(batch, Columns) and not work.is_grouped:
            count = batch.rows, batch.rows
        else:
            arguments = job.arguments(batch)
            members = (v.members for v in arguments.values() if isinstance(v, _core.Nested))
            count = count_rows(arguments), max(members)
        total = _add_counts(total, count)
    return total


def _add_counts(a: _Count, b: _Count) -> _Count:
    return a[0] + b[0], a[1] + b[1]


def _run(work: _Work, state: _State, start: _Count, part: object) -> list[Any]:
    """The fork's state, and then each result."""
    job, like = work.job, work.like
    stream = work.open(state).fork(start[1])
    no_members = job.add(stream, like, like)
    batches = map(job.arguments, _read(job, part, start[0]))
    results = [job.add(stream, like, batch) for batch in batches if count_rows(batch) > 0]
    joined = join(results or [no_members])
    here = (None if each is None else NestedTensor(each.to("cpu")) for each in joined)
    return [_save(stream), *here]


def _merge(work: _Work, first: _State, *later: _State) -> _State:
    stream = work.open(first)
    for state in later:
        stream.merge(work.open(state, stream))
    return _save(stream)


def _end_pass(work: _Work, state: _State) -> _State:
    stream = work.open(state)
    stream.end_pass()
    return _save(stream)


def _finish(work: _Work, state: _State) -> list[Array]:
    return [
        None if each is None else to_array(each.to("cpu")) for each in work.open(state).finish()
    ]
