"""A source's columns: types from its first rows, and levels from all of them."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agrupa.context import Cost, reserve, scope
from agrupa.errors import TooLargeError, in_bytes
from agrupa.schemas.table import ColumnSpec, ReadingOptions
from agrupa.tables.arrow.arrow_input import cells_from_arrow
from agrupa.tables.categories import folded
from agrupa.tables.cells import parse_columns
from agrupa.tables.column_types import declared, inferred
from agrupa.tables.missing_codes import without_codes
from agrupa.tables.raw import RawTable, StoredType
from agrupa.tables.sources.partitions import LEAST_HEAD_ROWS, Partition, Source, flat_column
from agrupa.tables.sources.runners import Runner
from agrupa.tables.stored_types import with_stored_type
from agrupa.tables.table import Column

# Enough to tell ids from categories, and quick to read.
HEAD_ROWS = 10_000
# With long vectors or long text, fewer rows are read: those that hold 16 MiB of either.
_HEAD_ENTRIES = 2**21
_HEAD_TEXT_BYTES = 2**24
# Every task carries the levels with it.
MAX_LEVELS = 10_000
MAX_LEVEL_BYTES = 2**23

# Each column's distinct values as an Arrow array, or None if they are past a limit, by its name.
_Distinct = dict[str, Any]


def head_rows(source: Source) -> int:
    """How many of a source's first rows settle its columns' types, unless their text is long."""
    entries = max(sum(partition.lengths.values()) for partition in source.partitions)
    return min(HEAD_ROWS, max(LEAST_HEAD_ROWS, _HEAD_ENTRIES // max(entries, 1)))


def head_of(source: Source) -> RawTable:
    """The rows that settle a source's columns' types."""
    return source.head(head_rows(source), _HEAD_TEXT_BYTES)


def _unique(*parts: Any) -> Any:
    if any(part is None for part in parts):
        return None
    with reserve(Cost(2 * sum(part.nbytes for part in parts))):
        values = pc.unique(pa.chunked_array(parts))
    return values if len(values) <= MAX_LEVELS and values.nbytes <= MAX_LEVEL_BYTES else None


def _union(first: _Distinct, second: _Distinct) -> _Distinct:
    return {name: _unique(first[name], second[name]) for name in first}


def _distinct_in(table: Any) -> _Distinct:
    with scope():
        return {name: _unique(flat_column(table, name)) for name in table.column_names}


def _distinct(names: list[str], partition: Partition) -> _Distinct:
    return reduce(_union, map(_distinct_in, partition.tables(names)))


def _with_levels(column: Column, values: Any, options: ReadingOptions, stored: StoredType | None) -> Column:
    if values is None and column.role == "describe":
        return column._replace(type="text", levels=())
    if values is None:
        raise TooLargeError(
            f"Column '{column.name}' has more than {MAX_LEVELS:,} levels, or more than "
            f"{in_bytes(MAX_LEVEL_BYTES)} of text in them, the limit on a `source`.",
            column=column.name,
        )
    cells = without_codes(cells_from_arrow(column.name, values), column.missing_values)
    (parsed,) = parse_columns(RawTable(None, [cells]), [column.name], options.decimal)
    spec = next((spec for spec in options.columns or () if folded(spec.name) == folded(column.name)), None)
    spec = with_stored_type(column.name, spec, stored)
    if spec and (spec.type or spec.levels):
        whole = declared(parsed, spec)
    elif column.type == "binary":
        whole = inferred(parsed)
    else:
        whole = declared(parsed, ColumnSpec(name=column.name))
    return column._replace(type=whole.type, levels=whole.levels)


def with_all_levels(
    columns: list[Column],
    stored: Mapping[str, StoredType],
    source: Source,
    runner: Runner,
    options: ReadingOptions,
) -> list[Column]:
    """The columns of a source's first rows, with the levels of all its rows. That takes one pass."""
    names = [column.name for column in columns if column.is_categorical]
    if not names:
        return columns
    parts = runner.map(lambda partition: _distinct(names, partition), source.partitions, "levels")
    distinct = reduce(_union, parts)
    return [
        _with_levels(column, distinct[column.name], options, stored.get(column.name))
        if column.is_categorical
        else column
        for column in columns
    ]
