"""Large JSON tables that hold more than numbers, read with no Python object for any number.

simdjson hands over only arrays of pure numbers in bulk. So the text, which it has already found valid, is
sorted into two flat arrays, one of the numbers and one of the strings, and it parses those.

A *line* here is an innermost list or object: a row, a record, or a column in an object of columns.
"""

import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import simdjson

from agrupa.kernels.jit import ByteBuffer, Bytes, Indices, Vector, inline, kernel
from agrupa.tables.raw import EXACT_INTEGERS, Cells

# The kinds of cell. The booleans come last, so that one comparison finds both.
_NUMBER, _TEXT, _NULL, _TRUE, _FALSE = range(5)

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_COMMA = ord(",")
_COLON = ord(":")
_OPEN_LIST = ord("[")
_CLOSE_LIST = ord("]")
_OPEN_OBJECT = ord("{")
_CLOSE_OBJECT = ord("}")
# All of JSON's white space is at or below a space, and a number starts at or below a nine.
_SPACE = ord(" ")
_NINE = ord("9")
_START_OF_NULL = ord("n")
_START_OF_TRUE = ord("t")
_NULL_LENGTH = len("null")
_TRUE_LENGTH = len("true")
_FALSE_LENGTH = len("false")
# A string, and the colon after it if it is a key.
_STRING = re.compile(rb'("(?:[^"\\]|\\.)*")(\s*:)?')

# The kernels index with np.uint64, which spares Numba's test for a negative index.


@inline
def _end_of_string(text: Bytes, at: int) -> int:
    """The offset just after the string that opens at `at`."""
    at += 1
    while text[np.uint64(at)] != _QUOTE:
        at += 2 if text[np.uint64(at)] == _BACKSLASH else 1
    return at + 1


@kernel
def _start_of_member(text: Bytes, member: int) -> int:
    """Where the value of the document's n-th member begins."""
    at = 0
    depth = 0
    while True:
        byte = text[at]
        at = _end_of_string(text, at) if byte == _QUOTE else at + 1
        if byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
        elif byte == _COLON and depth == 1:
            if member == 0:
                return at
            member -= 1


@kernel
def _sort_cells(
    text: Bytes,
    at: int,
    cell_depth: int,
    keys: Bytes,
    width: int,
    kinds: ByteBuffer,
    numbers: ByteBuffer,
    texts: ByteBuffer,
) -> tuple[int, int]:
    """Copy each number to `numbers` and each string to `texts`, with a comma after it, and fill in `kinds`.

    Returns the ends of `numbers` and `texts`; or 0, 0 unless every line has `width` cells under `keys`.
    """
    has_keys = len(keys) > 0
    depth = 0
    cells = 0
    line_start = 0
    keys_end = 0
    expects_key = False
    # The first byte of each is left for its opening bracket.
    numbers_end = 1
    texts_end = 1
    while True:
        byte = text[np.uint64(at)]
        if byte <= _SPACE or byte == _COLON:
            at += 1
        elif byte == _COMMA:
            at += 1
            expects_key = has_keys and depth == cell_depth
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            at += 1
            depth += 1
            line_start = cells
            keys_end = 0
            expects_key = byte == _OPEN_OBJECT and depth == cell_depth
            if depth > cell_depth or (depth == cell_depth and expects_key != has_keys):
                return 0, 0
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            if depth == cell_depth and cells - line_start != width:
                return 0, 0
            at += 1
            depth -= 1
            if depth == 0:
                return (numbers_end, texts_end) if cells == len(kinds) else (0, 0)
        elif byte == _QUOTE and depth < cell_depth:
            # A column's name.
            at = _end_of_string(text, at)
        elif depth < cell_depth or cells == len(kinds):
            return 0, 0
        elif expects_key:
            expects_key = False
            start = at
            at = _end_of_string(text, at)
            keys_end += at - start
            if keys_end > len(keys):
                return 0, 0
            for place in range(start, at):
                if text[np.uint64(place)] != keys[np.uint64(keys_end + place - at)]:
                    return 0, 0
        elif byte == _QUOTE:
            start = at
            at = _end_of_string(text, at)
            for place in range(start, at):
                texts[np.uint64(texts_end + place - start)] = text[np.uint64(place)]
            texts_end += at - start + 1
            texts[texts_end - 1] = _COMMA
            kinds[cells] = _TEXT
            cells += 1
        elif byte > _NINE:
            if byte == _START_OF_NULL:
                kinds[cells] = _NULL
                at += _NULL_LENGTH
            elif byte == _START_OF_TRUE:
                kinds[cells] = _TRUE
                at += _TRUE_LENGTH
            else:
                kinds[cells] = _FALSE
                at += _FALSE_LENGTH
            cells += 1
        else:
            # "]" and "}" differ only in the bit that a space has, so one test finds both.
            while byte > _SPACE and byte != _COMMA and byte | _SPACE != _CLOSE_OBJECT:
                numbers[np.uint64(numbers_end)] = byte
                numbers_end += 1
                at += 1
                byte = text[np.uint64(at)]
            numbers[np.uint64(numbers_end)] = _COMMA
            numbers_end += 1
            kinds[cells] = _NUMBER
            cells += 1


def _first_keys(text: Bytes, at: int, width: int) -> bytes:
    """The first record's keys, as they are written."""
    keys = (string[1] for string in _STRING.finditer(text.data, at) if string[2])
    return b"".join(islice(keys, width))


def keep_their_digits(numbers: Vector) -> bool:
    """Whether all are small enough that no integer, which may be an id, was rounded to a float."""
    return bool(max(numbers.max(initial=0), -numbers.min(initial=0)) < EXACT_INTEGERS)


def _parse_list(buffer: ByteBuffer, end: int) -> Any:
    """Parse what `_sort_cells` wrote. The closing bracket takes the place of the last comma, if there is one."""
    end = max(end, 2)
    buffer[0] = _OPEN_LIST
    buffer[end - 1] = _CLOSE_LIST
    return simdjson.Parser().parse(buffer[:end].data)


def _spread(kinds: ByteBuffer, kind: int, values: Any, empty: Any) -> dict[int, Any]:
    """The values of one kind, laid out over the columns that have any. Returns them by column number."""
    has_kind = kinds == kind
    used = np.flatnonzero(has_kind.any(axis=0))
    if len(values) == len(kinds) * len(used):
        table = values.reshape(len(kinds), len(used))
    else:
        table = np.full((len(kinds), len(used)), empty)
        table[has_kind[:, used]] = values
    return dict(zip(used.tolist(), table.T, strict=True))


def _columns_of_rows(
    kinds: ByteBuffer, numbers: Vector, word_places: Indices, words: Any
) -> list[Cells] | None:
    """The columns, or None if one mixes kinds of cell.

    `kinds` is rows × columns. `numbers`, and the places of the strings in `words`, go row by row.
    """
    found = _spread(kinds, _NUMBER, numbers, np.nan)
    for column, places in _spread(kinds, _TEXT, word_places, -1).items():
        if column in found:
            return None
        found[column] = words.take(pa.array(places, mask=places < 0))
    is_boolean = kinds >= _TRUE
    for column in np.flatnonzero(is_boolean.any(axis=0)).tolist():
        if column in found:
            return None
        found[column] = pa.array(kinds[:, column] == _TRUE, mask=~is_boolean[:, column])
    row_count, width = kinds.shape
    return [found[column] if column in found else np.full(row_count, np.nan) for column in range(width)]


def _columns_of_lines(kinds: ByteBuffer, numbers: Vector, words: Any) -> list[Cells] | None:
    """As `_columns_of_rows`, where `kinds` is columns × rows and the values go column by column."""
    numbers_by_line = np.split(numbers, np.cumsum((kinds == _NUMBER).sum(axis=1)))
    places_by_line = np.split(np.arange(len(words)), np.cumsum((kinds == _TEXT).sum(axis=1)))
    columns = []
    for line, own_kinds in enumerate(kinds):
        column = _columns_of_rows(own_kinds[:, None], numbers_by_line[line], places_by_line[line], words)
        if column is None:
            return None
        columns += column
    return columns


def sorted_columns(data: Any, member: int, value: Any) -> list[Cells] | None:
    """The columns of `value`, a table in any shape that is the n-th `member` of the document in `data`.

    None if it is irregular, or if a column mixes kinds of cell.
    """
    text = np.frombuffer(data, np.uint8)
    is_by_column = isinstance(value, simdjson.Object)
    first = value[next(iter(value))] if is_by_column else value[0]
    if is_by_column and not isinstance(first, simdjson.Array):
        return None
    is_flat = not isinstance(first, simdjson.Array | simdjson.Object)
    line_count = 1 if is_flat else len(value)
    width = len(value) if is_flat else len(first)
    # More cells than bytes mean that the first line is longer than others.
    if not 0 < line_count * width <= len(text):
        return None

    at = _start_of_member(text, member)
    keys = _first_keys(text, at, width) if isinstance(first, simdjson.Object) else b""
    cell_depth = 1 if is_flat else 2
    kinds = np.empty(line_count * width, np.uint8)
    number_text, word_text = np.empty((2, len(text)), np.uint8)
    numbers_end, words_end = _sort_cells(
        text, at, cell_depth, np.frombuffer(keys, np.uint8), width, kinds, number_text, word_text
    )
    if not numbers_end:
        return None

    numbers = np.zeros(0)
    if numbers_end > 1:
        numbers = np.frombuffer(_parse_list(number_text, numbers_end).as_buffer(of_type="d"))
    if not keep_their_digits(numbers):
        return None
    words = pa.array(_parse_list(word_text, words_end).as_list(), pa.string())
    grid = kinds.reshape(line_count, width)
    if is_by_column or is_flat:
        return _columns_of_lines(grid, numbers, words)
    return _columns_of_rows(grid, numbers, np.arange(len(words)), words)
