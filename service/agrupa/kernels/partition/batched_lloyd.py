"""Lloyd's iterations on rows that are seen in batches: the centres go out, and sums and counts come back."""

from collections.abc import Callable
from operator import add
from typing import Any, NamedTuple

import numpy as np

from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.partition.breathing import merged_down
from agrupa.kernels.partition.lloyd import cluster_totals, move_centres
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.seeds import spread_seeds, squares_space
from agrupa.parallel import stage

# One pass: takes a task for a batch's rows and weights, and a merge of two outcomes. Returns the merged outcome.
Reduce = Callable[[Callable[[Matrix, Vector | None], Any], Callable[[Any, Any], Any]], Any]
# Far rows to look at for each cluster, so that one large far group does not hide the others.
_FAR_ROWS_PER_CLUSTER = 50
# More than any source has rows.
_LARGEST_SIZE = 1e15


class _FarRow(NamedTuple):
    square: float
    label: int
    row: Vector
    weight: float


class BatchedFit(NamedTuple):
    """`centres` are the means of the clusters that `previous`, the centres before them, gave."""

    centres: Matrix
    previous: Matrix
    iterations: int
    settled: bool


def _totals(reduce: Reduce, centres: Matrix, anchors: Matrix) -> Matrix:
    """k × (p + 1): each cluster's summed offsets from its anchor, then its count."""
    return np.asarray(reduce(lambda rows, weights: cluster_totals(rows, weights, centres, anchors), add))


def _farthest(reduce: Reduce, centres: Matrix, count: int) -> list[_FarRow]:
    """Up to `count` rows that lie off their centres, farthest first; of equals, the earlier."""

    def in_batch(rows: Matrix, weights: Vector | None) -> list[_FarRow]:
        labels, squares, _ = nearest_centres(rows, centres)
        if weights is None:
            weights = np.ones(len(rows))
        squares[weights == 0] = 0
        rank = min(count, len(squares))
        far = np.flatnonzero((squares >= np.partition(squares, -rank)[-rank]) & (squares > 0))
        far = far[np.argsort(-squares[far], kind="stable")[:count]]
        return [_FarRow(squares[row], labels[row], rows[row].copy(), weights[row]) for row in far]

    def merge(first: list[_FarRow], second: list[_FarRow]) -> list[_FarRow]:
        return sorted(first + second, key=lambda far: -far.square)[:count]

    return list(reduce(in_batch, merge))


def _refill_empty(reduce: Reduce, centres: Matrix, anchors: Matrix, totals: Matrix) -> bool:
    """Give each empty cluster the farthest row of one that can spare it. Returns whether there were enough."""
    empty = np.flatnonzero(totals[:, -1] == 0).tolist()
    if not empty:
        return True
    for far in _farthest(reduce, centres, len(centres)):
        if empty and totals[far.label, -1] > far.weight:
            cluster = empty.pop(0)
            totals[far.label] -= far.weight * np.append(far.row - anchors[far.label], 1)
            anchors[cluster] = far.row
            totals[cluster, -1] = far.weight
    return not empty


def with_far_groups(reduce: Reduce, centres: Matrix, rng: np.random.Generator) -> Matrix:
    """Centres from a sample can miss a small, far group. Try more at the farthest rows, and keep the best k."""
    k = len(centres)
    far = np.array([found.row for found in _farthest(reduce, centres, _FAR_ROWS_PER_CLUSTER * k)])
    if not len(far):
        return centres
    more = np.vstack([centres, far[spread_seeds(squares_space(far), count_distinct(far, k), None, rng)]])
    totals = _totals(reduce, more, more)
    used = totals[:, -1] > 0
    means = more[used] + totals[used, :-1] / totals[used, -1:]
    # The merging takes sizes on the scale of counts, whatever that of the weights.
    sizes = np.minimum(totals[used, -1] / min(totals[used, -1].min(), 1), _LARGEST_SIZE)
    return merged_down(means, sizes, k) if len(means) > k else centres


def batched_lloyd(
    reduce: Reduce, start: Matrix, max_iter: int, small_shift: float, on_sphere: bool
) -> BatchedFit | None:
    """Iterate from the k × p `start`. None if there are fewer than k distinct rows.

    Labels are not kept. The anchors stay put, so unchanged labels give exactly the same centres.
    """
    centres = start.copy()
    anchors = start.copy()
    for iteration in range(1, max_iter + 1):
        previous = centres.copy()
        with stage("iterations", (iteration - 1) / max_iter):
            totals = _totals(reduce, centres, anchors)
            if not _refill_empty(reduce, centres, anchors, totals):
                return None
        shift = move_centres(totals, anchors, on_sphere, centres, np.empty(len(centres)))
        if (shift == 0 and iteration > 1) or shift < small_shift:
            return BatchedFit(centres, previous, iteration, settled=True)
    return BatchedFit(centres, previous, max_iter, settled=False)
