"""Running a function over more members than memory holds."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _checks, _core, _sources
from ._arrow import Columns, NullLists, arrow_options
from ._convert import CoreArgument, to_result
from ._function import Function, compile
from ._nested import NestedTensor
from ._sources import BATCH_ROWS, Reading

Arguments: TypeAlias = dict[str, CoreArgument]
# An entry for each of the function's results.
Results: TypeAlias = list[_core.Nested | None]


@dataclasses.dataclass(frozen=True)
class Job:
    """A function, and how batches become its arguments."""

    function: Function
    reading: Reading
    device: str | None

    @staticmethod
    def of(
        function: Function | str,
        null_lists: NullLists,
        fill: float | None,
        batch_rows: int,
        device: object,
    ) -> Job:
        function = function if isinstance(function, Function) else compile(function)
        # Now, and not in the middle of a run.
        arrow_options(null_lists, fill)
        if (batch_rows := _checks.integer("batch_rows", batch_rows, bits=64)) < 1:
            raise ValueError(f"batch_rows must be at least 1, not {batch_rows}")
        core = function._core
        reading = Reading(
            (*core.parameters, *core.optional_parameters), null_lists, fill, batch_rows
        )
        return Job(function, reading, core.options[2] if device is None else str(device))

    def arguments(self, batch: Mapping[str, object]) -> Arguments:
        if "" in batch and len(batch) == 1:
            batch = {next(iter(self.function.parameters), "members"): batch[""]}
        arguments = self.function._convert((batch,), {})[1]
        for name in self.reading.names:
            if name in batch and not isinstance(arguments.get(name), _core.Nested | None):
                raise TypeError(
                    f"{name} is dense, and a batch can have only nested values: tw.from_stacked "
                    "gives each member a row, and .bind fixes what all members share"
                )
        if any(name not in arguments for name in self.function.parameters):
            # For its error.
            self.function._core.explain((), arguments)
        return arguments

    def open(self, like: Arguments) -> _core.Stream:
        """What is not nested is a parameter's default."""
        moved = {name: self._move(value) for name, value in like.items()}
        nested = {name: value for name, value in moved.items() if isinstance(value, _core.Nested)}
        core = self.function._core
        if defaults := {name: value for name, value in moved.items() if name not in nested}:
            core = core.bind((), defaults)
        return _core.Stream.open(core, (), nested)

    def add(self, stream: _core.Stream, like: Arguments, batch: Arguments) -> Results:
        nested = {name: value for name, value in batch.items() if isinstance(value, _core.Nested)}
        return stream.add(
            (), {k: self._move(_typed_like(v, like.get(k))) for k, v in nested.items()}
        )

    def _move(self, value: CoreArgument) -> CoreArgument:
        if self.device is not None and isinstance(value, _core.Nested | _core.Tensor):
            return value.to(self.device)
        return value


class Stream:
    """A function's run over batches, which goes on as its results are asked for.

    Iterating gives each batch's per-member results, as a call would, with None for shared ones.
    """

    def __init__(self, job: Job, source: object, progress: bool | None = None) -> None:
        if not isinstance(job, Job):
            raise TypeError("make a Stream with tw.stream")
        self._job = job
        self._source = _sources.as_scan(source) or source
        self._progress = sys.stderr.isatty() if progress is None and sys.stderr else bool(progress)
        self._shared: list[_core.Tensor | None] | None = None
        self._no_members: Results = []
        self._left: list[Results] = []
        self._batches = self._run()

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return as_returned(next(self._batches))

    def result(self) -> Any:
        """Reads what is left, and gives what one call would: shared results of the whole stream,
        and per-member ones, joined in memory, of the batches that iterating has not given."""
        self._left += self._batches
        if self._shared is None:
            raise RuntimeError("the stream has failed or been closed, and has no result")
        joined = join(self._left or [self._no_members])
        self._left = [joined]
        return as_returned([a or b for a, b in zip(joined, self._shared, strict=True)])

    def close(self) -> None:
        """Stops reading, and lets go of the source."""
        self._batches.close()

    def _run(self) -> Generator[Results]:
        job, source = self._job, self._source
        like, batches = first_types(job, _sources.read(source, job.reading))
        if like is None:
            raise ValueError("the stream has no batches, so its types are unknown")
        stream = job.open(like)
        if stream.passes > 1 and _sources.is_used_up_by_reading(source):
            raise ValueError(
                f"the program uses a batch_ result again for each member, so it must read the data "
                f"{stream.passes} times, and a {type(source).__name__} can be read only once; "
                "give a data set, a list, or a function that returns the batches"
            )
        for index in range(stream.passes):
            if index > 0:
                batches = _sources.read(source, job.reading)
            label = f"pass {index + 1} of {stream.passes}" if stream.passes > 1 else None
            self._no_members = job.add(stream, like, like)
            for batch in _with_progress(batches, source, label) if self._progress else batches:
                arguments = job.arguments(batch)
                if count_rows(arguments) > 0 and any(results := job.add(stream, like, arguments)):
                    yield results
            stream.end_pass()
        self._shared = stream.finish()


def stream(
    function: Function | str,
    source: object,
    *,
    null_lists: NullLists = "error",
    fill: float | None = None,
    batch_rows: int = BATCH_ROWS,
    device: object = None,
    progress: bool | None = None,
) -> Stream:
    """Runs `function` over `source` a batch at a time, binding columns to parameters by name.

    `source` is the path of Parquet data, a pyarrow data set, any Arrow stream, an iterable of
    tables, mappings or nested tensors, or a function that returns one of those. Files are read
    `batch_rows` at a time. `null_lists` and `fill` are as in `from_arrow`. Each batch is copied to
    `device` if one is named. By default there is a progress bar if standard error is a terminal.
    """
    return Stream(Job.of(function, null_lists, fill, batch_rows, device), source, progress)


def first_types(
    job: Job, batches: Iterator[Mapping[str, object]]
) -> tuple[Arguments | None, Iterator[Mapping[str, object]]]:
    """Arguments with no members and the types of the first batch that has any, or else of the last;
    and the batches from that one on."""
    like = None
    for batch in batches:
        arguments = job.arguments(batch)
        like = {name: _without_members(value) for name, value in arguments.items()}
        if count_rows(arguments) != 0:
            # A list's iterator lets go of it at its end.
            return like, itertools.chain(iter([batch]), batches)
    return like, batches


def count_rows(arguments: Arguments) -> int:
    """The outermost groups, or else the members."""
    nested = [value for value in arguments.values() if isinstance(value, _core.Nested)]
    if not nested:
        raise ValueError("a batch needs a nested argument; make one with tw.nested")
    return max(n.groups[0].offsets.shape[0] - 1 if n.groups else n.members for n in nested)


def join(batches: list[Results]) -> Results:
    parts = [[part for part in result if part is not None] for result in zip(*batches, strict=True)]
    return [_core.Nested.concatenate(p) if len(p) > 1 else next(iter(p), None) for p in parts]


def as_returned(results: Iterable[_core.Nested | _core.Tensor | None]) -> Any:
    made = tuple(None if result is None else to_result(result) for result in results)
    return made[0] if len(made) == 1 else made


def _without_members(value: CoreArgument) -> CoreArgument:
    if not isinstance(value, _core.Nested):
        return value
    # A copy, which does not keep the batch alive.
    return NestedTensor(value)[[]].with_groups(*[[0]] * len(value.groups))._core


def _typed_like(value: CoreArgument, like: CoreArgument | None) -> CoreArgument:
    """Lists that are all empty have only a guess for a dtype."""
    if not isinstance(value, _core.Nested) or not isinstance(like, _core.Nested):
        return value
    if value.values.dtype == like.values.dtype or np.prod(value.values.shape) > 0:
        return value
    return NestedTensor(value).with_values(like.values.reshape(value.values.shape))._core


def _with_progress(
    batches: Iterator[Mapping[str, object]], source: object, label: str | None
) -> Generator[Mapping[str, object]]:
    from tqdm import tqdm

    with tqdm(desc=label, total=_sources.count_rows(source), unit=" rows", unit_scale=True) as bar:
        for batch in batches:
            yield batch
            if isinstance(batch, Columns):
                bar.update(batch.rows)
            else:
                bar.update(next((len(v) for v in batch.values() if isinstance(v, NestedTensor)), 0))
