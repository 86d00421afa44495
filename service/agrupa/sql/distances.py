"""Each measure in SQL, from a row's point to a prototype. `kernels/distances/formulas.py` has the formulas."""

import math

import numpy as np

from agrupa.kernels.distances import formulas
from agrupa.kernels.jit import Vector
from agrupa.prepare.metric import Metric
from agrupa.sql import terms
from agrupa.sql.query import Query
from agrupa.sql.terms import Term, absolute, below, case, minus, over, times, total, weighted_sum, when

# PostgreSQL refuses a power that underflows.
_SMALLEST_POWER = 1e-300


def _ratio(above: str, divisor: Term) -> Term:
    return when(below(0, above), over(above, divisor), 0.0)


def _gower(point: list[str], target: list[float], metric: Metric) -> Term:
    parts = []
    counted = []
    weights = []
    for x, y, weight, is_asymmetric in zip(point, target, metric.weights, metric.asymmetric, strict=True):
        if not math.isnan(y):
            parts.append(
                case([(terms.is_null(x), 0.0), (below(absolute(minus(x, y)), 1), absolute(minus(x, y)))], 1.0)
            )
            counted.append(
                when(below(-y, x), 1.0, 0.0) if is_asymmetric else when(terms.is_null(x), 0.0, 1.0)
            )
            weights.append(weight)
    return over(terms.double(weighted_sum(parts, weights)), weighted_sum(counted, weights))


def _minkowski(query: Query, gaps: list[Term], exponent: float) -> Term:
    gaps = list(map(query.let, gaps))
    largest = query.let(terms.greatest(gaps))
    least = _SMALLEST_POWER ** (1 / exponent)
    powers = (
        when(below(least, over(gap, largest)), terms.power(over(gap, largest), exponent), 0.0) for gap in gaps
    )
    return times(largest, terms.power(total(powers), 1 / exponent))


def _binary(query: Query, point: list[str], target: Vector, metric: Metric) -> Term:
    """`both` and `differing` are a and b + c of the usual 2 × 2 table."""
    kind = metric.measure.kind
    width = float(metric.weights.sum())
    both = query.let(weighted_sum(point, metric.weights * target))
    differing = query.let(
        weighted_sum(
            (absolute(minus(*pair)) for pair in zip(point, target.tolist(), strict=True)), metric.weights
        )
    )
    if kind == formulas.SIMPLE_MATCHING:
        return over(differing, width)
    if kind == formulas.RUSSELL_RAO:
        return over(minus(width, both), width)
    if kind == formulas.ROGERS_TANIMOTO:
        return over(times(differing, 2.0), total([width, differing]))
    if kind == formulas.OCHIAI:
        ones = times(weighted_sum(point, metric.weights), float(metric.weights @ target))
        return when(below(0, differing), minus(1.0, _ratio(both, terms.root(ones))), 0.0)
    weight_of_both = {formulas.JACCARD: 1.0, formulas.DICE: 2.0, formulas.SOKAL_SNEATH: 0.5}[kind]
    return _ratio(differing, total([times(both, weight_of_both), differing]))


def distance(query: Query, point: list[str], prototype: Vector, metric: Metric, has_gaps: bool) -> Term:
    """The distance, or something that rises with it. It is NULL where the measure is undefined."""
    kind = metric.measure.kind
    target: list[float] = prototype.tolist()
    if kind == formulas.GOWER:
        return _gower(point, target, metric)
    if metric.measure.is_binary:
        return _binary(query, point, (prototype != 0).astype(np.float64), metric)
    pairs = list(zip(point, target, strict=True))
    if kind == formulas.HAMMING:
        return weighted_sum((when(terms.equal(x, y), 0.0, 1.0) for x, y in pairs), metric.weights)
    if metric.is_euclidean or metric.measure.is_on_sphere:
        squares = (terms.square(minus(x, y)) for x, y in pairs)
        return total((terms.or_else(own, 0.0) for own in squares) if has_gaps else squares)
    gaps = [absolute(minus(x, y)) for x, y in pairs]
    if kind == formulas.CHEBYSHEV:
        return terms.greatest(gaps)
    if kind == formulas.MINKOWSKI:
        return _minkowski(query, gaps, metric.p)
    if kind == formulas.CANBERRA:
        shares = (over(gap, total([absolute(x), abs(y)])) for gap, (x, y) in zip(gaps, pairs, strict=True))
        return weighted_sum((terms.or_else(share, 0.0) for share in shares), metric.weights)
    if kind == formulas.BRAY_CURTIS:
        return _ratio(query.let(total(gaps)), total(absolute(total(pair)) for pair in pairs))
    return total(gaps)
