"""Views: the ways of transforming and scaling a sample in which its groups are sought."""

from typing import NamedTuple

import numpy as np

from agrupa.evaluate.structure.sample import Sample
from agrupa.kernels.distances.coordinates import leading_scores
from agrupa.kernels.jit import IndexMatrix, Indices, Matrix, Vector
from agrupa.prepare.transform_powers import powers_of
from agrupa.schemas.table import Scale, Transform

# With more columns, every view but the first would take seconds, and sums over so many are nearly normal anyway.
_MOST_COLUMNS_FOR_VIEWS = 200
# A category's variance beside a number's, in distances. Its own is taken to be at least that of a yes in one
# row of five, so that a rare one does not take a cluster by its weight alone.
_CATEGORY_VARIANCE = 0.5
LEAST_CATEGORY_VARIANCE = 0.15
# The share of a column's rows that `robust` scaling goes by.
_QUARTILES = (0.25, 0.75)


class View(NamedTuple):
    """Values of the options of the same names."""

    transform: Transform
    scale: Scale


Z_SCORES = View("none", "zscore")
POWERS = View("auto", "zscore")
RANGES = View("none", "range")
AS_GIVEN = View("none", "none")


def usual_views(sample: Sample) -> list[View]:
    """Z-scores suit most tables, a power transform skewed ones, and ranges those whose columns are alike."""
    if not sample.names:
        return [AS_GIVEN]
    if len(sample.names) > _MOST_COLUMNS_FOR_VIEWS:
        return [Z_SCORES]
    return [Z_SCORES, POWERS, RANGES] if any(powers_of(sample.numbers)) else [Z_SCORES, RANGES]


def _spreads(numbers: Matrix, scale: Scale) -> Vector:
    if scale == "none":
        return np.ones(numbers.shape[1])
    if scale == "zscore":
        return np.asarray(numbers.std(axis=0))
    ranges = np.ptp(numbers, axis=0)
    if scale == "range":
        return np.asarray(ranges)
    lower, upper = np.quantile(numbers, _QUARTILES, axis=0)
    return np.asarray(np.where(upper > lower, upper - lower, ranges))


def seen(numbers: Matrix, view: View) -> Matrix:
    """The numbers (n, p) in a view: centred, and with a mean variance of 1."""
    if not numbers.size:
        return numbers
    if view.transform == "auto":
        curves = zip(powers_of(numbers), numbers.T, strict=True)
        numbers = np.column_stack([curve(values.copy()) if curve else values for curve, values in curves])
    # Measuring from one of the rows keeps the digits of large values.
    centred = numbers - numbers[0]
    centred -= centred.mean(axis=0)
    spreads = _spreads(centred, view.scale)
    centred /= np.where(spreads > 0, spreads, 1)
    return np.ascontiguousarray(centred / (centred.std() or 1))


def reduced(points: Matrix, most: int) -> Matrix:
    """Centred points on their first principal components, if they have more than `most` columns."""
    return points if points.shape[1] <= most else leading_scores(points, most)


def indicators(codes: IndexMatrix) -> Matrix:
    """Categories (n, c) as weighted 0/1 columns, to stand beside a view's numbers."""
    parts = [np.zeros((len(codes), 0))]
    for levels in codes.T:
        part = np.eye(levels.max() + 1)[levels]
        variance = max(part.var(axis=0).sum(), LEAST_CATEGORY_VARIANCE)
        parts.append(part * np.sqrt(_CATEGORY_VARIANCE / variance))
    return np.hstack(parts)


def sphered(points: Matrix) -> Matrix:
    """Centred points with unit variance in every direction, where no long axis hides a narrow gap."""
    variances, axes = np.linalg.eigh(points.T @ points / len(points))
    # Directions with a millionth of the variance hold only the rounding of collinear columns.
    kept = variances > 1e-6 * variances[-1]
    return np.ascontiguousarray(points @ (axes[:, kept] / np.sqrt(variances[kept]))) if kept.any() else points


class Candidate(NamedTuple):
    """Labels from 0 for the first rows of a sample, and what found them.

    `finder` is "valleys", "genie", "kmeans" or a mixture's covariance. `is_clear` if the groups are known to be
    well apart. A Genie has a `gini`, and a mixture may have been fitted to principal `components`.
    """

    labels: Indices
    view: View
    finder: str
    is_clear: bool = False
    gini: float | None = None
    components: int | None = None

    @property
    def k(self) -> int:
        """The number of clusters."""
        return int(self.labels.max()) + 1
