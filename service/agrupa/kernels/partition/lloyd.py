"""Exact Lloyd iterations, which skip the rows whose label provably cannot change (after Hamerly).

A row's slack is the gap between its two nearest centres, plus its cluster's drift when that was measured.
Drift adds up how far moving centres can have closed the gap, so a row is looked at again only when drift
passes its slack. Ties go to the first centre.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.partition.nearest_centres import block_size_for, new_panels, row_work, two_nearest
from agrupa.kernels.partition.product_filter import ProductFilter, aim, make_filter, pays, renew
from agrupa.kernels.simd import (
    LANES,
    root,
    scratch,
    scratch_indices,
    splat,
    store,
)
from agrupa.parallel import parallel_map, progress

_SAFETY = 1e-10
_SCAN = 1024
_CELLS = 2 * LANES
_PENDING = _SCAN + LANES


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
            first, second, label = two_nearest(run.rows, chosen, run.centres, panel)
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
    (k, width), size = centres.shape, block_size_for(rows, len(centres))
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
