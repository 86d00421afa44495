"""Groups: a dataset's rows with a label each. Every figure by group is a reduction over these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any

import numpy as np

from agrupa.context import Cost, hold, scope
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.stacking import stack
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.methods.base import NOISE, Clustering
from agrupa.methods.predictors import assignment
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, InMemory, Merge, Part, merge_moments
from agrupa.tables.table import Column, Table

# From a batch to the group of each of its rows; and to some numbers for each, rows × columns.
Labeller = Callable[[Batch], Indices]
Values = Callable[[Batch], Matrix]
# Profiles show this many of a column's levels.
MOST_LEVELS = 50


def labeller_of(clustering: Clustering) -> Labeller:
    """What gives the clustered rows their labels, noise included."""
    labels = clustering.labels
    predictor = clustering.predictor
    if labels is not None:
        return lambda _: labels
    assert predictor
    return lambda batch: assignment(predictor, batch).labels


def telling_columns(columns: list[Column]) -> list[Column]:
    """The columns that say what a cluster is like, features or not. A vector's single numbers say nothing."""
    return [c for c in columns if c.has_values and c.role != "weight" and c.part_of is None]


def all_numbers(table: Table) -> Matrix:
    """rows × the numeric columns among the `telling_columns`."""
    columns = [column for column in telling_columns(table.columns) if column.type == "numeric"]
    if len(columns) == len(table.numeric_features) and all(column.role == "feature" for column in columns):
        return table.numbers
    hold(costs.copies(1, len(table), len(columns)))
    return stack([column.values for column in columns], len(table))


@dataclass(frozen=True)
class Groups:
    """`label` numbers the groups from 0, in the order of their `names` and `sizes`."""

    dataset: Dataset
    label: Labeller
    names: Sequence[Any]
    sizes: Indices

    @classmethod
    def of_clustering(cls, dataset: Dataset, clustering: Clustering, names: Sequence[int]) -> "Groups | None":
        """The clusters, less any noise, under their numbers. None if there are none."""
        if not clustering.k:
            return None
        labels = clustering.labels
        if labels is None:
            assert clustering.sizes is not None
            return cls(dataset, labeller_of(clustering), names, clustering.sizes)
        if labels.min() == NOISE:
            members = np.flatnonzero(labels != NOISE)
            dataset = InMemory(dataset.take(members))
            labels = labels[members]
        sizes = np.bincount(labels, minlength=clustering.k) if clustering.sizes is None else clustering.sizes
        return cls(dataset, lambda _: labels, names, sizes)

    @classmethod
    def of_labels(cls, dataset: Dataset, given: Column | None) -> "Groups | None":
        """The caller's groups that have rows left: by `given`, for each row as sent, or else by the label column."""
        column = given or next((column for column in dataset.columns if column.role == "label"), None)
        if column is None:
            return None

        def level_of(batch: Batch) -> Indices:
            if given:
                return given.values[batch.rows.numbers()].astype(np.int64)
            return next(c for c in batch.table.columns if c.role == "label").values.astype(np.int64)

        if dataset.whole is None:
            sizes = dataset.summary.level_counts[column.name]
        else:
            sizes = np.bincount(level_of(dataset.whole), minlength=len(column.levels))
        names = [level for level, size in zip(column.levels, sizes, strict=True) if size]
        numbers = np.cumsum(sizes > 0) - 1
        if dataset.whole is None:
            return cls(dataset, lambda batch: numbers[level_of(batch)], names, sizes[sizes > 0])
        labels = numbers[level_of(dataset.whole)]
        return cls(dataset, lambda _: labels, names, sizes[sizes > 0])

    @property
    def k(self) -> int:
        """The number of groups."""
        return len(self.names)

    @cached_property
    def weighted_sizes(self) -> Vector | None:
        """Each group's total weight, if the rows have weights."""
        if self.dataset.weighing is None:
            return None
        k = self.k
        totals = self.reduce(lambda batch, labels: np.bincount(labels, batch.weights, k), add, "weights")
        return np.asarray(totals, float)

    @property
    def to_repeats(self) -> float:
        """The factor on weighted moments for variances and quantiles."""
        return self.dataset.weighing.to_repeats if self.dataset.weighing else 1.0

    @property
    def to_effective(self) -> float:
        """The factor on weighted moments and counts for tests."""
        return self.dataset.weighing.to_effective if self.dataset.weighing else 1.0

    def in_memory(self) -> tuple[Batch, Indices]:
        """All rows and their labels, for a dataset that is in memory."""
        batch = self.dataset.whole
        assert batch is not None
        return batch, self.label(batch)

    def reduce(
        self, task: Callable[[Batch, Indices], Part], merge: Merge[Part], stage: str, described: bool = False
    ) -> Part:
        """As `Dataset.reduce`, for a task that also takes the labels. What it holds is released after each batch."""
        label = self.label

        def labelled(batch: Batch) -> Part:
            with scope():
                return task(batch, label(batch))

        return self.dataset.reduce(labelled, merge, stage, described)

    def moments_of(self, values: Values, described: bool = False) -> Moments:
        """groups × columns, with each row counted by its weight."""
        k = self.k
        return self.reduce(
            lambda batch, labels: group_moments(values(batch), labels, k, batch.weights),
            merge_moments,
            "means",
            described,
        )

    @cached_property
    def moments(self) -> Moments:
        """Of the rows' coordinates."""
        # Six arrays, and as many again for each of a few steps of merging.
        hold(costs.copies(30, self.k, len(self.dataset.metric.weights) + 1))
        return self.moments_of(lambda batch: batch.coordinates)

    def cost_of_statistics(self) -> Cost:
        """A figure for every column or level in every group: about 600 bytes as an object, and as JSON."""
        columns = self.dataset.columns
        figures = self.k * sum(1 + min(len(column.levels), MOST_LEVELS) for column in columns)
        work = 500 * figures + 25 * self.dataset.count * len(columns)
        return Cost(600 * figures, work, "Use fewer groups or columns.")
