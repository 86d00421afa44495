"""Nearest centres from float32 lower bounds (see `sketch`), and float64 distances where those do not decide.

A row's centres are measured in the order of their bounds, until the next bound rules out the rest: first
from the coarse copies, if there are any, and then in float64 if those leave a doubt.
"""

import math
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.pair import squared_distance
from agrupa.kernels.distances.singles import GROUP, PANEL_ROWS, UNDERFLOW, relative_error, six_products
from agrupa.kernels.jit import Indices, Matrix, Singles, Vector, inline, kernel
from agrupa.kernels.partition.nearest_centres import BOUND_MARGIN, measure_block, new_panels
from agrupa.kernels.partition.sketch import REMAINDER, SQUARE, Sketch, Steps, as_panels
from agrupa.kernels.simd import aligned, store

# Rows that share each pass over the centres' panels.
_BATCH = 4 * GROUP
# The label of a row that is left to `measure_block`, which alone settles ties.
_UNDECIDED = -1
# Measuring more than this share of the centres one by one is slower than `measure_block`.
_MOST_MEASURED = 1 / 4
# What a column of a distance costs, in float32 multiplications: coarse, in float64, and in `measure_block`.
_COARSE_WORK = 6
_FLOAT64_WORK = 12
AMONG_ALL_WORK = 4
# The fewest centres: two may have to be measured, and a third bound must be left to rule out the rest.
MIN_CENTRES = 4
# The relative worth of a float32's last bit, at most.
_LAST_BIT = 2.0**-23
_LARGEST_KEY = 2**32 - 1
# A coarse coordinate is off by half a step. The rest covers the float32 rounding of all that it is used with.
_STEP_ERROR = 0.51
# Undecided rows are copied this many at a time, which keeps the copy in cache.
_ROWS_PER_COPY = 256


class Bounds(NamedTuple):
    """n rows and k centres of p columns, with the parts of each one's `sketch`."""

    rows: Matrix
    centres: Matrix
    row_lines: Singles
    centre_lines: Singles
    coarse_rows: Steps
    coarse_centres: Steps
    row_steps: Vector
    centre_steps: Vector
    panels: Singles
    # The numbers of all the columns of a line.
    columns: Indices


def bounds_between(rows: Matrix, centres: Matrix, of_rows: Sketch, of_centres: Sketch) -> Bounds:
    """Rows and centres with their sketches, as kernels take them."""
    return Bounds(
        rows=rows,
        centres=centres,
        row_lines=of_rows.lines,
        centre_lines=of_centres.lines,
        coarse_rows=of_rows.coarse,
        coarse_centres=of_centres.coarse,
        row_steps=of_rows.steps,
        centre_steps=of_centres.steps,
        panels=as_panels(of_centres),
        columns=np.arange(of_rows.lines.shape[1]),
    )


class Nearest(NamedTuple):
    """For some rows: the nearest centre, at most its squared distance, and at least that of the next."""

    labels: Indices
    first: Vector
    second: Vector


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
def _rounding(row: Vector, centre: Vector) -> float:
    """How far rounding can have lowered the product of two lines."""
    # One error was taken off the bound and one may be in it. The third covers the rounding of these squares.
    return float(3 * 2 * relative_error(len(row)) * (row[SQUARE] + centre[SQUARE]) + UNDERFLOW)


@inline
def _coarse_square(table: Bounds, row: int, centre: int, bound: float) -> tuple[float, float]:
    """The least and the most that a squared distance can be, from its `bound` and the coarse copies."""
    row_counts = table.coarse_rows[row]
    centre_counts = table.coarse_centres[centre]
    count = np.int32(0)
    for column in range(len(row_counts)):
        count = np.int32(count + row_counts[column] * centre_counts[column])
    row_line = table.row_lines[row]
    centre_line = table.centre_lines[centre]
    remainder = np.float64(centre_line[REMAINDER])
    product = count * table.row_steps[row] * table.centre_steps[centre]
    square = bound + 2 * (row_line[REMAINDER] * remainder - product)

    error_per_step = _STEP_ERROR * math.sqrt(len(row_counts))
    row_error = error_per_step * table.row_steps[row]
    centre_error = error_per_step * table.centre_steps[centre]
    error = 2 * (row_error * remainder + (math.sqrt(row_line[SQUARE]) + row_error) * centre_error)
    return square - error - UNDERFLOW, square + error + _rounding(row_line, centre_line)


@inline
def _decide(
    table: Bounds, row: int, bounds: Singles, line: int, mask: int, exactly: bool, coarsely: bool
) -> tuple[int, float, float, int]:
    """A row's entries in `Nearest`, from its `line` of `bounds`, and how many centres it measured.

    The label's square lies between `first_low` and `first`. No centre yet to be measured is nearer than `rest`.
    """
    most = max(MIN_CENTRES - 1, int(_MOST_MEASURED * len(table.centres)))
    # Keys put bounds in order only up to the bits of the mask.
    key_margin = 1 - (mask + 1) * _LAST_BIT
    key = _next_key(bounds, line, mask, 0)
    label = key & mask
    row_line = table.row_lines[row]
    centre_line = table.centre_lines[label]
    remainders = 4.0 * row_line[REMAINDER] * centre_line[REMAINDER]
    ceiling = bounds[line, label] + remainders + _rounding(row_line, centre_line)
    first = np.inf
    first_low = np.inf
    second = np.inf
    for measured in range(most):
        centre = key & mask
        key = _next_key(bounds, line, mask, key + 1)
        rest = bounds[line, key & mask] * key_margin - UNDERFLOW
        if measured == 0 and ceiling < rest and not exactly:
            return label, max(ceiling, 0.0), rest, 0
        if coarsely:
            low, high = _coarse_square(table, row, centre, bounds[line, centre])
        else:
            low = squared_distance(table.rows[row], table.centres[centre])
            high = low
        if high < first:
            second = min(second, first_low)
            first = high
            first_low = low
            label = centre
        else:
            second = min(second, low)
        if rest * BOUND_MARGIN > (second if exactly else first):
            is_clear = second * BOUND_MARGIN > first
            return label if is_clear else _UNDECIDED, first, min(second, rest), measured + 1
    return _UNDECIDED, first, second, most


@kernel
def _decide_rows(
    table: Bounds, chosen: Indices, mask: int, exactly: bool, batch: Singles, bounds: Singles, out: Nearest
) -> int:
    """Fill `out`, and return the work of measuring, for each column. `batch` and `bounds` are room for _BATCH rows."""
    work = 0
    for top in range(0, len(chosen), _BATCH):
        count = min(_BATCH, len(chosen) - top)
        for line in range(count):
            source = table.row_lines[chosen[top + line]]
            target = batch[line]
            for column in range(len(source)):
                target[column] = source[column]
        for panel in range(len(table.panels)):
            for start in range(0, count, GROUP):
                products = six_products(batch[start : start + GROUP], table.columns, table.panels, panel)
                for place, sums in enumerate(products):
                    store(bounds, (start + place) * bounds.shape[1] + panel * PANEL_ROWS, sums)
        for line in range(count):
            row = chosen[top + line]
            for coarsely in (True, False):
                if coarsely and (exactly or table.coarse_rows.size == 0):
                    continue
                label, first, second, measured = _decide(table, row, bounds, line, mask, exactly, coarsely)
                work += measured * (_COARSE_WORK if coarsely else _FLOAT64_WORK)
                if label != _UNDECIDED:
                    break
            out.labels[top + line] = label
            out.first[top + line] = first
            out.second[top + line] = second
    return work


def _room(count: int) -> Nearest:
    return Nearest(np.empty(count, np.int64), np.empty(count), np.empty(count))


def bounded_nearest(table: Bounds, chosen: Indices, exactly: bool = False) -> tuple[Nearest, int]:
    """The `chosen` rows' nearest centres, on one thread. With `exactly`, both squares are exact too.

    Also returns the work that the bounds left to do, in float32 multiplications for each column.
    """
    k, width = table.centre_lines.shape
    places = len(table.panels) * PANEL_ROWS
    found = _room(len(chosen))
    batch = np.zeros((_BATCH, width), np.float32)
    bounds = aligned(_BATCH, places // 2).view(np.float32)
    mask = 2 ** (places - 1).bit_length() - 1
    work = _decide_rows(table, chosen, mask, exactly, batch, bounds, found)
    undecided = np.flatnonzero(found.labels == _UNDECIDED)
    for start in range(0, len(undecided), _ROWS_PER_COPY):
        some = undecided[start : start + _ROWS_PER_COPY]
        exact = _room(len(some))
        measure_block(table.rows[chosen[some]], table.centres, new_panels(1, table.rows.shape[1]), *exact)
        for part, values in zip(found, exact, strict=True):
            part[some] = values
    return found, work + AMONG_ALL_WORK * k * len(undecided)
