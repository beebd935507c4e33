"""The things that a stream of batches can come from."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from . import _arrow
from ._arrow import Columns, NullLists
from ._convert import foreign_nested
from ._nested import NestedTensor
from ._tensor import is_instance

# Enough that a batch's fixed costs vanish, and few enough that it stays in a large cache.
BATCH_ROWS = 1 << 16


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a source."""

    # Files give only the columns that these can come from.
    names: tuple[str, ...]
    null_lists: NullLists = "error"
    fill: float | None = None
    batch_rows: int = BATCH_ROWS


@dataclasses.dataclass(frozen=True)
class Scan:
    """A pyarrow data set, or a fragment of one that has this schema."""

    files: Any
    schema: Any
    # Whether the schema is only the first file's, and so the others' must be checked.
    is_guess: bool = False

    def count_rows(self) -> int:
        # A fragment of some row groups would count those of its whole file.
        if hasattr(self.files, "row_groups"):
            return sum(group.num_rows for group in self.files.row_groups)
        return int(self.files.count_rows())

    def batches(self, reading: Reading) -> Iterator[object]:
        import pyarrow.dataset

        empty = self.schema.empty_table()
        columns = columns_for(reading.names, _arrow.load(empty), self.schema.names)
        # Its threads would read ahead of a slow program by hundreds of batches, and its buffers
        # would hold whole files.
        options = {"use_threads": False, "batch_readahead": 1, "fragment_readahead": 1}
        settings: dict[str, object] = {"columns": columns, "batch_size": reading.batch_rows}
        if isinstance(getattr(self.files, "format", None), pyarrow.dataset.ParquetFileFormat):
            settings["fragment_scan_options"] = pyarrow.dataset.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20
            )
        yield empty
        is_fragment = isinstance(self.files, pyarrow.dataset.Fragment)
        if not is_fragment and not self.is_guess:
            yield from self.files.to_batches(**options, **settings)
            return
        for fragment in [self.files] if is_fragment else self.files.get_fragments():
            if self.is_guess:
                self._check(fragment, columns)
            yield from fragment.to_batches(schema=self.schema, **options, **settings)

    def _check(self, fragment: Any, columns: list[str]) -> None:
        """pyarrow would cast a column to the first file's type, or make a missing one null."""
        import pyarrow.dataset

        found = fragment.physical_schema
        keys = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
        for name in (name for name in columns if name not in keys):
            if name not in found.names:
                raise ValueError(f"{fragment.path} has no column {name}")
            now, before = found.field(name).type, self.schema.field(name).type
            if _leaves(now) != _leaves(before):
                raise ValueError(
                    f"{fragment.path}: column {name} is {now}, but {before} in the first file; "
                    "to cast, give a pyarrow data set with a schema"
                )


def _leaves(kind: Any) -> object:
    """What matters of an Arrow type: not its kind of list, nor its inner names."""
    if not kind.num_fields:
        return kind
    return [_leaves(kind.field(index).type) for index in range(kind.num_fields)]


def columns_for(
    names: Collection[str], fields: Collection[str], columns: Iterable[str]
) -> list[str]:
    """The `columns` that hold those of `names` that are among `fields`, or all if none does."""
    columns = list(columns)
    wanted = [name for name in names if name in fields]
    chosen = [
        column
        for column in columns
        if column in wanted or any(n.startswith(f"{column}_") and n not in columns for n in wanted)
    ]
    return chosen or columns


def as_scan(source: object) -> Scan | None:
    """`source` if it is a pyarrow data set, or the paths of Parquet files or of their folder."""
    if isinstance(source, Scan):
        return source
    paths: Any = source
    if is_instance(source, "pyarrow.dataset", "Dataset"):
        return Scan(paths, paths.schema)
    many = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    if not many and not _is_path(source):
        return None
    import pyarrow.dataset

    where = list(map(_absolute, paths)) if many else _absolute(paths)
    found = pyarrow.dataset.dataset(where, format="parquet", partitioning="hive")
    if not found.files:
        raise FileNotFoundError(f"there are no Parquet files in {where}")
    if not many:
        files = sorted(found.get_fragments(), key=lambda file: _natural_order(file.path))
        found = pyarrow.dataset.FileSystemDataset(
            files, found.schema, found.format, found.filesystem
        )
    return Scan(found, found.schema, is_guess=True)


def _absolute(path: str | os.PathLike[str]) -> str:
    """Other processes may be in other folders."""
    return os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)


def _natural_order(path: str) -> list[int | str]:
    """Puts part.2 before part.10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"(\d+)", path))]


def is_used_up_by_reading(source: object) -> bool:
    if isinstance(source, list | tuple):
        return any(map(is_used_up_by_reading, source))
    return isinstance(source, Iterator) or is_instance(source, "pyarrow", "RecordBatchReader")


def count_rows(source: object) -> int | None:
    """If that takes no reading."""
    if isinstance(source, Scan):
        return source.count_rows()
    is_table = any(is_instance(source, "pyarrow", name) for name in ("Table", "RecordBatch"))
    return len(source) if is_table else None  # type: ignore[arg-type]


def read(source: Any, reading: Reading, first_row: int = 0) -> Iterator[Mapping[str, object]]:
    """Each batch, as columns. Data that has no fields is one column, named ""."""
    if callable(source):
        source = source()
    if (scan := as_scan(source)) is not None:
        source = scan.batches(reading)
    elif is_instance(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    elif hasattr(source, "__dask_graph__"):
        raise TypeError("a Dask collection is for tw.dask.apply")
    if _is_batch(source):
        source = [source]
    elif not isinstance(source, Iterable):
        raise TypeError(
            f"cannot read batches from {type(source).__name__}; "
            "give a path, a pyarrow data set, an Arrow stream or an iterable of batches"
        )
    for item in source:
        batches: Iterable[Mapping[str, object]]
        if isinstance(item, Mapping):
            batches = [item]
        elif _arrow.is_arrow(item) and not isinstance(item, NestedTensor):
            nulls, fill = reading.null_lists, reading.fill
            batches = _arrow.batches(item, null_lists=nulls, fill=fill, first_row=first_row)
        elif _is_batch(item):
            batches = [{"": item}]
        else:
            raise TypeError(
                f"a batch is a table, a mapping or a nested tensor, not {type(item).__name__}"
            )
        for batch in batches:
            yield batch
            first_row += batch.rows if isinstance(batch, Columns) else 0


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_batch(value: object) -> bool:
    if isinstance(value, Mapping | NestedTensor) or _arrow.is_arrow(value):
        return True
    return foreign_nested(value) is not None
