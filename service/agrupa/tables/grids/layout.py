"""Where a table starts in a CSV file or a sheet: below any preamble, and under a header of one row, more or none."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from agrupa.context import warn
from agrupa.errors import TableError, listed, quoted
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.grids import header_rows
from agrupa.tables.grids.header_rows import (
    Row,
    column_below,
    filled,
    has_only_names,
    is_mostly_numbers,
    is_word,
)
from agrupa.tables.number_text import NOT_AVAILABLE, looks_numeric

# The layout is decided from this many rows: far more than any title has.
HEAD_ROWS = 100
# A longer run of digits is no column's number.
_LONGEST_HEADING_NUMBER = 9


class Layout(NamedTuple):
    """The header, if there is one, and the index of the first row of data among the rows that are not empty."""

    names: list[str] | None
    first: int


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


def _is_header_of_years(row: Row) -> bool:
    return has_only_names(row) and min(_steps([cell for cell in filled(row) if looks_numeric(cell)])) > 0


def _has_other_length(row: Row, later: Sequence[Row]) -> bool:
    """Whether a line of a CSV file has more cells, or fewer, than a header below it and every row under that.

    One cell may be a trailing delimiter, or stand for R's row names.
    """
    length = len(later[-1])
    if abs(len(row) - length) <= 1:
        return False
    for place, header in enumerate(later[:-1]):
        if len(header) == length:
            rest = later[place + 1 :]
            return (
                has_only_names(header) and _has_numbers(rest[0]) and all(len(own) == length for own in rest)
            )
    return False


def _heads_groups(rows: Sequence[Row]) -> bool:
    """Whether the first row is the upper part of a header, without which some columns would have no name."""
    if len(rows) < 3 or len(rows[0]) != len(rows[1]) or len(filled(rows[0])) < 2:
        return False
    upper, lower, *below = rows
    names = [under.strip() for top, under in zip(upper, lower, strict=True) if top.strip() or under.strip()]
    needs_upper = "" in names or len(set(names)) < len(names)
    return needs_upper and has_only_names(upper) and header_rows.names_parts(upper, lower, below)


def _title_rows(head: Sequence[Row]) -> int:
    """How many rows stand above the table."""
    top = 0
    while top < len(head) - 1 and _has_other_length(head[top], head[top + 1 :]):
        top += 1
    counts = [len(filled(row)) for row in head]
    width = max(counts[top:])
    first_full_row = head[counts.index(width, top)]
    # The table's left edge is taken from the lower half, which no title reaches.
    left = min(map(_first_filled, head[len(head) // 2 :]))
    for place in range(top, len(head) - 1):
        row = head[place]
        count = counts[place]
        if _heads_groups(head[place:]):
            return place
        if _is_sentence_above_header(head[place : place + 3]):
            continue
        names_all_but_index = count == width - 1 and len(row) > left and not row[left].strip()
        if count == width or names_all_but_index:
            return place
        is_lone_text = count == 1 and not _has_numbers(row)
        if _has_numbers(first_full_row):
            header_follows = 2 * count <= width and _is_header_of_years(first_full_row)
        else:
            header_follows = 2 * count <= width or any(map(_has_numbers, head[place + 1 :]))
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


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    numbers = []
    # Each word of the row, with the filled cells under it.
    words: list[tuple[str, list[str]]] = []
    for place, cell in enumerate(map(str.strip, row)):
        if looks_numeric(cell):
            numbers.append(cell)
        elif is_word(cell):
            words.append((cell, column_below(below, place)))
    if not numbers:
        if len(row) > 1 and words and all(word in under for word, under in words):
            raise _ambiguous(row, "its words appear again in their columns")
        return bool(words)
    if any(is_mostly_numbers(under) for _, under in words):
        return True
    steps = _steps(numbers)
    are_years = header_rows.are_years(numbers) and min(steps) > 0
    if are_years and words:
        return True
    if are_years or steps == {1}:
        raise _ambiguous(row, "it holds years or consecutive whole numbers")
    if words:
        warn("no_header", "The first row has numbers, so it was read as data. If it is not, set `header`.")
    return False


def _header_height(rows: Sequence[Row], options: ReadingOptions) -> int:
    """How many rows the header takes, if there is one at the top of `rows`."""
    if options.header is False:
        return 0
    if options.header_rows:
        return min(options.header_rows, len(rows))
    height = header_rows.count_header_rows(rows) if has_only_names(rows[0]) else 1
    # Whoever skips just those rows has counted them as rows.
    if height > 1 and not set(options.skip_rows or ()).issuperset(range(height - 1)):
        warn("header_rows", f"The first {height} rows were read as the header. If not, set `header_rows`.")
        return height
    return 1 if options.header or height > 1 or _is_header(rows[0], rows[1:]) else 0


def find_layout(head: Sequence[Row], options: ReadingOptions) -> Layout:
    """The layout, from the first rows that are not empty."""
    if not head:
        raise TableError("The file has no rows.", option="data")
    top = _title_rows(head) if options.title_rows is None else options.title_rows
    if top >= len(head):
        raise TableError(f"`title_rows` must be below {len(head)}.", option="title_rows")
    if top and options.title_rows is None:
        warn(
            "title_skipped", f"{top} row(s) above the table were skipped, from {quoted(filled(head[0])[0])}."
        )
    first = top + _header_height(head[top:], options)
    return Layout(header_rows.column_names_in(head[top:first]) if first > top else None, first)
