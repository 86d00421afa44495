"""JSON responses, straight from NumPy. NaN and infinity become null."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from agrupa.analyses.result import LazyMatrix, Result
from agrupa.schemas.base import Answer

# A block of a matrix, and its text, stay in the second-level cache.
BLOCK_ENTRIES = 2**17
# Stands for a masked entry until the text is made. No label or row number is this.
_MASKED = np.iinfo(np.int64).min


def _writable(value: Any) -> Any:
    """What orjson can write in place of a value that it cannot."""
    if isinstance(value, Answer):
        return vars(value)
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


def write_json(result: Result, write: Callable[[Any], object]) -> None:
    """The answer, with any matrix as its last field, block by block."""
    head = to_json(result.answer)
    matrix = result.table
    if not isinstance(matrix, LazyMatrix):
        write(head)
        return
    write(head[:-1] + (b',"condensed":[' if matrix.column_ids is None else b',"matrix":['))
    separator = b""
    for block in matrix.blocks(BLOCK_ENTRIES):
        if len(block):
            write(separator)
            rows = block if matrix.column_ids is None else block.reshape(-1, len(matrix.column_ids))
            write(memoryview(to_json(rows))[1:-1])
            separator = b","
    write(b"]}")
