"""The text of a CSV file: its encoding, its delimiter, and its lines.

A *line* is what a spreadsheet shows as one, so a quoted cell may hold line breaks.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from bs4 import UnicodeDammit

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import OptionError, TableError
from agrupa.kernels.jit import Indices
from agrupa.parallel import spans
from agrupa.tables.grid import HEAD_ROWS, Row
from agrupa.tables.number_text import looks_numeric

# The characters that show how a file is written. For very wide rows, more are read, until there are enough rows.
SAMPLE_CHARACTERS = 2**16
_MOST_HEAD_CHARACTERS = 2**21
_FEWEST_HEAD_ROWS = 10
# A comma may be a decimal mark, so another delimiter wins even if it splits little more than half as many rows.
_DELIMITER_WEIGHTS = {"\t": 1, ";": 1, "|": 1, ",": 0.55}
# Searched in pieces that fit the processor's cache.
_PIECE_BYTES = 2**17
_LF, _CR = b"\n\r"
# The memory and nanoseconds that a Python object for each line takes, beside its text.
_COST_PER_LINE = 64


class Start(NamedTuple):
    """Where a line starts: its offset in the text, and its number, from 1."""

    offset: int
    line: int


class HeadRow(NamedTuple):
    """A row that is not empty. `start_with_empty` takes in any rows of empty cells just above it."""

    cells: Row
    start: Start
    start_with_empty: Start


def decode(data: Any, encoding: str | None) -> str:
    """The file's text, without a byte-order mark."""
    if encoding is None and len(data):
        return UnicodeDammit(bytes(data), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    try:
        # Some codecs yield lone surrogates, which encoding again refuses.
        return str(data, encoding or "utf-8").encode().decode("utf-8-sig")
    except (LookupError, ValueError):
        raise OptionError(
            f"The file cannot be read with the `encoding` '{encoding}'.", option="encoding"
        ) from None


def split_lines(text: str, delimiter: str, strict: bool = False) -> Iterator[tuple[int, Row]]:
    """Each line's offset and cells. A line with nothing on it but spaces has no cells."""
    stream = io.StringIO(text, newline="")
    start = 0
    for cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict):
        end = stream.tell()
        # Only the text tells spaces from a quoted empty cell.
        if len(cells) == 1 and text[start:end].isspace():
            cells = []
        yield start, cells
        start = end


def read_head(text: str, delimiter: str) -> list[HeadRow]:
    """The first rows that are not empty, or none if this delimiter cannot read them."""
    head: list[HeadRow] = []
    start_with_empty = None
    try:
        for line, (offset, cells) in enumerate(split_lines(text[:_MOST_HEAD_CHARACTERS], delimiter), 1):
            if offset > SAMPLE_CHARACTERS and len(head) >= _FEWEST_HEAD_ROWS:
                break
            if cells and start_with_empty is None:
                start_with_empty = Start(offset, line)
            if start_with_empty and any(map(str.strip, cells)):
                head.append(HeadRow(cells, Start(offset, line), start_with_empty))
                start_with_empty = None
            if len(head) == HEAD_ROWS:
                break
    except csv.Error:
        return []
    return head


def _widths(text: str, delimiter: str) -> list[int]:
    """The number of cells in each of the first rows."""
    if delimiter not in text[:SAMPLE_CHARACTERS]:
        return []
    return [len(row.cells) for row in read_head(text, delimiter)]


def _is_aligned_by_spaces(lines: list[str]) -> bool:
    """Whether the lines under the first split at their spaces into equally many cells, with several numbers."""
    rows = [line.split() for line in lines[1:]]
    if len(set(map(len, rows))) != 1:
        return False
    # "1 250" is one number.
    return sum(map(looks_numeric, rows[0])) > 1 and not looks_numeric(lines[1])


def choose_delimiter(text: str, decimal: str | None) -> str:
    """The delimiter that splits most of the first rows."""
    widths = {delimiter: _widths(text, delimiter) for delimiter in _DELIMITER_WEIGHTS}

    def score(delimiter: str) -> float:
        split_rows = sum(width > 1 for width in widths[delimiter])
        return split_rows / max(len(widths[delimiter]), 1) * _DELIMITER_WEIGHTS[delimiter]

    best = max(widths, key=score)
    first_lines = islice(io.StringIO(text[:SAMPLE_CHARACTERS], newline=None), HEAD_ROWS)
    lines = [line.strip() for line in first_lines if line.strip()]
    if not score(best):
        return " " if _is_aligned_by_spaces(lines) else ","
    # This may be one named column of numbers with decimal commas, which a semicolon leaves whole.
    if best == "," and all(map(looks_numeric, lines[1:])):
        has_one_name = "," not in lines[0]
        has_whole_number = 1 in widths[","][1:]
        if decimal == "," or (has_one_name and has_whole_number):
            return ";"
        if has_one_name:
            raise TableError(
                "The file could be one column with decimal commas, or two under a title. Set `decimal` to ',' "
                "or `delimiter` to ','.",
                code="ambiguous_number",
                option="decimal",
            )
    return best


def _may_have_blank_lines(data: bytes) -> bool:
    """Whether one line break follows another, anywhere but at the end."""
    values = np.frombuffer(data, np.uint8)
    for start, stop in spans(len(values), _PIECE_BYTES):
        piece = values[start : stop + 1]
        is_break = (piece == _LF) | (piece == _CR)
        is_one_break = (piece[:-1] == _CR) & (piece[1:] == _LF)
        is_double = is_break[:-1] & is_break[1:] & ~is_one_break
        if is_double.any():
            return not data[start + int(is_double.argmax()) :].isspace()
    return False


def find_blank_lines(data: bytes, delimiter: str) -> Indices:
    """For each line with nothing at all on it, the place of the row that follows. `data` starts with a row."""
    if not _may_have_blank_lines(data):
        return np.zeros(0, np.int64)
    size = 2 * len(data) + _COST_PER_LINE * (data.count(_LF) + data.count(_CR))
    with context.reserve(Cost(size, size, "Remove the blank lines.")):
        if b'"' in data:
            # A quote opens a cell only at its start. Line breaks inside the cell end no line.
            quoted_cell = rb'"(?<![^\r\n%s]")[^"]*(?:""[^"]*)*"' % re.escape(delimiter.encode())
            data = re.sub(quoted_cell, b"x", data)
        lengths = np.fromiter(map(len, data.splitlines()), np.int64)
    blank = np.flatnonzero(lengths == 0)
    return blank - np.arange(len(blank))
