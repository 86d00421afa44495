"""Where a distance matrix is in a text file or a sheet.

A table's rules do not fit: a triangle's first rows are as short as titles, and its names may be numbers.
"""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa.context import Cost, hold, warn
from agrupa.errors import TableError, UnreadableError, quoted
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.grids.grid import Lines, trimmed
from agrupa.tables.number_text import NOT_AVAILABLE, blank_to_null, looks_numeric
from agrupa.tables.raw import MAX_COLUMNS, RawTable, StoredType, check_width
from agrupa.tables.text.csv_text import split_lines

# The bytes and nanoseconds for each cell of the square, beside its text: in a row, and then in a column.
_CELL_COST = Cost(24, 200)
# Those of the Python objects for each line.
_LINE_COST = Cost(1_000, 40_000)
# A matrix is as long as it is wide, but for its titles and its empty rows.
_MOST_LINES = 2 * MAX_COLUMNS
# Far more than any title has.
_MOST_TITLE_LINES = 100
# A shorter run of consecutive numbers may well be distances.
_FEWEST_COUNTED = 3
# One row is seldom this many times as far from the others as any two of those are from each other.
_FARTHEST_ROW = 3
# About this many lines show what the distances are like.
_JUDGED_LINES = 50


class _Line(NamedTuple):
    """A line's number, and its cells up to the last that is filled: Arrow's text, with null for an empty one."""

    number: int
    cells: Any

    @property
    def texts(self) -> list[str]:
        return [text or "" for text in self.cells.to_pylist()]

    @property
    def first(self) -> str:
        return (self.cells[0].as_py() or "") if len(self.cells) else ""


def _is_blank(text: str) -> bool:
    """Empty, or a sign for no value, such as NA or a dash."""
    return text.lower() in NOT_AVAILABLE or not any(map(str.isalnum, text))


def _is_word(text: str) -> bool:
    return not _is_blank(text) and not looks_numeric(text)


def _is_zero(text: str) -> bool:
    return looks_numeric(text) and not text.strip("0.,-+eE")


def _values(line: _Line) -> list[str]:
    return [text for text in line.texts if not _is_blank(text)]


def _holds_numbers(line: _Line) -> bool:
    """Whether it has numbers, and no more words than those beside its name."""
    texts = line.texts
    return sum(map(looks_numeric, texts)) >= max(sum(map(_is_word, texts[1:])), 1)


def _lines(rows: Iterable[Sequence[str]], first_line: int) -> list[_Line]:
    """A row with no cells at all is a blank line, and no row."""
    lines: list[_Line] = []
    for number, row in enumerate(rows, first_line):
        check_width(len(row))
        if len(lines) > _MOST_LINES:
            raise TableError("The file has too many rows to be square `distances`.", option="distances")
        if row:
            hold(_LINE_COST)
            cells = blank_to_null(pa.array(row, pa.string()))
            used = np.flatnonzero(cells.is_valid()).max(initial=-1) + 1
            lines.append(_Line(number, cells[:used]))
    return lines


def _phylip_rows(lines: list[_Line]) -> list[_Line] | None:
    """PHYLIP's first line counts the rows. Each starts with its name, and may go on over several lines."""
    top, *rest = lines
    count = "".join(top.texts)
    if len(_values(top)) != 1 or not rest:
        return None
    starts = [place for place, line in enumerate(rest) if not looks_numeric(line.first)]
    if count == str(len(starts)) and starts[:1] == [0] and all(line.first for line in rest):
        rows = []
        for start, stop in zip(starts, [*starts[1:], len(rest)], strict=True):
            texts = [text for line in rest[start:stop] for text in line.texts]
            words = [texts[0], *takewhile(_is_word, texts[1:])]
            cells = [" ".join(words), *texts[len(words) :]]
            rows.append(_Line(rest[start].number, blank_to_null(pa.array(cells))))
        return rows
    # Under a triangle's first distance come two more, where PHYLIP has a name and at most a zero.
    second = _values(rest[0])
    is_triangle = len(second) == 2 and not _is_zero(second[1])
    return rest if count == str(len(rest)) and not is_triangle else None


def _ambiguous() -> TableError:
    return TableError(
        "The first row or column could be names that are numbers, or distances. Set `header` to true or false, "
        "and `id_column` to x0 if the first column has names under no header.",
        code="ambiguous_header",
        option="header",
    )


def _counts_up(texts: list[str]) -> bool:
    return any(texts == list(map(str, range(start, start + len(texts)))) for start in (0, 1))


def _is_on_blank_diagonal(corner: str, rows: list[_Line]) -> bool:
    """Whether the corner's gap comes again one row down and one column along, with numbers all around it."""
    if len(rows) < 2 or len(rows[0].cells) < 3 or len(rows[1].cells) < 2:
        return False
    before, gap, after = rows[0].texts[:3]
    return gap == corner and all(map(looks_numeric, (before, after, rows[1].texts[1])))


def _is_header_of_numbers(top: _Line, below: list[_Line]) -> bool:
    """Whether its labels come again as the rows' names, or are one for each row and could be no distances."""
    corner = None if looks_numeric(top.first) else top.first
    labels = top.texts if corner is None else top.texts[1:]
    if len(labels) < 2 or len(set(labels) - {""}) < len(labels):
        return False
    notes = sum(1 for _ in takewhile(lambda line: not _holds_numbers(line), reversed(below)))
    rows = below[: len(below) - notes]
    are_names = len(set(labels).difference(line.first for line in rows)) <= 1
    if corner is None:
        fits = len(labels) in (len(rows), len(below))
        starts_diagonal = bool(rows) and _is_zero(rows[0].first) and not any(map(_is_zero, labels))
        return fits and (are_names or starts_diagonal or (labels[0] == "0" and _counts_up(labels)))
    if _is_on_blank_diagonal(corner, rows):
        # A matrix with no names has a first row that repeats its first column too.
        if not corner and all(map(str.isdecimal, labels)):
            raise _ambiguous()
        return False
    return are_names or (len(labels) == len(rows) and _counts_up(labels))


def _could_be_codes(edge: list[str], inner: list[str]) -> bool:
    """Whether a triangle's longest row or column has distinct whole numbers that are unlike its other cells."""
    if len(set(edge)) < max(len(edge), _FEWEST_COUNTED) or not all(map(str.isdecimal, edge)):
        return False
    if _counts_up(edge):
        return True
    distances = [float(text) for text in inner if text.isdecimal()]
    if 2 * len(distances) < len(inner):
        return True
    return max(map(float, edge)) > _FARTHEST_ROW * max(distances, default=np.inf)


def _may_hide_names(rows: list[_Line]) -> bool:
    """Whether a first row or column could be names, or as well be part of a triangle without its diagonal."""
    filled = [line for line in rows if len(line.cells)]
    has_diagonal = any(map(_is_zero, _values(filled[-1])[-1:]))
    if has_diagonal:
        return False
    step = len(filled) // _JUDGED_LINES + 1
    inner = [text for line in filled[1::step] for text in line.texts[1:] if not _is_blank(text)]
    edges = (filled[0].texts, [line.first for line in filled])
    return any(_could_be_codes(edge, inner) for edge in edges)


def _is_first_row(line: _Line, second: _Line, last: _Line) -> bool:
    """Whether a line with no number is the first row of a lower triangle that lacks its diagonal."""
    if any(map(_is_word, line.texts[1:])):
        return False
    if not _values(line):
        return True
    ends_in_zeros = all(_is_zero(text) for own in (second, last) for text in _values(own)[-1:])
    return len(_values(second)) == 2 and not ends_in_zeros


def _top_of(lines: list[_Line], header: bool | None) -> tuple[_Line | None, _Line]:
    """The header, if there is one, and the first row."""
    filled = [line for line in lines if len(line.cells)]
    place = next(
        (place for place, line in enumerate(filled[:_MOST_TITLE_LINES]) if _holds_numbers(line)), None
    )
    if place is None:
        raise TableError("The file has no distances.", option="distances")
    below = [line for line in lines if line.number > filled[place].number]
    is_under_header = place > 0 and len(_values(filled[place - 1])) >= max(len(filled[place].cells) - 1, 2)
    may_be_header = header is not False and place + 1 < len(filled) and not is_under_header
    if may_be_header and ((header and place == 0) or _is_header_of_numbers(filled[place], below)):
        return filled[place], filled[place + 1]
    if place and _is_first_row(filled[place - 1], filled[place], filled[-1]):
        place -= 1
    if place and (header or (header is None and len(_values(filled[place - 1])) > 1)):
        return filled[place - 1], filled[place]
    return None, filled[place]


def _lacks_corner(names: list[str], rows: list[_Line], width: int) -> bool:
    """R writes no header over the rows' names. The widest row shows that, unless the diagonal is left out."""
    has_diagonal = any(_is_zero(text) for line in (rows[0], rows[-1]) for text in line.texts[1:][-1:])
    repeats_names = [line.first for line in rows] == names and not has_diagonal
    return bool(names[0]) and (width == len(names) + 1 or repeats_names)


def _columns(rows: list[_Line], width: int) -> list[Any]:
    cells = len(rows) * width
    hold(Cost(_CELL_COST.memory * cells, _CELL_COST.work * cells))
    padding = pa.nulls(width, pa.string())
    by_row = pa.concat_arrays([part for line in rows for part in (line.cells, padding[len(line.cells) :])])
    return [by_row.take(np.arange(place, cells, width)) for place in range(width)]


def read_matrix(rows: Iterable[Sequence[str]], options: ReadingOptions, first_line: int = 1) -> RawTable:
    """The matrix in some rows of text, which may be of any lengths. The first is at `first_line`."""
    lines = _lines(rows, first_line)
    filled = [line for line in lines if len(line.cells)][options.title_rows or 0 :]
    if not filled:
        raise TableError("The file has no rows.", option="data")
    lines = [line for line in lines if line.number >= filled[0].number]
    names = None
    body = _phylip_rows(filled) if options.header is not True else None
    stored = {0: StoredType("id")} if body else {}
    if not body:
        header, first = _top_of(lines, options.header)
        if (header or first).number > filled[0].number:
            warn(
                "title_skipped",
                f"The rows above the matrix were skipped, from {quoted(' '.join(_values(filled[0])))}.",
            )
        start = header.number + 1 if header else first.number
        body = [line for line in lines if line.number >= start]
        names = header.texts if header else None
        if not names and options.header is None and options.id_column is None and _may_hide_names(body):
            raise _ambiguous()
    width = max(len(line.cells) for line in body)
    if names and _lacks_corner(names, body, width):
        names = ["", *names]
    skipped = np.diff([line.number for line in body]) - 1
    line_of = Lines(body[0].number, np.arange(1, len(body)).repeat(skipped))
    raw = trimmed(names, _columns(body, max(width, len(names or ()))), line_of)
    return replace(raw, stored_types=stored)


def read_matrix_text(text: str, delimiter: str, options: ReadingOptions) -> RawTable:
    """The matrix in a text file. If that lacks the delimiter, spaces part its cells, as R and PHYLIP print them."""
    if delimiter not in text:
        delimiter = " "
    try:
        raw = read_matrix((cells for _, cells in split_lines(text, delimiter)), options)
    except csv.Error as error:
        raise UnreadableError(f"The CSV file is broken: {error}. Check its quotes.") from None
    return replace(raw, delimiter=delimiter)
