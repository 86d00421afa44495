"""Exact Lloyd iterations, which skip the rows whose label provably cannot change (after Hamerly).

A row's slack is the gap between its two nearest centres, plus its cluster's drift when that was measured.
Drift adds up how far moving centres can have closed the gap, so a row is looked at again only when drift
passes its slack. Ties go to the first centre.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.compute.distances.tiles import four_squares
from agrupa.compute.jit import Cube, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.compute.partition.product_filter import ProductFilter, aim, make_filter, pays, renew
from agrupa.compute.simd import (
    LANES,
    Lanes,
    aligned,
    if_less,
    larger,
    root,
    scratch,
    scratch_indices,
    smaller,
    splat,
    store,
)
from agrupa.runtime import parallel_map, progress, spans

_SAFETY = 1e-10
_SCAN = 1024
_MOST_BLOCKS = 32
_CELLS = 3 * LANES
_PENDING = _SCAN + LANES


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
def _two_nearest(rows: Matrix, chosen: Indices, centres: Matrix, panel: Cube) -> tuple[Lanes, Lanes, Lanes]:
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
        nearest, following, label = _two_nearest(rows, chosen[:count], centres, panel)
        store(cells, 0, nearest)
        store(cells, LANES, following)
        store(cells, 2 * LANES, label)
        for lane in range(count):
            first[top + lane], second[top + lane] = cells[lane], cells[LANES + lane]
            labels[top + lane] = cells[2 * LANES + lane]


def row_work(width: int, k: int) -> float:
    """Roughly the nanoseconds that one row takes against all centres."""
    return 2 + 0.3 * width + 0.02 * k * (width + 2)


def _block_size(rows: Matrix, k: int) -> int:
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

    blocks = spans(len(rows), _block_size(rows, len(centres)))
    parallel_map(measure, blocks, len(rows) * row_work(rows.shape[1], len(centres)))
    return labels, first, second


class Run(NamedTuple):
    """`sums` is blocks × k × (p + 1): offsets from each cluster's anchor, then its count.

    Only rows that change cluster touch the sums. Anchors keep them small, and exact for whole numbers.
    """

    rows: Matrix
    block_size: int
    labels: Indices
    slack: Vector
    centres: Matrix
    anchors: Matrix
    drift: Vector
    moves: Vector
    sums: Cube
    totals: Matrix
    changes: Indices
    panels: Cube


@inline
def _relabel(run: Run, block: int, row: int, label: int) -> None:
    values, old = run.rows[row], run.labels[row]
    if old >= 0:
        sums, anchor = run.sums[block, old], run.anchors[old]
        for column in range(len(values)):
            sums[column] -= values[column] - anchor[column]
        sums[-1] -= 1
    sums, anchor = run.sums[block, label], run.anchors[label]
    for column in range(len(values)):
        sums[column] += values[column] - anchor[column]
    sums[-1] += 1
    run.labels[row] = label


@kernel
def assign_block(run: Run, block: int) -> None:
    pending, cells = scratch_indices(_PENDING), scratch(_CELLS)
    labels, slack, drift, panel = run.labels, run.slack, run.drift, run.panels[block : block + 1]
    stop = min((block + 1) * run.block_size, len(labels))
    count = changes = 0
    for top in range(block * run.block_size, stop, _SCAN):
        for row in range(np.uint64(top), np.uint64(min(top + _SCAN, stop))):
            pending[np.uint64(count)] = row
            count += slack[row] <= drift[np.uint64(labels[row] + 1)]
        ready = count if top + _SCAN >= stop else count // LANES * LANES
        for start in range(0, ready, LANES):
            chosen = pending[start : min(start + LANES, ready)]
            first, second, label = _two_nearest(run.rows, chosen, run.centres, panel)
            store(cells, 0, root(second) * splat(1 - _SAFETY) - root(first))
            store(cells, LANES, label)
            for lane in range(len(chosen)):
                row, nearest = chosen[lane], int(cells[LANES + lane])
                slack[row] = cells[lane] + drift[nearest + 1] * (1 - _SAFETY)
                if labels[row] != nearest:
                    _relabel(run, block, row, nearest)
                    changes += 1
        for i in range(ready, count):
            pending[i - ready] = pending[i]
        count -= ready
    run.changes[block] = changes


@inline
def _farthest_row(rows: Matrix, labels: Indices, centres: Matrix, totals: Matrix) -> int:
    """The row farthest from its centre, among clusters that can spare one."""
    farthest, most = 0, -1.0
    for row in range(len(rows)):
        square = 0.0
        for column in range(rows.shape[1]):
            square += (rows[row, column] - centres[labels[row], column]) ** 2
        if square > most and totals[labels[row], -1] > 1:
            farthest, most = row, square
    return farthest


@inline
def _add_up(run: Run) -> None:
    totals, sums = run.totals, run.sums
    totals[:] = 0.0
    for block in range(len(sums)):
        for cluster in range(len(totals)):
            for column in range(totals.shape[1]):
                totals[cluster, column] += sums[block, cluster, column]


@kernel
def move_centres(totals: Matrix, anchors: Matrix, centres: Matrix, moves: Vector) -> float:
    """Move each centre to its cluster's mean. Returns the sum of the squared moves."""
    shift = 0.0
    for cluster in range(len(centres)):
        square = 0.0
        for column in range(centres.shape[1]):
            mean = anchors[cluster, column] + totals[cluster, column] / totals[cluster, -1]
            square += (mean - centres[cluster, column]) ** 2
            centres[cluster, column] = mean
        moves[cluster] = np.sqrt(square)
        shift += square
    return shift


@inline
def _update(run: Run) -> float:
    _add_up(run)
    for cluster in range(len(run.centres)):
        if run.totals[cluster, -1] == 0:
            row = _farthest_row(run.rows, run.labels, run.centres, run.totals)
            run.sums[:, cluster] = 0.0
            for column in range(run.rows.shape[1]):
                run.anchors[cluster, column] = run.rows[row, column]
            _relabel(run, row // run.block_size, row, cluster)
            run.slack[row] = -np.inf
            _add_up(run)
    shift = move_centres(run.totals, run.anchors, run.centres, run.moves)
    most = runner_up = 0.0
    for move in run.moves:
        most, runner_up = max(most, move), max(runner_up, min(most, move))
    for cluster in range(len(run.moves)):
        move = run.moves[cluster]
        run.drift[cluster + 1] += move + (runner_up if move == most else most)
    return shift


@kernel
def restart(run: Run) -> None:
    """Forget all labels, and anchor the clusters at the present centres."""
    run.labels[:], run.slack[:], run.drift[:], run.sums[:] = -1, 0.0, 0.0, 0.0
    for cell in np.ndindex(run.centres.shape):
        run.anchors[cell] = run.centres[cell]


@kernel
def advance(run: Run, most: int, assigned: bool, few_changes: int, small_shift: float) -> tuple[int, bool]:
    """Up to `most` iterations; the first may be `assigned` already. Returns how many, and if it settled."""
    for iteration in range(1, most + 1):
        changes = 0
        for block in range(len(run.changes)):
            if iteration > 1 or not assigned:
                assign_block(run, block)
            changes += run.changes[block]
        shift = _update(run)
        if changes <= few_changes or shift < small_shift:
            return iteration, True
    return most, False


def start_run(rows: Matrix, centres: Matrix) -> Run:
    (k, width), size = centres.shape, _block_size(rows, len(centres))
    blocks = -(-len(rows) // size)
    by_row = np.empty(len(rows), np.int64), np.empty(len(rows))
    by_cluster = centres.copy(), np.empty((k, width)), np.empty(k + 1), np.empty(k)
    sums = np.empty((blocks, k, width + 1)), np.empty((k, width + 1))
    run = Run(rows, size, *by_row, *by_cluster, *sums, indices(blocks), new_panels(blocks, width))
    restart(run)
    return run


def assign(run: Run, shortcut: ProductFilter | None = None) -> None:
    # Late iterations look at few rows, in step with the few labels that still change.
    looked_at = 1.0 if run.labels[0] < 0 else min(1.0, 200 * run.changes.sum() / len(run.rows))
    work = len(run.rows) * (0.7 + looked_at * row_work(run.rows.shape[1], len(run.centres)))
    if shortcut:
        aim(shortcut, run.centres)

    def assign_one(block: int) -> None:
        if shortcut:
            start = block * run.block_size
            renew(
                shortcut, start, min(start + run.block_size, len(run.rows)), run.labels, run.drift, run.slack
            )
        assign_block(run, block)

    parallel_map(assign_one, range(len(run.changes)), work)


def cluster_totals(rows: Matrix, centres: Matrix, anchors: Matrix) -> Matrix:
    """One assignment of some rows, as sums that add up over all parts of a table. See `Run`."""
    run = start_run(rows, centres)
    run.anchors[:] = anchors
    assign(run)
    return np.asarray(run.sums.sum(axis=0))


def iterate(
    run: Run,
    most: int,
    few_changes: int = 0,
    small_shift: float = 0.0,
    watch: Callable[[Run], None] | None = None,
) -> tuple[int, bool]:
    """Iterate until settled, in parallel if the table is large. `watch` sees the run after each iteration."""
    if len(run.changes) == 1 and watch is None:
        return advance(run, most, False, few_changes, small_shift)
    shortcut = None
    for iteration in range(1, most + 1):
        progress("iterations", (iteration - 1) / most)
        if iteration == 2 and most > 10 and pays(run.rows.shape[1], len(run.centres)):
            shortcut = make_filter(run.rows, run.centres)
        assign(run, shortcut)
        settled = advance(run, 1, True, few_changes, small_shift)[1]
        if watch:
            watch(run)
        if settled:
            return iteration, True
    return most, False


@dataclass(frozen=True)
class Fit:
    """`labels` are by the nearest of `centres`, which are the means of the clusters in `members`.

    The two are the same unless iteration was stopped early.
    """

    labels: Indices
    members: Indices
    centres: Matrix
    iterations: int
    converged: bool


def lloyd(
    rows: Matrix,
    centres: Matrix,
    max_iter: int,
    small_shift: float = 0.0,
    watch: Callable[[Run], None] | None = None,
) -> Fit:
    run = start_run(rows, centres)
    iterations, settled = iterate(run, max_iter, 0, small_shift, watch)
    members = run.labels
    if run.changes.any():
        members = members.copy()
        assign(run)
    return Fit(run.labels, members, run.centres, iterations, settled or not run.changes.any())
