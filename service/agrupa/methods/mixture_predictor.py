"""How a mixture reads prepared rows, and what it keeps to label new ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from agrupa.context import Cost, current, reserve
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.mixture.em import Observations, row_work
from agrupa.kernels.mixture.expectation import TILE, Posterior
from agrupa.kernels.mixture.model import Layout, Parameters, derive
from agrupa.methods.base import SoftPredictor
from agrupa.methods.predictors import Assignment
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.stored import LARGEST_PREPARED, require
from agrupa.schemas.mixture import StoredMixture
from agrupa.schemas.model import Model, ModelColumn
from agrupa.tables.table import Column


def layout_of(features: Sequence[Column | ModelColumn], metric: str, numbers: Indices) -> Layout:
    """Only Gower's points keep a column for each category. Under a Euclidean measure, all are numbers."""
    places = []
    if metric == "gower":
        places = [
            at for at, own in enumerate(features) if own.type != "numeric" and own.weight and own.levels
        ]
    counts = [len(features[place].levels) for place in places]
    spacings = [
        max(count - 1, 1) if features[place].type == "ordinal" else 1
        for place, count in zip(places, counts, strict=True)
    ]
    return Layout(numbers, np.array(places, np.int64), np.array(spacings, float), np.cumsum([0, *counts]))


def points_with_gaps(batch: Batch) -> Matrix:
    """The points, with NaN in place of any value that only stands in for a gap."""
    if batch.stand_ins is None or batch.stand_ins.shape != batch.points.shape:
        return batch.points
    return np.where(batch.stand_ins, np.nan, batch.points)


def _stored(values: Any, shape: tuple[int, ...], name: str) -> Any:
    try:
        array = np.array(values, float)
    except ValueError:
        array = np.full(1, np.nan)
    fits = array.shape == shape or array.size == 0 == np.prod(shape)
    require(fits and (np.abs(array) <= LARGEST_PREPARED).all(), f"`mixture.{name}` does not fit")
    return array.reshape(shape)


@dataclass(frozen=True)
class MixturePredictor(SoftPredictor):
    """A row goes to its likeliest component, or the first of equals. `labels` gives the cluster of each."""

    layout: Layout
    parameters: Parameters
    labels: Indices

    @property
    def k(self) -> int:
        return len(self.labels)

    @property
    def is_tied(self) -> bool:
        """Whether all components have one covariance."""
        return bool((self.parameters.roots == self.parameters.roots[0]).all())

    @property
    def parameters_per_column(self) -> float:
        return 1 + float(self.parameters.roots.shape[2]) / (self.k if self.is_tied else 1)

    def renumbered(self, numbers: Indices) -> Self:
        return replace(self, labels=numbers[self.labels])

    def remoteness(self, batch: Batch, found: Assignment, were_fitted: bool = False) -> Vector:
        layout = self.layout
        if len(layout.numbers):
            return found.distances
        # With only categories there is no distance, so it is how unlikely the row's levels are.
        components = np.argsort(self.labels)[found.labels]
        surprise = np.zeros(len(batch))
        for place, spacing, (start, stop) in zip(
            layout.categories, layout.spacings, pairwise(layout.starts), strict=True
        ):
            levels = start + np.rint(batch.points[:, place] * spacing)
            is_known = levels < stop
            surprise[is_known] -= self.parameters.log_levels[
                levels[is_known].astype(np.int64), components[is_known]
            ]
            surprise[levels >= stop] = np.inf
        return surprise

    def posterior(self, batch: Batch, with_probabilities: bool = False) -> Posterior:
        """By component, not by cluster."""
        count, width = batch.points.shape
        columns = 4 + (self.k if with_probabilities else 0) + (0 if batch.stand_ins is None else width)
        _, numbers, depth = self.parameters.roots.shape
        room = current().most_threads * (2 * TILE * (width + self.k) + numbers * depth)
        work = count * row_work(self.layout, self.k, depth)
        with reserve(Cost(costs.FLOAT_BYTES * (count * columns + room), work)):
            observations = Observations(points_with_gaps(batch), self.layout)
            return observations.posterior(self.parameters, with_probabilities)

    def predict(self, batch: Batch) -> Assignment:
        posterior = self.posterior(batch)
        distances = posterior.distances if len(self.layout.numbers) else np.full(len(batch), np.nan)
        return Assignment(self.labels[posterior.labels], distances)

    def memberships(self, batch: Batch) -> Matrix:
        return self.posterior(batch, True).probabilities.take(np.argsort(self.labels), axis=1)

    def save(self) -> dict[str, Any]:
        parameters = self.parameters
        arrays: dict[str, Any] = {
            "numbers": self.layout.numbers,
            "shares": parameters.shares,
            "means": parameters.means,
            "roots": parameters.roots,
            "log_levels": parameters.log_levels[:-1, : self.k],
            "labels": self.labels,
        }
        return {"mixture": StoredMixture(**arrays)}

    @classmethod
    def load(cls, model: Model, width: int) -> Self:
        stored = model.mixture
        require(stored, "it has no `mixture`")
        assert stored
        k = len(stored.shares)
        count = len(stored.numbers)
        require(sorted(stored.labels) == list(range(k)), "`mixture.labels` do not number the components")
        require(
            all(0 <= place < width for place in stored.numbers) and len(set(stored.numbers)) == count,
            "`mixture.numbers` do not fit",
        )
        require(model.metric != "gower" or width == len(model.columns), "`columns` do not fit")
        layout = layout_of(model.columns, model.metric, np.array(stored.numbers, np.int64))
        depth = count if any(len(line) > 1 for root in stored.roots[:1] for line in root) else 1
        shares = _stored(stored.shares, (k,), "shares")
        means = _stored(stored.means, (k, count), "means")
        roots = _stored(stored.roots, (k, count, depth), "roots")
        log_levels = _stored(stored.log_levels, (int(layout.starts[-1]), k), "log_levels")
        diagonals = roots if depth == 1 else np.diagonal(roots, axis1=1, axis2=2)
        require((shares > 0).all(), "`mixture.shares` are not all above 0")
        require((diagonals > 1 / LARGEST_PREPARED).all(), "`mixture.roots` are singular")
        parameters = Parameters.blank(layout, k, depth > 1)._replace(shares=shares, means=means, roots=roots)
        parameters.log_levels[:-1, :k] = log_levels
        derive(parameters)
        return cls(layout, parameters, np.array(stored.labels))
