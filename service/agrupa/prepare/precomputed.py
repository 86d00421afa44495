"""Checking distances that the caller computed."""

import math
from types import SimpleNamespace

import numpy as np

from agrupa.context import hold
from agrupa.errors import TableError
from agrupa.kernels.distances.condensed import condense
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.prepare import costs
from agrupa.tables.rows import Rows
from agrupa.tables.table import LARGEST_VALUE

# Mirrored entries may differ by this share: one unit in the last of six digits, which is what C's %g prints and
# what sums in float32 keep.
_ROUNDING = 1e-5
# A distance of the form 1 − r keeps the rounding of r however small it is: a few units of float32's last place.
_FLOAT32_NOISE = 2**-21
# As shares of a typical distance: the most that passes for such noise, and what float64 leaves in any unit.
_MOST_NOISE = 1e-4
_FLOAT64_NOISE = 1e-12
# About this many rows and columns show what a typical distance is.
_SAMPLED_SIDE = 64


def refusal(fault: str, row: int | None = None) -> TableError:
    """The error for a fault of `distances`."""
    return TableError(f"`distances` {fault}.", code="invalid_distances", option="distances", row=row)


def rows_covered(given: Matrix) -> int:
    """How many rows a square or condensed matrix is for. Raises if it has neither shape."""
    if given.ndim == 2:
        count = len(given)
        if given.shape[1] != count:
            raise refusal(
                f"must be square or a triangle, but has {count} rows of {given.shape[1]}. For names that are "
                "numbers, set `header` or `id_column`. Send a table as `data`"
            )
    else:
        count = (1 + math.isqrt(1 + 8 * len(given))) // 2
        if count * (count - 1) // 2 != len(given):
            raise refusal(f"has {len(given)} values, but a condensed matrix has n(n − 1)/2: 1, 3, 6, 10, …")
    if count < 2:
        raise refusal("must cover at least 2 rows")
    return count


def _typical(square: Matrix) -> float:
    """The lower quartile of the positive entries off the diagonal. Unlike the largest, no far row can move it."""
    step = len(square) // _SAMPLED_SIDE + 1
    sample = square[::step, ::step]
    positive = np.sort(sample[(sample > 0) & ~np.eye(len(sample), dtype=bool)])
    return float(positive[len(positive) // 4]) if len(positive) else 0.0


def _noise(typical: float) -> float:
    """How far rounding may move any entry, even one that should be 0."""
    return min(_FLOAT32_NOISE, _MOST_NOISE * typical) + _FLOAT64_NOISE * typical


def nonzero_diagonal(square: Matrix) -> Indices:
    """The places on the diagonal that hold neither nothing nor 0, but for rounding."""
    typical = _typical(square)
    return np.flatnonzero(np.abs(np.diagonal(square)) > _ROUNDING * typical + _noise(typical))


def _has_nothing_above(square: Matrix) -> bool:
    """Whether every entry above the diagonal is missing or 0. A full matrix shows otherwise in its first row."""
    return not any((np.abs(cells[row + 1 :]) > 0).any() for row, cells in enumerate(square))


def given_half(square: Matrix) -> str | None:
    """`lower` or `upper`, if the other half is empty or all zeros."""
    is_lower = _has_nothing_above(square)
    is_upper = _has_nothing_above(square.T)
    if is_lower and is_upper:
        return "lower" if np.isnan(square[0, -1]) else "upper"
    if is_lower or is_upper:
        return "lower" if is_lower else "upper"
    return None


def completed(square: Matrix, half: str | None) -> Matrix:
    """With the given `half` mirrored, and 0 in the diagonal's gaps."""
    diagonal = np.diagonal(square)
    if half is None and not np.isnan(diagonal).any():
        return square
    hold(costs.copies(1.2, *square.shape))
    if half is None:
        full = square.copy()
    else:
        lower = square if half == "lower" else square.T
        full = np.ascontiguousarray(np.where(np.tri(len(square), dtype=bool), lower, lower.T))
    np.fill_diagonal(full, np.where(np.isnan(diagonal), 0, diagonal))
    return full


def _out_of_range(given: Matrix, rows: Rows, lowest: float = 0, half: str | None = None) -> TableError:
    place = int(((given >= lowest) & (given <= LARGEST_VALUE)).argmin())
    value = "a missing value" if np.isnan(given.flat[place]) else f"{given.flat[place]:g}"
    rule = "each must be finite, not negative, and below 1e100"
    if given.ndim == 1:
        return refusal(f"has {value} at position {place}; {rule}")
    row, column = divmod(place, len(given))
    if half == "lower":
        # The mirror image came first.
        row, column = column, row
    return refusal(f"has {value} in {rows.describe(row)}, column {column}; {rule}", rows.number(row))


def _condensed(given: Matrix, rows: Rows) -> Vector:
    half = given_half(given)
    square = completed(given, half)
    noise = _noise(_typical(square))
    low = square.min()
    if not (low >= -noise and square.max() <= LARGEST_VALUE):
        raise _out_of_range(square, rows, -noise, half)
    if len(places := nonzero_diagonal(square)):
        row = int(places[0])
        raise refusal(
            f"must have a zero diagonal, but {rows.describe(row)} has {square[row, row]:g}. Convert similarities first",
            rows.number(row),
        )
    count = len(square)
    condensed = np.empty(count * (count - 1) // 2)
    if (place := condense(square, _ROUNDING, noise, condensed)) >= 0:
        row, column = divmod(place, count)
        raise refusal(
            f"must be symmetric, but {rows.describe(row)}, column {column} is {square[row, column]:.9g} and "
            f"{rows.describe(column)}, column {row} is {square[column, row]:.9g}",
            rows.number(row),
        )
    return np.maximum(condensed, 0, out=condensed) if low < 0 else condensed


def _for_kernels(condensed: Vector) -> Vector:
    """The same memory, marked as writable. Kernels only read it, but are compiled for no other kind of array."""
    owner = np.require(condensed, requirements=["C", "A"])
    read_only = False
    interface = owner.__array_interface__ | {"data": (owner.ctypes.data, read_only)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def checked_distances(given: Matrix, rows: Rows) -> Vector:
    """A square matrix, which may hold just one triangle, or a condensed one; as a condensed one.

    `rows` names its rows in messages.
    """
    if given.ndim == 2:
        return _condensed(given, rows)
    # As unsigned bits, positive floats keep their order and all else is above them: one pass serves, bar −0.
    is_plain = given.view(np.uint64).max() <= np.float64(LARGEST_VALUE).view(np.uint64)
    if not is_plain and not (given.min() >= 0 and given.max() <= LARGEST_VALUE):
        raise _out_of_range(given, rows)
    return _for_kernels(given)
