"""Nearest centres from float32 lower bounds (see `sketch`), and float64 distances where those do not decide.

A row's centres are measured in the order of their bounds, until the next bound rules out the rest.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.singles import GROUP, PANEL_ROWS, UNDERFLOW, relative_error, six_products
from agrupa.kernels.jit import Indices, Matrix, Singles, Vector, inline, kernel
from agrupa.kernels.partition.nearest_centres import BOUND_MARGIN, measure_block, new_panels
from agrupa.kernels.partition.sketch import REMAINDER, SQUARE
from agrupa.kernels.simd import LANES, aligned, load, multiply_add, splat, store, total

# Rows that share each pass over the centres' panels.
_BATCH = 4 * GROUP
# The label of a row that is left to `measure_block`, which alone settles ties.
_UNDECIDED = -1
# Measuring more than this share of the centres one by one is slower than `measure_block`.
_MOST_MEASURED = 1 / 4
# The fewest centres: two may have to be measured, and a third bound must be left to rule out the rest.
MIN_CENTRES = 4
# The relative worth of a float32's last bit, at most.
_LAST_BIT = 2.0**-23
_LARGEST_KEY = 2**32 - 1
# Undecided rows are copied this many at a time, which keeps the copy in cache.
_ROWS_PER_COPY = 256


class Bounds(NamedTuple):
    """n rows and k centres of p columns, with their lines as in `sketch`."""

    rows: Matrix
    centres: Matrix
    row_lines: Singles
    centre_lines: Singles
    panels: Singles


class Nearest(NamedTuple):
    """For some rows: the nearest centre, at most its squared distance, and at least that of the next."""

    labels: Indices
    first: Vector
    second: Vector


@inline
def _square(row: Vector, centre: Vector) -> float:
    """‖row − centre‖², a vector of columns at a time."""
    whole = len(row) // LANES * LANES
    sums = splat(0.0)
    for column in range(0, whole, LANES):
        differences = load(row, column) - load(centre, column)
        sums = multiply_add(differences, differences, sums)
    square = total(sums)
    for column in range(whole, len(row)):
        square += (row[column] - centre[column]) ** 2
    return square


@inline
def _next_key(bounds: Singles, line: int, mask: int, least: int) -> int:
    """The smallest key of at least `least`. A key is a bound's bits, with its centre in those of `mask`.

    Positive floats sort as their bits do. The casts keep the loop in vectors of 32-bit numbers.
    """
    bits = bounds[line].view(np.int32)
    smallest = np.uint32(_LARGEST_KEY)
    for centre in range(len(bits)):
        key = (max(bits[centre], np.int32(0)) & ~mask) | centre
        # Keys below `least` wrap round to the largest numbers.
        smallest = min(smallest, np.uint32(key - least))
    return least + np.int64(smallest)  # type: ignore[return-value]


@inline
def _looseness(row: Vector, centre: Vector) -> float:
    """How far a squared distance can be above its bound, from the two lines."""
    # One error was taken off the bound and one may be in it. The third covers the rounding of these squares.
    rounding = 3 * 2 * relative_error(len(row)) * (row[SQUARE] + centre[SQUARE])
    return float(4.0 * row[REMAINDER] * centre[REMAINDER] + rounding + UNDERFLOW)


@inline
def _decide(
    table: Bounds, row: int, bounds: Singles, line: int, mask: int, exactly: bool
) -> tuple[int, float, float, int]:
    """A row's entries in `Nearest`, from its `line` of `bounds`, and how many centres it measured."""
    most = max(MIN_CENTRES - 1, int(_MOST_MEASURED * len(table.centres)))
    # Keys put bounds in order only up to the bits of the mask.
    key_margin = 1 - (mask + 1) * _LAST_BIT
    key = _next_key(bounds, line, mask, 0)
    label = key & mask
    ceiling = bounds[line, label] + _looseness(table.row_lines[row], table.centre_lines[label])
    first = np.inf
    second = np.inf
    for measured in range(most):
        centre = key & mask
        key = _next_key(bounds, line, mask, key + 1)
        rest = bounds[line, key & mask] * key_margin - UNDERFLOW
        if measured == 0 and ceiling < rest and not exactly:
            return label, max(ceiling, 0.0), rest, 0
        square = _square(table.rows[row], table.centres[centre])
        second = min(second, max(first, square))
        if square < first:
            first = square
            label = centre
        if rest * BOUND_MARGIN > (second if exactly else first):
            is_clear = second * BOUND_MARGIN > first
            return label if is_clear else _UNDECIDED, first, min(second, rest), measured + 1
    return _UNDECIDED, first, second, most


@kernel
def _decide_rows(
    table: Bounds, chosen: Indices, mask: int, exactly: bool, batch: Singles, bounds: Singles, out: Nearest
) -> int:
    """Fill `out`, and return how many distances were measured. `batch` and `bounds` are room for _BATCH rows."""
    all_measured = 0
    for top in range(0, len(chosen), _BATCH):
        count = min(_BATCH, len(chosen) - top)
        for line in range(count):
            source = table.row_lines[chosen[top + line]]
            target = batch[line]
            for column in range(len(source)):
                target[column] = source[column]
        for panel in range(len(table.panels)):
            for start in range(0, count, GROUP):
                products = six_products(batch[start : start + GROUP], table.panels, panel)
                for place, sums in enumerate(products):
                    store(bounds, (start + place) * bounds.shape[1] + panel * PANEL_ROWS, sums)
        for line in range(count):
            label, first, second, measured = _decide(table, chosen[top + line], bounds, line, mask, exactly)
            out.labels[top + line] = label
            out.first[top + line] = first
            out.second[top + line] = second
            all_measured += measured
    return all_measured


def _room(count: int) -> Nearest:
    return Nearest(np.empty(count, np.int64), np.empty(count), np.empty(count))


def bounded_nearest(table: Bounds, chosen: Indices, exactly: bool = False) -> tuple[Nearest, int, int]:
    """The `chosen` rows' nearest centres, on one thread. With `exactly`, both squares are exact too.

    Also returns how many single distances were measured, and how many rows were measured against all centres.
    """
    places, width = table.centre_lines.shape
    found = _room(len(chosen))
    batch = np.zeros((_BATCH, width), np.float32)
    bounds = aligned(_BATCH, places // 2).view(np.float32)
    mask = 2 ** (places - 1).bit_length() - 1
    measured = _decide_rows(table, chosen, mask, exactly, batch, bounds, found)
    undecided = np.flatnonzero(found.labels == _UNDECIDED)
    for start in range(0, len(undecided), _ROWS_PER_COPY):
        some = undecided[start : start + _ROWS_PER_COPY]
        exact = _room(len(some))
        measure_block(table.rows[chosen[some]], table.centres, new_panels(1, table.rows.shape[1]), *exact)
        for part, values in zip(found, exact, strict=True):
            part[some] = values
    return found, measured, len(undecided)
