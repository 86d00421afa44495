"""One pair's similarity, taken apart."""

import numpy as np

from agrupa.errors import OptionError
from agrupa.kernels.jit import Vector
from agrupa.prepare.batch import Batch
from agrupa.schemas.distances import Contingency, Explanation, Partial
from agrupa.tables.raw import EXACT_INTEGERS
from agrupa.tables.table import Column


def _contingency(x: Vector, y: Vector, weights: Vector) -> Contingency:
    def count(cells: Vector) -> float:
        total = float(cells @ weights)
        return int(total) if total.is_integer() and total < EXACT_INTEGERS else total

    return Contingency(a=count(x * y), b=count(x * (1 - y)), c=count((1 - x) * y), d=count((1 - x) * (1 - y)))


def _partial(feature: Column, x: float, y: float) -> Partial:
    if np.isnan(x + y) or (feature.type == "asymmetric" and x + y == 0):
        return Partial(column=feature.name, similarity=None, weight=0.0)
    return Partial(column=feature.name, similarity=1 - min(abs(x - y), 1.0), weight=feature.weight)


def explanation(batch: Batch, other: Batch, first: int, second: int) -> Explanation:
    """For row `first` of one batch and row `second` of the other: their counts of matches, or Gower's terms."""
    metric = batch.metric
    if not metric.measure.is_binary and metric.name != "gower":
        raise OptionError("`explain` is for gower and the binary measures.", option="explain")
    (x,) = batch.points[batch.rows.positions([first], "explain")]
    (y,) = other.points[other.rows.positions([second], "explain")]
    if metric.measure.is_binary:
        return Explanation(contingency=_contingency(x, y, metric.weights))
    return Explanation(partials=[_partial(*cells) for cells in zip(batch.table.features, x, y, strict=True)])
