"""Kernels that find a JSON value's end, and that read a regular list's numbers with no Python object.

Every byte is read through `byte_at`. A step that does not find what it expects returns `_LOST`, an offset past
any text's end, so every later step fails too.
"""

import numpy as np

from agrupa.kernels.decimals import byte_at, read_decimal
from agrupa.kernels.jit import ByteBuffer, Bytes, IndexMatrix, Indices, Matrix, inline, kernel
from agrupa.tables.raw import EXACT_INTEGERS

OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
_QUOTE, _BACKSLASH, _COMMA, _COLON, _POINT = b'"\\,:.'
_WHITE_SPACE = tuple(b" \t\n\r")
_NULL = tuple(b"null")
_NAN = tuple(b"NaN")
_IS_QUOTE_OR_BRACKET = np.isin(np.arange(256), list(b'"[]{}'))
_LOST = 2**60


@inline
def _after_space(text: Bytes, at: int) -> int:
    while byte_at(text, at, len(text)) in _WHITE_SPACE:
        at += 1
    return at


@inline
def _after_mark(text: Bytes, at: int, mark: int) -> int:
    """Past a punctuation mark and the white space around it."""
    if byte_at(text, at, len(text)) != mark:
        at = _after_space(text, at)
    return _after_space(text, at + 1) if byte_at(text, at, len(text)) == mark else _LOST


@inline
def _after_word(text: Bytes, at: int, word: Bytes | tuple[int, ...]) -> int:
    for letter in word:
        if byte_at(text, at, len(text)) != letter:
            return _LOST
        at += 1
    return at


@inline
def _after_string(text: Bytes, at: int) -> int:
    at += 1
    while at < len(text) and byte_at(text, at, len(text)) != _QUOTE:
        at += 2 if byte_at(text, at, len(text)) == _BACKSLASH else 1
    return at + 1


@kernel
def measure(text: Bytes, at: int) -> tuple[int, int, int]:
    """Where the value at `at` stops, its items (1 if it has none), and its depth. It is not validated."""
    items = 1
    depth = 0
    deepest = 0
    while at < len(text):
        byte = byte_at(text, at, len(text))
        if depth == 0 and byte in (_COMMA, CLOSE_LIST, CLOSE_OBJECT):
            break
        at = _after_string(text, at) if byte == _QUOTE else at + 1
        depth += (byte in (OPEN_LIST, OPEN_OBJECT)) - (byte in (CLOSE_LIST, CLOSE_OBJECT))
        deepest = max(deepest, depth)
        commas = int(byte == _COMMA)
        while depth and at < len(text) and not _IS_QUOTE_OR_BRACKET[byte_at(text, at, len(text))]:
            commas += byte_at(text, at, len(text)) == _COMMA
            at += 1
        items += commas if depth == 1 else 0
    return min(at, len(text)), items, deepest


@inline
def _read_cell(text: Bytes, at: int, length: int, numbers: Matrix, row: int, place: int) -> int:
    """Past a number or gap if `length` is 0, or else past a list of that many numbers."""
    start = at
    for entry in range(max(length, 1)):
        if length:
            at = _after_mark(text, at, _COMMA if entry else OPEN_LIST)
        value, at = read_decimal(text, at, len(text), _POINT)
        numbers[row, place + entry] = value
        # A large integer may be an id, whose digits a float would lose.
        if not abs(value) < EXACT_INTEGERS:
            return _LOST if length else min(_after_word(text, start, _NULL), _after_word(text, start, _NAN))
    return _after_mark(text, at, CLOSE_LIST) if length else at


@kernel
def scan(
    text: Bytes,
    opening: int,
    lengths: Indices,
    keys: IndexMatrix,
    numbers: Matrix,
    is_other: ByteBuffer,
    others: ByteBuffer,
) -> int:
    """Read a list of rows, whose `opening` is a bracket, a brace or, for single cells, 0.

    Column j holds numbers, or lists of `lengths[j]` numbers, which fill `numbers` side by side. Any other cell
    is flagged in `is_other` (rows × columns, flat) and copied to `others` after a comma. `keys` (columns, 2) is
    room for the first record's keys, which all must repeat. Returns the bytes copied, or -1 for an irregular
    list. The caller's parser must validate the first row and the other cells; all else is validated here.
    """
    at = 0
    copied = 0
    for row in range(len(numbers)):
        at = _after_mark(text, at, _COMMA if row else OPEN_LIST)
        place = 0
        for column, length in enumerate(lengths):
            if opening:
                at = _after_mark(text, at, _COMMA if column else opening)
            if opening == OPEN_OBJECT:
                if row == 0:
                    keys[column, 0] = at
                    keys[column, 1] = _after_string(text, at)
                at = _after_word(text, at, text[keys[column, 0] : keys[column, 1]])
                at = _after_mark(text, at, _COLON)
            stop = _read_cell(text, at, length, numbers, row, place)
            if stop == _LOST:
                stop = measure(text, at)[0]
                if stop <= at:
                    return -1
                # The mark before each cell is not copied, so `others` need be no longer than the text.
                others[copied] = _COMMA
                for offset in range(stop - at):
                    others[np.uint64(copied + 1 + offset)] = byte_at(text, at + offset, stop)
                copied += 1 + stop - at
                is_other[row * len(lengths) + column] = True
            at = stop
            place += max(length, 1)
        if opening:
            at = _after_mark(text, at, CLOSE_LIST if opening == OPEN_LIST else CLOSE_OBJECT)
    return copied if _after_mark(text, at, CLOSE_LIST) == len(text) else -1
