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


def _partial(feature: Column, x: float, y: float, weight: float) -> Partial:
    if np.isnan(x + y) or (feature.type == "asymmetric" and x + y == 0):
        return Partial(column=feature.name, similarity=None, weight=0.0)
    return Partial(column=feature.name, similarity=1 - min(abs(x - y), 1.0), weight=weight)


def _matches(features: list[Column], x: Vector, y: Vector, weights: Vector) -> Explanation:
    """Which columns are equal and, if the rows hold only zeros and ones, their counts of matches."""
    terms = zip(features, x == y, weights.tolist(), strict=True)
    partials = [
        Partial(column=own.name, similarity=float(same), weight=weight) for own, same, weight in terms
    ]
    is_binary = np.isin([x, y], (0, 1)).all() and all(
        own.type not in ("nominal", "ordinal") for own in features
    )
    return Explanation(
        contingency=_contingency(x, y, weights) if is_binary else None, partials=partials
    ).sparse()


def _rank_terms(names: list[str], x: Vector, y: Vector, weights: Vector) -> list[Partial]:
    """The products of the two rows' standardised ranks, whose weighted mean is their rank correlation."""
    total = float(weights.sum())
    return [
        Partial(column=name, similarity=term * total / weight if weight else None, weight=weight)
        for name, term, weight in zip(names, (x * y).tolist(), weights.tolist(), strict=True)
    ]


def _haversine_terms(names: list[str], x: Vector, y: Vector) -> list[Partial]:
    """From degrees. The haversine of the angle between two places is Σ weight · (1 − similarity)."""
    similarities = np.cos(np.radians(x - y) / 2) ** 2
    weights = 1.0, float(np.cos(np.radians([x[0], y[0]])).prod())
    return [
        Partial(column=name, similarity=similarity, weight=weight)
        for name, similarity, weight in zip(names, similarities.tolist(), weights, strict=True)
    ]


def explanation(batch: Batch, other: Batch, first: int, second: int) -> Explanation:
    """For row `first` of one batch and row `second` of the other: their counts of matches, or each column's term."""
    metric = batch.metric
    if not metric.measure.counts_matches and metric.name not in ("gower", "spearman", "haversine"):
        raise OptionError(
            "`explain` is for gower, spearman, haversine, hamming and the binary measures.", option="explain"
        )
    (row,) = batch.rows.positions([first], "explain")
    (other_row,) = other.rows.positions([second], "explain")
    names = batch.preprocessor.coded_names
    if metric.name == "haversine":
        return Explanation(partials=_haversine_terms(names, batch.coded[row], other.coded[other_row]))
    x = batch.points[row]
    y = other.points[other_row]
    if metric.name == "hamming":
        return _matches(batch.table.features, x, y, metric.weights)
    if metric.measure.is_binary:
        return Explanation(contingency=_contingency(x, y, metric.weights))
    if metric.name == "spearman":
        return Explanation(partials=_rank_terms(names, x, y, metric.weights))
    terms = zip(batch.table.features, x, y, metric.weights.tolist(), strict=True)
    return Explanation(partials=[_partial(*cells) for cells in terms])
