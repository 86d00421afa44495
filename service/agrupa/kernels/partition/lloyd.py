"""Exact Lloyd iterations, which skip the rows whose label provably cannot change (after Hamerly, 2010).

A row's slack is the gap between its two nearest centres, plus its cluster's drift when that was measured.
Drift adds up how far moving centres can have closed the gap, so a row is looked at again only when drift
passes its slack. Ties go to the first centre.
"""

import math
from typing import NamedTuple

import numpy as np

from agrupa.kernels.distances.pair import squared_distance
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector, indices, inline, kernel
from agrupa.kernels.partition.bounded_nearest import Nearest, bounded_nearest
from agrupa.kernels.partition.nearest_centres import (
    BOUND_MARGIN,
    block_size_for,
    new_panels,
    row_work,
    two_nearest,
)
from agrupa.kernels.partition.product_filter import ProductFilter, pays
from agrupa.kernels.simd import LANES, root, scratch, scratch_indices, splat, store
from agrupa.kernels.statistics.moments import for_kernel, weight_of
from agrupa.parallel import parallel_map

# Rows whose slack is checked in one go: few enough that the list of those due stays in the first-level cache.
_SCAN_ROWS = 1024
# The list also carries over less than one vector of rows from the scan before.
_MAX_DUE = _SCAN_ROWS + LANES
_TWO_VECTORS = 2 * LANES
# Guesses that decide only whether threads are used: the nanoseconds to check one row's slack, and how many
# rows are due for each label that changed in the last iteration.
_SCAN_WORK = 0.7
_DUE_PER_CHANGE = 200
# A sum that is lighter than this share of the heaviest row may have lost digits. No later row undoes the mark.
_LEAST_SHARE = 1 / 16
_STALE = -math.inf


class Run(NamedTuple):
    """The state of Lloyd's algorithm, for n rows of p columns and k centres.

    A cluster's sums are its rows' offsets from its anchor, and then their count. Only rows that change
    cluster touch them. Anchors keep them small, and exact for whole numbers. A heavy row leaves its rounding
    error behind, so sums whose weight falls below `least_weight` are made anew.
    """

    rows: Matrix  # n × p
    weights: Vector  # (n,), or NO_WEIGHTS
    least_weight: float
    on_sphere: bool  # whether centres are kept at length 1, as the rows are for cosine distance
    block_size: int
    labels: Indices  # (n,); −1 before the first assignment
    slack: Vector  # (n,)
    centres: Matrix  # k × p
    anchors: Matrix  # k × p
    drift: Vector  # (k + 1,), at label + 1, so that label −1 has an entry
    moves: Vector  # (k,): how far each centre last moved
    sums: Cube  # blocks × k × (p + 1)
    totals: Matrix  # k × (p + 1): the sums of all blocks
    changes: Indices  # (blocks,): the labels that the last assignment changed
    panels: Cube  # blocks × p × LANES: room for `two_nearest`


@inline
def _relabel(run: Run, block: int, row: int, label: int) -> None:
    """Move a row to another cluster, in its block's sums too."""
    values = run.rows[row]
    weight = weight_of(run.weights, row)
    old_label = run.labels[row]
    if old_label >= 0:
        sums = run.sums[block, old_label]
        anchor = run.anchors[old_label]
        for column in range(len(values)):
            sums[column] -= weight * (values[column] - anchor[column])
        sums[-1] -= weight
        if sums[-1] < run.least_weight:
            sums[-1] = _STALE
    sums = run.sums[block, label]
    anchor = run.anchors[label]
    for column in range(len(values)):
        sums[column] += weight * (values[column] - anchor[column])
    sums[-1] += weight
    run.labels[row] = label


@inline
def _renew_stale_sums(run: Run, block: int) -> None:
    """Make a block's sums anew if any is marked as stale."""
    if run.sums[block, :, -1].sum() != _STALE:
        return
    run.sums[block] = 0.0
    for row in range(block * run.block_size, min((block + 1) * run.block_size, len(run.labels))):
        label = run.labels[row]
        run.labels[row] = -1
        _relabel(run, block, row, label)


@inline
def _place(run: Run, block: int, row: int, label: int, gap: float) -> int:
    """Give a row its label, and the slack of a `gap` to the next centre. Returns 1 if that is a change."""
    run.slack[row] = gap + run.drift[label + 1] * BOUND_MARGIN
    if run.labels[row] == label:
        return 0
    _relabel(run, block, row, label)
    # A row of no weight moves no centre.
    return int(weight_of(run.weights, row) > 0)


@inline
def _assign_rows(run: Run, block: int, chosen: Indices, panel: Cube, found: Vector) -> int:
    """Give up to LANES rows their nearest centre and a new slack. Returns how many labels changed.

    `found` is room for a vector of gaps and then one of labels.
    """
    first, second, nearest = two_nearest(run.rows, chosen, run.centres, panel)
    store(found, 0, root(second) * splat(BOUND_MARGIN) - root(first))
    store(found, LANES, nearest)
    changes = 0
    for lane in range(len(chosen)):
        changes += _place(run, block, chosen[lane], int(found[LANES + lane]), found[lane])
    return changes


@kernel
def _assign_block(run: Run, block: int) -> None:
    """The assignment step for one block: list the rows whose slack is used up, and assign those."""
    due = scratch_indices(_MAX_DUE)
    found = scratch(_TWO_VECTORS)
    panel = run.panels[block : block + 1]
    stop = min((block + 1) * run.block_size, len(run.labels))
    count = 0
    changes = 0
    for top in range(block * run.block_size, stop, _SCAN_ROWS):
        # Every row is written and only the count depends on the test: no branch to mispredict.
        # Unsigned indices spare Numba's check for negative ones.
        for row in range(np.uint64(top), np.uint64(min(top + _SCAN_ROWS, stop))):
            due[np.uint64(count)] = row
            count += int(run.slack[row] <= run.drift[np.uint64(run.labels[row] + 1)])
        # Rows that do not fill a vector wait for the next scan, if there is one.
        is_last_scan = top + _SCAN_ROWS >= stop
        ready = count if is_last_scan else count // LANES * LANES
        for start in range(0, ready, LANES):
            changes += _assign_rows(run, block, due[start : min(start + LANES, ready)], panel, found)
        for i in range(ready, count):
            due[i - ready] = due[i]
        count -= ready
    run.changes[block] = changes
    if len(run.weights):
        _renew_stale_sums(run, block)


@kernel
def _place_rows(run: Run, block: int, due: Indices, found: Nearest) -> None:
    """The assignment step for one block, once the nearest centres of its `due` rows are found."""
    changes = 0
    for i in range(len(due)):
        gap = math.sqrt(found.second[i]) * BOUND_MARGIN - math.sqrt(found.first[i])
        changes += _place(run, block, due[i], found.labels[i], gap)
    run.changes[block] = changes
    if len(run.weights):
        _renew_stale_sums(run, block)


@inline
def _add_up_blocks(run: Run) -> None:
    run.totals[:] = 0.0
    for block in range(len(run.sums)):
        for cluster in range(len(run.totals)):
            for column in range(run.totals.shape[1]):
                run.totals[cluster, column] += run.sums[block, cluster, column]


@inline
def _refill(run: Run, cluster: int) -> None:
    """Give an empty cluster the row that is farthest from its centre, among clusters that can spare one."""
    farthest = 0
    largest_square = -1.0
    for row in range(len(run.rows)):
        square = squared_distance(run.rows[row], run.centres[run.labels[row]])
        if square > largest_square and 0 < weight_of(run.weights, row) < run.totals[run.labels[row], -1]:
            farthest = row
            largest_square = square
    run.sums[:, cluster] = 0.0
    for column in range(run.rows.shape[1]):
        run.anchors[cluster, column] = run.rows[farthest, column]
    _relabel(run, farthest // run.block_size, farthest, cluster)
    run.slack[farthest] = -np.inf
    if len(run.weights):
        _renew_stale_sums(run, farthest // run.block_size)


@inline
def _length_of_mean(totals: Vector, anchor: Vector) -> float:
    square = 0.0
    for column in range(len(anchor)):
        square += (anchor[column] + totals[column] / totals[-1]) ** 2
    return math.sqrt(square)


@kernel
def move_centres(totals: Matrix, anchors: Matrix, on_sphere: bool, centres: Matrix, moves: Vector) -> float:
    """Move each centre to its cluster's mean, and write how far. Returns the sum of the squared moves.

    The arrays are as in `Run`, and no cluster may be empty.
    """
    shift = 0.0
    for cluster in range(len(centres)):
        length = _length_of_mean(totals[cluster], anchors[cluster]) if on_sphere else 1.0
        if length == 0:
            # Opposite rows have no mean direction, and any centre serves them equally.
            moves[cluster] = 0.0
            continue
        square = 0.0
        for column in range(centres.shape[1]):
            mean = (anchors[cluster, column] + totals[cluster, column] / totals[cluster, -1]) / length
            square += (mean - centres[cluster, column]) ** 2
            centres[cluster, column] = mean
        moves[cluster] = np.sqrt(square)
        shift += square
    return shift


@inline
def _add_drift(run: Run) -> None:
    """A row's gap closes by at most its own centre's move, plus the largest move of another."""
    largest = 0.0
    runner_up = 0.0
    for move in run.moves:
        runner_up = max(runner_up, min(largest, move))
        largest = max(largest, move)
    for cluster in range(len(run.moves)):
        move = run.moves[cluster]
        largest_other = runner_up if move == largest else largest
        run.drift[cluster + 1] += move + largest_other


@inline
def _update(run: Run) -> float:
    """The update step. Returns the sum of the centres' squared moves."""
    _add_up_blocks(run)
    for cluster in range(len(run.centres)):
        if run.totals[cluster, -1] == 0:
            _refill(run, cluster)
            _add_up_blocks(run)
    shift = move_centres(run.totals, run.anchors, run.on_sphere, run.centres, run.moves)
    _add_drift(run)
    return shift


@kernel
def restart(run: Run) -> None:
    """Forget all labels, and anchor the clusters at the present centres."""
    run.labels[:] = -1
    run.slack[:] = 0.0
    run.drift[:] = 0.0
    run.sums[:] = 0.0
    for cell in np.ndindex(run.centres.shape):
        run.anchors[cell] = run.centres[cell]


@kernel
def advance(
    run: Run, max_iter: int, assigned: bool, few_changes: int, small_shift: float
) -> tuple[int, bool]:
    """`iterate`, on one thread. With `assigned`, the first iteration's assignment step is already done."""
    for iteration in range(1, max_iter + 1):
        changes = 0
        for block in range(len(run.changes)):
            if iteration > 1 or not assigned:
                _assign_block(run, block)
            changes += run.changes[block]
        shift = _update(run)
        if changes <= few_changes or shift < small_shift:
            return iteration, True
    return max_iter, False


def start_run(rows: Matrix, centres: Matrix, weights: Vector | None = None, on_sphere: bool = False) -> Run:
    """A run on `rows` (n × p) from a copy of `centres` (k × p), with no row assigned yet."""
    k, width = centres.shape
    block_size = block_size_for(rows, k, is_filtered=pays(len(rows), width, k))
    blocks = math.ceil(len(rows) / block_size)
    run = Run(
        rows=rows,
        weights=for_kernel(weights),
        least_weight=0.0 if weights is None else _LEAST_SHARE * float(weights.max()),
        on_sphere=on_sphere,
        block_size=block_size,
        labels=np.empty(len(rows), np.int64),
        slack=np.empty(len(rows)),
        centres=centres.copy(),
        anchors=np.empty((k, width)),
        drift=np.empty(k + 1),
        moves=np.empty(k),
        sums=np.empty((blocks, k, width + 1)),
        totals=np.empty((k, width + 1)),
        changes=indices(blocks),
        panels=new_panels(blocks, width),
    )
    restart(run)
    return run


def assign(run: Run, product: ProductFilter | None = None) -> None:
    """The assignment step, in parallel: give every row its nearest centre, by way of `product` if it helps."""
    count, width = run.rows.shape
    share_due = 1.0 if run.labels[0] < 0 else min(1.0, _DUE_PER_CHANGE * run.changes.sum() / count)
    work = count * (_SCAN_WORK + share_due * row_work(width, len(run.centres)))
    bounds = None if product is None else product.bounds(run.centres, share_due)

    def assign_block(block: int) -> None:
        if bounds is None:
            _assign_block(run, block)
            return
        start = block * run.block_size
        some = slice(start, start + run.block_size)
        due = start + np.flatnonzero(run.slack[some] <= run.drift[run.labels[some] + 1])
        found, _ = bounded_nearest(bounds, due)
        _place_rows(run, block, due, found)

    parallel_map(assign_block, range(len(run.changes)), work)


def cluster_totals(rows: Matrix, weights: Vector | None, centres: Matrix, anchors: Matrix) -> Matrix:
    """Assign some rows once. Returns their `Run.totals`, k × (p + 1), which add up over the parts of a table."""
    run = start_run(rows, centres, weights)
    run.anchors[:] = anchors
    assign(run)
    return np.asarray(run.sums.sum(axis=0))
