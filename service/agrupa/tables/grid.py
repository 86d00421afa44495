"""Where the table is in a CSV file or a sheet: below any title, under a header or not, above any notes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from agrupa.context import warn
from agrupa.errors import TableError, listed, quoted
from agrupa.tables.cells import is_text
from agrupa.tables.number_text import NOT_AVAILABLE, looks_numeric
from agrupa.tables.raw import Cells, RawTable

HEAD_ROWS = 100
Row = Sequence[str]


class Layout(NamedTuple):
    """`first` is the place of the first row of data among the rows that are not empty."""

    names: list[str] | None
    first: int


def filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _has_numbers(row: Row) -> bool:
    return any(map(looks_numeric, filled(row)))


def _is_sentence_above_header(rows: Sequence[Row]) -> bool:
    """A title can be as wide as its table, if that has one column or the title holds the delimiter."""
    if len(rows) < 3 or _has_numbers(rows[1]) or not _has_numbers(rows[2]):
        return False
    title, names = filled(rows[0]), filled(rows[1])
    is_wordy = len(" ".join(title).split()) >= 2 * len(title) + 1
    return (
        is_wordy
        and len(names) == len(filled(rows[2]))
        and all(name.lower() not in NOT_AVAILABLE for name in names)
    )


def _title_rows(head: Sequence[Row]) -> int:
    counts = [len(filled(row)) for row in head]
    width = max(counts)
    left = min(next(i for i, cell in enumerate(row) if cell.strip()) for row in head[len(head) // 2 :])
    for place, row in enumerate(head[:-1]):
        names_all_but_index = counts[place] == width - 1 and len(row) > left and not row[left].strip()
        if _is_sentence_above_header(head[place : place + 3]):
            continue
        if counts[place] == width or names_all_but_index:
            return place
        is_lone_text = counts[place] == 1 and not _has_numbers(row)
        below = head[counts.index(width)]
        header_follows = not _has_numbers(below) and (
            2 * counts[place] <= width or any(map(_has_numbers, head[place + 1 :]))
        )
        if not (is_lone_text or header_follows):
            return place
    return len(head) - 1


def _ambiguous(row: Row, reason: str) -> TableError:
    return TableError(
        f"The first row ({listed(filled(row))}) could be a header or data: {reason}. Set `header` to true or false.",
        code="ambiguous_header",
        option="header",
    )


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    cells = [cell.strip() for cell in row]
    under = [
        [other[i].strip() for other in below if i < len(other) and other[i].strip()]
        for i in range(len(cells))
    ]
    numeric = [2 * sum(map(looks_numeric, column)) > len(column) for column in under]
    numbers = [cell for cell in cells if looks_numeric(cell)]
    words = [
        i
        for i, cell in enumerate(cells)
        if cell and cell not in numbers and cell.lower() not in NOT_AVAILABLE
    ]
    if not numbers:
        if len(cells) > 1 and words and all(cells[i] in under[i] for i in words):
            raise _ambiguous(row, "its words appear again in their columns")
        return bool(words)
    if any(numeric[i] for i in words):
        return True
    whole = [int(cell) for cell in numbers if cell.isascii() and cell.isdigit() and len(cell) < 10]
    steps = {b - a for a, b in pairwise(whole)} if len(whole) == len(numbers) else set()
    years = bool(steps) and min(steps) > 0 and whole[0] >= 1800 and whole[-1] <= 2100
    if years and words:
        return True
    if years or steps == {1}:
        raise _ambiguous(row, "it holds years or consecutive whole numbers")
    if words:
        warn("no_header", "The first row has numbers, so it was read as data. If it is not, set `header`.")
    return False


def find_layout(head: Sequence[Row], header: bool | None, title_rows: int | None) -> Layout:
    """`head` holds the first rows that are not empty."""
    if not head:
        raise TableError("The file has no rows.", option="data")
    top = _title_rows(head) if title_rows is None else title_rows
    if top >= len(head):
        raise TableError(f"`title_rows` must be below {len(head)}.", option="title_rows")
    if top and title_rows is None:
        warn(
            "title_skipped", f"{top} row(s) above the table were skipped, from {quoted(filled(head[0])[0])}."
        )
    if header is False or (header is None and not _is_header(head[top], head[top + 1 :])):
        return Layout(None, top)
    return Layout([cell.strip() for cell in head[top]], top + 1)


def _is_filled(cells: Cells) -> Cells:
    if isinstance(cells, np.ndarray):
        return ~np.isnan(cells)
    flags = pc.invert(pc.utf8_is_space(cells)).fill_null(False) if is_text(cells) else cells.is_valid()
    return flags.to_numpy(zero_copy_only=False)


def trimmed(names: list[str] | None, columns: list[Cells]) -> RawTable:
    """Without empty rows, unnamed empty columns, and notes below the table. Empty cells must be null."""
    headers = [*(names or ()), *[""] * len(columns)]
    flags = [_is_filled(cells) for cells in columns]
    used = [place for place, flag in enumerate(flags) if headers[place] or flag.any()]
    raw = RawTable(names and [headers[i] for i in used], [columns[i] for i in used], None, True)
    if not used:
        return replace(raw, columns=[])
    counts = np.array(flags).sum(axis=0, dtype=np.int32)
    rows = np.flatnonzero(counts)
    first = raw.columns[0]
    notes = 0
    # A line of prose alone in the first column, under rows that are fuller.
    while len(used) > 1 and is_text(first) and notes < len(rows) - 1 and counts[rows[-1 - notes]] == 1:
        text = first[rows[-1 - notes]].as_py() or ""
        if looks_numeric(text) or not (":" in text or text.count(" ") > 2 or text[:1] in ("*", "#")):
            break
        notes += 1
    if notes:
        warn("rows_dropped", f"{notes} line(s) of notes below the table were left out.")
        rows = rows[:-notes]
    return raw if len(rows) == len(raw) else raw.take(rows)
