"""From JSON text to values. Invalid text raises ValueError.

The general path is Pydantic's parser, which keeps every digit of an integer and takes Python's NaN. The fast
path takes the numbers out of a regular list, and leaves its other cells to the general one.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from agrupa.context import Cost, hold
from agrupa.errors import OptionError, TooLargeError
from agrupa.kernels.jit import Bytes, Matrix
from agrupa.tables.json.json_scanner import OPEN_LIST, OPEN_OBJECT, measure, scan
from agrupa.tables.raw import RawTable, check_width, from_matrix

# Far deeper than any option goes, and far short of Python's recursion limit.
MAX_NESTING = 32
# A list of fewer bytes is parsed sooner than the scanner is set up.
_WORTH_SCANNING = 256
USE_ARROW = "Send an Arrow stream."
# The bytes that Python objects take, for each mark in the text that announces one.
_MEMORY_BY_MARK = {b",": 48, b'"': 32, b"[": 96, b"{": 192, b":": 16}
# A shorter text, such as an option, is taken to be all marks.
_WORTH_COUNTING = 64
_MOST_MEMORY_PER_BYTE = 48
# A cell among Python objects: a float or a small array, and the references to it.
_MEMORY_PER_NUMBER = 48
_MEMORY_PER_VECTOR = 256

_SPACE = rb"[ \t\n\r]*+"
_OPENING = re.compile(rb"%s\{%s(\}%s)?" % (_SPACE, _SPACE, _SPACE))
_KEY = re.compile(rb'%s("(?:[^"\\]|\\.)*+")%s:%s' % (_SPACE, _SPACE, _SPACE))
_AFTER_MEMBER = re.compile(rb",|(\})%s" % _SPACE)
# A list that starts with text is likely all text, which the scanner would only copy.
_LIST_WITH_NUMBERS = re.compile(rb'\[%s[^"]' % _SPACE)
_ROW_OPENINGS: dict[type, int] = {list: OPEN_LIST, dict: OPEN_OBJECT}


class Span(NamedTuple):
    """The text of one value, not validated yet."""

    text: Bytes
    items: int
    depth: int


def span_at(text: Bytes, start: int) -> Span:
    """The value that begins at `start`."""
    stop, items, depth = measure(text, start)
    if depth > MAX_NESTING:
        raise TooLargeError(f"The JSON is nested more than {MAX_NESTING} levels deep.", code="too_deep")
    return Span(text[start:stop], items, depth)


def parse(text: Bytes | bytes) -> Any:
    """Any JSON as Python objects."""
    if len(text) < _WORTH_COUNTING:
        hold(Cost(_MOST_MEMORY_PER_BYTE * len(text)))
        return from_json(bytes(text), cache_strings="keys")
    hold(Cost(len(text), len(text), USE_ARROW))
    copy = bytes(text)
    objects = sum(copy.count(mark) * size for mark, size in _MEMORY_BY_MARK.items())
    # One wide character widens its whole string to four bytes each.
    strings = len(copy) * (1 if copy.isascii() and b"\\u" not in copy else 4)
    hold(Cost(objects + strings, objects, USE_ARROW))
    return from_json(copy, cache_strings="keys")


def members_of(text: Bytes) -> dict[str, Span] | None:
    """An object's values by their keys, or None if the text is no object."""
    if not (mark := _OPENING.match(text.data)):
        return None
    members: dict[str, Span] = {}
    # Group 1 is the closing brace.
    while not mark[1]:
        if not (key := _KEY.match(text.data, mark.end())):
            raise ValueError
        name = from_json(key[1])
        if name in members:
            raise OptionError(f"`{name}` is given twice.", option=name)
        members[name] = span_at(text, key.end())
        check_width(len(members), " or more")
        if not (mark := _AFTER_MEMBER.match(text.data, key.end() + len(members[name].text))):
            raise ValueError
    if mark.end() != len(text):
        raise ValueError
    return members


def _vector_length(cell: Any) -> int:
    """0 unless the cell is a list that starts with a number."""
    return len(cell) if type(cell) is list and cell and type(cell[0]) in (int, float) else 0


def _column(numbers: Any, is_other: Any, others: Any) -> Any:
    """Cells from a column's numbers, (rows,) or (rows, length); or a Python list if it has `others` too."""
    if others is None and numbers.ndim == 1:
        return numbers
    if others is None:
        hold(Cost(numbers.nbytes, numbers.size, USE_ARROW))
        return pa.LargeListArray.from_arrays(np.arange(len(numbers) + 1) * numbers.shape[1], numbers.ravel())
    scanned = np.flatnonzero(~is_other & ~np.isnan(numbers.reshape(len(numbers), -1)[:, 0]))
    each = _MEMORY_PER_NUMBER if numbers.ndim == 1 else _MEMORY_PER_VECTOR + 2 * numbers[0].nbytes
    hold(Cost(len(scanned) * each, len(scanned) * each, USE_ARROW))
    others[scanned] = numbers[scanned] if numbers.ndim == 1 else np.fromiter(numbers[scanned], object)
    return others.tolist()


def _columns(numbers: Matrix, lengths: list[int], is_other: Any, others: list[Any]) -> list[Any]:
    """`is_other` is rows × columns, and `others` go row by row."""
    mixed = np.flatnonzero(is_other.any(axis=0))
    hold(Cost(_MEMORY_PER_NUMBER * len(numbers) * len(mixed), 0, USE_ARROW))
    objects = np.full((len(numbers), len(mixed)), None)
    objects[is_other[:, mixed]] = np.fromiter(others, object)
    others_by_place = dict(zip(mixed.tolist(), objects.T, strict=True))
    columns = []
    start = 0
    for place, length in enumerate(lengths):
        own = numbers[:, start : start + length] if length else numbers[:, start]
        columns.append(_column(own, is_other[:, place], others_by_place.get(place)))
        start += max(length, 1)
    return columns


def _scanned(span: Span, opening: int, lengths: list[int]) -> Matrix | list[Any] | None:
    """A list of rows, as `scan` describes them: a matrix if all are numbers, else columns. None if irregular."""
    text, row_count, _ = span
    width = sum(lengths) + lengths.count(0)
    # Every cell takes two bytes or more, so past this the first row is longer than others.
    if not 0 < 2 * row_count * width <= len(text):
        return None
    hold(Cost(row_count * (8 * width + 2 * len(lengths)) + len(text), 3 * len(text), USE_ARROW))
    numbers = np.empty((row_count, width))
    is_other = np.zeros(row_count * len(lengths), np.uint8)
    keys = np.empty((len(lengths), 2), np.int64)
    copies = np.empty(len(text), np.uint8)
    copied = scan(text, opening, np.array(lengths), keys, numbers, is_other, copies)
    if copied < 0:
        return None
    if not copied and not any(lengths):
        return numbers
    others = parse(b"[%s]" % copies[:copied][1:].data)
    return _columns(numbers, lengths, is_other.view(bool).reshape(row_count, -1), others)


def read_bulk(span: Span, has_rows: bool) -> Any:
    """A value that may be large: a regular list as cells or, if it `has_rows`, a table; else as `parse` gives.

    A column that holds more than numbers is still a Python list.
    """
    if len(span.text) < _WORTH_SCANNING or not _LIST_WITH_NUMBERS.match(span.text.data):
        return parse(span.text)
    first: Any = parse(span_at(span.text, 1).text) if span.depth > 1 else None
    opening = _ROW_OPENINGS.get(type(first), 0) if has_rows else 0
    row = first if opening else [first]
    names = list(row) if isinstance(row, dict) else None
    cells = row.values() if isinstance(row, dict) else row
    check_width(len(cells))
    found = _scanned(span, opening, list(map(_vector_length, cells)))
    if found is None:
        return parse(span.text)
    if isinstance(found, list):
        return RawTable(names, found) if opening else found[0]
    return from_matrix(found, names) if opening else found.ravel()
