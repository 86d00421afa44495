"""The figures of a k-means fit, from totals that any number of batches can add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from agrupa.context import reserve, warn
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.kernels.validity.centroids import between_ss
from agrupa.methods.base import Clustering
from agrupa.methods.predictors import Prototypes
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import merge_moments
from agrupa.schemas.base import Answer, Array


class Iteration(Answer):
    iteration: int
    centroids: Array[list[float | None]]
    wcss: float


class KMeansFigures(Answer):
    centroids: Array[list[float | None]]
    """In original units; for coded categories, the share of each indicator."""
    wcss: float
    """The within-cluster sum of squares, in scaled units."""
    wcss_by_cluster: Array[float]
    total_ss: float
    between_ss: float
    iterations: int
    converged: bool
    steps: list[Iteration] | None = None

    def reordered(self, order: Indices) -> Self:
        figures = self.updated(
            centroids=np.asarray(self.centroids)[order],
            wcss_by_cluster=np.asarray(self.wcss_by_cluster)[order],
        )
        steps = [step.updated(centroids=np.asarray(step.centroids)[order]) for step in self.steps or ()]
        return figures.updated(steps=steps) if steps else figures


@dataclass(frozen=True)
class Totals:
    """What the figures need of the rows, for clusters that are still numbered as their centres are."""

    # Of the points by their labels, and of the rows in original units by the clusters that the centres came from.
    points: Moments
    original: Moments
    in_order_of_appearance: list[int]
    labels_changed: bool
    sizes: Indices

    @classmethod
    def of(cls, batch: Batch, labels: Indices, members: Indices, k: int) -> "Totals":
        """`members` are the labels of the iteration before, which differ only if it was stopped early."""
        changed = members is not labels and not np.array_equal(members, labels)
        points = group_moments(batch.points, labels, k, batch.weights)
        if batch.points is batch.table.numbers and not changed:
            original = points
        else:
            coding = batch.preprocessor.step(Coding)
            with reserve(costs.copies(2 if coding.encode else 0, *batch.coded.shape)):
                original = group_moments(
                    coding.coded(batch.table, batch.table.numbers), members, k, batch.weights
                )
        sizes = (
            points.size[:, 0].astype(np.int64) if batch.weights is None else np.bincount(labels, minlength=k)
        )
        return cls(
            points, original, _in_order_of_appearance(labels, int(np.count_nonzero(sizes))), changed, sizes
        )

    def merge(self, later: "Totals") -> "Totals":
        """Those of two batches together."""
        return Totals(
            merge_moments(self.points, later.points),
            merge_moments(self.original, later.original),
            list(dict.fromkeys(self.in_order_of_appearance + later.in_order_of_appearance)),
            self.labels_changed or later.labels_changed,
            self.sizes + later.sizes,
        )


def _in_order_of_appearance(labels: Indices, distinct: int) -> list[int]:
    """The labels that occur, of which there are `distinct`. They seldom take more than the first rows to find."""
    found: dict[int, None] = {}
    start = 0
    while len(found) < distinct:
        found |= dict.fromkeys(labels[start : 2 * start + 256].tolist())
        start = 2 * start + 256
    return list(found)


def clustering_of(
    centres: Matrix,
    totals: Totals,
    iterations: int,
    settled: bool,
    keeps_order: bool,
    steps: Sequence[Totals] = (),
) -> Clustering:
    """All but the labels. Clusters are numbered as they first appear, unless it `keeps_order` of the centres."""
    k = len(centres)
    order = np.arange(k)
    moments = totals.points
    if not keeps_order:
        order = np.array(list(dict.fromkeys([*totals.in_order_of_appearance, *range(k)])))
        moments = moments.group(order)
    by_cluster = moments.squares.sum(axis=1)
    between = between_ss(moments)
    total = float(by_cluster.sum()) + between
    if totals.labels_changed:
        # Stopped early, the centres are not quite the means. WCSS is to the centres, as in scikit-learn.
        off_centre = (moments.anchor - centres[order]) + moments.offset
        by_cluster = by_cluster + (moments.size * off_centre**2).sum(axis=1)
        between = total - by_cluster.sum()
    converged = settled or not totals.labels_changed
    if not converged:
        warn(
            "not_converged",
            f"Labels were still changing after {iterations:,} iterations. Raise `max_iter`.",
        )
    history = [
        Iteration(iteration=number, centroids=step.original.mean[order], wcss=step.points.squares.sum())
        for number, step in enumerate(steps, 1)
    ]
    figures = KMeansFigures(
        centroids=totals.original.mean[order],
        wcss=by_cluster.sum(),
        wcss_by_cluster=by_cluster,
        total_ss=total,
        between_ss=between,
        iterations=iterations,
        converged=converged,
        steps=history or None,
    )
    return Clustering(
        k, None, Prototypes(centres, np.argsort(order)), figures.sparse(), sizes=totals.sizes[order]
    )
