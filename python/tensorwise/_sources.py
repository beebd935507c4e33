"""The things that a stream of batches can come from."""

from __future__ import annotations

import dataclasses
import os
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

    def count_rows(self) -> int:
        # A fragment of some row groups would count those of its whole file.
        if hasattr(self.files, "row_groups"):
            return sum(group.num_rows for group in self.files.row_groups)
        return int(self.files.count_rows())

    def batches(self, reading: Reading) -> Iterator[object]:
        import pyarrow.dataset

        # Reading ahead by more, or buffering whole files, makes memory grow with the data.
        options: dict[str, object] = {"batch_readahead": 1, "fragment_readahead": 1}
        if isinstance(getattr(self.files, "format", None), pyarrow.dataset.ParquetFileFormat):
            options["fragment_scan_options"] = pyarrow.dataset.ParquetFragmentScanOptions(
                pre_buffer=False, use_buffered_stream=True, buffer_size=1 << 20
            )
        if isinstance(self.files, pyarrow.dataset.Fragment):
            options["schema"] = self.schema
        columns = columns_for(
            reading.names, _arrow.load(self.schema.empty_table()), self.schema.names
        )
        yield self.schema.empty_table()
        yield from self.files.to_batches(columns=columns, batch_size=reading.batch_rows, **options)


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
    many = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    if many or _is_path(source):
        import pyarrow.dataset

        source = pyarrow.dataset.dataset(source, format="parquet", partitioning="hive")
    dataset: Any = source
    return (
        Scan(dataset, dataset.schema) if is_instance(source, "pyarrow.dataset", "Dataset") else None
    )


def is_used_up_by_reading(source: object) -> bool:
    return isinstance(source, Iterator) or is_instance(source, "pyarrow", "RecordBatchReader")


def count_rows(source: object) -> int | None:
    """If that takes no reading."""
    if isinstance(source, Scan):
        return source.count_rows()
    return getattr(source, "num_rows", None)


def read(source: Any, reading: Reading, first_row: int = 0) -> Iterator[Mapping[str, object]]:
    """Each batch, as columns. Data that has no fields is one column, named ""."""
    if callable(source):
        source = source()
    if (scan := as_scan(source)) is not None:
        source = scan.batches(reading)
    if _is_batch(source):
        source = [source]
    elif not isinstance(source, Iterable):
        raise TypeError(f"cannot read batches from {type(source).__name__}")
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
