"""Breathing k-means (Fritzke, 2020): add centres where they gain most, and take away the least useful.

WCSS is the within-cluster sum of squares. The constants here trade time against the chance of a lower one.
"""

from typing import NamedTuple

import numpy as np

from agrupa.kernels.hierarchy.centres import merge_centres
from agrupa.kernels.hierarchy.linkages import WARD
from agrupa.kernels.hierarchy.tree import Tree, by_height
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.iterations import iterate
from agrupa.kernels.partition.lloyd import start_run
from agrupa.kernels.partition.nearest_centres import row_work
from agrupa.kernels.partition.product_filter import ProductFilter, pays
from agrupa.kernels.partition.seeds import greedy_centres
from agrupa.kernels.partition.splits import Splits, best_splits
from agrupa.parallel import stage

# The most Lloyd iterations at each point. Fits that are compared get more than those that only guide a move.
_FIRST_ITERATIONS = 20
_ITERATIONS_AFTER_ADDING = 6
_ITERATIONS_AFTER_REMOVING = 15
_ITERATIONS_WHILE_GROWING = 5
# A rough fit also stops when one row in this many of a mean cluster's changes label. With few clusters that
# would be too many rows, so at least _SETTLED_MIN_K are assumed.
_SETTLED_ONE_IN = 20
_SETTLED_MIN_K = 25
# A breath succeeds if it saves this share of a mean cluster's WCSS, with at least _SUCCESS_MIN_K assumed.
_SUCCESS_SHARE = 0.004
_SUCCESS_MIN_K = 20
# On wide rows, small savings go on for dozens of breaths. A breath whose passes take more than this many
# rough nanoseconds must save more in proportion, up to this many times as much.
_CHEAP_PASS = 4_000_000
_MAX_DEARNESS = 10

# What the best split gains, as a share of the cheapest removal. Below the first, a swap of centres seldom
# pays, and breaths are cut to _SHALLOW_DEPTH. Below the second, the search ends.
_UNLIKELY = 0.6
_HOPELESS = 0.2
_SHALLOW_DEPTH = 2

# Each breath also puts centres on this many far rows: those within this factor of the largest squared distance.
_FAR_ROWS = 3
_FAR_FACTOR = 3
# Added to sizes, since Ward's method divides by them and a cluster may be empty.
_TINY_SIZE = 1e-9
# The utility of a centre that is spared: above any real one, and below the inf of those already removed.
_FROZEN = 1e300


class _RoughFit(NamedTuple):
    """k-means after a few iterations."""

    centres: Matrix  # k × p
    labels: Indices  # (n,)
    squares: Vector  # (n,): each row's squared distance to its centre
    utility: Vector  # (k,): what removing each centre would add to the WCSS
    wcss: float


def _fit_roughly(product: ProductFilter, centres: Matrix, max_iter: int) -> _RoughFit:
    rows = product.rows
    k = len(centres)
    run = start_run(rows, centres)
    iterate(run, product, max_iter, few_changes=len(rows) // (_SETTLED_ONE_IN * max(k, _SETTLED_MIN_K)))
    centres = run.centres
    # Free the run's arrays before making others of that length.
    del run
    labels, first, second = product.nearest_centres(centres)
    losses = np.subtract(second, first, out=second)
    utility = np.asarray(np.bincount(labels, losses, k), float)
    return _RoughFit(centres, labels, first, utility, float(first.sum()))


def _breathe_in(fit: _RoughFit, splits: Splits, at_least: int, at_most: int) -> Matrix:
    """The centres after splitting the clusters that gain most.

    As many are split as seem to beat the least useful centres, within bounds, and none that gains nothing.
    """
    gains, halves = splits
    by_gain = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    promising = np.count_nonzero(gains[by_gain] > np.sort(fit.utility)[: len(by_gain)])
    chosen = by_gain[: min(max(at_least, promising), at_most)]
    centres = fit.centres.copy()
    centres[chosen] = halves[chosen, 0]
    return np.vstack([centres, halves[chosen, 1]])


def _farthest_rows(fit: _RoughFit) -> Indices:
    """Up to _FAR_ROWS rows that are farthest from their centres, each from another cluster."""
    far = np.flatnonzero(fit.squares >= fit.squares.max() / _FAR_FACTOR)
    far = far[np.argsort(-fit.squares[far], kind="stable")]
    _, first_of_each_cluster = np.unique(fit.labels[far], return_index=True)
    return far[np.sort(first_of_each_cluster)[:_FAR_ROWS]]


def _remove_least_useful(fit: _RoughFit, k: int) -> Matrix:
    """The k centres left after removing those that would be missed least.

    A removed centre's nearest neighbour is spared: two close centres each seem useless, but one is needed.
    """
    centres = fit.centres
    utility = fit.utility.copy()
    is_kept = np.ones(len(centres), bool)
    for _ in range(len(centres) - k):
        removed = int(np.where(is_kept, utility, np.inf).argmin())
        is_kept[removed] = False
        squares = np.square(centres[removed] - centres).sum(axis=1)
        neighbour = np.where(is_kept, squares, np.inf).argmin()
        utility[neighbour] = _FROZEN
    return centres[is_kept]


def merged_down(means: Matrix, sizes: Vector, k: int) -> Matrix:
    """k centres (k × p), by Ward's method (1963) on m clusters with these `means` (m × p) and `sizes` (m,)."""
    merges = merge_centres(means, sizes, WARD)
    groups = Tree.from_merges(merges, by_height(merges)).cut(k)
    # Each group's mean is taken as an offset from its first member, so large values keep their digits.
    _, first_members = np.unique(groups, return_index=True)
    centres = means[first_members]
    shares = sizes / np.bincount(groups, sizes)[groups]
    np.add.at(centres, groups, shares[:, None] * (means - centres[groups]))
    return centres


def _breathe_out(fit: _RoughFit, k: int, by_merging: bool) -> Matrix:
    """k centres from a fit that has more."""
    if not by_merging:
        return _remove_least_useful(fit, k)
    sizes = np.bincount(fit.labels, minlength=len(fit.centres)).astype(float) + _TINY_SIZE
    return merged_down(fit.centres, sizes, k)


def _one_breath(
    product: ProductFilter, fit: _RoughFit, splits: Splits, depth: int, by_merging: bool
) -> _RoughFit:
    """The fit after adding about `depth` centres, or more if they are merged, and going back to as many as before."""
    rows = product.rows
    k = len(fit.centres)
    centres = _breathe_in(fit, splits, at_least=depth, at_most=k if by_merging else depth)
    # No split finds a small group that straddles two clusters, but its rows are among the farthest.
    centres = np.vstack([centres, rows[_farthest_rows(fit)]])
    # There cannot be more clusters than rows.
    centres = centres[: len(rows)]
    centres = _breathe_out(_fit_roughly(product, centres, _ITERATIONS_AFTER_ADDING), k, by_merging)
    return _fit_roughly(product, centres, _ITERATIONS_AFTER_REMOVING)


def _least_saving(rows: Matrix, k: int) -> float:
    """The share of the WCSS that repays a breath."""
    count, width = rows.shape
    dearness = count * row_work(width, k) / _CHEAP_PASS if pays(count, width, k) else 1.0
    return _SUCCESS_SHARE * min(max(dearness, 1.0), _MAX_DEARNESS) / max(k, _SUCCESS_MIN_K)


def breathe(product: ProductFilter, centres: Matrix, depth: int, rng: np.random.Generator) -> Matrix:
    """The best centres (k × p) that breathing finds for a filter's rows, starting from `centres` (k × p).

    It adds and removes `depth` centres while that helps, then fewer, down to one. Merging centres never makes
    things worse, and removing them explores more, so each failure switches between the two.
    """
    success_ratio = 1 - _least_saving(product.rows, len(centres))
    best = _fit_roughly(product, centres, _FIRST_ITERATIONS)
    first_depth = depth
    by_merging = True
    while depth > 0 and best.wcss > 0:
        with stage("search", 1 - depth / first_depth):
            splits = best_splits(product.rows, best.labels, best.squares, best.centres, rng)
            best_gain = splits.gains.max()
            least_loss = best.utility.min()
            if best_gain < _HOPELESS * least_loss:
                break
            if best_gain < _UNLIKELY * least_loss:
                depth = min(depth, _SHALLOW_DEPTH)
            fit = _one_breath(product, best, splits, depth, by_merging)
        if fit.wcss > best.wcss * success_ratio:
            depth -= 1
            by_merging = not by_merging
        if fit.wcss < best.wcss:
            best = fit
        # A fit that lost must not hold its memory through the next breath.
        del fit
    return best.centres


def grown(rows: Matrix, centres: Matrix, k: int, rng: np.random.Generator) -> Matrix:
    """A warm start (k × p) for k clusters, by splitting the clusters of fewer `centres`.

    If splitting cannot give k, it is a fresh greedy start.
    """
    product = ProductFilter(rows)
    while len(centres) < k:
        missing = k - len(centres)
        fit = _fit_roughly(product, centres, _ITERATIONS_WHILE_GROWING)
        splits = best_splits(rows, fit.labels, fit.squares, fit.centres, rng)
        if not splits.gains.any():
            break
        centres = _breathe_in(fit, splits, at_least=missing, at_most=missing)
    if len(centres) == k:
        return centres
    return greedy_centres(rows, k, rng)
