"""Rows as plain Euclidean coordinates, whatever their measure, for figures that need means."""

import numpy as np

from agrupa.context import hold, reserve, scope
from agrupa.kernels.distances.coordinates import LANDMARKS, principal_coordinates
from agrupa.kernels.jit import Indices, Matrix
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.coding import Coding
from agrupa.prepare.components import Components
from agrupa.prepare.measuring import Measuring, gower_shares
from agrupa.prepare.missing import filled_from_donors
from agrupa.prepare.pipeline import scaled_numbers

# Later principal coordinates add little but time.
_MOST_AXES = 30


def _by_column(batch: Batch, positions: Indices, coding: Coding) -> Matrix:
    """Where each coordinate still belongs to one column of the table."""
    if batch.metric.measure.is_numeric:
        points = batch.points.take(positions, axis=0)
    else:
        table = filled_from_donors(batch.table.take(positions))
        scaled = scaled_numbers(batch.preprocessor, table.numbers, table.rows)
        weights = coding.weights(table.features)
        if batch.metric.name == "gower":
            weights *= np.repeat(gower_shares(table.features), coding.widths)
        points = np.nan_to_num(coding.coded(table, scaled)) * np.sqrt(weights)
    # Measuring from one of the rows keeps the digits of large values.
    return np.asarray(points - points[0])


def embedding_of(batch: Batch, positions: Indices) -> Matrix:
    """Some rows: their points, their coded columns with categories one-hot, or their principal coordinates."""
    count = len(positions)
    if not batch.table.columns and batch.metric.is_euclidean:
        return batch.points.take(positions, axis=0)
    if batch.metric.is_precomputed:
        with reserve(costs.copies(4, count + LANDMARKS, min(count, LANDMARKS))):
            coordinates, _ = principal_coordinates(batch.bare(positions).space, _MOST_AXES)
        return coordinates
    coding = batch.preprocessor.step(Coding)
    if batch.metric.name == "gower":
        coding = Coding.of(batch.table.features, "onehot")
    hold(costs.copies(1, count, len(coding.names)))
    if batch.preprocessor.step(Measuring).mixes_columns or batch.preprocessor.find(Components):
        return batch.points.take(positions, axis=0)
    with scope():
        # Other measures have the rows filled, scaled and coded anew.
        hold(costs.copies(1 if batch.metric.measure.is_numeric else 7, count, len(coding.names)))
        return _by_column(batch, positions, coding)
