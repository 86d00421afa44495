"""A fast reader for plain CSV files, which writes their numbers straight into one matrix.

It takes only what Arrow's reader would read alike: rows of one length, no blank line, numbers in JSON's grammar,
and quotes only around a whole cell of text that holds no quote or line break. Anything else makes it give up.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa.kernels.decimals import byte_at, read_decimal, read_whole_number
from agrupa.kernels.jit import Bytes, Indices, Matrix, inline, kernel
from agrupa.parallel import parallel_map
from agrupa.tables.raw import Cells

# What a column is read as.
TEXT, DECIMAL, WHOLE = range(3)
# Any other delimiter might be part of a number.
_DELIMITERS = ",;|\t "
_QUOTE, _LF, _CR = b'"\n\r'
# A block of lines stays in cache, and takes about a millisecond.
_BLOCK_CHARACTERS = 2**20


class _Block(NamedTuple):
    """Whole lines, the last of which has its line break too."""

    data: Bytes
    rows: int


class _IrregularError(Exception):
    """Stops the other blocks, once one is not plain."""


@inline
def _end_of_text(data: Bytes, at: int, closing: int) -> int:
    while at < len(data) and byte_at(data, at, len(data)) not in (closing, _QUOTE, _LF, _CR):
        at += 1
    return at


@kernel
def _scan(data: Bytes, delimiter: int, point: int, kinds: Indices, numbers: Matrix, bounds: Indices) -> bool:
    """Fill `numbers` (rows, numeric columns), and `bounds` with each text cell's start and stop, row by row.

    Returns whether the lines are plain. Every byte is read through `byte_at`.
    """
    end = len(data)
    at = 0
    bound = 0
    for row in range(len(numbers)):
        place = 0
        for column, kind in enumerate(kinds):
            start = at
            if kind == TEXT:
                is_quoted = byte_at(data, at, end) == _QUOTE
                at = _end_of_text(data, start + is_quoted, _QUOTE if is_quoted else delimiter)
                if is_quoted and byte_at(data, at, end) != _QUOTE:
                    return False
                bounds[bound] = start + is_quoted
                bounds[bound + 1] = at
                bound += 2
                at += is_quoted
            else:
                if kind == WHOLE:
                    value, at = read_whole_number(data, start, end)
                else:
                    value, at = read_decimal(data, start, end, point)
                # An empty cell is a missing one.
                if np.isnan(value) and at > start:
                    return False
                numbers[row, place] = value
                place += 1
            is_last = column == len(kinds) - 1
            if is_last and byte_at(data, at, end) == _CR:
                at += 1
            if byte_at(data, at, end) != (_LF if is_last else delimiter):
                return False
            at += 1
    return at == end


def _cuts(text: str, start: int) -> list[slice]:
    """Where the blocks are."""
    cuts = []
    while start < len(text):
        stop = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        cuts.append(slice(start, stop))
        start = stop
    return cuts


def _block(text: str, cut: slice) -> _Block:
    lines = text[cut] if cut.stop < len(text) else text[cut].rstrip("\r\n") + "\n"
    data = np.frombuffer(lines.encode(), np.uint8)
    return _Block(data, int(np.count_nonzero(data == _LF)))


def _text_columns(block: _Block, bounds: Indices) -> list[Any]:
    """Copies of the block's text cells, by column, with null for an empty one."""
    if not len(bounds):
        return []
    # Every other piece lies between two cells.
    pieces = pa.LargeStringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(block.data))
    places = np.arange(0, len(bounds), 2).reshape(block.rows, -1).T.ravel()
    cells = pieces.take(pa.array(places, mask=bounds[places] == bounds[places + 1])).cast(pa.string())
    return [cells[top : top + block.rows] for top in range(0, len(cells), block.rows)]


def read_plain(text: str, start: int, delimiter: str, mark: str, kinds: list[int]) -> list[Cells] | None:
    """The columns of the rows from `start` on, or None if they are not plain. `mark` is the decimal mark."""
    text_count = kinds.count(TEXT)
    # With one column, a blank line would pass for a row. With mostly text, Arrow's reader is faster.
    if len(kinds) == 1 or 2 * text_count > len(kinds):
        return None
    if delimiter == mark or delimiter not in _DELIMITERS or text.startswith("\N{BOM}", start):
        return None
    cuts = _cuts(text, start)
    # Each block is encoded twice, in cache, which is quicker than keeping a copy of the file in fresh memory.
    counts = parallel_map(lambda cut: _block(text, cut).rows, cuts, len(text))
    # Short lines must not make the matrix larger than the file's cells.
    if sum(counts) * len(kinds) > len(text) - start + 1:
        return None
    tops = np.cumsum([0, *counts])
    numbers = np.empty((tops[-1], len(kinds) - text_count))
    kind_array = np.array(kinds, np.int64)

    def read(index: int) -> list[Any]:
        block = _block(text, cuts[index])
        bounds = np.empty(2 * block.rows * text_count, np.int64)
        own = numbers[tops[index] : tops[index + 1]]
        if not _scan(block.data, ord(delimiter), ord(mark), kind_array, own, bounds):
            raise _IrregularError
        return _text_columns(block, bounds)

    try:
        texts = map(pa.chunked_array, zip(*parallel_map(read, range(len(cuts)), len(text)), strict=True))
    except _IrregularError:
        return None
    numeric = iter(numbers.T)
    return [next(texts) if kind == TEXT else next(numeric) for kind in kinds]
