"""Scaling numeric columns, and warnings about their spread."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agrupa.context import hold, warn
from agrupa.errors import listed
from agrupa.kernels.distances.formulas import HALF_SQUARES
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.statistics.moments import ONE_GROUP, Moments
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.quantiles import quantiles
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.schemas.model import Model
from agrupa.tables.table import Column

# With more of the variance than this, one column decides the distances nearly alone.
_DOMINANT_SHARE = 0.9


def _are_numeric(features: list[Column]) -> list[bool]:
    return [feature.type == "numeric" for feature in features]


@dataclass(frozen=True)
class Scaling(Step):
    """A number x becomes (x − centre) / spread. Both have an entry for each feature that `is_numeric`."""

    is_numeric: list[bool]
    centre: Vector
    spread: Vector

    @classmethod
    def _of(cls, features: list[Column], moments: Moments, centre: Vector, spread: Vector) -> Self:
        """A constant column becomes 0, and an empty one is left as it is."""
        has_values = moments.size > 0
        varies = moments.high > moments.low
        return cls(_are_numeric(features), np.where(has_values, centre, 0), np.where(varies, spread, 1))

    @classmethod
    def to_range(cls, features: list[Column], moments: Moments) -> Self:
        """From 0 to 1, given the moments of the numeric features."""
        return cls._of(features, moments, moments.low, moments.high - moments.low)

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        features = dataset.features
        # Gower's distance has its own scaling, and binary measures have none.
        if plan.metric != "gower" and (plan.scale == "none" or plan.measure.is_binary):
            is_numeric = _are_numeric(features)
            return cls(is_numeric, np.zeros(sum(is_numeric)), np.ones(sum(is_numeric)))
        moments = dataset.summary.moments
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

    @property
    def _changes_nothing(self) -> bool:
        return not self.centre.any() and bool((self.spread == 1).all())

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
        centre = np.zeros(len(self.is_numeric))
        spread = np.ones(len(self.is_numeric))
        centre[self.is_numeric] = self.centre
        spread[self.is_numeric] = self.spread
        return Saved(by_column={"centre": centre.tolist(), "spread": spread.tolist()})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self:
        numeric = [column for column in model.columns if column.type == "numeric"]
        centre = np.array([column.centre for column in numeric], float)
        spread = np.array([column.spread for column in numeric], float)
        return cls(_are_numeric(features), centre, spread)


def warn_of_spread(dataset: Dataset, plan: Plan) -> None:
    """Warn of constant columns, and of an unscaled one that drowns the others."""
    measure = plan.measure
    moments = dataset.summary.moments
    if measure.is_binary or measure.kind == HALF_SQUARES or moments.size.max(initial=0) < 2:
        return
    numeric = [feature for feature in dataset.features if feature.type == "numeric"]
    constant = [numeric[place].name for place in np.flatnonzero(moments.high <= moments.low)]
    if constant:
        warn("constant_column", f"These columns are constant, so they set no rows apart: {listed(constant)}.")
    has_own_scale = not measure.shift_free or plan.metric == "mahalanobis" or plan.weight_matrix is not None
    if plan.scale != "none" or has_own_scale or len(numeric) - len(constant) < 2:
        return
    variances = moments.variance * [feature.weight for feature in numeric]
    if variances.max() > _DOMINANT_SHARE * variances.sum():
        warn(
            "scale_dominance",
            f"Column '{numeric[variances.argmax()].name}' carries {variances.max() / variances.sum():.1%} of "
            "the variance, so it decides the distances. To give the others a say, set `scale` to zscore.",
        )
