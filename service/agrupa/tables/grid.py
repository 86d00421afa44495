"""The cells of a CSV file or a sheet, without the empty columns, empty rows and notes around the table."""

import re
from dataclasses import dataclass, field

import numpy as np

from agrupa.context import warn
from agrupa.kernels.jit import Indices
from agrupa.tables.number_text import looks_numeric
from agrupa.tables.raw import Cells, RawTable, find_empty_rows, is_empty, is_text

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
    if looks_numeric(text):
        return False
    return text.count(" ") >= _SPACES_IN_PROSE or bool(_SIGN_OF_NOTE.search(text))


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
