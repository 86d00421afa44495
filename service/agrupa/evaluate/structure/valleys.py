"""Whether two clusters are apart: judged on the line between their means, where one group has no valley."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from agrupa.context import Cost
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.statistics.moments import group_moments
from agrupa.prepare import costs

# A normal's SD over its mean absolute deviation, which heavy tails inflate far less.
_SD_PER_DEVIATION = np.sqrt(np.pi / 2)
# Cutting one normal in two gives a separation of 1.3, and one uniform stretch 1.6. Groups 5 SDs apart have 2.5.
_FLAT_SEPARATION = 1.6
CLEAR_SEPARATION = 2.4
# Two evenly filled columns that agree on a cut give 1.6 √2.
_WIDER_THAN_FLAT = 2.0
# A cluster's own density is taken within this many SDs of its mean. The valley begins at this many, and is at
# least this share of the way between the means.
_PEAK_SDS = 1.3
_VALLEY_SDS = 2
_NARROWEST_VALLEY = 0.2
# The rest are what a search reaches by chance in tables of one group, with a margin. A valley is deep enough at
# this log-likelihood ratio, and this much more for each column.
_SURE_VALLEY = 8.0
_VALLEY_PER_COLUMN = 0.7
# Few rows cannot prove a valley. A slight one will do if log separation is this many standard errors above flat.
_SLIGHT_VALLEY = 1.0
_STANDARD_ERRORS = 1.5
# Judging the pairs takes this many arrays with an entry for each row and cluster, or column.
_ARRAYS = 5


class Pairs(NamedTuple):
    """k × k. `separation` is the distance between two means over the sum of the two SDs along that line."""

    separation: Matrix
    are_apart: NDArray[np.bool_]


def within_sphered(points: Matrix, labels: Indices) -> Matrix:
    """The points with unit variance within clusters, so that stretching and noise columns count for nothing."""
    count, width = points.shape
    residuals = points - group_moments(points, labels, int(labels.max()) + 1).mean[labels]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / count)
    # Few rows for many columns make some directions look narrow by chance.
    variances = np.maximum(variances, 0) + variances.mean() * (width / count) ** 2 + 1e-9
    return np.ascontiguousarray(points @ (axes / np.sqrt(variances)))


def _dip(peak: Matrix, peak_width: Matrix, valley: Matrix, valley_width: Matrix) -> Matrix:
    """The Poisson log-likelihood ratio for a valley being thinner than a peak, from their rows and widths."""
    level = np.maximum(peak + valley, 1) / (peak_width + valley_width)
    ratio = special.xlogy(peak, peak / peak_width / level) + special.xlogy(
        valley, valley / valley_width / level
    )
    return np.where(valley / valley_width < peak / peak_width, ratio, 0)


def pairs_cost(points: Matrix, k: int, at_once: int = 1) -> Cost:
    """What `pairs_of` takes for k clusters, on `at_once` threads."""
    count, width = points.shape
    return costs.copies(_ARRAYS * at_once, count, k + width)


def pairs_of(points: Matrix, labels: Indices, choices: int = 1) -> Pairs:
    """For points (n, p) and labels with no cluster empty. `choices` counts what these were the best of."""
    width = points.shape[1]
    order = np.argsort(labels, kind="stable")
    points = within_sphered(points, labels)[order]
    labels = labels[order]
    sizes = np.bincount(labels)[:, None]
    starts = np.cumsum(sizes) - sizes[:, 0]
    means = np.add.reduceat(points, starts) / sizes
    lengths = np.square(means).sum(axis=1)
    distances = np.sqrt(np.maximum(lengths + lengths[:, None] - 2 * means @ means.T, 1e-12))
    products = (points - means[labels]) @ means.T
    # n × k: how far each row lies from its own mean, toward each other mean.
    along = (products - products[np.arange(len(labels)), labels][:, None]) / distances[labels]
    deviations = np.abs(along)
    # A mean uses up one row, which is replaced by one at the usual spread.
    spreads = (_SD_PER_DEVIATION * np.add.reduceat(deviations, starts) + 1) / sizes
    separation = distances / (spreads + spreads.T)

    edges = np.minimum(_VALLEY_SDS, separation * (1 - _NARROWEST_VALLEY)) * spreads
    is_between = (along > edges[labels]) & (along < (distances - edges.T)[labels])
    between = np.add.reduceat(is_between, starts, dtype=float)
    peaks = np.add.reduceat(deviations < _PEAK_SDS * spreads[labels], starts, dtype=float)
    dips = _dip(
        np.maximum(peaks - 1, 0), 2 * _PEAK_SDS * spreads, between + between.T, distances - edges - edges.T
    )
    dips = np.minimum(dips, dips.T)

    luck = np.log(choices)
    standard_errors = np.sqrt((1 + width / 4 + luck / 2) * (1 / sizes + 1 / sizes.T) / 4)
    is_wide = separation > _FLAT_SEPARATION * np.exp(_STANDARD_ERRORS * standard_errors)
    are_apart = (dips > _SURE_VALLEY + _VALLEY_PER_COLUMN * width + luck) | (
        is_wide & (dips > _SLIGHT_VALLEY)
    )
    np.fill_diagonal(separation, np.inf)
    np.fill_diagonal(are_apart, True)
    return Pairs(separation, are_apart)


def confirmed(pairs: Pairs, even_points: Matrix, labels: Indices) -> Pairs:
    """Less the pairs that only a dip in one coarse column parts, such as a rating that few people choose.

    `even_points` have those dips filled. Groups that several columns agree on stay wider apart than a flat cut.
    """
    again = pairs_of(even_points, labels)
    return pairs._replace(
        are_apart=pairs.are_apart & (again.are_apart | (again.separation > _WIDER_THAN_FLAT))
    )
