"""Each row's two nearest centres. Rows are gathered into a panel, so that any subset is as fast as all."""

import math

import numpy as np

from agrupa.kernels.distances.tiles import four_squares
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    SQUARE_SIDE,
    Lanes,
    aligned,
    if_less,
    larger,
    scratch,
    scratch_indices,
    smaller,
    splat,
    store,
    transpose,
)
from agrupa.parallel import parallel_map, spans

# A bound on distances to centres is multiplied by this, so that rounding cannot make it too generous.
BOUND_MARGIN = 1 - 1e-10

# Rows are cut into blocks of at least this many rough nanoseconds, which is near what a thread is worth.
_BLOCK_WORK = 250_000
# More blocks could use more threads, but each has sums of its own that every Lloyd iteration adds up.
_MAX_BLOCKS = 32
# Behind the product filter, rows take a fraction of their work, and a block's calls and sums count for more.
# Beyond a few blocks, each then needs this many rows.
_FEW_BLOCKS = 4
_FILTERED_BLOCK_ROWS = 8_192
# Narrower rows are transposed faster one number at a time.
_WIDTH_FOR_SQUARES = 16


@inline
def _offer_centre(
    squares: Lanes, centre: int, first: Lanes, second: Lanes, labels: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """`first`, `second` and `labels` once one more centre, at `squares`, has been seen."""
    new_first = smaller(squares, first)
    new_second = smaller(larger(squares, first), second)
    new_labels = if_less(squares, first, splat(centre), labels)
    return new_first, new_second, new_labels


@inline
def _write_panel(rows: Matrix, chosen: Indices, panel: Cube) -> None:
    """Transpose the `chosen` rows: in squares if they fill the lanes, with the last square overlapping."""
    width = rows.shape[1]
    if len(chosen) < LANES or width < _WIDTH_FOR_SQUARES:
        for lane in range(len(chosen)):
            row = rows[chosen[lane]]
            for column in range(len(row)):
                panel[0, column, lane] = row[column]
        return
    addresses = scratch_indices(LANES)
    for lane in range(LANES):
        addresses[lane] = rows.ctypes.data + chosen[lane] * rows.strides[0]
    for start in range(0, width, SQUARE_SIDE):
        column = min(start, width - SQUARE_SIDE)
        for lane in (0, SQUARE_SIDE):
            transpose(addresses[lane:], column * rows.itemsize, panel, column * LANES + lane, LANES)


@inline
def two_nearest(rows: Matrix, chosen: Indices, centres: Matrix, panel: Cube) -> tuple[Lanes, Lanes, Lanes]:
    """For up to LANES `chosen` rows: the squared distances to the nearest centre and the next, and the label.

    `panel` (1 × p × LANES) is room for the rows. Ties go to the first centre.
    """
    _write_panel(rows, chosen, panel)
    first = splat(np.inf)
    second = splat(np.inf)
    labels = splat(0.0)
    last = len(centres) - 1
    for top in range(0, len(centres), 4):
        four = (top, min(top + 1, last), min(top + 2, last), min(top + 3, last))
        # Squares need no constants, so any vector serves as the last argument.
        a, b, c, d = four_squares(centres, four, panel, 0, centres[0])
        first, second, labels = _offer_centre(a, top, first, second, labels)
        if top + 1 <= last:
            first, second, labels = _offer_centre(b, top + 1, first, second, labels)
        if top + 2 <= last:
            first, second, labels = _offer_centre(c, top + 2, first, second, labels)
        if top + 3 <= last:
            first, second, labels = _offer_centre(d, top + 3, first, second, labels)
    return first, second, labels


@kernel
def measure_block(
    rows: Matrix, centres: Matrix, panel: Cube, labels: Indices, first: Vector, second: Vector
) -> None:
    """Write what `nearest_centres` returns, on one thread."""
    chosen = scratch_indices(LANES)
    lane_first = scratch(LANES)
    lane_second = scratch(LANES)
    lane_labels = scratch(LANES)
    for top in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - top)
        for lane in range(count):
            chosen[lane] = top + lane
        to_nearest, to_next, nearest = two_nearest(rows, chosen[:count], centres, panel)
        store(lane_first, 0, to_nearest)
        store(lane_second, 0, to_next)
        store(lane_labels, 0, nearest)
        for lane in range(count):
            first[top + lane] = lane_first[lane]
            second[top + lane] = lane_second[lane]
            labels[top + lane] = lane_labels[lane]


def row_work(width: int, k: int) -> float:
    """Roughly the nanoseconds that one row of `width` columns takes against k centres."""
    gathering = 2 + 0.3 * width
    comparing = 0.02 * k * (width + 2)
    return gathering + comparing


def block_count(count: int, width: int, k: int, is_filtered: bool = False) -> int:
    """The blocks for `count` rows. It never depends on the threads, since blocks fix the order of sums."""
    blocks = min(_MAX_BLOCKS, max(1, int(count * row_work(width, k) / _BLOCK_WORK)))
    if is_filtered:
        blocks = min(blocks, max(_FEW_BLOCKS, count // _FILTERED_BLOCK_ROWS))
    # Two threads share an even number equally.
    if blocks > 1 and blocks % 2 == 1:
        blocks += 1
    return blocks


def block_size_for(rows: Matrix, k: int, is_filtered: bool = False) -> int:
    """The rows in a block."""
    return math.ceil(len(rows) / block_count(len(rows), rows.shape[1], k, is_filtered))


def new_panels(count: int, width: int) -> Cube:
    """Room for `two_nearest` to gather rows in: zeros, count × width × LANES."""
    panels = aligned(count, width, LANES)
    panels[:] = 0
    return panels


def nearest_centres(rows: Matrix, centres: Matrix) -> tuple[Indices, Vector, Vector]:
    """Each row's nearest centre (n,), and its squared distances to that centre (n,) and to the next (n,).

    `rows` is n × p and `centres` k × p. With one centre, the next is infinitely far.
    """
    count, width = rows.shape
    labels = np.empty(count, np.int64)
    first = np.empty(count)
    second = np.empty(count)

    def measure(span: tuple[int, int]) -> None:
        block = slice(*span)
        measure_block(rows[block], centres, new_panels(1, width), labels[block], first[block], second[block])

    blocks = spans(count, block_size_for(rows, len(centres)))
    parallel_map(measure, blocks, count * row_work(width, len(centres)))
    return labels, first, second
