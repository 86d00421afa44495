"""Breathing k-means (Fritzke, 2020): add centres where they gain most, and take away the least useful."""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.centres import merge_centres
from agrupa.kernels.hierarchy.linkages import WARD
from agrupa.kernels.hierarchy.tree import Tree, by_height
from agrupa.kernels.jit import Cube, Indices, Matrix, Vector
from agrupa.kernels.partition.lloyd import iterate, start_run
from agrupa.kernels.partition.nearest_centres import nearest_centres
from agrupa.kernels.partition.seeds import greedy_seeds, squares_space
from agrupa.kernels.partition.splits import best_splits
from agrupa.parallel import stage

# What the best split gains, as a share of the cheapest removal, below which a swap of centres seldom pays,
# and never does.
_UNLIKELY, _HOPELESS = 0.6, 0.2


class _Rough(NamedTuple):
    """`utility` is what removing each centre would add to the WCSS."""

    centres: Matrix
    labels: Indices
    first: Vector
    utility: Vector
    wcss: float


def _roughly(rows: Matrix, centres: Matrix, iterations: int) -> _Rough:
    run = start_run(rows, centres)
    iterate(run, iterations, few_changes=len(rows) // (20 * max(len(centres), 25)))
    centres = run.centres
    del run
    labels, first, second = nearest_centres(rows, centres)
    utility = np.bincount(labels, np.subtract(second, first, out=second), len(centres))
    return _Rough(centres, labels, first, np.asarray(utility, float), float(first.sum()))


def _breathe_in(state: _Rough, splits: tuple[Vector, Cube], least: int, most: int) -> Matrix:
    """Split the clusters that gain most: as many as seem to beat the least useful centres, within bounds."""
    gains, halves = splits
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    promising = np.count_nonzero(gains[order] > np.sort(state.utility)[: len(order)])
    chosen, centres = order[: min(max(least, promising), most)], state.centres.copy()
    centres[chosen] = halves[chosen, 0]
    return np.vstack([centres, halves[chosen, 1]])


def _farthest_rows(state: _Rough, count: int) -> Indices:
    """The rows that are farthest from their centres, each from another cluster."""
    far = np.flatnonzero(state.first >= state.first.max() / 3)
    far = far[np.argsort(-state.first[far], kind="stable")]
    return far[np.sort(np.unique(state.labels[far], return_index=True)[1])[:count]]


def _breathe_out(state: _Rough, k: int) -> Matrix:
    """Remove the centres that would be missed least, sparing each one's nearest neighbour."""
    centres, utility = state.centres, state.utility.copy()
    kept = np.ones(len(centres), bool)
    for _ in range(len(centres) - k):
        least = int(np.where(kept, utility, np.inf).argmin())
        kept[least] = False
        neighbour = np.where(kept, np.square(centres[least] - centres).sum(axis=1), np.inf).argmin()
        utility[neighbour] = 1e300
    return centres[kept]


def merged_down(means: Matrix, sizes: Vector, k: int) -> Matrix:
    """The other way out: Ward's method on the centres, until k are left."""
    merges = merge_centres(means, sizes, WARD)
    groups = Tree.from_merges(merges, by_height(merges)).cut(k)
    centres = means[np.unique(groups, return_index=True)[1]]
    shares = sizes / np.bincount(groups, sizes)[groups]
    np.add.at(centres, groups, shares[:, None] * (means - centres[groups]))
    return centres


def breathe(rows: Matrix, centres: Matrix, depth: int, rng: np.random.Generator) -> Matrix:
    """Add and remove `depth` centres while that helps, then fewer, down to one.

    Merging never makes things worse, and removing explores more, so each failure switches between them.
    """
    k, best = len(centres), _roughly(rows, centres, 20)
    first_depth, merges = depth, True
    while depth > 0 and best.wcss > 0:
        with stage("search", 1 - depth / first_depth):
            splits = best_splits(rows, best.labels, best.first, best.centres, rng)
            if splits[0].max() < _HOPELESS * best.utility.min():
                break
            depth = min(depth, 2) if splits[0].max() < _UNLIKELY * best.utility.min() else depth
            more = _breathe_in(best, splits, depth, k if merges else depth)
            # No split finds a small group that straddles two clusters, but its rows are among the farthest.
            more = np.vstack([more, rows[_farthest_rows(best, 3)]])
            state = _roughly(rows, more[: len(rows)], 6)
            sizes = np.bincount(state.labels, minlength=len(state.centres)).astype(float) + 1e-9
            centres = merged_down(state.centres, sizes, k) if merges else _breathe_out(state, k)
            del state
            state = _roughly(rows, centres, 15)
        if state.wcss > best.wcss * (1 - 0.004 / max(k, 20)):
            depth, merges = depth - 1, not merges
        best = min(best, state, key=lambda rough: rough.wcss)
        del state
    return best.centres


def grown(rows: Matrix, centres: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """A warm start for k clusters, from the centres of fewer."""
    while (missing := k - len(centres)) > 0:
        state = _roughly(rows, centres, 5)
        centres = _breathe_in(
            state, best_splits(rows, state.labels, state.first, state.centres, rng), missing, missing
        )
        if k - len(centres) == missing:
            break
    return centres if len(centres) == k else rows[greedy_seeds(squares_space(rows), k, rng)]
