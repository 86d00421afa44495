"""The rows that reading leaves out: those that the caller names, and empty ones."""

from dataclasses import replace

import numpy as np

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import OptionError
from agrupa.kernels.jit import Indices
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.lists import decoded, is_mixed
from agrupa.tables.raw import Cells, RawTable, cells_of, find_empty_rows
from agrupa.tables.rows import Rows
from agrupa.tables.text_sizes import text_bytes

# Each completes "3 rows were dropped …".
SKIPPED = "by `skip_rows`"
TOTALS = "as totals"
EMPTY = "for being empty"


def _empty_places(raw: RawTable) -> Indices:
    if raw.empty_rows is not None:
        return raw.empty_rows
    # In a table of one column, a null is a missing cell.
    if len(raw.columns) == 1:
        return np.zeros(0, np.int64)
    return find_empty_rows(raw.columns)


def _without(rows: Rows, places: Indices, reason: str) -> Rows:
    """Rows that were dropped already keep their first reason."""
    if not len(places):
        return rows
    return rows.drop(np.flatnonzero(np.isin(rows.numbers(), rows.first + places)), reason)


def last_filled_row(raw: RawTable) -> Indices:
    """The place of the last row that is not empty, in an array that has no entry if all are."""
    return np.delete(np.arange(len(raw)), _empty_places(raw))[-1:]


def rows_to_read(raw: RawTable, options: ReadingOptions) -> Rows:
    """The table's rows, less skipped ones, declared totals and empty ones. They have no ids yet."""
    skipped = np.array(options.skip_rows or (), np.int64)
    if max(options.skip_rows or (), default=-1) >= len(raw):
        raise OptionError(f"`skip_rows` must name some of the table's {len(raw):,} rows.", option="skip_rows")
    empty = _empty_places(raw)
    rows = Rows(len(raw), line_of=raw.line_of, first=raw.first_row)
    rows = _without(rows, skipped, SKIPPED)
    rows = _without(rows, empty, EMPTY)
    if options.totals_row:
        rows = _without(rows, last_filled_row(raw), TOTALS)
    if not len(rows) and len(empty) < len(raw):
        option = "skip_rows" if len(skipped) else "totals_row"
        raise OptionError(f"`{option}` leaves none of the table's {len(raw):,} rows.", option=option)
    return rows


def _taken(cells: Cells, places: Indices) -> Cells:
    """The rows that are left out may be all that made a column mixed."""
    taken = cells.take(places)
    return cells_of(decoded(taken), "", takes_lists=True) if is_mixed(cells) else taken


def kept_cells(raw: RawTable, rows: Rows) -> RawTable:
    """The table with only the kept rows, for parsing. If those are all, nothing is copied."""
    if rows.kept is None:
        return raw
    copy_size = 8 * len(rows) * len(raw.columns) + sum(map(text_bytes, raw.columns))
    context.hold(Cost(copy_size, copy_size))
    if raw.matrix is None:
        return replace(raw, columns=[_taken(cells, rows.kept) for cells in raw.columns])
    matrix = raw.matrix[rows.kept]
    return replace(raw, columns=list(matrix.T), matrix=matrix)


def skipped_numbers(rows: Rows) -> list[int]:
    """The numbers, in order, of the rows that the caller's `skip_rows` names."""
    for reason, places in rows.dropped:
        if reason == SKIPPED:
            return list((rows.first + places).tolist())
    return []


def skip_advice(rows: Rows, position: int) -> str:
    """Words such as "set `skip_rows` to [0, 7]", which add a row to those that the caller skipped already."""
    numbers = [*skipped_numbers(rows), int(rows.number(position))]
    return f"set `skip_rows` to {sorted(numbers)}"
