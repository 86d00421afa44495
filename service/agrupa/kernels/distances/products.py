"""Distances between wide rows as ‖x‖² + ‖y‖² − 2x·y, which takes half the arithmetic of differences.

The form cancels where rows are close for their length. So each pair's error bound is checked, and a pair that
fails is worked out from differences. A pair's value depends neither on its place nor on which is the row.
"""

from collections.abc import Callable

import numpy as np

from agrupa.kernels.distances import formulas
from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.pair import squared_distance
from agrupa.kernels.distances.space import Space
from agrupa.kernels.distances.tiles import fill
from agrupa.kernels.jit import Indices, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    Lanes,
    first_lane,
    lanes_at_most,
    load,
    multiply_add,
    padded,
    scratch,
    scratch_indices,
    splat,
    store,
)

# In place of the squared norms, where distances come from differences.
NO_NORMS = np.zeros(0)

# The most that a square may be off by, as a share of itself. Rounding errors mostly offset each other, so the
# usual error is hundreds of times smaller.
_TOLERANCE = 1e-11
# With p terms, the form is off by at most p ε (‖x‖² + ‖y‖²) (Higham, 2002, section 3.1). So a square may miss the
# tolerance if it is under this share of ‖x‖² + ‖y‖² for each of its terms: the columns, and the two norms.
_CANCELLING_SHARE = float(np.finfo(np.float64).eps) / _TOLERANCE
# Up to this squared norm, products of whole numbers are exact, so that their ties hold.
_LARGEST_NORM = 2.0**51
# On narrower rows the check takes what the products save, and on fewer rows the probe does.
_FEWEST_COLUMNS = 32
_FEWEST_ROWS = 512
# Their sums fill half of the CPU's vector registers.
_ROWS_AT_ONCE = LANES // 2
# The probe takes this many rows against as many targets, which are whole panels.
_PROBES = 48
# A pair that cancels costs about as much as ten that do not.
_MOST_CANCELLING = 0.03
# Ties matter among near rows, which merge first. These are the nearest tenth of the pairs.
_NEAR_SHARE = 0.1


def _multiplier(height: int) -> Callable[[Space, Indices, int, Vector, int, int], None]:
    """A function that writes x·y for up to `height` rows against one panel, from `out[at]` on.

    Loops of a constant length are unrolled, which lets the compiler keep all the sums in registers.
    """
    size = height * LANES

    @inline
    def multiply(space: Space, chosen: Indices, panel: int, out: Vector, at: int, stride: int) -> None:
        sums = scratch(size)
        rows = scratch_indices(height)
        for i in range(height):
            # The last row stands in for any that are lacking.
            rows[i] = chosen[min(i, len(chosen) - 1)]
            store(sums, i * LANES, splat(0.0))
        # The `max` changes no value, but tells the compiler that the width is not negative.
        width = max(space.rows.shape[1], 0)
        for column in range(width):
            y = load(space.panels, (panel * width + column) * LANES)
            for i in range(height):
                x = splat(space.rows[np.uint64(rows[i]), column])
                store(sums, i * LANES, multiply_add(x, y, load(sums, i * LANES)))
        for i in range(height):
            store(out, at + min(i, len(chosen) - 1) * stride, load(sums, i * LANES))

    return multiply


_multiply_one = _multiplier(1)
_multiply_several = _multiplier(_ROWS_AT_ONCE)


@inline
def _checked_squares(space: Space, norms: Vector, row: int, first: int, out: Vector, at: int) -> Lanes:
    """The squared distances from `row` to the targets from `first` on, whose products are at `out[at]`."""
    both = splat(norms[row]) + load(norms, first)
    squares = multiply_add(splat(-2.0), load(out, at), both)
    cancelled = lanes_at_most(squares, both * splat(_CANCELLING_SHARE * (space.rows.shape[1] + 2)))
    if not cancelled:
        return squares
    store(out, at, squares)
    while cancelled:
        lane = first_lane(cancelled)
        cancelled &= cancelled - 1  # Clears the lowest bit.
        target = min(first + lane, space.targets - 1)
        out[at + lane] = squared_distance(space.rows[row], space.rows[target])
    return load(out, at)


@kernel
def fill_pairs(
    space: Space, norms: Vector, chosen: Indices, start: int, stop: int, out: Vector, stride: int
) -> None:
    """`fill`, by products if `product_norms` gave any `norms` for this very space."""
    if len(norms) == 0:
        fill(space, chosen, start, stop, out, stride)
        return
    for first in range(start, stop, LANES):
        for i in range(0, len(chosen), _ROWS_AT_ONCE):
            at = i * stride + first - start
            if i == len(chosen) - 1:
                _multiply_one(space, chosen[i:], first // LANES, out, at, stride)
            else:
                _multiply_several(space, chosen[i:], first // LANES, out, at, stride)
        for i in range(len(chosen)):
            at = i * stride + first - start
            distances = _checked_squares(space, norms, chosen[i], first, out, at)
            if space.kind == formulas.EUCLIDEAN:
                distances = formulas.rooted(distances, distances)
            elif space.kind == formulas.HALF_SQUARES:
                distances = formulas.halved(distances, distances)
            store(out, at, distances)


def _products_suit(space: Space, norms: Vector) -> bool:
    """Whether few of a sample of pairs cancel, and products keep the ties that differences give the near ones."""
    rows = evenly_spaced(space.targets, _PROBES)
    starts = LANES * evenly_spaced(space.targets // LANES, _PROBES // LANES)
    targets = (starts[:, None] + np.arange(LANES)).reshape(-1)
    is_pair = rows[:, None] != targets
    squared = space._replace(kind=formulas.SQUARES)

    def squares_with(given: Vector) -> Vector:
        out = np.empty(is_pair.shape)
        for i, start in enumerate(starts):
            fill_pairs(squared, given, rows, start, start + LANES, out.reshape(-1)[i * LANES :], len(targets))
        return np.extract(is_pair, out)

    squares = squares_with(NO_NORMS)
    both = (norms[rows, None] + norms[targets])[is_pair]
    if np.mean(squares <= both * _CANCELLING_SHARE * (space.rows.shape[1] + 2)) > _MOST_CANCELLING:
        return False
    is_near = squares <= np.sort(squares)[int(_NEAR_SHARE * len(squares))]
    return len(np.unique(squares_with(norms)[is_near])) <= len(np.unique(squares[is_near]))


def product_norms(space: Space) -> Vector:
    """The `norms` for `fill_pairs` on a space of rows among themselves: each ‖x‖², or none unless products pay."""
    count, width = space.rows.shape
    is_squares = space.kind in (formulas.SQUARES, formulas.EUCLIDEAN, formulas.HALF_SQUARES)
    if not is_squares or width < _FEWEST_COLUMNS or count < _FEWEST_ROWS:
        return NO_NORMS
    # Spare lanes repeat the last row, as in the panels.
    norms = np.pad(np.einsum("ij,ij->i", space.rows, space.rows), (0, padded(count) - count), "edge")
    if norms.max() <= _LARGEST_NORM and _products_suit(space, norms):
        return norms
    return NO_NORMS
