"""What a fitted method keeps in order to label new rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from agrupa.context import Cost, reserve
from agrupa.kernels.distances.formulas import EUCLIDEAN, SQUARES
from agrupa.kernels.distances.matrix import full_matrix
from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.nearest_centres import nearest_centres, row_work
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.stored import require, stored_array
from agrupa.schemas.model import Model

# Distances that differ by less than this share count as equal, so that rounding, which differs between processors
# and databases, never settles a tie.
TIE = 1e-10


class Assignment(NamedTuple):
    """Each row's cluster, and its distance from that."""

    labels: Indices
    distances: Vector


class Predictor(ABC):
    """The method's own part of a `model`. It holds no table, since it travels to wherever a batch is read."""

    @property
    @abstractmethod
    def k(self) -> int:
        """The number of clusters."""

    @abstractmethod
    def predict(self, batch: Batch) -> Assignment:
        """For rows that were prepared as the training rows were. There is at least one."""

    @abstractmethod
    def renumbered(self, numbers: Indices) -> Self:
        """With `numbers[cluster]` for each cluster."""

    @property
    def parameters_per_column(self) -> float:
        """How many numbers a cluster has fitted to each column. More make new rows lie farther out than its own."""
        return 1

    def remoteness(self, batch: Batch, found: Assignment, were_fitted: bool = False) -> Vector:
        """How ill each row fits the cluster that was `found`. `were_fitted` says that these are training rows."""
        return found.distances

    @abstractmethod
    def save(self) -> dict[str, Any]:
        """Its fields of the `model`."""

    @classmethod
    @abstractmethod
    def load(cls, model: Model, width: int) -> Self:
        """As a model stores it, for points of `width` columns. Raises if it is damaged."""


def assignment(predictor: Predictor, batch: Batch) -> Assignment:
    """The prediction for a batch that may have no rows left."""
    return predictor.predict(batch) if len(batch) else Assignment(np.zeros(0, np.int64), np.zeros(0))


def stored_points(values: Any, name: str, model: Model, width: int) -> Matrix:
    """A model's field of prepared rows, which must have `width` columns."""
    points: Matrix = stored_array(values, name)
    require(points.shape[1] == width, f"`{name}` do not fit")
    require(model.metric == "gower" or not np.isnan(points).any(), f"`{name}` have gaps")
    return points


def _first_of_nearest(distances_to: Callable[[int], Vector], k: int) -> Assignment:
    """The first of k prototypes that ties with the nearest. Each is measured twice, so that no matrix is kept."""
    least = distances_to(0)
    for prototype in range(1, k):
        least = np.fmin(least, distances_to(prototype))
    found = np.zeros(len(least), np.int64)
    for prototype in reversed(range(k)):
        found[distances_to(prototype) <= least * (1 + TIE)] = prototype
    return Assignment(found, least)


@dataclass(frozen=True)
class Prototypes(Predictor):
    """A row goes to the nearest of the `points`, or the first of equals. `labels` gives the cluster of each."""

    points: Matrix
    labels: Indices

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    def renumbered(self, numbers: Indices) -> Self:
        return replace(self, labels=numbers[self.labels])

    def two_nearest(self, batch: Batch) -> tuple[Indices, Vector, Vector]:
        """Each row's nearest point, and its distances from that and the next. Euclidean ones are squared."""
        metric = batch.metric
        if metric.is_euclidean:
            return nearest_centres(batch.points, self.points)
        space = metric.space_between(batch.points, self.points)
        found, distances = nearest(space, 2, skip_self=False)
        if not np.isfinite(distances[:, 0]).all():
            metric.refuse_undefined_pairs(space, batch.rows, "prototype")
        return found[:, 0], distances[:, 0].copy(), distances[:, 1]

    def _first_of_tied(self, batch: Batch, tied: Indices) -> Indices:
        with reserve(costs.copies(2, len(tied), 2 + self.points.shape[1])):
            points = batch.points[tied]

            def distances_to(prototype: int) -> Vector:
                space = batch.metric.space_between(points, self.points[prototype : prototype + 1])
                return full_matrix(space._replace(kind=SQUARES) if batch.metric.is_euclidean else space)[:, 0]

            return _first_of_nearest(distances_to, len(self.points)).labels

    def _nearest(self, batch: Batch) -> tuple[Indices, Vector]:
        found, first, second = self.two_nearest(batch)
        # Among exemplars, ties are mostly within one cluster, and too many to settle.
        if len(self.points) == self.k and len(tied := np.flatnonzero(second <= first * (1 + TIE))):
            found[tied] = self._first_of_tied(batch, tied)
        return found, np.sqrt(first) if batch.metric.measure.kind == EUCLIDEAN else first

    def by_known_cells(self, batch: Batch) -> tuple[Indices, Assignment]:
        """The positions of the rows that have stand-ins for gaps, and their assignment by their other cells."""
        assert batch.stand_ins is not None
        positions = np.flatnonzero(batch.stand_ins.any(axis=1))
        with reserve(costs.copies(4, len(positions), 2 + self.points.shape[1])):
            points = np.where(batch.stand_ins[positions], np.nan, batch.points[positions])
            found, least = _first_of_nearest(
                lambda prototype: np.nansum((points - self.points[prototype]) ** 2, axis=1), len(self.points)
            )
            return positions, Assignment(self.labels[found], np.sqrt(least))

    def predict(self, batch: Batch) -> Assignment:
        count, width = batch.points.shape
        # Eight arrays with an entry for each row, and the prototypes laid out.
        with reserve(Cost(64 * count + 4 * self.points.nbytes, count * row_work(width, len(self.points)))):
            found, distances = self._nearest(batch)
            labels = self.labels[found]
        if batch.stand_ins is not None:
            positions, by_known = self.by_known_cells(batch)
            labels[positions] = by_known.labels
            distances[positions] = by_known.distances
        return Assignment(labels, distances)

    def save(self) -> dict[str, Any]:
        return {"prototypes": self.points, "labels": self.labels}

    @classmethod
    def load(cls, model: Model, width: int) -> Self:
        require(model.prototypes and model.labels, "it has no `prototypes` or `labels`")
        points = stored_points(model.prototypes, "prototypes", model, width)
        require(
            sorted(model.labels or ()) == list(range(len(points))), "`labels` do not number the prototypes"
        )
        return cls(points, np.array(model.labels))
