"""The one place where distances are computed: a few rows against a run of panels."""

from collections.abc import Callable

import numpy as np

from agrupa.kernels.distances import formulas, sphere
from agrupa.kernels.distances.powers import NEGLIGIBLE, power
from agrupa.kernels.distances.space import Space, condensed_side
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import LANES, Lanes, counting, larger, load, scratch_indices, splat, store, total

# A tile of this shape takes 32 KiB, and stays in the first-level cache while it is consumed.
TILE_ROWS = 16
TILE_WIDTH = 256
TILE_SIZE = TILE_ROWS * TILE_WIDTH

# A step and a finish are the two parts of a measure in `formulas`. A filler has the arguments of `fill`.
Step = Callable[[Lanes, Lanes, Lanes, Vector, int], Lanes]
Finish = Callable[[Lanes, Lanes], Lanes]
Four = tuple[Lanes, Lanes, Lanes, Lanes]
Fold = Callable[[Matrix, tuple[int, int, int, int], Cube, int, Vector], Four]
Filler = Callable[[Space, Indices, int, int, Vector, int], None]


def _four_rows(step: Step) -> Fold:
    """A function that folds `step` over the columns, for four rows against one panel.

    The four share each load of the panel, and their sums do not wait for each other.
    """

    @inline
    def fold(
        rows: Matrix, four: tuple[int, int, int, int], panels: Cube, panel: int, constants: Vector
    ) -> Four:
        row_a = rows[four[0]]
        row_b = rows[four[1]]
        row_c = rows[four[2]]
        row_d = rows[four[3]]
        a = splat(0.0)
        b = splat(0.0)
        c = splat(0.0)
        d = splat(0.0)
        # The `max` changes no value, but tells the compiler that the width is not negative.
        width = max(rows.shape[1], 0)
        for column in range(width):
            y = load(panels, (panel * width + column) * LANES)
            a = step(a, splat(row_a[column]), y, constants, column)
            b = step(b, splat(row_b[column]), y, constants, column)
            c = step(c, splat(row_c[column]), y, constants, column)
            d = step(d, splat(row_d[column]), y, constants, column)
        return a, b, c, d

    return fold


# The squared distances from four rows to one panel, for kernels that consume them without a tile.
four_squares = _four_rows(formulas.add_square)


def _filler(step: Step, finish: Finish = formulas.as_is) -> Filler:
    """A function that makes one pass over a tile, with `step` and `finish` compiled into its loops."""
    fold = four_squares if step is formulas.add_square else _four_rows(step)

    @inline
    def fill_with(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
        rows = space.rows
        panels = space.panels
        width = rows.shape[1]
        in_fours = len(chosen) // 4 * 4
        for panel in range(start // LANES, (stop + LANES - 1) // LANES):
            for i in range(0, in_fours, 4):
                four = (chosen[i], chosen[i + 1], chosen[i + 2], chosen[i + 3])
                a, b, c, d = fold(rows, four, panels, panel, space.constants)
                at = i * stride + panel * LANES - start
                store(out, at, finish(a, load(out, at)))
                store(out, at + stride, finish(b, load(out, at + stride)))
                store(out, at + 2 * stride, finish(c, load(out, at + 2 * stride)))
                store(out, at + 3 * stride, finish(d, load(out, at + 3 * stride)))
            for i in range(in_fours, len(chosen)):
                row = rows[chosen[i]]
                folded = splat(0.0)
                for column in range(width):
                    y = load(panels, (panel * width + column) * LANES)
                    folded = step(folded, splat(row[column]), y, space.constants, column)
                at = i * stride + panel * LANES - start
                store(out, at, finish(folded, load(out, at)))

    return fill_with


_squares = _filler(formulas.add_square)
_half_squares = _filler(formulas.add_square, formulas.halved)
_euclidean = _filler(formulas.add_square, formulas.rooted)
_manhattan = _filler(formulas.add_difference)
_chebyshev = _filler(formulas.keep_largest_difference)
_canberra = _filler(formulas.add_relative_difference)
_divide_by_sums = _filler(formulas.add_sum, formulas.dividing_or_zero)
_gower_terms = _filler(formulas.add_gower_term)
_divide_by_gower_weights = _filler(formulas.add_gower_weight, formulas.dividing)
_chords_to_arcs = _filler(sphere.add_squared_sum, sphere.arc)
_mismatches = _filler(formulas.add_mismatches)
_unequal = _filler(formulas.add_unequal)


@inline
def _minkowski(space: Space, row: int, panel: int, largest: Lanes) -> Lanes:
    """m (Σ (|x − y| / m)^p)^(1/p), where m is the largest difference: no power can overflow."""
    exponent = space.constants[0]
    width = space.rows.shape[1]
    scale = splat(1.0) / larger(largest, splat(NEGLIGIBLE))
    so_far = splat(0.0)
    for column in range(width):
        y = load(space.panels, (panel * width + column) * LANES)
        share = abs(splat(space.rows[row, column]) - y) * scale
        so_far = so_far + power(share, exponent)
    return largest * power(so_far, 1 / exponent)


@inline
def _finish_minkowski(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
    """Turn a tile of Chebyshev distances into Minkowski distances."""
    for i in range(len(chosen)):
        for panel in range(start // LANES, (stop + LANES - 1) // LANES):
            at = i * stride + panel * LANES - start
            store(out, at, _minkowski(space, chosen[i], panel, load(out, at)))


@inline
def _finish_binary(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
    """Turn a tile of mismatches into distances. `bits.pack_bits` describes the rows and the constants."""
    for i in range(len(chosen)):
        for panel in range(start // LANES, (stop + LANES - 1) // LANES):
            at = i * stride + panel * LANES - start
            x_ones = splat(space.rows[chosen[i], 0])
            y_ones = load(space.panels, panel * space.rows.shape[1] * LANES)
            width = splat(space.constants[-1])
            store(out, at, formulas.binary_distance(space.kind, load(out, at), x_ones, y_ones, width))


@inline
def condensed_start(count: int, row: int) -> int:
    """The offset such that pair (row, j), for j > row, is at offset + j in a condensed matrix."""
    return row * (2 * count - row - 3) // 2 - 1


@inline
def _look_up(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
    """Fill a tile from a condensed matrix. Rows and targets hold their own numbers in it."""
    condensed = space.constants
    count = condensed_side(len(condensed))
    target_starts = scratch_indices(LANES)
    for panel in range(start // LANES, (stop + LANES - 1) // LANES):
        targets = space.panels[panel, 0]
        first = int(targets[0])
        are_consecutive = total(abs(load(targets, 0) - splat(first) - counting())) == 0
        for lane in range(LANES):
            target_starts[lane] = condensed_start(count, int(targets[lane]))
        for i in range(len(chosen)):
            row = int(space.rows[chosen[i], 0])
            row_start = condensed_start(count, row)
            at = i * stride + panel * LANES - start
            if are_consecutive and row < first:
                store(out, at, load(condensed, row_start + first))
            elif are_consecutive and row >= first + LANES:
                # Unsigned indices spare Numba's check for negative ones.
                for lane in range(LANES):
                    out[np.uint64(at + lane)] = condensed[np.uint64(target_starts[lane] + row)]
            else:
                # Expressions, not branches: in a shuffled subspace either row is as likely to come first.
                for lane in range(LANES):
                    target = int(targets[lane])
                    place = row_start + target if row < target else target_starts[lane] + row
                    out[at + lane] = 0.0 if row == target else condensed[place]


@kernel
def fill(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
    """Write the distance from row `chosen[i]` to target j at `out[i * stride + j - start]`.

    j runs from `start`, a multiple of LANES, to `stop`. Whole vectors are written, so `out` needs room past it.
    A pair's value does not depend on its place in the tile, nor on which of the two is the row.
    """
    # Each call is compiled in whole, so measures that share a first pass share a branch.
    kind = space.kind
    if kind in (formulas.EUCLIDEAN, formulas.GREAT_CIRCLE):
        _euclidean(space, chosen, start, stop, out, stride)
        if kind == formulas.GREAT_CIRCLE:
            _chords_to_arcs(space, chosen, start, stop, out, stride)
    elif kind == formulas.SQUARES:
        _squares(space, chosen, start, stop, out, stride)
    elif kind == formulas.HALF_SQUARES:
        _half_squares(space, chosen, start, stop, out, stride)
    elif kind == formulas.CANBERRA:
        _canberra(space, chosen, start, stop, out, stride)
    elif kind == formulas.PRECOMPUTED:
        _look_up(space, chosen, start, stop, out, stride)
    elif kind in (formulas.MANHATTAN, formulas.BRAY_CURTIS):
        _manhattan(space, chosen, start, stop, out, stride)
        if kind == formulas.BRAY_CURTIS:
            _divide_by_sums(space, chosen, start, stop, out, stride)
    elif kind in (formulas.CHEBYSHEV, formulas.MINKOWSKI):
        _chebyshev(space, chosen, start, stop, out, stride)
        if kind == formulas.MINKOWSKI:
            _finish_minkowski(space, chosen, start, stop, out, stride)
    elif kind == formulas.GOWER:
        _gower_terms(space, chosen, start, stop, out, stride)
        _divide_by_gower_weights(space, chosen, start, stop, out, stride)
    else:
        if kind == formulas.HAMMING:
            _unequal(space, chosen, start, stop, out, stride)
        else:
            _mismatches(space, chosen, start, stop, out, stride)
        _finish_binary(space, chosen, start, stop, out, stride)


@inline
def consecutive(buffer: Indices, start: int, stop: int) -> int:
    """Write the row numbers from `start` to `stop`, or as many as `buffer` holds. Returns how many."""
    count = min(len(buffer), stop - start)
    for i in range(count):
        buffer[i] = start + i
    return count
