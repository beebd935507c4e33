"""Arrow's lists and tables, from pyarrow, Polars, pandas, Awkward or any other producer."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._nested import NestedTensor
from ._tensor import has_arrow, is_instance

NullLists: TypeAlias = Literal["error", "empty"]


class Columns(Mapping[str, NestedTensor]):
    """A table's columns, each converted when it is first asked for."""

    def __init__(
        self, names: Sequence[str], load: Callable[[str], _core.Nested], rows: int, first_row: int
    ) -> None:
        self._columns: dict[str, NestedTensor | None] = dict.fromkeys(names)
        self._load = load
        self.rows = rows
        self.first_row = first_row

    def __getitem__(self, name: str) -> NestedTensor:
        if (column := self._columns[name]) is None:
            column = self._columns[name] = NestedTensor(self._load(name))
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as a dict of those that can be converted."""
        converted = {}
        for name in self:
            with contextlib.suppress(ValueError):
                converted[name] = self[name]
        return dict, (converted,)

    def __repr__(self) -> str:
        return f"<columns of {self.rows} rows: {', '.join(self)}>"


def from_arrow(
    lists: object, *, null_lists: NullLists = "error", fill: float | None = None
) -> NestedTensor:
    """An Arrow array or chunked array, a Polars or pandas series, or an Awkward array.

    The innermost lists of varying length are the members, and lists round them are groups. With no
    such lists, each row is a member. Values that lie together are not copied, and are read-only.

    A null is an error, unless `null_lists="empty"` takes a null list as an empty one, or `fill`
    stands for a null value.
    """
    return NestedTensor(_import(lists, arrow_options(null_lists, fill)).get(""))


def columns(
    table: object, *, null_lists: NullLists = "error", fill: float | None = None
) -> Mapping[str, NestedTensor]:
    """The fields of a table, a data frame, a struct or a list of structs, as `from_arrow` gives
    them. Each is converted when it is first used. The field `pt` of the struct `Jet` is `Jet_pt`.
    """
    made = load(table, null_lists=null_lists, fill=fill)
    if list(made) == [""]:
        raise TypeError(f"this {type(table).__name__} has no fields; use tw.from_arrow")
    return made


def load(
    source: Any, *, null_lists: NullLists = "error", fill: float | None = None, first_row: int = 0
) -> Columns:
    """All of `source`, whose rows errors number from `first_row`. Data that has no fields is one
    column, named ""."""
    options = arrow_options(null_lists, fill, first_row)
    if is_instance(source, "pandas", "DataFrame"):
        return _by_field(list(_frame_fields(source)), options, len(source), first_row)
    if is_instance(source, "awkward", "Array") and source.fields:
        fields = [
            ("_".join(path), functools.partial(_awkward_field, source, path))
            for path in _awkward_paths(source.layout.form, ())
        ]
        return _by_field(fields, options, len(source), first_row)
    return _wrap(_import(source, options))


def batches(
    source: Any, *, null_lists: NullLists = "error", fill: float | None = None, first_row: int = 0
) -> Iterator[Columns]:
    """As `load`, but reads a stream a batch at a time. Only if it has no rows is a batch empty, and
    then there is just that one."""
    if _is_pandas(source) or not hasattr(source, "__arrow_c_stream__"):
        yield load(source, null_lists=null_lists, fill=fill, first_row=first_row)
        return
    reader = _core.ArrowReader.of(source, arrow_options(null_lists, fill, first_row))
    try:
        yield _wrap(reader.next() or reader.empty())
        yield from map(_wrap, iter(reader.next, None))
    finally:
        reader.close()


def is_arrow(value: object) -> bool:
    """Whether `load` takes it, and it is another library's."""
    return has_arrow(value) or is_instance(value, "awkward", "Array")


def arrow_options(
    null_lists: NullLists = "error", fill: float | None = None, first_row: int = 0
) -> _core.ArrowOptions:
    if null_lists not in ("error", "empty"):
        raise ValueError(f"null_lists must be 'error' or 'empty', not {null_lists!r}")
    number = fill.item() if isinstance(fill, np.generic) else fill
    return _core.ArrowOptions(null_lists == "empty", number, first_row)


def _is_pandas(value: object) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame")


def _import(source: Any, options: _core.ArrowOptions) -> _core.ArrowColumns:
    if is_instance(source, "awkward", "Array"):
        source = _from_awkward(source)
    elif is_instance(source, "pandas", "Series"):
        source = _from_pandas(source)
    elif not (has_arrow(source) or isinstance(source, NestedTensor)):
        raise TypeError(
            "expected an object with __arrow_c_array__ or __arrow_c_stream__, or an Awkward "
            f"array, not {type(source).__name__}"
        )
    return _core.ArrowColumns.of(source, options)


def _wrap(core: _core.ArrowColumns) -> Columns:
    return Columns(core.names, core.get, core.rows, core.first_row)


# pandas and Awkward would convert all their fields to export any, so they are asked for one at a
# time. A field is its name and a way to get a pyarrow table that has it.
_Field: TypeAlias = tuple[str, Callable[[], object]]


def _by_field(
    fields: Sequence[_Field], options: _core.ArrowOptions, rows: int, first_row: int
) -> Columns:
    loaded: list[_core.Nested] = []

    def load_field(name: str) -> _core.Nested:
        found = [table for other, table in fields if other == name]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named '{name}'")
        core = _core.ArrowColumns.of(found[0](), options)
        if name not in core.names:
            raise ValueError(f"column {name} holds Python's dicts; pass it alone to tw.columns")
        loaded.append(made := _core.with_axes_of(core.get(name), loaded))
        return made

    return Columns([name for name, _ in fields], load_field, rows, first_row)


def _table_of(name: str, column: object) -> object:
    import pyarrow

    return pyarrow.table({name: column})


def _from_pandas(series: Any) -> object:
    import pyarrow

    # NaN is a number here, as it is in NumPy. Only pandas's own dtypes take it for a null.
    return pyarrow.array(series, from_pandas=not isinstance(series.dtype, np.dtype))


def _frame_field(name: str, series: Any) -> object:
    try:
        return _table_of(name, _from_pandas(series))
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(f"column {name}: {error}") from None


def _frame_fields(frame: Any) -> Iterator[_Field]:
    for label, series in frame.items():
        table = functools.partial(_frame_field, str(label), series)
        if hasattr(series.dtype, "pyarrow_dtype"):
            yield from ((name, table) for name in _import(table(), arrow_options()).names)
        else:
            yield str(label), table


def _from_awkward(array: Any) -> object:
    return sys.modules["awkward"].to_arrow(array, extensionarray=False)


def _awkward_field(array: Any, path: tuple[str, ...]) -> object:
    for field in path:
        array = array[field]
    return _table_of("_".join(path), _from_awkward(array))


def _awkward_paths(form: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if form.is_record:
        for field, content in zip(form.fields, form.contents, strict=True):
            yield from _awkward_paths(content, (*path, field))
    elif form.is_list or form.is_option or form.is_indexed:
        yield from _awkward_paths(form.content, path)
    else:
        yield path
