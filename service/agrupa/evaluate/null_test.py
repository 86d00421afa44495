"""Two signs that clusters are real, each held against reference data that is clustered in the same way.

The gap (Tibshirani, Walther and Hastie 2001) is how much tighter the clusters are. The separation is that of
the closest two: the distance between their means over the sum of their SDs, along the line between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrupa.context import scope
from agrupa.evaluate.embedding import Embedding
from agrupa.evaluate.outliers import tiny_clusters
from agrupa.evaluate.references import reference_tables
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.projections import sum_projections
from agrupa.methods.base import Method
from agrupa.parallel import parallel_map
from agrupa.prepare.batch import Batch

# Of each of the two kinds.
REFERENCES = 10

# Cutting one Gaussian in two gives a separation of 1.3, one uniform stretch √3, and groups 5 SDs apart 2.5.
_UNSEPARATED = 1.3
_CLEAR_SEPARATION = 1.83
# A chain is cut at its widest chance gap, so it must beat even groups that are 5 SDs apart.
_CLEAR_FOR_CHAINS = 2.7
_MOST_SEPARATION = 1e3
# The standard error of a log separation, times the root of the two clusters' rows.
_SEPARATION_ERROR = 0.62
# In those standard errors: the margins over the references for `sure` and `likely`, and over a clear separation.
_MARGINS = (2.5, 0.5)
_CLEAR_MARGIN = 1.3
# Up to this ratio of sizes, two clusters count as balanced.
_BALANCED = 4

# A gap must exceed this many standard errors, since it is tried at every k, and a floor: one for boxes, and a
# higher one for humps, which fit a real skew only roughly.
_STANDARD_ERRORS = 4.0
_SMALLEST_GAPS = np.array([[0.01], [0.05]])


def wcss_and_separation(points: Matrix, labels: Indices) -> tuple[float, float]:
    """The within-cluster sum of squares, and the separation of the closest two clusters."""
    k = int(labels.max()) + 1
    # Fourth powers follow, so scale first; by a power of two, which changes no digit.
    _, exponent = np.frexp(np.abs(points).max())
    unit = 2.0 ** int(exponent)
    points = points / unit
    moments = group_moments(points, labels, k)
    wcss = float(moments.squares.sum()) * unit**2
    if len(tiny_clusters(np.bincount(labels))):
        return wcss, _UNSEPARATED
    means = moments.anchor + moments.offset
    sizes = moments.size[:, :1]
    sums = np.zeros((k, k))
    sum_projections(points, labels, means, sums)
    # These are all k × k, and in units of the distance between the two means.
    spreads = np.sqrt(sums / np.maximum(sizes - 1, 1))
    squares = np.square(means[:, None] - means).sum(axis=2)
    # In many dimensions the means of small clusters lie apart by chance, and that part does not count.
    chance = moments.variance.sum(axis=1) / np.maximum(sizes[:, 0], 1)
    # A large cluster's own tail reaches far enough to supply a much smaller one.
    outnumbering = np.maximum(sizes / np.maximum(sizes.T, 1), _BALANCED)
    tails = spreads * (np.sqrt(2 * np.log(outnumbering)) - np.sqrt(2 * np.log(_BALANCED)))
    apart = np.maximum(squares - chance - chance[:, None] - tails - tails.T, 0)
    ratios = apart / np.maximum(spreads + spreads.T, (1 / _MOST_SEPARATION) * squares + 1e-300)
    np.fill_diagonal(ratios, np.inf)
    return wcss, float(np.clip(ratios.min(), _UNSEPARATED, _MOST_SEPARATION))


@dataclass(frozen=True)
class Baseline:
    """By k. The gap is to the nearer kind of reference, and a separation above `sure` beats both.

    Once there are known to be groups, one above `likely` is enough to count another.
    """

    gap: Vector
    gap_error: Vector
    is_tighter: NDArray[np.bool_]
    sure: Vector
    likely: Vector


def _log_figures(points: Matrix, method: Method[Any], ks: Sequence[int], rng: np.random.Generator) -> Matrix:
    """2 × ks: the logs of the share of the sum of squares that is left, and of the separation."""
    with scope():
        labelings = method.trial_labels(Batch.of_points(points), ks, rng, "reference")
    wcss, separation = np.array([wcss_and_separation(points, labels) for labels in labelings]).T
    # Clusters with no spread must not give an infinite gap.
    share_left = np.maximum(wcss / max(wcss[0], 1e-300), 1e-12)
    return np.log([share_left, separation])


def compare_with_references(
    embedding: Embedding, method: Method[Any], ks: Sequence[int], rng: np.random.Generator
) -> Baseline:
    """Cluster the embedding and its reference tables at each of the `ks`, which start at 1."""
    tables = [embedding.points, *reference_tables(embedding, REFERENCES, rng)]
    generators = rng.spawn(len(tables))
    real, *others = parallel_map(
        lambda place: _log_figures(tables[place], method, ks, generators[place]),
        range(len(tables)),
        100 * len(tables) * embedding.points.size,
        "references",
    )
    # Both are kinds × references × ks.
    log_wcss, log_separation = np.moveaxis(np.array(others).reshape(2, REFERENCES, 2, len(ks)), 2, 0)
    gaps = log_wcss.mean(axis=1) - real[0]
    errors = log_wcss.std(axis=1, ddof=1) * np.sqrt(1 + 1 / REFERENCES)
    is_tighter = (gaps > _STANDARD_ERRORS * errors + _SMALLEST_GAPS).all(axis=0)
    # For two clusters of the average size.
    noise = _SEPARATION_ERROR / np.sqrt(2 * len(embedding.points) / np.array(ks))
    highest = np.exp(log_separation.max(axis=(0, 1)) + np.outer(_MARGINS, noise))
    sure, likely = np.maximum(highest, _CLEAR_SEPARATION * np.exp(_CLEAR_MARGIN * noise))
    if method.cuts_only_at_gaps:
        is_tighter = np.full(len(ks), bool(embedding.categories))
        sure = likely = np.maximum(sure, _CLEAR_FOR_CHAINS)
    nearer = gaps.argmin(axis=0)
    every_k = np.arange(len(ks))
    return Baseline(gaps[nearer, every_k], errors[nearer, every_k], is_tighter, sure, likely)
