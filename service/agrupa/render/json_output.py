"""JSON responses, straight from NumPy. NaN and infinity become null."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from agrupa.analyses.result import Result

_BLOCK_ENTRIES = 2**17


def _array(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind == "i" and value.ndim == 1:
        return orjson.Fragment(to_json(value.filled(-1)).replace(b"-1", b"null"))
    if isinstance(value, np.ma.MaskedArray):
        return [
            None if gone else row
            for row, gone in zip(value.data, np.ma.getmaskarray(value)[:, 0], strict=True)
        ]
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else np.ascontiguousarray(value)
    raise TypeError(type(value))


def to_json(value: Any) -> bytes:
    return orjson.dumps(value, _array, orjson.OPT_SERIALIZE_NUMPY)


def write_json(result: Result, write: Callable[[Any], object]) -> None:
    head, matrix = to_json(result.fields), result.matrix
    if matrix is None:
        write(head)
        return
    write(head[:-1] + (b',"condensed":[' if matrix.column_ids is None else b',"matrix":['))
    separator = b""
    for block in matrix.blocks(_BLOCK_ENTRIES):
        if len(block):
            write(separator)
            rows = block if matrix.column_ids is None else block.reshape(-1, len(matrix.column_ids))
            write(memoryview(to_json(rows))[1:-1])
            separator = b","
    write(b"]}")
