"""Separate columns into one matrix of rows."""

from collections.abc import Sequence

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import peek
from agrupa.parallel import parallel_map, spans


@kernel
def _gather(addresses: Indices, strides: Indices, start: int, stop: int, out: Matrix) -> None:
    for top in range(start, stop, 64):
        for column in range(len(addresses)):
            for row in range(top, min(top + 64, stop)):
                out[row, column] = peek(addresses[column] + row * strides[column])


def stack(columns: Sequence[Vector], count: int, out: Matrix | None = None) -> Matrix:
    """Columns of `count` values, however they are strided, as one matrix of rows."""
    assert all(column.dtype == np.float64 and column.shape == (count,) for column in columns)
    out = np.empty((count, len(columns))) if out is None else out
    addresses = np.array([column.__array_interface__["data"][0] for column in columns], np.int64)
    strides = np.array([column.strides[0] for column in columns], np.int64)
    size = max(64, 2**18 // max(len(columns), 1))
    parallel_map(lambda span: _gather(addresses, strides, *span, out), spans(count, size), out.size)
    return out
