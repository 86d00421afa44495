"""The last step: from coded rows to the points that a measure's kernel takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from agrupa.context import Cost, hold, reserve
from agrupa.errors import OptionError, TableError
from agrupa.kernels.distances.formulas import GREAT_CIRCLE, HALF_SQUARES, HAMMING
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import product
from agrupa.kernels.stacking import stack
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.centres import nearest_to_zero
from agrupa.prepare.coding import Coding
from agrupa.prepare.components import Components
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.measures import Inputs, find_measure
from agrupa.prepare.metric import Metric
from agrupa.prepare.row_forms import on_the_globe, ranks_within_rows, unit_length
from agrupa.prepare.scatter import coded_centre, coded_moments, scatter_root
from agrupa.prepare.steps import Plan, Saved, Step, too_large
from agrupa.prepare.stored import LARGEST_PREPARED, require, stored_array
from agrupa.schemas.model import Model
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column, Table

_FEWER_COLUMNS = "Use another measure, or fewer columns."


def _metric(name: str, p: float, features: list[Column], weights: Vector) -> Metric:
    """`weights` are those of the coded columns, or of the components. Hamming's distance takes the features' own."""
    if name == "hamming":
        weights = np.array([feature.weight for feature in features], float)
    if name != "gower":
        return Metric(name, find_measure(name, p), p, weights)
    asymmetric = tuple(feature.type == "asymmetric" for feature in features)
    return Metric(name, find_measure(name, p), p, weights * gower_shares(features), asymmetric)


def gower_shares(features: list[Column]) -> Vector:
    """Each feature's share of its column's say: the parts of a vector have one column's between them."""
    lengths = Counter(feature.part_of for feature in features)
    return np.array([1 if feature.part_of is None else 1 / lengths[feature.part_of] for feature in features])


def _places(batch: Batch) -> Matrix:
    """Latitudes and longitudes as unit vectors."""
    names = [feature.name for feature in batch.table.features]
    if batch.unfilled is not None:
        row, place = divmod(int(np.isnan(batch.unfilled.numbers).argmax()), len(names))
        raise TableError(
            f"Column '{names[place]}' has a missing cell in {batch.rows.describe(row)}, and a place cannot be "
            "filled in with a mean. Set `missing` to drop.",
            code="missing_value",
            row=batch.rows.number(row),
            column=names[place],
        )
    hold(costs.copies(1, len(batch), 3))
    with reserve(costs.copies(3, len(batch), 3)):
        return on_the_globe(batch.coded, batch.rows, names)


def _cells(table: Table) -> Matrix:
    """A column for each feature, whose numbers are equal where its cells are."""
    if len(table.numeric_features) == len(table.features):
        return table.numbers
    hold(costs.copies(1, len(table), len(table.features)))
    return stack([feature.values for feature in table.features], len(table))


def _require_zeros_and_ones(table: Table, metric: str) -> None:
    is_other = (table.numbers != 0) & (table.numbers != 1)
    if is_other.any():
        row, place = divmod(int(is_other.argmax()), is_other.shape[1])
        name = table.numeric_features[place].name
        raise TableError(
            f"{metric} needs 0/1 columns, but '{name}' has {table.numbers[row, place]:g} in "
            f"{table.rows.describe(row)}. Declare it nominal or ordinal, or use hamming, gower or braycurtis.",
            row=table.rows.number(row),
            column=name,
        )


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
        if plan.components and (components := dataset.preprocessor.find(Components)):
            weights = np.ones(len(components.shares))
        else:
            weights = dataset.preprocessor.step(Coding).weights(dataset.features)
        metric = _metric(plan.metric, plan.p, dataset.features, weights)
        if not metric.weights.any():
            raise OptionError("No feature is left that has a `weight` above 0.", option="columns")
        if plan.metric == "mahalanobis" or plan.weight_matrix is not None:
            width = len(metric.weights)
            hold(costs.decomposition(min(dataset.count, width), width, _FEWER_COLUMNS))
        inputs = Inputs(
            metric.weights, plan.p, plan.weight_matrix, lambda: scatter_root(dataset, _FEWER_COLUMNS)
        )
        transform = metric.measure.transform(inputs)
        if transform.ndim == 1 and (transform == 1).all():
            return cls(metric)
        origin = None
        if metric.measure.shift_free:
            moments = coded_moments(dataset).group(0)
            origin = coded_centre(dataset, nearest_to_zero(moments), moments)
        return cls(metric, origin, np.ascontiguousarray(transform))

    @property
    def width(self) -> int:
        """The number of columns of the points."""
        if self.metric.measure.kind == GREAT_CIRCLE:
            return 3
        return len(self.metric.weights) if self.transform is None else int(self.transform.shape[-1])

    @property
    def mixes_columns(self) -> bool:
        """Whether a point's column depends on more than the one coded column."""
        is_matrix = self.transform is not None and self.transform.ndim == 2
        return is_matrix or self.metric.measure.is_on_sphere

    def points(self, coded: Matrix, rows: Rows, is_known_finite: bool = False) -> Matrix:
        """Coded rows as the kernel takes them. `rows` names them in messages."""
        metric = self.metric
        points = coded if self.origin is None else coded - self.origin
        with np.errstate(over="ignore", invalid="ignore"):
            if metric.name == "spearman":
                points = ranks_within_rows(points, metric.weights)
            if metric.name in ("correlation", "spearman"):
                # Taking one of the row's own values off first keeps the digits of the mean.
                points = points - points[:, [metric.weights.argmax()]]
                points -= (points * metric.weights).sum(axis=1, keepdims=True) / metric.weights.sum()
            if self.transform is not None and self.transform.ndim == 1:
                points = points * self.transform
            elif self.transform is not None:
                points = product(points, self.transform)
        if metric.measure.kind == HALF_SQUARES:
            return unit_length(points, metric.name, rows)
        needs_check = metric.measure.is_numeric and not (is_known_finite and points is coded)
        if needs_check and not max(points.max(), -points.min()) < LARGEST_PREPARED:
            raise too_large()
        return points

    def _working_cost(self, count: int, width: int) -> Cost:
        """What `points` takes beside its result."""
        if self.metric.name == "cosine" and self.transform is None:
            # Only each row's length and largest values.
            return costs.copies(4, count, 1)
        return costs.copies(3 if self.mixes_columns else 1, count, width)

    def apply(self, batch: Batch) -> Batch:
        metric = self.metric
        if metric.measure.kind == GREAT_CIRCLE:
            return batch.but(points=_places(batch), metric=metric)
        if metric.measure.is_binary:
            _require_zeros_and_ones(batch.table, metric.name)
        if batch.stand_ins is not None and (metric.name != "euclidean" or self.mixes_columns):
            raise OptionError(
                "`missing` nearest needs a Euclidean model. Use mean or drop.", option="missing"
            )
        if metric.measure.kind == HAMMING:
            points = _cells(batch.table)
        elif self.transform is None and not self.mixes_columns:
            points = self.points(batch.coded, batch.rows, is_known_finite=batch.coded is batch.table.numbers)
        else:
            hold(costs.copies(1, *batch.coded.shape))
            with reserve(self._working_cost(*batch.coded.shape)):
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
        weights = Coding.of(features, model.encode).weights(features)
        if model.components:
            require(find_measure(model.metric, model.p).is_numeric, "`components` do not fit")
            weights = np.ones(len(model.components.shares))
        metric = _metric(model.metric, model.p, features, weights)
        if metric.measure.kind == GREAT_CIRCLE:
            require([feature.type for feature in features] == ["numeric"] * 2, "`columns` are not a place")
        width = len(metric.weights)
        require(metric.weights.any(), "no column has a weight")
        if origin is not None:
            require(origin.shape == (width,) and metric.measure.shift_free, "`origin` does not fit")
        if transform is not None:
            require(len(transform) == width and metric.measure.is_numeric, "`transform` does not fit")
        return cls(metric, origin, transform)
