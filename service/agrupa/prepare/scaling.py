"""Scaling numeric columns, and warnings about their spread."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from agrupa.context import hold, warn
from agrupa.errors import listed
from agrupa.kernels.distances.formulas import CHEBYSHEV, GOWER, MANHATTAN, MINKOWSKI
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.statistics.moments import ONE_GROUP, Moments
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.centres import harmless_centre
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.quantiles import quantiles
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.model import Model
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column

# With more of the variance than this, one column decides the distances nearly alone.
_DOMINANT_SHARE = 0.9


def _are_numeric(features: list[Column]) -> list[bool]:
    return [feature.type == "numeric" for feature in features]


def _moments_of_numbers(dataset: Dataset) -> Moments:
    """Of the numeric features as they are to be scaled: transformed, and with rows repeated by their weights."""
    if dataset.weighing is None and dataset.preprocessor.find(Transforming) is None:
        return dataset.summary.moments
    return dataset.moments_of(lambda batch: batch.coded).group(0)


def _leaves_unscaled(features: list[Column], plan: Plan) -> bool:
    # Gower's distance has its own scaling, and measures that count matches have none.
    if plan.metric == "gower":
        return False
    if plan.scale == "none" or plan.measure.counts_matches:
        return True
    # Centring would turn a lone vector, and one factor changes no angle.
    vector = features[0].part_of
    if vector is None or plan.scales_parts or plan.measure.shift_free:
        return False
    return all(feature.part_of == vector for feature in features)


def _common_to_vectors(spread: Vector, features: list[Column], moments: Moments, plan: Plan) -> Vector:
    """One spread for all parts of each vector: the length of their spreads, as the measure adds columns up.

    The vector then keeps its shape, and has the say of one column. Gower's weights see to that say, and the
    widest range keeps each part within 0 and 1.
    """
    norm = {MANHATTAN: 1, CHEBYSHEV: np.inf, GOWER: np.inf, MINKOWSKI: plan.p}.get(plan.measure.kind, 2)
    owners = np.array([feature.part_of for feature in features if feature.type == "numeric"], object)
    own = np.where(moments.high > moments.low, spread, 0)
    common = spread.copy()
    for vector in set(owners) - {None}:
        parts = own[owners == vector]
        if widest := parts.max():
            common[owners == vector] = widest * np.linalg.norm(parts / widest, norm)
    return common


@dataclass(frozen=True)
class Scaling(Step):
    """A number x becomes (x − centre) / spread. Both have an entry for each feature that `is_numeric`."""

    is_numeric: list[bool]
    centre: Vector
    spread: Vector
    # Of the numbers that it was fitted to. A model does not keep them.
    moments: Moments | None = None
    # What the scaled numbers lack of their usual values, if some centre had to be moved. Nor does it keep this.
    shift: Vector | None = None
    # What it was fitted by, for a refit to repeat.
    plan: Plan | None = None

    @classmethod
    def _of(cls, features: list[Column], moments: Moments, centre: Vector, spread: Vector) -> Self:
        """A constant column becomes 0, and an empty one is left as it is."""
        has_values = moments.size > 0
        varies = moments.high > moments.low
        return cls(
            _are_numeric(features), np.where(has_values, centre, 0), np.where(varies, spread, 1), moments
        )

    @classmethod
    def to_range(cls, features: list[Column], moments: Moments) -> Self:
        """From 0 to 1, given the moments of the numeric features."""
        return cls._of(features, moments, moments.low, moments.high - moments.low)

    @classmethod
    def _by_column(cls, dataset: Dataset, plan: Plan, moments: Moments) -> Self:
        features = dataset.features
        if plan.metric == "gower" or plan.scale == "range":
            return cls.to_range(features, moments)
        if plan.scale == "zscore":
            return cls._of(features, moments, moments.mean, np.sqrt(moments.variance))
        as_one_group = Moments(*(part[None] for part in moments))
        quartiles = quantiles(
            dataset, lambda batch: (batch.coded, ONE_GROUP), as_one_group, (0.25, 0.5, 0.75)
        )
        lower, median, upper = quartiles[0].T
        spread = np.where(upper > lower, upper - lower, moments.high - moments.low)
        return cls._of(features, moments, median, spread)

    def _keeping_digits(self, dataset: Dataset, moments: Moments) -> Self:
        """With another centre wherever a far value has dragged the usual one away from the rest."""
        probe = dataset.summary.probe
        if transforming := dataset.preprocessor.find(Transforming):
            probe = transforming.transformed(probe, Rows(len(probe)))
        centre = harmless_centre(self.centre, probe, moments)
        if centre is self.centre:
            return self
        return replace(self, centre=centre, shift=(centre - self.centre) / self.spread)

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        features = dataset.features
        moments = _moments_of_numbers(dataset)
        if _leaves_unscaled(features, plan):
            is_numeric = _are_numeric(features)
            return cls(is_numeric, np.zeros(sum(is_numeric)), np.ones(sum(is_numeric)), moments, plan=plan)
        scaling = replace(cls._by_column(dataset, plan, moments), plan=plan)
        if not plan.scales_parts and any(feature.part_of for feature in features):
            scaling = replace(scaling, spread=_common_to_vectors(scaling.spread, features, moments, plan))
        return scaling._keeping_digits(dataset, moments) if plan.measure.ignores_shifts else scaling

    @property
    def _changes_nothing(self) -> bool:
        return not np.count_nonzero(self.centre) and not np.count_nonzero(self.spread != 1)

    def scaled(self, numbers: Matrix) -> Matrix:
        """rows × numeric features, scaled."""
        if self._changes_nothing:
            return numbers
        with np.errstate(over="ignore"):
            scaled = numbers - self.centre
            scaled /= self.spread
        return scaled

    def apply(self, batch: Batch) -> Batch:
        if self._changes_nothing:
            return batch
        hold(costs.copies(1, *batch.coded.shape))
        return batch.with_coded(self.scaled(batch.coded))

    def save(self) -> Saved:
        centres = iter(self.centre.tolist())
        spreads = iter(self.spread.tolist())
        centre = [next(centres) if is_numeric else 0.0 for is_numeric in self.is_numeric]
        spread = [next(spreads) if is_numeric else 1.0 for is_numeric in self.is_numeric]
        return Saved(by_column={"centre": centre, "spread": spread})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self:
        numeric = [column for column in model.columns if column.type == "numeric"]
        centre = np.array([column.centre for column in numeric], float)
        spread = np.array([column.spread for column in numeric], float)
        return cls(_are_numeric(features), centre, spread)


def warn_of_spread(dataset: Dataset, plan: Plan) -> None:
    """Warn of constant columns, and of an unscaled one that drowns the others."""
    measure = plan.measure
    moments = dataset.preprocessor.step(Scaling).moments
    assert moments is not None, "it was fitted to this dataset"
    if measure.counts_matches or measure.is_on_sphere or moments.size.max(initial=0) < 2:
        return
    numeric = [feature for feature in dataset.features if feature.type == "numeric"]
    is_constant = (moments.high <= moments.low).tolist()
    constant = [feature.name for feature in compress(numeric, is_constant)]
    if constant:
        warn("constant_column", f"These columns are constant, so they set no rows apart: {listed(constant)}.")
    has_own_scale = not measure.shift_free or plan.metric == "mahalanobis" or plan.weight_matrix is not None
    if plan.scale != "none" or has_own_scale or len(numeric) - len(constant) < 2:
        return
    variances = moments.variance * [feature.weight for feature in numeric]
    largest = int(variances.argmax())
    total = variances.sum()
    if variances[largest] > _DOMINANT_SHARE * total:
        warn(
            "scale_dominance",
            f"Column '{numeric[largest].name}' carries {variances[largest] / total:.1%} of "
            "the variance, so it decides the distances. To give the others a say, set `scale` to zscore.",
        )
