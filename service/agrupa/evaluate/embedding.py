"""An Embedding: rows as plain Euclidean coordinates, whatever their measure, for figures that need means."""

from dataclasses import dataclass, field, replace

import numpy as np

from agrupa.context import hold, reserve, scope
from agrupa.kernels.distances.coordinates import LANDMARKS, principal_coordinates
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.components import Components
from agrupa.prepare.measuring import Measuring, gower_shares
from agrupa.prepare.missing import filled_from_donors
from agrupa.prepare.pipeline import scaled_numbers
from agrupa.prepare.screening import acts_as_category

# Later principal coordinates add little but time.
_MOST_AXES = 30
# Whole numbers with more steps than this are as good as continuous.
_MOST_STEPS = 30


@dataclass(frozen=True)
class Embedding:
    """`points` is rows × columns, with no gaps.

    `categories` gives the columns that code each category, and `stepped` the columns of small whole numbers.
    """

    points: Matrix
    categories: list[Indices] = field(default_factory=list)
    stepped: list[int] = field(default_factory=list)
    on_sphere: bool = False

    @property
    def numeric(self) -> Indices:
        """The columns that code no category."""
        return np.setdiff1d(np.arange(self.points.shape[1]), np.concatenate([[], *self.categories]))

    def take(self, positions: Indices) -> "Embedding":
        """Only these rows."""
        return replace(self, points=self.points.take(positions, axis=0))


def _is_stepped(values: Vector) -> bool:
    return bool(np.ptp(values) <= _MOST_STEPS and (values == np.rint(values)).all())


def _by_column(batch: Batch, positions: Indices, coding: Coding) -> Embedding:
    """Where each coordinate still belongs to one column of the table."""
    table = filled_from_donors(batch.table.take(positions))
    if batch.metric.measure.is_numeric:
        points = batch.points.take(positions, axis=0)
    else:
        scaled = scaled_numbers(batch.preprocessor, table.numbers, table.rows)
        weights = coding.weights(table.features)
        if batch.metric.name == "gower":
            weights *= np.repeat(gower_shares(table.features), coding.widths)
        points = np.nan_to_num(coding.coded(table, scaled)) * np.sqrt(weights)
    categories = []
    stepped = []
    places = np.split(np.arange(sum(coding.widths)), np.cumsum(coding.widths)[:-1])
    for feature, columns in zip(table.features, places, strict=True):
        if len(columns) and acts_as_category(feature):
            categories.append(columns)
        if feature.type == "numeric" and _is_stepped(feature.values):
            stepped.append(int(columns[0]))
    # Measuring from one of the rows keeps the digits of large values.
    return Embedding(points - points[0], categories, stepped)


def embedding_of(batch: Batch, positions: Indices) -> Embedding:
    """Some rows: their points, their coded columns with categories one-hot, or their principal coordinates."""
    count = len(positions)
    if batch.metric.is_precomputed:
        with reserve(costs.copies(4, count + LANDMARKS, min(count, LANDMARKS))):
            coordinates, _ = principal_coordinates(batch.bare(positions).space, _MOST_AXES)
        return Embedding(coordinates)
    coding = batch.preprocessor.step(Coding)
    if batch.metric.name == "gower":
        coding = Coding.of(batch.table.features, "onehot")
    hold(costs.copies(1, count, len(coding.names)))
    if batch.preprocessor.step(Measuring).mixes_columns or batch.preprocessor.find(Components):
        return Embedding(batch.points.take(positions, axis=0), on_sphere=batch.metric.measure.is_on_sphere)
    with scope():
        hold(costs.copies(7, count, len(coding.names)))
        return _by_column(batch, positions, coding)
