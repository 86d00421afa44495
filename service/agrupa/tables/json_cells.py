"""Large JSON tables that hold more than numbers, read with no Python object for any number.

simdjson hands over only arrays of pure numbers in bulk. So the text, which it has already found valid, is
sorted into two flat arrays, one of the numbers and one of the strings, and it parses those.
"""

import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import simdjson

from agrupa.kernels.jit import ByteBuffer, Bytes, inline, kernel
from agrupa.tables.raw import Cells

_NUMBER, _TEXT, _NULL, _TRUE, _FALSE = range(5)
_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE = b'"\\,: '
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_N, _T, _F, _NINE = b"ntf9"
_STRING = re.compile(rb'("(?:[^"\\]|\\.)*")(\s*:)?')


@inline
def _end_of_string(text: Bytes, at: int) -> int:
    at += 1
    while text[np.uint64(at)] != _QUOTE:
        at += 2 if text[np.uint64(at)] == _BACKSLASH else 1
    return at + 1


@kernel
def _start_of_member(text: Bytes, member: int) -> int:
    """Where the value of the document's n-th member begins."""
    at = depth = 0
    while True:
        byte = text[at]
        at = _end_of_string(text, at) if byte == _QUOTE else at + 1
        depth += int(byte in (_OPEN_LIST, _OPEN_OBJECT)) - int(byte in (_CLOSE_LIST, _CLOSE_OBJECT))
        if byte == _COLON and depth == 1:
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
    """Returns the ends of `numbers` and `texts`; or 0, 0 unless every line has `width` cells under `keys`."""
    depth = cells = line = key_at = 0
    numbers_end = texts_end = 1
    expects_key = False
    while True:
        byte = text[np.uint64(at)]
        if byte <= _SPACE or byte == _COLON:
            at += 1
        elif byte == _COMMA:
            at, expects_key = at + 1, len(keys) > 0 and depth == cell_depth
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            at, depth, line, key_at = at + 1, depth + 1, cells, 0
            expects_key = byte == _OPEN_OBJECT and depth == cell_depth
            if depth > cell_depth or (depth == cell_depth and expects_key != (len(keys) > 0)):
                return 0, 0
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            if depth == cell_depth and cells - line != width:
                return 0, 0
            at, depth = at + 1, depth - 1
            if depth == 0:
                return (numbers_end, texts_end) if cells == len(kinds) else (0, 0)
        elif byte == _QUOTE and depth < cell_depth:
            at = _end_of_string(text, at)
        elif depth < cell_depth or cells == len(kinds):
            return 0, 0
        elif expects_key:
            expects_key, start, at = False, at, _end_of_string(text, at)
            key_at += at - start
            if key_at > len(keys):
                return 0, 0
            for place in range(start, at):
                if text[np.uint64(place)] != keys[np.uint64(key_at + place - at)]:
                    return 0, 0
        elif byte == _QUOTE:
            start, at = at, _end_of_string(text, at)
            for place in range(start, at):
                texts[np.uint64(texts_end + place - start)] = text[np.uint64(place)]
            texts_end += at - start + 1
            texts[texts_end - 1], kinds[cells] = _COMMA, _TEXT
            cells += 1
        elif byte > _NINE:
            kinds[cells] = _NULL if byte == _N else _TRUE if byte == _T else _FALSE
            at, cells = at + 4 + (byte == _F), cells + 1
        else:
            while byte > _SPACE and byte != _COMMA and byte | _SPACE != _CLOSE_OBJECT:
                numbers[np.uint64(numbers_end)] = byte
                at, numbers_end = at + 1, numbers_end + 1
                byte = text[np.uint64(at)]
            numbers[np.uint64(numbers_end)], kinds[cells] = _COMMA, _NUMBER
            numbers_end, cells = numbers_end + 1, cells + 1


def _first_keys(text: Bytes, at: int, width: int) -> bytes:
    """The first record's keys, as they are written."""
    pieces = _STRING.finditer(text.data, at)
    return b"".join(islice((piece[1] for piece in pieces if piece[2]), width))


def keep_their_digits(numbers: Any) -> bool:
    """Beyond this, a 64-bit integer, which may be an id, is rounded as a float."""
    return bool(max(numbers.max(initial=0), -numbers.min(initial=0)) < 2**53)


def _parsed(buffer: ByteBuffer, end: int) -> Any:
    buffer[0], buffer[max(end - 1, 1)] = _OPEN_LIST, _CLOSE_LIST
    return simdjson.Parser().parse(buffer[: max(end, 2)].data)


def _spread(kinds: ByteBuffer, kind: int, values: Any, empty: Any) -> Any:
    """The values of one kind, laid out over the columns that have any. Returns them by column number."""
    has_kind = kinds == kind
    used = np.flatnonzero(has_kind.any(axis=0))
    if len(values) == len(kinds) * len(used):
        out = values.reshape(len(kinds), len(used))
    else:
        out = np.full((len(kinds), len(used)), empty)
        out[has_kind[:, used]] = values
    return dict(zip(used.tolist(), out.T, strict=True))


def sorted_columns(data: Any, member: int, value: Any) -> list[Cells] | None:
    """The columns of a table in any shape. None if it is irregular, or if a column mixes kinds of cell."""
    text, by_column = np.frombuffer(data, np.uint8), isinstance(value, simdjson.Object)
    first = value[next(iter(value))] if by_column else value[0]
    is_flat = not isinstance(first, simdjson.Array | simdjson.Object)
    if (by_column and not isinstance(first, simdjson.Array)) or (
        not is_flat and len(value) * len(first) > len(text)
    ):
        return None
    lines, width = (1, len(value)) if is_flat else (len(value), len(first))
    at = _start_of_member(text, member)
    keys = _first_keys(text, at, width) if isinstance(first, simdjson.Object) else b""
    kinds, (numbers, texts) = np.empty(lines * width, np.uint8), np.empty((2, len(text)), np.uint8)
    ends = _sort_cells(
        text, at, 1 if is_flat else 2, np.frombuffer(keys, np.uint8), width, kinds, numbers, texts
    )
    if not ends[0] or not width:
        return None
    values = np.frombuffer(_parsed(numbers, ends[0]).as_buffer(of_type="d")) if ends[0] > 1 else np.zeros(0)
    words = pa.array(_parsed(texts, ends[1]).as_list(), pa.string())
    if not keep_their_digits(values):
        return None
    grid = kinds.reshape(lines, width)
    if by_column or is_flat:
        parts = zip(
            grid,
            *(
                np.split(v, np.cumsum((grid == kind).sum(axis=1)))
                for kind, v in ((_NUMBER, values), (_TEXT, np.arange(len(words))))
            ),
            strict=False,
        )
        columns = [_columns(line[:, None], own, places, words) for line, own, places in parts]
        return (
            None
            if any(part is None for part in columns)
            else [cells for part in columns for cells in part or ()]
        )
    return _columns(grid, values, np.arange(len(words)), words)


def _columns(kinds: ByteBuffer, values: Any, places: Any, words: Any) -> list[Cells] | None:
    is_flag = kinds >= _TRUE
    numbers, texts = _spread(kinds, _NUMBER, values, np.nan), _spread(kinds, _TEXT, places, -1)
    flags = {
        int(i): pa.array(kinds[:, i] == _TRUE, mask=~is_flag[:, i])
        for i in np.flatnonzero(is_flag.any(axis=0))
    }
    found = numbers | flags | {i: words.take(pa.array(at, mask=at < 0)) for i, at in texts.items()}
    if len(found) < len(numbers) + len(flags) + len(texts):
        return None
    return [found[i] if i in found else np.full(len(kinds), np.nan) for i in range(kinds.shape[1])]
