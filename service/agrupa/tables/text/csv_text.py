"""The text of a CSV file: its encoding and its lines.

A *line* is what a spreadsheet shows as one, so a quoted cell may hold line breaks.
"""

import csv
import io
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from bs4 import UnicodeDammit

from agrupa import context
from agrupa.context import Cost
from agrupa.errors import OptionError
from agrupa.kernels.jit import Indices
from agrupa.parallel import spans
from agrupa.tables.grids.header_rows import Row
from agrupa.tables.grids.layout import HEAD_ROWS

# The characters that show how a file is written. For very wide rows, more are read, until there are enough rows.
SAMPLE_CHARACTERS = 2**16
MOST_HEAD_CHARACTERS = 2**21
_FEWEST_HEAD_ROWS = 10
_FILLED_LINE = re.compile(r"[^\W_].*")
# Searched in pieces that fit the processor's cache.
_PIECE_BYTES = 2**17
_LF, _CR = b"\n\r"
# The memory and nanoseconds that a Python object for each line takes, beside its text.
_COST_PER_LINE = 64

# The size of the body limits that of a cell. Python's own limit is 131,072 characters.
csv.field_size_limit(sys.maxsize)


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


def quoted_cell(delimiters: str) -> str:
    """A pattern for a cell in quotes, which may hold line breaks. A quote opens a cell only at its start."""
    return rf'"(?<![^\r\n{re.escape(delimiters)}]")[^"]*+(?:""[^"]*+)*+"'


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
    sample = text[: 2 * SAMPLE_CHARACTERS]
    # Without quotes a line is a row, so a short sample shows whether it has enough. Copying more takes milliseconds.
    if '"' in sample or len(_FILLED_LINE.findall(sample, SAMPLE_CHARACTERS)) <= _FEWEST_HEAD_ROWS + 2:
        sample = text[:MOST_HEAD_CHARACTERS]
    try:
        for line, (offset, cells) in enumerate(split_lines(sample, delimiter), 1):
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
            data = re.sub(quoted_cell(delimiter).encode(), b"x", data)
        lengths = np.fromiter(map(len, data.splitlines()), np.int64)
    blank = np.flatnonzero(lengths == 0)
    return blank - np.arange(len(blank))
