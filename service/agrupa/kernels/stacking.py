"""Separate columns into one matrix of rows."""

from collections.abc import Sequence

import numpy as np

from agrupa.kernels.jit import Indices, Matrix, Vector, kernel
from agrupa.kernels.simd import SQUARE_SIDE, peek, transpose
from agrupa.parallel import parallel_map, spans

# Rows filled at a time, so that they stay in cache while each column is written into them.
_BAND_ROWS = 64
# 2 MiB of output for a task. Smaller tasks spread more evenly over threads, but cost more calls.
_TASK_CELLS = 2**18
# Enough rows to repay slicing each column. A power of two would put all slices in the same cache sets.
_WIDENED_ROWS = 1_040


@kernel
def _gather(addresses: Indices, strides: Indices, start: int, stop: int, out: Matrix) -> None:
    """Fill rows `start` to `stop` of `out`, from each column's address and its stride in bytes."""
    width = len(addresses)
    are_contiguous = width >= SQUARE_SIDE
    for stride in strides:
        are_contiguous &= stride == out.itemsize
    for top in range(start, stop, _BAND_ROWS):
        if are_contiguous and top + _BAND_ROWS <= stop:
            for left in range(0, width, SQUARE_SIDE):
                # The last square overlaps the one before.
                column = min(left, width - SQUARE_SIDE)
                for row in range(top, top + _BAND_ROWS, SQUARE_SIDE):
                    transpose(addresses[column:], row * out.itemsize, out, row * width + column, width)
            continue
        for column in range(width):
            for row in range(top, min(top + _BAND_ROWS, stop)):
                out[row, column] = peek(addresses[column] + row * strides[column])


def _widen(columns: Sequence[Vector], out: Matrix) -> None:
    """Fill `out` from columns of any type of float, with no float64 copy of them."""

    def copy(span: tuple[int, int]) -> None:
        some = slice(*span)
        out[some] = np.array([column[some] for column in columns]).T

    parallel_map(copy, spans(len(out), max(_WIDENED_ROWS, _TASK_CELLS // len(columns))), out.size)


def parent_matrix(columns: Sequence[Vector]) -> Matrix | None:
    """The matrix of rows that has just these columns, in order, if they are views of one."""
    owner = columns[0].base if columns else None
    shape = (len(columns[0]), len(columns)) if columns else (0, 0)
    if not isinstance(owner, np.ndarray) or owner.dtype != np.float64 or not owner.flags.carray:
        return None
    if owner.size != shape[0] * shape[1]:
        return None
    matrix = owner.reshape(shape)
    pairs = zip(columns, matrix.T, strict=True)
    return matrix if all(own.__array_interface__ == view.__array_interface__ for own, view in pairs) else None


def stack(columns: Sequence[Vector], count: int, out: Matrix | None = None) -> Matrix:
    """The matrix (count, columns) of these columns, however they are strided. It is `out`, if that is given."""
    # The kernel reads raw memory, so any other length would go unnoticed.
    assert all(column.shape == (count,) for column in columns)
    matrix = np.empty((count, len(columns))) if out is None else out
    if any(column.dtype != np.float64 for column in columns):
        _widen(columns, matrix)
        return matrix
    addresses = np.array([column.__array_interface__["data"][0] for column in columns], np.int64)
    strides = np.array([column.strides[0] for column in columns], np.int64)
    task_rows = max(_BAND_ROWS, _TASK_CELLS // max(len(columns), 1))
    parallel_map(
        lambda span: _gather(addresses, strides, *span, matrix), spans(count, task_rows), matrix.size
    )
    return matrix
