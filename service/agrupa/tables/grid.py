"""Where the table is in a CSV file or a sheet: below any title, under a header or not, above any notes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agrupa.context import warn
from agrupa.errors import TableError, listed, quoted
from agrupa.kernels.jit import Indices
from agrupa.tables.number_text import NOT_AVAILABLE, looks_numeric
from agrupa.tables.raw import Cells, RawTable, find_empty_rows, is_empty, is_text

# The layout is decided from this many rows: far more than any title has.
HEAD_ROWS = 100
# The years that may head the columns of a table.
_YEARS = range(1800, 2101)
# A longer run of digits is no year, and no column's number.
_LONGEST_HEADING_NUMBER = 9
# A name seldom has as many spaces as this, and a sentence seldom fewer.
_SPACES_IN_PROSE = 3

Row = Sequence[str]


class Layout(NamedTuple):
    """The header, if there is one, and the index of the first row of data among the rows that are not empty."""

    names: list[str] | None
    first: int


@dataclass(frozen=True)
class Lines:
    """Called with a row's place, gives the line that a spreadsheet shows for it, from 1."""

    # The line of the row at place 0.
    first: int
    # For each later line that is no row, in order, the place of the row that follows it.
    blanks: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    def __call__(self, place: int) -> int:
        return self.first + place + int(np.searchsorted(self.blanks, place, side="right"))


def filled(row: Row) -> list[str]:
    """The cells that are not blank, stripped."""
    return [cell.strip() for cell in row if cell.strip()]


def _has_numbers(row: Row) -> bool:
    return any(map(looks_numeric, filled(row)))


def _is_sentence_above_header(rows: Sequence[Row]) -> bool:
    """A title can be as wide as its table, if that has one column or the title holds the delimiter."""
    if len(rows) < 3 or _has_numbers(rows[1]) or not _has_numbers(rows[2]):
        return False
    title, names, data = map(filled, rows)
    # Column names seldom average more than two words.
    is_wordy = len(" ".join(title).split()) > 2 * len(title)
    return is_wordy and len(names) == len(data) and all(name.lower() not in NOT_AVAILABLE for name in names)


def _first_filled(row: Row) -> int:
    return next(place for place, cell in enumerate(row) if cell.strip())


def _title_rows(head: Sequence[Row]) -> int:
    """How many rows stand above the table."""
    counts = [len(filled(row)) for row in head]
    width = max(counts)
    first_full_row = head[counts.index(width)]
    # The table's left edge is taken from the lower half, which no title reaches.
    left = min(map(_first_filled, head[len(head) // 2 :]))
    for place, row in enumerate(head[:-1]):
        count = counts[place]
        if _is_sentence_above_header(head[place : place + 3]):
            continue
        names_all_but_index = count == width - 1 and len(row) > left and not row[left].strip()
        if count == width or names_all_but_index:
            return place
        is_lone_text = count == 1 and not _has_numbers(row)
        header_follows = not _has_numbers(first_full_row) and (
            2 * count <= width or any(map(_has_numbers, head[place + 1 :]))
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


def _steps(numbers: list[str]) -> set[int]:
    """The differences between neighbours, or none unless all are short whole numbers."""
    if not all(
        text.isascii() and text.isdigit() and len(text) <= _LONGEST_HEADING_NUMBER for text in numbers
    ):
        return set()
    return {int(after) - int(before) for before, after in pairwise(numbers)}


def _is_mostly_numbers(column: Row) -> bool:
    return 2 * sum(map(looks_numeric, column)) > len(column)


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    numbers = []
    # Each word of the row, with the filled cells under it.
    words: list[tuple[str, list[str]]] = []
    for place, cell in enumerate(map(str.strip, row)):
        if looks_numeric(cell):
            numbers.append(cell)
        elif cell and cell.lower() not in NOT_AVAILABLE:
            words.append((cell, filled([other[place] for other in below if place < len(other)])))
    if not numbers:
        if len(row) > 1 and words and all(word in under for word, under in words):
            raise _ambiguous(row, "its words appear again in their columns")
        return bool(words)
    if any(_is_mostly_numbers(under) for _, under in words):
        return True
    steps = _steps(numbers)
    are_years = bool(steps) and min(steps) > 0 and int(numbers[0]) in _YEARS and int(numbers[-1]) in _YEARS
    if are_years and words:
        return True
    if are_years or steps == {1}:
        raise _ambiguous(row, "it holds years or consecutive whole numbers")
    if words:
        warn("no_header", "The first row has numbers, so it was read as data. If it is not, set `header`.")
    return False


def find_layout(head: Sequence[Row], header: bool | None, title_rows: int | None) -> Layout:
    """The layout, from the first rows that are not empty. `header` and `title_rows` are the caller's options."""
    if not head:
        raise TableError("The file has no rows.", option="data")
    top = _title_rows(head) if title_rows is None else title_rows
    if top >= len(head):
        raise TableError(f"`title_rows` must be below {len(head)}.", option="title_rows")
    if top and title_rows is None:
        warn(
            "title_skipped", f"{top} row(s) above the table were skipped, from {quoted(filled(head[0])[0])}."
        )
    if header is None:
        header = _is_header(head[top], head[top + 1 :])
    if not header:
        return Layout(None, top)
    return Layout([cell.strip() for cell in head[top]], top + 1)


def _is_note(text: str) -> bool:
    if looks_numeric(text):
        return False
    return ":" in text or text.count(" ") >= _SPACES_IN_PROSE or text.startswith(("*", "#"))


def _count_notes(columns: list[Cells], filled_rows: Indices) -> int:
    """How many of the last `filled_rows` are prose alone in the first column. The first row never is."""
    first, *others = columns
    if not others or not is_text(first):
        return 0
    notes = 0
    for place in filled_rows[:0:-1]:
        if not _is_note(first[place].as_py() or ""):
            break
        if not len(find_empty_rows([cells[place : place + 1] for cells in others])):
            break
        notes += 1
    return notes


def trimmed(names: list[str] | None, columns: list[Cells], lines: Lines) -> RawTable:
    """The table without its unnamed empty columns, and without the empty rows and notes at its end."""
    headers = [*(names or ()), *[""] * len(columns)]
    used = [place for place, cells in enumerate(columns) if headers[place] or not is_empty(cells).all()]
    if not used:
        return RawTable(names, [])
    columns = [columns[place] for place in used]
    empty_rows = find_empty_rows(columns)
    filled_rows = np.delete(np.arange(len(columns[0])), empty_rows)
    if notes := _count_notes(columns, filled_rows):
        warn("rows_dropped", f"{notes} line(s) of notes below the table were left out.")
        filled_rows = filled_rows[:-notes]
    end = int(filled_rows.max(initial=-1)) + 1
    return RawTable(
        None if names is None else [headers[place] for place in used],
        [cells[:end] for cells in columns],
        empty_rows=empty_rows[empty_rows < end],
        typed_by_hand=True,
        line_of=lines,
    )
