"""Labelings of a sample's first rows: numbering them, comparing them, and fitting a mixture from them."""

import numpy as np

from agrupa.kernels.jit import IndexMatrix, Indices, Matrix
from agrupa.kernels.mixture.em import Observations, Run
from agrupa.kernels.mixture.model import Layout
from agrupa.kernels.mixture.search import Search
from agrupa.kernels.validity.agreement import adjusted_rand, best_matches, cross

# Two labelings are the same groups from this similarity on, and mostly the same from this one.
SAME = 0.9
MOSTLY_SAME = 0.75
# The share of the rows that must fit, for one labeling to lie within another.
_WITHIN = 0.95
# No cluster is narrower than this share of a column's variance.
_LEAST_VARIANCE = 1e-3
# Labels settle long before the likelihood does.
_ITERATIONS = 40
_TOL = 1e-3


def renumbered(labels: Indices) -> Indices:
    """From 0, with no cluster empty."""
    return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels])


def agreement(first: Indices, second: Indices) -> float:
    """The adjusted Rand index, on the first rows of a sample that both label."""
    count = min(len(first), len(second))
    known = (first[:count] >= 0) & (second[:count] >= 0)
    return adjusted_rand(cross(first[:count][known], second[:count][known]))


def lies_within(finer: Indices, coarser: Indices) -> bool:
    """Whether each cluster of the one lies, but for a few rows, in a cluster of the other."""
    crossing = cross(finer, coarser)
    largest = np.zeros(finer.max() + 1)
    np.maximum.at(largest, crossing.rows, crossing.counts)
    return bool(largest.sum() >= _WITHIN * len(finer))


def are_alike(first: Indices, second: Indices) -> bool:
    """Whether every cluster of the first has its like in the second, by their Jaccard similarity."""
    return bool(best_matches(first, second, int(first.max()) + 1).min() >= MOSTLY_SAME)


def mixture_search(numbers: Matrix, codes: IndexMatrix, covariance: int) -> Search:
    """For a view's numbers (n, p) and categories (n, c)."""
    width = numbers.shape[1]
    starts = np.append(0, np.cumsum(codes.max(axis=0) + 1))
    layout = Layout(np.arange(width), width + np.arange(codes.shape[1]), np.ones(codes.shape[1]), starts)
    observations = Observations(np.ascontiguousarray(np.hstack([numbers, codes])), layout)
    return Search(observations, covariance, _LEAST_VARIANCE * numbers.var(axis=0) + 1e-12)


def settled(search: Search, labels: Indices, k: int) -> Run:
    """EM from some labels."""
    run = search.run_from(labels, k)
    run.advance_on(search.observations, _ITERATIONS, _TOL)
    return run
