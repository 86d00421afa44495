"""The one place where distances are computed: a few rows against a run of panels."""

import math
from collections.abc import Callable

import numpy as np

from agrupa.kernels.distances import formulas as f
from agrupa.kernels.distances.powers import power
from agrupa.kernels.distances.space import Space
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import LANES, Lanes, counting, larger, load, scratch_indices, splat, store, total

# A tile of this shape stays in the first-level cache while it is consumed.
TILE_ROWS = 16
TILE_WIDTH = 256
TILE_SIZE = TILE_ROWS * TILE_WIDTH

Step = Callable[[Lanes, Lanes, Lanes, Vector, int], Lanes]
Four = tuple[Lanes, Lanes, Lanes, Lanes]
Fold = Callable[[Matrix, tuple[int, int, int, int], Cube, int, Vector], Four]
Filler = Callable[[Space, Indices, int, int, Vector, int], None]


def _four_rows(step: Step) -> Fold:
    @inline
    def fold(rows: Matrix, four: tuple[int, int, int, int], panels: Cube, panel: int, extra: Vector) -> Four:
        first, second, third, fourth = rows[four[0]], rows[four[1]], rows[four[2]], rows[four[3]]
        a = b = c = d = splat(0.0)
        width = max(rows.shape[1], 0)
        for column in range(width):
            y = load(panels, (panel * width + column) * LANES)
            a = step(a, splat(first[column]), y, extra, column)
            b = step(b, splat(second[column]), y, extra, column)
            c = step(c, splat(third[column]), y, extra, column)
            d = step(d, splat(fourth[column]), y, extra, column)
        return a, b, c, d

    return fold


four_squares = _four_rows(f.add_square)


def _filler(step: Step, finish: Callable[[Lanes, Lanes], Lanes] = f.as_is) -> Filler:
    fold = four_squares if step is f.add_square else _four_rows(step)

    @inline
    def fill_with(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
        rows, panels, width = space.rows, space.panels, space.rows.shape[1]
        whole = len(chosen) // 4 * 4
        for panel in range(start // LANES, (stop + LANES - 1) // LANES):
            for i in range(0, whole, 4):
                four = (chosen[i], chosen[i + 1], chosen[i + 2], chosen[i + 3])
                a, b, c, d = fold(rows, four, panels, panel, space.constants)
                at = i * stride + panel * LANES - start
                store(out, at, finish(a, load(out, at)))
                store(out, at + stride, finish(b, load(out, at + stride)))
                store(out, at + 2 * stride, finish(c, load(out, at + 2 * stride)))
                store(out, at + 3 * stride, finish(d, load(out, at + 3 * stride)))
            for i in range(whole, len(chosen)):
                row, a = rows[chosen[i]], splat(0.0)
                for column in range(width):
                    y = load(panels, (panel * width + column) * LANES)
                    a = step(a, splat(row[column]), y, space.constants, column)
                at = i * stride + panel * LANES - start
                store(out, at, finish(a, load(out, at)))

    return fill_with


_squares = _filler(f.add_square)
_half_squares = _filler(f.add_square, f.halved)
_euclidean = _filler(f.add_square, f.rooted)
_manhattan = _filler(f.add_difference)
_chebyshev = _filler(f.keep_largest_difference)
_canberra = _filler(f.add_relative_difference)
_over_sums = _filler(f.add_sum, f.dividing_or_zero)
_gower_terms = _filler(f.add_gower_term)
_over_gower_weights = _filler(f.add_gower_weight, f.dividing)
_mismatches = _filler(f.add_mismatches)


@inline
def _minkowski(space: Space, row: int, panel: int, largest: Lanes) -> Lanes:
    """m (Σ (|x − y| / m)^p)^(1/p), where m is the largest difference: no power can overflow."""
    exponent, width = space.constants[0], space.rows.shape[1]
    shrink = splat(1.0) / larger(largest, splat(1e-300))
    so_far = splat(0.0)
    for column in range(width):
        y = load(space.panels, (panel * width + column) * LANES)
        share = abs(splat(space.rows[row, column]) - y) * shrink
        so_far = so_far + power(share, exponent)
    return largest * power(so_far, 1 / exponent)


@inline
def condensed_start(count: int, row: int) -> int:
    """Where (row, j) would sit in a condensed matrix for j = 0; it exists for j > row."""
    return row * (2 * count - row - 3) // 2 - 1


@inline
def _look_up(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
    count, values = round((1 + math.sqrt(1 + 8 * len(space.constants))) / 2), space.constants
    starts = scratch_indices(LANES)
    for panel in range(start // LANES, (stop + LANES - 1) // LANES):
        others, first = space.panels[panel, 0], int(space.panels[panel, 0, 0])
        is_run = total(abs(load(others, 0) - splat(first) - counting())) == 0
        for lane in range(LANES):
            starts[lane] = condensed_start(count, int(others[lane]))
        for i in range(len(chosen)):
            row, at = int(space.rows[chosen[i], 0]), i * stride + panel * LANES - start
            own = condensed_start(count, row)
            if is_run and row < first:
                store(out, at, load(values, own + first))
            elif is_run and row >= first + LANES:
                for lane in range(LANES):
                    out[np.uint64(at + lane)] = values[np.uint64(starts[lane] + row)]
            else:
                for lane in range(LANES):
                    other = int(others[lane])
                    place = own + other if row < other else starts[lane] + row
                    out[at + lane] = 0.0 if row == other else values[place]


@kernel
def fill(space: Space, chosen: Indices, start: int, stop: int, out: Vector, stride: int) -> None:
    """Write the distance from row `chosen[i]` to target j at `out[i * stride + j - start]`.

    `start` is a multiple of LANES, and whole vectors are written: `out` needs room past `stop`.
    A pair's value does not depend on its place in the tile, nor on which of the two is the row.
    """
    kind = space.kind
    if kind == f.EUCLIDEAN:
        _euclidean(space, chosen, start, stop, out, stride)
    elif kind == f.SQUARES:
        _squares(space, chosen, start, stop, out, stride)
    elif kind == f.HALF_SQUARES:
        _half_squares(space, chosen, start, stop, out, stride)
    elif kind == f.CANBERRA:
        _canberra(space, chosen, start, stop, out, stride)
    elif kind == f.PRECOMPUTED:
        _look_up(space, chosen, start, stop, out, stride)
    elif kind in (f.MANHATTAN, f.BRAY_CURTIS):
        _manhattan(space, chosen, start, stop, out, stride)
    elif kind in (f.CHEBYSHEV, f.MINKOWSKI):
        _chebyshev(space, chosen, start, stop, out, stride)
    elif kind == f.GOWER:
        _gower_terms(space, chosen, start, stop, out, stride)
        _over_gower_weights(space, chosen, start, stop, out, stride)
    else:
        _mismatches(space, chosen, start, stop, out, stride)

    if kind == f.BRAY_CURTIS:
        _over_sums(space, chosen, start, stop, out, stride)
    elif kind == f.MINKOWSKI or f.SIMPLE_MATCHING <= kind <= f.OCHIAI:
        for i in range(len(chosen)):
            for panel in range(start // LANES, (stop + LANES - 1) // LANES):
                at = i * stride + panel * LANES - start
                if kind == f.MINKOWSKI:
                    store(out, at, _minkowski(space, chosen[i], panel, load(out, at)))
                else:
                    x_ones = splat(space.rows[chosen[i], 0])
                    y_ones = load(space.panels, panel * space.rows.shape[1] * LANES)
                    width = splat(space.constants[-1])
                    store(out, at, f.binary_distance(kind, load(out, at), x_ones, y_ones, width))


@inline
def consecutive(buffer: Indices, start: int, stop: int) -> int:
    """Write the row numbers from `start` to `stop`, or as many as `buffer` holds. Returns how many."""
    count = min(len(buffer), stop - start)
    for i in range(count):
        buffer[i] = start + i
    return count
