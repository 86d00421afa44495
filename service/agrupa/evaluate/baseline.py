"""A model's baseline: what its training rows were like, as counts that new rows can be held against."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agrupa.context import hold, scope
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.bins import CUTS, PLACES, bin_counts, chosen_bins
from agrupa.methods.base import NOISE
from agrupa.methods.predictors import Assignment, Predictor
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset, level_counts
from agrupa.prepare.stored import require
from agrupa.schemas.model import Model, StoredBaseline
from agrupa.tables.table import Column

# The sample's chance differences are then a tenth of what counts as moderate drift. Wide tables take fewer rows.
_MOST_ROWS = 2_000
_FEWEST_ROWS = 500
_MOST_CELLS = 200_000
# Rarer levels share a bin with those that are yet to be seen.
_LEAST_LEVEL_COUNT = 5
# A fence is at the last of these quantiles, or at Tukey's 1.5 interquartile ranges if that is farther.
_QUANTILES = np.array([0.25, 0.75, 0.99])
_TUKEY = 1.5
# A smaller cluster's fence is at least that of all rows.
_FEWEST_FOR_A_FENCE = 20


class Tally(NamedTuple):
    """Of some rows: the `counts` of each column's bins, and how many are `far` and how many `unusual`."""

    counts: Matrix
    far: int
    unusual: int

    def merge(self, later: "Tally") -> "Tally":
        """That of two batches together."""
        return Tally(self.counts + later.counts, self.far + later.far, self.unusual + later.unusual)


def _level_bins(column: Column, levels: list[int]) -> list[float]:
    counts = level_counts(column)
    own = counts[levels].tolist()
    known = int(counts.sum())
    return [*own, *[0] * (CUTS - len(own)), known - sum(own), len(column.values) - known]


def _commonest_levels(column: Column) -> list[int]:
    counts = level_counts(column)
    commonest = np.argsort(-counts, kind="stable")[:CUTS]
    return sorted(commonest[counts[commonest] >= _LEAST_LEVEL_COUNT].tolist())


def _with_level_bins(counts: Matrix, columns: list[Column], levels: list[list[int]]) -> Matrix:
    return np.vstack([counts, *map(_level_bins, columns, levels)]) if columns else counts


def _own_fences(remoteness: Vector, labels: Indices, sizes: Indices, parameters: float) -> Vector:
    """Rows lie nearer to what was fitted to them than new ones will, and the fences allow for that."""
    ordered = remoteness[np.lexsort((remoteness, labels))]
    places = (sizes.cumsum() - sizes)[:, None] + np.ceil((sizes[:, None] - 1) * _QUANTILES).astype(np.int64)
    lower, upper, highest = ordered.take(places, mode="clip").T
    widening = np.sqrt((sizes + parameters) / np.maximum(sizes - parameters, 1))
    return np.asarray(np.maximum(highest, upper + _TUKEY * (upper - lower)) * widening * (sizes > 0))


def _fences(remoteness: Vector, labels: Indices, sizes: Indices, parameters: float) -> Vector:
    fences = _own_fences(remoteness, labels, sizes, parameters)
    if sizes.min() >= _FEWEST_FOR_A_FENCE:
        return fences
    (pooled,) = _own_fences(remoteness, 0 * labels, sizes.sum(keepdims=True), parameters * len(sizes))
    return np.where(sizes < _FEWEST_FOR_A_FENCE, np.maximum(fences, pooled), fences)


def _are_far(remoteness: Vector, labels: Indices, fences: Vector) -> NDArray[np.bool_]:
    # Noise takes the last entry.
    return np.asarray(remoteness > np.append(fences, fences.max())[labels])


@dataclass(frozen=True)
class Baseline:
    """The fields are those of `StoredBaseline`."""

    rows: int
    shares: Vector
    fences: Vector
    far: int
    cuts: Matrix
    levels: list[list[int]]
    counts: Matrix

    @classmethod
    def of(cls, dataset: Dataset, predictor: Predictor, sizes: Indices | None, seed: int) -> Self:
        """Of the training rows. `sizes` are the clusters', if the predictor repeats the labels."""
        width = len(dataset.features)
        hold(costs.returned(width * (CUTS + PLACES), "some columns"))
        most = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // width))
        with scope():
            sample = dataset.whole if dataset.count <= most else None
            sample = sample or dataset.sample(most, np.random.default_rng(seed))
            hold(costs.copies(1, len(sample), width + 8))
            found = predictor.predict(sample)
            remoteness = predictor.remoteness(sample, found, were_fitted=True)
            cuts, counts = chosen_bins(sample.observed.numbers)
        categorical = [column for column in sample.observed.features if column.is_categorical]
        levels = list(map(_commonest_levels, categorical))
        is_member = (found.labels != NOISE) & (remoteness < np.inf)
        labels = found.labels[is_member]
        sampled = np.bincount(labels, minlength=predictor.k)
        fences = np.full(predictor.k, np.inf)
        if len(labels):
            fences = _fences(remoteness[is_member], labels, sampled, predictor.parameters_per_column)
        sizes = sampled if sizes is None else sizes
        return cls(
            rows=len(sample),
            shares=sizes / max(sizes.sum(), 1),
            fences=fences,
            far=int(np.count_nonzero(_are_far(remoteness, found.labels, fences))),
            cuts=cuts,
            levels=levels,
            counts=_with_level_bins(counts, categorical, levels),
        )

    def save(self) -> StoredBaseline:
        """Its field of the `model`."""
        return StoredBaseline(**vars(self)).updated(counts=self.counts.astype(np.int64))

    @classmethod
    def load(cls, model: Model, k: int) -> Self | None:
        """As a model of k clusters stores it, if it does. Raises if it is damaged."""
        stored = model.baseline
        if stored is None:
            return None
        categorical = [column for column in model.columns if column.type != "numeric"]
        fits = (
            len(stored.shares) == len(stored.fences) == k
            and list(map(len, stored.cuts)) == [CUTS] * (len(model.columns) - len(categorical))
            and list(map(len, stored.counts)) == [PLACES] * len(model.columns)
            and len(stored.levels) == len(categorical)
            and all(
                len(set(own)) == len(own) <= CUTS and all(0 <= level < len(column.levels) for level in own)
                for own, column in zip(stored.levels, categorical, strict=True)
            )
        )
        require(fits, "`baseline` does not fit")
        shares = np.array(stored.shares, float)
        cuts = np.array(stored.cuts, float).reshape(-1, CUTS)
        counts = np.array(stored.counts, float)
        are_sound = (
            ((shares >= 0) & (shares <= 1)).all()
            and (cuts[:, 1:] >= cuts[:, :-1]).all()
            and ((counts >= 0) & (counts <= stored.rows)).all()
            and stored.far <= stored.rows
        )
        require(are_sound, "`baseline` is out of range")
        fences = np.array([np.inf if fence is None else fence for fence in stored.fences])
        return cls(stored.rows, shares, fences, stored.far, cuts, stored.levels, counts)

    def far_rows(self, predictor: Predictor, batch: Batch, found: Assignment) -> NDArray[np.bool_]:
        """Whether each row lies beyond its cluster's fence. The batch may have no rows left."""
        if not len(batch):
            return np.zeros(0, bool)
        return _are_far(predictor.remoteness(batch, found), found.labels, self.fences)

    def tally(self, batch: Batch, is_far: NDArray[np.bool_], is_unusual: NDArray[np.bool_]) -> Tally:
        """Of new rows."""
        table = batch.observed
        categorical = [column for column in table.features if column.is_categorical]
        counts = _with_level_bins(bin_counts(table.numbers, self.cuts), categorical, self.levels)
        return Tally(counts, int(np.count_nonzero(is_far)), int(np.count_nonzero(is_unusual)))
