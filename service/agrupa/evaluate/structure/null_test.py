"""The gap statistic (Tibshirani, Walther and Hastie 2001): whether k-means finds tighter clusters than in
reference data with no groups.

A reference has the table's own values in every column, and its correlations, joined by a Gaussian copula (as in
Helgeson, Vock and Bair 2021). So skew, steps and tails alone are no evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agrupa.context import current, reserve
from agrupa.evaluate.structure.ties import normal_scores
from agrupa.evaluate.structure.views import reduced, sphered
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.partition.seeds import squares_space
from agrupa.kernels.partition.sweep import quick_labelings
from agrupa.kernels.statistics.moments import group_moments
from agrupa.parallel import parallel_map
from agrupa.prepare import costs

MOST_ROWS = 1_000
# Fewer rows show only gaps, which the search for valleys finds.
_FEWEST_ROWS = 30
# Wider tables are tested on their principal components, and so are those with few rows for each column.
_MOST_COLUMNS = 64
_COMPONENTS = 20
_ROWS_PER_COLUMN = 3
# The share of the rows that stay where they are. The rest are drawn in, so that they take no clusters.
_UNTAMED = 0.9
_TESTED_KS = (2, 3, 4, 6)
# A first few references settle most tables. Those between these many standard errors get the rest.
_FIRST_REFERENCES = 6
_MORE_REFERENCES = 14
_SURELY_NOT = 1.2
_SURELY = 12
# A gap counts from this many standard errors, and from this size, since no reference fits a real table exactly.
_STANDARD_ERRORS = 2.8
_SMALLEST_GAP = 0.008
# A uniform column's excess kurtosis.
_FLAT_KURTOSIS = -1.2
# Rough nanoseconds for each cell at each k.
_CELL_WORK = 30
# Drawing a reference takes this many arrays of its size.
_ARRAYS = 7


class Gaps(NamedTuple):
    """By k: how much lower log WCSS is than in the references, and the standard error of that."""

    gaps: Vector
    errors: Vector


def _power(covariance: Matrix, exponent: float) -> Matrix:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.maximum(variances, 1e-9) ** exponent @ axes.T)


def _covariance(points: Matrix) -> Matrix:
    centred = points - points.mean(axis=0)
    return np.asarray(centred.T @ centred / len(points))


def _with_covariance(points: Matrix, root: Matrix) -> Matrix:
    """Exactly that of a `root`, so that a reference differs from the table by its shape alone."""
    return np.ascontiguousarray((points - points.mean(axis=0)) @ _power(_covariance(points), -0.5) @ root)


def _tamed(points: Matrix) -> Matrix:
    centred = points - np.median(points, axis=0)
    radii = np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
    return np.asarray(centred * np.minimum(np.quantile(radii, _UNTAMED) / radii, 1))


def _is_flat(points: Matrix) -> bool:
    """Whether Mardia's kurtosis is nearer that of a uniform box than that of a normal."""
    count, width = points.shape
    kurtosis = np.square(np.square(sphered(points)).sum(axis=1)).mean()
    normal = width * (width + 2) * (count - 1) / (count + 1)
    return bool(kurtosis - normal < 0.75 * _FLAT_KURTOSIS * width)


class _References:
    """For centred points (n, p)."""

    def __init__(self, points: Matrix) -> None:
        count, width = points.shape
        if width > min(_MOST_COLUMNS, count // _ROWS_PER_COLUMN):
            points = reduced(points, int(np.clip(count // _ROWS_PER_COLUMN, 1, _COMPONENTS)))
        self.is_flat = _is_flat(points)
        self._in_order = np.sort(points, axis=0)
        self._copula = _power(_covariance(normal_scores(points)), 0.5)
        self.points = _tamed(points)
        self._root = _power(_covariance(self.points), 0.5)

    def hump(self, rng: np.random.Generator) -> Matrix:
        normal = _with_covariance(rng.normal(size=self.points.shape), self._copula)
        drawn = np.empty_like(normal)
        np.put_along_axis(drawn, normal.argsort(axis=0), self._in_order, axis=0)
        return _with_covariance(_tamed(drawn), self._root)

    def box(self, rng: np.random.Generator) -> Matrix:
        """Uniform along the principal axes, which no copula gives if they are aslant of the columns."""
        variances, axes = np.linalg.eigh(_covariance(self.points))
        drawn = (rng.random(self.points.shape) * np.sqrt(np.maximum(variances, 0))) @ axes.T
        return _with_covariance(_tamed(drawn), self._root)

    def tightness(
        self, ks: Sequence[int], count: int, rng: np.random.Generator, as_box: bool = False
    ) -> Matrix:
        """count × ks, for new references."""
        draw = self.box if as_box else self.hump
        work = _CELL_WORK * count * len(ks) * self.points.size
        at_once = min(current().most_threads, count)
        with reserve(costs.copies(_ARRAYS * at_once, *self.points.shape)):
            found = parallel_map(
                lambda own: _tightness(draw(own), ks, own), rng.spawn(count), work, "references"
            )
        return np.array(found)


def _tightness(points: Matrix, ks: Sequence[int], rng: np.random.Generator) -> Vector:
    """Minus the log of the share of the sum of squares that k-means leaves, at each k."""
    total = max(points.var(axis=0).sum() * len(points), 1e-300)
    labelings = quick_labelings(squares_space(points), ks, rng)
    left = [group_moments(points, labels, k).squares.sum() for labels, k in zip(labelings, ks, strict=True)]
    # Clusters with no spread must not give an infinite gap.
    return np.asarray(-np.log(np.maximum(np.array(left) / total, 1e-12)))


def gaps_at(points: Matrix, ks: Sequence[int], rng: np.random.Generator) -> Gaps:
    """For centred points (n, p), and rising `ks`."""
    references = _References(points)
    theirs = references.tightness(ks, _FIRST_REFERENCES, rng)
    errors = theirs.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(theirs))
    return Gaps(_tightness(references.points, ks, rng) - theirs.mean(axis=0), errors)


def is_lumpy(points: Matrix, rng: np.random.Generator) -> bool:
    """Whether the mean gap over a few ks is beyond chance. One column cannot be lumpy."""
    if len(points) < _FEWEST_ROWS or points.shape[1] < 2:
        return False
    references = _References(points)
    own = _tightness(references.points, _TESTED_KS, rng).mean()

    def beats(as_box: bool) -> bool:
        theirs = references.tightness(_TESTED_KS, _FIRST_REFERENCES, rng, as_box).mean(axis=1)
        if _SURELY_NOT * theirs.std(ddof=1) < own - theirs.mean() < _SURELY * theirs.std(ddof=1):
            theirs = np.append(
                theirs, references.tightness(_TESTED_KS, _MORE_REFERENCES, rng, as_box).mean(axis=1)
            )
        return bool(own - theirs.mean() > max(_STANDARD_ERRORS * theirs.std(ddof=1), _SMALLEST_GAP))

    return beats(as_box=False) and (not references.is_flat or beats(as_box=True))
