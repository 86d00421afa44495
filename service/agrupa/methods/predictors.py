"""What a fitted method keeps in order to label new rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from agrupa.context import Cost, reserve
from agrupa.kernels.distances.formulas import SQUARES
from agrupa.kernels.distances.neighbors import nearest_target
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.partition.nearest_centres import nearest_centres, row_work
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.stored import require, stored_array
from agrupa.schemas.model import Model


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


@dataclass(frozen=True)
class Prototypes(Predictor):
    """A row goes to the nearest of the `points`, or the first of equals. `labels` gives the cluster of each."""

    points: Matrix
    labels: Indices

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1

    def _nearest(self, batch: Batch) -> tuple[Indices, Vector]:
        metric = batch.metric
        if metric.is_euclidean:
            found, squares, _ = nearest_centres(batch.points, self.points)
            return found, squares if metric.measure.kind == SQUARES else np.sqrt(squares)
        space = metric.space_between(batch.points, self.points)
        found, distances = nearest_target(space)
        if not np.isfinite(distances).all():
            metric.refuse_undefined_pairs(space, batch.rows, "prototype")
        return found, distances

    def by_known_cells(self, batch: Batch) -> tuple[Indices, Assignment]:
        """The positions of the rows that have stand-ins for gaps, and their assignment by their other cells."""
        assert batch.stand_ins is not None
        positions = np.flatnonzero(batch.stand_ins.any(axis=1))
        with reserve(costs.copies(4, len(positions), 2 + self.points.shape[1])):
            points = np.where(batch.stand_ins[positions], np.nan, batch.points[positions])
            least = np.full(len(positions), np.inf)
            labels = np.zeros(len(positions), np.int64)
            for prototype, label in zip(self.points, self.labels, strict=True):
                squares = np.nansum((points - prototype) ** 2, axis=1)
                labels[squares < least] = label
                least = np.minimum(squares, least)
            return positions, Assignment(labels, np.sqrt(least))

    def predict(self, batch: Batch) -> Assignment:
        count, width = batch.points.shape
        # Six arrays with an entry for each row, and the prototypes laid out.
        with reserve(Cost(48 * count + 4 * self.points.nbytes, count * row_work(width, len(self.points)))):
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
