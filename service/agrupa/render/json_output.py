"""JSON responses, straight from NumPy. NaN and infinity become null."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from agrupa.analyses.result import LazyMatrix, Result
from agrupa.methods.hierarchical import Step
from agrupa.parallel import spans
from agrupa.schemas.anova import Categorical, Comparison, Variable
from agrupa.schemas.base import Answer
from agrupa.schemas.clustering import Profile
from agrupa.tables.text_sizes import RUN_BYTES

# A block of a matrix, and its text, stay in the second-level cache.
BLOCK_ENTRIES = 2**17
# Stands for a masked entry until the text is made. No label or row number is this.
_MASKED = np.iinfo(np.int64).min
# In a list of these, each repeats the caller's names, levels or ids.
_REPEATING = (Profile, Categorical, Comparison, Step)


def _writable(value: Any) -> Any:
    """What orjson can write in place of a value that it cannot."""
    if isinstance(value, Answer):
        return vars(value)
    if isinstance(value, np.ma.MaskedArray) and value.dtype == bool:
        return value.tolist()
    if isinstance(value, np.ma.MaskedArray) and value.ndim == 1:
        return orjson.Fragment(to_json(value.filled(_MASKED)).replace(b"%d" % _MASKED, b"null"))
    if isinstance(value, np.ma.MaskedArray):
        is_masked = np.ma.getmaskarray(value)[:, 0]
        return [None if masked else row for row, masked in zip(value.data, is_masked, strict=True)]
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else np.ascontiguousarray(value)
    raise TypeError(type(value))


def to_json(value: Any) -> bytes:
    """An answer, or any part of one."""
    return orjson.dumps(value, _writable, orjson.OPT_SERIALIZE_NUMPY)


def _is_bulky(value: Any) -> bool:
    """Whether a value's JSON may be far larger than the value: many numbers, or names and levels that repeat."""
    if isinstance(value, np.ndarray):
        return value.size > BLOCK_ENTRIES or value.dtype == object
    if isinstance(value, Answer):
        return any(map(_is_bulky, vars(value).values()))
    if type(value) is not list or not value:
        return False
    if type(value[0]) is Variable:
        return any(vars(variable).get("pairwise") for variable in value)
    return type(value[0]) in _REPEATING


def _array_pieces(array: Any) -> Iterator[Any]:
    rows = BLOCK_ENTRIES * len(array) // max(array.size, 1)
    if array.dtype == object:
        longest = max((len(cell) for cell in set(array.flat) if isinstance(cell, str)), default=0)
        rows = min(rows, RUN_BYTES // (longest + 1))
    yield from _block_pieces(array[start:stop] for start, stop in spans(len(array), max(rows, 1)))


def _block_pieces(blocks: Iterable[Any]) -> Iterator[Any]:
    """One list, from arrays that each hold a run of its items."""
    yield b"["
    for place, block in enumerate(filter(len, blocks)):
        if place:
            yield b","
        yield memoryview(to_json(block))[1:-1]
    yield b"]"


def _member_pieces(answer: Answer) -> Iterator[Any]:
    """An object's text, without its braces."""
    for place, (name, value) in enumerate(vars(answer).items()):
        yield b'%s"%s":' % (b"," if place else b"", name.encode())
        yield from json_pieces(value)


def json_pieces(value: Any) -> Iterator[Any]:
    """What `to_json` gives, in pieces that are small beside the value itself."""
    if not _is_bulky(value):
        yield to_json(value)
    elif isinstance(value, np.ndarray):
        yield from _array_pieces(value)
    elif isinstance(value, Answer):
        yield b"{"
        yield from _member_pieces(value)
        yield b"}"
    else:
        for place, item in enumerate(value):
            yield b"," if place else b"["
            yield from json_pieces(item)
        yield b"]"


def _matrix_pieces(answer: Answer, matrix: LazyMatrix) -> Iterator[Any]:
    blocks: Iterable[Any] = matrix.blocks(BLOCK_ENTRIES)
    yield b"{"
    yield from _member_pieces(answer)
    if matrix.column_ids is None:
        yield b',"condensed":'
    else:
        yield b',"matrix":'
        blocks = (block.reshape(-1, len(matrix.column_ids)) for block in blocks)
    yield from _block_pieces(blocks)
    yield b"}"


def write_json(result: Result, write: Callable[[Any], object]) -> None:
    """The answer, with any matrix as its last field, piece by piece."""
    matrix = result.table
    answer = result.answer
    pieces = _matrix_pieces(answer, matrix) if isinstance(matrix, LazyMatrix) else json_pieces(answer)
    for piece in pieces:
        write(piece)
