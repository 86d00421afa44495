"""Checking distances that the caller computed."""

import math

import numpy as np

from agrupa.errors import TableError
from agrupa.kernels.distances.condensed import condense
from agrupa.kernels.jit import Matrix, Vector
from agrupa.tables.table import LARGEST_VALUE


def _refusal(fault: str, row: int | None = None) -> TableError:
    return TableError(f"`distances` {fault}.", code="invalid_distances", option="distances", row=row)


def checked_distances(given: Matrix) -> Vector:
    """A square or condensed matrix, as a condensed one."""
    count = len(given) if given.ndim == 2 else (1 + math.isqrt(1 + 8 * len(given))) // 2
    if given.ndim == 2 and given.shape[1] != count:
        raise _refusal(f"must be square, but has {count} rows of {given.shape[1]}. Send a table as `data`")
    if given.ndim == 1 and count * (count - 1) // 2 != len(given):
        raise _refusal(f"has {len(given)} values, but a condensed matrix has n(n − 1)/2: 1, 3, 6, 10, …")
    if count < 2:
        raise _refusal("must cover at least 2 rows")
    low, high = given.min(), given.max()
    # Other tools leave rounding noise on the diagonal and between the triangles.
    slack = 1e-12 * high if given.ndim == 2 else 0.0
    if not (low >= -slack and high <= LARGEST_VALUE):
        place = int(((given >= 0) & (given <= LARGEST_VALUE)).argmin())
        value = "a missing value" if np.isnan(given.flat[place]) else f"{given.flat[place]:g}"
        row = place // count if given.ndim == 2 else None
        where = f"at position {place}" if row is None else f"in row {row}, column {place % count}"
        raise _refusal(f"has {value} {where}; each must be finite, not negative, and below 1e100", row)
    if given.ndim == 1:
        return np.require(given, requirements=["C", "A", "W"])
    if (diagonal := np.diagonal(given)).max() > 1e-7 * high:
        row = int(diagonal.argmax())
        raise _refusal(
            f"must have a zero diagonal, but row {row} has {diagonal[row]:g}. Convert similarities first", row
        )
    condensed = np.empty(count * (count - 1) // 2)
    if (place := condense(given, slack, condensed)) >= 0:
        row, column = divmod(place, count)
        raise _refusal(
            f"must be symmetric, but row {row}, column {column} is {given[row, column]:g} and row {column}, "
            f"column {row} is {given[column, row]:g}",
            row,
        )
    return np.maximum(condensed, 0, out=condensed) if low < 0 else condensed
