"""A Dataset: all the rows of a request, seen as batches. In memory it is one batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from agrupa.errors import TableError
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.moments import Moments, combine, group_moments
from agrupa.prepare.batch import Batch
from agrupa.prepare.centres import merge_probes, probe_of
from agrupa.prepare.metric import Metric
from agrupa.prepare.steps import Preprocessor, Step
from agrupa.prepare.weights import Weighing
from agrupa.tables.rows import Omissions
from agrupa.tables.table import Column, Table
from agrupa.tables.vectors import sent_name

Part = TypeVar("Part")
Task = Callable[[Batch], Part]
Merge = Callable[[Part, Part], Part]


def sample_of(count: int, most: int, rng: np.random.Generator) -> Indices:
    """Up to `most` of `count` positions, in order."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def merge_moments(first: Moments, second: Moments) -> Moments:
    """The moments of two batches together."""
    return combine([first, second])


def merge_each(merge: Merge[Any]) -> Merge[list[Any]]:
    """A merge of two lists, entry by entry."""
    return lambda first, second: [merge(a, b) for a, b in zip(first, second, strict=True)]


def level_counts(column: Column, weights: Vector | None = None) -> Any:
    """How many rows, or how much of their weight, has each of a categorical column's levels."""
    known = ~np.isnan(column.values)
    levels = column.values[known].astype(np.int64)
    return np.bincount(levels, None if weights is None else weights[known], len(column.levels))


@dataclass(frozen=True)
class Summary:
    """What one pass over the rows tells about their features and label."""

    # How many rows each batch kept, by the number of its first row.
    batch_sizes: dict[int, int]
    # Of each numeric feature.
    moments: Moments
    level_counts: dict[str, Indices]
    omissions: Omissions
    # The numeric features of a few rows.
    probe: Matrix

    @classmethod
    def of(cls, table: Table) -> "Summary":
        """That of one batch's table."""
        counted = [c for c in table.columns if c.role in ("feature", "label") and c.is_categorical]
        counts = {column.name: level_counts(column) for column in counted}
        probe = probe_of(table.numbers, table.rows)
        return cls({table.rows.first: len(table)}, table.summary, counts, table.rows.omissions(), probe)

    def merge(self, later: "Summary") -> "Summary":
        """That of two runs of batches together."""
        counts = {}
        for name, own in self.level_counts.items():
            # A level that a model has not seen is counted past the last, in the batches that have one.
            shorter, longer = sorted((own, later.level_counts[name]), key=len)
            counts[name] = longer + np.pad(shorter, (0, len(longer) - len(shorter)))
        moments = merge_moments(self.moments, later.moments)
        omissions = self.omissions.merge(later.omissions)
        probe = merge_probes(self.probe, later.probe)
        return Summary(self.batch_sizes | later.batch_sizes, moments, counts, omissions, probe)

    @cached_property
    def count(self) -> int:
        """The number of rows that are kept."""
        return sum(self.batch_sizes.values())

    def names_with_gaps(self, features: list[Column]) -> list[str]:
        """The features that have a missing cell."""
        numbers_known = iter(self.moments.size.tolist())
        names = []
        for feature in features:
            known = self.level_counts[feature.name].sum() if feature.is_categorical else next(numbers_known)
            if known < self.count:
                names.append(sent_name(feature))
        return list(dict.fromkeys(names))


class Dataset(ABC):
    """Work on all rows is written once, as a task for one batch and a merge of two outcomes.

    Tasks and merges may be pickled and run elsewhere, so they must not refer to the dataset itself.
    """

    # Every column's name, type, role and levels. Their cells are in the batches.
    columns: list[Column]
    preprocessor: Preprocessor
    # All the rows, if they are in memory.
    whole: Batch | None = None

    @property
    def features(self) -> list[Column]:
        """The columns that are analysed."""
        if self.whole is not None:
            return self.whole.table.features
        return [column for column in self.columns if column.role == "feature"]

    @cached_property
    def summary(self) -> Summary:
        """Counts and moments of the tables, as the steps so far leave them."""
        return self.reduce(lambda batch: Summary.of(batch.table), Summary.merge, "summary", with_empty=True)

    @property
    def count(self) -> int:
        """The number of rows that are kept."""
        return self.summary.count if self.whole is None else len(self.whole)

    @cached_property
    def weighing(self) -> Weighing | None:
        """What the row weights add up to, if there are any. They are known once the first step is applied."""
        in_column = any(column.role == "weight" for column in self.columns)
        if not (in_column if self.whole is None else self.whole.weights is not None):
            return None
        weighing = self.reduce(
            lambda batch: Weighing.of(np.asarray(batch.weights)), Weighing.merge, "weights"
        )
        if not weighing.count:
            raise TableError(
                "Every row has a weight of 0.", option="weight_column" if in_column else "weights"
            )
        return weighing

    def moments_of(self, values: Callable[[Batch], Matrix]) -> Moments:
        """1 × columns: those of some numbers of each row, with rows repeated by their weights. That takes one pass."""
        moments = self.reduce(
            lambda batch: group_moments(values(batch), weights=batch.weights), merge_moments, "means"
        )
        return moments.times(self.weighing.to_repeats) if self.weighing else moments

    def then(self, step: Step) -> "Dataset":
        """With one more step applied."""
        following = self._with_step(step)
        if not step.changes_cells and "summary" in vars(self):
            following.summary = self.summary
        if self.preprocessor.steps and "weighing" in vars(self):
            following.weighing = self.weighing
        return following

    def sample(self, most: int, rng: np.random.Generator) -> Batch:
        """Up to `most` rows in memory: the same ones wherever the table is, and however it is split."""
        return self.take(sample_of(self.count, most, rng))

    @property
    @abstractmethod
    def metric(self) -> Metric:
        """What the points are measured by."""

    @abstractmethod
    def _with_step(self, step: Step) -> "Dataset": ...

    @abstractmethod
    def with_columns(self, change: Callable[[Column], Column]) -> "Dataset":
        """With other roles or weights, to be prepared anew."""

    @abstractmethod
    def reduce(
        self,
        task: Task[Part],
        merge: Merge[Part],
        stage: str,
        described: bool = False,
        with_empty: bool = False,
    ) -> Part:
        """One pass: the outcomes of all batches, merged in order. `stage` names it in progress reports.

        Batches hold the features and the label. With `described` they also hold the ids and the other columns.
        Those that have no rows left are passed over, unless `with_empty`.
        """

    @abstractmethod
    def map(self, task: Task[Part], stage: str, as_sent: bool = False) -> Iterator[Part]:
        """The outcome of every batch in order, empty ones too. They hold the ids; `as_sent`, also `sent`."""

    @abstractmethod
    def take(self, positions: Indices) -> Batch:
        """The rows at these rising positions, in memory."""

    @abstractmethod
    def points_of(self, numbers: Sequence[int], option: str) -> Matrix:
        """The points of the rows that an option names, in its order."""

    @abstractmethod
    def in_memory(self, seed: int, at_least: int = 0) -> Batch:
        """For work that needs its rows at hand: all of them or, if they are not in memory, a large sample."""

    @abstractmethod
    def for_many_passes(self) -> "Dataset":
        """The same points, kept where passes over them are quickest. Their batches may have no table."""


class InMemory(Dataset):
    """A table that came with the request."""

    whole: Batch

    def __init__(self, batch: Batch) -> None:
        self.whole = batch
        self.columns = batch.table.columns
        self.preprocessor = batch.preprocessor

    @property
    def metric(self) -> Metric:
        return self.whole.metric

    def _with_step(self, step: Step) -> "InMemory":
        batch = step.apply(self.whole) if len(self.whole) else self.whole
        return InMemory(batch.but(preprocessor=self.preprocessor.then(step)))

    def with_columns(self, change: Callable[[Column], Column]) -> "InMemory":
        table = Table.of([change(column) for column in self.columns], self.whole.rows)
        return InMemory(Batch.of(table, self.whole.sent).but(unfilled=self.whole.unfilled))

    def reduce(
        self,
        task: Task[Part],
        merge: Merge[Part],
        stage: str,
        described: bool = False,
        with_empty: bool = False,
    ) -> Part:
        return task(self.whole)

    def map(self, task: Task[Part], stage: str, as_sent: bool = False) -> Iterator[Part]:
        yield task(self.whole)

    def take(self, positions: Indices) -> Batch:
        return self.whole if len(positions) == self.count else self.whole.take(positions)

    def points_of(self, numbers: Sequence[int], option: str) -> Matrix:
        return self.whole.points[self.whole.rows.positions(numbers, option)]

    def in_memory(self, seed: int, at_least: int = 0) -> Batch:
        return self.whole

    def for_many_passes(self) -> "InMemory":
        return self
