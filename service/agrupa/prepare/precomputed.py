"""Checking distances that the caller computed."""

import math

import numpy as np

from agrupa.errors import TableError
from agrupa.kernels.distances.condensed import condense
from agrupa.kernels.jit import Matrix, Vector
from agrupa.tables.rows import Rows
from agrupa.tables.table import LARGEST_VALUE

# Other tools leave rounding noise in a square matrix, as a share of its largest entry: between the triangles
# that of float64, and on the diagonal its square root, where distances came from squares.
_ROUNDING = 1e-12
_DIAGONAL_ROUNDING = 1e-7


def _refusal(fault: str, row: int | None = None) -> TableError:
    return TableError(f"`distances` {fault}.", code="invalid_distances", option="distances", row=row)


def rows_covered(given: Matrix) -> int:
    """How many rows a square or condensed matrix is for. Raises if it has neither shape."""
    if given.ndim == 2:
        count = len(given)
        if given.shape[1] != count:
            raise _refusal(
                f"must be square, but has {count} rows of {given.shape[1]}. Send a table as `data`"
            )
    else:
        count = (1 + math.isqrt(1 + 8 * len(given))) // 2
        if count * (count - 1) // 2 != len(given):
            raise _refusal(f"has {len(given)} values, but a condensed matrix has n(n − 1)/2: 1, 3, 6, 10, …")
    if count < 2:
        raise _refusal("must cover at least 2 rows")
    return count


def _out_of_range(given: Matrix, rows: Rows) -> TableError:
    place = int(((given >= 0) & (given <= LARGEST_VALUE)).argmin())
    value = "a missing value" if np.isnan(given.flat[place]) else f"{given.flat[place]:g}"
    rule = "each must be finite, not negative, and below 1e100"
    if given.ndim == 1:
        return _refusal(f"has {value} at position {place}; {rule}")
    row, column = divmod(place, len(given))
    return _refusal(f"has {value} in {rows.describe(row)}, column {column}; {rule}", rows.number(row))


def checked_distances(given: Matrix, rows: Rows) -> Vector:
    """A square or condensed matrix, as a condensed one. `rows` names its rows in messages."""
    low = given.min()
    high = given.max()
    slack = _ROUNDING * high if given.ndim == 2 else 0.0
    if not (low >= -slack and high <= LARGEST_VALUE):
        raise _out_of_range(given, rows)
    if given.ndim == 1:
        return np.require(given, requirements=["C", "A", "W"])
    diagonal = np.diagonal(given)
    if diagonal.max() > _DIAGONAL_ROUNDING * high:
        row = int(diagonal.argmax())
        raise _refusal(
            f"must have a zero diagonal, but {rows.describe(row)} has {diagonal[row]:g}. Convert similarities first",
            rows.number(row),
        )
    count = len(given)
    condensed = np.empty(count * (count - 1) // 2)
    if (place := condense(given, slack, condensed)) >= 0:
        row, column = divmod(place, count)
        raise _refusal(
            f"must be symmetric, but {rows.describe(row)}, column {column} is {given[row, column]:g} and "
            f"{rows.describe(column)}, column {row} is {given[column, row]:g}",
            rows.number(row),
        )
    return np.maximum(condensed, 0, out=condensed) if low < 0 else condensed
