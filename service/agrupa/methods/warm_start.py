"""Where a refit starts: an earlier model's clusters, merged or split until there are k."""

from typing import NamedTuple

import numpy as np

from agrupa.context import hold, reserve
from agrupa.kernels.density.hdbscan import NOISE
from agrupa.kernels.duplicates import count_distinct
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.search import quick_centres
from agrupa.kernels.statistics.moments import group_moments
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch

# After more merges or splits than this, little is left of the earlier clusters to start from.
_MOST_CHANGES = 20


class WarmStart(NamedTuple):
    """The positions of the `rows` that count, and their `labels`, of which none is unused."""

    rows: Indices
    labels: Indices


def _merge_closest(points: Matrix, labels: Indices) -> None:
    """Merge the cluster that is cheapest to lose, by Ward's criterion, into its nearest."""
    sizes = np.bincount(labels)
    means = group_moments(points, labels, len(sizes)).mean
    best = (np.inf, 0, 0)
    for cluster in range(1, len(sizes)):
        squares = np.square(means[:cluster] - means[cluster]).sum(axis=1)
        rises = squares / (1 / sizes[:cluster] + 1 / sizes[cluster])
        best = min(best, (float(rises.min()), int(rises.argmin()), cluster))
    _, kept, gone = best
    labels[labels == gone] = kept
    labels[labels > gone] -= 1


def _halves(points: Matrix, members: Indices) -> tuple[float, Indices]:
    """What splitting a cluster in two takes off the sum of squares, and the members that would leave."""
    own = points[members]
    if count_distinct(own, 2) < 2:
        return 0.0, members[:0]
    sides, squares, _ = nearest_centres(own, quick_centres(own, 2, np.random.default_rng(0)))
    return float(group_moments(own).squares.sum() - squares.sum()), members[sides == 1]


def _split_until(points: Matrix, labels: Indices, k: int) -> bool:
    """Split the cluster that gains most by it, again and again. Returns whether that has made k."""
    splits = {own: _halves(points, np.flatnonzero(labels == own)) for own in range(labels.max() + 1)}
    for new in range(len(splits), k):
        parent = max(splits, key=lambda own: splits[own][0])
        gain, leaving = splits[parent]
        if not gain > 0:
            return False
        labels[leaving] = new
        for own in (parent, new):
            splits[own] = _halves(points, np.flatnonzero(labels == own))
    return True


def warm_start(batch: Batch, earlier: Indices, k: int) -> WarmStart | None:
    """From the labels that an `earlier` model gives the batch. None if they cannot be made into k clusters."""
    hold(costs.copies(3, len(batch), 1))
    is_counted = earlier != NOISE
    rows = np.flatnonzero(is_counted if batch.weights is None else is_counted & (batch.weights > 0))
    used, labels = np.unique(earlier[rows], return_inverse=True)
    if not len(used) or abs(len(used) - k) > _MOST_CHANGES:
        return None
    if len(used) == k:
        return WarmStart(rows, labels)
    with reserve(costs.copies(4, len(rows), batch.points.shape[1] + 4)):
        # Only Gower's points have gaps. They run from 0 to 1.
        points = np.nan_to_num(batch.points[rows], nan=0.5)
        for _ in range(len(used) - k):
            _merge_closest(points, labels)
        if len(used) < k and not _split_until(points, labels, k):
            return None
    return WarmStart(rows, labels)
