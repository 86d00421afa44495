"""The model of a method with no centres: a bounded set of training rows that trace each cluster's shape."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from agrupa.context import Cost, hold, reserve
from agrupa.kernels.distances.coordinates import evenly_spaced
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.jit import Indices, Matrix, Vector, indices
from agrupa.kernels.partition.prototypes import sorted_by_cluster
from agrupa.methods.base import NOISE
from agrupa.methods.predictors import Assignment, Predictor, Prototypes, stored_points
from agrupa.parallel import stage
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.stored import require
from agrupa.schemas.density import StoredExemplars
from agrupa.schemas.model import Model

# These keep a model's JSON to about a megabyte. Every cluster has one exemplar, even beyond them.
MOST_EXEMPLARS = 2_000
MOST_CELLS = 50_000
# Exemplars are tried on this many rows for each that may be kept, in each of a few rounds.
_CHECKS_PER_EXEMPLAR = 2
_ROUNDS = 3
# Choosing takes a few arrays with an entry for each row.
_BYTES_PER_ROW = 40


@dataclass(frozen=True)
class Exemplars(Predictor):
    """A row takes the cluster of the nearest of the `members`.

    It is noise if that is farther than the cluster's entry of `radii`, or than one of the `noise` rows.
    """

    members: Prototypes
    radii: Vector | None = None
    noise: Matrix | None = None

    @property
    def k(self) -> int:
        return self.members.k

    def renumbered(self, numbers: Indices) -> Self:
        radii = None if self.radii is None else self.radii[np.argsort(numbers)]
        return replace(self, members=self.members.renumbered(numbers), radii=radii)

    def remoteness(self, batch: Batch, found: Assignment, were_fitted: bool = False) -> Vector:
        if not were_fitted or len(self.members.points) == self.k:
            return found.distances
        # An exemplar is as remote as the nearest other one makes it.
        _, first, second = self.members.two_nearest(batch)
        to_next = np.sqrt(second) if batch.metric.measure.kind == EUCLIDEAN else second
        return np.where(first > 0, found.distances, to_next)

    def less_noise(self, batch: Batch, nearest: Assignment) -> Assignment:
        """The assignment of a batch to its nearest members, with the rows that are noise marked."""
        labels, distances = nearest
        if self.radii is not None:
            labels = np.where(distances > self.radii[labels], NOISE, labels)
        if self.noise is not None:
            to_noise = Prototypes(self.noise, indices(len(self.noise))).predict(batch).distances
            labels = np.where(to_noise < distances, NOISE, labels)
        return Assignment(labels, distances)

    def predict(self, batch: Batch) -> Assignment:
        with reserve(costs.copies(5, len(batch), 1)):
            return self.less_noise(batch, self.members.predict(batch))

    def save(self) -> dict[str, Any]:
        members = self.members
        stored = StoredExemplars(
            points=members.points, labels=members.labels, radii=self.radii, noise=self.noise
        )
        return {"exemplars": stored.sparse()}

    @classmethod
    def load(cls, model: Model, width: int) -> Self:
        stored = model.exemplars
        if stored is None:
            # Most linkages keep one prototype for each cluster.
            return cls(Prototypes.load(model, width))
        points = stored_points(stored.points, "exemplars.points", model, width)
        clusters = set(stored.labels)
        require(
            len(stored.labels) == len(points) and clusters == set(range(len(clusters))),
            "`exemplars.labels` do not number the clusters of its points",
        )
        radii = None if stored.radii is None else np.array(stored.radii, float)
        require(
            radii is None or (len(radii) == len(clusters) and radii.min() >= 0),
            "`exemplars.radii` do not fit",
        )
        noise = None if stored.noise is None else stored_points(stored.noise, "exemplars.noise", model, width)
        return cls(Prototypes(points, np.array(stored.labels)), radii, noise)


def _from_each_cluster(candidates: Indices, labels: Indices, k: int, most: int) -> Indices:
    """Up to `most` of the candidates, or k. Half are shared equally among the clusters, and half by size."""
    if len(candidates) <= most:
        return candidates
    order, bounds = sorted_by_cluster(labels[candidates], k)
    sizes = np.diff(bounds)
    spare = max(most - k, 0) // 2
    shares = np.minimum(1 + spare // k + spare * sizes // len(candidates), sizes)
    # Evenly spaced within each cluster's stretch of the order.
    clusters = np.repeat(np.arange(k), shares)
    ranks = np.arange(len(clusters)) - (np.cumsum(shares) - shares)[clusters]
    return np.sort(candidates[order[bounds[clusters] + ranks * sizes[clusters] // shares[clusters]]])


def _exemplars_at(batch: Batch, labels: Indices, rows: Indices, radii: Vector | None) -> Exemplars:
    members = rows[labels[rows] != NOISE]
    noise = rows[labels[rows] == NOISE]
    return Exemplars(
        Prototypes(batch.points[members], labels[members]), radii, batch.points[noise] if len(noise) else None
    )


def choose_exemplars(
    batch: Batch, labels: Indices, k: int, radii: Vector | None = None, candidates: Indices | None = None
) -> Exemplars | None:
    """Exemplars that repeat the `labels` of k clusters as well as their number allows. None without a table.

    They start as an even sample of the `candidates`, by default all rows in clusters. The rows that they label
    wrongly are then added, as in Hart's condensed nearest neighbour rule (1968). Where candidates are left out,
    the `radii` (k,) widen to span the gaps.
    """
    if batch.metric.is_precomputed or k == 0:
        return None
    count, width = batch.points.shape
    most = max(min(MOST_EXEMPLARS, MOST_CELLS // width), k)
    checks = min(count, _CHECKS_PER_EXEMPLAR * most)
    hold(costs.returned(min(count, most) * (width + 1), "some clusters"))
    with reserve(Cost(_BYTES_PER_ROW * count).plus(costs.copies(3, checks, width))):
        if candidates is None:
            candidates = np.flatnonzero(labels != NOISE)
        # Half of the room is left for the corrections.
        rows = _from_each_cluster(candidates, labels, k, most if count <= most else most // 2)
        is_thinned = len(rows) < len(candidates)
        radii = None if radii is None else radii.copy()
        # The seed is fixed, since the labels do not depend on it.
        rng = np.random.default_rng(0)
        for done in range(_ROUNDS):
            if len(rows) == count:
                break
            checked = rng.choice(count, checks, replace=False)
            sample = Batch.of_points(batch.points[checked], batch.metric, batch.rows.take(checked))
            exemplars = _exemplars_at(batch, labels, rows, radii)
            with stage("model", done / _ROUNDS):
                nearest = exemplars.members.predict(sample)
                if radii is not None and is_thinned:
                    is_own = nearest.labels == labels[checked]
                    np.maximum.at(radii, nearest.labels[is_own], nearest.distances[is_own])
                found = exemplars.less_noise(sample, nearest).labels
            wrong = np.setdiff1d(checked[found != labels[checked]], rows)
            # Each round leaves the later ones their share of the room.
            room = most - len(rows) if count <= most else (most - len(rows)) // (_ROUNDS - done)
            if not len(wrong) or not room:
                break
            rows = np.union1d(rows, wrong[evenly_spaced(len(wrong), room)])
        return _exemplars_at(batch, labels, rows, radii)
