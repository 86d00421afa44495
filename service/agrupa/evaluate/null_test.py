"""Two signs that clusters are real, each held against reference data that is clustered in the same way.

The gap (Tibshirani, Walther and Hastie) is how much tighter the clusters are. The separation is that of the
closest two: the distance between their means over the sum of their SDs, along the line between them. Cutting
one uniform stretch in two gives √3, a Gaussian 1.3, and groups that lie 5 SDs apart 2.5.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agrupa.evaluate.methods import Method
from agrupa.evaluate.outliers import tiny_clusters
from agrupa.evaluate.references import Material, reference_tables
from agrupa.kernels.distances.formulas import EUCLIDEAN
from agrupa.kernels.distances.space import make_space
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.statistics.moments import group_moments
from agrupa.kernels.validity.projections import sum_projections
from agrupa.parallel import parallel_map

REFERENCES = 10
_CLEAR_SEPARATION = 1.83
_CLEAR_FOR_CHAINS = 2.7
_STANDARD_ERRORS = 4.0
_UNSEPARATED = 1.3
_BALANCED = 4
# For boxes, and for humps, which fit a real skew only roughly.
_SMALLEST_GAPS = np.array([[0.01], [0.05]])


def wcss_and_separation(points: Matrix, labels: Indices) -> tuple[float, float]:
    # Fourth powers follow, so scale first; by a power of two, which changes no digit.
    k, unit = int(labels.max()) + 1, 2.0 ** int(np.frexp(np.abs(points).max())[1])
    points = points / unit
    moments, sums = group_moments(points, labels, k), np.zeros((k, k))
    means, sizes = moments.anchor + moments.offset, moments.size[:, :1]
    sum_projections(points, labels, means, sums)
    spreads = np.sqrt(sums / np.maximum(sizes - 1, 1))
    squares = np.square(means[:, None] - means).sum(axis=2)
    # In many dimensions the means of small clusters lie apart by chance, and that part does not count.
    chance = moments.variance.sum(axis=1) / np.maximum(sizes[:, 0], 1)
    # A large cluster's own tail reaches far enough to supply a much smaller one.
    outnumbering = np.maximum(sizes / np.maximum(sizes.T, 1), _BALANCED)
    tails = spreads * (np.sqrt(2 * np.log(outnumbering)) - np.sqrt(2 * np.log(_BALANCED)))
    apart = np.maximum(squares - chance - chance[:, None] - tails - tails.T, 0)
    ratios = apart / np.maximum(spreads + spreads.T, 1e-3 * squares + 1e-300)
    np.fill_diagonal(ratios, np.inf)
    separation = 0 if len(tiny_clusters(labels)) else ratios.min()
    return float(moments.squares.sum()) * unit**2, float(np.clip(separation, _UNSEPARATED, 1e3))


@dataclass(frozen=True)
class Baseline:
    """By k. The gap is to the nearer kind of reference, and a separation above `sure` beats both.

    Once there are known to be groups, one above `likely` is enough to count another.
    """

    gap: Vector
    gap_error: Vector
    is_tighter: Indices
    sure: Vector
    likely: Vector


def compare_with_references(
    material: Material, method: Method, ks: Sequence[int], rng: np.random.Generator
) -> Baseline:
    """`ks` starts at 1."""
    tables = [material.points, *reference_tables(material, REFERENCES, rng)]

    def figures(trial: tuple[Matrix, np.random.Generator]) -> Matrix:
        points, own_rng = trial
        labelings = method.labelings(make_space(EUCLIDEAN, points), ks, own_rng)
        wcss, separation = np.array([wcss_and_separation(points, labels) for labels in labelings]).T
        return np.log([np.maximum(wcss / max(wcss[0], 1e-300), 1e-12), separation])

    trials = list(zip(tables, rng.spawn(len(tables)), strict=True))
    real, *others = parallel_map(figures, trials, 100 * len(tables) * material.points.size, "references")
    by_kind = np.array(others).reshape(2, REFERENCES, 2, len(ks))
    means, errors = by_kind.mean(axis=1), by_kind.std(axis=1, ddof=1) * np.sqrt(1 + 1 / REFERENCES)
    gaps, every_k = means[:, 0] - real[0], np.arange(len(ks))
    is_tighter = (gaps > _STANDARD_ERRORS * errors[:, 0] + _SMALLEST_GAPS).all(axis=0)
    # The sampling error of a log separation, for two clusters of the average size.
    noise = 0.62 / np.sqrt(2 * len(material.points) / np.array(ks))
    highest = np.exp(by_kind[:, :, 1].max(axis=(0, 1)) + np.outer([2.5, 0.5], noise))
    sure, likely = np.maximum(highest, _CLEAR_SEPARATION * np.exp(1.3 * noise))
    if method.name == "single":
        # It cuts only where there happens to be a gap, and its clusters are no tighter for being real.
        is_tighter = np.full(len(ks), bool(material.categories))
        sure = likely = np.maximum(sure, _CLEAR_FOR_CHAINS)
    nearer = gaps.argmin(axis=0)
    return Baseline(gaps[nearer, every_k], errors[nearer, 0, every_k], is_tighter, sure, likely)
