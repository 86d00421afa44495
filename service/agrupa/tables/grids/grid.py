"""The cells of a CSV file or a sheet, without the empty columns, empty rows and notes around the table."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from agrupa.context import warn
from agrupa.kernels.jit import Indices
from agrupa.tables.number_text import looks_numeric
from agrupa.tables.raw import Cells, RawTable, find_empty_rows, is_empty, is_text

# More lines than any table's notes take.
_MOST_NOTES = 200
# A name seldom has as many spaces as this, and a sentence seldom fewer.
_SPACES_IN_PROSE = 3
# "Source: us", a footnote, a rule or a code fence, and a database's count of rows.
_SIGN_OF_NOTE = re.compile(r":|^[*#]|^[-=_`~]{3}|^\(?\d+ rows?\b")


@dataclass(frozen=True)
class Lines:
    """Called with a row's place, gives the line that a spreadsheet shows for it, from 1."""

    # The line of the row at place 0.
    first: int
    # For each later line that is no row, in order, the place of the row that follows it.
    blanks: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    def __call__(self, place: int) -> int:
        return self.first + place + int(np.searchsorted(self.blanks, place, side="right"))


def _is_note(text: str) -> bool:
    return text.count(" ") >= _SPACES_IN_PROSE or bool(_SIGN_OF_NOTE.search(text))


def _words_in(columns: list[Cells], place: int) -> list[str] | None:
    """A row's cells, if it has no number and so few words that it could be a note."""
    most_words = min(max(2, len(columns) // 2), len(columns) - 1)
    words: list[str] = []
    for cells in columns:
        if is_empty(cells[place : place + 1])[0]:
            continue
        if not is_text(cells) or looks_numeric(word := cells[place].as_py()) or len(words) == most_words:
            return None
        words.append(word)
    return words


def _count_notes(columns: list[Cells], filled_rows: Indices, lines: Lines) -> int:
    """How many of the last `filled_rows` are notes: lone prose, or a few words that a gap parts from numbers."""
    prose = 0
    below_gap = 0
    last_rows = filled_rows[::-1][: _MOST_NOTES + 1].tolist()
    for count, (place, above) in enumerate(pairwise(last_rows), 1):
        words = _words_in(columns, place)
        if words is None:
            break
        is_lone_first = len(words) == 1 and not is_empty(columns[0][place : place + 1])[0]
        if prose == count - 1 and is_lone_first and _is_note(words[0]):
            prose = count
        if lines(place) - lines(above) > 1 and len(columns) > 2:
            below_gap = count
    return max(prose, below_gap if below_gap and _has_number(columns, last_rows[below_gap]) else 0)


def _has_number(columns: list[Cells], place: int) -> bool:
    return any(looks_numeric(str(cells[place])) for cells in columns)


def trimmed(names: list[str] | None, columns: list[Cells], lines: Lines) -> RawTable:
    """The table without its unnamed empty columns, and without the empty rows and notes at its end."""
    headers = [*(names or ()), *[""] * len(columns)]
    used = [place for place, cells in enumerate(columns) if headers[place] or not is_empty(cells).all()]
    if not used:
        return RawTable(names, [])
    columns = [columns[place] for place in used]
    empty_rows = find_empty_rows(columns)
    filled_rows = np.delete(np.arange(len(columns[0])), empty_rows)
    if notes := _count_notes(columns, filled_rows, lines):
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
