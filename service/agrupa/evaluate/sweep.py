"""The sweep: a sample's clusterings for k = 1, 2, …, and their figures."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agrupa.context import Cost, current, hold, reserve, scope, warn, warn_undefined
from agrupa.evaluate.embedding import embedding_of
from agrupa.evaluate.structure.sample import scored_rows
from agrupa.kernels.hierarchy.tree import Tree
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity import centroids
from agrupa.kernels.validity.silhouette import silhouettes
from agrupa.methods.base import Method, distinct_rows
from agrupa.methods.job_memory import job_memory
from agrupa.parallel import stage
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.schemas.clustering import SweepEntry
from agrupa.tables.table import Table

# What a trial costs in Python, whatever its size.
_TRIAL_OVERHEAD = 2e5
# A long or wide sweep takes fewer rows: as many as keep rows × columns × the highest k below this, but no fewer
# than this many. It also holds a sum for every row and every cluster of every k, and no more than this many.
_MOST_TERMS = 4e6
_FEWEST_ROWS = 1_000
_MOST_SUMS = 8e6
_FEWER = "Lower `k` or `k_range`, or send fewer columns."


def trials_cost(method: Method[Any], sample: Batch, rows: int, k: int, count: int) -> Cost:
    """Clustering `count` tables of up to `rows` rows like the sample's, one on each thread at a time."""
    head = Batch.of_points(sample.points[:rows], sample.metric)
    one = method.trial_cost(sample if rows >= len(sample) else head, k)
    # Beside the fit: its rows, as they are and laid out.
    copies = costs.copies(1, min(rows, len(sample)), 2 * sample.points.shape[1] + 30)
    memory = current().most_threads * (one.memory + copies.memory)
    return Cost(memory, count * (one.work + _TRIAL_OVERHEAD), _FEWER)


def sweep_size(batch: Batch, method: Method[Any], high: int) -> int:
    """The most rows in a sweep up to `high`."""
    affordable = min(_MOST_TERMS / (batch.points.shape[1] * high), 2 * _MOST_SUMS / high**2)
    return int(np.clip(affordable, _FEWEST_ROWS, method.sweep_rows))


def possible_k(sample: Batch, high: int) -> int:
    """`high`, or as many clusters as the rows allow."""
    return min(distinct_rows(sample, high), max(len(sample) - 1, 1))


@dataclass(frozen=True)
class Sweep:
    """The rows at some rising `positions` as Euclidean `points`, their `labelings`, and those silhouette `widths`."""

    positions: Indices
    points: Matrix
    labelings: list[Indices]
    widths: Vector

    @classmethod
    def of(
        cls,
        batch: Batch,
        method: Method[Any],
        positions: Indices,
        high: int,
        settled: Indices | None = None,
    ) -> "Sweep":
        """Up to `high`, or as far as the distinct rows allow. Labels that are `settled` stand in at their k."""
        hold(costs.copies(2, len(positions), batch.points.shape[1]))
        sample = batch.bare(positions)
        if batch.weights is not None:
            # The sample carries the weights already.
            sample = sample.but(table=Table.bare(replace(sample.rows, weights=None)))
        high = possible_k(sample, high)
        if len(sample) < len(batch):
            warn(
                "sampled",
                f"The sweep over k scored a seeded sample of {len(sample):,} rows. The labels are for all rows.",
            )
        # Each row has a label for every k.
        hold(costs.copies(1, len(sample), high))
        ks = range(1, high + 1)
        tree = method.tree(batch)
        rng = np.random.default_rng(method.options.seed)
        with stage("sweep", 0):
            if tree:
                labelings = [tree.cut(k)[positions] for k in ks]
            else:
                with reserve(method.trial_cost(sample, high)):
                    labelings = method.trial_labels(sample, ks, rng, "sweep")
            if settled is not None and settled.max() < high:
                labelings[settled.max()] = settled
            # Beside its sums, each row has a few numbers for each k, and a dozen more.
            by_row = costs.FLOAT_BYTES * (3 * high + 12)
            cost = costs.pass_over_pairs(sample.space, bytes_per_row=by_row)
            with job_memory(cost._replace(advice=_FEWER)) as memory:
                widths = np.array([own.mean() for own in silhouettes(sample.space, labelings, memory)])
        return cls(positions, embedding_of(batch, positions), labelings, widths)

    def entries(self) -> list[SweepEntry]:
        """The figures for each k, with no gaps to references yet."""
        entries = []
        for k, (labels, width) in enumerate(zip(self.labelings, self.widths, strict=True), 1):
            moments = group_moments(self.points, labels, k)
            calinski_harabasz = centroids.calinski_harabasz(moments)
            radii = centroids.summed_radii(self.points, labels, moments)
            davies_bouldin = centroids.davies_bouldin(moments, radii)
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


def lasting_tree(batch: Batch, method: Method[Any]) -> Tree | None:
    """Make what outlasts a sweep before it begins: the method's tree, and any space that samples are cut from."""
    if not batch.metric.is_euclidean:
        _ = batch.space
    return method.tree(batch)


def sweep_entries(batch: Batch, method: Method[Any], high: int) -> list[SweepEntry]:
    """The figures for each k up to `high`, with no references and no verdict."""
    lasting_tree(batch, method)
    with scope():
        rng = np.random.default_rng(method.options.seed)
        return Sweep.of(
            batch, method, scored_rows(batch, sweep_size(batch, method, high), rng), high
        ).entries()
