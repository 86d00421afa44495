"""A mixture in SQL: for each component, −2 log of its share times the row's likelihood."""

import math
from itertools import pairwise

import numpy as np

from agrupa.kernels.jit import Matrix, Vector
from agrupa.methods.mixture_predictor import MixturePredictor
from agrupa.sql import terms
from agrupa.sql.query import Query
from agrupa.sql.terms import Term, case, minus, over, square, times, total, weighted_sum, when

_TWO_PI = 2 * math.pi


def _deviations(query: Query, numbers: list[str], means: Vector) -> list[str]:
    return [query.let(minus(*pair)) for pair in zip(numbers, means.tolist(), strict=True)]


def _whitened(query: Query, numbers: list[str], means: Vector, root: Matrix, has_gaps: bool) -> Term:
    """For a diagonal covariance, or for a row with no gaps."""
    deviations = _deviations(query, numbers, means)
    parts = []
    for place, line in enumerate(root):
        if len(line) == 1:
            own = float(line[0])
            score = times(deviations[place], own)
        else:
            own = float(line[place])
            score = query.let(weighted_sum(deviations[: place + 1], line[: place + 1]))
        part = total([square(score), math.log(_TWO_PI) - 2 * math.log(own)])
        parts.append(terms.or_else(part, 0.0) if has_gaps else part)
    return total(parts)


def _by_known_cells(query: Query, numbers: list[str], means: Matrix, root: Matrix) -> list[Term]:
    """For the components with these `means`, which share a covariance.

    The density of the cells that a row has is the product of each one's, given those before. So each known cell in
    turn is taken out of the later deviations and covariances, as in Cholesky's method, and a gap is passed over.
    """
    factor = np.linalg.inv(np.tril(root))
    covariance: list[list[Term]] = (factor @ factor.T).tolist()
    deviations = [
        [query.let(terms.or_else(own, 0.0)) for own in _deviations(query, numbers, mean)] for mean in means
    ]
    sums: list[Term] = [0.0] * len(means)
    for j, number in enumerate(numbers):
        precision = query.let(when(terms.is_null(number), 0.0, over(1.0, covariance[j][j])))
        volume = query.let(
            when(terms.is_null(number), 0.0, terms.logarithm(times(covariance[j][j], _TWO_PI)))
        )
        for component, own in enumerate(deviations):
            sums[component] = query.let(total([sums[component], volume, times(square(own[j]), precision)]))
        for i in range(j + 1, len(numbers)):
            for own in deviations:
                own[i] = query.let(minus(own[i], times(times(own[j], covariance[i][j]), precision)))
            for other in range(j + 1, i + 1):
                explained = times(times(covariance[i][j], covariance[other][j]), precision)
                covariance[i][other] = query.let(minus(covariance[i][other], explained))
    return sums


def _of_numbers(query: Query, numbers: list[str], mixture: MixturePredictor, has_gaps: bool) -> list[Term]:
    parameters = mixture.parameters
    pairs = zip(parameters.means, parameters.roots, strict=True)
    if not has_gaps or parameters.roots.shape[2] == 1:
        return [_whitened(query, numbers, means, root, has_gaps) for means, root in pairs]
    if mixture.is_tied:
        return _by_known_cells(query, numbers, parameters.means, parameters.roots[0])
    return [_by_known_cells(query, numbers, means[None], root)[0] for means, root in pairs]


def surprises(
    query: Query, cells: list[str], point: list[str], mixture: MixturePredictor, has_gaps: bool
) -> list[Term]:
    """For each component. `cells` has the levels' positions. A gap, or an unseen level, adds nothing."""
    layout = mixture.layout
    parameters = mixture.parameters
    found = []
    for component, own in enumerate(
        _of_numbers(query, [point[place] for place in layout.numbers], mixture, has_gaps)
    ):
        parts = [own, -2 * math.log(parameters.shares[component])]
        for place, (start, stop) in zip(layout.categories, pairwise(layout.starts), strict=True):
            by_level = (-2 * parameters.log_levels[start:stop, component]).tolist()
            parts.append(case(enumerate(by_level), 0.0, cells[place]))
        found.append(total(parts))
    return found
