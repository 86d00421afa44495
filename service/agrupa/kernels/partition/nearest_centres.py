"""Each row's two nearest centres. Rows are gathered into a panel, so that any subset is as fast as all."""

import numpy as np

from agrupa.kernels.distances.tiles import four_squares
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, inline, kernel
from agrupa.kernels.simd import (
    LANES,
    Lanes,
    aligned,
    if_less,
    larger,
    scratch,
    scratch_indices,
    smaller,
    splat,
    store,
)
from agrupa.parallel import parallel_map, spans

_MOST_BLOCKS = 32
_CELLS = 3 * LANES


@inline
def _rank(
    squares: Lanes, centre: int, first: Lanes, second: Lanes, label: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    return (
        smaller(squares, first),
        smaller(larger(squares, first), second),
        if_less(squares, first, splat(centre), label),
    )


@inline
def two_nearest(rows: Matrix, chosen: Indices, centres: Matrix, panel: Cube) -> tuple[Lanes, Lanes, Lanes]:
    """For up to LANES rows: the squares to the nearest centre and the next, and the nearest's number."""
    for lane in range(len(chosen)):
        row = rows[chosen[lane]]
        for column in range(len(row)):
            panel[0, column, lane] = row[column]
    first, second, label = splat(np.inf), splat(np.inf), splat(0.0)
    last = len(centres) - 1
    for top in range(0, len(centres), 4):
        four = (top, min(top + 1, last), min(top + 2, last), min(top + 3, last))
        a, b, c, d = four_squares(centres, four, panel, 0, centres[0])
        first, second, label = _rank(a, top, first, second, label)
        if top + 1 <= last:
            first, second, label = _rank(b, top + 1, first, second, label)
        if top + 2 <= last:
            first, second, label = _rank(c, top + 2, first, second, label)
        if top + 3 <= last:
            first, second, label = _rank(d, top + 3, first, second, label)
    return first, second, label


@kernel
def measure_block(
    rows: Matrix, centres: Matrix, panel: Cube, labels: Indices, first: Vector, second: Vector
) -> None:
    """Each row's nearest centre, and its squared distances to that and the next."""
    cells, chosen = scratch(_CELLS), scratch_indices(LANES)
    for top in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - top)
        for lane in range(count):
            chosen[lane] = top + lane
        nearest, following, label = two_nearest(rows, chosen[:count], centres, panel)
        store(cells, 0, nearest)
        store(cells, LANES, following)
        store(cells, 2 * LANES, label)
        for lane in range(count):
            first[top + lane], second[top + lane] = cells[lane], cells[LANES + lane]
            labels[top + lane] = cells[2 * LANES + lane]


def row_work(width: int, k: int) -> float:
    """Roughly the nanoseconds that one row takes against all centres."""
    return 2 + 0.3 * width + 0.02 * k * (width + 2)


def block_size_for(rows: Matrix, k: int) -> int:
    blocks = min(_MOST_BLOCKS, max(1, int(len(rows) * row_work(rows.shape[1], k) / 250_000)))
    return -(-len(rows) // (blocks + (blocks > 1) * (blocks % 2)))


def new_panels(count: int, width: int) -> Cube:
    panels = aligned(count, width, LANES)
    panels[:] = 0
    return panels


def nearest_centres(rows: Matrix, centres: Matrix) -> tuple[Indices, Vector, Vector]:
    labels, first, second = np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(len(rows))

    def measure(span: tuple[int, int]) -> None:
        block, panel = slice(*span), new_panels(1, rows.shape[1])
        measure_block(rows[block], centres, panel, labels[block], first[block], second[block])

    blocks = spans(len(rows), block_size_for(rows, len(centres)))
    parallel_map(measure, blocks, len(rows) * row_work(rows.shape[1], len(centres)))
    return labels, first, second
