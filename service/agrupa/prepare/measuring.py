"""The last step: from coded rows to the points that a measure's kernel takes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agrupa.context import hold, reserve
from agrupa.errors import OptionError, TableError
from agrupa.kernels.distances.formulas import HALF_SQUARES
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import product, stack_roots, within_root
from agrupa.kernels.statistics.moments import Moments, group_moments
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.dataset import Dataset, merge_moments
from agrupa.prepare.measures import Inputs, find_measure
from agrupa.prepare.metric import Metric
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.prepare.stored import LARGEST_PREPARED, require, stored_array
from agrupa.schemas.model import Model
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column, Table

_FEWER_COLUMNS = "Use another measure, or fewer columns."


def _metric(name: str, p: float, features: list[Column], coding: Coding) -> Metric:
    asymmetric = tuple(feature.type == "asymmetric" for feature in features) if name == "gower" else ()
    return Metric(name, find_measure(name, p), p, coding.weights(features), asymmetric)


def _coded_moments(dataset: Dataset) -> Moments:
    return dataset.reduce(lambda batch: group_moments(batch.coded), merge_moments, "means")


def merge_roots(first: Matrix, second: Matrix) -> Matrix:
    """The root of the sums of squares and products of two batches together."""
    return stack_roots([first, second])


def _scatter(dataset: Dataset) -> Matrix:
    """R with RᵀR the sample covariance of the coded rows."""
    moments = _coded_moments(dataset)

    def root_of(batch: Batch) -> Matrix:
        with reserve(costs.decomposition(len(batch), batch.coded.shape[1], _FEWER_COLUMNS)):
            return within_root(batch.coded, np.zeros(len(batch), np.int64), moments)

    root = dataset.reduce(root_of, merge_roots, "covariance")
    return np.asarray(root / np.sqrt(max(dataset.count - 1, 1)))


def _require_zeros_and_ones(table: Table, metric: str) -> None:
    is_other = (table.numbers != 0) & (table.numbers != 1)
    if is_other.any():
        row, place = divmod(int(is_other.argmax()), is_other.shape[1])
        name = table.numeric_features[place].name
        raise TableError(
            f"{metric} needs 0/1 columns, but '{name}' has {table.numbers[row, place]:g} in "
            f"{table.rows.describe(row)}. Declare it nominal or ordinal, or use gower or braycurtis.",
            row=table.rows.number(row),
            column=name,
        )


def _unit_length(points: Matrix, metric: str, rows: Rows) -> Matrix:
    # Dividing by the largest value first keeps the squares in range.
    largest = np.abs(points).max(axis=1, keepdims=True)
    is_usable = (largest > 0) & (largest < np.inf)
    if not is_usable.all():
        row = int(is_usable.argmin())
        fault = "all zeros" if metric == "cosine" else "constant"
        raise TableError(
            f"The {metric} distance is undefined for {rows.describe(row)}, which is {fault}. Leave it out, or "
            "use another measure.",
            code="undefined_distance",
            row=rows.number(row),
        )
    points = np.asarray(points / largest)
    points /= np.sqrt((points * points).sum(axis=1, keepdims=True))
    return points


@dataclass(frozen=True)
class Measuring(Step):
    """Coded rows are moved to `origin`, and multiplied by `transform`: column by column, or as a matrix.

    That carries column weights and whitening, so that many measures share one kernel.
    """

    metric: Metric
    origin: Vector | None = None
    transform: Matrix | None = None

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self:
        metric = _metric(plan.metric, plan.p, dataset.features, dataset.preprocessor.step(Coding))
        if not metric.weights.any():
            raise OptionError("No feature is left that has a `weight` above 0.", option="columns")
        if plan.metric == "mahalanobis" or plan.weight_matrix is not None:
            width = len(metric.weights)
            hold(costs.decomposition(min(dataset.count, width), width, _FEWER_COLUMNS))
        inputs = Inputs(metric.weights, plan.p, plan.weight_matrix, lambda: _scatter(dataset))
        transform = metric.measure.transform(inputs)
        if transform.ndim == 1 and (transform == 1).all():
            return cls(metric)
        origin = _coded_moments(dataset).mean[0] if metric.measure.shift_free else None
        return cls(metric, origin, np.ascontiguousarray(transform))

    @property
    def width(self) -> int:
        """The number of columns of the points."""
        return len(self.metric.weights) if self.transform is None else int(self.transform.shape[-1])

    @property
    def mixes_columns(self) -> bool:
        """Whether a point's column depends on more than the one coded column."""
        is_matrix = self.transform is not None and self.transform.ndim == 2
        return is_matrix or self.metric.measure.kind == HALF_SQUARES

    def points(self, coded: Matrix, rows: Rows, is_known_finite: bool = False) -> Matrix:
        """Coded rows as the kernel takes them. `rows` names them in messages."""
        metric = self.metric
        points = coded if self.origin is None else coded - self.origin
        with np.errstate(over="ignore", invalid="ignore"):
            if metric.name == "correlation":
                # Taking one of the row's own values off first keeps the digits of the mean.
                points = points - points[:, [metric.weights.argmax()]]
                points -= (points * metric.weights).sum(axis=1, keepdims=True) / metric.weights.sum()
            if self.transform is not None and self.transform.ndim == 1:
                points = points * self.transform
            elif self.transform is not None:
                points = product(points, self.transform)
        if metric.measure.kind == HALF_SQUARES:
            return _unit_length(points, metric.name, rows)
        needs_check = metric.measure.is_numeric and not (is_known_finite and points is coded)
        if needs_check and not max(points.max(), -points.min()) < LARGEST_PREPARED:
            raise TableError("Scaling and weights make some values too large to compute with. Rescale them.")
        return points

    def apply(self, batch: Batch) -> Batch:
        metric = self.metric
        if metric.measure.is_binary:
            _require_zeros_and_ones(batch.table, metric.name)
        if batch.stand_ins is not None and (metric.name != "euclidean" or self.mixes_columns):
            raise OptionError(
                "`missing` nearest needs a Euclidean model. Use mean or drop.", option="missing"
            )
        if self.transform is None and not self.mixes_columns:
            points = self.points(batch.coded, batch.rows, is_known_finite=batch.coded is batch.table.numbers)
        else:
            hold(costs.copies(1, *batch.coded.shape))
            with reserve(costs.copies(3 if self.mixes_columns else 1, *batch.coded.shape)):
                points = self.points(batch.coded, batch.rows)
        return batch.but(points=points, metric=metric)

    def save(self) -> Saved:
        metric = self.metric
        return Saved(
            {"metric": metric.name, "p": metric.p, "origin": self.origin, "transform": self.transform}
        )

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self:
        origin = stored_array(model.origin, "origin")
        transform = stored_array(model.transform, "transform")
        metric = _metric(model.metric, model.p, features, Coding.of(features, model.encode))
        width = len(metric.weights)
        require(metric.weights.any(), "no column has a weight")
        if origin is not None:
            require(origin.shape == (width,) and metric.measure.shift_free, "`origin` does not fit")
        if transform is not None:
            require(len(transform) == width and metric.measure.is_numeric, "`transform` does not fit")
        return cls(metric, origin, transform)
