"""`k: "auto"`: the sweep, and the choice."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from agrupa.context import Cost, current, hold, scope, warn, warn_undefined
from agrupa.errors import OptionError, TooLargeError
from agrupa.evaluate.embedding import embedding_of
from agrupa.evaluate.null_test import REFERENCES
from agrupa.evaluate.outliers import first_ids, outlying_rows, tiny_clusters, warn_of_outliers
from agrupa.evaluate.quality import silhouette_cost
from agrupa.evaluate.verdict import Sweep, judge, mean_silhouettes, trial_size
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices
from agrupa.kernels.resampling import in_proportion
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity import centroids
from agrupa.methods.base import Method, distinct_rows
from agrupa.parallel import stage
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import sample_of
from agrupa.prepare.weights import Weighing
from agrupa.schemas.clustering import ClusteringOptions, Selection, Structure, SweepEntry
from agrupa.tables.table import Table

DEFAULT_RANGE = (1, 10)
# The sweep's memory grows with the square of this.
MAX_SWEEP = 100
# What a trial costs in Python, whatever its size.
_TRIAL_OVERHEAD = 2e5


def checked_range(options: ClusteringOptions) -> tuple[int, int]:
    """The lowest and the highest k to choose from."""
    if options.k_range and options.k != "auto":
        raise OptionError('`k_range` belongs to `k` "auto".', option="k_range")
    low, high = options.k_range or DEFAULT_RANGE
    if low > high:
        raise OptionError("`k_range` is [low, high], with low no larger than high.", option="k_range")
    if high > MAX_SWEEP:
        raise TooLargeError(
            f"`k_range` may reach {MAX_SWEEP} at most. Give a larger `k` as a number.", option="k_range"
        )
    return low, high


def trials_cost(method: Method[Any], sample: Batch, rows: int, k: int, count: int) -> Cost:
    """Clustering `count` tables of up to `rows` rows like the sample's, one on each thread at a time."""
    one = method.trial_cost(sample if rows >= len(sample) else sample.bare(np.arange(rows)), k)
    # Beside the fit: a few copies of its rows, and the differences between every two means.
    width = sample.points.shape[1]
    judging = (
        costs.copies(1, min(rows, len(sample)), 7 * width + 30).memory + costs.copies(4, k * k, width).memory
    )
    memory = current().most_threads * (one.memory + judging)
    return Cost(
        memory, count * (one.work + _TRIAL_OVERHEAD), "Lower `k` or `k_range`, or send fewer columns."
    )


def _scored_rows(batch: Batch, most: int, rng: np.random.Generator) -> Indices:
    """Up to `most` rising positions. Weighted rows are drawn by weight, and only to their effective number.

    None is repeated, since copies of a row would pass for a tight group.
    """
    if batch.weights is None:
        return sample_of(len(batch), most, rng)
    size = min(most, round(Weighing.of(batch.weights).effective_size))
    # Shuffled, so that no pattern in the rows' order falls in step with the draws.
    order = rng.permutation(len(batch))
    return np.unique(order[in_proportion(batch.weights[order], size, rng)])


def _sweep(batch: Batch, method: Method[Any], low: int, high: int, rng: np.random.Generator) -> Sweep:
    """Cluster a sample for k from 1 to `high`, or as far as its distinct rows allow."""
    positions = _scored_rows(batch, method.sweep_rows, rng)
    hold(costs.copies(2, len(positions), batch.points.shape[1]))
    sample = batch.bare(positions)
    if batch.weights is not None:
        # The sample carries the weights already.
        sample = sample.but(table=Table.bare(replace(sample.rows, weights=None)))
    most = min(distinct_rows(sample, high), max(len(sample) - 1, 1))
    high = min(high, most)
    if low > high:
        raise OptionError(
            f"`k_range` starts at {low}, but the distinct rows allow only {most}.", option="k_range"
        )
    if len(sample) < len(batch):
        warn(
            "sampled",
            f"The sweep over k scored a seeded sample of {len(sample):,} rows. The labels are for all rows.",
        )
    # Each row has a label for every k, and a sum of distances for every cluster of every k.
    hold(costs.copies(1, len(sample), high * (high + 1) // 2 + 4 * high))
    hold(silhouette_cost(sample.space, len(sample)))
    hold(method.trial_cost(sample, high))
    embedding = embedding_of(batch, positions)
    ks = range(1, high + 1)
    tree = method.tree(batch)
    with stage("sweep", 0):
        labelings = (
            [tree.cut(k)[positions] for k in ks] if tree else method.trial_labels(sample, ks, rng, "sweep")
        )
        return Sweep(sample, embedding, labelings, mean_silhouettes(sample, labelings))


def _entries(sweep: Sweep) -> list[SweepEntry]:
    points = sweep.embedding.points
    entries = []
    for k, (labels, width) in enumerate(zip(sweep.labelings, sweep.widths, strict=True), 1):
        moments = group_moments(points, labels, k)
        calinski_harabasz = centroids.calinski_harabasz(moments)
        davies_bouldin = centroids.davies_bouldin(moments, centroids.summed_radii(points, labels, moments))
        if k > 1 and None in (calinski_harabasz, davies_bouldin):
            warn_undefined(
                "An index in the sweep", "at some k the clusters have no spread, or share a centre"
            )
        entry = SweepEntry(
            k=k,
            wcss=float(moments.squares.sum()),
            silhouette=width if k > 1 else None,
            calinski_harabasz=calinski_harabasz,
            davies_bouldin=davies_bouldin,
            gap=0.0 if k == 1 else None,
            gap_se=0.0 if k == 1 else None,
        )
        entries.append(entry)
    return entries


def _keep_outside_scope(batch: Batch, method: Method[Any]) -> Tree | None:
    """Make what outlasts a sweep before it begins: the method's tree, and any space that samples are cut from."""
    if not batch.metric.is_euclidean:
        _ = batch.space
    return method.tree(batch)


def sweep_entries(batch: Batch, method: Method[Any], high: int) -> list[SweepEntry]:
    """The figures for each k up to `high`, with no references and no verdict."""
    _keep_outside_scope(batch, method)
    with scope():
        return _entries(_sweep(batch, method, 1, high, np.random.default_rng(method.options.seed)))


def _elbow(entries: list[SweepEntry]) -> int | None:
    """The k where the WCSS curve lies farthest below the line between its ends."""
    wcss = np.array([entry.wcss for entry in entries])
    if len(wcss) < 3 or wcss[0] <= wcss[-1]:
        return None
    return entries[int(np.argmax(np.linspace(wcss[0], wcss[-1], len(wcss)) - wcss))].k


def _with_room_for_outliers(labels_at: Callable[[int], Indices], groups: int, high: int) -> int:
    """The least k that leaves `groups` clusters once outlying rows have taken theirs."""
    best = groups
    most = 0
    for k in range(groups, high + 1):
        found = k - len(tiny_clusters(np.bincount(labels_at(k))))
        if found > most:
            best = k
            most = found
        if most >= groups:
            break
    return best


def _with_heights(selection: Selection, tree: Tree, low: int, high: int) -> Selection:
    """With the height of the merge below each k, and the k at the largest jump between two."""
    # Entry i is the merge from i + 2 clusters to i + 1.
    heights = np.append(tree.heights[::-1][:high], 0)[:high]
    entries = [
        entry.updated(height=heights[entry.k - 2]) if entry.k > 1 else entry for entry in selection.sweep
    ]
    first = max(low, 2)
    jumps = -np.diff(heights)[first - 2 :]
    return selection.updated(sweep=entries, jump_k=int(jumps.argmax()) + first if len(jumps) else None)


def choose_k(batch: Batch, method: Method[Any], labels_at: Callable[[int], Indices]) -> Selection:
    """The choice of k within the options' range. `labels_at` makes the real fit of all the batch's rows."""
    low, high = checked_range(method.options)
    rng = np.random.default_rng(method.options.seed)
    tree = _keep_outside_scope(batch, method)
    verdict = None
    with scope():
        sweep = _sweep(batch, method, low, high, rng)
        entries = _entries(sweep)
        high = len(entries)
        if high > 1:
            tables = 2 * REFERENCES + 1
            rows = min(len(sweep.batch), trial_size(method, high))
            # Drawing a reference table takes about ten more of its size.
            hold(costs.copies(tables + 10, rows, sweep.embedding.points.shape[1]))
            hold(trials_cost(method, sweep.batch, rows, high, tables * high))
            verdict = judge(sweep, method, low, rng)
    k = 1
    structure: Structure = "none"
    reason = "the rows or `k_range` allow no more"
    if verdict:
        structure = verdict.structure
        reason = verdict.reason
        gaps = zip(entries, verdict.baseline.gap, verdict.baseline.gap_error, strict=True)
        entries = [entry.updated(gap=gap, gap_se=error) for entry, gap, error in gaps]
    if verdict and (structure != "none" or low > 1):
        if tree:
            labels_at = tree.cut
        elif len(sweep.batch) == len(batch):
            labels_at = dict(enumerate(sweep.labelings, 1)).__getitem__
        k = _with_room_for_outliers(labels_at, verdict.k, high)
        if k > verdict.k:
            reason += f"; {k - verdict.k} more hold only outlying rows"
        if structure == "none":
            reason += "; `k_range` rules out 1"
    elif verdict:
        outlying = outlying_rows(sweep.labelings[1 + int(sweep.widths[1:].argmax())])
        warn_of_outliers(
            first_ids(sweep.batch, outlying), len(outlying), "would take a cluster, which is not structure"
        )
    shown = entries[low - 1 :]
    selection = Selection(
        k=k,
        structure=structure,
        reason=f"k = {k}: {reason}.",
        elbow_k=_elbow(shown),
        rows_scored=len(sweep.batch),
        sweep=shown,
    )
    return _with_heights(selection, tree, low, high) if tree else selection
