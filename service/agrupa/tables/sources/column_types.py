"""A source's columns: types from its first rows, and levels from all of them."""

from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agrupa.errors import TooLargeError
from agrupa.schemas.table import ColumnSpec, ReadingOptions
from agrupa.tables.arrow.arrow_input import cells_from_arrow
from agrupa.tables.categories import folded
from agrupa.tables.cells import parse_columns
from agrupa.tables.column_types import declared, inferred
from agrupa.tables.missing_codes import without_codes
from agrupa.tables.raw import RawTable, StoredType
from agrupa.tables.sources.partitions import Partition, Source, flat_column
from agrupa.tables.sources.runners import Runner
from agrupa.tables.stored_types import by_name, with_stored_type
from agrupa.tables.table import Column

# Enough to tell ids from categories, and quick to read.
HEAD_ROWS = 10_000
# With long vectors, fewer rows are read: 16 MiB of numbers, but still enough rows to type the other columns.
_HEAD_ENTRIES = 2**21
_LEAST_HEAD_ROWS = 256
# Every task carries the levels with it.
MAX_LEVELS = 10_000

# Each column's distinct values, as an Arrow array, by its name.
_Distinct = dict[str, Any]


def head_rows(source: Source) -> int:
    """How many of a source's first rows settle its columns' types."""
    entries = max(sum(partition.lengths.values()) for partition in source.partitions)
    return min(HEAD_ROWS, max(_LEAST_HEAD_ROWS, _HEAD_ENTRIES // max(entries, 1)))


def _union(first: _Distinct, second: _Distinct) -> _Distinct:
    return {
        name: pc.unique(pa.concat_arrays([first[name], second[name]]))[: MAX_LEVELS + 1] for name in first
    }


def _distinct(names: list[str], partition: Partition) -> _Distinct:
    tables = partition.tables(names)
    return reduce(_union, ({name: pc.unique(flat_column(table, name)) for name in names} for table in tables))


def _with_levels(column: Column, values: Any, options: ReadingOptions, stored: StoredType | None) -> Column:
    if len(values) > MAX_LEVELS and column.role == "describe":
        return column._replace(type="text", levels=())
    if len(values) > MAX_LEVELS:
        raise TooLargeError(
            f"Column '{column.name}' has more than {MAX_LEVELS:,} levels, the limit on a `source`.",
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
    columns: list[Column], head: RawTable, source: Source, runner: Runner, options: ReadingOptions
) -> list[Column]:
    """The columns of a source's first rows, its `head`, with the levels of all its rows. That takes one pass."""
    names = [column.name for column in columns if column.is_categorical]
    if not names:
        return columns
    parts = runner.map(lambda partition: _distinct(names, partition), source.partitions, "levels")
    distinct = reduce(_union, parts)
    stored = by_name(head, source.schema.names)
    return [
        _with_levels(column, distinct[column.name], options, stored.get(column.name))
        if column.is_categorical
        else column
        for column in columns
    ]
