"""The steps of `prepare` in SQL: from a row's cells to its point."""

import math
from itertools import pairwise

from agrupa.kernels.distances.formulas import GREAT_CIRCLE, HALF_SQUARES, HAMMING
from agrupa.kernels.jit import Matrix, Vector
from agrupa.prepare.coding import Coding
from agrupa.prepare.components import GAP_ROUNDS, Components
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.row_forms import MOST_DEGREES
from agrupa.prepare.steps import Preprocessor
from agrupa.prepare.transform_curves import Log, NormalScores, Power, load_curve
from agrupa.schemas.model import Model, ModelColumn
from agrupa.sql import terms
from agrupa.sql.query import Query
from agrupa.sql.terms import Term, below, case, minus, over, times, total, weighted_sum, when

# A search among knots takes this many branches at each level, which keeps it shallow enough for every parser.
_BRANCHES = 32


def _between_knots(value: str, knots: list[float], scores: list[float]) -> Term:
    """For a value from the first knot up to the last."""
    if len(knots) == 2:
        slope = (scores[1] - scores[0]) / (knots[1] - knots[0])
        return total([times(minus(value, knots[0]), slope), scores[0]])
    step = math.ceil((len(knots) - 1) / _BRANCHES)
    ends = [*range(0, len(knots) - 1, step), len(knots) - 1]
    return case(
        (below(value, knots[last]), _between_knots(value, knots[first : last + 1], scores[first : last + 1]))
        for first, last in pairwise(ends)
    )


def _normal_score(value: str, curve: NormalScores) -> Term:
    knots: list[float] = curve.knots.tolist()
    scores: list[float] = curve.scores.tolist()
    ends = [(terms.at_most(value, knots[0]), scores[0]), (terms.at_most(knots[-1], value), scores[-1])]
    return case(ends, _between_knots(value, knots, scores) if len(knots) > 1 else None)


def _box_cox(query: Query, value: str, curve: Power) -> Term:
    above = query.let(over(minus(value, curve.anchor), curve.unit))
    base = total([1.0, above])
    bent = (
        over(minus(terms.power(base, curve.power), 1.0), curve.power)
        if curve.power
        else terms.logarithm(base)
    )
    return times(when(below(0, above), bent, above), math.copysign(1, curve.unit))


def _transformed(query: Query, value: str, column: ModelColumn) -> Term:
    curve = column.transform and load_curve(column.transform)
    if isinstance(curve, NormalScores):
        return _normal_score(value, curve)
    if isinstance(curve, Power):
        return _box_cox(query, value, curve)
    if not isinstance(curve, Log):
        return value
    is_refused = query.let(below(value, 0) if curve.adds_one else terms.at_most(value, 0))
    query.faults.append(is_refused)
    return when(is_refused, None, terms.logarithm(total([1.0, value]) if curve.adds_one else value))


def _indicator(condition: Term, opposite: Term) -> Term:
    """A gap meets neither."""
    return case([(condition, 1.0), (opposite, 0.0)])


def _coded(query: Query, value: str, column: ModelColumn, encode: str | None, width: int) -> list[Term]:
    if column.type == "numeric":
        return [over(minus(_transformed(query, value, column), column.centre), column.spread)]
    if encode and column.type == "ordinal":
        return [_indicator(below(level, value), terms.at_most(value, level)) for level in range(width)]
    if encode and column.type == "nominal":
        return [_indicator(terms.equal(value, level), terms.unequal(value, level)) for level in range(width)]
    steps = max(len(column.levels) - 1, 1) if column.type == "ordinal" else 1
    return [over(terms.double(value), float(steps))]


def _product(query: Query, values: list[str], matrix: Matrix) -> list[str]:
    return [query.let(weighted_sum(values, weights)) for weights in matrix.T]


def _scores(query: Query, coded: list[str], components: Components, has_gaps: bool) -> list[str]:
    entries = zip(coded, components.mean.tolist(), components.factors.tolist(), strict=True)
    centred = [query.let(times(minus(value, mean), factor)) for value, mean, factor in entries]
    if not has_gaps:
        return _product(query, centred, components.axes)
    scores = _product(query, [query.let(terms.or_else(value, 0.0)) for value in centred], components.axes)
    for _ in range(GAP_ROUNDS):
        pairs = zip(centred, components.axes, strict=True)
        filled = [query.let(terms.or_else(value, weighted_sum(scores, axis))) for value, axis in pairs]
        scores = _product(query, filled, components.axes)
    return scores


def _on_the_globe(query: Query, degrees: list[str]) -> list[str]:
    query.faults += [
        query.let(below(most, terms.absolute(own))) for own, most in zip(degrees, MOST_DEGREES, strict=True)
    ]
    latitude, longitude = (query.let(times(own, math.pi / 180)) for own in degrees)
    parts = (
        times(terms.cosine(latitude), terms.cosine(longitude)),
        times(terms.cosine(latitude), terms.sine(longitude)),
        terms.sine(latitude),
    )
    return list(map(query.let, parts))


def _rank(value: str, values: list[str], weights: Vector) -> Term:
    shares = (case([(below(other, value), 1.0), (terms.equal(other, value), 0.5)], 0.0) for other in values)
    return weighted_sum(shares, weights)


def _measured(query: Query, values: list[str], measuring: Measuring) -> list[str]:
    metric = measuring.metric
    if measuring.origin is not None:
        values = [query.let(minus(*pair)) for pair in zip(values, measuring.origin.tolist(), strict=True)]
    if metric.name == "spearman":
        values = [query.let(_rank(value, values, metric.weights)) for value in values]
    if metric.name in ("correlation", "spearman"):
        own = values[int(metric.weights.argmax())]
        values = [query.let(minus(value, own)) for value in values]
        mean = query.let(over(weighted_sum(values, metric.weights), float(metric.weights.sum())))
        values = [query.let(minus(value, mean)) for value in values]
    if measuring.transform is not None and measuring.transform.ndim == 1:
        values = [query.let(times(*pair)) for pair in zip(values, measuring.transform.tolist(), strict=True)]
    elif measuring.transform is not None:
        values = _product(query, values, measuring.transform)
    if metric.measure.kind == HALF_SQUARES:
        length = query.let(terms.root(total(map(terms.square, values))))
        query.faults.append(query.let(terms.equal(length, 0)))
        values = [query.let(over(value, length)) for value in values]
    if metric.measure.is_binary:
        query.faults.append(query.let(terms.any_of(terms.unequal(terms.square(own), own) for own in values)))
    return values


def points_of(
    query: Query, model: Model, preprocessor: Preprocessor, cells: list[str], has_gaps: bool
) -> tuple[list[str], bool]:
    """A value for each column of the row's point, and whether that may still have gaps."""
    measuring = preprocessor.step(Measuring)
    kind = measuring.metric.measure.kind
    entries = zip(cells, model.columns, preprocessor.step(Coding).widths, strict=True)
    coded = [
        query.let(own)
        for value, column, width in entries
        for own in _coded(query, value, column, model.encode, width)
    ]
    if components := preprocessor.find(Components):
        coded = _scores(query, coded, components, has_gaps)
        has_gaps = False
    if has_gaps and model.metric != "gower" and (model.metric != "euclidean" or measuring.mixes_columns):
        query.faults.append(query.let(terms.any_of(map(terms.is_null, cells))))
        has_gaps = False
    if kind == HAMMING:
        return cells, False
    return _on_the_globe(query, coded) if kind == GREAT_CIRCLE else _measured(
        query, coded, measuring
    ), has_gaps
